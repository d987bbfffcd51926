"""What the benchmarks share: the steady state of a whole run, and the varied data's filters."""

import contextlib
import gc
import io
import itertools
import tempfile
from unittest import mock

import torch

import nnue
from data_loader import Filters, PositionStream
from nnue.step.train_step import TrainStep

GPU = torch.device("cuda", 0)
FILTERS = {"wld_filtered": False, "pc_filtered": False}


class _Timed(BaseException):
    """Ends a run. After an `Exception` it would spend seconds on a checkpoint."""


def steady_speed(run, steps):
    """Millions of positions a second over the last two thirds of so many steps of `run(folder)`, with all its waits.

    A callback would not do as the stopwatch, since a run then brings its weights up to date after every step.
    """
    marks, counter, take_step, sizes = [], itertools.count(1), TrainStep.run, []

    def timed(train_step, *arguments, **keywords):
        take_step(train_step, *arguments, **keywords)
        if (step := next(counter)) in (steps // 3, steps):
            marks.append(torch.cuda.current_stream().record_event(torch.cuda.Event(enable_timing=True)))
        if step == steps:
            sizes.append(train_step.batch_size)
            raise _Timed

    gc.collect()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        mock.patch.object(TrainStep, "run", timed),
        contextlib.suppress(_Timed),
    ):
        run(folder)
    marks[1].synchronize()
    return (steps - steps // 3) * sizes[0] / marks[0].elapsed_time(marks[1]) / 1e3


def train_speed(data, timed_steps, **settings):
    """`steady_speed` of `nnue.train`, at the start of a long run, before any validation or save."""
    settings |= {"steps": 10**6, "validate_every": 10**6}
    return steady_speed(lambda folder: nnue.train(data, **settings, out=folder), timed_steps)


def resident_positions(data):
    """A million positions on the GPU."""
    with PositionStream([data], 2**20, filters=Filters(**FILTERS), device=GPU) as stream:
        return next(stream).clone()
