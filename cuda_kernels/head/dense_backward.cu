// The first dense layer's backward pass, down to the accumulators. dense.cuh says how the work is laid out.
//
// Macros:
//     WEIGHT_UNIT, ACCUMULATOR_UNIT  turn a gradient by an integer, times tail.cu's GAIN, into one by its float
//     PENALTY                        what the loss's penalty adds to each input's gradient, times GAIN
//     and those of dense.cuh
// Tensors, besides those of dense.cuh:
//     product_gradients  float16 (strips, BANDS, 32, 2, 2)      by lane, half of the strip and output; times GAIN
//     weight_gradients   Total   (buckets, OUTPUTS, 2 * COLUMNS)
// It equals:
//     for each position, with its bucket:
//         x, slopes = activate(accumulators[:, position]), the perspectives end to end
//         dy = the position's product_gradients
//         weight_gradients[bucket] += outer(dy, x) * WEIGHT_UNIT
//         accumulators[:, position] = (dy @ weights[bucket] + PENALTY) * slopes * ACCUMULATOR_UNIT, as bfloat16
#include "head/dense.cuh"

constexpr int DOUBLE_BANDS = (BANDS + 1) / 2;

// What a warp keeps for as long as the bucket stays the same. `open` loads the bucket's weights, and `close` adds the
// sums to the gradient buffer.
struct Stack {
    u32 weights[BANDS][4];  // transposed
    float weight_sums[DOUBLE_BANDS][4][4];

    __device__ void open(const u16* all, int bucket, Columns columns) {
        *this = {};
#pragma unroll
        for (int band = 0; band < BANDS; ++band) {
            Eight loaded = load_weights(all, bucket, band, columns);
#pragma unroll
            for (int pair = 0; pair < 4; ++pair) weights[band][pair] = transpose(loaded.words.at[pair]);
        }
    }

    __device__ void close(Total* weight_gradients, int bucket, Columns columns) {
#pragma unroll
        for (int band = 0; band < BANDS; ++band) {
            int output = 8 * band + lane_row();
            auto sum = [&](int i) { return weight_sums[band / 2][i / 2][band % 2 * 2 + i % 2] * WEIGHT_UNIT; };
            add_eight(weight_gradients + columns.in_weights(bucket, output), sum,
                      output < OUTPUTS ? columns.count() : 0);
        }
    }
};

// A strip's bucket, and the places of this lane's two positions in it.
struct Strip {
    int bucket = -1, rows[2] = {-1, -1};
};

// A strip's product_gradients, by half of the strip and by band, in both forms that the products need.
struct YGradients {
    u32 plain[2][2 * DOUBLE_BANDS] = {}, transposed[2][2 * DOUBLE_BANDS] = {};

    __device__ YGradients(const uint2* from) {
#pragma unroll
        for (int band = 0; band < BANDS; ++band) {
            uint2 halves = from[32 * band + lane_id()];
            plain[0][band] = halves.x, plain[1][band] = halves.y;
        }
#pragma unroll
        for (int i = 0; i < 2 * BANDS; ++i) transposed[i % 2][i / 2] = transpose(plain[i % 2][i / 2]);
    }
};

// This lane's part of the gradients of a strip's accumulators, by half of the strip, operand and column.
typedef float Gradients[2][OPERANDS][8];

// Starts fetching the accumulators of the strip that comes next.
DEVICE void prefetch_strip(const u16* accumulators, i64 positions, const Strip& strip, const Columns& columns) {
    if (int place = lane_id() & 1 ? strip.rows[1] : strip.rows[0]; place >= 0 && columns.count() > 0)
        prefetch(accumulators + columns.in_accumulators(positions, place) + lane_id() / 2 % OPERANDS * COLUMNS);
}

// dx += dy @ weights, for one pair of this lane's columns in both halves of the strip.
DEVICE void add_input_gradients(float (&dx)[4], const YGradients& dy, const Stack& stack, int pair) {
#pragma unroll
    for (int band = 0; band < BANDS; ++band)
        multiply_add(dx, dy.plain[0][band], dy.plain[1][band], stack.weights[band][pair]);
}

