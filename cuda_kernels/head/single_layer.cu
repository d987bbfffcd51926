// The whole head of a net with no hidden layer and one output. It equals dense_forward.cu, tail.cu and
// dense_backward.cu in a row, which describe its tensors, but it reads the accumulators from memory only once.
//
// Macros:
//     WEIGHT_UNIT, ACCUMULATOR_UNIT  turn a gradient by an integer into one by its float
//     and those of activation.cuh and output.cuh
//
// A block takes a tile, and a thread eight columns of one perspective. Going backward, it finds the accumulators of its
// few positions still in the cache. The memory's bandwidth and the count of instructions set the speed.
#include "head/eight.cuh"
#include "head/output.cuh"

constexpr int EIGHTS = (COLUMNS + 7) / 8, SEATS = 4 / OPERANDS;  // which go forward and backward before the next ones

// This thread's columns of the accumulators and of the weights.
struct Strand {
    u16* accumulators;
    const u16* weights;
    const int* places;  // of the tile's seats
    int count;

    // An unused seat reads the tile's first position, and has no gradient.
    __device__ u16* at(int seat, int operand) const {
        return accumulators + (u64)(u32)places[seat] * (OPERANDS * COLUMNS) + operand * COLUMNS;
    }

    // Calls visit(seat, x, weight) for SEATS seats, where x(i) is the activation of column i.
    template <typename Visit> __device__ void each_seat(int first, Visit visit) const {
        Eight halves, loaded[SEATS][OPERANDS];
        halves.load(weights, count);
        auto weight = [&](int i) { return half_of(halves.words.at[i / 2], i & 1); };
#pragma unroll
        for (int i = 0; i < SEATS * OPERANDS; ++i)
            loaded[i / OPERANDS][i % OPERANDS].load(at(first + i / OPERANDS, i % OPERANDS), count);
#pragma unroll
        for (int j = 0; j < SEATS; ++j)
            visit(first + j, [&](int i) { return activate(loaded[j][0][i], loaded[j][OPERANDS - 1][i]); }, weight);
    }

    // Four neighbouring threads share half a line of the cache, and each fetches it for another seat or operand.
    __device__ void fetch(int first) const {
        if (first < TILE && count > 0) prefetch(at(first + threadIdx.x % SEATS, threadIdx.x / SEATS % OPERANDS));
    }
};

KERNEL __launch_bounds__(THREADS, 1024 / THREADS)
single_layer(const int* __restrict__ order, const int* __restrict__ tile_places, const int* __restrict__ tile_buckets,
             u16* accumulators, const Record* __restrict__ records, i64 positions, const float* __restrict__ lambda_,
             const float* __restrict__ psqt_sums, Stacks stacks, float* raw, float* psqt_gradients, i64 learning,
             Total* totals) {
    __shared__ Row rows[SPARE_ROW + 1];
    __shared__ int places[2][TILE];
    __shared__ Sample samples[TILE];
    __shared__ Error errors[TILE];
    __shared__ Product of_warps[WARPS][TILE];
    Tile tile = {rows, nullptr, stacks, tile_buckets[blockIdx.x]};
    if (tile.bucket < 0) return;
    for (int i = threadIdx.x; i < 2 * TILE; i += THREADS) {
        const int* listed = tile_places + ((i64)(i / TILE) * gridDim.x + blockIdx.x) * TILE;
        places[i / TILE][i % TILE] = listed[listed[i % TILE] < 0 ? 0 : i % TILE];
    }
    int perspective = threadIdx.x >= EIGHTS, column = (threadIdx.x - perspective * EIGHTS) * 8;
    int in_weights = (tile.bucket * 2 + perspective) * COLUMNS + column;
    Strand strand = {settled(accumulators + perspective * positions * (OPERANDS * COLUMNS) + column),
                     (const u16*)stacks.of[0].weights + in_weights, places[perspective],
                     THREADS * 4 == COLUMNS ? 8 : COLUMNS - column};
    __syncthreads();
    strand.fetch(0);

    Batch batch = {positions, records, lambda_, psqt_sums, psqt_gradients, raw};
    if (int seat = threadIdx.x; seat < TILE)
        samples[seat] = sample_of(order[(i64)blockIdx.x * TILE + seat], places[0][seat], places[1][seat], tile.bucket,
                                  batch);
    float weight_sums[8] = {};
#pragma unroll 1
    for (int first = 0; first < TILE; first += SEATS) {
        strand.each_seat(first, [&](int seat, auto x, auto weight) {
            Product sum = 0;
#pragma unroll
            for (int i = 0; i < 8; ++i) sum += x(i).value * (Product)weight(i);
            sum = warp_sum(sum);
            if (lane_id() == 0) of_warps[threadIdx.x / 32][seat] = sum;
        });
        strand.fetch(first + SEATS);
        __syncthreads();
        if (threadIdx.x - first < SEATS) {
            for (int warp = 1; warp < WARPS; ++warp) of_warps[0][threadIdx.x] += of_warps[warp][threadIdx.x];
            errors[threadIdx.x] = take_loss(tile, of_warps[0], samples[threadIdx.x], batch);
        }
        if (!learning) continue;
        __syncthreads();
        strand.each_seat(first, [&](int seat, auto x, auto weight) {
            float dy = ((const float*)rows[layers[0].y_row].quads)[seat] * layers[0].product_unit;
            float scaled = dy * (ACCUMULATOR_UNIT * SLOPE_UNIT), gradients[OPERANDS][8];
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                Activated one = x(i);
                weight_sums[i] += dy * one.as_float;
#pragma unroll
                for (int j = 0; j < OPERANDS; ++j) gradients[j][i] = scaled * weight(i) * one.slopes[j];
            }
#pragma unroll
            for (int j = 0; j < OPERANDS; ++j)
                store_eight(strand.at(seat, j), gradients[j], samples[seat].position < 0 ? 0 : strand.count);
        });
    }
    if (threadIdx.x < TILE) add_errors(totals, errors[threadIdx.x]);
    if (!learning) return;
    add_layer_gradients<0>(tile);
    add_eight(stacks.of[0].weight_gradients + in_weights, [&](int i) { return weight_sums[i] * WEIGHT_UNIT; },
              strand.count);
}
