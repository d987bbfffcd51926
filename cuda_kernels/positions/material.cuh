// What bucket rules and phased features may know of a board. nnue/features has the CPU twin.
#include "positions/board.cuh"

DEVICE int material_key(const Board& board, int colour) {
    u64 own = side(board, colour), enemy = side(board, colour ^ 1);
    u64 pawns = of_type(board, PAWN), queens = of_type(board, QUEEN), officers = ~pawns & ~of_type(board, KING);
    u64 queenside = FILE_A * 15;
    return ((__popcll(own | enemy) - 1) & 31) | !!(queens & own) << 5 | !!(queens & enemy) << 6 |
           !!of_type(board, ROOK) << 7 | !!(pawns & queenside) << 8 | !!(pawns & ~queenside) << 9 |
           (__popcll(officers & own) >= 2) << 10 | (__popcll(officers & enemy) >= 2) << 11;
}