// Takes dx back through the activation, for one pair of columns in one half of the strip.
DEVICE void pass_through_activation(Gradients& gradients, const float (&dx)[4], const Activated (&x)[2], int half,
                                    int pair) {
    constexpr float UNIT = ACCUMULATOR_UNIT * SLOPE_UNIT;
#pragma unroll
    for (int i = 0; i < 2 * OPERANDS; ++i)
        gradients[half][i / 2][2 * pair + i % 2] = dx[2 * half + i % 2] * UNIT * x[i % 2].slopes[i / 2];
}

// Adds outer(dy, x) to the sums for the weights, for the same pair and half.
DEVICE void add_weight_gradients(Stack& stack, const YGradients& dy, const Activated (&x)[2], int half, int pair) {
    u32 x_transposed = transpose(pack_half(x[0].value, x[1].value));
#pragma unroll
    for (int i = 0; i < DOUBLE_BANDS; ++i)
        multiply_add(stack.weight_sums[i][pair], dy.transposed[half][2 * i], dy.transposed[half][2 * i + 1],
                     x_transposed);
}

DEVICE void store_gradients(u16* accumulators, i64 positions, const int (&rows)[2], const Columns& columns,
                            const Gradients& gradients) {
#pragma unroll
    for (int i = 0; i < 2 * OPERANDS; ++i)
        store_eight(accumulators + columns.in_accumulators(positions, rows[i % 2]) + i / 2 * COLUMNS,
                    gradients[i % 2][i / 2], rows[i % 2] < 0 ? 0 : columns.count());
}

// A warp takes one slice of `run` strips in a row, and sums the weights' gradients in registers along them.
KERNEL __launch_bounds__(128, 1)
dense_backward(u16* accumulators, i64 positions, const int* __restrict__ tile_places,
               const int* __restrict__ tile_buckets, i64 strips, i64 run, const u16* __restrict__ weights,
               const uint2* __restrict__ product_gradients, Total* weight_gradients) {
    int slice = thread_id() / 32 % (2 * SLICES), strip = thread_id() / 32 / (2 * SLICES) * run;
    int end = min(strip + run, strips), open = -1;
    if (strip >= end) return;
    Columns columns(slice);
    Stack stack;
    tile_places += columns.perspective * 16 * strips + lane_row();
    auto strip_at = [&](int i) {
        if (i >= end) return Strip{};
        return Strip{tile_buckets[i / STRIPS], {tile_places[16 * i], tile_places[16 * i + 8]}};
    };
    Strip now = strip_at(strip), next = strip_at(strip + 1);
#pragma unroll 1
    while (true) {
        if (now.bucket != open) {
            if (open >= 0) stack.close(weight_gradients, open, columns);
            if (now.bucket >= 0) stack.open(weights, now.bucket, columns);
            open = now.bucket;
        }
        if (now.bucket < 0) return;
        Operands operands(accumulators, positions, now.rows, columns);
        prefetch_strip(accumulators, positions, next, columns);
        int rows[2] = {now.rows[0], now.rows[1]};
        const uint2* from = product_gradients + (i64)strip * (32 * BANDS);
        now = next, next = strip_at(++strip + 1);

        YGradients dy(from);
        Gradients gradients;
#pragma unroll
        for (int pair = 0; pair < 4; ++pair) {
            float dx[4] = {PENALTY, PENALTY, PENALTY, PENALTY};
            add_input_gradients(dx, dy, stack, pair);
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                Activated x[2] = {operands.at(half, 2 * pair), operands.at(half, 2 * pair + 1)};
                pass_through_activation(gradients, dx, x, half, pair);
                add_weight_gradients(stack, dy, x, half, pair);
            }
        }
        store_gradients(accumulators, positions, rows, columns, gradients);
    }
}
