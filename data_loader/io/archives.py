"""The files in a zip or tar archive.

An archive is unpacked once a process, into one nameless temporary file that the system deletes however the process
ends. A member's name only ever appears in messages.
"""

import lzma
import os
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from data_loader.errors import DataError
from data_loader.io.compression import compression_of
from data_loader.io.content import READ_BYTES, Content, StreamedContent, open_content
from data_loader.io.paths import are_evaluations, is_companion

MOST_BYTES, LEAST_LIMIT, MOST_RATIO = 8 << 30, 256 << 20, 100
"""An archive may unpack to `MOST_RATIO` times its size, or `LEAST_LIMIT` if that is more, up to `MOST_BYTES`."""
MOST_ENTRIES = 20_000

_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_LONGEST_HEADER = 1 << 16
_NOT_ARCHIVES = {
    "[Content_Types].xml": "a workbook or document; save it as CSV",
    "mimetype": "a workbook or document; save it as CSV",
    "data.pkl": "a PyTorch checkpoint, not data",
}
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, OverflowError)
_lock = threading.RLock()


class Member(Content):
    """An unpacked file. Its path is the archive's, followed by its name."""

    def __init__(self, path: Path, start: int, size: int) -> None:
        self.path, self.size, self._start, self._file = path, size, start, _spool()

    def read(self, offset: int, length: int) -> bytes:
        length = max(0, min(length, self.size - offset))
        if hasattr(os, "pread"):  # forked processes share the file's position
            return os.pread(self._file.fileno(), length, self._start + offset)
        with _lock:
            self._file.seek(self._start + offset)
            return self._file.read(length)


class _Entry(NamedTuple):
    name: PurePosixPath
    size: int
    open: Callable[[], IO[bytes] | None] | None  # None for a folder


def is_archive(head: bytes) -> bool:
    return head.startswith(_ZIP) or head[257:263] in (b"ustar\0", b"ustar ")


def contents(path: Path) -> list[Content]:
    """The data files in an archive, in the order of their names; or else the file itself."""
    raw = open_content(path)
    with closing(StreamedContent(raw, compression_of(raw.read(0, 8)))) as content:
        if not is_archive(content.read(0, 512)):
            return [raw]
    with _lock:
        return list(_unpack(path, path.resolve(), raw.size, path.stat().st_mtime_ns))


def _spool() -> IO[bytes]:
    return _spool_of(os.getpid())


@cache
def _spool_of(process: int) -> IO[bytes]:
    return tempfile.TemporaryFile(buffering=0)


@cache
def _unpack(path: Path, *version: object) -> tuple[Member, ...]:
    raw, start = Content(path), _spool().seek(0, 2)
    try:
        members = _copy_members(raw)
    except BaseException as error:
        _spool().truncate(start)
        if isinstance(error, OSError) and error.errno:
            cause = f"{error.strerror}, while unpacking it in {tempfile.gettempdir()}"
        elif isinstance(error, RuntimeError):  # a password, or a rare method of compression
            cause = "the archive is encrypted, or packed in a way that is not read; extract it"
        elif isinstance(error, (*_DAMAGE, OSError)):
            cause = f"the archive is corrupt or cut off ({' '.join(str(error).split())[:200]})"
        else:
            raise
        raise DataError(f"{path}: {cause}") from None
    members = [one for one in members if not is_companion(one.path) or are_evaluations(one.read(0, 200))] or members
    if not members:
        raise DataError(f"{path}: the archive holds no data files")
    return tuple(sorted(members, key=lambda member: member.path.parts))


