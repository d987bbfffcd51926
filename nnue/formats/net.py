"""A quantised net: the integers that a file holds, and the way to and from float weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from nnue.errors import NnueError
from nnue.model.architecture import Architecture, TensorSpec

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, eq=False)
class Net:
    """An architecture with an integer array for each entry of its `tensors`."""

    architecture: Architecture
    tensors: dict[str, np.ndarray] = field(repr=False)
    description: str = ""
    notes: tuple[str, ...] = ()
    """What the reader had to assume, for the user's eyes."""
    padding: bytes | None = field(default=None, repr=False)
    """What followed the tensors in a file of bullet's layout, so that it is written back the same."""

    def __post_init__(self) -> None:
        specs = self.architecture.tensors
        check_shapes(specs, self.tensors)
        object.__setattr__(self, "tensors", {name: _stored(name, specs[name], self.tensors[name]) for name in specs})

    @classmethod
    def from_weights(cls, architecture: Architecture, weights: Mapping[str, Tensor], description: str = "") -> Net:
        """Quantise float weights, factorisers merged. Raises `NnueError` if one does not fit its integer type."""
        if any(key.startswith("head.") for key in weights):
            raise NnueError("this net has a head of its own, which no net file can hold; export it as .safetensors")
        return cls.from_floats(architecture, merge_factors(architecture, weights), description)

    @classmethod
    def from_floats(cls, architecture: Architecture, floats: Mapping[str, np.ndarray], description: str = "") -> Net:
        check_shapes(architecture.tensors, floats)
        tensors = {}
        for name, spec in architecture.tensors.items():
            with np.errstate(over="ignore"):
                scaled = floats[name] * np.float32(spec.scale)
            tensors[name] = _stored(name, spec, np.rint(scaled, out=scaled))
        return cls(architecture, tensors, description)

    def floats(self) -> dict[str, np.ndarray]:
        """Each tensor over its scale."""
        specs = self.architecture.tensors
        return {name: np.divide(self.tensors[name], specs[name].scale, dtype=np.float32) for name in specs}

    def weights(self) -> dict[str, Tensor]:
        """Float weights that quantise back to this net. They hold no factorisers."""
        import torch

        return {f"{name}.weight": torch.from_numpy(values) for name, values in self.floats().items()}


def merge_factors(architecture: Architecture, weights: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Each of the architecture's tensors as float32, with its factoriser added in."""

    def part(suffix: str) -> dict[str, np.ndarray]:
        names = (name for name in architecture.tensors if name + suffix in weights)
        return {name: weights[name + suffix].detach().cpu().float().numpy() for name in names}

    floats = part(".weight")
    check_shapes(architecture.tensors, floats)
    for name, factor in part(".factor").items():
        rows, shape = architecture.tensors[name].factor_rows, floats[name].shape
        if rows is None or factor.shape != (rows.max() + 1, *shape[1:]):
            raise NnueError(f"the factoriser of {name}, of shape {factor.shape}, does not fit {architecture.name}")
        floats[name] = floats[name] + factor[rows]
    return floats


def check_shapes(specs: Mapping[str, TensorSpec], tensors: Mapping[str, np.ndarray]) -> None:
    for name, spec in specs.items():
        if name not in tensors:
            raise NnueError(f"tensor {name} is missing")
        if tuple(tensors[name].shape) != spec.shape:
            raise NnueError(f"tensor {name} has shape {tuple(tensors[name].shape)}, where {spec.shape} is needed")


def stored_type(spec: TensorSpec) -> np.dtype:
    return np.dtype(f"<i{spec.bits // 8}")


def _stored(name: str, spec: TensorSpec, values: np.ndarray) -> np.ndarray:
    """`values` in the tensor's integer type. A plain cast would wrap round in silence."""
    if values.dtype != stored_type(spec):
        low, high, end = float(values.min()), float(values.max()), 2 ** (spec.bits - 1)
        if not np.isfinite([low, high]).all():
            raise NnueError(f"tensor {name} holds NaN or infinity")
        if low < -end or high >= end:
            raise NnueError(
                f"tensor {name} runs from {low:.0f} to {high:.0f} when quantised, "
                f"outside the {-end} to {end - 1} of its {spec.bits}-bit integers"
            )
    return np.ascontiguousarray(values, stored_type(spec))
