// The tail: all that lies between the first layer's products and their gradients. nnue/model/head.py and
// nnue/step/loss.py are the torch twins.
//
// Macros:
//     GAIN                       the factor by which the products' gradients are held, to suit half precision
//     ROWS                       the rows that a tile takes
//     STAGED, ROWS_SHARED        the floats of shared memory that hold weights, and whether the rows follow them there
//     and those of output.cuh
// Tensors:
//     order, tile_buckets        int    (tiles, TILE), (tiles)           from grouping.cu
//     tile_places                int    (2, tiles, TILE)                 likewise
//     products                   Product (tiles, first outputs, TILE)     from dense_forward.cu; with a PENALTY one more
//                                                                        row follows, the sums of the inputs
//     records, lambda_           Record, float (positions)
//     psqt_sums, psqt_gradients  float  (2, positions, STACKS)           by place; null for a net without PSQT
//     stacks                     each layer's Tensors
//     scratch                    Row    (tiles, ROWS)                    null if ROWS_SHARED
//     raw                        float  (2, positions)                   the PSQT and the positional outputs
//     product_gradients          float16, as dense_backward.cu reads it  null to stop at the loss
//     totals                     Total  (2)
// It equals:
//     for each position, with its bucket:
//         y[0] = products, shifted or scaled, + biases[0]
//         for each later layer l:
//             x = activations(y[l - 1]), with any skip
//             y[l] = weights[l] @ x, shifted or scaled, + biases[l]
//         raw[0] = (psqt_sums[0][bucket] - psqt_sums[1][bucket]) / 2
//         raw[1] = the last y and the SKIP from y[0], each brought to OUTPUT_SCALE
//         error, weight = the loss of raw[0] + raw[1], its penalty and its cross-entropy
//         totals += (error, weight)
//         product_gradients, psqt_gradients = the slopes of error; the latter must start as zeros
//         weight_gradients[l] += the same for each l > 0, and bias_gradients[l] for each l
//
// A block takes a tile of positions of one bucket, and keeps a row in shared memory for each of their values. Whole
// numbers are held as floats, which is exact below 2^24. Shared memory's bandwidth sets the speed.
#include "head/output.cuh"

constexpr int BLOCKS = DEPTH > 3 ? 2 : 4;  // the most that leave enough registers

// The last layer is too narrow to share out by its outputs, so the warps share out its inputs.
template <int L = FINAL> DEVICE void final_forward(const Tile& tile) {
    Sum<L> sums[FINAL_OUTPUTS] = {};
    share_out<layers[L].inputs, 32>([&](int input) {
        Sum<L> x = tile.rows[layers[L].input_row + input].mine();
#pragma unroll
        for (int i = 0; i < FINAL_OUTPUTS; ++i)
            sums[i] += (Sum<L>)__ldg(tile.weights<L>() + i * layers[L].inputs + input) * x;
    });
#pragma unroll
    for (int i = 0; i < FINAL_OUTPUTS; ++i) share_of(tile, threadIdx.x / 32, i) = sums[i];
}

DEVICE void first_forward(const Tile& tile, const Product* products) {
    share_out<FIRST_OUTPUTS, 32>([&](int i) { tile.rows[layers[0].y_row + i].mine() = first_y(tile, products, i); });
}

// The slope of the raw output by one of the first layer's y, by way of a SKIP other than NONE.
DEVICE float skip_slope(int output) {
    if (SKIP == LAST) return output == FIRST_OUTPUTS - 1 ? FIRST_UNIT : 0;
    return output == FIRST_OUTPUTS - 2 ? FINAL_UNIT : output == FIRST_OUTPUTS - 1 ? -FINAL_UNIT : 0;
}

