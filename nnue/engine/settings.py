"""The settings of the commands that run an engine."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from tyro.conf import UseAppendAction

from data_loader.host import cores
from nnue.checks import require
from nnue.engine.clock import TimeControl
from nnue.engine.elo import LARGEST_NORMALISED
from nnue.errors import NnueError

MOST_PLIES = 200  # of random moves in an opening
LARGEST_SCORE = 31000  # keeps evaluations clear of the mate scores


def _check_options(flag: str, options: tuple[str, ...]) -> None:
    for option in options:
        if "=" not in option:
            raise NnueError(f"{flag} takes NAME=VALUE, not {option!r}")


@dataclass(frozen=True)
class EngineSettings:
    """Which engine to run, and how."""

    engine: str = "stockfish"
    """The engine's program: a path, or a name on PATH. In matches and self-play, builtin is our own search."""
    option: UseAppendAction[tuple[str, ...]] = ()
    """A UCI option, as NAME=VALUE. Give the flag once for each."""
    timeout: float = 120.0
    """Seconds to wait for one answer before giving the engine up as hung."""

    def __post_init__(self) -> None:
        require(self, "timeout", 0, open_low=True)
        _check_options("--option", self.option)

    @property
    def is_builtin(self) -> bool:
        return self.engine == "builtin"


@dataclass(frozen=True)
class SearchSettings:
    """How long each search is, and how many run at once. With no limit given: 5,000 nodes, or 500 if built in."""

    depth: int | None = None
    """Plies to search."""
    nodes: int | None = None
    """Nodes to search."""
    move_time: int | None = None
    """Milliseconds to search. Unlike the other limits, this makes results depend on the machine."""
    num_workers: int | None = None
    """Searches to run at once (default: one for each core, or with --engine builtin what suits the device)."""

    def __post_init__(self) -> None:
        require(self, "depth move_time", 1, 2**31 - 1)
        require(self, "nodes", 1, 2**63 - 1)
        require(self, "num_workers", 1, 1024)

    @property
    def limits(self) -> list[str]:
        """The limits that were given, in UCI's words."""
        limits = {"depth": self.depth, "nodes": self.nodes, "movetime": self.move_time}
        return [f"{name} {value}" for name, value in limits.items() if value]

    @property
    def command(self) -> str:
        """The UCI command that starts such a search."""
        return "go " + (" ".join(self.limits) or "nodes 5000")

    @property
    def concurrency(self) -> int:
        """The number of searches to run at once."""
        return self.num_workers or cores()


@dataclass(frozen=True)
class OpeningSettings:
    """Where games start."""

    book: Path | None = None
    """Openings, used in a seeded order: FEN or EPD lines, PGN, data of any format, or an archive of these."""
    random_plies: int | None = None
    """Random moves before play (default: 8, or 0 with a book). 0 turns into 4 once the book runs out."""
    seed: int = 0
    """The same seed gives the same openings."""

    def __post_init__(self) -> None:
        require(self, "random_plies", 0, MOST_PLIES)
        require(self, "seed", -math.inf)


@dataclass(frozen=True)
class UnitSettings:
    """How an engine's centipawns become scores."""

    units_per_pawn: float | None = None
    """Score units in 100 centipawns (default: Stockfish's own for its releases, the net's for builtin, else 208)."""

    def __post_init__(self) -> None:
        require(self, "units_per_pawn", 0, LARGEST_SCORE, open_low=True)


@dataclass(frozen=True)
class GenerateSettings:
    """What to play."""

    positions: int = 1_000_000
    """Positions to make."""
    opening_limit: int = 200
    """Skip openings in which the engine finds one side more than this many centipawns ahead."""
    adjudicate: bool = True
    """End games early once they are clearly won or drawn."""
    engine: EngineSettings = field(default_factory=EngineSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    openings: OpeningSettings = field(default_factory=OpeningSettings)
    units: UnitSettings = field(default_factory=UnitSettings)

    def __post_init__(self) -> None:
        require(self, "positions", 1)
        require(self, "opening_limit", 0)


@dataclass(frozen=True)
class MatchSettings:
    """How to play."""

    games: int = 400
    """Games to play, an even number; with --sprt, the most to play."""
    sprt: tuple[float, float] | None = None
    """Stop once the games tell these two Elo differences apart, with error rates of 5%."""
    sprt_model: Literal["logistic", "normalised", "normalized"] = "logistic"
    """The kind of Elo in --sprt. fastchess's default is normalised."""
    tc: str | None = None
    """Play with a clock, in seconds: 10+0.1, or 40/60+0.6 for 40 moves. Then no other limit is needed."""
    net_option: str = "EvalFile"
    """The UCI option that names the net."""
    opponent_engine: str | None = None
    """The opponent's program (default: that of --engine)."""
    opponent_option: UseAppendAction[tuple[str, ...]] = ()
    """A UCI option for the opponent alone, as NAME=VALUE. It is set after those of --option, which both sides get."""
    adjudicate: bool = True
    """End games early once both sides find them clearly won or drawn."""
    engine: EngineSettings = field(default_factory=EngineSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    openings: OpeningSettings = field(default_factory=OpeningSettings)

    def __post_init__(self) -> None:
        require(self, "games", 2, 10**9)
        if self.games % 2:
            raise NnueError(f"--games must be even, as openings are played in pairs, not {self.games}")
        require(self, "sprt", -2000, 2000)
        if self.sprt and self.sprt[0] >= self.sprt[1]:
            raise NnueError(f"--sprt takes two Elo differences, the lower first, not {self.sprt}")
        if self.is_normalised:
            if not self.sprt:
                raise NnueError("--sprt-model needs --sprt, with the two Elo differences")
            require(self, "sprt", -LARGEST_NORMALISED, LARGEST_NORMALISED)
        if self.time_control and self.search.move_time:
            raise NnueError("--tc and --move-time both set the time for a move; give one of them")
        _check_options("--opponent-option", self.opponent_option)

    @property
    def is_normalised(self) -> bool:
        """Whether the SPRT's bounds are in normalised Elo."""
        return self.sprt_model != "logistic"

    @property
    def time_control(self) -> TimeControl | None:
        return None if self.tc is None else TimeControl.parse(self.tc)

    @property
    def opponent(self) -> EngineSettings:
        """The second side's engine, before it is given a net."""
        program, options = self.opponent_engine or self.engine.engine, self.engine.option + self.opponent_option
        return replace(self.engine, engine=program, option=options)
