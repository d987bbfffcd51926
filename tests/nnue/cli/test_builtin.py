"""`nnue data generate` and `nnue match` with `--engine builtin`."""

import json
import signal
from pathlib import Path

import chess.pgn
import numpy as np
import pytest

import nnue
from data_loader.position.fen import to_board
from nnue.cli.main import main
from nnue.play.arena import Arena
from nnue.play.games import Games
from nnue.quantised.evaluator import evaluate
from nnue.quantised.net import Net
from tests.games import all_records
from tests.players import small_net, stockfish_net

BOOK = "4k3/pp6/8/8/8/8/PP4RR/4K3 w - - 0 1\n4k3/p5r1/8/8/8/8/P6R/4K3 b - - 88 70\n"
SMALL = ["--arch", "screlu", "--activation", "crelu"]


@pytest.fixture(autouse=True)
def _in_a_folder_of_nets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = small_net()
    nnue.write_net(net, "small.bin")
    nnue.write_net(Net(net.architecture, net.tensors | {"dense1_weight": -net.tensors["dense1_weight"]}), "loser.bin")
    (tmp_path / "book.epd").write_text(BOOK)


def generate(target, *flags):
    usual = ["--engine", "builtin", "--net", "small.bin", *SMALL, "--nodes", "10", "--accelerator", "cpu"]
    return main(["data", "generate", target, *usual, "--book", "book.epd", "--opening-limit", "9999", *flags])


def match(*words):
    return main(["match", *words, "--engine", "builtin", "--nodes", "8", "--accelerator", "cpu", "--book", "book.epd"])


def test_generated_data_depends_on_the_seed_and_not_on_the_workers(tmp_path):
    for name, flags in {"a": [], "b": ["--num-workers", "2"], "c": ["--seed", "1"]}.items():
        assert generate(f"{name}.binpack", "--positions", "120", "--random-plies", "2", *flags) == 0
    first, second, third = ((tmp_path / f"{name}.binpack").read_bytes() for name in "abc")
    assert first == second != third
    records = all_records("a.binpack")
    assert len(records) == 120 and all(to_board(record).is_valid() for record in records)
    won = records[(abs(records["score"]) > 40) & (records["result"] != 0)]  # so short a search may draw a rook ahead
    assert len(won) > 5 and (np.sign(won["score"]) == won["result"]).all()
    assert np.median(won["score"] / evaluate(small_net(), won).value) == pytest.approx(1, abs=0.2)  # the net's units


def test_scores_take_the_units_that_are_asked_for():
    for pawn in (100, 300):
        assert generate(f"{pawn}.binpack", "--positions", "8", "--units-per-pawn", str(pawn)) == 0
    scores = all_records("300.binpack")["score"]
    assert abs(scores).max() > 1000 and abs(scores - 3 * all_records("100.binpack")["score"]).max() <= 2


def test_ctrl_c_keeps_the_finished_games(monkeypatch, capsys):
    def collect(arena, collect=Arena.collect):
        if len((ended := collect(arena)).games):
            signal.raise_signal(signal.SIGINT)
        return ended

    monkeypatch.setattr(Arena, "collect", collect)
    assert generate("a.binpack", "--num-workers", "8") == 130
    assert f"Stopped early. Wrote {len(all_records('a.binpack'))} positions" in capsys.readouterr().out


