"""Pools of the positions that a teacher's search evaluates as it plays itself.

A pool is a function of its number and of the position in each slot at its start, which is all that a checkpoint need
hold. For that, each pool begins its games anew where the last one left them, with empty tables, and the arena's batch
is never cut short: every slot then asks for the same positions in the same rounds, on any device.

So shallow a search blunders, and left alone few games would reach a level ending. So a game that has become lopsided
mostly goes back to where it stood at the start of the pool, and tries a random move.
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
ROUNDS = 192  # in a pool
TURNS = 3  # in a round: enough for most slots to ask, as the batch has a place for each
MIDGAME_PLIES = 3  # random ones, after a position from the bundled sample
LOPSIDED = (400, 400, 800, 1600)  # the score at which a game counts as that, for the slots in turn
STALE_CLOCK, TRIES = 40, 8  # so does a game with so many reversible plies; how often one goes back, on average
PIECE_COUNTS = 30  # from 3 to 32


class Starts(NamedTuple):
    """Where each slot's game stands at the start of a pool."""

    positions: Tensor
    random_plies: Tensor
    """To make first: none if the game goes on, one if it has gone back, and more in a new game."""


class Lessons:
    """Holds the arena in which pools are made."""

    def __init__(self, teacher: Teacher, seed: int) -> None:
        self._teacher, self._seed, evaluator = teacher, seed, teacher.evaluator
        slots, groups = (SLOTS_ON_GPU, KERNEL_PACE.groups) if evaluator.uses_kernels else (SLOTS_ON_CPU, 1)
        pace = Pace(groups, TURNS, rounds=1)
        self._arena = Arena([evaluator], Rules(LIMITS, seed), slots, pace)
        self.slots, self.device = self._arena.slots, evaluator.device
        self._openings = as_tensor(_openings()).to(self.device)
        self.shape = self.slots, ROUNDS, TURNS
        """Of the pools. A checkpoint's place is good only among pools of the same shape."""

    def first_starts(self) -> Starts:
        """No game opens from the first position here, or the pool would hold little else."""
        return self._new_games(shuffle_keys(self.slots, mix(self._seed), self.device) | 1 << 31)

    def pool(self, number: int, starts: Starts, while_waiting: Callable[[], None]) -> tuple[Tensor, Starts]:
        """Return the shuffled positions of a pool, with scores and no results, and the starts of the next."""
        starts = Starts(*(part.to(self.device) for part in starts))
        self._arena.restart(number * self.slots, *starts)
        positions = torch.empty((ROUNDS, self.slots, WORDS), dtype=torch.int64, device=self.device)
        values = torch.empty((ROUNDS, self.slots), dtype=torch.int32, device=self.device)
        is_new = torch.empty((ROUNDS, self.slots), dtype=torch.bool, device=self.device)
        for row in range(ROUNDS):
            while_waiting()
            self._arena.run()
            positions[row], values[row], is_new[row] = self._arena.evaluated()
        chosen = _choose(positions.view(-1, WORDS), is_new.view(-1), mix(self._seed, number, 1))
        pool = positions.view(-1, WORDS)[chosen]
        for field, value in (("result", 0), ("move", 0), ("spare", LACKS_RESULT)):
            column(pool, field).fill_(value)
        return self._teacher.give_scores(pool, values.view(-1)[chosen]), self._following(number, starts)

    def close(self) -> None:
        self._arena.synchronise()

    def _following(self, number: int, starts: Starts) -> Starts:
        reached, scores, is_running = self._arena.standing()
        keys, chances = (shuffle_keys(self.slots, mix(self._seed, number, i), self.device) for i in (0, 2))
        limits = scores.new_tensor(LOPSIDED).repeat(self.slots)[: self.slots]
        goes_on = is_running & (scores.abs() < limits) & (column(reached, "clock") < STALE_CLOCK)
        goes_back = (starts.random_plies <= 1) & (chances % TRIES > 0)
        new = self._new_games(keys)
        positions = torch.where(goes_back[:, None], starts.positions, new.positions)
        plies = torch.where(goes_back, 1, new.random_plies)
        return Starts(torch.where(goes_on[:, None], reached, positions), plies * ~goes_on)

    def _new_games(self, keys: Tensor) -> Starts:
        """Those whose key has its top bit open from the bundled sample, and the others from the first position."""
        from_sample = keys >> 31 == 1
        openings = self._openings[torch.where(from_sample, 1 + keys % (len(self._openings) - 1), 0)]
        return Starts(openings, torch.where(from_sample, MIDGAME_PLIES, PLIES_WITHOUT_BOOK + (keys & 1)))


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
