// The hot rows' share of the backward pass over a narrow table, such as PSQT's. A matrix product would spend all its
// time on reading the one-hot matrix, so this makes that matrix in registers, from its bits.
//
// Macros:
//     STRETCH  places for each warp; a multiple of 8
//     and those of runtime/instructions.cuh
// Tensors, where a part is one section of one perspective:
//     bits       u32   (parts, places, words)    a bit for each hot row that a place lists
//     gradients  float (parts, places, columns)  with at most 8 columns
//     hot_rows   int   (parts / 2, 32 * words)
//     table      float (rows, columns)           the table's gradient
// It equals:
//     for part, place, and each column that is set in bits[part][place]:
//         row = hot_rows[part's section][column]
//         if row < rows: table[row] += gradients[part][place], rounded to bfloat16
#include "runtime/instructions.cuh"

// A block is one warp, on eight words of each place. Lanes are laid out as for multiply_add, with a word for each row.
KERNEL __launch_bounds__(32)
narrow_backward(const u32* __restrict__ bits, const float* __restrict__ gradients, i64 places, i64 words, i64 columns,
                const int* __restrict__ hot_rows, i64 rows, float* table) {
    int part = blockIdx.z, row = lane_id() / 4, pair = lane_id() % 4 * 2, word = 8 * blockIdx.y + row;
    bits += part * places * words + word, gradients += part * places * columns + row;
    auto bits_at = [&](int place) { return place < places && word < words ? bits[place * words] : 0; };
    auto gradient_at = [&](int place) { return place < places && row < columns ? gradients[place * columns] : 0; };

    float sums[16][4] = {};
#pragma unroll 4
    for (int i = 0; i < STRETCH; i += 8) {
        int place = blockIdx.x * STRETCH + i + pair;
        u32 first = bits_at(place), second = bits_at(place + 1);
        u32 low = __byte_perm(first, second, 0x5410), high = __byte_perm(first, second, 0x7632);
        u32 both = pack_bfloat(gradient_at(place), gradient_at(place + 1));
#pragma unroll
        for (int bit = 0; bit < 16; ++bit)
            multiply_add_bfloat(sums[bit], zeros_or_ones(low >> bit), zeros_or_ones(high >> bit), both);
    }
    if (word >= words) return;
    hot_rows += (part % (gridDim.z / 2) * words + word) * 32;
#pragma unroll
    for (int i = 0; i < 64; ++i) {
        int bit = i / 2, column = pair + i % 2;
        if (hot_rows[bit] < rows && column < columns)
            atomicAdd(table + hot_rows[bit] * columns + column, sums[bit % 16][bit / 16 * 2 + i % 2]);
    }
}
