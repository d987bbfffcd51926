// The whole head of a net with no hidden layer and one output. It equals dense_forward.cu, tail.cu and
// dense_backward.cu in a row, which describe its tensors, but it reads the accumulators from memory only once.
//
// Macros:
//     WEIGHT_UNIT, ACCUMULATOR_UNIT  turn a gradient by an integer into one by its float
//     SEATS                          the positions that go forward, and then backward, before the next ones
//     and those of activation.cuh and output.cuh
//
// A block takes a tile, and a thread eight columns of one perspective. Going backward, it finds the accumulators of its
// few positions still in the cache. The memory's bandwidth sets the speed.
#include "head/eight.cuh"
#include "head/output.cuh"

constexpr int EIGHTS = (COLUMNS + 7) / 8, IN_FLIGHT = 4 / OPERANDS;

// This thread's columns of the accumulators and of the weights.
struct Strand {
    u16* accumulators;
    const u16* weights;
    const int* places;  // of the tile's seats
    int count;

    __device__ u16* at(int seat, int operand) const {
        return accumulators + (i64)places[seat] * (OPERANDS * COLUMNS) + operand * COLUMNS;
    }
    __device__ int count_at(int seat) const { return places[seat] < 0 ? 0 : count; }

    // Calls visit(seat, x, weight) for SEATS seats, where x(i) is the activation of column i.
    template <typename Visit> __device__ void each_seat(int first, Visit visit) const {
        Eight halves;
        halves.load(weights, count);
        auto weight = [&](int i) { return half_of(halves.words.at[i / 2], i & 1); };
#pragma unroll 1
        for (int seat = first; seat < first + SEATS; seat += IN_FLIGHT) {
            Eight loaded[IN_FLIGHT][OPERANDS];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT * OPERANDS; ++i)
                loaded[i / OPERANDS][i % OPERANDS].load(at(seat + i / OPERANDS, i % OPERANDS),
                                                        count_at(seat + i / OPERANDS));
#pragma unroll
            for (int j = 0; j < IN_FLIGHT; ++j)
                visit(seat + j, [&](int i) { return activate(loaded[j][0][i], loaded[j][OPERANDS - 1][i]); },
                      weight);
        }
    }

    // Eight neighbouring threads share a line of the cache, and each fetches it for another seat.
    __device__ void fetch(int first) const {
        for (int seat = first + threadIdx.x % 8; seat < min(first + SEATS, TILE); seat += 8)
            for (int operand = 0; operand < OPERANDS; ++operand)
                if (count_at(seat) > 0) prefetch(at(seat, operand));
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
    for (int i = threadIdx.x; i < 2 * TILE; i += THREADS)
        places[i / TILE][i % TILE] = tile_places[((i64)(i / TILE) * gridDim.x + blockIdx.x) * TILE + i % TILE];
    int perspective = threadIdx.x >= EIGHTS, column = (threadIdx.x - perspective * EIGHTS) * 8;
    int in_weights = (tile.bucket * 2 + perspective) * COLUMNS + column;
    Strand strand = {settled(accumulators + perspective * positions * (OPERANDS * COLUMNS) + column),
                     (const u16*)stacks.of[0].weights + in_weights, places[perspective], COLUMNS - column};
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
                weight_sums[i] += dy * x(i).value;
#pragma unroll
                for (int j = 0; j < OPERANDS; ++j) gradients[j][i] = scaled * weight(i) * x(i).slopes[j];
            }
#pragma unroll
            for (int j = 0; j < OPERANDS; ++j) store_eight(strand.at(seat, j), gradients[j], strand.count_at(seat));
        });
    }
    if (threadIdx.x < TILE) add_errors(totals, errors[threadIdx.x]);
    if (!learning) return;
    add_layer_gradients<0>(tile);
    add_eight(stacks.of[0].weight_gradients + in_weights, [&](int i) { return weight_sums[i] * WEIGHT_UNIT; },
              strand.count);
}
