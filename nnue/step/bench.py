"""How fast the training step runs, where its time goes, and how near that is to what the memory allows."""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch

from cuda_kernels.runtime import graphs
from data_loader.position.tensors import as_records
from data_loader.stream.stream import PositionStream
from nnue.features.listing import list_features
from nnue.step.meter import Meter
from nnue.step.train_step import PHASES, Phase, TrainStep

LR = 1e-4  # the weights must move as in training, and stay as ordinary
BURST_SECONDS = 0.05


@dataclass(frozen=True)
class PhaseTime:
    name: str
    milliseconds: float
    bytes: int
    """The least that it must move through main memory, with each input read once and each output written once."""


def positions_per_second(train_step: TrainStep, batches: Iterator[torch.Tensor], seconds: float) -> float:
    """The speed of whole steps by the wall clock, after a warm-up."""

    def run(steps: int, seconds: float = 0) -> float:
        """The time of a step, in bursts of `steps`. The clock ends the run, since a loader's stalls spoil estimates."""
        _wait(train_step.device)
        start, meter, bursts = time.perf_counter(), Meter(train_step.device), 0
        while not bursts or time.perf_counter() - start < seconds:
            bursts += 1
            for positions in itertools.islice(batches, steps):
                train_step.run(positions, LR, 1.0, leave_open=True)
            # As in a run, the host sleeps until the burst before is done, which leaves its core to the loader.
            meter.add(0, steps, train_step.take_loss())
            list(meter.readings())
        list(meter.readings(everything=True))
        return (time.perf_counter() - start) / (bursts * steps)

    run(2)
    step = run(2)
    for span in (2 * BURST_SECONDS, seconds):
        step = run(max(int(BURST_SECONDS / step), 1), span)
    return train_step.batch_size / step


def loader_speed(
    train_step: TrainStep, stream: PositionStream, seconds: float
) -> tuple[float, Literal["disk", "decoding"]]:
    """Positions a second when training from `stream`, and which of its halves the step waited for longer."""
    positions_per_second(train_step, stream, seconds / 4)
    reading, decoding = stream.counters.reading_wait, stream.counters.decoding_wait
    speed = positions_per_second(train_step, stream, seconds)
    on_disk = stream.counters.reading_wait - reading > stream.counters.decoding_wait - decoding
    return speed, "disk" if on_disk else "decoding"


def phases(train_step: TrainStep) -> list[PhaseTime]:
    """Times ever longer beginnings of the step and takes differences, so each phase finds the caches as in training."""
    train_step.close()
    sizes = _least_bytes(train_step)
    # The whole step goes first, since the others leave gradients behind that it would learn from.
    ends = [_milliseconds(train_step, partial(train_step.step_until, phase)) for phase in reversed(PHASES)]
    times = [max(end - start, 0.0) for start, end in itertools.pairwise([0.0, *reversed(ends)])]
    return [PhaseTime(phase, time, sizes[phase]) for phase, time in zip(PHASES, times, strict=True)]


def bandwidth(train_step: TrainStep) -> float:
    """Bytes read and written a second by a large copy."""
    source = torch.ones(2**26, device=train_step.device)
    target = source.clone()
    return 2 * source.nbytes / _milliseconds(train_step, lambda: torch.neg(source, out=target)) * 1000


def _least_bytes(train_step: TrainStep) -> dict[Phase, int]:
    encoding, count, width = (
        train_step.parameters.copy.encoding,
        train_step.batch_size,
        train_step.network.architecture.width,
    )
    lists, counts = list_features(train_step.network.architecture.features, as_records(train_step.positions))
    entries, rows = int(counts.sum()), torch.from_numpy(lists[lists >= 0]).unique()
    touched, touched_bytes = len(rows) * width, int((rows < encoding.byte_rows).sum()) * width
    copy, gradient = (2 if encoding.packed else 4), (4 if train_step.backend.fusion == "none" else 2)
    arrays = train_step.optimizer.arrays
    moving = int(arrays["second"].count_nonzero())
    moving_bytes = int(arrays["second"][: encoding.byte_rows * width].count_nonzero())
    return {
        "features": train_step.positions.nbytes + 4 * entries,
        "transformer forward": (4 + 8) * entries + copy * (touched + 2 * count * width) - touched_bytes,
        "head and loss": (2 * copy + gradient) * 2 * count * width,
        "transformer backward": 8 * entries + gradient * 2 * count * width + 4 * touched,
        "optimizer": (24 + 4 * ("other_first" in arrays) + copy) * moving - moving_bytes + 8 * touched,
    }


def _milliseconds(train_step: TrainStep, work: Callable[[], object]) -> float:
    if train_step.backend.replayed:
        return graphs.milliseconds(work, train_step.device)
    times = []
    for _ in range(3):
        _wait(train_step.device)
        start = time.perf_counter()
        work()
        _wait(train_step.device)
        times.append(1000 * (time.perf_counter() - start))
    return min(times)


def _wait(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
