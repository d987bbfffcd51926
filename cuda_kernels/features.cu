// Lists the active features of positions, and their buckets, from lookup tables.
// nnue/features/listing.py is the CPU twin, and nnue/features/sets.py describes the tables.
#include "board.cuh"

enum { PIECES, THREATS, PAIRS };

// Where a set's tables start in the one array that holds them all. `selector` holds phases for pieces, else flips.
struct Set {
    int kind, table, selector, slots;
};

DEVICE int material_key(const Board& board, int colour) {
    u64 own = side(board, colour), enemy = side(board, colour ^ 1);
    u64 pawns = of_type(board, PAWN), queens = of_type(board, QUEEN), officers = ~pawns & ~of_type(board, KING);
    u64 queenside = FILE_A * 15;
    return ((__popcll(own | enemy) - 1) & 31) | !!(queens & own) << 5 | !!(queens & enemy) << 6 |
           !!of_type(board, ROOK) << 7 | !!(pawns & queenside) << 8 | !!(pawns & ~queenside) << 9 |
           (__popcll(officers & own) >= 2) << 10 | (__popcll(officers & enemy) >= 2) << 11;
}

// 2 * type + colour, with types counted from 0. The clamp keeps a damaged record inside the tables.
DEVICE int piece_at(const Board& board, int square) {
    return 2 * min(max(type_at(board, square) - 1, 0), 5) + (int)(board.black >> square & 1);
}

// A warp lists one position from one view (0: the side to move's), a lane for each piece. The list ends with the row
// `always`, unless that is negative, and is padded with -1 to a multiple of 8.
KERNEL list_features(const Record* __restrict__ records, i64 positions, i64 view, const Set* __restrict__ sets,
                     i64 set_count, const int* __restrict__ tables, i64 always, i64 slots, int* __restrict__ lists,
                     int* __restrict__ counts) {
    i64 position = thread_id() / 32;
    if (position >= positions) return;
    Board board = records[position].board;
    int colour = (records[position].turn ^ view) & 1, lane = lane_id();
    u64 everyone = occupied(board);
    int king = lowest(of_type(board, KING) & side(board, colour)) & 63;
    bool has_piece = lane < __popcll(everyone);
    int square = has_piece ? nth(everyone, lane) : 0, piece = piece_at(board, square);

    int* list = lists + position * slots;
    int count = 0, end = 0;
    auto append = [&](int row) {
        u32 active = __ballot_sync(WHOLE_WARP, row >= 0);
        int place = count + __popc(active & ((1u << lane) - 1));
        if (row >= 0 && place < end) list[place] = row;
        count = min(count + __popc(active), end);
    };

    for (int i = 0; i < set_count; ++i) {
        Set set = sets[i];
        const int* table = tables + set.table;
        end = count + set.slots;
        if (set.kind == PIECES) {
            int phase = tables[set.selector + material_key(board, colour)];
            append(has_piece ? table[(((phase * 2 + colour) * 64 + king) * 12 + piece) * 64 + square] : -1);
            continue;
        }
        int flip = tables[set.selector + colour * 64 + king];
        if (set.kind == THREATS) {
            u64 targets = has_piece ? attacks(piece / 2 + PAWN, piece & 1, square, everyone) & everyone : 0;
            for (; __any_sync(WHOLE_WARP, targets != 0); targets &= targets - 1) {
                int to = lowest(targets) & 63, both = (piece ^ colour) * 12 + (piece_at(board, to) ^ colour);
                append(targets ? table[(both * 64 + (square ^ flip)) * 64 + (to ^ flip)] : -1);
            }
        } else {
            // Stand the pawns in a ring and pair each with those up to half way round: every pair occurs once.
            u64 pawns = of_type(board, PAWN);
            int ring = min(__popcll(pawns), 32), at = lane < ring ? nth(pawns, lane) : 0;
            int pawn = (((int)(board.black >> at) ^ colour) & 1) * 64 + (at ^ flip), pairs = ring * (ring - 1) / 2;
            for (int pair = lane; pair - lane < pairs; pair += 32) {
                int first = pair % ring, second = first + pair / ring + 1;
                int one = __shfl_sync(WHOLE_WARP, pawn, first);
                int other = __shfl_sync(WHOLE_WARP, pawn, second < ring ? second : second - ring);
                append(pair < pairs ? table[one * 128 + other] : -1);
            }
        }
    }
    end = count + 1;
    append(lane == 0 ? always : -1);
    if (lane < (-count & 7)) list[count + lane] = -1;
    if (lane == 0) counts[position] = count;
}

KERNEL list_buckets(const Record* __restrict__ records, i64 positions, const u8* __restrict__ table, i64* buckets) {
    i64 position = thread_id();
    if (position >= positions) return;
    buckets[position] = table[material_key(records[position].board, records[position].turn & 1)];
}
