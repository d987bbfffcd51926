"""CUDA graphs: a whole sequence of launches, on all its streams, replayed by one call."""

import gc
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

import torch

from cuda_kernels.runtime.kernels import debugging
from cuda_kernels.runtime.streams import named_stream

Work = Callable[[], object]

_capturing: ContextVar["Recording | None"] = ContextVar("capturing", default=None)


def possible(device: torch.device) -> bool:
    return device.type == "cuda" and not debugging()


class Recording:
    """What `work` queues on the GPU, captured without running it. It must have run before, to load its kernels.

    It is one graph, or if `work` calls `outside_graph`, a graph on either side of each such call.
    It may share the memory of a `sibling`, if neither leaves a result there for the other.
    """

    def __init__(self, work: Work, device: torch.device, sibling: "Recording | None" = None) -> None:
        self.graphs: list[torch.cuda.CUDAGraph] = []
        self._pool: Any = sibling._pool if sibling else torch.cuda.graph_pool_handle()
        self._parts: list[Work] = []
        self._stream, self._capture = named_stream(device, "capture"), ExitStack()
        collecting, token = gc.isenabled(), _capturing.set(self)
        gc.disable()  # collecting an earlier graph during a capture would invalidate it
        try:
            with torch.cuda.device(device), self._capture:
                self._begin_graph()
                work()
        finally:
            _capturing.reset(token)
            if collecting:
                gc.enable()

    def replay(self) -> None:
        for part in self._parts:
            part()

    def cut(self, between: Work) -> None:
        """End the graph that is being captured and begin another. Each replay calls `between` at this point."""
        self._capture.close()
        self._parts.append(between)
        self._begin_graph()

    def _begin_graph(self) -> None:
        graph = torch.cuda.CUDAGraph()
        self.graphs.append(graph)
        self._parts.append(graph.replay)
        # Thread-local, because the data loader's thread goes on making CUDA calls meanwhile.
        self._capture.enter_context(torch.cuda.graph(graph, self._pool, self._stream, "thread_local"))


def outside_graph(work: Work) -> None:
    """Do work that a graph cannot hold: now, or if a `Recording` is being made, at this point of each replay."""
    if recording := _capturing.get():
        recording.cut(work)
    else:
        work()


def milliseconds(work: Work, device: torch.device, repeats: int = 3) -> float:
    """The GPU's time for `work`, with no host time in it: a median over replays of `repeats` runs."""
    work()
    recording = Recording(lambda: [work() is None for _ in range(repeats)], device)
    with torch.cuda.device(device):
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
        for mark in marks:
            recording.replay()
            mark.record()
        marks[-1].synchronize()
    del recording
    torch.cuda.empty_cache()  # or the graph's memory would stay reserved beside whatever runs next
    return statistics.median(start.elapsed_time(end) for start, end in pairwise(marks)) / repeats
