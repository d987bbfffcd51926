// Legal moves, Chess960's castling included. nnue/play/twin/moves.py is the CPU twin.
#include "positions/exchange.cuh"

constexpr u64 DARK_SQUARES = 0xaa55aa55aa55aa55ull, BACK_RANKS = RANK_1 | RANK_8;

DEVICE int move_code(int type, int origin, int target) { return type << 14 | origin << 8 | target << 2; }
DEVICE int origin_of(int move) { return move >> 8 & 63; }
DEVICE int target_of(int move) { return move >> 2 & 63; }

// The type of the piece that a move takes, or 0.
DEVICE int victim_of(const Board& board, int move) {
    return type_at(board, target_of(move)) * (move >> 14 != CASTLING) + PAWN * (move >> 14 == EN_PASSANT);
}

// Only kings and one knight are left, or kings and bishops that all stand on one colour.
DEVICE bool cannot_mate(const Board& board) {
    u64 pieces = occupied(board) & ~of_type(board, KING);
    if (pieces == of_type(board, BISHOP)) return !(pieces & DARK_SQUARES) || !(pieces & ~DARK_SQUARES);
    return pieces == of_type(board, KNIGHT) && __popcll(pieces) == 1;
}

// What two squares of one rank, file or diagonal both see of it. With `blockers` on both, that is what lies between.
DEVICE u64 shared_line(int a, int b, u64 blockers) {
    bool straight = !((a ^ b) & 7) || !((a ^ b) & 56);
    return straight ? rook_attacks(a, blockers) & rook_attacks(b, blockers)
                    : bishop_attacks(a, blockers) & bishop_attacks(b, blockers);
}

// The squares of one rank from `a` to `b`, both included.
DEVICE u64 stretch(int a, int b) { return 2 * bit(max(a, b)) - bit(min(a, b)); }

// The pieces of a type, where a queen counts as a bishop and as a rook.
DEVICE u64 moving_like(const Board& board, int type) {
    return of_type(board, type) | (type == BISHOP || type == ROOK ? of_type(board, QUEEN) : 0);
}

// All the squares that the pieces of `colour` attack.
DEVICE u64 attacked_by(const Board& board, int colour, u64 blockers) {
    u64 own = side(board, colour), squares = forward(sideways(own & of_type(board, PAWN)), colour);
#pragma unroll
    for (int type = KNIGHT; type <= ROOK; ++type)
        for (u64 pieces = own & moving_like(board, type); pieces; pieces &= pieces - 1)
            squares |= attacks(type, colour, lowest(pieces), blockers);
    return squares | attacks(KING, colour, lowest(own & of_type(board, KING)), 0);
}

// What binds the pieces other than the king.
struct Constraints {
    u64 allowed;             // the squares that answer every check
    u64 diagonal, straight;  // the lines of pins, each from beside the king up to and including the slider
};

DEVICE Constraints constraints(const Board& board, int turn, int king) {
    u64 own = side(board, turn), enemy = side(board, turn ^ 1);
    u64 leapers = enemy & ((attacks(PAWN, turn, king, 0) & of_type(board, PAWN)) |
                           (attacks(KNIGHT, turn, king, 0) & of_type(board, KNIGHT)));
    u64 allowed = !leapers ? ~0ull : __popcll(leapers) == 1 ? leapers : 0, pins = 0;
    for (u64 sliders = sliding_checkers(board, turn, enemy); sliders; sliders &= sliders - 1) {
        u64 slider = bit(lowest(sliders)), between = shared_line(king, lowest(sliders), bit(king) | slider);
        if (!(between & own)) allowed &= between | slider;
        if (__popcll(between & own) == 1) pins |= between | slider;
    }
    u64 straight = pins & rook_attacks(king, 0);
    return {allowed, pins ^ straight, straight};
}

