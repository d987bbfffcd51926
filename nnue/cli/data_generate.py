"""`nnue data generate`"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

from data_loader.formats.target import write_records
from data_loader.record import Records
from nnue.cli.flags import parse
from nnue.cli.long_jobs import check_target, progress, stop_on_signal
from nnue.engine.generate import GenerateSettings, generate
from nnue.errors import NnueError


@dataclass(frozen=True)
class Flags:
    """Make training data by self-play with a UCI engine. Ctrl-C stops early and keeps the finished games."""

    target: Positional[Path]
    """The file to write. Its extension picks the format; .binpack is the most compact."""
    overwrite: bool = False
    """Replace the target if it exists."""
    generate: GenerateSettings = field(default_factory=GenerateSettings)


def main(arguments: Sequence[str]) -> int:
    flags = parse(Flags, "data generate", arguments)
    settings = flags.generate
    check_target(flags.target, [settings.openings.book], flags.overwrite)
    games, positions = 0, 0
    failure: NnueError | None = None

    def until_failure(source: Iterator[Records]) -> Iterator[Records]:
        """An engine that dies after hours must not take the finished games with it."""
        nonlocal games, positions, failure
        try:
            for records in source:
                games, positions = games + 1, positions + len(records)
                show(positions)
                yield records
        except NnueError as error:
            if not positions:
                raise
            failure = error
        if not positions:
            raise KeyboardInterrupt

    with (
        stop_on_signal() as stop,
        progress("positions", settings.positions) as show,
        closing(generate(settings, stop)) as source,
    ):
        write_records(flags.target, until_failure(source))
    if failure:
        raise NnueError(f"{failure}; the {positions:,} positions made before that are in {flags.target}")
    print(f"{'Stopped early. ' * stop.is_set()}Wrote {positions:,} positions from {games:,} games to {flags.target}")
    return 130 if stop.is_set() else 0
