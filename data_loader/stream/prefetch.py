"""The thread that builds pools ahead of their consumer."""

import atexit
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext, suppress
from functools import cache

import torch

from data_loader.errors import DataError
from data_loader.host import is_out_of_host_memory
from data_loader.stream.cpu import CpuLoader, FilteredWindow
from data_loader.stream.order import visits
from data_loader.stream.shuffle import Pool, PoolStart, counted, pools


class _Stopped(Exception):
    pass


@cache
def _cuda_stream(device: torch.device) -> torch.cuda.Stream:
    """The loader's stream, shared as torch keeps freed memory by stream. Its kernels go ahead of training's."""
    return torch.cuda.Stream(device, priority=-1)


class Prefetcher:
    """Keeps one shuffled pool ready beside the one being served, and gathers a third.

    A consumer's host code may run far ahead of its GPU. So a pool's memory counts as free only once the GPU has passed
    an event recorded when the consumer moved on; the prefetcher waits for that, and the consumer does not.
    """

    def __init__(
        self, loader: CpuLoader, start: PoolStart, capacity: int, seed: int, held_out: bool, device: torch.device
    ) -> None:
        self._loader, self._device = loader, device
        self._ready: queue.SimpleQueue[Pool | BaseException] = queue.SimpleQueue()
        self._vacancies: queue.SimpleQueue[torch.cuda.Event | None] = queue.SimpleQueue()
        self._vacancies.put(None)
        self._stopping = False
        self._thread = threading.Thread(
            target=self._run, args=(start, capacity, seed, held_out), name="data-loader", daemon=True
        )
        try:
            self._thread.start()
        except RuntimeError as error:
            raise _explained(error, loader.device) from None

    def take(self, while_waiting: Callable[[], None]) -> Pool:
        """The next pool, for use on torch's current stream. Raises what the thread raised."""
        stream = torch.cuda.current_stream(self._device) if self._device.type == "cuda" else None
        finished = stream.record_event(torch.cuda.Event(blocking=True)) if stream else None
        self._vacancies.put(finished)
        pool = None
        while pool is None:
            began, was_reading = time.perf_counter(), self._loader.is_reading
            is_idle = self._ready.empty() and (finished is None or finished.query())
            with suppress(queue.Empty):
                pool = self._ready.get(timeout=0.005)
            if is_idle and was_reading:
                self._loader.counters.reading_wait += time.perf_counter() - began
            elif is_idle:
                self._loader.counters.decoding_wait += time.perf_counter() - began
            if pool is None:
                while_waiting()
        if isinstance(pool, BaseException):
            raise pool
        positions = pool.positions.to(self._device)  # a copy only for devices that our kernels do not run on
        if stream:
            positions.record_stream(stream)
        return Pool(pool.start, positions)

    def stop(self) -> None:
        """End the thread, and wait for that."""
        self._ask_to_stop()
        if not threading.current_thread().name.startswith("data-"):  # the garbage collector may run on any thread
            self._thread.join()

    def abandon(self) -> None:
        """As `stop`, but leave a thread that cannot end at once, as when Numba is compiling, to end by itself."""
        self._ask_to_stop()
        if not self.has_ended(0.5):
            atexit.register(self._thread.join)  # Python must not shut down under a thread that is inside torch

    def has_ended(self, timeout: float) -> bool:
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _ask_to_stop(self) -> None:
        self._stopping = True
        self._vacancies.put(None)

    def _run(self, start: PoolStart, capacity: int, seed: int, held_out: bool) -> None:
        loader = self._loader
        try:
            order = visits(loader.sources, seed, start.places, loader.is_resident, self._check_stop)
            on_gpu = loader.device.type == "cuda"
            with (
                torch.cuda.device(loader.device) if on_gpu else nullcontext(),
                torch.cuda.stream(_cuda_stream(loader.device)) if on_gpu else nullcontext(),
                closing(loader.filtered_windows(order)) as filtered,
            ):
                windows = self._until_stopped(counted(loader, filtered, held_out))
                for pool in pools(loader, windows, start, capacity, seed, self._make_room):
                    self._ready.put(pool)
                    del pool
        except _Stopped:
            pass
        except BaseException as error:
            self._ready.put(_explained(error, loader.device))
        finally:
            for source in loader.sources:
                source.file.close()

    def _until_stopped(self, windows: Iterator[FilteredWindow]) -> Iterator[FilteredWindow]:
        while True:
            self._check_stop()
            yield next(windows)

    def _make_room(self) -> None:
        if finished := self._vacancies.get():
            finished.synchronize()
        self._check_stop()

    def _check_stop(self) -> None:
        if self._stopping:
            raise _Stopped


def _explained(error: BaseException, device: torch.device) -> BaseException:
    """The exception that the consumer gets for one that was raised in loading on `device`."""
    if isinstance(error, torch.OutOfMemoryError) and device.type == "cuda" and not is_out_of_host_memory(error):
        return DataError("the GPU ran out of memory for loading data; lower --loader-memory or --batch-size")
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or is_out_of_host_memory(error):
        return MemoryError("the host ran out of memory for loading data; lower --loader-memory or --num-workers")
    if isinstance(error, OSError):
        return DataError(f"{error.filename or 'reading the data'}: {error.strerror}")
    return error