def _copy_members(raw: Content) -> list[Member]:
    limit = min(max(MOST_RATIO * raw.size, LEAST_LIMIT), MOST_BYTES)
    total = count = 0

    def admit(entry: _Entry) -> _Entry:
        nonlocal total, count
        total, count = total + max(entry.size, 0), count + 1
        if total > limit or count > MOST_ENTRIES:
            excess = f"{limit:,} bytes" if total > limit else f"{MOST_ENTRIES:,} files"
            raise DataError(f"{raw.path}: the archive unpacks to more than its limit of {excess}; extract it")
        return entry

    # A zip lists its files, so all are admitted before any is unpacked.
    entries = list(map(admit, _zip_entries(raw))) if raw.read(0, 4) in _ZIP else None
    members = []
    for entry in map(admit, _tar_entries(raw)) if entries is None else entries:
        parts = [part for part in entry.name.parts if part.strip("/") not in ("", "..")]
        is_hidden = any(part.startswith((".", "__MACOSX")) for part in parts)
        if not entry.open or not parts or is_hidden or (is_companion(entry.name) and entry.name.suffix != ".json"):
            continue
        name = "".join(letter if letter.isprintable() else "?" for letter in "/".join(parts))
        if (file := entry.open()) is None:
            raise DataError(f"{raw.path}: {name} is a link or a device, not a file; extract the archive")
        members.append(_copy(file, raw.path / f"./{name}", limit))  # or Windows would take C: for a drive
    return members


def _copy(file: IO[bytes], path: Path, limit: int) -> Member:
    with _lock, file:
        start = _spool().seek(0, 2)
        for block in iter(partial(file.read, READ_BYTES), b""):
            if _spool().tell() + len(block) - start > limit:
                raise DataError(f"{path}: holds more than the limit of {limit:,} bytes")
            while block:
                block = block[_spool().write(block) :]
        return Member(path, start, _spool().tell() - start)


def copy_of_pipe(path: Path) -> Content:
    """What a pipe or a terminal gives, in a form that can be read more than once."""
    try:
        return _copy(open(path, "rb"), path, LEAST_LIMIT)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None


def _zip_entries(raw: Content) -> Iterator[_Entry]:
    archive = zipfile.ZipFile(raw.as_file())
    for info in archive.infolist():
        name = PurePosixPath(info.filename.replace("\\", "/"))
        if name.name in _NOT_ARCHIVES:
            raise DataError(f"{raw.path}: this is {_NOT_ARCHIVES[name.name]}")
        is_folder = info.filename.endswith(("/", "\\"))
        yield _Entry(name, info.file_size, None if is_folder else partial(archive.open, info))


class _Forward:
    """A compressed tar's bytes as the file that `tarfile` reads, with its checksum checked at the end."""

    def __init__(self, raw: Content) -> None:
        self._content, self._offset = StreamedContent(raw, compression_of(raw.read(0, 8))), 0

    def read(self, length: int) -> bytes:
        self._content.skip_to(self._offset)
        data = self._content.read(self._offset, length)
        if len(data) < length and self._content.damage:
            raise tarfile.ReadError(self._content.damage)
        self._offset += len(data)
        return data


class _Header(tarfile.TarInfo):
    """`tarfile` takes a damaged header for the end of the archive, and reads a long name of any size into memory."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_Header":
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]  # a block of zeros
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(str(error)) from None

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """`tarfile`'s hook for subclasses, called with each header before what follows it is read."""
        if self.size < 0 or (self.size > _LONGEST_HEADER and not self.isreg()):
            raise tarfile.ReadError("a header has an impossible size")
        return super()._proc_member(archive)  # type: ignore[misc]


def _tar_entries(raw: Content) -> Iterator[_Entry]:
    if _Forward(raw).read(4) in _ZIP:
        raise DataError(f"{raw.path}: this is a zip archive that was compressed again; extract it")
    with tarfile.open(fileobj=_Forward(raw), mode="r|", tarinfo=_Header, bufsize=READ_BYTES) as archive:  # type: ignore[call-overload]
        for info in archive:
            opener = partial(archive.extractfile, info) if info.isreg() else lambda: None
            yield _Entry(PurePosixPath(info.name.replace("\\", "/")), info.size, None if info.isdir() else opener)
        rest = archive.fileobj.read(1 << 24)
    if rest.strip(b"\0"):
        raise DataError(f"{raw.path}: more follows the end of the archive, as where two were joined; extract it")