def test_ctrl_c_before_any_game_has_ended_says_so(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(Arena, "fit_batch", lambda _: signal.raise_signal(signal.SIGINT))
    monkeypatch.setattr(Arena, "run", lambda _: None)
    assert generate("a.binpack") == 130
    assert "a.binpack is not written" in capsys.readouterr().err and not (tmp_path / "a.binpack").exists()


@pytest.mark.parametrize(("running", "counted", "written"), [({5}, 4, 10), ({2, 3, 8}, 2, 8), ({0}, 0, 10)])
def test_a_stopped_match_keeps_all_pairs_and_counts_those_in_order(running, counted, written, monkeypatch, capsys):
    def in_order(games, wanted, stop, in_order=Games.in_order):
        played = list(in_order(games, wanted, stop))
        signal.raise_signal(signal.SIGINT)
        return (game for game in played if game.number not in running)

    monkeypatch.setattr(Games, "in_order", in_order)
    assert match("small.bin", "loser.bin", *SMALL, "--games", "12", "--json", "--pgn", "games.pgn") == 130
    out, err = capsys.readouterr()
    assert (json.loads(out)["games"] if out else 0) == counted
    assert Path("games.pgn").read_text().count("[Result ") == written
    assert f"{written - counted} games ended ahead of earlier ones" in err


def test_an_opponent_that_cannot_be_read_is_told_its_own_flag(capsys):
    nnue.write_net(stockfish_net(), "good.nnue")
    Path("odd.bin").write_bytes(bytes(range(256)) * 999)
    assert match("good.nnue", "odd.bin") == 2
    assert "--opponent-arch" in (message := capsys.readouterr().err.splitlines()[-1]) and " --arch" not in message


def test_a_match_of_two_architectures_gives_json_and_pgn(tmp_path, capsys):
    nnue.write_net(stockfish_net(), "good.nnue")
    nnue.write_net(nnue.read_net("loser.bin", small_net().architecture), "loser.safetensors")
    assert match("good.nnue", "loser.safetensors", "--games", "4", "--json", "--pgn", "games.pgn") == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["engine"], report["games"], sum(report["pairs"])) == ("builtin", 4, 2)
    with open("games.pgn") as file:
        games = list(iter(lambda: chess.pgn.read_game(file), None))
    assert [game.headers["White"] for game in games] == ["good.nnue", "loser.safetensors"] * 2
    assert not any(game.errors for game in games) and games[0].board() == games[1].board() != games[2].board()
    wins = sum(game.headers["Result"] == ("0-1" if i % 2 else "1-0") for i, game in enumerate(games))
    assert wins == report["wins"] > report["losses"]


def test_a_net_scores_exactly_half_against_itself_until_the_sprt_ends(capsys):
    assert match("small.bin", "small.bin", *SMALL, "--games", "40", "--sprt", "0", "200", "--json") == 0
    report = json.loads(capsys.readouterr().out)
    assert report["sprt"]["accepted"] == "H0" and report["pairs"][2] == report["games"] / 2 < 20


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("data generate a.bin --engine builtin", "needs --net"),
        ("data generate a.bin --net small.bin", "--net needs --engine builtin"),
        ("data generate a.bin --arch screlu", "--arch needs --engine builtin"),
        (
            "data generate a.bin --engine builtin --net small.bin --depth 31",
            "at most 30, not 31",
        ),
        ("data generate a.bin --engine builtin --net small.bin --option Hash=1", "--option is for UCI engines"),
        ("data generate a.bin --engine builtin --net book.epd", "book.epd: "),
        ("data generate small.bin --engine builtin --net small.bin", "is also an input"),
        ("data relabel small.bin a.bin --engine builtin", "the built-in search does not"),
        ("match small.bin --engine builtin", "name two nets"),
        ("match small.bin loser.bin --engine builtin --nodes 1000001", "--nodes must be at least 1 and at most"),
        ("match small.bin loser.bin --engine builtin --tc 1+0.1", "--tc is for UCI engines"),
        ("match small.bin loser.bin --engine builtin --move-time 5", "--move-time is for UCI engines"),
        ("match small.bin loser.bin --engine builtin --opponent-arch sf19", "loser.bin: "),
        ("match small.bin loser.bin --opponent-engine builtin", "cannot play a UCI engine"),
        ("match small.bin gone.bin --engine builtin", "gone.bin: No such file"),
    ],
)
def test_what_cannot_be_played_gets_one_message(words, message, capsys, tmp_path):
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "a.bin").exists()
