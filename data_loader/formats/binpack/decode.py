"""Reading Stockfish's .binpack format. `cuda_kernels/positions/binpack.cu` is the decoder's GPU twin.

A file is a run of chunks: `BINP`, the payload's size, the payload. A payload is a run of chains: a whole position (the
stem), then a bit stream with the move and score of each position that follows from it.
"""

from typing import Any

import numpy as np

from data_loader.errors import DataError
from data_loader.position.board import (
    CASTLING,
    EMPTY,
    EN_PASSANT,
    KING,
    ONE,
    PAWN,
    PROMOTION,
    ROOK,
    Board,
    board_of,
    compiled,
    is_playable,
    is_sound,
    legal_en_passant,
    lowest,
    nth,
    play,
    popcount,
    put,
    side,
    store,
    type_at,
    wide,
)
from data_loader.position.moves import options
from data_loader.position.record import Records

MAGIC = b"BINP"
HEADER_BYTES = 8
STEM_BYTES = 34
MAX_CHUNK_BYTES = 16 << 20  # writers close a chunk just past 1 MiB

# The stem's codes for squares that say more than what stands on them.
EN_PASSANT_PAWN, WHITE_CASTLING_ROOK, BLACK_CASTLING_ROOK, BLACK_KING_TO_MOVE = 12, 13, 14, 15

WIDTH = np.array([max(count - 1, 0).bit_length() for count in range(128)], np.int8)
"""The bits that an index into so many options takes."""

_FINE, _BAD_STEM, _BAD_MOVE, _OVERRUN = range(4)
_CAUSES = {
    _BAD_STEM: "this is not a valid position",
    _BAD_MOVE: "the chain that starts here holds an impossible move",
    _OVERRUN: "the chain that starts here runs past the end of its chunk",
}


class BadChunk(DataError):
    """A payload that does not decode. `offset` counts from its start."""

    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(f"offset {offset} of a binpack chunk: {cause}")
        self.offset, self.cause = offset, cause


def most_positions(size: int) -> int:
    """How many positions `size` bytes can hold: each takes 5 bits or more."""
    return size * 8 // 5 + 1


def decode_into(payload: Any, records: Records) -> int:
    """Decode to the start of `records`, which has room for `most_positions`, and return the number of positions."""
    if len(records) < most_positions(len(payload)):
        raise ValueError("the records may not fit")
    data = np.frombuffer(payload, np.uint8)
    data.flags.writeable = False  # one array type, so one compilation
    count, offset, fault = _decode(data, records)
    if fault:
        raise BadChunk(offset, _CAUSES[fault])
    return count


@compiled
def _unzigzag(code: int) -> int:
    return code >> 1 ^ -(code & 1)


@compiled
def _big_endian(data: np.ndarray, offset: int, size: int) -> int:
    """The number in `size` bytes at `offset`. Bytes past the end read as 0."""
    value = 0
    if offset + 8 <= len(data):  # the compiler makes one load of this
        for index in range(8):
            value = value << 8 | data[np.uint64(offset) + np.uint64(index)]
        return wide(np.uint64(value) >> np.uint64(64 - 8 * size))
    for index in range(size):
        value = value << 8 | (data[np.uint64(offset + index)] if offset + index < len(data) else 0)
    return value


