// Looks up each position's bucket.
//
// Macros: none.
// Tensors:
//     records  Record (positions)
//     table    u8     (4096)       the bucket of each material key
//     buckets  i64    (positions)
#include "positions/material.cuh"

KERNEL list_buckets(const Record* __restrict__ records, i64 positions, const u8* __restrict__ table, i64* buckets) {
    i64 position = thread_id();
    if (position >= positions) return;
    buckets[position] = table[material_key(records[position].board, records[position].turn & 1)];
}
