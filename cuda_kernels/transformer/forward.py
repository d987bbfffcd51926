"""Launches forward.cu."""

import torch

from cuda_kernels.runtime.gradient import instructions
from cuda_kernels.runtime.kernels import Kernels
from cuda_kernels.transformer.launch_config import LaunchConfig


def forward_kernels(row_words: int, dtype: torch.dtype, config: LaunchConfig, byte_rows: int = 0) -> Kernels:
    """The kernels for a table of this type: int32 if it is packed, or else float16 or float32."""
    packed = dtype == torch.int32
    encoding = {"PACKED": packed, "HALVES": dtype == torch.float16, "BYTE_ROWS": byte_rows if packed else 0}
    return Kernels("transformer/forward.cu", **encoding, **config.constants(row_words), **instructions())


def transformer_forward(
    config: LaunchConfig,
    *,
    table: torch.Tensor,
    byte_rows: int,
    lists: torch.Tensor,
    counts: torch.Tensor,
    order: torch.Tensor | None,
    sums: torch.Tensor,
) -> None:
    """Write each position's sum of its listed rows to its place in `sums`, for one perspective."""
    (rows, row_words), (positions, slots) = table.view(torch.int32).shape, lists.shape
    forward_kernels(row_words, table.dtype, config, byte_rows).launch(
        "transformer_forward",
        config.grid(row_words, positions),
        config.threads,
        table=table,
        rows=rows,
        lists=lists,
        counts=counts,
        order=order,
        positions=positions,
        slots=slots,
        sums=sums,
    )
