import json

import pytest

from data_loader import SAMPLE
from nnue.cli.main import main
from nnue.model.head import Head

SMALL = ["--arch", "sf15.1", "--l1", "16", "--batch-size", "256", "--seconds", "0.05"]


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_check_kernels_passes(accelerator, capsys):
    assert main(["check-kernels", "--accelerator", accelerator]) == 0
    assert capsys.readouterr().out.count(" ok\n") >= 6


def test_check_kernels_reports_a_wrong_back_end(monkeypatch, capsys):
    psqt = Head.psqt
    monkeypatch.setattr(Head, "psqt", lambda *arguments: psqt(*arguments) + 1)
    assert main(["check-kernels", "--accelerator", "cpu", "--arch", "sf15.1", "--l1", "16"]) == 1
    assert "MISS" in capsys.readouterr().out


@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_bench_json(accelerator, capsys):
    assert main(["bench", str(SAMPLE), *SMALL, "--accelerator", accelerator, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["positions_per_second"] > 0 and report["data_positions_per_second"] > 0
    assert (report["one_stream_positions_per_second"] is None) == (accelerator == "cpu")
    assert report["limit"] in ("step", "disk", "decoding")
    assert len(report["stages"]) == 5 and all(stage["bytes"] > 0 for stage in report["stages"])


def test_bench_table(capsys):
    assert main(["bench", *SMALL]) == 0
    assert "transformer backward" in capsys.readouterr().out


def test_bench_refuses_a_bad_flag(capsys):
    assert main(["bench", "--batch-size", "0"]) == 2
    assert "--batch-size must be at least 1" in capsys.readouterr().err