// Writes the gradients of the first layer's products, in the order in which dense_backward.cu's lanes hold them.
DEVICE void store_product_gradients(const Tile& tile, uint2* to) {
    constexpr int BANDS = (FIRST_OUTPUTS + 7) / 8;
    constexpr float UNIT = layers[0].product_unit * GAIN, LARGEST_HALF = 65504;
    auto gradient = [&](int output, int position) {
        if (output >= FIRST_OUTPUTS) return 0.f;
        float dy = ((const float*)tile.rows[layers[0].y_row + output].quads)[position];
        return fminf(fmaxf(dy * UNIT, -LARGEST_HALF), LARGEST_HALF);
    };
    share_out<2 * BANDS, 32>([&](int i) {
        int output = i % BANDS * 8 + lane_id() % 4 * 2, top = i / BANDS * 16 + lane_id() / 4;
        auto pair = [&](int position) { return pack_half(gradient(output, position), gradient(output + 1, position)); };
        to[32 * i + lane_id()] = make_uint2(pair(top), pair(top + 8));
    });
}

KERNEL __launch_bounds__(THREADS, BLOCKS)
tail(const int* __restrict__ order, const int* __restrict__ tile_places, const int* __restrict__ tile_buckets,
     i64 tiles, const Product* __restrict__ products, const Record* __restrict__ records, i64 positions,
     const float* __restrict__ lambda_, const float* __restrict__ psqt_sums, Stacks stacks, Row* scratch, float* raw,
     float* psqt_gradients, uint2* product_gradients, Total* totals) {
    extern __shared__ Quad shared[];
    Batch batch = {positions, records, lambda_, psqt_sums, psqt_gradients, raw};
    // Blocks that run together take tiles that lie far apart, so that their atomics go to different buckets.
    i64 index = blockIdx.x * gridDim.y + blockIdx.y;
    if (index >= tiles) return;
    int position = threadIdx.x < TILE ? order[index * TILE + threadIdx.x] : -1;
    Row* rows = ROWS_SHARED ? (Row*)(shared + STAGED / 4) : scratch + index * ROWS;
    Tile tile = {rows, (float*)shared, stacks, tile_buckets[index]};
    if (tile.bucket < 0) return;
    products += index * (FIRST_OUTPUTS + (PENALTY != 0)) * TILE;

    tile_places += index * TILE + lane_id();
    // Loaded now, to arrive while the layers run.
    Sample sample = sample_of(position, tile_places[0], tile_places[tiles * TILE], tile.bucket, batch);

    unrolled<FINAL>([&](auto layer) {
        constexpr int L = layer.value;
        if constexpr (L == 0) first_forward(tile, products);
        else layer_forward<L>(tile), __syncthreads();
        if constexpr (L + 1 < FINAL) stage_weights<L + 1>(tile);
        if (L == 0) __syncthreads();  // only now, so that the loads of the products and of the weights overlap
        activation_forward<L>(tile);
        __syncthreads();
        if constexpr (L + 1 == FINAL) final_forward<L + 1>(tile), __syncthreads();
    });

    if (threadIdx.x < TILE) add_errors(totals, take_loss(tile, products, sample, batch));
    if (!product_gradients) return;
    __syncthreads();

    add_layer_gradients<FINAL>(tile);
    unrolled<FINAL>([&](auto step) {
        constexpr int L = FINAL - 1 - step.value;
        if constexpr (L + 1 < FINAL) {
            if (L + 2 < FINAL) stage_weights<L + 1>(tile);  // those of the last hidden layer are still there
            __syncthreads();
            layer_backward<L + 1>(tile);
        }
        if (L + 1 < FINAL || layers[L].skip) __syncthreads();
        float raw_gradient = rows[RAW_ROW].mine();
        auto by_skip = [&](int output) { return L == 0 && SKIP ? raw_gradient * skip_slope(output) : 0; };
        activation_backward<L>(tile, by_skip);
        __syncthreads();
        add_layer_gradients<L>(tile);
    });
    store_product_gradients(tile, product_gradients + index * ((FIRST_OUTPUTS + 7) / 8) * 64);
}
