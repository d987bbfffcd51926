"""One file of a data set, as a row of windows that decode on their own."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from data_loader.binpack import HEADER_BYTES, MAGIC, MAX_CHUNK_BYTES, STEM_BYTES
from data_loader.content import Content
from data_loader.errors import DataError
from data_loader.files import expand
from data_loader.formats.base import Losses
from data_loader.formats.source import Chunk, DataFile
from data_loader.record import Records
from data_loader.settings import DataSettings
from data_loader.share import Audience, Share

Names = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

BINPACK_WINDOW_BYTES = 4 << 20
"""Finding a window's first chunk takes half a chunk of reading, so a window holds several."""
_SCAN_BYTES = 1 << 18


class Source:
    """A file, its place in the mix, and the share of it that this stream reads."""

    def __init__(self, path: Path, weight: float, score_factor: float, audience: Audience) -> None:
        self.file, self.weight, self.score_factor = DataFile(path), weight, score_factor
        self.is_binpack = self.file.format.name == "binpack"
        self.is_streamed = self.file.count is None
        self.in_place = self.is_binpack and not self.is_streamed
        """Whether `span` says where a window lies in the file."""
        self.count = max(1, round(self.file.size / BINPACK_WINDOW_BYTES)) if self.in_place else self.file.likely_count
        self.window_bytes = self.file.format.chunk_bytes if self.is_streamed else self.file.size // self.count
        self.share = Share(self.count, audience, salt=zlib.crc32(str(self.file.size).encode()))
        self.losses: dict[int, Losses] = {}
        """By window, so that a second pass does not count them again."""
        self._content = Content(path)
        self._starts = {0: 0, self.count: self.file.size}

    def _start(self, window: int, earlier: int | None = None) -> int:
        """Where a window's first chunk is. `earlier` is the offset of a chunk before it."""
        if window not in self._starts:
            offset = self.file.size * window // self.count
            with open(self.file.path, "rb", buffering=0) as file:
                near = (None if earlier is None else _follow_headers(file, earlier, offset)) or _scan(file, offset)
            found = self.file.format.find_start(self._content, near)
            self._starts[window] = offset if found is None else found  # bad data, which the decoder will report
        return self._starts[window]

    def span(self, window: int) -> tuple[int, int]:
        """The offset and size of the chunks that start in a window."""
        start = self._start(window)
        return start, max(self._start(window + 1, start) - start, 0)

    def read_into(self, buffer: Any, offset: int) -> None:
        with open(self.file.path, "rb") as file:
            file.seek(offset)
            if file.readinto(buffer) < len(buffer):
                raise DataError(f"{self.file.path}: offset {offset}: the file has shrunk since it was opened")

    def read(self, window: int) -> Chunk | None:
        """None past the end."""
        if not self.in_place:
            return self.file.chunk(window)
        offset, size = self.span(window)
        return Chunk(self._content.read(offset, size), offset)

    def decode(self, window: int, chunk: Chunk, skip_corrupt: bool) -> Records:
        losses = Losses() if skip_corrupt else None
        records = self.file.decode(chunk, losses)
        if losses and losses.places:
            self.losses[window] = losses
        return records

    def check_end(self) -> None:
        """Refuse an unfinished download now, not days later when the order comes to its last window."""
        if self.in_place:
            tail = self._content.read(max(self.file.size - (9 << 17), 0), 9 << 17)
            if payloads(tail[max(tail.rfind(MAGIC), 0) :]) is not None:
                return
        elif self.is_streamed or self.file.format.is_text:
            return
        if chunk := self.read(self.count - 1):
            self.file.decode(chunk)


def _follow_headers(file: BinaryIO, header: int, offset: int) -> int | None:
    """The first header from `offset` on, by way of the sizes from an earlier one; None if they lead astray."""
    for _ in range(16):  # with many small chunks a scan is quicker
        file.seek(header)
        if not (data := file.read(HEADER_BYTES)).startswith(MAGIC):
            break
        if header >= offset:
            return header
        header += HEADER_BYTES + int.from_bytes(data[len(MAGIC) :], "little")
    return None


def _scan(file: BinaryIO, offset: int) -> int:
    """Skip what holds no magic number, for up to two chunks. A GPU needs 700 such searches a second, and `bytes.find`
    would spend half a millisecond on each with the interpreter locked."""
    even, odd = np.frombuffer(MAGIC[:2] + MAGIC[1:3], np.uint16)
    for base in range(offset, offset + 8 * _SCAN_BYTES, _SCAN_BYTES):
        file.seek(base)
        data = file.read(_SCAN_BYTES + len(MAGIC))
        pairs = np.frombuffer(data, np.uint16, len(data) // 2)
        for pair in ((pairs == even) | (pairs == odd)).nonzero()[0].tolist():
            if (at := data.find(MAGIC, max(2 * pair - 1, 0), 2 * pair + len(MAGIC))) >= 0:
                return base + at
    return offset


def payloads(data: Any) -> list[tuple[int, int]] | None:
    """The start and end of each binpack payload that holds a chain; None unless `data` is a run of whole chunks."""
    view, offset, found = memoryview(data), 0, []
    while view[offset : offset + 4] == MAGIC:
        start = offset + HEADER_BYTES
        offset = start + int.from_bytes(view[start - 4 : start], "little")
        if offset - start > MAX_CHUNK_BYTES:
            return None
        if offset - start >= STEM_BYTES:
            found.append((start, offset))
    return found if offset == len(view) else None


def open_sources(names: Names, settings: DataSettings, audience: Audience) -> list[Source]:
    """The files behind file names, folders and patterns, less those of weight 0."""
    names = [names] if isinstance(names, str | os.PathLike) else list(names)
    if not names:
        raise DataError("no data files were given")
    weights, factors = settings.data_weights or (1.0,) * len(names), settings.score_factor or (1.0,)
    factors = factors * len(names) if len(factors) == 1 else factors
    for flag, values in (("--data-weights", weights), ("--score-factor", factors)):
        if len(values) != len(names):
            raise DataError(f"{flag} needs a number for each of the {len(names)} data names, but has {len(values)}")
    return [
        Source(path, weight / max(weights), factor, audience)
        for name, weight, factor in zip(names, weights, factors, strict=True)
        for path in expand([name])
        if weight
    ]
