import bz2
import gzip
import lzma
import os
import random
import re
import subprocess
import sys

import numpy as np
import pytest
import zstandard

from data_loader.errors import DataError
from data_loader.filters.settings import Filters
from data_loader.formats.base import Skipped
from data_loader.formats.binpack.chunks import Binpack
from data_loader.formats.reader import DataFile, read_records
from tests.games import all_records, mutations, served
from tests.samples import FORMATS, encoded, games, saved, stored, viri_game

COMPRESSORS = {"gzip": gzip.compress, "zstd": zstandard.compress, "bz2": bz2.compress, "xz": lzma.compress}
BINARY = ["binpack", "bin", "bullet", "marlin", "viri"]


def salvaged(path):
    skipped = Skipped()
    return np.concatenate([stored("bin")[:0], *DataFile(path).blocks(skipped)]), skipped


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_is_told_by_content_and_gives_its_records(tmp_path, name):
    file = DataFile(saved(tmp_path, encoded(name), "misleading.binpack"))
    assert file.format.name == name
    assert (file.format.has_moves, file.format.has_ply) == (stored(name)["move"].any(), name != "bullet")
    assert all_records(file.path).tobytes() == stored(name).tobytes()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("compression", [None, "gzip", "zstd"])
def test_small_chunks_hold_every_record_once(tmp_path, monkeypatch, name, compression):
    pack = COMPRESSORS.get(compression, bytes)
    path = saved(tmp_path, pack(encoded(name)) * 3)
    monkeypatch.setattr(type(DataFile(path).format), "chunk_bytes", 1001)
    file = DataFile(path)
    assert (file.compression, file.likely_count) == (compression, -(-3 * len(encoded(name)) // 1001))
    chunks = [file.chunk(index) for index in reversed(range(file.likely_count))][::-1]
    assert file.chunk(file.likely_count) is None
    assert sum(bool(chunk.data) for chunk in chunks) >= 3
    assert b"".join(file.decode(chunk).tobytes() for chunk in chunks) == stored(name).tobytes() * 3
    file.close()


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_a_compressed_file_that_is_cut_off_is_reported(tmp_path, compression):
    pack = COMPRESSORS[compression]
    path = saved(tmp_path, pack(encoded("text")) + pack(encoded("text"))[:-500])
    with pytest.raises(DataError, match=f"{path}: .*{compression} stream is cut off"):
        all_records(path)
    records, skipped = salvaged(path)
    assert len(records) >= len(stored("text")) and skipped.places == 1
    assert (stored("text").tobytes() * 2).startswith(records.tobytes())


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.parametrize("padding", [0, 4, 9000])
def test_every_frame_of_a_compressed_file_is_read(tmp_path, compression, padding):
    frame = COMPRESSORS[compression](encoded("text") * 4) + bytes(padding)
    assert all_records(saved(tmp_path, frame * 3)).tobytes() == stored("text").tobytes() * 12


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.parametrize("offset", [0, 1, 2])
def test_damage_at_the_start_of_a_later_frame_is_not_the_end(tmp_path, compression, offset):
    frame = COMPRESSORS[compression](encoded("text"))
    damaged = bytearray(frame * 3)
    damaged[len(frame) + offset] ^= 0x55
    with pytest.raises(DataError, match=f"{compression} stream is corrupt"):
        all_records(saved(tmp_path, bytes(damaged)))


@pytest.mark.parametrize(("name", "size"), [("bin", 40), ("bullet", 32), ("marlin", 32)])
def test_a_bad_record_is_reported_by_offset_or_skipped(tmp_path, name, size):
    data = encoded(name)
    path = saved(tmp_path, data[: 5 * size] + b"\xff" * 2 * size + data[7 * size : -3])
    with pytest.raises(DataError, match=f"{path}: offset {5 * size}: not a valid {name} record"):
        all_records(path)
    records, skipped = salvaged(path)
    assert records.tobytes() == np.delete(stored(name), [5, 6, -1]).tobytes()
    assert (skipped.places, skipped.bytes) == (2, 3 * size - 3)


def test_a_bad_viriformat_game_costs_only_that_game(tmp_path):
    first, second, third = (viri_game(*game) for game in games()[:3])
    path = saved(tmp_path, first + second[:40] + b"\x01\x00" + second[42:] + third)
    with pytest.raises(DataError, match=f"offset {len(first) + 40}: this is not a legal move"):
        all_records(path)
    records, skipped = salvaged(path)
    assert (len(records), skipped.bytes) == (len(games()[0][1]) + len(games()[2][1]), len(second))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (b"junk", "a chunk should start here"),
        (b"BINP\xff\xff\xff\x7f", "the limit is 16,777,216"),
        (b"BINP\x00\x00\x10\x00", "cut off"),
        (b"BINP\x22\x00\x00\x00" + b"\xff" * 34, "not a valid position"),
    ],
)
def test_a_bad_binpack_chunk_costs_only_that_chunk(tmp_path, damage, cause):
    data = encoded("binpack")
    path = saved(tmp_path, data + damage + data)
    with pytest.raises(DataError, match=f"offset ({len(data)}|{len(data) + 8}): .*{cause}"):
        all_records(path)
    records, skipped = salvaged(path)
    assert (records.tobytes(), skipped.bytes) == (stored("binpack").tobytes() * 2, len(damage))


