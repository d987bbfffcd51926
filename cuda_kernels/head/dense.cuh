// What both passes of the first dense layer share. It is a matrix product grouped by bucket, on the tensor cores, with
// the transformer's activation fused in. tail.cu does the rest of the head.
//
// Macros:
//     OUTPUTS  the layer's
//     TILE     positions in a tile
//     and those of eight.cuh
// Tensors:
//     accumulators  int16   (2, positions, OPERANDS * COLUMNS)  or float16
//     tile_places   int     (2, tiles, TILE)                 from grouping.cu
//     tile_buckets  int     (tiles)                          from grouping.cu
//     weights       float16 (buckets, OUTPUTS, 2 * COLUMNS)  whole numbers, if ROUNDED
//
// A warp works on a strip of 16 of a tile's positions, and a slice of 32 columns at a time. Lane 4g + t loads columns
// 8t ... 8t + 7 of positions g and g + 8 straight into the registers that the product reads: that only reorders the
// terms of each sum, so nothing passes through shared memory. The outputs are taken in bands of 8.
#include "head/eight.cuh"

constexpr int STRIPS = TILE / 16, SLICES = (COLUMNS + 31) / 32, BANDS = (OUTPUTS + 7) / 8;

DEVICE int lane_row() { return lane_id() / 4; }
DEVICE int lane_pair() { return lane_id() % 4 * 2; }

// The columns that this lane holds of one slice of one perspective.
struct Columns {
    int perspective, column;
    __device__ Columns(int slice) : perspective(slice / SLICES), column(slice % SLICES * 32 + lane_id() % 4 * 8) {}
    __device__ int count() const { return COLUMNS % 32 ? COLUMNS - column : 8; }
    __device__ i64 in_accumulators(i64 positions, int place) const {
        return (perspective * positions + place) * (OPERANDS * COLUMNS) + column;
    }
    __device__ i64 in_weights(int bucket, int output) const {
        return (((i64)bucket * OUTPUTS + output) * 2 + perspective) * COLUMNS + column;
    }
};

// This lane's part of a strip's accumulators: positions g and g + 8, whose places are `rows`.
struct Operands {
    Eight values[2][OPERANDS];
    __device__ Operands(const u16* accumulators, i64 positions, const int (&rows)[2], Columns columns) {
#pragma unroll
        for (int half = 0; half < 2; ++half)
#pragma unroll
            for (int i = 0; i < OPERANDS; ++i)
                values[half][i].load(accumulators + columns.in_accumulators(positions, rows[half]) + i * COLUMNS,
                                     rows[half] < 0 ? 0 : columns.count());
    }
    __device__ Activated at(int half, int i) const {
        return activate(values[half][0][i], values[half][OPERANDS - 1][i]);
    }
};

// The weights of output 8 * band + g.
DEVICE Eight load_weights(const u16* weights, int bucket, int band, Columns columns) {
    int output = 8 * band + lane_row();
    Eight loaded;
    loaded.load(weights + columns.in_weights(bucket, output), output < OUTPUTS ? columns.count() : 0);
    return loaded;
}
