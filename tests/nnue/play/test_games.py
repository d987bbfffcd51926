"""The games follow the rules, as python-chess and the referee of UCI games know them, and the search finds things."""

import threading

import chess
import pytest

from data_loader.position.board import CASTLING, PROMOTION
from data_loader.position.fen import to_board
from nnue.engine.game import _Referee
from nnue.engine.openings import Book
from nnue.engine.settings import GenerateSettings, SearchSettings
from nnue.engine.uci import Score
from nnue.play import state
from nnue.play.arena import Arena, Pace, Rules
from nnue.play.games import Games
from nnue.play.generate import generate, records_of
from nnue.play.limits import Limits
from nnue.play.match import game_of
from tests.players import Counter, as_plain, play

ENDINGS = {
    "7k/8/5K2/8/8/8/8/R7 w - - 0 1": (1, "checkmate", 3),
    "7k/8/5K2/8/8/8/8/R7 w - - 98 90": (0, "fifty-move rule", 2),
    "6k1/8/6K1/8/8/8/8/R7 w - - 99 90": (1, "checkmate", 1),  # which comes before the fifty moves
    "k7/8/8/8/8/8/1r6/K7 w - - 0 1": (0, "insufficient material", 1),
    "k7/P7/1r6/K7/8/8/8/8 w - - 0 1": (0, "stalemate", 1),
    "6k1/6p1/8/7Q/8/8/rrq5/7K w - - 0 1": (0, "threefold repetition", 8),  # a perpetual check saves White
}


def replay(played, adjudicate):
    """The referee, told the same scores, must end the game at the same ply and in the same way."""
    game, records = game_of(played), records_of(played)
    board = game.start.copy()
    referee, verdicts = _Referee(board, adjudicate), []
    for move, score, record in zip(game.moves, game.scores, records, strict=True):
        assert to_board(record).fen() == board.fen()
        assert record["result"] == (game.result if board.turn else -game.result)
        assert move in set(board.legal_moves)
        board.push(move)
        size = abs(int(record["score"]))  # whole centipawns would blur the two thresholds
        centipawns = 600 if size >= state.WIN_SCORE else 8 if size <= state.DRAW_SCORE else 100
        verdicts.append(referee.judge(score if score.mate else Score(centipawns * (1 if score.value > 0 else -1))))
    assert verdicts == [(0, "")] * (len(verdicts) - 1) + [(game.result, game.ending)]
    return game.ending


def test_each_ending_is_reached_and_named():
    games = play([Counter()], Rules(Limits.of(nodes=1500), adjudicate=False), len(ENDINGS), Book(list(ENDINGS), 0))
    assert [(game.result, replay(game, False), len(game.plies)) for game in games] == list(ENDINGS.values())
    assert [(score.value, score.mate) for score in game_of(games[0]).scores] == [(2, True), (-1, True), (1, True)]
    assert records_of(games[0], factor=0.5)["score"].tolist() == [31997, -31998, 31999]


@pytest.mark.parametrize("adjudicate", [True, False])
def test_games_replay_legally_with_the_referees_results(adjudicate):
    fens = [chess.Board.from_chess960_pos(number).fen() for number in range(518, 0, -70)]
    fens += [
        "r3k2r/pppppppp/8/8/8/8/PPPPPPPP/R3K2R w KQkq - 0 1",
        "1r2k1r1/pppppppp/8/8/8/8/PPPPPPPP/1R2K1R1 w GBgb - 0 1",
    ] * 2
    games = play([Counter()], Rules(Limits.of(nodes=16), adjudicate=adjudicate), len(fens), Book(fens, 4))
    endings = {replay(game, adjudicate) for game in games}
    assert ("adjudication" if adjudicate else "checkmate") in endings
    assert {PROMOTION, CASTLING} <= {move >> 14 & 3 for game in games for move in game.plies[:, 0].tolist()}


def test_limits_bound_a_search():
    book = Book(["r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1"], 0)
    crowded = Book(["k7/8/qqqqqqq1/8/8/1QQQQQQQ/8/7K w - - 0 1"], 0)
    for start, limits, most in (
        (book, Limits.of(depth=2), 1000),
        (book, Limits(30, 70), 70),
        (crowded, Limits.of(1), 500),
    ):
        games, nodes, depths = Games(Arena([Counter()], Rules(limits), 1, Pace(1, 1, 1)), start), [], []
        games.begin(1)
        while not games.running_plies[0]:
            games.arena.run()
            nodes.append(games.arena.of_running("nodes")[0]), depths.append(games.arena.of_running("depth")[0])
        assert max(depths) <= limits.depth and max(nodes) <= most + 218  # the root's moves are all tried
        assert max(depths) == limits.depth or max(nodes) > most


def test_a_nets_scale_changes_no_move():
    rules = Rules(Limits.of(nodes=20))
    assert as_plain(play([Counter(1200)], rules, 2)) == as_plain(play([Counter()], rules, 2))


def test_a_stop_keeps_the_games_that_are_ahead_of_their_turn():
    book, stop = Book([chess.STARTING_FEN, "6k1/8/6K1/8/8/8/8/R7 w - - 0 1"], 0), threading.Event()
    games = Games(Arena([Counter()], Rules(Limits.of(nodes=50)), 2), book)

    def wanted():
        if games.finished:
            stop.set()
        return 2 - games.begun

    assert [game.number for game in games.in_order(wanted, stop)] == [1]


def test_skipped_openings_between_stopped_games_are_not_in_a_row(monkeypatch):
    monkeypatch.setattr("nnue.engine.generate.MOST_SKIPPED", 3)
    lopsided, drawn_at_once = "6k1/8/6K1/8/8/8/8/R7 w - - 0 1", "k7/8/8/8/8/8/1r6/K7 w - - 0 1"
    book, stop = Book([chess.STARTING_FEN, lopsided] * 3 + [drawn_at_once], 0), threading.Event()
    settings = GenerateSettings(positions=10**6, search=SearchSettings(nodes=50, num_workers=7))
    games = generate(Counter(), book, settings, stop, show=lambda positions: positions > 12 and stop.set())
    assert [to_board(records[0]).fen() for records in games] == [drawn_at_once]
