// Lists the active features of positions, from lookup tables.
// nnue/features has the CPU twin, and describes the tables.
//
// Macros:
//     SETS  a `Set` for each feature set. A net with few kinds then takes few registers.
// Tensors:
//     records  Record (positions)
//     tables   int    (any)                  every set's table and selector, end to end
//     boards   u64    (any, 2, positions)    the bitboards of all sets of that kind, as each perspective sees them
//     lists    int    (2, positions, slots)  rows by perspective, the side to move's first
//     counts   int    (2, positions)         the slots that each list uses
// It equals, up to the order of a set's rows within a list:
//     for position, record in enumerate(records):
//         for perspective in range(2):
//             for set in sets:
//                 for feature in the record's pieces, threats or pawn pairs, or the squares of its boards, by set.kind:
//                     row = set.table[feature as the perspective sees it]
//                     if row >= 0: lists[perspective][position].append(row)
//             if always >= 0: lists[perspective][position].append(always)
#include "positions/material.cuh"

enum { PIECES, THREATS, PAIRS, PHASED_PIECES, BOARDS };

// Where a set's tables start in the one array that holds them all. `selector` holds phases for pieces, else flips.
struct Set {
    int kind, table, selector, slots;
};

// 2 * type + colour, with types counted from 0. The clamp keeps a damaged record inside the tables.
DEVICE int piece_at(const Board& board, int square) {
    return 2 * min(max(type_at(board, square) - 1, 0), 5) + (int)(board.black >> square & 1);
}

// One perspective's list, which the lanes of a warp add to together.
struct List {
    int *rows, colour, king, count, end;
    __device__ void append(int row) {
        u32 active = __ballot_sync(WHOLE_WARP, row >= 0);
        int place = count + __popc(active & ((1u << lane_id()) - 1));
        if (row >= 0 && place < end) rows[place] = row;
        count = min(count + __popc(active), end);
    }
};

// A warp lists one position, a lane for each piece. Each list is padded with -1 to a multiple of 8.
KERNEL list_features(const Record* __restrict__ records, i64 positions, const int* __restrict__ tables,
                     const u64* __restrict__ boards, i64 always, i64 slots, int* __restrict__ lists,
                     int* __restrict__ counts) {
    i64 position = thread_id() / 32;
    if (position >= positions) return;
    Board board = records[position].board;
    u64 everyone = occupied(board);
    int lane = lane_id();
    bool has_piece = lane < __popcll(everyone);
    int square = has_piece ? nth(everyone, lane) : 0, piece = piece_at(board, square);
    List perspectives[2];
    for (int perspective = 0; perspective < 2; ++perspective) {
        int colour = (records[position].turn ^ perspective) & 1;
        int king = lowest(of_type(board, KING) & side(board, colour));
        perspectives[perspective] = {lists + (perspective * positions + position) * slots, colour, king & 63};
    }
    // Both lookups are under way before either result is needed.
    auto append = [&](bool wanted, auto lookup) {
        int rows[2] = {wanted ? lookup(perspectives[0], 0) : -1, wanted ? lookup(perspectives[1], 1) : -1};
        perspectives[0].append(rows[0]), perspectives[1].append(rows[1]);
    };

    constexpr Set sets[] = SETS;
#pragma unroll
    for (Set set : sets) {
        const int *table = tables + set.table, *selector = tables + set.selector;
        for (List& list : perspectives) list.end = list.count + set.slots;
        if (set.kind == PIECES || set.kind == PHASED_PIECES) {
            append(has_piece, [&](const List& list, int) {
                int phase = set.kind == PIECES ? 0 : selector[material_key(board, list.colour)];
                return table[(((phase * 2 + list.colour) * 64 + list.king) * 12 + piece) * 64 + square];
            });
            continue;
        }
        int flips[2] = {selector[perspectives[0].colour * 64 + perspectives[0].king],
                        selector[perspectives[1].colour * 64 + perspectives[1].king]};
        if (set.kind == THREATS) {
            u64 targets = has_piece ? attacks(piece / 2 + PAWN, piece & 1, square, everyone) & everyone : 0;
            for (; __any_sync(WHOLE_WARP, targets != 0); targets &= targets - 1) {
                int to = lowest(targets) & 63;
                int target = __shfl_sync(WHOLE_WARP, piece, __popcll(everyone & (bit(to) - 1)));
                append(targets != 0, [&](const List& list, int perspective) {
                    int both = (piece ^ list.colour) * 12 + (target ^ list.colour);
                    return table[(both * 64 + (square ^ flips[perspective])) * 64 + (to ^ flips[perspective])];
                });
            }
        } else if (set.kind == BOARDS) {
            for (int first = 0; first < set.slots; first += 64, boards += 2 * positions) {
                u64 squares[2] = {boards[position], boards[positions + position]};
#pragma unroll 1
                for (int at = lane; at < 64; at += 32)
                    append(true, [&](const List&, int perspective) {
                        return squares[perspective] >> at & 1 ? table[first + (at ^ flips[perspective])] : -1;
                    });
            }
        } else {
            // Stand the pawns in a ring and pair each with those up to half way round: every pair occurs once.
            u64 pawns = of_type(board, PAWN);
            int ring = min(__popcll(pawns), 32), at = lane < ring ? nth(pawns, lane) : 0;
            int pawn = (int)(board.black >> at & 1) * 64 + at, pairs = ring * (ring - 1) / 2;
            for (int pair = lane; pair - lane < pairs; pair += 32) {
                int lap = __fdividef(pair + .5f, ring), first = pair - lap * ring, second = first + lap + 1;
                int one = __shfl_sync(WHOLE_WARP, pawn, first);
                int other = __shfl_sync(WHOLE_WARP, pawn, second < ring ? second : second - ring);
                append(pair < pairs, [&](const List& list, int perspective) {
                    int flip = list.colour * 64 + flips[perspective];
                    return table[(one ^ flip) * 128 + (other ^ flip)];
                });
            }
        }
    }
    for (int perspective = 0; perspective < 2; ++perspective) {
        int count = perspectives[perspective].count, total = count + (always >= 0);
        if (count + lane < (total + 7 & ~7)) perspectives[perspective].rows[count + lane] = lane ? -1 : always;
        if (lane == 0) counts[perspective * positions + position] = total;
    }
}
