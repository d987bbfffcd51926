// Orders each perspective's positions by its king's bucket. Neighbours then use much the same rows of the transformer,
// which the forward pass finds in the L1 cache, and the backward pass among few hot rows. It is a counting sort.
//
// Macros:
//     KEYS  every key is below this
// Tensors:
//     records  Record (positions)
//     keys     u8     (2, 64)         by a perspective's colour and its king's square
//     totals   int    (2, KEYS)       zero at the start
//     order    int    (2, positions)  the position at each place
//     places   u32    (2, positions)  the place of each position
// The two kernels together equal:
//     for perspective in range(2):
//         order[perspective] = the positions, sorted by their keys
//         places[perspective][order[perspective]] = range(positions)
//
// The order within a key is whatever the atomics make it. A block has 2 * KEYS threads, and a thread takes a position.
#include "positions/board.cuh"

// Leaves in `places` each position's rank within its key, times KEYS, and the key.
KERNEL count_keys(const Record* __restrict__ records, i64 positions, const u8* __restrict__ keys, int* totals,
                  u32* places) {
    __shared__ int counts[2 * KEYS];
    counts[threadIdx.x] = 0;
    __syncthreads();
    i64 position = thread_id();
    u32 key[2], rank[2];
#pragma unroll
    for (int perspective = 0; perspective < 2; ++perspective) {
        if (position >= positions) break;
        Board board = records[position].board;
        int colour = (records[position].turn ^ perspective) & 1;
        key[perspective] = keys[colour * 64 + (lowest(of_type(board, KING) & side(board, colour)) & 63)];
        rank[perspective] = atomicAdd(counts + perspective * KEYS + key[perspective], 1);
    }
    __syncthreads();
    if (int count = counts[threadIdx.x]) counts[threadIdx.x] = atomicAdd(totals + threadIdx.x, count);
    __syncthreads();
    if (position >= positions) return;
#pragma unroll
    for (int i = 0; i < 2; ++i)
        places[i * positions + position] = (counts[i * KEYS + key[i]] + rank[i]) * KEYS + key[i];
}

KERNEL place_positions(const int* __restrict__ totals, i64 positions, u32* places, int* order) {
    __shared__ int starts[2][KEYS];
    if (int perspective = threadIdx.x / 32; perspective < 2) {
        for (int key = lane_id(), before = 0; key < KEYS; key += 32) {
            int count = totals[perspective * KEYS + key], through = before + warp_scan(count);
            starts[perspective][key] = through - count;
            before = __shfl_sync(WHOLE_WARP, through, 31);
        }
    }
    __syncthreads();
    i64 position = thread_id();
    if (position >= positions) return;
#pragma unroll
    for (int perspective = 0; perspective < 2; ++perspective) {
        u32& place = places[perspective * positions + position];
        place = starts[perspective][place % KEYS] + place / KEYS;
        order[perspective * positions + place] = position;
    }
}
