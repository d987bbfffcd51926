"""The step's head and loss in our kernels: all of it, or only the transformer's activation."""

from functools import partial
from typing import Any

import torch

from cuda_kernels.head import single_layer
from cuda_kernels.head.dense_backward import dense_backward
from cuda_kernels.head.dense_forward import dense_forward
from cuda_kernels.head.grouping import group_by_bucket
from cuda_kernels.head.loss import Curve
from cuda_kernels.head.tail import LayerTensors
from cuda_kernels.runtime import graphs
from nnue.step.backends.cuda.head_terms import first_layer, tail, transformer_activation
from nnue.step.backends.torch.head import TorchHead
from nnue.step.loss import Loss
from nnue.step.parameters import Parameters


class FusedHead:
    """The `StepHead` of fusion level "full"."""

    def __init__(self, parameters: Parameters, curve: Curve) -> None:
        self.parameters, self.architecture = parameters, parameters.network.architecture
        copy, buffer = parameters.copy.tensors, parameters.kernel_buffer
        rounded = parameters.copy.encoding.rounded
        self.first = first_layer(self.architecture, curve, rounded)
        self.tail = tail(self.architecture, curve, buffer.dtype, rounded)
        self.layers = []
        for number in range(1, len(self.architecture.layers) + 1):
            weights, biases = f"dense{number}_weight", f"dense{number}_bias"
            gradients = (parameters.part(buffer, f"{name}.weight") for name in (weights, biases))
            self.layers.append(LayerTensors(copy[weights], copy[biases], *gradients))
        self.in_one_kernel = len(self.layers) == 1 and single_layer.fits(self.first)

    def prepare(self, buckets: torch.Tensor, places: torch.Tensor | None) -> None:
        count, stacks, floats = len(buckets), self.architecture.buckets.count, self.parameters.weights
        self.tiles = group_by_bucket(buckets, stacks, places)
        self.psqt_gradients = floats.new_zeros((2, count, stacks)) if self.architecture.psqt else None
        self.raw = floats.new_empty((2, count))

    def run(
        self, sums: list[torch.Tensor], positions: torch.Tensor, lambda_: torch.Tensor, learning: bool
    ) -> list[torch.Tensor]:
        first, tiles, tensors = self.first, self.tiles, self.layers[0]
        batch: dict[str, Any] = {
            "records": positions,
            "lambda_": lambda_,
            "psqt_sums": sums[1] if self.architecture.psqt else None,
            "raw": self.raw,
            "psqt_gradients": self.psqt_gradients,
            "totals": self.parameters.kernel_buffer[len(self.parameters.weights) :],
            "learning": learning,
        }
        if self.in_one_kernel:
            single_layer.single_layer(first, self.tail, tiles, accumulators=sums[0], tensors=tensors, **batch)
        else:
            products = dense_forward(first, tiles, sums[0], tensors.weights)
            product_gradients = self.tail.launch(tiles, products=products, layers=self.layers, **batch)
            if product_gradients is not None:
                dense_backward(
                    first,
                    tiles,
                    accumulators=sums[0],
                    weights=tensors.weights,
                    product_gradients=product_gradients,
                    weight_gradients=tensors.weight_gradients,
                )
        gradients = sums[0].view(torch.bfloat16), self.psqt_gradients
        return [one for one in gradients if learning and one is not None]

    def outputs(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.raw[0], self.raw[1]

    def choose_by_timing(self, sums: list[torch.Tensor], positions: torch.Tensor) -> None:
        """Keep to one kernel only if it is faster than three. The gradients must be zero, and are left so."""
        times, lambda_ = {}, self.raw.new_ones(len(positions))
        for self.in_one_kernel in (True, False):
            work = partial(self.run, sums, positions, lambda_, learning=True)
            times[self.in_one_kernel] = graphs.milliseconds(work, positions.device)
        self.in_one_kernel = times[True] <= times[False]
        self.parameters.buffer.zero_()


class FusedActivationHead(TorchHead):
    """The `StepHead` of fusion level "activation": autograd takes over after the transformer's activation."""

    def __init__(self, parameters: Parameters, loss: Loss, quantise: bool) -> None:
        super().__init__(parameters, loss, quantise)
        self.activation = transformer_activation(self.network.architecture, quantise)

    def first_leaf(self, accumulators: torch.Tensor) -> torch.Tensor:
        return self.activation.forward(accumulators)

    def accumulator_gradients(self, accumulators: torch.Tensor, leaf_gradients: torch.Tensor) -> torch.Tensor:
        return self.activation.backward(accumulators, leaf_gradients)

    def activations(self, leaf: torch.Tensor) -> torch.Tensor:
        return leaf
