"""Files that are known and not read, so that a refusal can name them."""

import re
import struct

from data_loader.io.archives import is_archive

_MAGIC_NUMBERS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data; fetch that with `git lfs pull`",
    rb"7z\xbc\xaf\x27\x1c": "a 7z archive; extract it",
    rb"Rar!\x1a\x07": "a RAR archive; extract it",
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": "an Excel workbook; save it as CSV",
    rb"SQLite format 3\0": "an SQLite database; export it as CSV",
    rb"ARROW1\0\0": "an Arrow file; save it as Parquet or CSV",
    rb"\x93NUMPY": "a NumPy array, which is not read; save positions with data_loader.write_records",
    rb"\x89HDF\r\n\x1a\n": "an HDF5 file, which is not read; save it as Parquet or CSV",
    rb"(?i)\s*<(!doctype html|html)": "a web page, perhaps from a download that failed",
}
_LEELA_RECORD_BYTES = {3: 8276, 4: 8292, 5: 8308, 6: 8356, 7: 8396}


def name_by_magic(head: bytes) -> str | None:
    """What a file is and what to do with it, if its first bytes leave no doubt that it is not data."""
    if is_archive(head):
        return "an archive, which is not read in this place; extract it"
    return next((name for magic, name in _MAGIC_NUMBERS.items() if re.match(magic, head)), None)


def name_by_shape(head: bytes) -> str | None:
    """The same, for a file that none of our formats has claimed."""
    if _is_leela(head):
        return "a chunk of Leela Chess Zero's training data, which is not read; Leela's rescorer writes it as .plain"
    if _is_monty(head):
        return "montyformat, which is not read; convert it to bulletformat or text with Monty's tools"
    if head.startswith(b"\x04\x22\x4d\x18"):
        return "compressed with LZ4, which is not read; unpack it"
    if head[:4] in (b"\x16\x2f\xf3\x7a", b"\x20\x2f\xf3\x7a", b"\xfa\x8a\x44\x6a"):
        return "a Stockfish net, not training data"
    if _is_polyglot(head):
        return "a Polyglot opening book, which is not read, as it holds hashes and no positions; use PGN or EPD"
    return None


def _is_leela(head: bytes) -> bool:
    """Records of one size, which each start with their version."""
    size = _LEELA_RECORD_BYTES.get(int.from_bytes(head[:4], "little"))
    return bool(size and len(head) >= size and head[size : size + 4] in (b"", head[:4]))


def _is_monty(head: bytes) -> bool:
    """A game starts with four bit planes, the state, the rooks' files and the result."""
    if len(head) < 43:
        return False
    black, *planes, turn, target, rights, _, _, files, result = struct.unpack_from("<4Q4BH4sB", head)
    kings, pieces = planes[0] & planes[1], planes[0] | planes[1] | planes[2]
    is_board = kings.bit_count() == 2 and (kings & black).bit_count() == 1 and pieces.bit_count() <= 32
    return (
        is_board and not black & ~pieces and turn < 2 and target < 64 and rights < 16 and max(files) < 8 and result < 3
    )


def _is_polyglot(head: bytes) -> bool:
    """Entries of 16 bytes, sorted by the hash that they start with."""
    keys = [head[start : start + 8] for start in range(0, len(head), 16)]
    return len(head) % 16 == 0 and len(set(keys)) >= 8 and keys == sorted(keys) and b"\0" in head