// Calls `add(move)` for each legal move, or without `all` for the captures and the promotions to a queen. It goes by
// the kind of move, so that the lanes of a warp, each with its own position, do the same work at the same time.
template <typename Add> DEVICE void for_legal_moves(const Record& at, bool all, Add add) {
    const Board& board = at.board;
    int turn = at.turn, ahead = turn ? -8 : 8;
    u64 everyone = occupied(board), own = side(board, turn), enemy = everyone ^ own, wanted = all ? ~own : enemy;
    int king = lowest(of_type(board, KING) & own);
    const auto [allowed, diagonal, straight] = constraints(board, turn, king);

    auto add_from = [&](int origin, u64 targets) {
#pragma unroll 1
        for (; targets; targets &= targets - 1) add(move_code(NORMAL, origin, lowest(targets)));
    };
    auto add_pawns = [&](int step, u64 targets) {
#pragma unroll 1
        for (u64 left = targets & wanted & ~BACK_RANKS; left; left &= left - 1)
            add(move_code(NORMAL, lowest(left) - step, lowest(left)));
#pragma unroll 1
        for (u64 left = targets & BACK_RANKS; left; left &= left - 1)
#pragma unroll 1
            for (int piece = all ? 0 : 3; piece < 4; ++piece)
                add(move_code(PROMOTION, lowest(left) - step, lowest(left)) | piece);
    };

    u64 pawns = own & of_type(board, PAWN), free = forward(pawns & ~(diagonal | straight), turn);
    u64 one = (free | (forward(pawns & straight, turn) & straight)) & ~everyone;
    u64 pinned = forward(pawns & diagonal, turn);  // this and `free` are the squares in front of such pawns
    add_pawns(ahead, allowed & one);
    add_pawns(2 * ahead, allowed & forward(one & RANK_1 << (turn ? 40 : 16), turn) & ~everyone);
    add_pawns(ahead - 1, allowed & enemy & ~FILE_H & (free >> 1 | (pinned >> 1 & diagonal)));
    add_pawns(ahead + 1, allowed & enemy & ~FILE_A & (free << 1 | (pinned << 1 & diagonal)));

#pragma unroll
    for (int type = KNIGHT; type <= ROOK; ++type) {
        u64 along = type == BISHOP ? diagonal : type == ROOK ? straight : 0, stuck = (diagonal | straight) ^ along;
        for (u64 pieces = own & ~stuck & moving_like(board, type); pieces; pieces &= pieces - 1) {
            int origin = lowest(pieces);
            u64 targets = attacks(type, turn, origin, everyone) & wanted & allowed;
            add_from(origin, along & bit(origin) ? targets & along : targets);
        }
    }

    int passed = at.en_passant;
    for (u64 takers = passed ? attacks(PAWN, turn ^ 1, passed, 0) & pawns : 0; takers; takers &= takers - 1) {
        u64 present = everyone ^ bit(lowest(takers)) ^ bit(passed) ^ bit(passed ^ 8);
        if (!(attackers_of(board, king, present) & enemy)) add(move_code(EN_PASSANT, lowest(takers), passed));
    }

    u64 attacked = attacked_by(board, turn ^ 1, everyone ^ bit(king));
    add_from(king, attacks(KING, turn, king, 0) & wanted & ~attacked);

    // In Chess960 the rook may be all that shields the king's path, and then it is pinned.
    for (u64 rooks = all ? (u64)(at.castling >> 8 * turn & 255) << 56 * turn : 0; rooks; rooks &= rooks - 1) {
        int rook = lowest(rooks), home = 56 * turn;
        u64 others = everyone ^ bit(king) ^ bit(rook), path = stretch(king, home + (rook > king ? 6 : 2));
        if (!(others & (path | stretch(rook, home + (rook > king ? 5 : 3))) || attacked & path || straight & bit(rook)))
            add(move_code(CASTLING, king, rook));
    }
}

// The position after a legal move. It has no move of its own yet.
DEVICE Record after(Record at, int move) {
    at.move = move;
    play(at);
    at.move = 0;
    return at;
}
