"""Launches tail.cu."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from cuda_kernels.head.dense import STRIP, FirstLayer
from cuda_kernels.head.grouping import TILE, Tiles
from cuda_kernels.head.layers import ROW_BYTES, SHARED_BYTES, TailLayer, layer_constants, row_count, staged_floats
from cuda_kernels.head.loss import Curve
from cuda_kernels.runtime.gradient import buffer_constants
from cuda_kernels.runtime.kernels import Kernels, blocks
from cuda_kernels.runtime.source import Macro

STRETCHES = 16  # of the tiles, which blocks take in turn


class Output(NamedTuple):
    """How a net's layers make its output. The fields are macros of output.cuh."""

    stacks: int
    exact: bool
    skip: str
    first_scale: int
    final_scale: int
    output_scale: int
    score_scale: float


class LayerTensors(NamedTuple):
    """The fields of layers.cuh's Tensors."""

    weights: torch.Tensor
    biases: torch.Tensor
    weight_gradients: torch.Tensor
    bias_gradients: torch.Tensor


class Tail:
    """The tail's kernel for one net. `buffer` is the type of the gradient buffer.

    A tile's values stay in shared memory if they fit there beside one layer's weights, and else go to global memory.
    """

    def __init__(
        self, first: FirstLayer, layers: tuple[TailLayer, ...], output: Output, curve: Curve, buffer: torch.dtype
    ) -> None:
        self.bands, self.warps = blocks(first.outputs, 8), 4 if len(layers) > 1 else 1
        self.rows = row_count(layers) + 1 + self.warps * layers[-1].outputs
        staged_bytes, row_bytes = 4 * staged_floats(layers), self.rows * ROW_BYTES
        self.rows_shared = staged_bytes + row_bytes <= SHARED_BYTES
        self.shared_bytes = staged_bytes + (row_bytes if self.rows_shared else 0)
        self.output_constants: dict[str, Macro] = {
            "TILE": TILE,
            "SPARE_ROW": row_count(layers),
            "ROUNDED": first.activation.rounded,
            "PENALTY": first.penalty,
            **layer_constants(layers),
            **{name.upper(): value for name, value in output._replace(skip=output.skip.upper())._asdict().items()},
            **{name.upper(): float(value) for name, value in curve._asdict().items()},
            **buffer_constants(buffer),
        }
        """The macros of output.cuh, but for THREADS."""
        self.kernels = Kernels(
            "head/tail.cu",
            THREADS=32 * self.warps,
            ROWS=self.rows,
            STAGED=staged_floats(layers),
            ROWS_SHARED=self.rows_shared,
            GAIN=first.gain,
            **self.output_constants,
        )

    def launch(
        self,
        tiles: Tiles,
        *,
        products: torch.Tensor,
        records: torch.Tensor,
        lambda_: torch.Tensor,
        psqt_sums: torch.Tensor | None,
        layers: Sequence[LayerTensors],
        raw: torch.Tensor,
        psqt_gradients: torch.Tensor | None,
        totals: torch.Tensor,
        learning: bool,
    ) -> torch.Tensor | None:
        """Returns the products' gradients when learning. The tensors from `raw` on take results; see tail.cu."""
        count, shape = len(tiles.buckets), (tiles.order.numel() // STRIP, self.bands, 32, 2, 2)
        product_gradients = products.new_empty(shape, dtype=torch.float16) if learning else None
        self.kernels.launch(
            "tail",
            (STRETCHES, blocks(count, STRETCHES)),
            32 * self.warps,
            self.shared_bytes,
            order=tiles.order,
            tile_places=tiles.places,
            tile_buckets=tiles.buckets,
            tiles=count,
            products=products,
            records=records,
            positions=len(records),
            lambda_=lambda_,
            psqt_sums=psqt_sums,
            stacks=[tensor for layer in layers for tensor in layer],
            scratch=None if self.rows_shared else raw.new_empty((count, self.rows, ROW_BYTES // 4)),
            raw=raw,
            psqt_gradients=psqt_gradients,
            product_gradients=product_gradients,
            totals=totals,
        )
        return product_gradients
