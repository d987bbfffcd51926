"""Nothing that goes wrong costs a run its last checkpoint."""

import errno
import gc
import io
import math
import signal
import sys
import threading
import weakref
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from data_loader.errors import DataError
from data_loader.io.paths import replacing
from data_loader.stream.stream import PositionStream
from nnue.errors import NnueError
from nnue.training import saving
from nnue.training.callbacks import checkpoints
from nnue.training.folder import RunFolder, new_folder
from nnue.training.train import train
from tests.runs import assert_same_state, finish, saved, start_python
from tests.steps import GPU

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def test_killed_at_twenty_random_moments_a_run_ends_as_if_left_alone(games):
    output = finish(start_python(Path(__file__).with_name("kill_runs.py"), games))
    kills, during_saves = map(int, output.split()[-2:])
    assert kills == 20
    assert during_saves >= 5
    assert_same_state("whole", "killed")
    assert not list(Path("killed").glob(".*.partial"))


@pytest.mark.parametrize("accelerator", DEVICES)
def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tiny, spy, monkeypatch, accelerator):
    monkeypatch.setattr(saving.Saver, "busy", False)  # so that every step is saved, however slow the disk is
    spy.after[5] = lambda learner: learner.weights()["transformer_bias.weight"].detach().fill_(math.nan)
    with pytest.raises(NnueError, match=r"NaN .* step [56]; .*last\.ckpt holds step [1-4];"):
        tiny("run", steps=50, save_minutes=1e-9, optimizer_name="adamw", accelerator=accelerator)
    assert all(weight.isfinite().all() for weight in saved("run")["weights"].values())
    assert len(spy.steps) <= 7
    assert train(resume=True, out="run", steps=8).step == 8


