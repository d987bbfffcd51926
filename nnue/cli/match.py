"""`nnue match`"""

import json
import math
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from data_loader.io.paths import replacing
from nnue.cli.builtin import BuiltinSettings
from nnue.cli.flags import parse
from nnue.cli.notes import show_notes
from nnue.cli.targets import check_target
from nnue.engine import elo
from nnue.engine.settings import MatchSettings
from nnue.errors import NnueError, renaming_flag
from nnue.progress import progress
from nnue.signals import stop_on_signal

if TYPE_CHECKING:
    from nnue.engine.match import Pair, Standing


@dataclass(frozen=True)
class Flags:
    """Play two nets or two UCI engines against each other and report Elo. Ctrl-C stops early and reports so far."""

    net: Positional[Path | None] = None
    """The net to measure (default: the engine's own)."""
    opponent: Positional[Path | None] = None
    """The net to measure it against (default: the opponent's own)."""
    pgn: Path | None = None
    """Write the games to this file."""
    overwrite: bool = False
    """Replace that file if it exists."""
    json: bool = False
    """Print the result as JSON."""
    opponent_arch: str | None = None
    """With --engine builtin, the opponent's preset or TOML file, if its file cannot tell (default: as for the net)."""
    match: MatchSettings = field(default_factory=MatchSettings)
    builtin: BuiltinSettings = field(default_factory=BuiltinSettings)

    def __post_init__(self) -> None:
        match = self.match
        for_uci = {name: getattr(match, name) for name in ("tc", "opponent_engine", "opponent_option")}
        for_uci["net_option"] = match.net_option != MatchSettings.net_option
        self.builtin.check(match.engine, match.search, {"opponent_arch": self.opponent_arch}, for_uci)
        if match.opponent.is_builtin and not match.engine.is_builtin:
            raise NnueError("the built-in search cannot play a UCI engine; --engine builtin plays two nets in it")
        if match.engine.is_builtin and not self.opponent:
            raise NnueError("--engine builtin has no net of its own; name two nets")
        if not (self.net or self.match.opponent_engine or self.match.opponent_option):
            raise NnueError("name a net to measure, or two programs with --engine and --opponent-engine")

    @property
    def names(self) -> tuple[str, str]:
        """What the report and the PGN call the two sides."""
        settings = self.match
        if settings.opponent_engine or not self.net:
            first, second = (
                f"{engine.engine} with {net}" if net else engine.engine
                for engine, net in ((settings.engine, self.net), (settings.opponent, self.opponent))
            )
        else:
            first, second = str(self.net), str(self.opponent or "the engine's own net")
        return first, " ".join([second, *settings.opponent_option])


