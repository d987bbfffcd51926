"""What the benchmarks share: the speed of a run, and the varied data's filters."""

import contextlib
import gc
import io
import itertools
import tempfile
import time
from unittest import mock

import torch

import nnue
from data_loader import Filters, PositionStream
from nnue.step.train_step import TrainStep

GPU = torch.device("cuda", 0)
FILTERS = {"wld_filtered": False, "pc_filtered": False}
START_UP_STEPS = 3  # they compile kernels and record graphs


class _Timed(BaseException):
    """Ends a run. After an `Exception` it would spend seconds on a checkpoint."""


def _watch(run, after_step):
    """Call `after_step(step, batch_size)` as each step of `run(folder)` is queued. Returns the time at its end.

    A callback would not do as the stopwatch, since a run then brings its weights up to date after every step.
    """
    counter, take_step = itertools.count(1), TrainStep.run

    def watched(train_step, *arguments, **keywords):
        take_step(train_step, *arguments, **keywords)
        after_step(next(counter), train_step.batch_size)

    gc.collect()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(io.StringIO()),
        mock.patch.object(TrainStep, "run", watched),
    ):
        with contextlib.suppress(_Timed):
            run(folder)
        return time.perf_counter()


def steady_speed(run, steps):
    """Millions of positions a second over the last two thirds of so many steps of `run(folder)`, with all its waits."""
    marks, sizes = [], []

    def mark(step, batch_size):
        if step in (steps // 3, steps):
            marks.append(torch.cuda.current_stream().record_event(torch.cuda.Event(enable_timing=True)))
        if step == steps:
            sizes.append(batch_size)
            raise _Timed

    _watch(run, mark)
    marks[1].synchronize()
    return (steps - steps // 3) * sizes[0] / marks[0].elapsed_time(marks[1]) / 1e3


def whole_speed(data, **settings):
    """Millions of positions a second from the end of the start-up until `nnue.train` has saved and exported."""
    started, sizes = [], []

    def count(step, batch_size):
        if step == START_UP_STEPS:
            torch.cuda.synchronize()
            started.append(time.perf_counter())
        elif started:
            sizes.append(batch_size)

    ended = _watch(lambda folder: nnue.train(data, **settings, out=folder), count)
    return sum(sizes) / (ended - started[0]) / 1e6


def train_speed(data, timed_steps, **settings):
    """`steady_speed` of `nnue.train`, at the start of a long run, before any validation or save."""
    settings |= {"steps": 10**6, "validate_every": 10**6}
    return steady_speed(lambda folder: nnue.train(data, **settings, out=folder), timed_steps)


def resident_positions(data):
    """A million positions on the GPU."""
    with PositionStream([data], 2**20, filters=Filters(**FILTERS), device=GPU) as stream:
        return next(stream).clone()
