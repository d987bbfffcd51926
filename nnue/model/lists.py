"""The active features of a batch, and the feature transformer's two passes over them."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch.nn import functional


class FeatureLists(Protocol):
    """The rows that each position switches on, from both perspectives. Rows past a table's end add nothing."""

    places: torch.Tensor | None = None
    """Where each position's sums stand (2, positions), if not in the order of the positions."""
    touched: torch.Tensor | None = None
    """After `count` or `sort`, whether either pass may use each row, if that is known."""

    def count(self, rows: int) -> None:
        """Do as much of `sort` as it takes to know `touched`."""
        return

    def sort(self, rows: int) -> None:
        """Get ready for the backward pass over tables of up to so many rows. The forward pass may run meanwhile."""
        return

    def transformer_forward(self, tables: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """For each table, the sums of the listed rows (2, positions, columns)."""

    def transformer_backward(self, gradients: Sequence[torch.Tensor], tables: Sequence[torch.Tensor]) -> None:
        """Add the gradients of those sums to the listed rows of `tables`, which hold the tables' gradients."""


class TorchLists(FeatureLists):
    """`FeatureLists` in plain torch. Negative entries of `lists` (2, positions, slots) are padding."""

    def __init__(self, lists: torch.Tensor) -> None:
        self.positions = lists.shape[1]
        self.owners, slots = (lists.flatten(0, 1) >= 0).nonzero(as_tuple=True)
        self.rows = lists.flatten(0, 1)[self.owners, slots].long()

    def transformer_forward(self, tables: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        return [self._sum_rows(table) for table in tables]

    def transformer_backward(self, gradients: Sequence[torch.Tensor], tables: Sequence[torch.Tensor]) -> None:
        # Sorted by row, the backward pass is a forward pass with the two sides exchanged.
        rows, order = self.rows.sort(stable=True)
        owners = self.owners[order]
        for gradient, table in zip(gradients, tables, strict=True):
            end = int(torch.searchsorted(rows, len(table)))
            touched, counts = rows[:end].unique_consecutive(return_counts=True)
            sums = functional.embedding_bag(owners[:end], gradient.flatten(0, 1), counts.cumsum(0) - counts, mode="sum")
            table.index_add_(0, touched, sums)

    def _sum_rows(self, table: torch.Tensor) -> torch.Tensor:
        inside = self.rows < len(table)
        starts = torch.searchsorted(self.owners[inside], torch.arange(2 * self.positions, device=table.device))
        sums = functional.embedding_bag(self.rows[inside], table, starts, mode="sum")
        return sums.view(2, self.positions, table.shape[1])
