"""Reading, decoding and filtering windows on CPU threads. `gpu.py` gives the same on a GPU."""

import threading
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_loader.filters.cpu import CpuFilters
from data_loader.filters.own import OwnFilter
from data_loader.filters.settings import Filters
from data_loader.formats.reader import Chunk
from data_loader.host import cores
from data_loader.position.record import RECORD
from data_loader.position.tensors import as_records, as_tensor, column
from data_loader.stream.order import Visit, mix
from data_loader.stream.settings import DataSettings, rescale_table
from data_loader.stream.windows import Source

POSITIONS_PER_BYTE = {"binpack": 0.45, "viri": 0.25}
"""The usual density of the compact formats, for memory budgets. The others take 32 bytes a position or more."""
_WORKER_BYTES = 128 << 20  # a decoded window of binpack, and what is kept of it


@dataclass
class Counters:
    """What a stream has done so far. The loader runs ahead of the batches served."""

    bytes_read: int = 0
    decoded: int = 0
    """Positions that went through the filters. A window that stays in memory counts on each pass."""
    kept: int = 0
    reading_wait: float = 0.0
    """Seconds that the consumer had nothing to do because the loader was reading files."""
    decoding_wait: float = 0.0
    """The same, because it was decoding, filtering or shuffling."""


class FilteredWindow(NamedTuple):
    """The positions that the filters kept on one visit, and the number that they were chosen from."""

    visit: Visit
    decoded: int
    kept: Tensor


@dataclass(eq=False)
class Block:
    """The positions of a window, once they are decoded. A resident block serves every pass."""

    source: Source
    window: int
    chunk: Chunk | None
    is_resident: bool = False
    positions: Tensor | None = None
    mask: Tensor | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def fill(self, positions: Tensor) -> None:
        """Take the decoded positions, rescale their scores, and mark those that belong to this stream."""
        source = self.source
        if source.score_factor != 1:
            table = torch.from_numpy(rescale_table(source.score_factor)).to(positions.device, non_blocking=True)
            scores = column(positions, "score")
            scores.copy_(table[scores.int() & 0xFFFF])
        self.mask = source.share.mask(self.window, positions, source.file.format.has_ply)
        self.positions, self.chunk = positions, None


class CpuLoader:
    """Reads, decodes and filters windows side by side, and hands them on in order. `memory` is in bytes."""

    device = torch.device("cpu")
    own_filter: OwnFilter | None = None

    def __init__(self, sources: Sequence[Source], filters: Filters, settings: DataSettings, memory: int) -> None:
        self.sources, self.counters, self.notices = sources, Counters(), list[str]()
        self._cpu_filters = {has_ply: CpuFilters(filters, has_ply=has_ply) for has_ply in (False, True)}
        self._skip_corrupt = settings.skip_corrupt
        self._workers = min(settings.num_workers or min(cores(), 8), max(memory // _WORKER_BYTES, 8))
        self._resident: dict[tuple[int, int], Block] = {}
        self._room = memory // 8 // RECORD.itemsize  # positions that may stay in memory
        self._readers: set[int] = set()
        self._counting = threading.Lock()

    @property
    def is_reading(self) -> bool:
        return bool(self._readers)

    def is_resident(self, source: int, window: int) -> bool:
        return (source, window) in self._resident

    def filtered_windows(self, visits: Iterator[Visit]) -> Generator[FilteredWindow, None, None]:
        """What the filters keep on each visit, in the order of `visits`."""
        pending: deque[Future[FilteredWindow]] = deque()
        with self._threads() as threads:
            while True:
                while len(pending) <= self._workers:
                    visit = self._next(visits)
                    pending.append(threads.submit(self._filter, visit, self._block(visit)))
                yield pending.popleft().result()

    def permute(self, positions: Tensor, order: Tensor, out: Tensor) -> None:
        torch.index_select(positions, 0, order, out=out)

    def count_left(self, visit: Visit) -> dict[str, int]:
        """How many of a window's positions are left after each filter, whichever stream they belong to."""
        source = self.sources[visit.source]
        block = Block(source, visit.window, visit.chunk)
        block.fill(self._decode(block))
        block.mask = None
        records, left = self._apply(block, visit.key)
        if self.own_filter:
            left["your own filter"] = len(self._after_own_filter([visit], [as_tensor(records).to(self.device)])[0])
        return left

    def _filter(self, visit: Visit, block: Block) -> FilteredWindow:
        with block.lock:
            if block.positions is None:
                block.fill(self._decode(block))
        assert block.positions is not None
        (kept,) = self._after_own_filter([visit], [as_tensor(self._apply(block, visit.key)[0])])
        return FilteredWindow(visit, len(block.positions), kept)

    def _after_own_filter(self, visits: Sequence[Visit], kept: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.own_filter.apply(kept, [mix(visit.key, 3) for visit in visits]) if self.own_filter else kept

    def _apply(self, block: Block, key: int) -> tuple[np.ndarray, dict[str, int]]:
        assert block.positions is not None
        records = as_records(block.positions)
        mask = None if block.mask is None else block.mask.numpy()
        return self._cpu_filters[block.source.file.format.has_ply].apply(records, key, mask)

    def _decode(self, block: Block) -> Tensor:
        return as_tensor(block.source.decode(block.window, block.chunk or self._read(block), self._skip_corrupt))

    def _read(self, block: Block) -> Chunk:
        with self._reading():
            chunk = block.source.read(block.window) or Chunk(b"", 0)
        self._count_bytes(len(chunk.data))
        return chunk

    def _next(self, visits: Iterator[Visit]) -> Visit:
        with self._reading():
            visit = next(visits)
        if visit.chunk:
            self._count_bytes(len(visit.chunk.data))
        return visit

    def _block(self, visit: Visit) -> Block:
        """The block for a visit. The first ones stay in memory while there is room, so small data is decoded once."""
        if block := self._resident.get((visit.source, visit.window)):
            return block
        block = Block(self.sources[visit.source], visit.window, visit.chunk)
        if (size := self._likely_size(block)) <= self._room:
            block.is_resident, self._room = True, self._room - size
            self._resident[visit.source, visit.window] = block
        return block

    @staticmethod
    def _likely_size(block: Block) -> int:
        if block.positions is not None:
            return len(block.positions)
        size = len(block.chunk.data) if block.chunk else block.source.window_bytes
        return int(size * POSITIONS_PER_BYTE.get(block.source.file.format.name, 1 / 32)) + 1

    def _count_bytes(self, size: int) -> None:
        with self._counting:
            self.counters.bytes_read += size

    @contextmanager
    def _reading(self) -> Iterator[None]:
        self._readers.add(threading.get_ident())
        try:
            yield
        finally:
            self._readers.discard(threading.get_ident())

    @contextmanager
    def _threads(self) -> Iterator[ThreadPoolExecutor]:
        threads = ThreadPoolExecutor(self._workers, "data-worker")
        try:
            yield threads
        finally:
            threads.shutdown(cancel_futures=True)
