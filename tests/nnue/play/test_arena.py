"""Games are a function of the nets, the rules and the book: not of the device, the pace or the slots."""

import hashlib

import pytest
import torch

from nnue.engine.openings import Book
from nnue.play import arena
from nnue.play.arena import Arena, Pace, Rules
from nnue.play.evaluator import Evaluator
from nnue.play.games import Games, midgame_book
from nnue.play.limits import Limits
from tests.emulator import emulated_kernels
from tests.players import Counter, as_plain, play, small_net, stockfish_net
from tests.steps import CPU, GPU

BOOK = Book(
    [
        "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1",
        "1r2k1r1/pp4pp/8/2pP4/8/8/PP4PP/1R2K1R1 w GBgb c6 0 9",
        "8/5pk1/3r2p1/7p/1R5P/5PP1/5K2/8 w - - 70 40",
        "8/P5k1/8/8/8/8/1K5p/8 b - - 0 60",
    ],
    plies=3,
)
DIGEST = "641d3f0fb20234ea"  # of the twin's games in `digest`; it changes with any change to the search


def digest(games):
    return hashlib.sha256(repr(as_plain(games[:6])).encode()).hexdigest()[:16]


def two_nets(device, count, **options):
    evaluators = [Evaluator(net, device) for net in (stockfish_net(), small_net())]
    return play(evaluators, Rules(Limits.of(nodes=30), seed=1), count, BOOK, **options)


def test_the_emulated_kernel_searches_as_the_twin_does():
    """Round for round, down to each entry of the tables."""
    book, arenas = Book(BOOK.fens + midgame_book(60).fens, 1), []
    with emulated_kernels():
        for evaluator in (Counter(), Counter(uses_kernels=True)):
            arenas.append(Arena([evaluator], Rules(Limits.of(nodes=1200), seed=5), 64, Pace(1, 3, rounds=3000)))
            Games(arenas[-1], book).begin(64)
            arenas[-1].run()
    twin, kernel = arenas
    assert twin.of_running("plies").sum() > 200 and twin.of_running("reached").max() >= 9
    for field in ("phase", "plies", "nodes", "evaluations", "move", "score"):
        assert twin.of_running(field).tolist() == kernel.of_running(field).tolist()
    for name in ("memories", "tables", "transcripts"):
        assert torch.equal(twin._slots[name], kernel._slots[name])


def test_a_match_is_the_same_with_reused_slots_and_requests_that_must_wait(monkeypatch):
    monkeypatch.setattr(arena, "SMALLEST_BATCH", 1)
    rules = Rules(Limits.of(nodes=12), seed=-2)
    games = as_plain(play([Counter(), Counter(600)], rules, 10, BOOK))
    with emulated_kernels():
        evaluators = [Counter(uses_kernels=True), Counter(600)]
        assert as_plain(play(evaluators, rules, 10, BOOK, slots=8, pace=Pace(2, 2, 8))) == games
    assert [game[1] for game in games[::2]] == [game[1] for game in games[1::2]]
    assert len({game[1] for game in games}) == 5


def test_the_twins_games_are_those_that_a_gpu_is_held_to():
    assert digest(two_nets(CPU, 6, slots=5)) == DIGEST


@pytest.mark.gpu
def test_the_kernel_plays_as_the_twin_does():
    """So many games that batches are cut short, and graphs are made anew."""
    games = two_nets(GPU, 12000)
    assert digest(games) == DIGEST
    assert as_plain(two_nets(GPU, 1000, slots=900, pace=Pace(1, 8, 16))) == as_plain(games[:1000])
