"""Keeps an arena supplied with numbered games, and hands them out in that order."""

import threading
from collections.abc import Callable, Iterator

import numpy as np

import data_loader
from data_loader.datasets.sampling import sample_positions
from data_loader.position.fen import from_fens
from data_loader.position.notation import format_fens
from nnue.engine.openings import Book
from nnue.play.arena import Arena, Played

FEWEST_RUNS, MOST_RUNS, RUNS_ON_CPU = 32, 96, 4  # between two looks at the games, for which a GPU waits


def midgame_book(size: int = 4096) -> Book:
    """Positions from all through the bundled sample's games. Games that begin together there are as mixed as ever."""
    return Book(format_fens(sample_positions([data_loader.SAMPLE], size)), plies=2)


class Games:
    """Game n is a function of n, the nets, the rules and the book. With two nets, 2n and 2n + 1 share an opening."""

    def __init__(self, arena: Arena, book: Book) -> None:
        self.arena, self._book, self._starts = arena, book, from_fens(book.fens)
        self.begun = self.finished = self.finished_plies = 0

    @property
    def running_plies(self) -> np.ndarray:
        """How far each running game has come."""
        return self.arena.of_running("plies")

    def begin(self, count: int) -> None:
        """Begin so many more games, as far as there are free slots."""
        numbers = self.begun + np.arange(min(count, self.arena.free))
        openings = numbers // len(self.arena.evaluators)
        plies = np.where(openings < len(self._starts), self._book.plies, self._book.plies_on_reuse)
        self.arena.begin(numbers, self._starts[openings % len(self._starts)], plies)
        self.begun += len(numbers)

    def in_order(self, wanted: Callable[[], int], stop: threading.Event | None = None) -> Iterator[Played]:
        """Yield games until none is running, and `wanted`, which says how many more to begin, wants none.

        Once `stop` is set, the games that have finished ahead of an earlier one follow too.
        """
        arena, ahead, delivered = self.arena, dict[int, Played](), 0
        two_moves = min(max(2 * arena.rules.limits.nodes // arena.pace.rounds, FEWEST_RUNS), MOST_RUNS)
        runs = two_moves if arena.device.type == "cuda" else RUNS_ON_CPU
        ended = arena.collect()
        while not (stop and stop.is_set()):
            self.begin(wanted())
            if self.begun == self.finished:
                break
            arena.fit_batch()
            for _ in range(runs):
                arena.run()
            ahead |= {game.number: game for game in ended.played()}  # while the GPU works
            while delivered in ahead:
                yield ahead.pop(delivered)
                delivered += 1
            ended = arena.collect()
            self.finished += len(ended.games)
            self.finished_plies += int(ended.games["plies"].sum())
        ahead |= {game.number: game for game in ended.played()}
        yield from (ahead[number] for number in sorted(ahead))