@compiled
def _read_stem(data: np.ndarray, offset: int, record: Any) -> bool:
    """Fill `record`, and say whether it is valid."""
    squares = np.uint64(_big_endian(data, offset, 8))
    if popcount(squares) > 32:
        return False
    board, turn, castling, en_passant = EMPTY, 0, 0, 0
    for index in range(popcount(squares)):
        square = lowest(squares)
        squares &= squares - ONE
        code = wide(data[offset + 8 + index // 2]) >> 4 * (index & 1) & 15
        kind, colour = code // 2 + 1, code & 1
        if code == EN_PASSANT_PAWN:
            if en_passant or not 24 <= square < 40:
                return False
            kind, colour, en_passant = PAWN, square >> 5, square ^ 8
        elif code == BLACK_KING_TO_MOVE:
            kind, turn = KING, 1
        elif code >= WHITE_CASTLING_ROOK:
            kind, colour = ROOK, code - WHITE_CASTLING_ROOK
            if square >> 3 != 7 * colour:
                return False
            castling |= 1 << 8 * colour + (square & 7)
        board = put(board, square, kind, colour)
    store(record, board)
    record["turn"], record["castling"], record["en_passant"] = turn, castling, en_passant
    record["move"] = _big_endian(data, offset + 24, 2)
    record["score"] = _unzigzag(_big_endian(data, offset + 26, 2))
    result_and_ply = _big_endian(data, offset + 28, 2)
    record["result"], record["ply"] = _unzigzag(result_and_ply >> 14), result_and_ply & 0x3FFF
    record["clock"] = _big_endian(data, offset + 30, 2)
    return is_sound(board) and result_and_ply >> 14 != 3


@compiled
def _decode(data: np.ndarray, records: Records) -> tuple[int, int, int]:
    """The number of positions, and the offset and kind of a fault."""
    count = offset = 0
    while offset + STEM_BYTES <= len(data):
        record = records[count]
        if not _read_stem(data, offset, record):
            return count, offset, _BAD_STEM
        board, turn, move = board_of(record), wide(record["turn"]), wide(record["move"])
        castling, clock, score = wide(record["castling"]), wide(record["clock"]), wide(record["score"])
        ply, result = wide(record["ply"]), wide(record["result"])
        record["en_passant"] = legal_en_passant(board, turn, wide(record["en_passant"]))
        _clear_spare(record)
        count += 1
        at = 8 * (offset + STEM_BYTES)
        for _ in range(_big_endian(data, offset + 32, 2)):
            if not is_playable(board, turn, move):
                return count, offset, _BAD_MOVE
            board, castling, en_passant, clock = play(board, turn, castling, clock, move)
            turn, ply, result = turn ^ 1, ply + 1, -result
            if not is_sound(board):
                return count, offset, _BAD_MOVE
            # A position takes at most 4 + 5 + 20 bits, or 30 with over 16 pieces a side, so one window holds it.
            window, left = _big_endian(data, at >> 3, 5), 40 - (at & 7)
            move, left = _read_move(window, left, board, turn, castling, en_passant)
            code, left = _read_number(window, left)
            at = (at & ~7) + 40 - left
            if at > 8 * len(data):
                return count, offset, _OVERRUN
            if move < 0 or code < 0:
                return count, offset, _BAD_MOVE
            score = _unzigzag(code) - score
            record = records[count]
            store(record, board)
            record["score"], record["result"], record["turn"], record["move"] = score, result, turn, move
            record["ply"], record["clock"], record["castling"], record["en_passant"] = ply, clock, castling, en_passant
            _clear_spare(record)
            count += 1
        offset = at + 7 >> 3
    return count, 0, _FINE


@compiled
def _clear_spare(record: Any) -> None:
    spare = record["spare"]
    spare[0] = spare[1] = spare[2] = 0


@compiled
def _take(window: int, left: int, width: int) -> tuple[int, int]:
    """The next `width` of the `left` low bits of `window`, and how many are left then."""
    return window >> left - width & (1 << width) - 1, left - width


@compiled
def _read_move(window: int, left: int, board: Board, turn: int, castling: int, en_passant: int) -> tuple[int, int]:
    """The next move in `window`, or -1 if an index is out of range, and the number of bits left."""
    own = side(board, turn)
    index, left = _take(window, left, WIDTH[popcount(own)])
    if index >= popcount(own):
        return -1, left
    origin = nth(own, index)
    targets, entries, rooks = options(board, turn, castling, en_passant, origin)
    ordinary = popcount(targets) * entries
    index, left = _take(window, left, WIDTH[ordinary + popcount(rooks)])
    if index >= ordinary + popcount(rooks):
        return -1, left
    if index >= ordinary:
        return CASTLING << 14 | origin << 8 | nth(rooks, index - ordinary) << 2, left
    if entries > 1:
        return PROMOTION << 14 | origin << 8 | nth(targets, index >> 2) << 2 | index & 3, left
    target = nth(targets, index)
    if en_passant and target == en_passant and type_at(board, origin) == PAWN:
        return EN_PASSANT << 14 | origin << 8 | target << 2, left
    return origin << 8 | target << 2, left


@compiled
def _read_number(window: int, left: int) -> tuple[int, int]:
    """16 bits in groups of four, each behind a bit that says whether another follows; -1 if they go on."""
    groups = window >> left - 20  # all four, without a branch: the length is too random to predict
    second = groups >> 19 & 1
    third = groups >> 14 & second
    fourth = groups >> 9 & third
    number = (
        groups >> 15 & 15 | groups >> 6 & 0xF0 * second | groups << 3 & 0xF00 * third | groups << 12 & 0xF000 * fourth
    )
    return number | -(groups >> 4 & fourth), left - 5 * (1 + second + third + fourth)
