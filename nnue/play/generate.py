"""Training data from a net playing itself in the built-in search."""

import threading
from collections.abc import Callable, Generator

import numpy as np

from cuda_kernels.runtime.kernels import blocks
from data_loader.position.record import RECORD, Records
from nnue.engine.generate import first_positions
from nnue.engine.openings import Book
from nnue.engine.settings import LARGEST_SCORE, GenerateSettings
from nnue.play.arena import Arena, Played, Rules
from nnue.play.evaluator import Evaluator
from nnue.play.games import Games
from nnue.play.limits import Limits
from nnue.play.state import PAWN_SCORE, SCALE_ONE, WON
from nnue.play.twin.moves import put_after, routine

USUAL_PLIES, USUAL_WEIGHT = 120, 8  # the guess at a game's length, and the number of games that it counts for


def generate(
    evaluator: Evaluator,
    book: Book,
    settings: GenerateSettings,
    stop: threading.Event | None = None,
    show: Callable[[int], None] = lambda positions: None,
) -> Generator[Records, None, None]:
    """Yield the records of one game at a time. `show` is told of the positions so far, those of running games too.

    Scores are in the net's own units, unless the settings give the units of a pawn.
    """
    search, pawn, total = settings.search, settings.units.units_per_pawn, settings.positions
    rules = Rules(
        Limits.of(search.depth, search.nodes), settings.openings.seed, settings.adjudicate, settings.opening_limit
    )
    games = Games(Arena([evaluator], rules, search.num_workers or blocks(total, USUAL_PLIES // 4)), book)
    factor, seen_games, seen_plies = pawn / PAWN_SCORE if pawn else SCALE_ONE / evaluator.scale, 0, 0

    def wanted() -> int:
        """As many games as should make up the total. Spare ones would slow down those that count."""
        running = games.running_plies
        show(min(games.finished_plies + int(running.sum()), total))
        usual = blocks(seen_plies + USUAL_PLIES * USUAL_WEIGHT, seen_games + USUAL_WEIGHT)
        return blocks(total - games.finished_plies - int(np.maximum(running + usual // 4, usual).sum()), usual)

    def records() -> Generator[Records, None, None]:
        nonlocal seen_games, seen_plies
        for game in games.in_order(wanted, stop):
            seen_games, seen_plies = seen_games + bool(len(game.plies)), seen_plies + len(game.plies)
            # A stop leaves out the running games, and the skipped openings between them would seem to be in a row.
            if len(game.plies) or not (stop and stop.is_set()):
                yield records_of(game, factor)

    return first_positions(records(), settings)


def records_of(game: Played, factor: float = 1.0) -> Records:
    """Return a record for each of a game's plies. Scores other than mates are multiplied by `factor`."""
    records = np.zeros(len(game.plies), RECORD)
    _replay(game.start, game.plies, game.result, factor, records)
    return records


@routine
def _replay(start: Records, plies: np.ndarray, result: int, factor: float, records: Records) -> None:
    for ply in range(len(plies)):
        if ply:
            put_after(records[ply - 1], np.int64(records[ply - 1]["move"]), records[ply])
        else:
            records[0] = start[0]
        record, score = records[ply], plies[ply, 1]
        record["move"], record["result"] = plies[ply, 0], -result if record["turn"] else result
        record["score"] = score if abs(score) > WON else min(max(round(score * factor), -LARGEST_SCORE), LARGEST_SCORE)
