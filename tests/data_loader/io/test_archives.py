import bz2
import gzip
import io
import tarfile
import zipfile

import pytest

from data_loader.errors import DataError
from data_loader.filters.settings import Filters
from data_loader.formats.reader import open_files
from data_loader.io import archives
from tests.games import all_records, served
from tests.samples import check_mutants, encoded, saved, stored


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size, info.type = len(data), tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


PACKERS = {
    "zip": zipped,
    "stored zip": lambda files: zipped(files, zipfile.ZIP_STORED),
    "tar": tarred,
    "tar.gz": lambda files: gzip.compress(tarred(files), mtime=0),
    "tar.bz2": lambda files: bz2.compress(tarred(files)),
}
ROWS = b"".join(encoded("text").splitlines(keepends=True)[:5])


@pytest.mark.parametrize("packer", PACKERS)
def test_an_archive_reads_as_a_folder_does(tmp_path, packer):
    files = {
        "./set/": b"",
        "./set/c.csv": encoded("csv").decode().encode("utf-16"),
        "./set/a.pgn.bz2": bz2.compress(encoded("pgn")),
        "./set/b.binpack": encoded("binpack"),
        "./set/README.txt": b"Notes",
        "./set/info.json": b"{}",
        "__MACOSX/set/._c.csv": b"\0\5",
    }
    path = saved(tmp_path, PACKERS[packer](files))
    assert [file.path for file in open_files([path])] == [path / "set" / n for n in ("a.pgn.bz2", "b.binpack", "c.csv")]
    records = all_records(path)
    assert records.tobytes() == b"".join(stored(name).tobytes() for name in ("pgn", "binpack", "csv"))
    assert {row.tobytes() for row in served([path], 20_000, filters=Filters.none())} == {
        row.tobytes() for row in records
    }


def test_lichess_as_json_is_found_beside_other_data(tmp_path):
    evaluations = b'{"fen": "8/8/4k3/8/8/4K3/4P3/8 w - -", "evals": [{"pvs": [{"cp": 25}]}]}\n'
    path = saved(tmp_path, zipped({"a.txt": ROWS, "evals.json": evaluations, "info.json": b"{}"}))
    assert [file.path.name for file in open_files([path])] == ["a.txt", "evals.json"]


def test_a_name_that_leads_out_is_only_a_name(tmp_path):
    path = saved(tmp_path, tarred({"../a\n.txt": ROWS, f"{tmp_path}/b.txt": ROWS}))
    assert all(file.path.is_relative_to(path) and "\n" not in str(file.path) for file in open_files([path]))
    assert list(tmp_path.iterdir()) == [path]


def header(size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo("big")
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zipped({"a.txt": ROWS + b"oops\n"}), "data.a.txt: line 6: "),
        (zipped({"a.txt": ROWS, "b.png": b"\x89PNG\0"}), "data.b.png: offset 0: not training data"),
        (zipped({"a.zip": zipped({"a.txt": ROWS})}), "data.a.zip: this is an archive"),
        (zipped({"[Content_Types].xml": b"<"}), "a workbook"),
        (zipped({"README": b"Notes"}), "holds no data files"),
        (zipped({}), "holds no data files"),
        (zipped({"a.txt": ROWS})[:-30], "corrupt or cut off"),
        (zipped({"a.txt": ROWS}, zipfile.ZIP_STORED).replace(b"| 0.0", b"| 1.0"), "corrupt or cut off"),
        (tarred({"a.txt": ROWS, "b.txt": ROWS})[:1024], "corrupt or cut off"),
        (tarred({"a.txt": ROWS, "b.txt": ROWS}).replace(b"b.txt", b"c.txt"), "corrupt or cut off"),
        (gzip.compress(tarred({"a.txt": ROWS}))[:-4], "corrupt or cut off"),
        (tarred({"a.txt": ROWS}) * 2, "two were joined"),
        (header(0, tarfile.SYMTYPE), "is a link"),
        (header(1 << 40, tarfile.GNUTYPE_LONGNAME), "impossible size"),
        (gzip.compress(header(1 << 40)), "unpacks to more than its limit of 268,435,456 bytes"),
    ],
    ids=range(15),
)
def test_a_bad_archive_is_refused(tmp_path, data, cause):
    with pytest.raises(DataError, match=cause):
        all_records(saved(tmp_path, data))


@pytest.mark.parametrize(("limit", "cause"), [("MOST_BYTES", "2 bytes"), ("MOST_ENTRIES", "2 files")])
def test_a_zip_past_a_limit_is_refused_before_anything_is_unpacked(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(archives, limit, 2)
    monkeypatch.setattr(archives, "_copy", None)
    with pytest.raises(DataError, match=f"more than its limit of {cause}; extract it"):
        all_records(saved(tmp_path, zipped(dict.fromkeys("abc", b"x"))))


@pytest.mark.parametrize("packer", ["zip", "tar", "tar.gz"])
def test_mutants(tmp_path, packer):
    data = PACKERS[packer]({"a.txt": ROWS, "b.txt": ROWS})
    assert check_mutants(tmp_path, data[:3072], 100) > 30
