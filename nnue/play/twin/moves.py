"""Legal moves, Chess960's castling included. `cuda_kernels/search/moves.cuh` is the GPU twin."""

from typing import Any

import numpy as np

from data_loader.jit import jit
from data_loader.position.board import (
    BACK_RANKS,
    BISHOP,
    CASTLING,
    EN_PASSANT,
    KING,
    KNIGHT,
    NORMAL,
    NOWHERE,
    ONE,
    PAWN,
    PROMOTION,
    QUEEN,
    ROOK,
    Board,
    Squares,
    attacks,
    bishop_attacks,
    bit,
    board_of,
    has,
    lowest,
    occupied,
    of_type,
    play,
    popcount,
    rook_attacks,
    side,
    sliding_checkers,
    store,
    type_at,
    wide,
)
from data_loader.position.exchange import attackers_of

# These allocate nothing, and an `inner` one is never called from Python. Saying so makes them far quicker to compile.
routine = jit(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
inner = jit(error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True, _nrt=False)

DARK_SQUARES = np.uint64(0xAA55AA55AA55AA55)
FILE_A, FILE_H = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
RANK_3, RANK_6, RANK_STEP = np.uint64(0xFF << 16), np.uint64(0xFF << 40), np.uint64(8)


@inner
def victim_of(board: Board, move: int) -> int:
    """The type of the piece that a move takes, or 0."""
    return PAWN if move >> 14 == EN_PASSANT else 0 if move >> 14 == CASTLING else type_at(board, move >> 2 & 63)


@inner
def cannot_mate(board: Board) -> bool:
    """Whether only kings and one knight are left, or kings and bishops that all stand on one colour."""
    pieces = occupied(board) & ~of_type(board, KING)
    if pieces == of_type(board, BISHOP):
        return bool(pieces & DARK_SQUARES == NOWHERE or pieces & ~DARK_SQUARES == NOWHERE)
    return bool(pieces == of_type(board, KNIGHT) and popcount(pieces) == 1)


@inner
def _shared_line(a: int, b: int, blockers: Squares) -> Squares:
    """What two squares of one rank, file or diagonal both see of it. With blockers on both, that lies between them."""
    if not (a ^ b) & 7 or not (a ^ b) & 56:
        return rook_attacks(a, blockers) & rook_attacks(b, blockers)
    return bishop_attacks(a, blockers) & bishop_attacks(b, blockers)


@inner
def _stretch(a: int, b: int) -> Squares:
    """The squares of one rank from `a` to `b`, both included."""
    return (bit(max(a, b)) << ONE) - bit(min(a, b))


@inner
def _forward(squares: Squares, colour: int) -> Squares:
    return squares >> RANK_STEP if colour else squares << RANK_STEP


@inner
def _moving_like(board: Board, kind: int) -> Squares:
    """The pieces of a kind, where a queen counts as a bishop and as a rook."""
    return of_type(board, kind) | (of_type(board, QUEEN) if kind in (BISHOP, ROOK) else NOWHERE)


@inner
def _attacked_by(board: Board, colour: int, blockers: Squares) -> Squares:
    squares, pieces = NOWHERE, side(board, colour)
    while pieces:
        squares |= attacks(type_at(board, lowest(pieces)), colour, lowest(pieces), blockers)
        pieces &= pieces - ONE
    return squares


@inner
def _add(moves: np.ndarray, end: int, code: int, targets: Squares) -> int:
    """Put the move `code` with each of the targets at `end`, while there is room, and return the new end."""
    while targets and end < len(moves):
        moves[end] = code | lowest(targets) << 2
        end += 1
        targets &= targets - ONE
    return end


@inner
def _add_pawns(moves: np.ndarray, end: int, step: int, targets: Squares, every: bool) -> int:
    """Put the moves of the pawns that stand `step` squares before the targets, with the promotions last."""
    while targets:
        target = lowest(targets & ~BACK_RANKS or targets)
        if has(BACK_RANKS, target):
            for piece in range(0 if every else 3, 4):
                end = _add(moves, end, PROMOTION << 14 | target - step << 8 | piece, bit(target))
        else:
            end = _add(moves, end, NORMAL << 14 | target - step << 8, bit(target))
        targets ^= bit(target)
    return end


@inner
def _constraints(board: Board, turn: int, king: int) -> tuple[Squares, Squares, Squares]:
    """The squares on which a piece other than the king answers every check, and the diagonal and straight pins.

    A pin is its line, from beside the king up to and including the slider.
    """
    own, enemy = side(board, turn), side(board, turn ^ 1)
    leapers = enemy & attackers_of(board, king, occupied(board)) & (of_type(board, PAWN) | of_type(board, KNIGHT))
    allowed = ~NOWHERE if not leapers else leapers if popcount(leapers) == 1 else NOWHERE
    pins, sliders = NOWHERE, sliding_checkers(board, turn, enemy)
    while sliders:
        slider = bit(lowest(sliders))
        between = _shared_line(king, lowest(sliders), bit(king) | slider)
        if not between & own:
            allowed &= between | slider
        if popcount(between & own) == 1:
            pins |= between | slider
        sliders ^= slider
    straight = pins & rook_attacks(king, NOWHERE)
    return allowed, pins ^ straight, straight


@routine
def list_moves(at: Any, every: bool, moves: np.ndarray, end: int) -> int:
    """Put the legal moves at `end`, or without `every` the captures and promotions to a queen. Return the new end."""
    board, turn = board_of(at), wide(at["turn"])
    everyone, own, enemy = occupied(board), side(board, turn), side(board, turn ^ 1)
    king, wanted, ahead = lowest(of_type(board, KING) & own), ~own if every else enemy, -8 if turn else 8
    allowed, diagonal, straight = _constraints(board, turn, king)

    pawns = own & of_type(board, PAWN)
    free, pinned = _forward(pawns & ~(diagonal | straight), turn), _forward(pawns & diagonal, turn)  # in front of them
    one = (free | _forward(pawns & straight, turn) & straight) & ~everyone
    for step, targets in (
        (ahead, one),
        (2 * ahead, _forward(one & (RANK_6 if turn else RANK_3), turn) & ~everyone),
        (ahead - 1, enemy & ~FILE_H & (free >> ONE | pinned >> ONE & diagonal)),
        (ahead + 1, enemy & ~FILE_A & (free << ONE | pinned << ONE & diagonal)),
    ):
        end = _add_pawns(moves, end, step, targets & allowed & (wanted | BACK_RANKS), every)

    for kind, along in ((KNIGHT, NOWHERE), (BISHOP, diagonal), (ROOK, straight)):
        pieces = own & ~((diagonal | straight) ^ along) & _moving_like(board, kind)
        while pieces:
            origin = lowest(pieces)
            targets = attacks(kind, turn, origin, everyone) & wanted & allowed
            end = _add(moves, end, NORMAL << 14 | origin << 8, targets & along if has(along, origin) else targets)
            pieces &= pieces - ONE

    passed = wide(at["en_passant"])
    takers = attacks(PAWN, turn ^ 1, passed, everyone) & pawns if passed else NOWHERE
    while takers:
        if not attackers_of(board, king, everyone ^ bit(lowest(takers)) ^ bit(passed) ^ bit(passed ^ 8)) & enemy:
            end = _add(moves, end, EN_PASSANT << 14 | lowest(takers) << 8, bit(passed))
        takers &= takers - ONE

    attacked = _attacked_by(board, turn ^ 1, everyone ^ bit(king))
    end = _add(moves, end, NORMAL << 14 | king << 8, attacks(KING, turn, king, everyone) & wanted & ~attacked)

    # In Chess960 the rook may be all that shields the king's path, and then it is pinned.
    home = 56 * turn
    for rook in range(home, home + 8 * every):
        if wide(at["castling"]) >> 8 * turn + rook - home & 1:
            others, path = everyone ^ bit(king) ^ bit(rook), _stretch(king, home + (6 if rook > king else 2))
            blocked = others & (path | _stretch(rook, home + (5 if rook > king else 3)))
            if not (blocked or attacked & path or has(straight, rook)):
                end = _add(moves, end, CASTLING << 14 | king << 8, bit(rook))
    return end


@routine
def put_after(at: Any, move: int, moved: Any) -> None:
    """Fill the record `moved`, which may be `at`, with the position after a legal move."""
    turn = wide(at["turn"])
    board, castling, en_passant, clock = play(board_of(at), turn, wide(at["castling"]), wide(at["clock"]), move)
    store(moved, board)
    moved["turn"], moved["castling"], moved["en_passant"], moved["clock"] = turn ^ 1, castling, en_passant, clock
    moved["ply"] = at["ply"] + 1
