"""Launches filters.cu."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cuda_kernels.runtime.kernels import Argument, Kernels, blocks
from cuda_kernels.runtime.transfer import empty_rows, running_sums, upload

TILE = 8192
KERNELS = Kernels("positions/filters.cu", TILE=TILE, KEEPS_LOSING=False)
EXCHANGE_KERNELS = Kernels("positions/filters.cu", TILE=TILE, KEEPS_LOSING=True)

_THREADS, _PIECE_COUNTS = TILE // 32, 33


class Block(NamedTuple):
    """Positions that are filtered together. `key` seeds their random numbers, and only those in `mask` can be kept."""

    positions: Tensor
    mask: Tensor | None
    key: int
    has_ply: bool


class DeviceFilters(NamedTuple):
    """The filters as the kernels take them."""

    rules: Mapping[str, Argument]
    """By the names of the parameters of `judge`, from `placeholders` on."""
    keeps_losing: bool
    piece_count_weights: Tensor | None
    """With none, the sampler keeps every position."""
    is_distribution: bool


def sift(inputs: Sequence[Block], filters: DeviceFilters) -> Sequence[Tensor]:
    """The positions that each block keeps. Waits for the current stream."""
    kernels = EXCHANGE_KERNELS if filters.keeps_losing else KERNELS
    device, words = inputs[0].positions.device, inputs[0].positions.shape[1]
    rows, tiles = [], 0
    for positions, mask, key, has_ply in inputs:
        rows.append((positions.data_ptr(), 0 if mask is None else mask.data_ptr(), len(positions), key, has_ply, tiles))
        tiles += blocks(len(positions), TILE)
    if not tiles:
        return [block.positions for block in inputs]
    table = np.array(rows, np.int64)
    first_tiles = table[:, -1]
    sizes = np.diff(first_tiles, append=tiles)
    owners = np.repeat(np.arange(len(inputs), dtype=np.int64), sizes)
    layout = {"blocks": upload(table, device), "owners": upload(owners, device)}

    pieces = torch.empty(tiles * TILE, dtype=torch.uint8, device=device)
    census = torch.empty((tiles, _PIECE_COUNTS), dtype=torch.int32, device=device)
    arrivals = torch.empty(tiles, dtype=torch.int64, device=device)
    kernels.launch("judge", tiles, _THREADS, **layout, **filters.rules, pieces=pieces, census=census, arrivals=arrivals)
    bits, counts = torch.empty((2, tiles * _THREADS), dtype=torch.int32, device=device)
    kernels.launch(
        "sample",
        tiles,
        _THREADS,
        **layout,
        pieces=pieces,
        census=census,
        arrived=arrivals.cumsum(0),
        words=bits,
        counts=counts,
        piece_count_weights=filters.piece_count_weights,
        is_distribution=filters.is_distribution,
    )
    ends, totals = running_sums(counts, np.append(first_tiles, tiles) * _THREADS)
    kept = empty_rows(int(totals[-1]), words, 1 << 16, device)
    kernels.launch("gather", tiles, _THREADS, **layout, words=bits, ends=ends, kept=kept)
    return kept.split(np.diff(totals).tolist())


def permute(positions: Tensor, order: Tensor, out: Tensor) -> None:
    """`out[:] = positions[order]`"""
    grid = blocks(out.nbytes // 16, _THREADS)
    KERNELS.launch("permute", grid, _THREADS, records=positions, order=order, count=len(order), permuted=out)
