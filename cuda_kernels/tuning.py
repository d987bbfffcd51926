"""The transformer's fastest launch shapes: timed once for each GPU, net and batch size, then read from a cache."""

import contextlib
import hashlib
import os
from pathlib import Path

import torch

from cuda_kernels import graphs
from cuda_kernels.transformer import Shape, SparseLists

FORWARD = (Shape(32, 4), Shape(16, 4), Shape(32, 8), Shape(8, 4))
BACKWARD = tuple(Shape(lanes, 4, share=share) for lanes in (8, 16, 32) for share in (1, 4))

Shapes = tuple[Shape, Shape]


def best_shapes(lists: SparseLists, table: torch.Tensor, gradient_type: torch.dtype, into: torch.Tensor) -> Shapes:
    """For the forward and the backward pass. `into`, the table's gradient, must be zero, and is so again afterwards."""
    device, (_, positions, slots) = table.device, lists.lists.shape
    facts = (torch.cuda.get_device_name(device), table.shape, table.dtype, gradient_type, into.dtype, slots)
    key = repr((*facts, positions.bit_length(), lists.parallel, FORWARD, BACKWARD))
    path = _cache_folder() / f"shapes-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    with contextlib.suppress(OSError, ValueError, IndexError):
        forward, backward = map(int, path.read_text().split())
        return FORWARD[forward], BACKWARD[backward]

    def time_forward(index: int) -> float:
        lists.forward_shape = FORWARD[index]
        return graphs.milliseconds(lambda: lists.sum_rows([table], learning=False), device)

    def time_backward(index: int) -> float:
        lists.backward_shape = BACKWARD[index]
        return graphs.milliseconds(lambda: lists.add_rows([gradients], [into]), device)

    forward = min(range(len(FORWARD)), key=time_forward)
    lists.sum_rows([table], learning=True)
    gradients = into.new_ones((2, positions, into.shape[1]), dtype=gradient_type)
    backward = min(range(len(BACKWARD)), key=time_backward)
    into.zero_()
    with contextlib.suppress(OSError):  # a read-only home costs a second at each start, nothing more
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{forward} {backward}\n")
    return FORWARD[forward], BACKWARD[backward]


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "nnue-lightning"
