"""A net as one frozen value. The model, the kernels, the integer evaluator and the file formats derive from it.

The fields describe what an engine computes, in integers (`tdiv` rounds toward zero):

    acc        = bias + the rows of the active features                      for each view
    x          = activation(acc of the side to move) ‖ activation(acc of the other side)
    y          = W·x + b, then x = activation(y)                             for each layer of the position's stack
    positional = tdiv(output_scale · y, bias_scale) of the last layer, plus the skip term
    psqt       = tdiv(PSQT sum of the side to move − PSQT sum of the other side, 2)

A trained float weight is its integer divided by its tensor's scale.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import numpy.typing as npt

from nnue.features.buckets import BucketRule
from nnue.features.sets import FeatureSet

HIDDEN_CEILING = 127  # the largest activation of a dense layer


@dataclass(frozen=True)
class Layer:
    """One dense layer of a stack.

    With `lin = clamp(y >> shift, 0, 127)`, the activation `crelu` is `lin`, `screlu` is `lin² >> 7`, and `dual` is
    `min(y² >> (2·shift + 7), 127) ‖ lin`. The last layer has one output and no activation.
    """

    outputs: int
    weight_scale: float
    bias_scale: float
    activation: Literal["crelu", "screlu", "dual"] | None = None
    shift: int = 0
    weight_bits: Literal[8, 16] = 8
    bias_bits: Literal[16, 32] = 32
    weight_limit: int = 127
    """Training keeps the integer weights within ± this."""
    divisor: int = 1
    """Last layer only: it computes `tdiv(W·x, divisor) + b`."""
    factorised: bool = False
    """Training adds one shared weight and bias to all stacks."""


@dataclass(frozen=True)
class TensorSpec:
    """One stored tensor: its shape, how floats map to its integers, and its factoriser."""

    shape: tuple[int, ...]
    scale: float
    bits: int
    low: int
    high: int
    """Training keeps the integers within `low ... high`."""
    factor_rows: npt.NDArray[np.int32] | None = None
    """For each index of the first axis, the row of a smaller shared tensor that training adds to it."""


@dataclass(frozen=True)
class Architecture:
    """Everything about a net but its weights."""

    name: str
    features: tuple[FeatureSet, ...]
    """In file order."""
    width: int
    scale: int
    """Of the transformer's weights and bias."""
    activation: Literal["crelu", "screlu", "pairwise"]
    """With `c = clamp(acc, 0, ceiling)`: `c >> shift`, `c² >> shift`, or `c[j]·c[j + width/2] >> shift`."""
    ceiling: int
    shift: int
    layers: tuple[Layer, ...]
    buckets: BucketRule
    """Picks a position's stack and PSQT column."""
    psqt: bool
    output_scale: int
    """Raw output units in a float output of 1; also the scale of the PSQT."""
    value_divisor: int
    """Raw output units in one unit of the engine's score."""
    skip: Literal["none", "last", "difference"] = "none"
    """What the first layer adds straight to the output. `last`: its last neuron, which is then not activated, scaled
    and rounded by itself. `difference`: its last but one minus its last, added to the last layer's `y`."""
    concatenate: bool = False
    """The last layer reads the activations of all hidden layers, not only those of the one before it."""

    @property
    def rows(self) -> int:
        """Inputs, over all feature sets."""
        return sum(features.rows for features in self.features)

    @property
    def score_scale(self) -> float:
        """Units of the engine's score in a float output of 1."""
        return self.output_scale / self.value_divisor

    @property
    def view_outputs(self) -> int:
        """Activations that one view gives the first layer."""
        return self.width // 2 if self.activation == "pairwise" else self.width

    def activated(self, index: int) -> int:
        """Neurons of hidden layer `index` (from 0) that pass through its activation."""
        return self.layers[index].outputs - (index == 0 and self.skip == "last")

    def sources(self, index: int) -> range:
        """The hidden layers whose activations layer `index` reads, in order. Empty for the first layer."""
        everything = self.concatenate and index == len(self.layers) - 1
        return range(0 if everything else max(index - 1, 0), index)

    def inputs(self, index: int) -> int:
        """Inputs of layer `index`."""
        if index == 0:
            return 2 * self.view_outputs
        return sum(self.activated(i) * (2 if self.layers[i].activation == "dual" else 1) for i in self.sources(index))

    @cached_property
    def tensors(self) -> dict[str, TensorSpec]:
        """Every stored tensor by name. Sets count from 0 and dense layers from 1."""
        stacks = self.buckets.count
        specs = {"transformer_bias": TensorSpec((self.width,), self.scale, 16, *_limits(16))}
        for i, features in enumerate(self.features):
            specs[f"features{i}_weight"] = TensorSpec(
                (features.rows, self.width), self.scale, features.bits, *features.limits, features.factor_rows
            )
            if self.psqt:
                specs[f"features{i}_psqt"] = TensorSpec(
                    (features.rows, stacks), self.output_scale, 32, *_limits(32), features.factor_rows
                )
        for i, layer in enumerate(self.layers):
            shared = np.zeros(stacks, np.int32) if layer.factorised and stacks > 1 else None
            shape, limit = (stacks, layer.outputs, self.inputs(i)), layer.weight_limit
            specs[f"dense{i + 1}_weight"] = TensorSpec(
                shape, layer.weight_scale, layer.weight_bits, -limit, limit, shared
            )
            specs[f"dense{i + 1}_bias"] = TensorSpec(
                shape[:2], layer.bias_scale, layer.bias_bits, *_limits(layer.bias_bits), shared
            )
        return specs


def _limits(bits: int) -> tuple[int, int]:
    """The range of an integer type, cut to what float32 holds exactly."""
    largest = min(2 ** (bits - 1), 2**24) - 1
    return -largest, largest
