"""`nnue data convert`"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

from tyro.conf import Positional, arg

from data_loader.datasets.settings import ConvertSettings
from data_loader.filters.settings import NO_FILTERS, Filters
from data_loader.io.paths import expand, user_path
from data_loader.position.sides import Sides
from nnue.checks import require
from nnue.cli.flags import parse, with_filters
from nnue.cli.notes import show_notes
from nnue.cli.targets import check_target
from nnue.config.filter_family import FilterFamily
from nnue.errors import NnueError
from nnue.progress import progress
from nnue.signals import stop_on_signal


@dataclass(frozen=True)
class Flags:
    """Convert, merge, filter or shuffle data files. Every record is kept unless a filter is asked for."""

    paths: Positional[Annotated[tuple[str, ...], arg(metavar="SOURCE... TARGET")]]
    """Sources are data files of any format, folders or glob patterns. The target ends in .binpack, .bin, .plain, .bf
    (bulletformat), .txt (bullet's text) or .vf (viriformat), and then .gz, .zst, .bz2 or .xz to compress it."""
    overwrite: bool = False
    """Replace the target if it exists."""
    score_factor: tuple[float, ...] = (1.0,)
    """Multiply scores by this: one number for all the sources, or one for each. 2.08 turns centipawns into Stockfish's
    internal units."""
    training_filters: bool = False
    """The same as --filters stockfish."""
    settings: ConvertSettings = field(default_factory=ConvertSettings)
    sides: Sides = field(default_factory=Sides)
    filter_family: FilterFamily = field(default_factory=FilterFamily)
    filters: Filters = NO_FILTERS
    """Which positions to keep. All filters are off unless asked for. Any of them also drops the score 32002,
    which stands for no score."""

    def __post_init__(self) -> None:
        if len(self.paths) < 2:
            raise NnueError("name at least one source, and then the target")
        if len(self.score_factor) not in (1, len(self.paths) - 1):
            raise NnueError(f"--score-factor needs one number, or one for each of the {len(self.paths) - 1} sources")
        if self.training_filters and self.filter_family.filters not in (None, "stockfish"):
            raise NnueError("--training-filters stands for --filters stockfish; give one family")
        require(self, "score_factor", 0.001, 1000)


def main(arguments: Sequence[str]) -> int:
    flags = parse(Flags, "data convert", arguments)
    if flags.training_filters:
        flags = parse(with_filters(Flags, "stockfish"), "data convert", arguments)
    is_stockfish = flags.training_filters or flags.filter_family.filters == "stockfish"
    if flags.filters.pc_filtered and not (flags.filters.samples_piece_counts or is_stockfish):
        raise NnueError("--pc-filtered works only beside another filter, such as --filtered or --wld-filtered")

    from data_loader.datasets.convert import Conversion, convert
    from data_loader.formats.reader import open_files

    names, target = flags.paths[:-1], user_path(flags.paths[-1])
    factors = flags.score_factor * (len(names) // len(flags.score_factor))
    sources = [
        (file, factor) for name, factor in zip(names, factors, strict=True) for file in open_files([name], flags.sides)
    ]
    check_target(target, expand(names), flags.overwrite)

    def report(conversion: Conversion) -> None:
        if stop.is_set():  # SIGTERM too must unwind, so that the unfinished target is removed
            raise KeyboardInterrupt
        show(conversion.read, f"{conversion.written:,} written")

    with stop_on_signal() as stop, progress("positions") as show:
        outcome = convert(sources, target, flags.settings, flags.filters, report)
    show_notes(outcome.warnings)
    share = f" of {outcome.read:,}" if outcome.written < outcome.read else ""
    print(f"Wrote {outcome.written:,}{share} positions to {target}")
    return 0
