import signal
from types import SimpleNamespace

import pytest

import data_loader
from data_loader.formats.reader import read_records
from data_loader.formats.writer import write_records
from nnue.step.train_step import TrainStep
from nnue.training.train import train
from tests.runs import TINY


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Two small data files with no game in common."""
    folder, records = tmp_path_factory.mktemp("data"), next(iter(read_records(data_loader.SAMPLE)))
    write_records(folder / "first.binpack", [records[:20_000]])
    write_records(folder / "second.binpack", [records[21_000:36_000]])
    return folder / "first.binpack", folder / "second.binpack"


@pytest.fixture(scope="session")
def games(files):
    return files[0]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tiny(games):
    """Trains a tiny net on the CPU into a folder."""
    defaults = TINY | {"data": games, "accelerator": "cpu", "validation_size": 0}
    return lambda out, **options: train(**defaults | options, out=out)


@pytest.fixture
def spy(monkeypatch):
    """Notes what each step is given. `spy.after[n]` is called with the TrainStep after the nth step from now."""
    seen, step = SimpleNamespace(steps=[], after={}), TrainStep.run

    def noting(learner, positions, lr, lambda_, jitter=None, leave_open=False):
        seen.steps.append(SimpleNamespace(positions=positions.cpu().clone(), lr=lr, lambda_=lambda_, jitter=jitter))
        step(learner, positions, lr, lambda_, jitter, leave_open)
        seen.after.pop(len(seen.steps), lambda _: None)(learner)

    def signal_after(steps, number=signal.SIGTERM):
        seen.after[len(seen.steps) + steps] = lambda _: signal.raise_signal(number)

    seen.signal_after = signal_after
    monkeypatch.setattr(TrainStep, "run", noting)
    return seen
