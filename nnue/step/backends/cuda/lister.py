"""Lists a batch's features on the GPU, for the packed table and with the tuned launch configs."""

import numpy as np
import torch

from cuda_kernels.positions.ordering import order_by_king
from cuda_kernels.runtime.streams import Fork
from cuda_kernels.transformer.lists import CudaLists, LaunchConfigs
from nnue.architecture.description import Architecture
from nnue.model.listers import DeviceLister


class CudaLister(DeviceLister):
    """Ends each list with the bias's row. `parallel`, `byte_rows` and `configs` are passed on to `CudaLists`.

    With `by_king`, the sums stand as `order_by_king` has them, if the net has king buckets.
    """

    def __init__(
        self, architecture: Architecture, device: torch.device, parallel: bool, byte_rows: int, by_king: bool = False
    ) -> None:
        super().__init__(architecture, device, always=architecture.rows)
        self.parallel, self.byte_rows, self.configs = parallel, byte_rows, LaunchConfigs()
        buckets = _king_buckets(architecture)
        self.king_bucket_count = int(buckets.max()) + 1
        self.king_buckets = torch.from_numpy(buckets).to(device) if by_king and buckets.any() else None

    def features(self, positions: torch.Tensor) -> CudaLists:
        boards, buckets = self.bitboards(positions), self.king_buckets
        with Fork(positions.device, self.parallel and buckets is not None) as fork:
            with fork.branch("kings", urgent=True):
                by_king = None if buckets is None else order_by_king(positions, buckets, self.king_bucket_count)
            rows = self.tables.list(positions, boards)
        lists = CudaLists(*rows, self.parallel, self.byte_rows, by_king)
        lists.configs = self.configs
        return lists


def _king_buckets(architecture: Architecture) -> np.ndarray:
    """For each colour and square of a perspective's king, the rank of the block of rows that its pieces use."""
    last_rows = np.zeros((2, 64), np.int64)
    for features in architecture.features:
        if features.kind == "pieces":
            last_rows += features.table[0].max(axis=(2, 3))
    ends = np.unique(last_rows)
    firsts = ends[1:][np.diff(ends) > 64]  # within a block, the last row varies with the square that the king takes up
    return np.searchsorted(firsts, last_rows, side="right").astype(np.uint8)
