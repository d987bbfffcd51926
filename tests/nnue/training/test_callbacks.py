"""A user's callbacks and loggers in a run, and how a run stops."""

import signal
from collections import deque
from pathlib import Path

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.loggers import Logger

from data_loader import PositionStream
from nnue import NnueError, NnueModule, train
from nnue.training.callbacks import stop
from tests.runs import assert_same_state, rows, saved


class Watcher(pl.Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_end(self, trainer, module, loss, batch, index):
        assert isinstance(module, NnueModule)
        self.seen.append([trainer.global_step, trainer.current_epoch, len(batch)])

    def state_dict(self):
        return {"seen": self.seen}

    def load_state_dict(self, state):
        self.seen = state["seen"]


class Recorder(Logger):
    name, version = "recorder", 0

    def __init__(self):
        super().__init__()
        self.rows = []

    def log_metrics(self, metrics, step):
        self.rows.append(metrics | {"step": step})

    def log_hyperparams(self, settings):
        self.settings = settings


def test_callbacks_see_every_step_across_a_resume_and_change_nothing(tiny, spy):
    options = {"steps": 12, "epoch_size": 256, "log_every": 12}
    tiny("plain", **options)
    spy.signal_after(5)
    tiny("watched", callbacks=[Watcher()], **options)
    train(resume=True, out="watched", callbacks=(watcher := Watcher()))
    assert watcher.seen == [[step + 1, step // 4, 64] for step in range(12)]
    assert_same_state("plain", "watched")


def test_lightnings_own_callbacks_stop_and_save_a_run(tiny):
    callbacks = [EarlyStopping("validation_loss", min_delta=1, patience=1), ModelCheckpoint(monitor="validation_loss")]
    result = tiny("run", steps=20, validate_every=3, validation_size=64, callbacks=callbacks)
    assert result.step == saved("run")["step"] == 6
    assert Path(callbacks[1].best_model_path).parent == Path("run/checkpoints")
    train(resume_from_checkpoint=callbacks[1].best_model_path, out="branch")
    train(resume=True, out="run")
    assert_same_state("run", "branch")


def test_a_checkpoint_callback_remembers_its_best_across_a_resume(tiny, spy):
    options = {"steps": 8, "validate_every": 2, "validation_size": 64}
    spy.signal_after(4)
    for resume in (False, True):
        tiny(
            "run", **options, resume=resume, callbacks=(worst := ModelCheckpoint(monitor="validation_loss", mode="max"))
        )
    assert worst.best_model_path.endswith("step=2.ckpt")


def test_without_validation_callbacks_act_at_the_ends_of_epochs(tiny):
    assert tiny("run", steps=20, epoch_size=128, callbacks=EarlyStopping("loss", min_delta=1, patience=1)).step == 4


def test_a_callbacks_fault_or_odd_state_costs_the_run_nothing(tiny, capsys):
    class Odd(pl.Callback):
        def state_dict(self):
            return {"queue": deque()}

    class Faulty(pl.Callback):
        def state_dict(self):
            return {"best": np.float64(2), "path": Path("a")}

        def on_train_batch_end(self, trainer, *_):
            assert trainer.global_step < 3

    with pytest.raises(AssertionError):
        tiny("run", steps=5, callbacks=[Odd(), Faulty()])
    assert (saved("run")["step"], *saved("run")["callbacks"].values()) == (3, {"best": 2, "path": "a"})
    assert "the state of Odd is not saved: it holds a deque" in capsys.readouterr().out


def test_a_run_resumes_whatever_tensors_a_callback_holds(tiny, capsys):
    class Averager(pl.Callback):
        def state_dict(self):
            return {"mean": torch.ones(3, dtype=torch.bfloat16)}

    tiny("run", steps=2, callbacks=Averager())
    assert "the state of Averager is not saved: it holds a torch.bfloat16" in capsys.readouterr().out
    assert tiny("run", steps=3, resume=True, callbacks=Averager()).step == 3


def test_a_logger_has_a_stopped_runs_last_row(tiny, spy):
    spy.signal_after(1)
    tiny("run", steps=9, log_every=5, logger=(logger := pl.loggers.CSVLogger("logs")))
    assert [row["step"] for row in rows(logger.log_dir)] == [row["step"] for row in rows("run")] != []


def test_a_logger_gets_the_settings_and_the_rows(tiny):
    tiny("run", steps=20, log_every=8, validation_size=64, logger=(logger := Recorder()))
    assert (logger.settings["batch_size"], logger.settings["lr"]) == (64, 0.01)
    unlogged = ("positions", "seconds")
    expected = [{key: row[key] for key in row if row[key] is not None and key not in unlogged} for row in rows("run")]
    assert logger.rows == [pytest.approx(row) for row in expected]


@pytest.mark.parametrize("keyword", ["callbacks", "logger"])
def test_other_objects_are_refused_before_anything_is_written(tiny, keyword):
    with pytest.raises(NnueError, match=f"{keyword} takes pytorch_lightning's"):
        tiny("run", steps=1, **{keyword: [print]})
    assert not Path("run").exists()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(stop, "_PATIENCE_SECONDS", -1e-9)


@pytest.mark.parametrize("cause", ["signal", "time"])
def test_a_stop_abandons_the_reading_of_a_large_validation_set(tiny, monkeypatch, impatient, capsys, cause):
    next_batch, held_out = PositionStream.__next__, []

    def signalling(stream):
        batch = next_batch(stream)
        if stream._held_out:
            held_out.append(batch)
            if cause == "signal" and len(held_out) == 3:
                signal.raise_signal(signal.SIGINT)
        return batch

    monkeypatch.setattr(PositionStream, "__next__", signalling)
    monkeypatch.setattr("nnue.progress.SECONDS_BETWEEN_LINES", 0)
    result = tiny("run", steps=9, validation_size=10**8, max_time="0.001s" if cause == "time" else None)
    assert (result.step, saved("run")["step"], result.validation_loss) == (1, 1, None)
    assert len(held_out) <= 3
    assert "reading validation data: " in capsys.readouterr().out


def test_a_stop_abandons_a_validation_and_reports_no_loss_for_it(tiny, monkeypatch, impatient):
    validation_step, steps = NnueModule.validation_step, []

    def signalling(module, *arguments):
        validation_step(module, *arguments)
        if module.done.steps:
            steps.append(signal.raise_signal(signal.SIGTERM))

    options = {"steps": 6, "validate_every": 3, "validation_size": 640, "optimizer_name": "rangerlite"}
    tiny("whole", **options)
    with monkeypatch.context() as patch:
        patch.setattr(NnueModule, "validation_step", signalling)
        assert tiny("parts", **options, callbacks=EarlyStopping("validation_loss")).step == 3
    assert len(steps) <= 2
    assert (rows("parts")[-1]["step"], rows("parts")[-1]["validation_loss"]) == (3, None)
    train(resume=True, out="parts")
    assert_same_state("whole", "parts")


@pytest.mark.parametrize("step", [0, 3])
def test_a_signal_ends_a_wait_for_training_data(tiny, spy, monkeypatch, impatient, step):
    next_batch = PositionStream.__next__

    def stalling(stream):
        while len(spy.steps) == 5 + step:
            signal.raise_signal(signal.SIGINT)
            stream.while_waiting()
        return next_batch(stream)

    tiny("whole", steps=5)
    with monkeypatch.context() as patch:
        patch.setattr(PositionStream, "__next__", stalling)
        assert tiny("parts", steps=5).step == step
    train(resume=True, out="parts")
    assert_same_state("whole", "parts")


def test_under_nohup_a_hangup_is_ignored(tiny, spy):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        spy.signal_after(1, signal.SIGHUP)
        assert tiny("run", steps=3).step == 3
    finally:
        signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("size", [64, 6400])
def test_validation_positions_that_repeat_get_a_notice(tiny, capsys, size):
    tiny("run", steps=1, validation_size=size)
    assert ("validation positions repeat" in capsys.readouterr().out) == (size == 6400)


@pytest.mark.gpu
def test_the_torch_back_end_uses_no_cupy_on_a_gpu(tiny, monkeypatch):
    monkeypatch.setattr("cuda_kernels.runtime.kernels.Kernels.launch", lambda *_, **__: pytest.fail("a kernel ran"))
    result = tiny("run", steps=2, validation_size=64, accelerator="cuda", backend="torch")
    assert next(result.network.parameters()).device == torch.device("cuda", 0)
