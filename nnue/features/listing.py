"""The active features and the bucket of each position, on the CPU. One routine reads the tables of each kind of set."""

from collections.abc import Sequence

import numba
import numpy as np
import numpy.typing as npt

from data_loader.record import WORDS, Records
from nnue.features.buckets import BucketRule
from nnue.features.sets import FeatureSet

PAWN, ROOK, QUEEN, KING = 0, 3, 4, 5
EMPTY = -1
# By piece type: the steps (files, ranks) in which it attacks, seen from White.
_STEPS = np.array(
    [
        [(-1, 1), (1, 1)] + [(0, 0)] * 6,
        [(1, 2), (2, 1), (2, -1), (1, -2), (-1, -2), (-2, -1), (-2, 1), (-1, 2)],
        [(1, 1), (1, -1), (-1, -1), (-1, 1)] + [(0, 0)] * 4,
        [(0, 1), (1, 0), (0, -1), (-1, 0)] + [(0, 0)] * 4,
        *[[(1, 1), (1, -1), (-1, -1), (-1, 1), (0, 1), (1, 0), (0, -1), (-1, 0)]] * 2,
    ]
)


def list_features(sets: Sequence[FeatureSet], records: Records) -> tuple[npt.NDArray[np.int32], npt.NDArray[np.int32]]:
    """Active rows by view, position and slot, padded with −1; and how many there are, by view and position.

    View 0 is the side to move's. Each set's rows are numbered after those of the sets before it.
    """
    boards = _boards(_words(records))
    turns = np.ascontiguousarray(records["turn"] & 1)
    lists = np.full((2, len(records), sum(features.slots for features in sets)), -1, np.int32)
    counts = np.zeros((2, len(records)), np.int32)
    offset = 0
    for features in sets:
        routine, extra = _ROUTINES[features.kind], features.phases if features.kind == "pieces" else features.flips
        routine(boards, turns, features.table, extra, offset, features.slots, lists, counts)
        offset += features.rows
    return lists, counts


def list_buckets(rule: BucketRule, records: Records) -> npt.NDArray[np.int64]:
    return rule.table[_keys(_boards(_words(records)), np.ascontiguousarray(records["turn"] & 1))].astype(np.int64)


def _words(records: Records) -> npt.NDArray[np.int64]:
    return np.ascontiguousarray(records).view(np.int64).reshape(-1, WORDS)


@numba.njit(cache=True, nogil=True)
def _boards(words: np.ndarray) -> np.ndarray:
    """For each position and square, 2·type + colour or EMPTY."""
    boards = np.empty((len(words), 64), np.int8)
    for i in range(len(words)):
        black, low, middle, high = words[i, 0], words[i, 1], words[i, 2], words[i, 3]
        for square in range(64):
            code = (low >> square & 1) + 2 * (middle >> square & 1) + 4 * (high >> square & 1)
            boards[i, square] = 2 * (code - 1) + (black >> square & 1) if 0 < code < 7 else EMPTY
    return boards


@numba.njit(cache=True, nogil=True)
def _key(board: np.ndarray, colour: int) -> int:
    """The key of `Material`."""
    key = pieces = own = enemy = 0
    for square in range(64):
        if board[square] == EMPTY:
            continue
        kind, side = board[square] >> 1, (board[square] ^ colour) & 1
        pieces += 1
        if kind == PAWN:
            key |= 256 << (square >> 2 & 1)
        elif kind != KING:
            key |= (kind == QUEEN) << 5 + side | (kind == ROOK) << 7
            own += 1 - side
            enemy += side
    return key | pieces - 1 & 31 | (own >= 2) << 10 | (enemy >= 2) << 11


@numba.njit(cache=True, nogil=True)
def _keys(boards: np.ndarray, turns: np.ndarray) -> np.ndarray:
    keys = np.empty(len(boards), np.int64)
    for i in range(len(boards)):
        keys[i] = _key(boards[i], np.int64(turns[i]))
    return keys


@numba.njit(cache=True, nogil=True)
def _king(board: np.ndarray, colour: int) -> int:
    for square in range(64):
        if board[square] == 2 * KING + colour:
            return square
    return 0


Array = np.ndarray


@numba.njit(cache=True, nogil=True)
def _pieces(
    boards: Array, turns: Array, table: Array, phases: Array, offset: int, slots: int, lists: Array, counts: Array
) -> None:
    for i in range(len(boards)):
        for view in range(2):
            board, colour, count = boards[i], turns[i] ^ view, counts[view, i]
            rows = table[phases[_key(board, colour)] if len(table) > 1 else 0, colour, _king(board, colour)]
            end = count + slots
            for square in range(64):
                if board[square] != EMPTY and rows[board[square], square] >= 0 and count < end:
                    lists[view, i, count] = offset + rows[board[square], square]
                    count += 1
            counts[view, i] = count


@numba.njit(cache=True, nogil=True)
def _attacks(board: np.ndarray, found: np.ndarray) -> int:
    """Fills `found` with the two squares of each attack on a piece, and says how many there are."""
    count = 0
    for origin in range(64):
        if board[origin] == EMPTY:
            continue
        kind, ahead = board[origin] >> 1, 1 - 2 * (board[origin] & 1)
        for step in range(8):
            across, up = _STEPS[kind, step, 0], _STEPS[kind, step, 1] * ahead
            file, rank = (origin & 7) + across, (origin >> 3) + up
            while (across or up) and 0 <= file < 8 and 0 <= rank < 8:
                if board[8 * rank + file] != EMPTY:
                    found[count, 0], found[count, 1] = origin, 8 * rank + file
                    count += 1
                    break
                if not 2 <= kind <= QUEEN:
                    break
                file, rank = file + across, rank + up
    return count


@numba.njit(cache=True, nogil=True)
def _threats(
    boards: Array, turns: Array, table: Array, flips: Array, offset: int, slots: int, lists: Array, counts: Array
) -> None:
    attacks = np.empty((64 * 8, 2), np.int64)
    for i in range(len(boards)):
        board = boards[i]
        total = _attacks(board, attacks)
        for view in range(2):
            colour, count = turns[i] ^ view, counts[view, i]
            flip, end = flips[colour, _king(board, colour)], count + slots
            for attack in range(total):
                origin, target = attacks[attack, 0], attacks[attack, 1]
                row = table[board[origin] ^ colour, board[target] ^ colour, origin ^ flip, target ^ flip]
                if row >= 0 and count < end:
                    lists[view, i, count] = offset + row
                    count += 1
            counts[view, i] = count


@numba.njit(cache=True, nogil=True)
def _pairs(
    boards: Array, turns: Array, table: Array, flips: Array, offset: int, slots: int, lists: Array, counts: Array
) -> None:
    pawns = np.empty(64, np.int64)
    for i in range(len(boards)):
        for view in range(2):
            board, colour, count = boards[i], turns[i] ^ view, counts[view, i]
            flip, end, seen = flips[colour, _king(board, colour)], count + slots, 0
            for square in range(64):
                if board[square] >> 1 != PAWN:
                    continue
                pawns[seen] = 64 * (board[square] ^ colour) + (square ^ flip)
                for other in range(seen):
                    row = table[pawns[seen], pawns[other]]
                    if row >= 0 and count < end:
                        lists[view, i, count] = offset + row
                        count += 1
                seen += 1
            counts[view, i] = count


_ROUTINES = {"pieces": _pieces, "threats": _threats, "pairs": _pairs}
