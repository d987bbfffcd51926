"""Where each part of a smaller architecture lies in a larger one that can compute the same evaluations."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nnue.architecture.activations import ACTIVATIONS
from nnue.architecture.description import Architecture
from nnue.errors import NnueError
from nnue.features.sets import FeatureSet, kind_named

_ARITHMETIC = "activation scale ceiling shift skip concatenate output_scale value_divisor"
_LAYER_ARITHMETIC = (
    "float_weights float_bias weight_scale bias_scale input_scale shift input_shift product_shift divisor "
    "activation_bits ceiling skip"
)


class SetSource(NamedTuple):
    """The smaller architecture's set that one of the larger's sets stands for."""

    number: int
    rows: np.ndarray
    """For each row of the larger set, that of the smaller, or −1 for a new input."""


class Embedding(NamedTuple):
    """Neurons keep one place each. Rows and buckets may be split, and then each part has a copy."""

    sets: dict[int, SetSource]
    """By the number of the larger architecture's set. Those that are missing are new."""
    buckets: np.ndarray
    """For each bucket of the larger architecture, that of the smaller."""
    columns: np.ndarray
    """For each neuron of the smaller transformer, its place in the larger."""
    neurons: list[np.ndarray]
    """The same for each dense layer's neurons."""
    inputs: list[np.ndarray]
    """The same for each dense layer's inputs."""


def embed(small: Architecture, large: Architecture) -> Embedding:
    """Return the places. Raises `NnueError` with the reason if `large` cannot compute all that `small` can."""
    _check_arithmetic(small, large)
    if small.width > large.width:
        raise NnueError(f"the transformer would shrink from {small.width} to {large.width} neurons")
    columns = _in_parts(small.width, large.width, 2 if small.activation == "pairwise" else 1)
    inputs, outputs = [_in_parts(small.inputs(0), large.inputs(0), 2)], []
    neurons = [_neurons(small, large, i) for i in range(len(small.layers))]
    for i in range(len(small.layers) - 1):
        outputs.append(_outputs(small, large, i, neurons[i], inputs[i]))
        inputs.append(_joined((outputs[source], large.outputs(source)) for source in small.sources(i + 1)))
    buckets = _sources(small.buckets.table, large.buckets.table, large.buckets.count)
    if buckets is None:
        cause = "it has another stack table, and " * bool(small.stack_table and large.stack_table)
        raise NnueError(f"{cause}each new output bucket must lie within one of the old ones")
    return Embedding(_sets(small, large), buckets.clip(0), columns, neurons, inputs)


def _check_arithmetic(small: Architecture, large: Architecture) -> None:
    if len(small.layers) != len(large.layers):
        raise NnueError(f"the number of dense layers would change from {len(small.layers)} to {len(large.layers)}")
    if small.psqt and not large.psqt:
        raise NnueError("the PSQT would be lost")
    parts: list[tuple[str, object, object, str]] = [("the", small, large, _ARITHMETIC)]
    for number, (old_layer, new_layer) in enumerate(zip(small.layers, large.layers, strict=True), 1):
        parts.append((f"layer {number}'s", old_layer, new_layer, _LAYER_ARITHMETIC))
    for whose, old, new, names in parts:
        for name in names.split():
            if getattr(old, name) != getattr(new, name):
                raise NnueError(f"{whose} {name} would change from {getattr(old, name)} to {getattr(new, name)}")
    if small.psqt and small.round_apart != large.round_apart:
        raise NnueError("one engine rounds the PSQT and the positional value before it adds them, and the other after")


def _neurons(small: Architecture, large: Architecture, i: int) -> np.ndarray:
    """Skip neurons stay last, and a gated activation pairs its two halves."""
    old, new = small.layers[i], large.layers[i]
    if old.outputs > new.outputs or (not old.activation and old.outputs != new.outputs):
        raise NnueError(f"layer {i + 1} would go from {old.outputs} to {new.outputs} neurons")
    if lost := [name for name in old.activation_names if name not in new.activation_names]:
        raise NnueError(f"layer {i + 1} would lose its activation {lost[0]}")
    skips = 0 if i else {"none": 0, "last": 1, "difference": 2}[small.skip]
    parts = max((ACTIVATIONS[name].inputs for name in old.activation_names), default=1)
    others = _in_parts(old.outputs - skips, new.outputs - skips, parts)
    return np.concatenate([others, np.arange(new.outputs - skips, new.outputs)])


def _outputs(small: Architecture, large: Architecture, i: int, neurons: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return the places of the values that a hidden layer passes on."""
    starts, end = {}, 0
    for name in large.layers[i].activation_names:
        starts[name], end = end, end + large.activated(i) // ACTIVATIONS[name].inputs
    layer = small.layers[i]
    parts = [
        starts[name] + neurons[: small.activated(i) // ACTIVATIONS[name].inputs] for name in layer.activation_names
    ]
    places = np.concatenate([*parts, end + inputs] if layer.skip == "append" else parts)
    if layer.skip == "add" and not np.array_equal(places, inputs):
        raise NnueError(f"layer {i + 1} would add other inputs to its activations than before")
    return places


def _in_parts(old: int, new: int, parts: int) -> np.ndarray:
    """Return the places of `old` values among `new`, where each of so many equal parts grows at its end."""
    return _joined([(np.arange(old // parts), new // parts)] * parts)


def _joined(parts: Iterable[tuple[np.ndarray, int]]) -> np.ndarray:
    """Return the places in parts that stand side by side, from the places in each and its size."""
    places, sizes = zip(*parts, strict=True)
    return np.concatenate([own + sum(sizes[:i]) for i, own in enumerate(places)])


def _sets(small: Architecture, large: Architecture) -> dict[int, SetSource]:
    found: dict[int, SetSource] = {}
    for number, old in enumerate(small.features):
        free = [(i, new) for i, new in enumerate(large.features) if i not in found]
        for i, new in sorted(free, key=lambda item: not np.array_equal(item[1].table, old.table)):
            if (rows := _rows(old, new)) is not None:
                found[i] = SetSource(number, rows)
                break
        else:
            names = "+".join(features.name for features in large.features)
            raise NnueError(f"the inputs {names} do not tell apart all that {old.name} does")
    return found


def _rows(old: FeatureSet, new: FeatureSet) -> np.ndarray | None:
    if (old.kind, old.function_tag) != (new.kind, new.function_tag) or not np.array_equal(old.flips, new.flips):
        return None
    before, after = old.table, new.table
    if kind_named(old.kind).has_phases:
        old_phases, new_phases = np.unique([old.phases, new.phases], axis=1)
        before, after = before[old_phases], after[new_phases]
    return None if (before[after < 0] >= 0).any() else _sources(before[after >= 0], after[after >= 0], new.rows)


def _sources(before: np.ndarray, after: np.ndarray, count: int) -> np.ndarray | None:
    """Return the `before` that goes with each of `count` values of `after`, or −1. None if one has several."""
    sources = np.full(count, -1)
    sources[after] = before
    return sources if np.array_equal(sources[after], before) else None
