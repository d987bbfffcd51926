import io
import sys

import numpy as np
import pytest

from data_loader.errors import DataError
from data_loader.filters.settings import Filters
from data_loader.formats import parquet
from data_loader.formats.books import read_fens
from data_loader.formats.reader import DataFile
from data_loader.position.notation import format_fens
from tests.games import all_records, served
from tests.samples import check_mutants, saved, stored

pyarrow = pytest.importorskip("pyarrow")
write_table = pytest.importorskip("pyarrow.parquet").write_table


def written(count=None, **more):
    records = stored("csv")[:count]
    labels = {"stm_score": records["score"].astype(float), "stm_result": records["result"].tolist()}
    columns = {
        name: values for name, values in ({"fen": format_fens(records)} | labels | more).items() if values is not None
    }
    write_table(pyarrow.table(columns), file := io.BytesIO(), row_group_size=300)
    return file.getvalue()


def test_a_table_is_read_by_its_names_and_trains(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_ROWS", 100)
    monkeypatch.setattr(parquet.Parquet, "chunk_bytes", 10_000)
    count = len(stored("csv"))
    path = saved(tmp_path, written(pgn=["1. e4\n1-0"] * count, pv=[[1, 2]] * count))
    assert DataFile(path).format.name == "parquet"
    assert all_records(path).tobytes() == stored("csv").tobytes()
    seen = {record.tobytes() for record in served([path], 5000, filters=Filters.none())}
    assert seen == {record.tobytes() for record in stored("csv")}


def test_a_label_that_only_its_cells_tell_is_read_as_from_csv(tmp_path):
    records = stored("csv")
    points = (np.where(records["turn"], -records["result"], records["result"]) + 1) / 2
    path = saved(tmp_path, written(stm_result=None, white_points=points, depth=[9] * len(records)))
    assert all_records(path).tobytes() == records.tobytes()


def test_fens_need_no_labels(tmp_path):
    assert read_fens(saved(tmp_path, written(stm_score=None, stm_result=None))) == format_fens(stored("csv"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: written()[:-100], "the Parquet file is corrupt or cut off"),
        (lambda: written(fen=None), "no column of FENs"),
        (lambda: written(3, stm_score=[1, None, 3]), "line 3: the score '' is not"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, data, cause):
    with pytest.raises(DataError, match=cause):
        all_records(saved(tmp_path, data()))


def test_without_pyarrow_the_message_names_the_extra(tmp_path, monkeypatch):
    path = saved(tmp_path, written())
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(DataError, match=r"this is Parquet.*\.\[parquet\]"):
        all_records(path)


def test_mutants(tmp_path):
    assert check_mutants(tmp_path, written(5), 80) > 20
