"""Compiles this package's .cu files at run time, and launches their kernels on torch's current stream."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from cuda_kernels.runtime.source import Macro, parameter_names, source_text
from cuda_kernels.runtime.support import import_cupy

OPTIONS = ("-std=c++17",)
CUPY_ADDS = ("--device-as-default-execution-space", "-ftz=true")

Extent = int | tuple[int, ...]
Argument = torch.Tensor | list[torch.Tensor | None] | int | float | None


def blocks(items: int, per_block: int) -> int:
    """How many blocks it takes to cover `items`."""
    return -(-items // per_block)


class Kernels:
    """The kernels of one .cu file, with `constants` defined as macros. Compiled on first use, and cached by CuPy."""

    def __init__(self, file: str, **constants: Macro) -> None:
        self.file = file
        self.constants = tuple(constants.items())

    @property
    def source(self) -> str:
        return source_text(self.file, self.constants)

    def launch(self, name: str, grid: Extent, block: Extent, shared_bytes: int = 0, /, **arguments: Argument) -> None:
        """Queue a kernel on the current stream of its first tensor's device, and return at once.

        Arguments go by the names of the kernel's parameters. Tensors pass as pointers, a list of them as a struct of
        pointers, None as a null pointer, ints as `i64` and floats as `float`. `shared_bytes` is the size of a block's
        `extern __shared__` array.
        """
        names = parameter_names(self.file, name)
        in_order = [arguments[parameter] for parameter in names if parameter in arguments]
        if not len(in_order) == len(names) == len(arguments):
            raise TypeError(f"kernel {name} of {self.file} takes {', '.join(names)}, not {', '.join(arguments)}")
        self._queue(name, grid, block, shared_bytes, in_order)

    def _queue(self, name: str, grid: Extent, block: Extent, shared_bytes: int, arguments: list[Argument]) -> None:
        cupy = import_cupy()
        grid, block = (size if isinstance(size, tuple) else (size,) for size in (grid, block))
        if 0 in grid:
            return
        device = next(argument.device for argument in arguments if isinstance(argument, torch.Tensor))
        with cupy.cuda.Device(device.index), _cupy_stream(device.index, torch.cuda.current_stream(device).cuda_stream):
            kernel = _raw_kernel(self.file, self.constants, name, device.index, shared_bytes)
            kernel(grid, block, tuple(map(_value, arguments)), shared_mem=shared_bytes)
        if debugging():
            try:
                torch.cuda.synchronize(device)
            except RuntimeError as error:
                raise RuntimeError(f"kernel {name} of {self.file} failed: {error}") from error

    def compile(self, generation: str) -> str:
        """Compile for, say, "sm_75", which needs no GPU. Returns the compiler's report of registers and spills."""
        from cuda.bindings import nvrtc

        flags = [*OPTIONS, *CUPY_ADDS, f"-arch={generation}", "--ptxas-options=-v"]
        if nvrtc.nvrtcVersion()[1:] >= (12, 9):  # from then on it keeps a cache, and a hit comes with no report
            flags.append("--no-cache")
        options = [flag.encode() for flag in flags]
        _, program = nvrtc.nvrtcCreateProgram(self.source.encode(), self.file.encode(), 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        report = log.decode().rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise RuntimeError(f"{self.file} does not compile for {generation}:\n{report}")
        return report


def debugging() -> bool:
    """Whether to synchronise and check after each launch."""
    return os.environ.get("NNUE_DEBUG_SYNC") == "1"


@cache
def _raw_module(file: str, constants: tuple[tuple[str, Any], ...], device: int) -> Any:
    return import_cupy().RawModule(code=Kernels(file, **dict(constants)).source, options=OPTIONS)


@cache
def _raw_kernel(file: str, constants: tuple[tuple[str, Any], ...], name: str, device: int, shared_bytes: int) -> Any:
    kernel = _raw_module(file, constants, device).get_function(name)
    if shared_bytes:
        kernel.max_dynamic_shared_size_bytes = shared_bytes
    return kernel


@dataclass(frozen=True)
class _StreamHandle:
    pointer: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


@cache
def _cupy_stream(device: int, pointer: int) -> Any:
    return import_cupy().cuda.Stream.from_external(_StreamHandle(pointer))


def _value(argument: Argument) -> np.generic | np.ndarray:
    if isinstance(argument, list):  # CuPy passes an array of one item by value
        return np.array([_value(one) for one in argument]).view([("pointers", np.uint64, (len(argument),))])
    if isinstance(argument, torch.Tensor):
        if not argument.is_cuda:
            raise ValueError(f"a kernel was given a tensor on {argument.device}")
        return np.uint64(argument.data_ptr())
    if argument is None:
        return np.uint64(0)
    if isinstance(argument, float):
        return np.float32(argument)
    return np.uint64(int(argument) % 2**64)
