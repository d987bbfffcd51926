// Takes a few neighbouring weights through one step or several, in registers.
//
// Macros:
//     ADAMW or RANGERLITE  the update rule
//     HISTORY              the most steps that are taken at once
//     and those of rule.cuh, the rule's own header and runtime/instructions.cuh
//
// Several steps at once give the bits that they give one at a time. For that, each is taken with its own numbers, and
// is clipped with the factor that the weight had at the time.
#include "optimizer/rounded_copy.cuh"
#include "optimizer/rule.cuh"

#if defined(ADAMW)
#include "optimizer/adamw.cuh"
#elif defined(RANGERLITE)
#include "optimizer/rangerlite.cuh"
#endif

// The numbers of the last steps. Step n stands at n % HISTORY.
struct History {
    Step steps[HISTORY];
    u32 latest;
};

struct Arrays {
    float *weights, *gradients;
    State state;
};

// What a row is owed.
struct Debt {
    int steps;
    bool has_gradient;  // from the latest step; the earlier ones gave it none
    bool has_moments;
};

DEVICE float* past_factors(const Segment& segment, u32 step) {
    return segment.past + 4 + step % HISTORY * segment.past_size;
}

template <int COUNT> DEVICE float largest_of(const Vector<float, COUNT>& values) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) largest = fmaxf(largest, fabsf(values.at[i]));
    return largest;
}

// Keeps a factor's new values for the rows that wait.
template <typename Values> DEVICE void remember(const Segment& segment, u32 step, i64 index, const Values& factor) {
    store(past_factors(segment, step) + index, factor);
    float largest = largest_of(factor);
    if (largest > *segment.past) atomicMax((int*)segment.past, __float_as_int(largest));
}

// Moves and clips the weights from `index` of a segment, clears their gradients and refreshes their copy. `factor_row`
// is their row's in its factor. Returns the new weights.
template <typename Values>
DEVICE Values move(const Segment& segment, i64 row, i64 factor_row, i64 index, Debt debt, const History& history,
                   const Arrays& arrays) {
    constexpr int COUNT = sizeof(Values) / 4;
    i64 at = segment.start + index, in_factor = index + (factor_row - row) * segment.columns;
    Rule<Values> rule;
    Values weight, gradient{}, second{}, factor{};
    load(weight, arrays.weights + at);
    if (debt.has_gradient) load(gradient, arrays.gradients + at);
    if (debt.has_moments) load(second, arrays.state.seconds + at);
    rule.read(arrays.state, at, debt.has_moments);
    if (factor_row >= 0) factor = *(Values*)(arrays.weights + segment.partner + in_factor);
    // No factor has ever been large enough to clip a weight below this size.
    float safe = debt.steps > 1 && factor_row >= 0 ? fminf(segment.high, -segment.low) - *segment.past : 0;

    bool moves = debt.has_moments;
#pragma unroll 1
    for (int back = debt.steps - 1; back >= 0; --back) {
        Step step = history.steps[(history.latest - back) % HISTORY];
        rule.begin_step(arrays.state, at, step);
        float lr = step.lr * segment.lr_multiple;
        Pace pace = {__fdividef(lr, step.first_correction), lr * segment.decay * step.decay_scale};
        Values moved, factor_then = factor;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            float scaled = back || !debt.has_gradient ? 0 : gradient.at[i] * step.gradient_scale;
            moved.at[i] = rule.move(i, weight.at[i], scaled, second.at[i], step, pace);
        }
        if (back && factor_row >= 0 && largest_of(moved) >= safe)
            factor_then = *(Values*)(past_factors(segment, history.latest - back) + in_factor);
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
            // Comparisons let a NaN through, where it will be seen; fminf and fmaxf would hide it.
            float w = moved.at[i], low = segment.low - factor_then.at[i], high = segment.high - factor_then.at[i];
            w = w < low ? low : w > high ? high : w;
            moves |= w != weight.at[i];
            weight.at[i] = w;
        }
        rule.end_step(step, weight);
    }

    Values copy;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
        copy.at[i] = __fmul_rn(weight.at[i] + factor.at[i], segment.scale);
        if (segment.rounded) copy.at[i] = rintf(copy.at[i]);
    }
    if (debt.has_gradient) store(arrays.gradients + at, Values{});
    if (moves) store(arrays.weights + at, weight);
    if (debt.has_moments) store(arrays.state.seconds + at, second);
    rule.write(arrays.state, at, debt.has_moments, debt.steps);
    store_copy(segment, row, index, copy);
    return weight;
}
