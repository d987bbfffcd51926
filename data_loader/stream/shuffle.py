"""Shuffling: the positions kept from a run of windows are gathered in a pool, which is served in a seeded order."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cuda_kernels.runtime.transfer import upload, wait
from data_loader.errors import DataError
from data_loader.position.record import WORDS
from data_loader.stream.cpu import CpuLoader, FilteredWindow
from data_loader.stream.kept_share import drop_rates
from data_loader.stream.order import Place, mix, shuffle_keys

# A pool takes no more windows than were read before it, within these limits, so the first batch comes quickly.
_FEWEST_WINDOWS, _MOST_WINDOWS = 4, 1024
# Filters are hopeless if they keep under one position in a million, over this many positions or `_MOST_WINDOWS`.
_PATIENCE = 20_000_000


class PoolStart(NamedTuple):
    """Where a pool starts in the order, which is enough to build it again."""

    places: tuple[Place, ...]
    skip: int  # positions kept from the first window that went to the pool before
    capacity: int


class Pool(NamedTuple):
    start: PoolStart
    positions: Tensor


def pools(
    loader: CpuLoader,
    filtered: Iterator[FilteredWindow],
    start: PoolStart,
    capacity: int,
    seed: int,
    make_room: Callable[[], None],
) -> Generator[Pool, None, None]:
    """Shuffled pools from `start` on; all but the first hold up to `capacity`. `make_room` precedes each shuffle."""
    places, skip, window = list(start.places), start.skip, None
    # With equal weights, each pass over the data is served before the next, so a small data set does not repeat early.
    in_passes = len({source.weight for source in loader.sources}) == 1
    while True:
        gathered = torch.empty((start.capacity, WORDS), dtype=torch.int64, device=loader.device)
        visited = sum(place[0] for place in places)
        size, passes, counts = 0, [], []
        for _ in range(min(max(visited, _FEWEST_WINDOWS), _MOST_WINDOWS)):
            window = window or next(filtered)
            count = min(len(window.kept) - skip, start.capacity - size)
            gathered[size : size + count].copy_(window.kept[skip : skip + count])
            size, skip = size + count, skip + count
            passes.append(window.visit.pass_number if in_passes else 0)
            counts.append(count)
            if skip < len(window.kept):
                break
            places[window.visit.source], skip, window = window.visit.after, 0, None
        if size:
            make_room()
            order = _order(passes, counts, mix(seed, visited, start.skip), loader.device)
            shuffled = torch.empty_like(gathered)[:size]  # pools of one capacity reuse each other's memory
            loader.permute(gathered, order, shuffled)
            del gathered, order
            wait(loader.device)
            yield Pool(start, shuffled)
            del shuffled
        start = PoolStart(tuple(places), skip, capacity)


def _order(passes: Sequence[int], counts: Sequence[int], key: int, device: torch.device) -> Tensor:
    """A random order of the windows' positions, with earlier passes first."""
    keys = shuffle_keys(sum(counts), key, device)
    if min(passes) == max(passes):
        return keys.sub_(2**31).int().argsort()  # half the bits sort in half the time
    table = upload(np.array([passes, counts]), device)
    keys += ((table[0] - min(passes)) << 32).repeat_interleave(table[1], output_size=len(keys))
    return keys.argsort()


def counted(loader: CpuLoader, filtered: Iterator[FilteredWindow], held_out: bool) -> Iterator[FilteredWindow]:
    """The same windows, added to the loader's counters. Raises `DataError` if the filters keep next to nothing."""
    windows = decoded = kept = 0
    largest = None
    for window in filtered:
        loader.counters.decoded += window.decoded
        loader.counters.kept += len(window.kept)
        windows, decoded, kept = windows + 1, decoded + window.decoded, kept + len(window.kept)
        if not largest or window.decoded > largest[0]:
            largest = window.decoded, window.visit
        if decoded >= _PATIENCE or windows >= _MOST_WINDOWS:
            if kept * 1_000_000 <= decoded:
                path = loader.sources[largest[1].source].file.path
                raise DataError(f"{path}: {_why_nothing(largest[0], loader.count_left(largest[1]), held_out)}")
            windows = decoded = kept = 0
            largest = None
        yield window
        del window  # it would keep a whole round's positions alive through the next


def _why_nothing(decoded: int, left: dict[str, int], held_out: bool) -> str:
    if not decoded:
        return "no usable positions were found"
    if min(left.values()) * 100_000 > decoded:
        if held_out:
            return "no held-out position passes the filters; raise --validation-share, or give more data"
        return "no position is left to train on; lower --validation-share, use fewer ranks, or give more data"
    before, rates = dict(zip(left, [decoded, *left.values()], strict=False)), drop_rates(decoded, left)
    step = max(rates, key=rates.__getitem__)
    return f"the filters keep no positions: of {decoded:,} tried, {step} dropped {before[step] - left[step]:,}"
