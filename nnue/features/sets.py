"""A feature set is a lookup table from something on the board to a row of the transformer."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import numpy.typing as npt

from nnue.errors import NnueError
from nnue.features.material import KEYS
from nnue.features.tabled import Tabled

MAX_ROWS = 2**22
TABLE_SHAPES = {"pieces": (2, 64, 12, 64), "threats": (12, 12, 64, 64), "pairs": (128, 128)}
SLOTS = {"pieces": 32, "threats": 256, "pairs": 128}


@dataclass(frozen=True, eq=False)
class FeatureSet(Tabled):
    """One group of inputs. `piece_features` makes a new one from an index function.

    `table` holds rows, and −1 for none. Its axes depend on `kind`:

    - `pieces`: phase, view colour, own king square, piece (2·type + colour), square. `phases` gives the phase for the
      view's material key.
    - `threats`: attacker, target (each 2·type + 1 if it is the enemy's), from, to.
    - `pairs`: two pawns, each as square + 64 if it is the enemy's. Symmetric.

    The squares of threats and pairs are first XORed with `flips[view colour, own king square]`.
    """

    name: str
    kind: Literal["pieces", "threats", "pairs"]
    rows: int
    table: npt.NDArray[np.int32] = field(repr=False)
    material: npt.NDArray[np.float32] = field(repr=False)
    """What each row's PSQT starts at, in engine units."""
    bits: Literal[8, 16]
    limits: tuple[int, int]
    """Training keeps the integer weights within these."""
    phases: npt.NDArray[np.uint8] = field(repr=False, default_factory=lambda: np.zeros(KEYS, np.uint8))
    flips: npt.NDArray[np.uint8] = field(repr=False, default_factory=lambda: np.zeros((2, 64), np.uint8))
    factor_rows: npt.NDArray[np.int32] | None = field(repr=False, default=None)
    """For each row, the row of a smaller table that training adds to it and export merges."""
    tag: int = 0
    """Stands for the set in the hashes of a Stockfish file."""

    def __post_init__(self) -> None:
        # Kernels index by these tables unchecked, and a table may come from a file.
        def within(table: np.ndarray, shape: tuple[int, ...], dtype: type, low: int, end: int) -> bool:
            return table.shape == shape and table.dtype == dtype and low <= table.min() <= table.max() < end

        phases = (len(self.table),) if self.kind == "pieces" else ()
        if not (
            0 < self.rows <= MAX_ROWS
            and within(self.table, (*phases, *TABLE_SHAPES[self.kind]), np.int32, -1, self.rows)
            and within(self.phases, (KEYS,), np.uint8, 0, len(self.table))
            and within(self.flips, (2, 64), np.uint8, 0, 64)
            and self.material.shape == (self.rows,)
            and (self.factor_rows is None or within(self.factor_rows, (self.rows,), np.int32, 0, MAX_ROWS))
        ):
            raise NnueError(f"feature set {self.name}: its tables do not fit a {self.kind} set of {self.rows} rows")
        low, high = self.limits
        if self.bits not in (8, 16) or not -(2 ** (self.bits - 1)) <= low < 0 < high < 2 ** (self.bits - 1):
            raise NnueError(f"feature set {self.name}: limits {low} to {high} do not suit {self.bits}-bit weights")

    @property
    def slots(self) -> int:
        """The most features that one view can have."""
        return SLOTS[self.kind]

    def unfactorised(self) -> "FeatureSet":
        return self if self.factor_rows is None else replace(self, name=self.name.rstrip("^"), factor_rows=None)
