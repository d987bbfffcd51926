"""Launches single_layer.cu."""

import torch

from cuda_kernels.head.dense import FirstLayer
from cuda_kernels.head.grouping import Tiles
from cuda_kernels.head.tail import LayerTensors, Tail
from cuda_kernels.runtime.kernels import Kernels, blocks


def fits(layer: FirstLayer) -> bool:
    """Whether the kernel can run a head that has only this layer."""
    return layer.outputs == 1 and not layer.penalty and _threads(layer) <= 1024


def single_layer_kernels(layer: FirstLayer, tail: Tail) -> Kernels:
    return Kernels(
        "head/single_layer.cu",
        THREADS=_threads(layer),
        WEIGHT_UNIT=float(layer.weight_scale),
        ACCUMULATOR_UNIT=float(layer.accumulator_scale),
        **(tail.output_constants | layer.activation.constants),
    )


def single_layer(
    layer: FirstLayer,
    tail: Tail,
    tiles: Tiles,
    *,
    accumulators: torch.Tensor,
    tensors: LayerTensors,
    learning: bool,
    **batch: torch.Tensor | None,
) -> None:
    """When learning, the accumulators' gradients take their place, as bfloat16. `batch` is as for the tail."""
    single_layer_kernels(layer, tail).launch(
        "single_layer",
        len(tiles.buckets),
        _threads(layer),
        order=tiles.order,
        tile_places=tiles.places,
        tile_buckets=tiles.buckets,
        accumulators=accumulators,
        positions=accumulators.shape[1],
        stacks=list(tensors),
        learning=learning,
        **batch,
    )


def _threads(layer: FirstLayer) -> int:
    return 32 * blocks(2 * blocks(layer.activation.columns, 8), 32)
