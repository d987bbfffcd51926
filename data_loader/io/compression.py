"""Reading and writing gzip, zstd, bzip2 and xz."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import zstandard

from data_loader.errors import DataError

_BLOCK_BYTES = 1 << 16

COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),  # no name or time: equal data gives equal files
    ".zst": lambda file: zstandard.ZstdCompressor(write_checksum=True).stream_writer(file, closefd=False),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb"),
}
"""By extension, a function that wraps a file in a compressing writer."""

_MAGIC_NUMBERS = {
    "gzip": rb"\x1f\x8b\x08",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd, which packs Lichess's dumps, opens with the second
    "bz2": rb"BZh[1-9]",
    "xz": rb"\xfd7zXZ\x00",
}
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": lambda: zstandard.ZstdDecompressor(max_window_size=1 << 31).decompressobj(),
    "bz2": bz2.BZ2Decompressor,
    "xz": partial(lzma.LZMADecompressor, lzma.FORMAT_XZ),
}
_HISTORY_BYTES = {
    "gzip": 1 << 15,
    "zstd": 8 << 20,
    "bz2": 4 << 20,
    "xz": 64 << 20,
}  # at the highest usual levels


class DamagedStream(DataError):
    """A compressed file is corrupt or cut off."""


def compression_of(head: bytes) -> str | None:
    """The compression of a file that starts with `head`, or None."""
    return next((name for name, magic in _MAGIC_NUMBERS.items() if re.match(magic, head)), None)


def history_bytes(head: bytes) -> int:
    """Roughly the most memory that a decompressor keeps for a file that starts with `head`."""
    compression = compression_of(head)
    if compression == "zstd":
        with suppress(zstandard.ZstdError):
            return zstandard.get_frame_parameters(head).window_size or _HISTORY_BYTES[compression]
    if compression == "xz" and (match := re.search(rb"\x21\x01([\x00-\x28])", head[14:40])):  # LZMA2's dictionary size
        return (2 | match[1][0] & 1) << match[1][0] // 2 + 11
    return _HISTORY_BYTES[compression] if compression else 0


def decompress(file: BinaryIO, compression: str | None) -> Iterator[bytes]:
    """The rest of `file`, decompressed, in blocks."""
    try:
        if compression == "gzip":
            with gzip.open(file) as reader:
                yield from iter(partial(reader.read1, _BLOCK_BYTES), b"")
        elif compression:
            yield from _decompress_frames(file, compression)
        else:
            yield from iter(partial(file.read, _BLOCK_BYTES), b"")
    except EOFError:
        raise DamagedStream(f"the {compression} stream is cut off") from None
    except (OSError, zlib.error, lzma.LZMAError, zstandard.ZstdError) as error:
        if getattr(error, "errno", None):  # the disk's fault; gzip and bz2 raise OSError with no number
            raise
        if "not enough memory" in str(error):  # zstd's words; the file may be sound
            raise MemoryError(str(error)) from None
        raise DamagedStream(f"the {compression} stream is corrupt ({error})") from None


def _decompress_frames(file: BinaryIO, compression: str) -> Iterator[bytes]:
    """Follow the frames, of which a parallel compressor writes many.

    The libraries' readers would lose data in silence: zstandard's takes a cut-off frame for a whole one, and those of
    bz2 and lzma take padding, or damage early in a later frame, for the end of the file.
    """
    frame = _DECOMPRESSORS[compression]()
    while data := file.read(4096):  # small reads bound what one call to zstandard can expand to
        while data := data.lstrip(b"\0") if frame.eof else data:
            if frame.eof:
                frame = _DECOMPRESSORS[compression]()
            if compression == "zstd":
                yield frame.decompress(data)
            else:
                yield frame.decompress(data, _BLOCK_BYTES)
                while not (frame.eof or frame.needs_input):
                    yield frame.decompress(b"", _BLOCK_BYTES)
            data = frame.unused_data
    if not frame.eof:
        raise EOFError
