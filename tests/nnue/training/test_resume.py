import os
import shutil
import signal
from pathlib import Path

import pytest
import torch

from data_loader.errors import DataError
from nnue.errors import NnueError
from nnue.training.train import train
from tests.runs import ROOT, assert_same_state, rows, saved

DEVICES = [{}, pytest.param({"accelerator": "cuda", "deterministic": True}, marks=pytest.mark.gpu, id="gpu")]
EVERYTHING = {
    "schedule": "one-cycle",
    "start_lambda": 0.9,
    "end_lambda": 0.5,
    "jitter_lambda_sample": 0.05,
    "jitter_lambda_batch": 0.05,
    "jitter_decay_lambda_batch": 0.9,
    "fake_quant_warmup_steps": 3,
    "epoch_size": 128,
    "swa_start_epoch": 1,
    "validation_size": 64,
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optimizer", ["adamw", "rangerlite"])
def test_n_steps_equal_k_steps_a_resume_and_the_rest(tiny, spy, optimizer, device):
    options = EVERYTHING | device | {"optimizer_name": optimizer, "steps": 16}
    whole = tiny("whole", **options)
    spy.signal_after(7)
    assert tiny("parts", **options).step == 7
    parts = train(resume=True, out="parts")
    assert_same_state("whole", "parts")
    assert parts.net.read_bytes() == whole.net.read_bytes()
    for column in ("step", "positions", "loss", "lr", "lambda", "validation_loss"):
        assert [row[column] for row in rows("parts")] == [row[column] for row in rows("whole")]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("first", "last"), [("adamw", "rangerlite"), ("rangerlite", "adamw")])
def test_a_run_in_stages_may_stop_before_at_and_after_their_boundaries(files, spy, first, last, device):
    Path("stages.toml").write_text(f"""
        arch = "screlu"
        l1 = 16
        data = "{files[0]}"
        batch-size = 64
        optimizer-name = "{first}"
        steps = 4
        validation-size = 0
        loader-memory = 16
        [[stages]]
        [[stages]]
        batch-size = 32
        [[stages]]
        data = "{files[1]}"
        loss = "stockfish"
        schedule = "linear"
        optimizer-name = "{last}"
    """)
    options = {"recipe": "stages.toml", "accelerator": "cpu"} | device
    train(out="whole", **options)
    assert [len(step.positions) for step in spy.steps] == [64] * 4 + [32] * 4 + [64] * 4
    for stop, reached in ((3, 3), (1, 4), (4, 8), (1, 9), (3, 12)):
        spy.signal_after(stop)
        assert train(out="parts", resume=True, **options).step == reached
    assert_same_state("whole", "parts")
    assert saved("parts")["positions"] == 640


def test_a_stage_on_the_same_data_goes_on_through_it(tiny, spy):
    tiny("one", steps=6)
    Path("two.toml").write_text("steps = 3\n[[stages]]\n[[stages]]\nlambda = 0.5")
    tiny("two", recipe="two.toml")
    assert all(torch.equal(a.positions, b.positions) for a, b in zip(spy.steps[:6], spy.steps[6:], strict=True))


def test_a_head_with_dropout_resumes_exactly_and_only_from_python(tiny, spy):
    class Head(torch.nn.Module):
        def __init__(self):
            super().__init__()
            torch.manual_seed(0)
            self.layers = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(32, 1))

        def forward(self, activations, buckets):
            return self.layers(activations)[:, 0]

    tiny("whole", steps=6, head=Head())
    spy.signal_after(2)
    tiny("parts", steps=6, head=Head())
    with pytest.raises(NnueError, match="given head from Python"):
        train(resume=True, out="parts")
    train(resume=True, out="parts", head=Head())
    assert_same_state("whole", "parts")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_and_says_how_to_carry_on(tiny, spy, capsys, number):
    before = signal.getsignal(number)
    spy.signal_after(2, number)
    assert tiny("run", steps=50).net.exists()
    assert saved("run")["step"] == 2
    assert "nnue train --resume --out run" in capsys.readouterr().out
    assert signal.getsignal(number) is before


@pytest.mark.parametrize("validation_size", [0, 64])
def test_the_time_limit_and_periodic_saves_work_with_and_without_validation(tiny, spy, validation_size):
    assert tiny("limited", steps=10**6, max_time="0.001s", validation_size=validation_size).step == 1
    assert saved("limited")["step"] == 1
    spy.after[len(spy.steps) + 4] = lambda _: 1 / 0
    with pytest.raises(ZeroDivisionError):
        tiny("crashed", steps=9, save_minutes=1e-9, validation_size=validation_size)
    assert 1 <= saved("crashed")["step"] <= 3


def test_a_resume_takes_the_latest_run_drops_lost_rows_and_reports_changed_flags(tiny, capsys):
    folder = tiny(None, steps=2).folder
    os.utime(folder / "settings.toml", (0, 0))
    folder = tiny(None, steps=3).folder
    assert folder.name.endswith("-2")
    with open(folder / "metrics.csv", "a") as file:
        file.write("4,256,9,0.5,,0.1,1,100\n5,32")
    assert train(resume=True, steps=5).folder == folder
    assert [row["step"] for row in rows(folder)] == [1, 2, 3, 4, 5]
    assert rows(folder)[3]["loss"] != 0.5
    assert "changes the stored run: --steps\n" in capsys.readouterr().out


def test_resuming_a_finished_run_only_exports_it(tiny, spy):
    net = tiny("run", steps=2).net
    content = net.read_bytes()
    net.unlink()
    train(resume=True, out="run")
    assert (len(spy.steps), net.read_bytes()) == (2, content)


