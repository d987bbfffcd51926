"""Checking and finding moves, for the formats that store whole games."""

from typing import Any

import numpy as np

from data_loader.position.board import (
    CASTLING,
    EN_PASSANT,
    KING,
    NORMAL,
    NOWHERE,
    PAWN,
    PROMOTION,
    Board,
    Squares,
    attacks,
    bit,
    board_of,
    compiled,
    has,
    in_check,
    is_playable,
    is_sound,
    occupied,
    play,
    popcount,
    rook_attacks,
    side,
    type_at,
    wide,
)


@compiled
def options(board: Board, turn: int, castling: int, en_passant: int, origin: int) -> tuple[Squares, int, Squares]:
    """What the piece on `origin` may do, pins and checks aside: targets, entries a target, and rooks to castle with."""
    kind, pieces, own = type_at(board, origin), occupied(board), side(board, turn)
    targets = attacks(kind, turn, origin, pieces) & ~own
    if kind == PAWN:
        step, rank = (-8, 7 - (origin >> 3)) if turn else (8, origin >> 3)
        targets &= pieces | (bit(en_passant) if en_passant else NOWHERE)
        pushes = bit(origin + step) & ~pieces
        if (rank == 1) & (pushes != NOWHERE):
            pushes |= bit(origin + 2 * step) & ~pieces
        return targets | pushes, 4 if rank == 6 else 1, NOWHERE
    rooks = np.uint64(castling >> 8 * turn & 0xFF) << np.uint64(56 * turn)
    return targets, 1, rooks if kind == KING else NOWHERE


@compiled
def special_of(record: Any, origin: int, target: int) -> int:
    """The type that a move other than castling must have."""
    if type_at(board_of(record), origin) != PAWN:
        return NORMAL
    if target >> 3 == 0 or target >> 3 == 7:
        return PROMOTION
    return EN_PASSANT if target == record["en_passant"] else NORMAL


@compiled
def is_legal(record: Any, move: int) -> bool:
    """Whether `move` is legal in a sound position. Castling may start in check or pass through it."""
    board, turn, castling = board_of(record), np.int64(record["turn"]), np.int64(record["castling"])
    special, origin, target = move >> 14, move >> 8 & 63, move >> 2 & 63
    if not is_playable(board, turn, move):
        return False
    after = play(board, turn, castling, np.int64(0), move)[0]
    targets, _, rooks = options(board, turn, castling, np.int64(record["en_passant"]), origin)
    if special == CASTLING:
        possible = has(rooks & rook_attacks(origin, occupied(board)), target) == 1
        possible &= popcount(occupied(after)) == popcount(occupied(board))
    else:
        possible = has(targets, target) == 1 and special == special_of(record, origin, target)
    return possible and is_sound(after) and not in_check(after, turn)


@compiled
def follows(before: Any, record: Any) -> bool:
    """Whether playing the move of `before` gives the position, ply, clock and result of `record`."""
    board, turn, move = board_of(before), wide(before["turn"]), wide(before["move"])
    if record["ply"] != before["ply"] + 1 or record["result"] != -before["result"] or record["turn"] == turn:
        return False
    if not is_playable(board, turn, move) or not is_sound(board_of(record)):
        return False
    board, castling, en_passant, clock = play(board, turn, wide(before["castling"]), wide(before["clock"]), move)
    return (
        board == board_of(record)
        and castling == record["castling"]
        and en_passant == record["en_passant"]
        and clock == record["clock"]
    )
