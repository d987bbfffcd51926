"""Launches dense_backward.cu."""

import torch

from cuda_kernels.head.dense import STRIP, FirstLayer
from cuda_kernels.head.grouping import Tiles
from cuda_kernels.runtime.gradient import buffer_constants
from cuda_kernels.runtime.kernels import Kernels, blocks

# A launch aims for this many warps. It is the same on every card, since it decides the order of float sums.
WARPS_WANTED = 1536


def backward_kernels(layer: FirstLayer, buffer: torch.dtype) -> Kernels:
    """`buffer` is the type of the gradient buffer."""
    return Kernels(
        "head/dense_backward.cu",
        WEIGHT_UNIT=layer.weight_scale / layer.gain,
        ACCUMULATOR_UNIT=layer.accumulator_scale / layer.gain,
        PENALTY=layer.penalty * layer.gain,
        **layer.constants,
        **buffer_constants(buffer),
    )


def dense_backward(
    layer: FirstLayer,
    tiles: Tiles,
    *,
    accumulators: torch.Tensor,
    weights: torch.Tensor,
    product_gradients: torch.Tensor,
    weight_gradients: torch.Tensor,
) -> torch.Tensor:
    """Add to the weights' gradients. Returns the accumulators' gradients, as bfloat16 in their place."""
    strips = tiles.order.numel() // STRIP
    run = min(max(blocks(strips * layer.slices, WARPS_WANTED), 4), 32)  # the strips that one warp takes
    warps = min(layer.slices, 4)
    backward_kernels(layer, weight_gradients.dtype).launch(
        "dense_backward",
        blocks(blocks(strips, run) * layer.slices, warps),
        32 * warps,
        accumulators=accumulators,
        positions=accumulators.shape[1],
        tile_places=tiles.places,
        tile_buckets=tiles.buckets,
        strips=strips,
        run=run,
        weights=weights,
        product_gradients=product_gradients,
        weight_gradients=weight_gradients,
    )
    return accumulators.view(torch.bfloat16)
