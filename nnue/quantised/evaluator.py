"""What an engine computes from a net, to the last integer. `Architecture` gives the formulas.

Float layers are computed in doubles, so an engine's float32 may now and then truncate to the next whole number.
"""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from data_loader.jit import jit
from data_loader.position.record import RECORD, WORDS, Records
from nnue.architecture.description import Architecture
from nnue.architecture.head import HeadValues, finish_head
from nnue.errors import NnueError
from nnue.features.listing import list_buckets, list_features
from nnue.quantised.net import Net

Integers = npt.NDArray[np.int64]
BLOCK = 1024  # positions at a time, which bounds the memory


class Evaluation(NamedTuple):
    """A net's outputs for the side to move, with one entry for each position."""

    psqt: Integers
    positional: Integers
    value: Integers
    """The score in the engine's units. The other two are the raw outputs that it comes from."""


class Trace(NamedTuple):
    """An evaluation with the values of every layer."""

    accumulators: Integers
    """By perspective (the side to move's first), position and neuron."""
    activations: Integers
    """What the first layer reads, by position."""
    sums: list[np.ndarray]
    """`y` of each dense layer, by position."""
    evaluation: Evaluation


def evaluate(net: Net, records: Records, buckets: Integers | None = None) -> Evaluation:
    """Evaluate positions. `buckets` gives each a stack and PSQT column in place of its own."""
    records = np.atleast_1d(records)
    if records.dtype == np.int64 and records.shape[1:] == (WORDS,):  # a batch of a `PositionStream`
        records = np.ascontiguousarray(records).view(RECORD)[:, 0]
    if records.dtype != RECORD:
        raise NnueError(f"positions must be records, as data_loader.from_fens gives them, not {records.dtype}")
    blocks = [slice(start, start + BLOCK) for start in range(0, max(len(records), 1), BLOCK)]
    parts = [trace(net, records[block], None if buckets is None else buckets[block]).evaluation for block in blocks]
    return Evaluation(*map(np.concatenate, zip(*parts, strict=True)))


def trace(net: Net, records: Records, buckets: Integers | None = None) -> Trace:
    """Evaluate a block of positions, in 64 bits throughout."""
    architecture = net.architecture
    if buckets is None:
        buckets = list_buckets(architecture.buckets, records)
    accumulators = np.tile(net.tensors["transformer_bias"].astype(np.int64), (2, len(records), 1))
    material = np.zeros((2, len(records), architecture.buckets.count), np.int64)
    for i, features in enumerate(architecture.features):
        lists, _ = list_features([features], records)
        _add_rows(accumulators, net.tensors[f"features{i}_weight"], lists)
        if architecture.psqt:
            _add_rows(material, net.tensors[f"features{i}_psqt"], lists)
    psqt = tdiv((material[0] - material[1])[np.arange(len(records)), buckets], 2)

    activations = np.hstack([_transform(architecture, accumulator) for accumulator in accumulators])
    sums, positional = _run_stacks(net, activations, buckets)
    return Trace(
        accumulators, activations, sums, Evaluation(psqt, positional, value_of(architecture, psqt, positional))
    )


def value_of(architecture: Architecture, psqt: Integers, positional: Integers) -> Integers:
    """Return the evaluation in the engine's units, from its two raw parts."""
    divisor = architecture.value_divisor
    if architecture.round_apart:
        return tdiv(psqt, divisor) + tdiv(positional, divisor)
    return tdiv(psqt + positional, divisor)


def tdiv(values: Integers, divisor: float) -> Integers:
    """Divide by a whole number, rounding toward zero as in C."""
    return np.sign(values) * (np.abs(values) // int(divisor))


@jit()
def _add_rows(sums: np.ndarray, table: np.ndarray, lists: np.ndarray) -> None:
    for perspective in range(2):
        for position in range(lists.shape[1]):
            for row in lists[perspective, position]:
                if row < 0:
                    break
                total, weights = sums[perspective, position], table[row]
                for column in range(len(total)):
                    total[column] += weights[column]


def _transform(architecture: Architecture, accumulator: Integers) -> Integers:
    clamped = accumulator.clip(0, architecture.ceiling)
    if architecture.activation == "pairwise":
        clamped = np.multiply(*np.hsplit(clamped, 2))
    elif architecture.activation == "screlu":
        clamped = clamped * clamped
    return clamped >> architecture.shift


def _run_stacks(net: Net, activations: Integers, buckets: Integers) -> HeadValues:
    layers = net.architecture.layers

    def multiply(index: int, x: np.ndarray) -> np.ndarray:
        products = np.empty((len(x), layers[index].outputs), np.float64 if layers[index].float_bias else np.int64)
        for bucket in np.unique(buckets):
            # Doubles hold integer sums exactly, and NumPy multiplies them far faster than integers.
            weight = net.tensors[f"dense{index + 1}_weight"][bucket].astype(np.float64)
            products[buckets == bucket] = x[buckets == bucket] @ weight.T
        return products

    def biases(index: int) -> np.ndarray:
        return net.tensors[f"dense{index + 1}_bias"][buckets]

    arithmetic = _EngineArithmetic(net.architecture.output_scale)
    return finish_head(net.architecture, arithmetic, multiply(0, activations), multiply, biases)


class _EngineArithmetic(NamedTuple):
    """The `Arithmetic` of 64-bit integers, and of doubles in float layers."""

    output_scale: int

    def clip(self, values: np.ndarray, ceiling: float) -> np.ndarray:
        return values.clip(0, values.dtype.type(ceiling))

    def shift(self, values: np.ndarray, bits: int) -> np.ndarray:
        return values >> bits if bits > 0 else values * 2**-bits

    def divide(self, values: np.ndarray, divisor: float) -> np.ndarray:
        return tdiv(values, divisor)

    def rescale(self, y: np.ndarray, scale: float) -> Integers:
        return tdiv(self.output_scale * y, scale).astype(np.int64)

    def join(self, parts: list[np.ndarray]) -> np.ndarray:
        return np.hstack(parts)

    def log_add_exp(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.logaddexp(first, second)
