// The sparse feature transformer's forward pass for one view: each position's sum of its features' table rows.
//
// A row is VECTORS vectors of VECTOR words. LANES neighbouring threads take one position, a vector each, and blockIdx.y
// picks the slice of the row, so the blocks that run together share a slice of the table in cache. Speed is set by the
// rate at which the caches deliver rows; DEPTH loads are in flight in each thread.
//
// With PACKED a word is the number high * 65536 + low, so one 32-bit addition sums two int16 columns exactly, and the
// sums are stored as plain int16. Otherwise a word is a float.
#include "common.cuh"

#if PACKED
typedef u32 Word;
DEVICE Word plain(Word sum) { return sum + ((sum & 0x8000) << 1); }  // gives back what a negative low half borrowed
#else
typedef float Word;
DEVICE Word plain(Word sum) { return sum; }
#endif
typedef Vector<Word, VECTOR> Words;

// List entries outside 0 ... rows - 1 add nothing. Lists are padded with such entries to a multiple of 8.
KERNEL __launch_bounds__(THREADS) sum_rows(const Words* __restrict__ table, i64 rows, const int* __restrict__ lists,
                                           const int* __restrict__ counts, i64 positions, i64 slots,
                                           Words* __restrict__ sums) {
    i64 position = thread_id() / LANES;
    int column = blockIdx.y * LANES + threadIdx.x % LANES;
    if (position >= positions || column >= VECTORS) return;
    const int* list = lists + position * slots;
    int count = counts[position];
    table += column;

    Words sum{};
#pragma unroll 1
    for (int slot = 0; slot < count; slot += DEPTH) {
        auto features = *(const Vector<u32, DEPTH>*)(list + slot);
        Words loaded[DEPTH] = {};
#pragma unroll
        for (int i = 0; i < DEPTH; ++i)
            if (features.at[i] < (u32)rows) loaded[i] = table[(u64)features.at[i] * VECTORS];
#pragma unroll
        for (int i = 0; i < DEPTH; ++i)
#pragma unroll
            for (int word = 0; word < VECTOR; ++word) sum.at[word] += loaded[i].at[word];
    }
#pragma unroll
    for (int word = 0; word < VECTOR; ++word) sum.at[word] = plain(sum.at[word]);
    sums[position * VECTORS + column] = sum;
}
