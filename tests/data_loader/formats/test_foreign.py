import gzip
import random
import struct

import chess
import pytest

from data_loader.errors import DataError
from data_loader.formats.books import read_fens
from data_loader.formats.reader import read_records
from nnue.formats.stockfish import VERSIONS
from tests.samples import saved


def monty_game():
    board = chess.Board()
    planes = (
        board.rooks | board.queens | board.kings,
        board.knights | board.bishops | board.kings,
        board.pawns | board.bishops | board.queens,
    )
    start = struct.pack("<4Q4BH5B", board.occupied_co[chess.BLACK], *planes, 0, 0, 15, 0, 1, 0, 7, 0, 7, 1)
    return start + struct.pack("<Hh", 12 << 10 | 28 << 4 | 1, 25) + bytes(4)


LEELA = struct.pack("<II1858f", 6, 1, *[-1.0] * 1858).ljust(8356, b"\0")
KEYS = sorted(map(random.Random(0).getrandbits, [64] * 100))


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (gzip.compress(LEELA * 3), "Leela Chess Zero's training data, which is not read"),
        (monty_game() * 50, "montyformat, which is not read"),
        (b"".join(struct.pack(">QHHI", key, 796, 1, 0) for key in KEYS), "Polyglot opening book"),
        (b"7z\xbc\xaf\x27\x1c\0\4", "7z archive; extract it"),
        (b"SQLite format 3\0" + chess.STARTING_FEN.encode(), "SQLite database"),
        (b"<!DOCTYPE html>\n<p>Not found", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        *((struct.pack("<3I", version, 0x1C103072, 5) + b"A net", "a Stockfish net") for version in VERSIONS),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("read", [read_records, read_fens])
def test_a_known_format_that_is_not_read_is_named(tmp_path, data, name, read):
    with pytest.raises(DataError, match=f"data: this is .*{name}"):
        read(saved(tmp_path, data))
