"""The update in plain torch, a tensor at a time."""

import math

import torch
from torch.nn import functional

from cuda_kernels.optimizer.segments import rows_by_factor_row
from nnue.step.memory import stretches
from nnue.step.optimizers.optimizer import Optimizer
from nnue.step.optimizers.rule import Arrays


class TorchOptimizer(Optimizer):
    def sum_factors(self) -> None:
        parameters = self.parameters
        for name, tensor in parameters.network.tensors.items():
            if tensor.factor_rows is not None:
                total, terms = (parameters.part(parameters.gradients, f"{name}.{key}") for key in ("factor", "weight"))
                members, runs = rows_by_factor_row(tensor.factor_rows, len(total))
                total.copy_(functional.embedding_bag(members, terms.flatten(1), runs[:-1], mode="sum").view_as(total))

    @torch.no_grad()
    def begin_update(self, touched: torch.Tensor | None = None) -> None:
        self.sum_factors()
        error, weight = self.parameters.take_totals().tolist()
        self.losses += error / weight
        scale, decay_scale = 1 / weight, 1.0
        if self.needs_norm:
            norm = math.hypot(*(float(part.norm()) for part in self.parameters.gradients.split(2**16))) * scale
            shrink = min(self.gradient_clip / (norm + 1e-6), 1) if self.gradient_clip else 1
            scale *= shrink
            decay_scale = self.rule.decay_scale(self.mean_square, norm * shrink, self.values, self.step)
        self.before_moving(scale)
        # Factors go first, since the weights' clipping and copies need their new values.
        for key in sorted(self.groups, key=lambda key: not key.endswith(".factor")):
            lr_multiple, decay = self.groups[key]
            self.move(key, scale, self.lr * lr_multiple, decay * decay_scale)

    def move(self, key: str, scale: float, lr: float, decay: float) -> None:
        """Update one parameter by its gradient times `scale`, clear that gradient, and clip and copy the weights."""
        name, copy, arrays = key.removesuffix(".weight"), self.parameters.copy, self.arrays_of(key)
        for rows in stretches(arrays["weight"]):
            these = {role: array[rows] for role, array in arrays.items()}
            these["gradient"].mul_(scale)
            self.rule.move(these, self.step, lr, decay)
            these["gradient"].zero_()
            if name in copy.tensors:
                copy.refresh_rows(name, rows)
            self.rule.after_clipping(these, self.step)

    def arrays_of(self, key: str) -> Arrays:
        """One parameter's share of each array that this step uses."""
        parameters, state = self.parameters, self.rule.state_in_use(self.arrays, self.step)
        flats = {"weight": parameters.weights, "gradient": parameters.gradients, **state}
        return {role: torch.atleast_1d(parameters.part(flat, key)) for role, flat in flats.items()}
