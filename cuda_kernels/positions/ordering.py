"""Launches ordering.cu."""

from typing import NamedTuple

import torch

from cuda_kernels.runtime.kernels import Kernels, blocks

FILES = (6, 5, 7, 1, 0, 2)  # g, f, h, b, a and c: the king's wing, then the other
THREADS = 256
KERNELS = Kernels("positions/ordering.cu", FILES=FILES)


class KingOrder(NamedTuple):
    """For each perspective, the position at each place and the place of each position: int32 (2, positions)."""

    order: torch.Tensor
    places: torch.Tensor


def order_by_king(positions: torch.Tensor, king_buckets: torch.Tensor, bucket_count: int) -> KingOrder:
    """`king_buckets`, uint8 (2, 64), gives the bucket for a perspective of each colour with its king on each square."""
    count, key_count = len(positions), bucket_count * 4 ** len(FILES)
    totals = king_buckets.new_zeros(2 * key_count, dtype=torch.int32)
    keys, order, places = totals.new_empty((3, 2, count))
    grid = blocks(count, THREADS), 2
    KERNELS.launch(
        "count_keys",
        grid,
        THREADS,
        records=positions,
        positions=count,
        king_buckets=king_buckets,
        key_count=key_count,
        keys=keys,
        totals=totals,
        places=places,
    )
    ends = totals.cumsum(0, dtype=torch.int32)
    KERNELS.launch("place_positions", grid, THREADS, keys=keys, ends=ends, positions=count, places=places, order=order)
    return KingOrder(order, places)
