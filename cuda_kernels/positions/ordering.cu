// Orders each perspective's positions by its king's bucket, and within that by the pawns that have not moved.
// Neighbours then use much the same rows of the transformer, which the forward pass finds in the L1 cache, and the
// backward pass among few hot rows. It is a counting sort.
//
// Macros:
//     FILES  the files whose pawns count, in the order of the key, for a king on the right half of the board
// Tensors:
//     records       Record (positions)
//     king_buckets  u8     (2, 64)         by a perspective's colour and its king's square
//     keys          int    (2, positions)  what is sorted by; the second perspective's begin at `key_count`
//     totals, ends  int    (2, key_count)  how often each key occurs, zero at the start; and the running sum of all that
//     order         int    (2, positions)  the position at each place
//     places        int    (2, positions)  the place of each position
// The two kernels together equal:
//     for perspective in range(2):
//         order[perspective] = the positions, sorted by their keys
//         places[perspective][order[perspective]] = range(positions)
//
// The order within a key is whatever the atomics make it. A thread takes a position, and blockIdx.y picks the
// perspective.
#include "positions/board.cuh"

// The king's bucket, and then for each file whether the own and the enemy pawn stand on their first squares.
DEVICE int key_of(const Board& board, int colour, const u8* king_buckets) {
    constexpr int files[] = FILES;
    int king = lowest(of_type(board, KING) & side(board, colour)) & 63, key = king_buckets[colour * 64 + king];
    int turned = (colour ? 56 : 0) | (king % 8 < 4 ? 7 : 0);
    u64 own = of_type(board, PAWN) & side(board, colour), enemy = of_type(board, PAWN) & ~own;
#pragma unroll
    for (int file : files)
        key = 4 * key + 2 * (own >> ((8 + file) ^ turned) & 1) + (enemy >> ((48 + file) ^ turned) & 1);
    return key;
}

// Leaves in `places` each position's rank within its key.
KERNEL count_keys(const Record* __restrict__ records, i64 positions, const u8* __restrict__ king_buckets, i64 key_count,
                  int* keys, int* totals, int* places) {
    i64 position = thread_id(), perspective = blockIdx.y, at = perspective * positions + position;
    if (position >= positions) return;
    int colour = (records[position].turn ^ perspective) & 1;
    int key = keys[at] = perspective * key_count + key_of(records[position].board, colour, king_buckets);
    places[at] = atomicAdd(totals + key, 1);
}

KERNEL place_positions(const int* __restrict__ keys, const int* __restrict__ ends, i64 positions, int* places,
                       int* order) {
    i64 position = thread_id(), first = blockIdx.y * positions, at = first + position;
    if (position >= positions) return;
    int among_both = ends[keys[at]] - 1 - places[at];
    order[among_both] = position, places[at] = among_both - first;
}
