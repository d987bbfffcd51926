"""The update in one pass over memory. One loop runs every rule of nnue/step/optimizers, from its constants."""

import math
from typing import NamedTuple

import numpy as np
import torch

from nnue.step.backends.numba.threads import loop, spread, torch_on_one_thread
from nnue.step.backends.torch.optimizer import TorchOptimizer
from nnue.step.optimizers.rule import FIRST_FLOOR, SECOND_FLOOR

ZERO = np.float32(0)
NO_ROWS = np.empty((0, 0), np.float32)


class Numbers(NamedTuple):
    """The numbers of one tensor's update in one step. They are float32, or else the loop would compute in float64."""

    scale: np.float32
    first_rest: np.float32
    beta2: np.float32
    second_rest: np.float32
    own_share: np.float32
    other_share: np.float32
    kept: np.float32
    stride: np.float32
    epsilon: np.float32
    alpha: np.float32


class NumbaOptimizer(TorchOptimizer):
    def begin_update(self, touched: torch.Tensor | None = None) -> None:
        with torch_on_one_thread():
            super().begin_update()

    def move(self, key: str, scale: float, lr: float, decay: float) -> None:
        parameters, name = self.parameters, key.removesuffix(".weight")
        shape = parameters.trained[key].shape
        if not shape.numel():
            return
        rows = shape[0] if len(shape) > 1 else 1
        arrays = {role: array.view(rows, -1) for role, array in self.arrays_of(key).items()}
        state = [arrays.get(role, NO_ROWS) for role in ("weight", "gradient", "second", "first", "other_first", "slow")]

        copy: torch.Tensor | np.ndarray = NO_ROWS
        factor, factor_rows, limits = torch.zeros(1, shape.numel() // rows), np.zeros(rows, np.int32), (0.0, 0.0, 0.0)
        rounded = parameters.copy.encoding.rounded
        if name in parameters.copy.tensors:
            tensor = parameters.network.tensors[name]
            rounded &= not tensor.spec.is_float
            copy, limits = parameters.copy.tensors[name].view(rows, -1), (*tensor.limits, tensor.spec.scale)
            if tensor.spec.has_several_factors:
                factor, factor_rows = tensor.added().flatten(1), np.arange(rows, dtype=np.int32)
            elif tensor.factor is not None and tensor.factor_rows is not None:
                factor, factor_rows = tensor.factor.flatten(1), tensor.factor_rows.int().numpy()
        refreshing = copy, factor, factor_rows, *np.array(limits, np.float32), rounded
        spread(_update, rows, 8 * shape.numel(), self._numbers(scale, lr, decay), *state, *refreshing)

    def _numbers(self, scale: float, lr: float, decay: float) -> Numbers:
        rule, constants, root = self.rule, self.rule.constants, math.sqrt(self.step.second_correction)
        numbers = {
            "scale": scale,
            "first_rest": 1 - rule.beta1,
            "beta2": rule.beta2,
            "second_rest": 1 - rule.beta2,
            "own_share": constants.get("own_share", 1),
            "other_share": constants.get("other_share", 0),
            "kept": 1 - lr * decay,
            "stride": lr * root / self.step.first_correction,
            "epsilon": rule.epsilon * root,
            "alpha": constants.get("alpha", 1),
        }
        return Numbers(**{name: np.float32(value) for name, value in numbers.items()})


@loop
def _flushed(value: np.float32, floor: float) -> np.float32:
    return ZERO if abs(value) < np.float32(floor) else value


@loop
def _update(
    start: int,
    end: int,
    n: Numbers,
    weights: np.ndarray,
    gradients: np.ndarray,
    seconds: np.ndarray,
    firsts: np.ndarray,
    others: np.ndarray,
    slows: np.ndarray,
    copies: np.ndarray,
    factors: np.ndarray,
    factor_rows: np.ndarray,
    low: np.float32,
    high: np.float32,
    scale: np.float32,
    rounded: bool,
) -> None:
    """Update a range of rows. An array with no rows takes no part.

    A row stays in the cache from one of its loops to the next.
    """
    for row in range(start, end):
        weight, gradient, second, first = weights[row], gradients[row], seconds[row], firsts[row]
        for c in range(len(weight)):
            g = gradient[c] * n.scale
            first[c] = _flushed(first[c] + n.first_rest * (g - first[c]), FIRST_FLOOR)
            second[c] = _flushed(n.beta2 * second[c] + n.second_rest * g * g, SECOND_FLOOR)
            gradient[c] = ZERO
        other = others[row] if len(others) else gradient
        for c in range(len(weight)):
            direction = n.own_share * first[c] - n.other_share * other[c]
            moved = weight[c] * n.kept - n.stride * direction / (np.sqrt(second[c]) + n.epsilon)
            weight[c] = _flushed(moved, FIRST_FLOOR)
        if len(slows):
            for c in range(len(weight)):
                weight[c] = slows[row, c] + n.alpha * (weight[c] - slows[row, c])
        if len(copies):
            copy, factor = copies[row], factors[factor_rows[row]]
            for c in range(len(weight)):
                # Comparisons let a NaN through, where it will be seen.
                w, least, most = weight[c], low - factor[c], high - factor[c]
                w = least if w < least else most if w > most else w
                scaled = (w + factor[c]) * scale
                weight[c], copy[c] = w, np.rint(scaled) if rounded else scaled
        if len(slows):
            for c in range(len(weight)):
                slows[row, c] = weight[c]
