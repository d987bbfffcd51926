"""Writing Stockfish's .binpack format, as `decode.py` describes it."""

from typing import Any

import numpy as np

from data_loader.errors import DataError
from data_loader.formats.binpack.decode import (
    BLACK_KING_TO_MOVE,
    EN_PASSANT_PAWN,
    MAGIC,
    STEM_BYTES,
    WHITE_CASTLING_ROOK,
    WIDTH,
)
from data_loader.position.board import (
    CASTLING,
    EN_PASSANT,
    KING,
    NORMAL,
    ONE,
    PAWN,
    PROMOTION,
    ROOK,
    Squares,
    bit,
    board_of,
    compiled,
    has,
    is_sound,
    nth,
    occupied,
    popcount,
    side,
    type_at,
    wide,
)
from data_loader.position.moves import follows, options
from data_loader.position.record import Records

CHUNK_BYTES = 1 << 20
_LONGEST_CHAIN = 0xFFFF


def encode(records: Records, chunk_bytes: int = CHUNK_BYTES) -> bytes:
    """Whole chunks, each closed at the first chain past `chunk_bytes`. Positions that follow each other share a chain.

    The format has room for plies up to 16,383.
    """
    records = np.require(records, requirements=["C", "W"])
    chunks, first = [], 0
    while first < len(records):
        payload = np.zeros(min(chunk_bytes + 4 * _LONGEST_CHAIN, STEM_BYTES * len(records)) + STEM_BYTES, np.uint8)
        first, size = _encode(records, first, payload, chunk_bytes)
        if size < 0:
            raise DataError(f"record {first} is not a valid position, so a binpack cannot hold it")
        chunks += [MAGIC, size.to_bytes(4, "little"), payload[:size].tobytes()]
    return b"".join(chunks)


@compiled
def _encode(records: Records, index: int, payload: np.ndarray, chunk_bytes: int) -> tuple[int, int]:
    """The first record not written, and the payload's size, or -1 if that record is not valid."""
    size = 0
    while index < len(records) and size < chunk_bytes:
        if not is_sound(board_of(records[index])) or abs(records[index]["result"]) > 1:
            return index, -1
        _write_stem(payload, size, records[index])
        first, at = index, 8 * (size + STEM_BYTES)
        index += 1
        while index < len(records) and index - first <= _LONGEST_CHAIN and follows(records[index - 1], records[index]):
            code, width = _move_code(records[index])
            if code < 0:
                break
            at = _write(payload, at, code, width)
            number = _zigzag(wide(records[index]["score"]) + records[index - 1]["score"])
            while number > 15:
                at = _write(payload, at, 16 | number & 15, 5)
                number >>= 4
            at = _write(payload, at, number, 5)
            index += 1
        _write(payload, 8 * (size + 32), index - first - 1, 16)
        size = at + 7 >> 3
    return index, size


@compiled
def _write(payload: np.ndarray, at: int, value: int, width: int) -> int:
    """Put `width` bits at bit `at`, highest first, and return where they end."""
    for place in range(at, at + width):
        payload[place >> 3] |= (value >> at + width - 1 - place & 1) << 7 - (place & 7)
    return at + width


@compiled
def _zigzag(value: int) -> int:
    """`value`, wrapped to 16 signed bits, with its sign moved to the lowest bit."""
    return (value << 1 ^ -(value >> 15 & 1)) & 0xFFFF


@compiled
def _write_stem(payload: np.ndarray, offset: int, record: Any) -> None:
    board, en_passant = board_of(record), wide(record["en_passant"])
    _write(payload, 8 * offset, wide(occupied(board)), 64)
    for index in range(popcount(occupied(board))):
        square = nth(occupied(board), index)
        kind, colour = type_at(board, square), has(board[0], square)
        code = 2 * (kind - 1) + colour
        if kind == PAWN and en_passant and square == en_passant ^ 8:
            code = EN_PASSANT_PAWN
        elif kind == ROOK and square >> 3 == 7 * colour and record["castling"] >> 8 * colour + (square & 7) & 1:
            code = WHITE_CASTLING_ROOK + colour
        elif kind == KING and colour and record["turn"]:
            code = BLACK_KING_TO_MOVE
        payload[offset + 8 + index // 2] |= code << 4 * (index & 1)
    at = _write(payload, 8 * (offset + 24), wide(record["move"]), 16)
    at = _write(payload, at, _zigzag(wide(record["score"])), 16)
    at = _write(payload, at, _zigzag(wide(record["result"])), 2)
    at = _write(payload, at, min(wide(record["ply"]), 0x3FFF), 14)
    _write(payload, at, wide(record["clock"]), 16)


@compiled
def _below(squares: Squares, square: int) -> int:
    return popcount(squares & (bit(square) - ONE))


@compiled
def _move_code(record: Any) -> tuple[int, int]:
    """The indices of the piece and of its option, side by side, and their width; -1 if the move is not an option."""
    board, turn, move = board_of(record), wide(record["turn"]), wide(record["move"])
    special, origin, target = move >> 14, move >> 8 & 63, move >> 2 & 63
    own, en_passant = side(board, turn), wide(record["en_passant"])
    if not has(own, origin) or (special != PROMOTION and move & 3):
        return -1, 0
    targets, entries, rooks = options(board, turn, wide(record["castling"]), en_passant, origin)
    ordinary = popcount(targets) * entries
    takes_en_passant = en_passant != 0 and target == en_passant and type_at(board, origin) == PAWN
    if special == CASTLING and has(rooks, target):
        index = ordinary + _below(rooks, target)
    elif has(targets, target) and special == (PROMOTION if entries > 1 else EN_PASSANT if takes_en_passant else NORMAL):
        index = _below(targets, target) * entries + (move & 3)
    else:
        return -1, 0
    width = WIDTH[ordinary + popcount(rooks)]
    return _below(own, origin) << width | index, WIDTH[popcount(own)] + width
