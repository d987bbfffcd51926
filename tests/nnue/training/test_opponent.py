"""`--opponent`: matches during a run."""

import json
import math
import signal
from pathlib import Path

import pytest
import torch

import nnue
from nnue.cli.main import main
from nnue.engine.openings import read_book
from nnue.engine.settings import OpeningSettings
from nnue.errors import NnueError
from nnue.play.arena import Arena
from nnue.plots.losses import ELO, plot_losses
from nnue.quantised.net import Net
from nnue.training.logs import COLUMNS
from tests.players import small_net
from tests.runs import assert_same_state, rows

QUICK = {"opponent": "old.safetensors", "match_games": 2, "match_nodes": 1}


@pytest.fixture(autouse=True)
def _with_an_opponent(in_own_folder):
    nnue.write_net(small_net(), "old.safetensors")


@pytest.fixture
def _with_short_games(monkeypatch):
    """Rxd8 mates, and any other move draws by the fifty-move rule. A search of one node goes by the evaluation."""
    Path("book.epd").write_text("3q2k1/5ppp/8/8/8/8/8/3R2K1 w - - 99 90\n")
    book = OpeningSettings(Path("book.epd"))
    monkeypatch.setattr("nnue.training.callbacks.matches.read_book", lambda _: read_book(book))


def elo_by_step(folder):
    return {row["step"]: row["elo"] for row in rows(folder) if row["elo"] is not None}


def by_command(net, capsys, games, nodes, accelerator, *flags):
    capsys.readouterr()
    limits = ["--games", str(games), "--nodes", str(nodes), "--accelerator", accelerator, *flags]
    assert main(["match", str(net), "old.safetensors", "--engine", "builtin", "--json", *limits]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.usefixtures("_with_short_games")
def test_matches_are_logged_and_leave_the_training_as_it_is(tiny, capsys):
    options = {"steps": 5, "log_every": 2, "validation_size": 64, "lr": 1e-4, "init": "loser.safetensors"}
    options |= {"activation": "crelu"}
    net = small_net()
    loser = Net(net.architecture, net.tensors | {"dense1_weight": -net.tensors["dense1_weight"]})
    nnue.write_net(loser, "loser.safetensors")
    tiny("plain", **options)
    result = tiny("run", **options, **QUICK, match_every=3)
    shown = capsys.readouterr().out
    assert_same_state("plain", "run")
    assert list(rows("plain")[0]) == COLUMNS
    assert [row["step"] for row in rows("run")] == [0, 2, 3, 4, 5] and list(elo_by_step("run")) == [3, 5]
    last = rows("run")[-1]
    report = by_command(result.net, capsys, 2, 1, "cpu", "--book", "book.epd")
    assert last["elo"] == pytest.approx(report["elo"], abs=0.01) and last["elo"] < 0
    assert last["elo_low"] < last["elo"] < last["elo_high"]
    assert f"validation loss {last['validation_loss']:.6f}  Elo {last['elo']:+.0f} (95%: " in shown


@pytest.mark.usefixtures("_with_short_games")
def test_a_resume_may_add_an_opponent_and_drop_it(tiny):
    tiny("run", steps=1)
    nnue.train(resume=True, out="run", steps=2, **QUICK)
    nnue.train(resume=True, out="run", steps=3, **dict.fromkeys(QUICK))
    assert [row["step"] for row in rows("run")] == [1, 2, 3] and list(elo_by_step("run")) == [2]
    assert {line.count(",") for line in Path("run/metrics.csv").read_text().splitlines()} == {len(COLUMNS) + 2}


def test_a_stop_drops_the_match_and_saves_the_run(tiny, monkeypatch):
    monkeypatch.setattr("nnue.training.callbacks.stop._PATIENCE_SECONDS", -1)
    monkeypatch.setattr(Arena, "fit_batch", lambda _: signal.raise_signal(signal.SIGTERM))
    assert tiny("run", steps=9, **QUICK | {"match_nodes": 10**5}, match_every=2).step == 2
    assert rows("run")[-1]["step"] == 2 and not elo_by_step("run")


def test_the_plot_has_a_panel_for_elo_without_clean_sweeps():
    lines = ["step,positions,loss,validation_loss,elo,elo_low,elo_high", "1,10,0.3,,-inf,-inf,-inf"]
    Path("a.csv").write_text("\n".join([*lines, "2,20,0.2,,-300,-inf,-90", "3,30,0.2,,,,", "4,40,0.1,,5,-20,30\n"]))
    Path("b.csv").write_text("\n".join([*lines, ""]))
    axes = plot_losses([Path("a.csv"), Path("b.csv")]).axes[-1]
    assert axes.get_ylabel() == ELO and [line.get_xydata().tolist() for line in axes.lines] == [[[20, -300], [40, 5]]]
    assert all(map(math.isfinite, axes.get_ylim())) and len(plot_losses([Path("b.csv")]).axes) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"match_games": 8}, "--match-games needs --opponent"),
        (QUICK | {"match_games": 7}, "--match-games must be even"),
        (QUICK | {"match_nodes": 10**7}, "--match-nodes must be"),
        ({"opponent": "gone.nnue"}, "gone.nnue"),
        ({"opponent": __file__}, "test_opponent.py: "),
        (QUICK | {"head": torch.nn.Bilinear(32, 1, 1)}, "cannot play a net with your own head"),
    ],
)
def test_what_cannot_play_is_refused_before_the_run_starts(tiny, options, message):
    with pytest.raises((NnueError, OSError), match=message):
        tiny("run", steps=1, **options)
    assert not Path("run").exists()


@pytest.mark.parametrize("role", ["opponent", "teacher"])
def test_a_stored_net_with_whole_board_inputs_is_refused_before_the_run_starts(tiny, role):
    architecture = small_net().architecture.with_features(nnue.board_features("Pawns", lambda board: board.pawns))
    tiny("own", steps=0, arch=architecture, l1=None)
    with pytest.raises(NnueError, match=r"last\.ckpt: it needs your own function for its inputs"):
        tiny("run", steps=1, **{role: "own/last.ckpt"})
    assert not Path("run").exists()


@pytest.mark.gpu
def test_a_match_on_a_gpu_is_that_of_the_command(tiny, capsys):
    options = {"steps": 40, "init": "old.safetensors", "activation": "crelu", "accelerator": "cuda"}
    tiny("plain", **options, deterministic=True)
    result = tiny("run", **options, deterministic=True, opponent="old.safetensors", match_every=15, match_nodes=10)
    assert_same_state("plain", "run")
    assert list(elo_by_step("run")) == [15, 30, 40]
    assert elo_by_step("run")[40] == pytest.approx(by_command(result.net, capsys, 4096, 10, "cuda")["elo"], abs=0.01)
