"""Writing positions that take long to make, so that stopping early loses none."""

import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path

from data_loader.errors import DataError
from data_loader.position.record import Records
from nnue.cli.notes import show_notes
from nnue.errors import NnueError
from nnue.progress import progress
from nnue.signals import stop_on_signal

Maker = Callable[[threading.Event, Callable[[int], None]], Generator[Records, None, None]]
"""Yields blocks until its event is set. It may tell its second argument of positions that it has not yielded yet."""


def save_positions(target: Path, make: Maker, total: int | None = None) -> int:
    """Write the blocks of `make`, and return the exit status.

    They may have taken hours, so those made before an interruption or an engine's failure are written too.
    """
    from data_loader.formats.label_check import LabelCheck
    from data_loader.formats.writer import target_format, write_with_notices

    labels, count, begun, failure = LabelCheck(target, target_format(target)), 0, 0, None

    def until_stopped() -> Iterator[Records]:
        nonlocal count, failure
        try:
            for records in blocks:
                labels.check(records)
                yield records
                show(count := count + len(records), "stopping" if stop.is_set() else "")
        except (NnueError, DataError) as error:
            failure = error
        if not count:
            if stop.is_set() and not failure:
                show_notes([f"stopped before any position was ready, so {target} is not written"])
                raise KeyboardInterrupt
            raise failure or NnueError("there are no positions to write")

    def show_begun(positions: int) -> None:
        nonlocal begun
        show(begun := positions)

    with stop_on_signal() as stop, progress("positions", total) as show, closing(make(stop, show_begun)) as blocks:
        count, notices = write_with_notices(target, until_stopped(), labels.kind)
    show_notes(notices)
    if failure:
        raise NnueError(f"{failure}; the {count:,} positions before that are in {target}")
    if stop.is_set() and begun > count:
        show_notes([f"about {begun - count:,} more were in games that had not ended, and so have no result"])
    print(f"{'Stopped early. ' if stop.is_set() else ''}Wrote {count:,} positions to {target}")
    return 130 if stop.is_set() else 0
