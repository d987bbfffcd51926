"""The optimizer's state, which is the same on every back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch

from nnue.config.optimizer import OptimizerSettings
from nnue.step.optimizers.adamw import AdamW
from nnue.step.optimizers.groups import frozen_keys, groups_of
from nnue.step.optimizers.rangerlite import RangerLite
from nnue.step.optimizers.rule import UpdateRule
from nnue.step.parameters import Parameters

RULES: dict[str, type[UpdateRule]] = {AdamW.name: AdamW, RangerLite.name: RangerLite}


class Optimizer(ABC):
    """An update rule and its state, for one set of `Parameters`. A back end supplies `sum_factors` and the update.

    An update has two parts, so that the second can run beside the next step. A back end may do all of it in the first.
    """

    rows_may_wait = False
    """Whether `end_update` can leave rows for `catch_up`."""

    def __init__(self, parameters: Parameters, settings: OptimizerSettings) -> None:
        self.parameters, self.gradient_clip = parameters, settings.gradient_clip
        self.rule = RULES[settings.optimizer_name](settings)
        self.steps = 0
        weights = parameters.weights
        self.arrays = {
            name: weights.clone() if name == self.rule.exported else torch.zeros_like(weights)
            for name in self.rule.state_names
        }
        """The rule's state, each array laid out like the weights."""
        self.mean_square = weights.new_zeros(())
        self.losses = weights.new_zeros(())
        """Each update adds its batch's mean loss to this."""
        groups = groups_of(parameters.network, settings)
        self.groups = {key: groups[key] for key in parameters.trained}
        self._frozen = frozen_keys(parameters.network, settings)
        self.values = sum(parameter.numel() for parameter in parameters.trained.values())
        decays = any(group.decay for group in self.groups.values())
        self.needs_norm = self.gradient_clip > 0 or (self.rule.scales_decay and decays)
        self.before_moving: Callable[[float | torch.Tensor], None] = lambda scale: None
        """An update calls it once the gradients are complete, with the factor that makes them means and clips them."""

    def begin_step(self, lr: float) -> None:
        """Count the next step, and fix the numbers that depend on it."""
        self.steps += 1
        self.lr, self.step = lr, self.rule.numbers(self.steps)

    @abstractmethod
    def sum_factors(self) -> None:
        """Complete the gradients: a factor's is the sum over the rows that it is added to."""

    @abstractmethod
    def begin_update(self, touched: torch.Tensor | None = None) -> None:
        """Add to `losses`, and keep what `end_update` needs to know of this step.

        The transformer's rows that are not `touched` have no gradient, so a back end need not read theirs.
        """

    def end_update(self, only_touched: bool = False) -> None:
        """Sum the factors' gradients, move and clip the weights, refresh their copy and clear the gradients.

        With `only_touched`, the transformer's other rows may wait, and take this step together with later ones.
        """
        return

    def catch_up(self, rows: torch.Tensor | None) -> None:
        """Let these of the transformer's rows take the steps that they have put off."""
        return

    @property
    def exported(self) -> torch.Tensor | None:
        """The flat weights to export, if they are not the ones in training."""
        return self.arrays[self.rule.exported] if self.rule.exported else None

    def state_dict(self) -> dict[str, Any]:
        """The weights and the rule's state. The tensors are not copies."""
        return {
            "weights": self.parameters.network.weights(),
            "optimizer": self.rule.name,
            "steps": self.steps,
            "arrays": {name: self.parameters.parts(array) for name, array in self.arrays.items()},
            "mean_square": self.mean_square,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Load in place. From the state of another rule, only the weights that it would export carry over."""
        parameters, stored = self.parameters, state["arrays"]
        same = state["optimizer"] == self.rule.name and set(stored) == set(self.arrays)
        exported = stored.get(RULES.get(state["optimizer"], UpdateRule).exported, {})
        if same:  # a tensor freezes as it would be exported, or else the next look ahead would move it
            exported = {key: weights for key, weights in exported.items() if key in self._frozen}
        parameters.network.load_weights(state["weights"] | exported)
        parameters.copy.refresh()
        self.steps = state["steps"] if same else 0
        self.mean_square.fill_(float(state["mean_square"]) if same else 0)
        for name, array in self.arrays.items():
            if same:
                for key, part in parameters.parts(array).items():
                    part.copy_(stored[name][key])
            elif name == self.rule.exported:
                array.copy_(parameters.weights)
            else:
                array.zero_()
