"""The sparse feature transformer under autograd."""

import math
from typing import Any

import torch
from torch import nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from cuda_kernels.runtime.streams import Fork
from cuda_kernels.runtime.support import can_run_kernels
from cuda_kernels.transformer.lists import CudaLists
from nnue.errors import NnueError
from nnue.model.lists import FeatureLists, TorchLists


class FeatureTransformer(nn.Module):
    """A linear layer over sparse inputs of 0 or 1, applied to two perspectives.

    With float32 weights on an NVIDIA GPU it runs our kernels, each perspective on its own stream unless `streams` is 1.
    Anywhere else it runs plain torch.
    """

    def __init__(self, inputs: int, width: int, *, streams: int = 2) -> None:
        super().__init__()
        if inputs < 1 or width < 1 or streams not in (1, 2):
            raise NnueError(f"expected positive sizes and 1 or 2 streams, not {inputs}, {width} and {streams}")
        self.streams = streams
        bound = 1 / math.sqrt(inputs)
        self.weight = nn.Parameter(torch.empty(inputs, width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(width).uniform_(-bound, bound))

    def forward(self, first: torch.Tensor, second: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each perspective's accumulators (positions, width), from its active inputs (positions, slots).

        Negative entries are padding, and may stand anywhere.
        """
        if first.ndim != 2 or first.shape != second.shape or first.is_floating_point() or second.is_floating_point():
            raise NnueError("expected two integer tensors of the same shape (positions, slots)")
        both, inputs = torch.stack([first, second]).to(self.weight.device), len(self.weight)
        torch._assert_async((both < inputs).all(), f"an active input is not below {inputs}")
        lists: FeatureLists
        if runs_kernels(self.weight):
            padded = functional.pad(both.clamp(min=-1).int(), (0, -both.shape[2] % 8), value=-1)
            lists = CudaLists(padded, padded.new_full(both.shape[:2], both.shape[2]), self.streams == 2)
        else:
            lists = TorchLists(both)
        sums = transform(lists, self.weight)[0] + self.bias
        return sums[0], sums[1]


def runs_kernels(weight: torch.Tensor) -> bool:
    return weight.dtype == torch.float32 and can_run_kernels(weight.device)


def transform(lists: FeatureLists, *tables: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """`lists.transformer_forward`, differentiable by the tables."""
    learning = torch.is_grad_enabled() and any(table.requires_grad for table in tables)
    return _Transform.apply(lists, learning, *tables)


class _Transform(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lists: FeatureLists, learning: bool, *tables: torch.Tensor) -> tuple[torch.Tensor, ...]:
        ctx.lists, ctx.shapes = lists, [table.shape for table in tables]
        with Fork(tables[0].device, isinstance(lists, CudaLists) and lists.parallel) as fork:
            if learning:
                with fork.branch("sort", urgent=True):
                    lists.sort(len(tables[0]))
            return tuple(lists.transformer_forward([_aligned(table) for table in tables]))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        tables = [gradient.new_zeros(shape) for gradient, shape in zip(gradients, ctx.shapes, strict=True)]
        ctx.lists.transformer_backward([_aligned(gradient) for gradient in gradients], tables)
        return None, None, *tables


def _aligned(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor at a 16-byte boundary, as the kernels need. A slice of someone's flat buffer may not be."""
    tensor = tensor.detach().contiguous()
    return tensor.clone() if tensor.data_ptr() % 16 else tensor
