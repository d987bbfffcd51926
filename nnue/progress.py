"""What long work shows as it goes: a bar on a terminal, and a plain line now and then anywhere else."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

SECONDS_BETWEEN_LINES = 10
_SECONDS_BETWEEN_REDRAWS = 0.25


class Display:
    """Lines of text, with a status below them. A `silent` one, as on all ranks but the first, shows nothing."""

    def __init__(self, *, silent: bool = False, on_stderr: bool = False) -> None:
        self.silent, self._on_stderr = silent, on_stderr
        self._bar: Progress | None = None
        self._noticed: set[str] = set()
        self._last_status = -math.inf

    def say(self, text: str) -> None:
        with self._unless_gone():
            if self._bar:
                self._bar.console.out(text, highlight=False)
            elif not self.silent:
                print(text, file=sys.stderr if self._on_stderr else sys.stdout, flush=True)

    def notice(self, text: str) -> None:
        """Say something once, however often it comes up."""
        if text not in self._noticed:
            self._noticed.add(text)
            self.say(f"Note: {text}")

    def status(self, text: Callable[[], str], done: float, total: float | None, *, started: float = -math.inf) -> None:
        """Show how far the work is, unless that was done a moment ago or the work `started` a moment ago."""
        now, on_terminal = time.monotonic(), (sys.stderr if self._on_stderr else sys.stdout).isatty()
        pause = _SECONDS_BETWEEN_REDRAWS if on_terminal else SECONDS_BETWEEN_LINES
        if self.silent or now - max(self._last_status, started) < pause:
            return
        self._last_status = now
        with self._unless_gone():
            if on_terminal and (bar := self._bar or self._open_bar()):
                bar.update(bar.task_ids[0], completed=done, total=total, description=text(), refresh=True)
            else:
                self.say(text())

    def close(self) -> None:
        """Take the status away."""
        bar, self._bar = self._bar, None
        if bar:
            with suppress(OSError):
                bar.stop()

    def _open_bar(self) -> Progress | None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        if not (console := Console(stderr=self._on_stderr)).is_dumb_terminal:
            columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
            options = {"transient": True, "auto_refresh": False, "expand": True, "redirect_stdout": not self._on_stderr}
            self._bar = Progress(*columns, console=console, **options)  # type: ignore[arg-type]
            self._bar.add_task("", total=None)
            self._bar.start()
        return self._bar

    @contextmanager
    def _unless_gone(self) -> Iterator[None]:
        """Ctrl-C ends a `| tee` too, and SIGHUP means that the terminal has gone, just when the work must be saved."""
        try:
            yield
        except OSError:
            self.silent = True
            self.close()


@contextmanager
def progress(unit: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yields `show(done, remark="")`, which reports the highest count so far and its speed on standard error."""
    started, highest = time.monotonic(), 0

    def show(done: int, remark: str = "") -> None:
        nonlocal highest
        highest = max(highest, done)
        display.status(lambda: describe(highest, remark), highest, total, started=started)

    def describe(done: int, remark: str) -> str:
        amount = f"{done:,}/{total:,}" if total else f"{done:,}"
        if done in (0, total):  # kernels may be compiling, or the last games running
            return f"{amount} {unit}  {'finishing' if done else 'starting'}  {remark}".rstrip()
        speed = done / (time.monotonic() - started)
        left = f"  {duration((total - done) / speed)} left" if total else ""
        return f"{amount} {unit}  {speed:,.{0 if speed > 100 else 1}f} {unit}/s{left}  {remark}".rstrip()

    with closing(Display(on_stderr=True)) as display:
        yield show


def count(number: float) -> str:
    """Returns three figures and a prefix, as in 16.4 k."""
    for size, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= 0.9995 * size:
            return f"{number / size:.3g} {prefix}"
    return f"{number:.0f}"


def duration(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return (f"{days}d " if days else "") + f"{hour}:{minute:02}:{second:02}"