@pytest.mark.parametrize("name", BINARY)
def test_a_binary_file_that_is_cut_off_is_reported(tmp_path, name):
    with pytest.raises(DataError, match=r"offset \d+: .*cut off"):
        all_records(saved(tmp_path, encoded(name)[:-7]))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\r\n", "empty"),
        (gzip.compress(b""), "empty"),
        (bytes(4000), "not training data"),
        (random.Random(1).randbytes(64_000), "not training data"),
        (b"Dear reader,\n", "line 1: not training data"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
    ids=range(7),
)
def test_a_file_that_is_not_data_is_refused(tmp_path, data, cause):
    with pytest.raises(DataError, match=cause):
        DataFile(saved(tmp_path, data))


@pytest.mark.parametrize("name", FORMATS)
def test_mutated_files_give_sound_records_or_a_message(tmp_path, name):
    """Where a file is refused, skipping counts a loss; where it is not, skipping changes nothing."""
    data = encoded(name)
    data = data if name in BINARY else data[: re.compile(rb"\n(?=fen |\[Event|\w+/)").search(data, 4000).end()]
    refused = 0
    for mutant in [*mutations(data, 120, seed=1), *mutations(gzip.compress(data, mtime=0), 20, seed=2)]:
        path, strict = saved(tmp_path, mutant), None
        try:
            strict = b"".join(block.tobytes() for block in read_records(path))
        except DataError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
            refused += 1
        try:
            DataFile(path).close()
        except DataError:
            continue
        records, skipped = salvaged(path)
        assert skipped.places if strict is None else records.tobytes() == strict
        pieces, kings = np.bitwise_or.reduce(records["types"].T), records["types"][:, 1] & records["types"][:, 2]
        assert (np.bitwise_count(pieces) <= 32).all() and (np.bitwise_count(kings) == 2).all()
        assert (np.abs(records["result"]) <= 1).all()
    assert refused > 30


@pytest.mark.parametrize("name", ["bullet", "marlin"])
@pytest.mark.parametrize("start", [b"\xff\xfe", b"\xfe\xff", b"\xff\xfe\0\0", b"\0\0", b"a\0b\0", b"\r\r\r"])
def test_a_board_that_starts_like_text_is_not_taken_for_it(tmp_path, name, start):
    file = DataFile(saved(tmp_path, start + encoded(name)[len(start) :]))
    assert (file.format.name, file.count) == (name, 1)


def test_a_binary_file_with_rows_of_text_inside_is_not_converted(tmp_path):
    with pytest.raises(DataError):
        DataFile(saved(tmp_path, b"PAR1\0\x15\r" + encoded("text")[:3000].replace(b"\n", b"\r")))


def test_all_formats_train_together(tmp_path):
    paths = [saved(tmp_path, encoded(name), name) for name in FORMATS]
    seen = {record.tobytes() for record in served(paths, 60_000, filters=Filters.none())}
    assert seen == {record.tobytes() for name in FORMATS for record in stored(name)}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_trains_alone_and_compressed(tmp_path, name):
    path = saved(tmp_path, zstandard.compress(encoded(name)))
    seen = {record.tobytes() for record in served([path], 5000, filters=Filters.none())}
    assert seen == {record.tobytes() for record in stored(name)}


def test_zeros_after_an_unfinished_download_cost_no_good_chunk(tmp_path, monkeypatch):
    data = encoded("binpack") * 3
    monkeypatch.setattr(Binpack, "chunk_bytes", 1001)
    monkeypatch.setattr(Binpack, "reach", 1 << 17)
    path = saved(tmp_path, data + bytes(300_000))
    with pytest.raises(DataError, match=f"offset {len(data)}: a chunk should start here"):
        all_records(path)
    records, skipped = salvaged(path)
    assert (len(records), skipped.bytes) == (3 * len(stored("binpack")), 300_000)


def test_mutated_files_are_read_within_bounds(tmp_path):
    """Numba checks indices only in code compiled for that, which takes a process and a cache of its own."""
    checking = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = "sound_records and not (plain or text or csv) or scanner"
    scanner = os.path.join(os.path.dirname(__file__), "text", "test_scanner.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, scanner, "-k", chosen]
    run = subprocess.run(command, env=checking, capture_output=True, text=True, check=False)
    assert run.returncode == 0 and "14 passed" in run.stdout, run.stdout
