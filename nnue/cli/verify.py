"""`nnue verify`"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tyro.conf import Positional

from nnue.architecture.eval_command import EvalCommand
from nnue.architecture.settings import ArchitectureSettings
from nnue.checks import require
from nnue.cli.flags import parse
from nnue.cli.notes import show_notes
from nnue.engine.settings import EngineSettings
from nnue.errors import NnueError
from nnue.signals import stop_on_signal

if TYPE_CHECKING:
    import chess

    from nnue.engine.verify.report import Report
    from nnue.quantised.net import Net

EXAMPLES = 5


@dataclass(frozen=True)
class EvalFlags:
    """For an engine built with the net: these replace the keys of the description's [verify] table."""

    eval_command: str | None = None
    """The command that prints the evaluation (default: eval)."""
    eval_pattern: str | None = None
    """A regular expression for its line, with one group around the number (default: a number alone on a line)."""
    point_of_view: Literal["white", "mover"] | None = None
    """The side that a positive number favours (default: mover)."""

    def given(self) -> dict[str, Any]:
        """Return the flags that were given, as fields of an `EvalCommand`."""
        fields = {"command": self.eval_command, "pattern": self.eval_pattern, "point_of_view": self.point_of_view}
        return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Flags:
    """Compare a net's evaluations with Stockfish's, or an engine's that is built with it. A mismatch exits with 1."""

    net: Positional[Path]
    """A net file, or a checkpoint to export first."""
    positions: int | None = None
    """Positions to compare (default: 1,000 from random games, or all of --fens)."""
    fens: Path | None = None
    """A file of positions to use: FEN or EPD lines, PGN, or data of any format."""
    engine: EngineSettings = field(default_factory=EngineSettings)
    printing: EvalFlags = field(default_factory=EvalFlags)
    architecture: ArchitectureSettings = field(default_factory=ArchitectureSettings)

    def __post_init__(self) -> None:
        require(self, "positions", 1, 10**6)
        EvalCommand(**self.printing.given())  # refuses a bad pattern before the net is read


def main(arguments: Sequence[str]) -> int:
    flags = parse(Flags, "verify", arguments)

    from data_loader.formats.books import read_fens
    from nnue.engine.openings import board_from
    from nnue.formats.files import read_net

    boards = [board_from(fen) for fen in read_fens(flags.fens, flags.positions)] if flags.fens else None
    net = read_net(flags.net, flags.architecture)
    show_notes(net.notes, flags.net)
    compare = _with_stockfish if net.architecture.stockfish and not flags.printing.given() else _with_embedded
    with stop_on_signal() as stop:
        report = compare(net, flags, boards, stop)
    show_notes(report.notes, flags.net)
    _print(report, f"{flags.net} ({net.architecture.name})")
    return 0 if report.agrees else 1


def _with_stockfish(net: "Net", flags: Flags, boards: "list[chess.Board] | None", stop: threading.Event) -> "Report":
    from nnue.engine.loading import NetRefused
    from nnue.engine.verify.stockfish import verify_stockfish
    from nnue.formats.files import is_stockfish_file

    net_path = flags.net if is_stockfish_file(flags.net) else None
    try:
        return verify_stockfish(net, net_path, flags.engine, boards, flags.positions or 1000, stop)
    except NetRefused as error:  # which names a temporary file, for a checkpoint
        fits = f"{net.architecture.name} loads in {net.architecture.engines}"
        raise NnueError(f"{flags.net}: {error.engine} refused this net; {fits}") from None


def _with_embedded(net: "Net", flags: Flags, boards: "list[chess.Board] | None", stop: threading.Event) -> "Report":
    from nnue.engine.verify.embedded import verify_embedded

    if not net.architecture.stockfish and flags.engine.engine == EngineSettings().engine:
        raise NnueError(f"{flags.net}: is no Stockfish net; build your engine with it, and name that with --engine")
    # A checkpoint has the table as it was when the run began, so a description that is named comes first.
    named = flags.architecture.build().eval_command if flags.architecture.arch else None
    command = replace(named or net.architecture.eval_command or EvalCommand(), **flags.printing.given())
    return verify_embedded(net, command, flags.engine, boards, flags.positions or 1000, stop)


def _print(report: "Report", net_name: str) -> None:
    differences = [*report.differences, *report.rounded]
    for fen, quantity, ours, theirs in differences[:EXAMPLES]:
        print(f"{fen}: {quantity} is {theirs} in the engine and {ours} here")
    found = f"{len(differences):,} difference{'s' * (len(differences) > 1)}" if differences else "No difference"
    found += f" ({len(report.rounded):,} of them by 1)" if report.rounded else ""
    print(
        f"{found} between {net_name} and {report.engine} "
        f"in {report.values:,} printed values of {report.positions:,} positions"
    )
    if report.rule:
        print(f"{'Passed' if report.agrees else 'Failed'}: {report.rule}")
    if report.causes:
        print("Likely causes:", *report.causes, sep="\n  ")
