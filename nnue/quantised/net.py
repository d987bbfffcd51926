"""A net in memory: `Net` holds the integers of an engine's file, and `FloatNet` the weights of training."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from nnue.architecture.description import Architecture
from nnue.architecture.tensors import OWN_KEYS, TensorSpec, is_replaced, own_part
from nnue.errors import NnueError

if TYPE_CHECKING:
    from torch import Tensor

_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Net:
    """An architecture with an integer array for each entry of its `tensors`."""

    architecture: Architecture
    tensors: dict[str, np.ndarray] = field(repr=False)
    description: str = ""
    notes: tuple[str, ...] = ()
    """Messages for the user on what the reader had to assume."""
    padding: bytes | None = field(default=None, repr=False)
    """What lay between and after the tensors in the net's file, so that it is written back the same."""

    def __post_init__(self) -> None:
        specs = self.architecture.tensors
        _check_shapes(specs, self.tensors)
        object.__setattr__(self, "tensors", {name: _stored(name, specs[name], self.tensors[name]) for name in specs})

    @staticmethod
    def from_weights(architecture: Architecture, weights: Mapping[str, Tensor], description: str = "") -> Net:
        """Quantise a model's weights, factorisers merged. Raises `NnueError` if one does not fit its integer type."""
        return FloatNet.from_weights(architecture, weights, description).as_integers()

    def weights(self) -> dict[str, Tensor]:
        """Return float weights that quantise back to this net. They hold no factorisers."""
        return self.as_floats().weights()

    def as_integers(self) -> Net:
        return self

    def as_floats(self) -> FloatNet:
        specs = self.architecture.tensors
        arrays = {
            f"{name}.weight": np.divide(self.tensors[name], specs[name].scale, dtype=np.float32) for name in specs
        }
        return FloatNet(self.architecture, arrays, self.description, self.notes)


@dataclass(frozen=True, eq=False)
class FloatNet:
    """Arrays under the keys `NAME.weight` and maybe `NAME.factor` by tensor, and a user's `head.*` or `tail.*`."""

    architecture: Architecture
    arrays: dict[str, np.ndarray] = field(repr=False)
    description: str = ""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        specs = self._specs()
        _check_shapes(specs, {key.removesuffix(".weight"): array for key, array in self.arrays.items()})
        for name, spec in specs.items():
            factor, rows = self.arrays.get(f"{name}.factor"), spec.factor_rows
            if factor is not None and (rows is None or factor.shape != (rows.max() + 1, *spec.shape[1:])):
                raise NnueError(f"the factoriser of {name}, of shape {factor.shape}, does not fit the architecture")

    @staticmethod
    def from_weights(architecture: Architecture, weights: Mapping[str, Tensor], description: str = "") -> FloatNet:
        return FloatNet(
            architecture, {key: value.detach().cpu().numpy() for key, value in weights.items()}, description
        )

    def weights(self) -> dict[str, Tensor]:
        import torch

        return {key: torch.from_numpy(np.require(array, requirements=["C", "W"])) for key, array in self.arrays.items()}

    @property
    def head(self) -> dict[str, np.ndarray]:
        """The state of the user's own head or tail."""
        return {key: array for key, array in self.arrays.items() if key.startswith(OWN_KEYS)}

    def merged(self) -> dict[str, np.ndarray]:
        """Return each tensor by name, in float32, with its factoriser added in."""
        return {name: self._merge(name, slice(None)) for name in self._specs()}

    def as_floats(self) -> FloatNet:
        return self

    def as_integers(self) -> Net:
        if part := own_part(self.arrays):
            raise NnueError(f"this net has a {part} of its own, which has no integer form; it exports as .safetensors")
        tensors = {name: self._quantise(name, spec) for name, spec in self.architecture.tensors.items()}
        return Net(self.architecture, tensors, self.description, self.notes)

    def _merge(self, name: str, rows: slice) -> np.ndarray:
        floats = self.arrays[f"{name}.weight"][rows].astype(np.float32, copy=False)
        factor, factor_rows = self.arrays.get(f"{name}.factor"), self.architecture.tensors[name].factor_rows
        if factor is None or factor_rows is None:
            return floats
        columns = factor_rows.reshape(len(factor_rows), -1)[rows].T
        return floats + reduce(np.add, (factor[column].astype(np.float32, copy=False) for column in columns))

    def _quantise(self, name: str, spec: TensorSpec) -> np.ndarray:
        """Return a tensor's integers. It takes a few rows at a time, as the floats in between need much more memory."""
        integers, extremes = np.empty(spec.shape, stored_type(spec)), []
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(integers), _ROWS):
                rows = slice(start, start + _ROWS)
                scaled = self._merge(name, rows) * np.float32(spec.scale)
                integers[rows] = rounded = scaled if spec.is_float else np.rint(scaled)
                extremes += [rounded.min(), rounded.max()]
        _check_fit(name, spec, np.array(extremes))
        return integers

    def _specs(self) -> dict[str, TensorSpec]:
        """Return the tensors that the net must have. A user's head or tail takes the place of some."""
        part = own_part(self.arrays)
        return {name: spec for name, spec in self.architecture.tensors.items() if not is_replaced(name, part)}


def zero_net(architecture: Architecture) -> Net:
    tensors = {name: np.zeros(spec.shape, stored_type(spec)) for name, spec in architecture.tensors.items()}
    return Net(architecture, tensors)


def largest(values: np.ndarray) -> float:
    """Return the largest absolute value, without the overflow of `abs` at an integer type's minimum."""
    return max(values.max().item(), -values.min().item())


def stored_type(spec: TensorSpec) -> np.dtype:
    return np.dtype("<f4" if spec.is_float else f"<i{spec.bits // 8}")


def _check_shapes(specs: Mapping[str, TensorSpec], tensors: Mapping[str, np.ndarray]) -> None:
    for name, spec in specs.items():
        if name not in tensors:
            raise NnueError(f"tensor {name} is missing")
        if tensors[name].shape != spec.shape:
            raise NnueError(f"tensor {name} has shape {tensors[name].shape}, where {spec.shape} is needed")


def _stored(name: str, spec: TensorSpec, values: np.ndarray) -> np.ndarray:
    """Return `values` in the tensor's integer type."""
    if values.dtype != stored_type(spec) or spec.is_float:
        _check_fit(name, spec, values)
    if values.dtype.kind == "f" and not spec.is_float and (values % 1).any():
        raise NnueError(f"tensor {name} holds fractions, and a Net holds integers; Net.from_weights quantises floats")
    return np.ascontiguousarray(values, stored_type(spec))


def _check_fit(name: str, spec: TensorSpec, values: np.ndarray) -> None:
    """Refuse values outside the tensor's integer type, which a cast would wrap round in silence."""
    low, high, end = float(values.min()), float(values.max()), 2 ** (spec.bits - 1)
    if not np.isfinite([low, high]).all():
        raise NnueError(f"tensor {name} holds NaN or infinity")
    if (low < -end or high >= end) and not spec.is_float:
        raise NnueError(
            f"tensor {name} runs from {low:.0f} to {high:.0f} when quantised, "
            f"outside the {-end} to {end - 1} of its {spec.bits}-bit integers"
        )
