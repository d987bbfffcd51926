"""Showing a run's loss, speed and time left."""

import math
from typing import Any

import pytorch_lightning as pl

from nnue.progress import count, duration
from nnue.step.meter import Reading
from nnue.training.logs import Row
from nnue.training.module import NnueModule

_SLOW_BURSTS = 3  # the first ones compile kernels and record graphs, so their time says nothing about the rest


class Progress(pl.Callback):
    def __init__(self, module: NnueModule) -> None:
        self._module, self._total = module, module.stages[-1].end
        self._recent = (0.0, 0.0, 0.0)  # fading sums of steps, seconds and loss
        self._elo, self._bursts = "", 0
        module.listeners.append(self._advance)

    def show_row(self, row: Row) -> None:
        """Leave a line on the screen for a validation or a match."""
        found = "" if row.validation_loss is None else f"  validation loss {row.validation_loss:.6f}"
        if row.elo is not None:
            self._elo = f"  Elo {row.elo:+.0f}"
            found += f"{self._elo} (95%: {row.elo_low:+.0f} to {row.elo_high:+.0f})"
        if found:
            loss = "" if row.loss is None else f"  loss {row.loss:.6f}"
            self._module.display.say(f"{self._step(row.step)}{loss}{found}")

    def on_train_end(self, *_: Any) -> None:
        self._module.display.close()

    def _advance(self, reading: Reading) -> None:
        self._bursts += 1
        if self._bursts <= _SLOW_BURSTS:
            return
        kept = math.exp(-reading.seconds / 2)
        new = reading.steps, reading.seconds, reading.steps * reading.loss
        steps, seconds, loss = (kept * old + more for old, more in zip(self._recent, new, strict=True))
        self._recent = steps, seconds, loss
        self._module.display.status(lambda: self._describe(reading.step), reading.step, self._total)

    def _describe(self, step: int) -> str:
        (steps, seconds, loss), module = self._recent, self._module
        speed = steps * module.stage.settings.stage.batch_size / seconds
        left = sum(max(each.end - max(step, each.start), 0) * each.settings.stage.batch_size for each in module.stages)
        pace = f"{count(speed)} positions/s  {duration(left / speed)} left"
        return f"{self._step(step)}  loss {loss / steps:.6f}{self._elo}  {pace}"

    def _step(self, step: int) -> str:
        total = f"{self._total:,}"
        return f"step {step:>{len(total)},}/{total}"
