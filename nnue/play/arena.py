"""Slots in which games run side by side. A round searches in each until it asks, and then evaluates all requests."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from cuda_kernels.runtime import graphs
from cuda_kernels.runtime.kernels import blocks
from cuda_kernels.runtime.streams import Fork
from cuda_kernels.search import games as kernel
from data_loader.position.fen import from_fens
from data_loader.position.record import WORDS, Records
from nnue.errors import NnueError
from nnue.play import state
from nnue.play.evaluator import Evaluator
from nnue.play.limits import Limits
from nnue.play.state import ASK, ENTRY, GAME, IDLE, MEMORY, NODE, OVER, RULES, STACK, START, TRANSCRIPT, WAIT
from nnue.play.twin import games as twin

SLOTS_PER_MULTIPROCESSOR, SLOTS_ON_CPU = 1536, 512
SMALLEST_BATCH = 1024  # on a GPU, fewer take no less time


class Rules(NamedTuple):
    """All that the games depend on, besides the nets and the book."""

    limits: Limits
    seed: int = 0
    adjudicate: bool = True
    opening_limit: int | None = None
    """A game is skipped if its first search finds a side more than so many centipawns ahead."""


class Pace(NamedTuple):
    """How the work is launched. It changes when things happen, and never what happens."""

    groups: int
    """Of slots, each on its own stream. A search mostly waits for memory, so one hides under another's evaluations."""
    turns: int
    """The most nodes that a game visits in one round. A whole launch waits for the game that takes longest to ask."""
    rounds: int
    """In one `run`, which is one CUDA graph."""


KERNEL_PACE, TWIN_PACE = Pace(groups=3, turns=2, rounds=8), Pace(groups=1, turns=64, rounds=4)


class Played(NamedTuple):
    """A finished game."""

    number: int
    start: Records
    """One record: the position after the opening's random moves."""
    plies: np.ndarray
    """For each, the move as a record holds it, the mover's score in the search's units, and the depth."""
    result: int
    """For White."""
    ending: int


class Ended(NamedTuple):
    """Finished games as they come from their slots."""

    games: np.ndarray
    transcripts: np.ndarray

    def played(self) -> list[Played]:
        starts, plies = self.transcripts["start"].copy(), self.transcripts["plies"]
        outcomes = self.games[["number", "plies", "result", "ending"]].tolist()
        return [
            Played(number, starts[i : i + 1], plies[i, :count].copy(), result, ending)
            for i, (number, count, result, ending) in enumerate(outcomes)
        ]


