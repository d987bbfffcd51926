from types import SimpleNamespace

import pytest

from nnue import progress
from nnue.step.meter import Reading
from nnue.training.callbacks.progress import Progress


@pytest.fixture(autouse=True)
def every_line(monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)


def test_a_job_gives_no_time_left_before_its_first_result_or_after_its_last(capsys, monkeypatch):
    clock = iter(range(0, 100, 5))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with progress.progress("games", 90) as show:
        show(0), show(30), show(90, "Elo +3")
    assert capsys.readouterr().err.splitlines() == [
        "0/90 games  starting",
        "30/90 games  2.0 games/s  0:00:30 left",
        "90/90 games  finishing  Elo +3",
    ]


def test_compiling_does_not_count_towards_a_runs_speed(capsys):
    stage = SimpleNamespace(start=0, end=604, settings=SimpleNamespace(stage=SimpleNamespace(batch_size=1000)))
    module = SimpleNamespace(stages=[stage], stage=stage, listeners=[], display=progress.Display())
    Progress(module)
    for step, seconds in enumerate([20, 1, 1, 0.1], 1):
        module.listeners[0](Reading(step, 1, 0.5, seconds))
    assert capsys.readouterr().out == "step   4/604  loss 0.500000  10 k positions/s  0:01:00 left\n"
