"""Launches features.cu."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from cuda_kernels.runtime import Kernels, blocks
from cuda_kernels.streams import Fork

KERNELS = Kernels("features.cu")
KINDS = ("pieces", "threats", "pairs")


class Lookup(NamedTuple):
    """One feature set. `table` gives rows counted over all sets."""

    kind: str
    table: np.ndarray
    selector: np.ndarray
    slots: int


class FeatureTables:
    """The tables of several feature sets on one device. Each list also gets the row `always`, unless it is negative."""

    def __init__(self, lookups: Sequence[Lookup], device: torch.device, always: int = -1) -> None:
        arrays = [array.ravel().astype(np.int32) for lookup in lookups for array in (lookup.table, lookup.selector)]
        starts = np.cumsum([0, *map(len, arrays)])
        sets = [(KINDS.index(one.kind), *starts[2 * i : 2 * i + 2], one.slots) for i, one in enumerate(lookups)]
        self.sets = torch.from_numpy(np.array(sets, np.int32)).to(device)
        self.tables = torch.from_numpy(np.concatenate(arrays)).to(device)
        self.always = always
        self.slots = 8 * blocks(sum(lookup.slots for lookup in lookups) + 1, 8)

    def list(self, positions: torch.Tensor, parallel: bool) -> tuple[torch.Tensor, torch.Tensor]:
        """Rows by view, position and slot, and their counts. Slots past a count's next multiple of 8 are not set."""
        count = len(positions)
        lists = positions.new_empty((2, count, self.slots), dtype=torch.int32)
        counts = positions.new_empty((2, count), dtype=torch.int32)
        tables = (self.sets, len(self.sets), self.tables, self.always, self.slots)
        with Fork(positions.device, parallel) as fork:
            for view in range(2):
                with fork.branch(f"view {view}"):
                    arguments = (positions, count, view, *tables, lists[view], counts[view])
                    KERNELS.launch("list_features", blocks(count, 4), 128, *arguments)
        return lists, counts


def list_buckets(positions: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    buckets = positions.new_empty(len(positions))
    KERNELS.launch("list_buckets", blocks(len(positions), 128), 128, positions, len(positions), table, buckets)
    return buckets
