"""Launches binpack.cu."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from cuda_kernels.runtime import Kernels, blocks
from cuda_kernels.transfer import download, empty_rows, upload

KERNELS = Kernels("binpack.cu")

_CELL, _PADDING, _THREADS, _WORDS = 32, 128, 64, 6

Window = tuple[Tensor, Sequence[tuple[int, int]]]
"""Bytes on the host, and the start and end of each chunk's payload in them: at least one, each of 34 bytes or more."""


def decode(windows: Sequence[Window], device: torch.device, usual: int = 1 << 20) -> list[Tensor | None]:
    """Each window's positions, or None if it is corrupt, or valid in some way too unusual for the kernels.

    The windows come to less than 2 GiB, and usually to at most `usual` positions. Waits for the current stream.
    """
    if not windows:
        return []
    bounds = np.cumsum([0] + [blocks(len(data), _CELL) + 1 for data, _ in windows])  # in cells; the first stays empty
    bounds, cells = bounds + 1, int(bounds[-1]) + 1
    data = torch.zeros(cells * _CELL + _PADDING, dtype=torch.uint8, device=device)
    starts = (bounds[:-1] * _CELL).tolist()
    for start, (window, _) in zip(starts, windows, strict=True):
        data[start : start + len(window)].copy_(window, non_blocking=True)
    table = np.concatenate([np.add(payloads, start) for start, (_, payloads) in zip(starts, windows, strict=True)])
    owners = np.repeat(np.arange(len(windows)), [len(payloads) for _, payloads in windows])
    layout = (cells, upload(table.astype(np.int32), device), len(table))
    edges, grid = upload(bounds - 1, device), blocks(cells, _THREADS)

    stems = torch.empty(cells, dtype=torch.int32, device=device)
    lengths = torch.empty(cells, dtype=torch.int16, device=device)
    KERNELS.launch("find_stems", grid, _THREADS, data, *layout, stems, lengths)
    for _ in range(2):  # the second time without the false guesses, if there were any
        order, ends = lengths.argsort(descending=True), lengths.cumsum(0)
        firsts = download(ends[edges]).tolist()
        if firsts[-1] > 2 * len(data):  # more than the bytes can hold, so the guesses overlap wildly
            return [None] * len(windows)
        positions = empty_rows(firsts[-1], _WORDS, usual, device)
        reached, doubtful = torch.zeros(cells + len(table), dtype=torch.uint8, device=device).split([cells, len(table)])
        KERNELS.launch(
            "decode_chains", grid, _THREADS, data, *layout, stems, lengths, order, ends, positions, reached, doubtful
        )
        KERNELS.launch("audit", grid, _THREADS, *layout, stems, lengths, reached, doubtful)
        failed = set(owners[download(doubtful) != 0].tolist())
        if not failed:
            break
    return [None if index in failed else positions[firsts[index] : firsts[index + 1]] for index in range(len(windows))]
