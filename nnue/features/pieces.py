"""Piece-square feature sets: one row for each piece, chosen by a plain Python function."""

import itertools
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from nnue.errors import NnueError
from nnue.features.material import Material, tabulate
from nnue.features.sets import MAX_ROWS, FeatureSet

KING = 5
PIECE_VALUES = (126, 781, 825, 1276, 2538, 0)  # where the official trainer starts its PSQT
INT16_SHARE = 32767 // 33  # 32 pieces and a bias of this size cannot overflow an accumulator


class Piece(NamedTuple):
    """A piece as one side sees it. Squares run from 0 to 63, starting at the a-file of that side's back rank."""

    type: int
    """0 to 5: pawn, knight, bishop, rook, queen, king."""
    enemy: bool
    square: int
    king: int
    """The square of the viewing side's king."""
    phase: int
    """The answer of the set's `phase` rule, or 0."""

    def mirrored(self) -> "Piece":
        """The same with files a and h swapped, b and g, and so on."""
        return Piece(self.type, self.enemy, self.square ^ 7, self.king ^ 7, self.phase)


Index = Callable[[Piece], int | None]


def piece_features(
    name: str,
    rows: int,
    index: Index,
    *,
    factor: Index | None = None,
    phase: Callable[[Material], int] | None = None,
    bits: Literal[8, 16] = 16,
    rotate: bool = False,
) -> FeatureSet:
    """A feature set in which each piece switches on row `index(piece)`, or none if that is None.

    The functions run once for every possible `Piece` and are stored as tables, so their speed does not matter.

    Args:
        factor: The piece's row in a smaller table, shared by many rows in training and merged into them at export.
        phase: Sorts positions by their material, into 0, 1, 2...; `index` gets the answer as `piece.phase`.
        bits: Of the stored weights.
        rotate: Black sees the board turned by half a circle, rather than upside down.
    """
    if not 0 < rows <= MAX_ROWS:
        raise NnueError(f"feature set {name}: rows must be 1 to {MAX_ROWS}, not {rows}")
    phases = tabulate(phase or (lambda _: 0))
    white = _tabulate(name, index, int(phases.max()) + 1, rows)
    used = white >= 0
    seen = np.arange(64) ^ (63 if rotate else 56)
    black = white[:, seen][:, :, np.arange(12) ^ 1][..., seen]

    material = np.zeros(rows, np.float32)
    values = np.outer(PIECE_VALUES, (1, -1)).reshape(12, 1)
    material[white[used]] = np.broadcast_to(values, white.shape)[used]

    factor_rows = None
    if factor:
        shared = _tabulate(name, factor, len(white), MAX_ROWS)[used]
        factor_rows = np.zeros(rows, np.int32)
        factor_rows[white[used]] = shared
        if (shared < 0).any() or (factor_rows[white[used]] != shared).any():
            raise NnueError(f"feature set {name}: `factor` must give one row, the same for all pieces that share a row")

    limit = INT16_SHARE if bits == 16 else 127
    table = np.ascontiguousarray(np.stack([white, black], axis=1))
    return FeatureSet(name, "pieces", rows, table, material, bits, (-limit, limit), phases, factor_rows=factor_rows)


def _tabulate(name: str, index: Index, phases: int, rows: int) -> npt.NDArray[np.int32]:
    """White's half of a table: by phase, king square, piece and square."""
    table = []
    for phase, king, kind, enemy in itertools.product(range(phases), range(64), range(6), (False, True)):
        for square in range(64):
            piece = Piece(kind, enemy, square, king, phase)
            impossible = kind == KING and (square == king) == enemy
            row = None if impossible else index(piece)
            if row is not None and not 0 <= operator.index(row) < rows:
                raise NnueError(f"feature set {name}: {piece} gets row {row}, outside 0 to {rows - 1}")
            table.append(-1 if row is None else row)
    return np.array(table, np.int32).reshape(phases, 64, 12, 64)


def chess768(mirror: bool = False, king_buckets: Sequence[int] = (), factorise: bool = False) -> FeatureSet:
    """bullet's inputs. `king_buckets` runs from the own back rank: 32 entries for files a to d, or 64 unmirrored."""
    if king_buckets and len(king_buckets) != (32 if mirror else 64):
        raise NnueError(f"a king-bucket map has 32 entries if mirrored and 64 if not; this one has {len(king_buckets)}")
    if not all(0 <= bucket < 64 for bucket in king_buckets):
        raise NnueError("the entries of a king-bucket map run from 0 to 63")
    if factorise and not any(king_buckets):
        raise NnueError("a factoriser is shared by king buckets, so it needs a map with at least two")
    return _chess768(mirror, tuple(king_buckets) or (0,) * 64, factorise)


@cache
def _chess768(mirror: bool, king_buckets: tuple[int, ...], factorise: bool) -> FeatureSet:
    def oriented(piece: Piece) -> Piece:
        return piece.mirrored() if mirror and piece.king % 8 >= 4 else piece

    def factor(piece: Piece) -> int:
        return 384 * piece.enemy + 64 * piece.type + oriented(piece).square

    def index(piece: Piece) -> int:
        rank, file = divmod(oriented(piece).king, 8)
        return 768 * king_buckets[(4 if mirror else 8) * rank + file] + factor(piece)

    count = max(king_buckets) + 1
    name = "Chess768" + "_hm" * mirror + f"x{count}" * (count > 1) + "^" * factorise
    return piece_features(name, 768 * count, index, factor=factor if factorise else None)
