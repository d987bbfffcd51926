"""Launches features.cu."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from cuda_kernels.runtime.kernels import Kernels, blocks

KINDS = ("pieces", "threats", "pairs", "phased pieces", "boards")


class Lookup(NamedTuple):
    """One feature set. `table` gives rows counted over all sets."""

    kind: str
    table: np.ndarray
    selector: np.ndarray
    slots: int

    @property
    def code(self) -> int:
        return KINDS.index("phased pieces" if self.kind == "pieces" and self.selector.any() else self.kind)

    @property
    def distinct(self) -> bool:
        """Whether no list can hold a row twice, as it would if pieces on two squares shared one."""
        if self.kind == "boards":
            return len(np.unique(self.table)) == self.table.size
        if self.kind != "pieces":
            return True
        rows, squares = np.divmod(np.sort((self.table.astype(np.int64) * 64 + np.arange(64)).reshape(-1, 768)), 64)
        return not ((np.diff(rows) == 0) & (np.diff(squares) != 0) & (rows[:, 1:] >= 0)).any()


class FeatureTables:
    """The tables of several feature sets on one device. Each list also gets the row `always`, unless it is negative."""

    def __init__(self, lookups: Sequence[Lookup], device: torch.device, always: int = -1) -> None:
        arrays = [array.ravel().astype(np.int32) for lookup in lookups for array in (lookup.table, lookup.selector)]
        starts = np.cumsum([0, *map(len, arrays)]).tolist()
        sets = tuple((one.code, *starts[2 * i : 2 * i + 2], one.slots) for i, one in enumerate(lookups))
        self.kernels = Kernels("positions/features.cu", SETS=sets)
        self.tables = torch.from_numpy(np.concatenate(arrays)).to(device)
        self.always, self.distinct = always, all(lookup.distinct for lookup in lookups)
        self.slots = 8 * blocks(sum(lookup.slots for lookup in lookups) + 1, 8)

    def list(self, positions: torch.Tensor, boards: torch.Tensor | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        """Rows (2, positions, slots) and their counts. Slots past a count's next multiple of 8 are not set.

        Sets of the kind "boards" need theirs, as features.cu describes them.
        """
        count = len(positions)
        lists = positions.new_empty((2, count, self.slots), dtype=torch.int32)
        counts = positions.new_empty((2, count), dtype=torch.int32)
        self.kernels.launch(
            "list_features",
            blocks(count, 4),
            128,
            records=positions,
            positions=count,
            tables=self.tables,
            boards=boards,
            always=self.always,
            slots=self.slots,
            lists=lists,
            counts=counts,
        )
        return lists, counts
