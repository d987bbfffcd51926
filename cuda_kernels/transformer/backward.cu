// The feature transformer's backward pass for one perspective: adds each position's gradient to its features' rows.
//
// Macros:
//     VECTORS, VECTOR  a position's gradient is VECTORS vectors of VECTOR 32-bit words
//     BFLOAT           a word holds two bfloat16 columns; otherwise it is a float
//     THREADS, LANES   threads in a block, and side by side on one row
//     DEPTH            loads in flight in each thread
//     and those of runtime/gradient.cuh
// Tensors:
//     gradients  Words (positions, VECTORS)
//     entries    u32   (*total + 8, 2)            pairs (row, place), grouped by row: see sorting.cu
//     table      Total (rows, VECTORS * COLUMNS)  the table's gradient
// It equals:
//     for row, place in entries[:*total]:
//         if 0 <= row < rows: table[row] += gradients[place]
//
// Each group of LANES threads takes an equal share of the entries, sums gradients in registers, and touches the table
// only where the row changes. blockIdx.y picks the slice of the columns, so the blocks that run together share a slice
// of the positions' gradients in the L2 cache, whose bandwidth sets the speed.
#include "runtime/gradient.cuh"

typedef Vector<u32, VECTOR> Words;
constexpr int COLUMNS = BFLOAT ? 2 * VECTOR : VECTOR;

DEVICE float column_of(const Words& words, int column) {
    if (!BFLOAT) return __uint_as_float(words.at[column % VECTOR]);
    return __uint_as_float(column & 1 ? words.at[column / 2] & 0xffff0000u : words.at[column / 2] << 16);
}

KERNEL __launch_bounds__(THREADS, 896 / THREADS)
transformer_backward(const Words* __restrict__ gradients, const u32* __restrict__ entries,
                     const int* __restrict__ total, i64 rows, Total* table) {
    int groups = gridDim.x * (THREADS / LANES), share = ((*total - 1) / groups / DEPTH + 1) * DEPTH;
    i64 begin = thread_id() / LANES * share, end = min(begin + share, (i64)*total);
    int column = blockIdx.y * LANES + threadIdx.x % LANES;
    if (begin >= end || column >= VECTORS) return;
    gradients = settled(gradients + column);
    table += column * COLUMNS;
    entries += 2 * begin;

    Total sums[COLUMNS] = {};
    u32 row = entries[0];
    auto flush = [&] {
        if (row < (u32)rows) add_totals(table + (u64)row * (VECTORS * COLUMNS), sums);
#pragma unroll
        for (int i = 0; i < COLUMNS; ++i) sums[i] = 0;
    };
#pragma unroll 1
    for (int left = end - begin; left > 0; left -= DEPTH, entries += 2 * DEPTH) {
        auto pairs = *(const Vector<u32, 2 * DEPTH>*)entries;
        Words loaded[DEPTH];
#pragma unroll
        for (int i = 0; i < DEPTH; ++i) loaded[i] = gradients[(u64)pairs.at[2 * i + 1] * VECTORS];
#pragma unroll
        for (int i = 0; i < DEPTH; ++i) {
            if (pairs.at[2 * i] != row) flush(), row = pairs.at[2 * i];
#pragma unroll
            for (int j = 0; j < COLUMNS; ++j) sums[j] += to_term(column_of(loaded[i], j));
        }
    }
    flush();
}
