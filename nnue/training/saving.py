"""Writing checkpoints and nets while training goes on. nnue/formats/checkpoint.py reads the checkpoints."""

import errno
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from data_loader.io.in_use import InUse
from data_loader.io.paths import replacing
from nnue.errors import NnueError
from nnue.formats.checkpoint import State


def write_checkpoint(state: State, path: Path, previous: Path) -> None:
    """Once the new checkpoint is written, the one that it replaces becomes `previous`."""
    try:
        with replacing(path) as file:
            # With the version, a Trainer that is given this file gets far enough for the module to say what it is.
            torch.save({"nnue": state, "pytorch-lightning_version": "2.5.0"}, file)
            file.flush()
            if path.exists():
                with suppress(PermissionError):  # one of them is in use, and the new checkpoint matters more
                    _keep(path, previous)
    except InUse:
        raise
    except (OSError, RuntimeError) as error:
        # torch's writer fails again as it closes, which hides the first error
        cause = error if isinstance(error, OSError) else error.__context__
        if not isinstance(cause, OSError):
            raise
        reason = "the disk is full" if cause.errno == errno.ENOSPC else cause.strerror
        kept = "; the previous checkpoint is intact" if path.exists() else ""
        raise NnueError(f"{path}: cannot be written: {reason}{kept}") from error


def _keep(path: Path, previous: Path) -> None:
    """A hard link leaves no moment at which `path` is missing. Some file systems have none."""
    previous.unlink(missing_ok=True)
    try:
        os.link(path, previous)
    except OSError:
        path.rename(previous)


class Saver:
    """Writes on a thread of its own, one thing at a time. Training waits only for the copy to host memory."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "saver")
        self._pending: Future[Any] | None = None  # its result is the copy
        # Kept for the next copy. torch reuses pinned memory only once the GPU has caught up, and pins more meanwhile.
        self._pinned: list[torch.Tensor] = []

    def start(self, write: Callable[[Any], object], tensors: Any, device: torch.device) -> None:
        """Call `write` with a copy of `tensors` as they are after the work queued so far."""
        self.wait()
        copy, copied = _map_tensors(partial(self._copy, list(self._pinned)), tensors, {}), None
        if device.type == "cuda":
            copied = torch.cuda.current_stream(device).record_event(torch.cuda.Event(blocking=True))

        def work() -> Any:
            if copied is not None:
                copied.synchronize()
            write(copy)
            return copy

        self._pending = self._thread.submit(work)

    def follow(self, write: Callable[[Any], object]) -> None:
        """Call `write` with the copy that `start` has just made, if and when that one's write succeeds."""
        started = self._pending
        assert started
        self._pending = self._thread.submit(lambda: write(started.result()))

    def finish(self, write: Callable[[Any], object], tensors: Any, device: torch.device) -> None:
        """`start` and `wait`, with no copy of tensors that are on the CPU already."""
        if device.type == "cuda":
            self.start(write, tensors, device)
        else:
            self.wait()
            write(on_host(tensors))
        self.wait()

    @property
    def busy(self) -> bool:
        return self._pending is not None and not self._pending.done()

    def wait(self) -> None:
        """Raises what the last write raised."""
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def close(self) -> None:
        self._thread.shutdown()
        self._pending, self._pinned = None, []

    def _copy(self, unused: list[torch.Tensor], tensor: torch.Tensor) -> torch.Tensor:
        if not tensor.is_cuda:
            return tensor.to("cpu", copy=True)
        for index, buffer in enumerate(unused):
            if (buffer.shape, buffer.dtype) == (tensor.shape, tensor.dtype):
                return unused.pop(index).copy_(tensor, non_blocking=True)
        self._pinned.append(torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True))
        return self._pinned[-1].copy_(tensor, non_blocking=True)


def on_host(tree: Any, copy: bool = False) -> Any:
    """Returns nested dicts and lists with their tensors and arrays as tensors on the CPU."""
    return _map_tensors(lambda tensor: tensor.to("cpu", copy=copy), tree, {})


def _map_tensors(function: Callable[[torch.Tensor], torch.Tensor], item: Any, done: dict[object, torch.Tensor]) -> Any:
    """A tensor that occurs twice is mapped once. A closure would keep `done` alive until a garbage collection."""
    if isinstance(item, dict):
        return {key: _map_tensors(function, value, done) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_map_tensors(function, value, done) for value in item]
    if isinstance(item, np.ndarray):
        item = torch.from_numpy(item)
    if not isinstance(item, torch.Tensor):
        return item
    key = item.device, item.data_ptr(), item.shape, item.stride(), item.dtype
    if key not in done:
        done[key] = function(item.detach())
    return done[key]
