"""From positions to their feature lists and buckets, on the host or on the GPU."""

from typing import Protocol

import numpy as np
import torch

from cuda_kernels.positions import buckets as bucket_kernels
from cuda_kernels.positions import features as feature_kernels
from cuda_kernels.runtime.graphs import outside_graph
from cuda_kernels.transformer.lists import CudaLists
from data_loader.position.tensors import as_records
from nnue.architecture.description import Architecture
from nnue.features.boards import bitboards_of
from nnue.features.listing import list_buckets, list_features
from nnue.model.lists import FeatureLists, TorchLists


class Lister(Protocol):
    def features(self, positions: torch.Tensor) -> FeatureLists:
        """The positions' active features."""

    def buckets(self, positions: torch.Tensor) -> torch.Tensor:
        """The layer stack that each position uses."""


class HostLister:
    """Lists on the CPU, for positions on any device."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture

    def features(self, positions: torch.Tensor) -> FeatureLists:
        return TorchLists(torch.from_numpy(np.ascontiguousarray(self.rows(positions))).to(positions.device))

    def rows(self, positions: torch.Tensor) -> np.ndarray:
        """The active rows (2, positions, slots), padded with -1 to the length of the longest list."""
        lists, counts = list_features(self.architecture.features, as_records(positions))
        return lists[:, :, : counts.max(initial=0)]

    def buckets(self, positions: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(list_buckets(self.architecture.buckets, as_records(positions))).to(positions.device)


class DeviceLister:
    """Lists on the GPU. Each list ends with the row `always`, unless that is negative."""

    def __init__(self, architecture: Architecture, device: torch.device, always: int = -1) -> None:
        lookups, offset = [], 0
        for features in architecture.features:
            table = np.where(features.table < 0, -1, features.table + offset)
            selector = features.phases if features.kind == "pieces" else features.flips
            lookups.append(feature_kernels.Lookup(features.kind, table, selector, features.slots))
            offset += features.rows
        self.tables = feature_kernels.FeatureTables(lookups, device, always)
        self.bucket_table = torch.tensor(architecture.buckets.table, device=device)
        self._board_sets = [features for features in architecture.features if features.kind == "boards"]

    def features(self, positions: torch.Tensor) -> CudaLists:
        return CudaLists(*self.tables.list(positions, self.bitboards(positions)))

    def bitboards(self, positions: torch.Tensor) -> torch.Tensor | None:
        """What the functions of whole-board sets give. It cuts a CUDA graph, so no `Fork` may be open."""
        if not self._board_sets:
            return None
        counts = [len(features.table) for features in self._board_sets]
        boards = positions.new_zeros((sum(counts), 2, len(positions)))

        def call_functions() -> None:
            for features, part in zip(self._board_sets, boards.split(counts), strict=True):
                part.copy_(bitboards_of(features, positions))

        outside_graph(call_functions)
        return boards

    def buckets(self, positions: torch.Tensor) -> torch.Tensor:
        return bucket_kernels.list_buckets(positions, self.bucket_table)
