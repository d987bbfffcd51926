"""Launches buckets.cu."""

import torch

from cuda_kernels.runtime.kernels import Kernels, blocks

KERNELS = Kernels("positions/buckets.cu")


def list_buckets(positions: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    """Each position's bucket, from a table of the bucket of each material key."""
    count, buckets = len(positions), positions.new_empty(len(positions))
    KERNELS.launch(
        "list_buckets", blocks(count, 128), 128, records=positions, positions=count, table=table, buckets=buckets
    )
    return buckets