def main(arguments: Sequence[str]) -> int:
    flags = parse(Flags, "match", arguments)

    from nnue.engine.match import Standing
    from nnue.engine.pgn import to_pgn

    settings, names = flags.match, flags.names
    standing = Standing(settings.sprt, settings.is_normalised)
    if flags.pgn:
        programs = [Path(engine.engine) for engine in (settings.engine, settings.opponent)]
        check_target(flags.pgn, [flags.net, flags.opponent, settings.openings.book, *programs], flags.overwrite)

    out_of_turn: list[Pair] = []
    play, failure = partial(_by_nets, out_of_turn.append) if settings.engine.is_builtin else _by_engines, None
    with ExitStack() as stack:
        stop, show = stack.enter_context(stop_on_signal()), stack.enter_context(progress("games", settings.games))
        pgn = stack.enter_context(replacing(flags.pgn)) if flags.pgn else None
        pairs = stack.enter_context(closing(play(flags, stop, lambda games: show(games, _so_far(standing)))))
        try:
            for number, pair in enumerate(pairs, 1):
                standing.add(pair)
                if pgn:
                    pgn.write(to_pgn(pair, names, number, settings.time_control).encode())
                show(standing.games, _so_far(standing))
                if standing.verdict:
                    break
        except NnueError as error:
            if not standing.games:
                raise
            failure = error  # the games so far are still worth reporting
        if not standing.games and not out_of_turn:
            raise KeyboardInterrupt
        if pgn:
            for number, pair in enumerate(out_of_turn, standing.games // 2 + 1):
                pgn.write(to_pgn(pair, names, number, settings.time_control).encode())

    if out_of_turn:
        kept = f"are in {flags.pgn} but" if flags.pgn else "are"
        cause = "short games would bias the Elo"
        show_notes([f"{2 * len(out_of_turn):,} games ended ahead of earlier ones. They {kept} not counted: {cause}"])
    if standing.games:
        print(json.dumps(_as_plain(standing, flags)) if flags.json else _as_text(standing, flags))
    if failure:
        raise failure
    return 130 if stop.is_set() else 0


def _by_engines(flags: Flags, stop: threading.Event, _: object) -> Generator["Pair", None, None]:
    from nnue.engine.match import Player, check_players, play_match

    players = Player(flags.match.engine, flags.net), Player(flags.match.opponent, flags.opponent)
    pairs = play_match(players, flags.match, stop)
    show_notes(check_players(players, flags.match, stop))
    return pairs


def _by_nets(
    out_of_turn: Callable[["Pair"], None], flags: Flags, stop: threading.Event, show: Callable[[int], None]
) -> Generator["Pair", None, None]:
    from nnue.engine.openings import read_book
    from nnue.play.match import play_match

    assert flags.net and flags.opponent
    book = read_book(flags.match.openings)
    evaluators = [flags.builtin.evaluator(flags.net)]
    with renaming_flag("--arch", "--opponent-arch"):
        evaluators.append(flags.builtin.evaluator(flags.opponent, flags.opponent_arch))
    return play_match(evaluators, book, flags.match, stop, show, with_moves=bool(flags.pgn), out_of_turn=out_of_turn)


def _so_far(standing: "Standing") -> str:
    return f"{elo.estimate(standing.pairs)} in the first {standing.games:,}" if standing.games else ""


def _as_text(standing: "Standing", flags: Flags) -> str:
    lines = [
        " against ".join(flags.names),
        f"{standing.games} games: {standing.wins} won, {standing.draws} drawn, {standing.losses} lost",
        f"Pairs scoring 0 to 2 points: {' '.join(map(str, standing.pairs))}",
        str(elo.estimate(standing.pairs)),
    ]
    if flags.match.tc:
        lines.append("Time forfeits: {} against {}".format(*standing.time_forfeits))
    if standing.normalised:
        lines.append(f"Normalised Elo {elo.normalised_elo(standing.pairs):+.1f}")
    if standing.sprt:
        outcome = f"{standing.verdict} accepted" if standing.verdict else "undecided"
        hypotheses = "H0 {:g} {unit}, H1 {:g} {unit}".format(
            *standing.sprt, unit="nElo" if standing.normalised else "Elo"
        )
        lines.append(f"SPRT ({hypotheses}): {outcome}, LLR {standing.llr:.2f} with bounds of ±{elo.LLR_BOUND:.2f}")
    return "\n".join(lines)


def _as_plain(standing: "Standing", flags: Flags) -> dict[str, object]:
    estimate = [round(value, 2) if math.isfinite(value) else None for value in elo.estimate(standing.pairs)]
    return {
        "net": flags.net and str(flags.net),
        "opponent": flags.opponent and str(flags.opponent),
        "engine": flags.match.engine.engine,
        "opponent_engine": flags.match.opponent.engine,
        **{name: getattr(standing, name) for name in ("games", "wins", "draws", "losses", "pairs", "time_forfeits")},
        **dict(zip(("elo", "elo_low", "elo_high"), estimate, strict=True)),
        "normalised_elo": round(elo.normalised_elo(standing.pairs), 2),
        "sprt": standing.sprt and {"llr": round(standing.llr, 3), "accepted": standing.verdict},
    }
