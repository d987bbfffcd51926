"""Pools of the positions that a teacher's search evaluates as it plays itself.

A pool is a function of its number and of the position in each slot at its start, which is all that a checkpoint need
hold. For that, each pool begins its games anew where the last one left them, with empty tables, and the arena's batch
is never cut short: every slot then asks for the same positions in the same rounds, on any device.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import chess
import torch
from torch import Tensor

from data_loader.position.fen import from_fens
from data_loader.position.labels import LACKS_RESULT
from data_loader.position.positions import Positions
from data_loader.position.record import WORDS, Records
from data_loader.position.tensors import as_tensor, column
from data_loader.stream.order import mix, shuffle_keys
from nnue.engine.openings import PLIES_WITHOUT_BOOK
from nnue.play.arena import KERNEL_PACE, Arena, Pace, Rules
from nnue.play.games import midgame_book
from nnue.play.limits import Limits
from nnue.play.teacher import Teacher

SLOTS_ON_GPU, SLOTS_ON_CPU = 65536, 512
LIMITS = Limits(depth=1, nodes=200)  # short searches make for many different positions
LOOKS, ROUNDS_A_LOOK = 192, 2  # in a pool. A slot's positions in neighbouring rounds are much alike.
TURNS = 3  # in a round: enough for most slots to ask, as the batch has a place for each
MIDGAME_PLIES = 3  # random ones, after a position from the bundled sample
PIECE_COUNTS = 30  # from 3 to 32


class Starts(NamedTuple):
    """Where each slot's game stands at the start of a pool."""

    positions: Tensor
    goes_on: Tensor
    """Elsewhere a new game begins."""


class Lessons:
    """Holds the arena in which pools are made."""

    def __init__(self, teacher: Teacher, seed: int) -> None:
        self._teacher, self._seed, evaluator = teacher, seed, teacher.evaluator
        slots, groups = (SLOTS_ON_GPU, KERNEL_PACE.groups) if evaluator.uses_kernels else (SLOTS_ON_CPU, 1)
        pace = Pace(groups, TURNS, ROUNDS_A_LOOK)
        self._arena = Arena([evaluator], Rules(LIMITS, seed), slots, pace)
        self.slots, self.device = len(self._arena.games), evaluator.device
        self._openings = as_tensor(_openings()).to(self.device)

    def first_starts(self) -> Starts:
        nowhere = torch.zeros(self.slots, dtype=torch.bool, device=self.device)
        return Starts(self._openings[:1].repeat(self.slots, 1), nowhere)

    def pool(self, number: int, starts: Starts, while_waiting: Callable[[], None]) -> tuple[Tensor, Starts]:
        """Return the shuffled positions of a pool, with scores and no results, and the starts of the next."""
        self._begin(number, starts)
        positions = torch.empty((LOOKS, self.slots, WORDS), dtype=torch.int64, device=self.device)
        values = torch.empty((LOOKS, self.slots), dtype=torch.int32, device=self.device)
        is_new = torch.empty((LOOKS, self.slots), dtype=torch.bool, device=self.device)
        for look in range(LOOKS):
            while_waiting()
            self._arena.run()
            positions[look], values[look], is_new[look] = self._arena.evaluated()
        chosen = _choose(positions.view(-1, WORDS), is_new.view(-1), mix(self._seed, number, 1))
        pool = positions.view(-1, WORDS)[chosen]
        for field, value in (("result", 0), ("move", 0), ("spare", LACKS_RESULT)):
            column(pool, field).fill_(value)
        return self._teacher.give_scores(pool, values.view(-1)[chosen]), Starts(*self._arena.standing())

    def close(self) -> None:
        self._arena.synchronise()

    def _begin(self, number: int, starts: Starts) -> None:
        """Half of the new games open from the first position, but none in pool 0, which would hold little else."""
        keys = shuffle_keys(self.slots, mix(self._seed, number, 0), self.device)
        from_start = (keys >> 31 == 0) & (number > 0)
        openings = self._openings[torch.where(from_start, 0, 1 + keys % (len(self._openings) - 1))]
        plies = torch.where(from_start, PLIES_WITHOUT_BOOK + (keys & 1), MIDGAME_PLIES)
        positions, goes_on = (part.to(self.device) for part in starts)
        self._arena.restart(number * self.slots, torch.where(goes_on[:, None], positions, openings), plies * ~goes_on)


@cache
def _openings() -> Records:
    return from_fens([chess.STARTING_FEN, *midgame_book().fens])


def _choose(positions: Tensor, is_new: Tensor, key: int) -> Tensor:
    """Return places of new positions in a random order. A count of pieces is thinned to its even share of them."""
    pieces = Positions.count(Positions(positions).occupied) * is_new
    counts = torch.bincount(pieces, minlength=33)
    share = counts[1:].sum() // PIECE_COUNTS + 1
    chances = shuffle_keys(len(positions), key, positions.device)
    kept = (is_new & (chances * counts[pieces] < share << 32)).nonzero()[:, 0]
    return kept[shuffle_keys(len(kept), mix(key), positions.device).argsort()]