@pytest.mark.parametrize("save_minutes", [10, 1e-9], ids=["last save", "periodic save"])
def test_a_full_disk_is_a_clear_error_and_keeps_the_previous_checkpoint(tiny, monkeypatch, save_minutes):
    class Filling(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > 20_000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    @contextmanager
    def on_a_full_disk(path):
        with replacing(path):
            yield Filling()

    tiny("run", steps=2)
    before = {path.name for path in Path("run").iterdir()}
    monkeypatch.setattr(saving, "replacing", on_a_full_disk)
    with pytest.raises(NnueError, match=r"last\.ckpt: .*the disk is full; the previous checkpoint is intact"):
        train(resume=True, out="run", steps=6, save_minutes=save_minutes)
    assert saved("run")["step"] == 2
    assert {path.name for path in Path("run").iterdir()} == before


@pytest.mark.parametrize("device", DEVICES)
def test_a_background_save_holds_the_values_from_when_it_began(device):
    weight, written, saver = torch.zeros(1 << 20, device=device), [], saving.Saver()
    weight += 1
    saver.start(written.append, {"a": weight, "b": [weight]}, weight.device)
    weight += 1
    saver.wait()
    saver.close()
    assert (written[0]["a"] == 1).all()
    assert written[0]["a"] is written[0]["b"][0]


@pytest.fixture
def slow_first_save(spy, monkeypatch):
    """The first checkpoint is written only once the run has taken 6 steps. If `error` is set, it fails then."""
    write, went_on, first = checkpoints.write_checkpoint, threading.Event(), SimpleNamespace(error=None)

    def slowly(state, *arguments, **keywords):
        assert went_on.wait(30), "the run waited for the disk"
        if first.error and state["step"] == 4:
            raise first.error
        write(state, *arguments, **keywords)

    spy.after[6] = lambda _: went_on.set()
    monkeypatch.setattr(checkpoints, "write_checkpoint", slowly)
    return first


@pytest.mark.parametrize("accelerator", DEVICES)
def test_a_snapshot_does_not_make_the_run_wait_for_its_steps_checkpoint(tiny, slow_first_save, accelerator):
    options = {"epoch_size": 256, "network_save_period": 1, "accelerator": accelerator, "deterministic": True}
    options |= {"schedule": "step"}
    last = tiny("run", steps=7, **options).net.read_bytes()
    (snapshot,) = Path("run/nets").iterdir()
    assert snapshot.read_bytes() == tiny("short", steps=4, **options).net.read_bytes() != last


def test_no_snapshot_follows_a_checkpoint_that_failed(tiny, slow_first_save):
    slow_first_save.error = NnueError("the disk is full")
    with pytest.raises(NnueError, match="the disk is full"):
        tiny("run", steps=7, epoch_size=256, network_save_period=1)
    assert not list(Path("run/nets").iterdir())


def test_a_save_frees_its_copy_without_the_garbage_collector():
    copies, saver = [], saving.Saver()
    gc.disable()
    try:
        saver.start(lambda copy: copies.append(weakref.ref(copy["a"])), {"a": torch.zeros(8)}, torch.device("cpu"))
        saver.close()
        assert [copy() for copy in copies] == [None]
    finally:
        gc.enable()


@pytest.mark.gpu
def test_saves_reuse_their_pinned_memory():
    saver, seen = saving.Saver(), []
    for values in ([1, 2], [3], [4, 5]):
        tensors = [torch.full((1 << 20,), value, device="cuda") for value in values]
        saver.start(lambda copies: seen.append({one.data_ptr(): int(one[-1]) for one in copies}), tensors, GPU)
        torch.cuda._sleep(10**8)
    saver.close()
    assert [list(one.values()) for one in seen] == [[1, 2], [3], [4, 5]]
    assert seen[0].keys() == seen[2].keys() > seen[1].keys()


def test_bad_data_in_mid_run_is_reported_after_a_save(tiny, spy, monkeypatch):
    def fail(_):
        raise DataError("some.binpack: corrupt at offset 9")

    tiny("whole", steps=5)
    with monkeypatch.context() as patch:
        spy.after[8] = lambda _: patch.setattr(PositionStream, "__next__", fail)
        with pytest.raises(DataError, match="offset 9"):
            tiny("parts", steps=5)
    assert saved("parts")["step"] == 3
    train(resume=True, out="parts")
    assert_same_state("whole", "parts")


def test_a_new_run_never_overwrites_an_old_one_or_a_stray_net(tiny):
    tiny("run", steps=1)
    with pytest.raises(NnueError, match=r"already holds a run.*--resume"):
        tiny("run", steps=2)
    assert saved("run")["step"] == 1
    Path("other").mkdir()
    Path("other/net.bin").write_text("precious")
    for resume in (False, True):
        with pytest.raises(NnueError, match="already holds"):
            tiny("other", steps=1, resume=resume)
    assert Path("other/net.bin").read_text() == "precious"


def test_two_runs_cannot_share_a_folder(tiny):
    with RunFolder(Path("run")).held(resume=False, notice=print), pytest.raises(NnueError, match="another process"):
        tiny("run", steps=1, resume=True)
    assert tiny("run", steps=1).step == 1


def test_a_run_that_could_not_start_leaves_its_folder_free(tiny):
    with pytest.raises(DataError, match="filters"):
        tiny("run", steps=1, early_fen_skipping=5000, validation_size=64)
    assert not Path("run").exists()
    assert tiny("run", steps=1).step == 1


def test_runs_that_start_together_take_different_folders(tiny):
    with new_folder("screlu --l1 16").held(resume=False, notice=print):
        assert tiny(None, steps=0).folder.name == "screlu-l1-16-2"


def test_a_run_is_saved_when_ctrl_c_also_ends_the_reader_of_its_output(tiny, spy, monkeypatch):
    class Closed(io.StringIO):
        def write(self, _):
            raise BrokenPipeError

    spy.after[10] = lambda _: (monkeypatch.setattr(sys, "stdout", Closed()), signal.raise_signal(signal.SIGINT))
    assert tiny("run", steps=50, validation_size=64).step == saved("run")["step"] == 10


def test_a_card_that_others_have_filled_is_a_clear_error(tiny, monkeypatch):
    def full(*_):
        raise torch.AcceleratorError("CUDA error: out of memory")

    monkeypatch.setattr("pytorch_lightning.Trainer.fit", full)
    with pytest.raises(NnueError, match="another process holds it"):
        tiny("run", steps=1)