class Arena:
    """Has room for `games` at once, or for as many as suit the device. With two nets, each game is between them."""

    def __init__(self, evaluators: Sequence[Evaluator], rules: Rules, games: int, pace: Pace | None = None) -> None:
        self.evaluators, self.rules, self.device, nets = evaluators, rules, evaluators[0].device, len(evaluators)
        self._kernels = kernel.game_kernels(state.MACROS) if evaluators[0].uses_kernels else None
        self.pace = pace = pace or (KERNEL_PACE if self._kernels else TWIN_PACE)
        sizes = {
            "games": GAME.itemsize,
            "stacks": STACK * NODE.itemsize,
            "memories": MEMORY.itemsize,
            "tables": nets * rules.limits.entries * ENTRY.itemsize,
            "transcripts": TRANSCRIPT.itemsize,
        }
        self._width = width = blocks(min(games, self._capacity(sum(sizes.values()))), pace.groups)
        self.slots = pace.groups * width
        self._is_free = np.ones(self.slots, bool)
        self._in_turn = np.arange(self.slots).reshape(pace.groups, -1).T.ravel()

        zeros = partial(torch.zeros, device=self.device, dtype=torch.int32)
        self._slots = {name: zeros((self.slots, size // 4)) for name, size in sizes.items()}
        self._values, self._asked = zeros((pace.groups, nets, width)), zeros((pace.groups, nets))
        # A batch may be longer than its requests, so it must never hold anything but positions.
        self._requests = self._upload(from_fens("4k3/8/8/8/8/8/8/4K3 w - - 0 1")).repeat(pace.groups, nets, width, 1)
        packed = self._upload(_packed(rules, evaluators))
        self._groups = [
            kernel.GameTensors(
                rules=packed,
                **{name: tensor[group * width : (group + 1) * width] for name, tensor in self._slots.items()},
                requests=self._requests[group],
                values=self._values[group],
                asked=self._asked[group],
            )
            for group in range(pace.groups)
        ]
        self._batch, self._asking = width, 0.5  # the requests served for each group and net; a game's chance to ask
        self._recording: graphs.Recording | None = None

    @property
    def free(self) -> int:
        return int(self._is_free.sum())

    def of_running(self, field: str) -> np.ndarray:
        """A field of `GAME`, for each slot that is not free."""
        return self._column(field).cpu().numpy()[~self._is_free]

    def evaluations(self) -> int:
        return int(self._column("evaluations").sum())

    def begin(self, numbers: np.ndarray, starts: Records, random_plies: np.ndarray) -> None:
        """Put games in free slots, evenly over the groups. Each first makes its random moves, seeded by its number."""
        if not len(numbers):
            return
        slots = self._in_turn[self._is_free[self._in_turn]][: len(numbers)]
        games = np.zeros(len(slots), GAME)
        games["number"], games["phase"], games["random_plies"] = numbers, START, random_plies
        self._is_free[slots] = False
        places = torch.from_numpy(slots).to(self.device)
        evaluations = self._column("evaluations")[places]
        self._slots["games"].view(torch.int64)[places] = self._upload(games)
        self._column("evaluations")[places] = evaluations
        self._slots["transcripts"].view(torch.int64)[places, :WORDS] = self._upload(starts)

    def restart(self, first_number: int, starts: torch.Tensor, random_plies: torch.Tensor) -> None:
        """Put a new game in every slot, whatever it holds. Unlike `begin`, this does not involve the host."""
        games = self._slots["games"].zero_()
        games.view(torch.int64)[:, 0] = torch.arange(first_number, first_number + len(games), device=self.device)
        self._column("phase").fill_(START)
        self._column("random_plies").copy_(random_plies)
        self._slots["transcripts"].view(torch.int64)[:, :WORDS] = starts

    def standing(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For each slot: its game's position and last score, and whether that game has made a move and is not over."""
        positions = self._slots["stacks"].view(torch.int64)[:, :WORDS].clone()
        return positions, self._column("score"), (self._column("plies") > 0) & (self._column("phase") != OVER)

    def fit_batch(self) -> None:
        """Make the batch a little smaller than the demand, so that it is full. A game that is left out asks again."""
        demand = self._asking * (self.slots - self.free) / self._asked.numel()
        batch = min(max(int(0.96 * demand), SMALLEST_BATCH), self._width)
        fits = batch == self._batch or 0.88 * demand <= self._batch <= demand + SMALLEST_BATCH / 2
        if self._kernels and not fits:
            self.synchronise()  # the graph may not go while it runs
            self._batch, self._recording = batch, None

    def run(self) -> None:
        """Queue `pace.rounds` rounds."""
        if self._recording:
            self._recording.replay()
            return
        self._rounds()
        if graphs.possible(self.device):
            self._recording = graphs.Recording(self._rounds, self.device)

    def collect(self) -> Ended:
        """Wait for the queued rounds. Return the games that have ended, and free their slots."""
        phases = self._column("phase")
        places = (phases == OVER).nonzero()[:, 0]
        games, transcripts = (self._slots[name][places].cpu().numpy() for name in ("games", "transcripts"))
        phases.index_fill_(0, places, IDLE)
        self._is_free[places.cpu().numpy()] = True
        # In the long run, games that are left out only stand in line, and the others ask as often as they are served.
        served, left_out = (int((phases == phase).sum()) for phase in (WAIT, ASK))
        self._asking = (served + 1) / (self.slots - self.free - left_out + 1)
        return Ended(games.view(GAME).reshape(-1), transcripts.view(TRANSCRIPT).reshape(-1))

    def evaluated(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For each slot of an arena with one net: a position, its value, and whether the last round evaluated it."""
        tickets = self._column("ticket").view(self.pace.groups, -1).long()
        positions = self._requests[:, 0].gather(1, tickets[..., None].expand(-1, -1, WORDS))
        values = self._values[:, 0].gather(1, tickets)
        return positions.flatten(0, 1), values.flatten(), self._column("phase") == WAIT

    def synchronise(self) -> None:
        """Wait for the queued rounds."""
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()

    def _rounds(self) -> None:
        with Fork(self.device, parallel=self.device.type == "cuda") as fork:
            for number, group in enumerate(self._groups):
                with fork.branch(f"games {number}"):
                    for _ in range(self.pace.rounds):
                        self._round(group)

    def _round(self, group: kernel.GameTensors) -> None:
        group.asked.zero_()
        if self._kernels:
            kernel.advance(self._kernels, group, self._batch, self.pace.turns)
            counts = [self._batch] * len(self.evaluators)
        else:
            twin.advance(group, self.pace.turns)
            counts = group.asked.tolist()
        for net, (evaluate, count) in enumerate(zip(self.evaluators, counts, strict=True)):
            if count:
                evaluate(group.requests[net, :count], group.values[net, :count])

    def _capacity(self, slot_bytes: int) -> int:
        """The slots that keep the device busy, within half of its free memory. More would only slow each game."""
        if self.device.type != "cuda":
            return SLOTS_ON_CPU
        torch.cuda.empty_cache()
        slot_bytes += 16 * max(evaluator.net.architecture.width for evaluator in self.evaluators)  # to evaluate it
        room = torch.cuda.mem_get_info(self.device)[0] // 2 // slot_bytes
        if room < self.pace.groups:
            raise NnueError("the GPU has no memory left for games; close other programs, or pass --accelerator cpu")
        return min(SLOTS_PER_MULTIPROCESSOR * torch.cuda.get_device_properties(self.device).multi_processor_count, room)

    def _column(self, field: str) -> torch.Tensor:
        assert GAME.fields
        return self._slots["games"][:, GAME.fields[field][1] // 4]

    def _upload(self, items: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(items.copy().view(np.int64).reshape(len(items), -1)).to(self.device)


def _packed(rules: Rules, evaluators: Sequence[Evaluator]) -> np.ndarray:
    packed, limits = np.zeros(1, RULES), rules.limits
    packed["seed"], packed["nets"], packed["adjudicate"] = rules.seed % 2**63, len(evaluators), rules.adjudicate
    packed["depth"], packed["nodes"], packed["entries"] = limits.depth, limits.nodes, limits.entries
    limit = rules.opening_limit
    packed["opening_limit"] = state.ENDLESS if limit is None else min(limit * state.PAWN_SCORE // 100, state.WON)
    packed["scales"] = evaluators[0].scale, evaluators[-1].scale
    return packed
