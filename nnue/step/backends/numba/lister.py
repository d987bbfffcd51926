"""Feature lists on which the transformer's two passes are Numba loops, with no sorting and no temporary arrays."""

from collections.abc import Sequence

import numpy as np
import torch

from data_loader.position.tensors import as_records
from nnue.features.listing import list_features
from nnue.model.listers import HostLister
from nnue.model.lists import FeatureLists
from nnue.step.backends.numba.threads import loop, spread
from nnue.step.memory import zeros

CLASSES = 251  # of rows, by remainder; a prime, so that the classes do not follow the squares


class NumbaLists(FeatureLists):
    """Lists for tables on a CPU. Every list also holds the row `bias`, in the tables that have one."""

    def __init__(self, lists: np.ndarray, counts: np.ndarray, bias: int) -> None:
        self.lists, self.counts, self.bias = lists.reshape(counts.size, -1), counts.reshape(-1), bias
        self.entries = int(counts.sum())

    def transformer_forward(self, tables: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        sums = [zeros((len(self.lists), table.shape[1]), table.device) for table in tables]
        for table, out in zip(tables, sums, strict=True):
            spread(_forward, len(out), self.entries * out.shape[1], self.lists, self.counts, self.bias, table, out)
        return [out.unflatten(0, (2, -1)) for out in sums]

    def transformer_backward(self, gradients: Sequence[torch.Tensor], tables: Sequence[torch.Tensor]) -> None:
        for gradient, table in zip(gradients, tables, strict=True):
            arguments = self.lists, self.counts, self.bias, table, gradient.flatten(0, 1)
            spread(_backward, CLASSES, self.entries * table.shape[1], *arguments)


class NumbaLister(HostLister):
    def features(self, positions: torch.Tensor) -> NumbaLists:
        return NumbaLists(*list_features(self.architecture.features, as_records(positions)), self.architecture.rows)


@loop
def _add(target: np.ndarray, source: np.ndarray) -> None:
    for column in range(len(target)):
        target[column] += source[column]


@loop
def _forward(
    start: int, end: int, lists: np.ndarray, counts: np.ndarray, bias: int, table: np.ndarray, sums: np.ndarray
) -> None:
    for i in range(start, end):
        total = sums[i]
        for row in lists[i, : counts[i]]:
            _add(total, table[row])
        if bias < len(table):
            _add(total, table[bias])


@loop
def _backward(
    start: int, end: int, lists: np.ndarray, counts: np.ndarray, bias: int, table: np.ndarray, gradients: np.ndarray
) -> None:
    """A thread takes some classes of rows, so each row's sum keeps the order of the batch."""
    for i in range(len(lists)):
        for row in lists[i, : counts[i]]:
            if start <= row % CLASSES < end:
                _add(table[row], gradients[i])
        if bias < len(table) and start == 0:
            _add(table[bias], gradients[i])
