"""The computer's own cores and memory, as against a GPU's."""

import errno
import os

# torch's CPU allocator on Unix and on Windows, C++ code, and a thread without room for its stack.
_NO_MEMORY = ("DefaultCPUAllocator", "bad_alloc", "bad allocation", "can't start new thread")


def cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def is_out_of_host_memory(error: BaseException) -> bool:
    """Return whether `error` says that the computer's own memory, not a GPU's, ran out."""
    if isinstance(error, RuntimeError):
        return any(words in str(error) for words in _NO_MEMORY)
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) and not type(error).__module__.startswith("cupy")
