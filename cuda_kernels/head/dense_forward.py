"""Launches dense_forward.cu."""

import torch

from cuda_kernels.head.dense import MAX_EXACT, STRIP, FirstLayer
from cuda_kernels.head.grouping import TILE, Tiles
from cuda_kernels.runtime.gradient import buffer_constants
from cuda_kernels.runtime.kernels import Kernels


def forward_kernels(layer: FirstLayer) -> Kernels:
    return Kernels(
        "head/dense_forward.cu",
        LARGE=layer.activation.rounded and layer.activation.largest > MAX_EXACT,
        SUM_INPUTS=layer.penalty != 0,
        WARPS=_warps(layer),
        **layer.constants,
        **buffer_constants(torch.float32),
    )


def dense_forward(layer: FirstLayer, tiles: Tiles, accumulators: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Returns the layer's products by tile, and the sums of its inputs if it has a penalty."""
    shape = len(tiles.order), layer.outputs + (layer.penalty != 0), TILE
    products = tiles.order.new_empty(shape, dtype=torch.int32 if layer.activation.rounded else torch.float32)
    forward_kernels(layer).launch(
        "dense_forward",
        tiles.order.numel() // STRIP,
        32 * _warps(layer),
        accumulators=accumulators,
        positions=accumulators.shape[1],
        tile_places=tiles.places,
        tile_buckets=tiles.buckets,
        weights=weights,
        products=products,
    )
    return products


def _warps(layer: FirstLayer) -> int:
    """Fewer warps are faster, but with more than 16 slices each, a float sum of products might be rounded."""
    return 2 if layer.slices <= 32 else 4 if layer.slices <= 64 else 8