def test_a_checkpoint_can_be_carried_on_in_a_new_folder(tiny):
    tiny("whole", steps=5)
    tiny("start", steps=2)
    shutil.copy("start/last.ckpt", "copy.ckpt")
    train(resume_from_checkpoint="copy.ckpt", out="branch", steps=5)
    assert_same_state("whole", "branch")


def test_a_run_resumes_after_its_data_has_moved(tiny, games):
    tiny("whole", steps=4)
    tiny("parts", steps=2)
    train(shutil.copy(games, "."), resume=True, out="parts", steps=4)
    assert_same_state("whole", "parts")


def test_other_data_is_reported_on_resume(tiny, files, capsys):
    tiny("run", steps=2)
    assert train(files[1], resume=True, out="run", steps=3).step == 3
    assert "order starts anew" in capsys.readouterr().out


def test_what_cannot_be_resumed_is_refused(tiny):
    tiny("run", steps=3)
    for options, message in (
        ({"out": "nowhere"}, "no run to resume"),
        ({}, "no run under runs/"),
        ({"out": "run", "l1": 32}, "cannot change the architecture"),
        ({"out": "run", "steps": 2}, "already at step 3"),
    ):
        with pytest.raises(NnueError, match=message):
            train(resume=True, **options)
    path = Path("run/last.ckpt")
    content = path.read_bytes()
    torch.save({"nnue": saved("run") | {"format": 2}}, path)
    with pytest.raises(NnueError, match="format 2"):
        train(resume=True, out="run")
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(NnueError, match=r"last\.ckpt: damaged"):
        train(resume=True, out="run")


def test_a_stored_run_of_format_1_still_resumes():
    """Never remake these files: they stand for the runs that users have on their disks."""
    stored = ROOT / "tests/data/run-format-1"
    shutil.copytree(stored, "run")
    shutil.copy(ROOT / "tests/data/edge-cases.binpack", ".")
    assert train(resume=True, out="run").net.read_bytes() == (stored / "net.bin").read_bytes()
    train(resume=True, out="run", steps=12)
    uninterrupted = [0.0333627, 0.0312712, 0.0284308, 0.0305368, 0.0439221]
    assert [row["loss"] for row in rows("run")[7:]] == pytest.approx(uninterrupted, rel=1e-3)
    assert saved("run")["average"]["count"] == 5


@pytest.mark.parametrize(
    "way",
    [
        {"resume": True, "out": "a"},
        {"resume_from_checkpoint": "a/last.ckpt", "out": "b"},
        {"resume_from_checkpoint": "a/../a/last.ckpt", "out": "a"},
    ],
)
def test_epochs_are_a_running_total_when_the_batch_size_changes(tiny, spy, way):
    tiny("a", batch_size=32, epoch_size=64, max_epochs=3, gamma=0.5, network_save_period=4)
    spy.signal_after(1)
    command = way | {"batch_size": 16, "max_epochs": 4}
    assert train(**command).step == 7
    out = way["out"]
    assert train(**command | {"resume_from_checkpoint": f"{out}/last.ckpt"}).step == 10
    assert [(len(step.positions), step.lr) for step in spy.steps[5:]] == [(32, 0.01 / 4)] + [(16, 0.01 / 8)] * 4
    assert saved(out)["positions"] == 4 * 64 and Path(out, "nets/epoch-4.bin").exists()


def test_only_its_last_checkpoint_lets_a_run_into_a_used_folder(tiny):
    tiny("a", steps=2)
    shutil.copy("a/last.ckpt", "a/copy.ckpt")
    with pytest.raises(NnueError, match="already holds a run"):
        train(resume_from_checkpoint="a/copy.ckpt", out="a")


@pytest.mark.parametrize(
    "way",
    [{"resume": True, "out": "old"}, {"resume_from_checkpoint": "old/last.ckpt"}, {"recipe": "old/settings.toml"}],
)
def test_a_run_stored_without_a_rate_for_pawn_pairs_keeps_that_of_threats(tiny, way):
    options = {"features": "PP_3Wide+Chess768", "threat_lr_mult": 0.5, "pair_lr_mult": 0.5}
    tiny("whole", steps=4, **options)
    tiny("old", steps=2, **options)
    text = saved("old")["settings"].replace("pair-lr-mult = 0.5\n", "")
    assert "pair-lr-mult" not in text
    Path("old/settings.toml").write_text(text)
    torch.save({"nnue": saved("old") | {"settings": text}}, "old/last.ckpt")
    assert_same_state("whole", train(**way, steps=4, threat_lr_mult=0.5).folder)


def test_a_run_stored_when_k32h3_varied_sf19_keeps_that_shape(tiny):
    tiny("old", steps=0, arch="sf19", features="K32H3")
    text = saved("old")["settings"].replace("pair-lr-mult = 1.0\n", "").replace('arch = "sf19"\n', "")
    assert "pair-lr-mult" not in text and "sf19" not in text
    Path("old/settings.toml").write_text(text)
    for way in ({"resume": True, "out": "old", "features": "K32H3"}, {"recipe": "old/settings.toml"}):
        assert train(**way).network.architecture.name.startswith("sf19 ")


@pytest.mark.parametrize(("data", "message"), [("runs/a", "pass --resume --out runs/a"), ("dta", "dta: no such file")])
def test_a_slip_in_a_resume_leaves_a_finished_runs_settings_alone(tiny, data, message):
    tiny("runs/a", steps=1)
    tiny("runs/b", steps=1)
    stored = Path("runs/b/settings.toml").read_text()
    with pytest.raises((NnueError, DataError), match=message):
        train(data, resume=True)
    assert Path("runs/b/settings.toml").read_text() == stored
