// The transformer's activation by itself, for heads that run in torch. A thread takes two neighbouring outputs.
//
// Macros: those of activation.cuh.
// Tensors:
//     accumulators            int16 (2, positions, OPERANDS * COLUMNS)  or float16
//     activations, gradients  float (positions, 2, COLUMNS)
// The two kernels equal:
//     for every perspective, position and column:
//         a, b = accumulators[perspective][position][column], and [column + COLUMNS] if there are two OPERANDS
//         forward:   activations[position][perspective][column] = activate(a, b).value
//         backward:  a, b = gradients[position][perspective][column] * activate(a, b).slopes, in place as bfloat16
#include "head/activation.cuh"

struct Pair {
    Activated low, high;
    i64 word;  // of the first operand, in the accumulators
};

DEVICE Pair activate_pair(const u32* accumulators, i64 positions) {
    constexpr int WORDS = COLUMNS / 2;
    i64 position = thread_id() / (2 * WORDS), perspective = thread_id() / WORDS % 2;
    i64 word = (perspective * positions + position) * (OPERANDS * WORDS) + thread_id() % WORDS;
    u32 a = accumulators[word], b = accumulators[word + (OPERANDS - 1) * WORDS];
    auto at = [&](int i) { return activate(accumulator_of(a, i), accumulator_of(b, i)); };
    return {at(0), at(1), word};
}

KERNEL activation_forward(const u32* accumulators, i64 positions, float2* activations) {
    if (thread_id() >= positions * COLUMNS) return;
    Pair pair = activate_pair(accumulators, positions);
    activations[thread_id()] = make_float2(pair.low.value, pair.high.value);
}

// Overwrites each accumulator with its gradient, as a bfloat16.
KERNEL activation_backward(u32* accumulators, i64 positions, const float2* gradients) {
    if (thread_id() >= positions * COLUMNS) return;
    Pair pair = activate_pair(accumulators, positions);
    float2 gradient = gradients[thread_id()];
#pragma unroll
    for (int i = 0; i < OPERANDS; ++i)
        accumulators[pair.word + i * (COLUMNS / 2)] =
            pack_bfloat(gradient.x * SLOPE_UNIT * pair.low.slopes[i], gradient.y * SLOPE_UNIT * pair.high.slopes[i]);
}
