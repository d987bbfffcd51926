"""A batch's feature lists, and the transformer's two passes over them, each perspective on its own stream."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import torch

from cuda_kernels.positions.ordering import KingOrder
from cuda_kernels.runtime.kernels import blocks
from cuda_kernels.runtime.streams import Fork
from cuda_kernels.transformer.backward import transformer_backward
from cuda_kernels.transformer.forward import transformer_forward
from cuda_kernels.transformer.hot_rows import HotRows
from cuda_kernels.transformer.launch_config import LaunchConfig
from cuda_kernels.transformer.sorting import MAX_ENTRIES, Counted, Entries, count_entries, place_entries


class LaunchConfigs(NamedTuple):
    """How both passes run, and which rows the backward pass takes as a matrix product."""

    forward: LaunchConfig = LaunchConfig(32, 4, threads=64, spans=2)
    backward: LaunchConfig = LaunchConfig(32, 8, words=2)
    hot: HotRows | None = None
    place_blocks: int | None = None
    """The most blocks for a `sort` after a `count`. Few take longer, but leave the GPU to the forward pass."""


class CudaLists:
    """The feature lists of a batch: int32 (2, positions, slots), and how many slots of each are used.

    Entries outside a table add nothing. Each list must be padded with such entries to a multiple of 8. The first
    `byte_rows` rows of a packed table are from `pack_bytes`, and each list must start with those that it holds.
    With `by_king`, each position's sums and their gradients stand at its place in that order.
    """

    def __init__(
        self,
        lists: torch.Tensor,
        counts: torch.Tensor,
        parallel: bool = True,
        byte_rows: int = 0,
        by_king: KingOrder | None = None,
    ) -> None:
        if lists[0].numel() >= MAX_ENTRIES:
            raise ValueError(f"{lists.shape[1]} lists of {lists.shape[2]} slots are too many for one batch")
        self.lists, self.counts, self.parallel, self.byte_rows = lists, counts, parallel, byte_rows
        self.order: torch.Tensor | None = by_king.order if by_king else None
        self.places: torch.Tensor | None = by_king.places if by_king else None
        self.configs = LaunchConfigs()
        self.forget_sort()

    def forget_sort(self) -> None:
        """Free all that `count` and `sort` have filled."""
        self._counted: list[Counted] = []
        self.entries: list[Entries] = []
        self.one_hot = self.hot_bits = self.lists.new_empty(0)
        self.touched: torch.Tensor | None = None

    def transformer_forward(self, tables: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """For each table, the sums of the listed rows (2, positions, columns). The first must have the most rows.

        A float table gives sums of its type, and one from `pack` int16.
        """
        sums = [table.new_empty((*self.counts.shape, table.shape[1])) for table in tables]
        with Fork(self.lists.device, self.parallel) as fork:
            for i, table in reversed(list(enumerate(tables))):
                for perspective in range(2):
                    with _branch(fork, perspective, i):
                        transformer_forward(
                            self.configs.forward,
                            table=table,
                            byte_rows=self.byte_rows,
                            lists=self.lists[perspective],
                            counts=self.counts[perspective],
                            order=self._order_of(perspective),
                            sums=sums[i][perspective],
                        )
        return [one.view(torch.int16) if one.dtype == torch.int32 else one for one in sums]

    def count(self, rows: int) -> None:
        """Do the first half of `sort`, which fills `touched` and `hot_bits`."""
        columns, hot = (self.configs.hot.columns, self.configs.hot.count) if self.configs.hot else (None, 0)
        self._counted, self.hot_bits = [], self.lists.new_empty((*self.counts.shape, hot // 32))
        with Fork(self.lists.device, self.parallel) as fork:
            for perspective, (lists, counts) in enumerate(zip(self.lists, self.counts, strict=True)):
                with fork.branch(f"sort {perspective}", urgent=True):
                    order, bits = self._order_of(perspective), self.hot_bits[perspective]
                    self._counted.append(count_entries(lists, counts, order, rows, columns, bits))
        self.touched = self._counted[0].touched | self._counted[1].touched

    def sort(self, rows: int) -> None:
        """Fill `entries` and `one_hot` too, for a table of so many rows. The backward pass needs them."""
        most_blocks = self.configs.place_blocks if self._counted else None
        if not self._counted:
            self.count(rows)
        shape = (*self.counts.shape, 32 * self.hot_bits.shape[2])
        self.entries, self.one_hot = [], self.lists.new_empty(shape, dtype=torch.bfloat16)
        with Fork(self.lists.device, self.parallel) as fork:
            for perspective, counted in enumerate(self._counted):
                with fork.branch(f"sort {perspective}", urgent=True):
                    one_hot = self.one_hot[perspective]
                    self.entries.append(place_entries(counted, self.lists.shape[2], one_hot, most_blocks))
        self._counted = []

    def transformer_backward(self, gradients: Sequence[torch.Tensor], tables: Sequence[torch.Tensor]) -> None:
        """Add each position's gradient, float32 or bfloat16, to its listed rows of the matching gradient table."""
        config, hot = self.configs.backward, self.configs.hot
        groups = blocks(self.counts.shape[1], config.share)
        with Fork(self.lists.device, self.parallel) as fork:
            if hot:
                with fork.branch("hot rows", urgent=True):
                    for both, table in zip(gradients, tables, strict=True):
                        hot.backward(self.one_hot, self.hot_bits, both, table)
            for i, (both, table) in reversed(list(enumerate(zip(gradients, tables, strict=True)))):
                for perspective, (own, entries) in enumerate(zip(both, self.entries, strict=True)):
                    with _branch(fork, perspective, i):
                        transformer_backward(config, groups=groups, gradients=own, entries=entries, table=table)

    def _order_of(self, perspective: int) -> torch.Tensor | None:
        return None if self.order is None else self.order[perspective]


def _branch(fork: Fork, perspective: int, table: int) -> AbstractContextManager[None]:
    """The later tables are narrow, so their branches are urgent."""
    return fork.branch(f"perspective {perspective}, table {table}", urgent=table > 0)
