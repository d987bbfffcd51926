"""Two nets playing each other in the built-in search, each opening once with either colour."""

import itertools
import threading
from collections.abc import Callable, Generator, Sequence

import chess

from data_loader.position.board import CASTLING, PROMOTION
from data_loader.position.fen import to_board
from nnue.engine.game import Game
from nnue.engine.match import Pair
from nnue.engine.openings import Book
from nnue.engine.settings import MatchSettings
from nnue.engine.uci import Score
from nnue.engine.units import MATE
from nnue.play.arena import Arena, Played, Rules
from nnue.play.evaluator import Evaluator
from nnue.play.games import Games
from nnue.play.limits import Limits
from nnue.play.state import ENDINGS, PAWN_SCORE, WON

_NO_BOARD = chess.Board(None)


def play_match(
    evaluators: Sequence[Evaluator],
    book: Book,
    settings: MatchSettings,
    stop: threading.Event | None = None,
    show: Callable[[int], None] = lambda games: None,
    *,
    with_moves: bool = False,
    out_of_turn: Callable[[Pair], None] = lambda pair: None,
) -> Generator[Pair, None, None]:
    """Yield pairs of games in the order of their openings. `show` is told how many games have finished.

    Without `with_moves` they hold only their results and endings, as python-chess cannot keep up with a GPU.
    After a stop, the pairs that ended ahead of an earlier one go to `out_of_turn`. They are the short games, so an Elo
    that counted them would be biased.
    """
    search = settings.search
    rules = Rules(Limits.of(search.depth, search.nodes), settings.openings.seed, settings.adjudicate)
    games = Games(Arena(evaluators, rules, min(search.num_workers or settings.games, settings.games)), book)
    convert = game_of if with_moves else _outcome_of

    def wanted() -> int:
        show(games.finished)
        return settings.games - games.begun

    expected = 0
    for first, second in itertools.pairwise(games.in_order(wanted, stop)):
        if first.number % 2 or second.number != first.number + 1:  # a stop leaves some without their partner
            continue
        if first.number == expected:
            expected += 2
            yield convert(first), convert(second)
        else:
            out_of_turn((convert(first), convert(second)))


def game_of(played: Played) -> Game:
    """Return the game in python-chess's terms, with its scores in centipawns."""
    start, plies = to_board(played.start[0]), played.plies.tolist()
    moves = [_move(code & 0xFFFF, start.chess960) for code, _, _ in plies]
    scores: list[Score | None] = [_score(score, depth) for _, score, depth in plies]
    return Game(start, moves, scores, result=played.result, ending=ENDINGS[played.ending])


def _outcome_of(played: Played) -> Game:
    return Game(_NO_BOARD, result=played.result, ending=ENDINGS[played.ending])


def _move(code: int, chess960: bool) -> chess.Move:
    kind, origin, target = code >> 14, code >> 8 & 63, code >> 2 & 63
    if kind == CASTLING and not chess960:
        target = origin + (2 if target > origin else -2)
    return chess.Move(origin, target, chess.KNIGHT + (code & 3) if kind == PROMOTION else None)


def _score(score: int, depth: int) -> Score:
    if abs(score) <= WON:
        return Score(round(100 * score / PAWN_SCORE), depth=depth)
    moves = (MATE - abs(score) + 1) // 2
    return Score(moves if score > 0 else -moves, mate=True, depth=depth)
