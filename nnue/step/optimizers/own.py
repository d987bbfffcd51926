"""Optimizers of torch.optim that the user has chosen for some tensors.

The fused pass still runs over those tensors, at a learning rate of 0: it sums their factors' gradients, counts them in
the norm, and clears them. Then the user's optimizers step, and the tensors are clipped and copied as all others are.
"""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from cuda_kernels.runtime.graphs import outside_graph
from nnue.config.optimizer import OptimizerSettings
from nnue.errors import NnueError, naming
from nnue.formats.checkpoint import check_storable
from nnue.model.network import Network
from nnue.step.memory import stretches
from nnue.step.optimizers.groups import frozen_keys, keys_named
from nnue.step.optimizers.optimizer import Optimizer

Factory = Callable[[list[nn.Parameter]], torch.optim.Optimizer]
Chosen = Mapping[str, Factory]
"""For some tensors' names, with spaces between them, what makes an optimizer from their parameters."""


def chosen_keys(network: Network, chosen: Chosen) -> list[list[str]]:
    """The keys of each optimizer's parameters. Raises unless `chosen` is well formed and gives no tensor to two."""
    if not isinstance(chosen, Mapping) or not all(
        isinstance(names, str) and names.split() and callable(factory) for names, factory in chosen.items()
    ):
        raise NnueError(
            'optimizers takes tensors\' names and what makes an optimizer, as in {"w1 w2": torch.optim.Muon}'
        )
    trained = [key for key, parameter in network.named_parameters() if parameter.requires_grad]
    with naming("optimizers"):
        named = [{key for name in names.split() for key in keys_named(name, network)} for names in chosen]
        for key in trained:
            name, _, part = key.partition(".")
            if sum(key in keys for keys in named) > 1:
                raise NnueError(f"{key} is given to two of them")
            is_factor = name in network.tensors and part == "factor"
            if is_factor and any((key in keys) != (f"{name}.weight" in keys) for keys in named):
                raise NnueError(
                    f"a tensor is clipped with its factoriser, so name all of {network.tensors[name].spec.label}"
                )
    return [[key for key in trained if key in keys] for keys in named]


def leaving_alone(settings: OptimizerSettings, network: Network, chosen: Chosen) -> OptimizerSettings:
    """The settings with which the fused pass does not move the chosen tensors."""
    still = tuple(f"{key}=0" for keys in chosen_keys(network, chosen) for key in keys)
    return replace(settings, tensor_lr_mult=(*settings.tensor_lr_mult, *still))


class OwnOptimizers:
    """They step after `fused`. Each keeps its own learning rate, times the run's rate over `full_lr`."""

    def __init__(self, fused: Optimizer, settings: OptimizerSettings, chosen: Chosen, full_lr: float) -> None:
        self._fused, self._full_lr, parameters = fused, full_lr, fused.parameters
        keys, frozen = chosen_keys(parameters.network, chosen), frozen_keys(parameters.network, settings)
        self._weights = {
            key: _as_given(key, parameters.trained[key].detach(), parameters.network) for own in keys for key in own
        }
        self._given = {key: nn.Parameter(weights) for key, weights in self._weights.items()}
        self._gradients = {key: torch.zeros_like(one) for key, one in self._weights.items() if key not in frozen}
        self._optimizers: dict[str, torch.optim.Optimizer] = {}
        for (names, factory), own in zip(chosen.items(), keys, strict=True):
            optimizer = _made(names, factory, [self._given[key] for key in own])
            self._optimizers[f"{type(optimizer).__name__} for {', '.join(own)}"] = optimizer
        self._as_made = {name: _settings_of(optimizer) for name, optimizer in self._optimizers.items()}
        self._has_stepped = False
        fused.before_moving = self._take_gradients

    def update(self) -> None:
        """Step the optimizers, and then clip their tensors and refresh the copies."""
        parameters, exported = self._fused.parameters, self._fused.exported
        outside_graph(self._step)
        for key, gradient in self._gradients.items():
            gradient.zero_()  # no graph may be empty
            if (name := key.removesuffix(".weight")) in parameters.copy.tensors:
                for rows in stretches(parameters.trained[key]):
                    parameters.copy.refresh_rows(name, rows)
            if exported is not None:
                parameters.part(exported, key).copy_(parameters.trained[key].detach())

    def state_dict(self) -> dict[str, Any]:
        """Each optimizer's state, and what it has itself changed in its groups. The tensors are not copies."""
        states = {}
        for name, optimizer in self._optimizers.items():
            pairs = zip(_settings_of(optimizer), self._as_made[name], strict=True)
            changed = [
                {key: value for key, value in now.items() if key != "lr" and not _is_same(value, made.get(key))}
                for now, made in pairs
            ]
            states[name] = {"state": optimizer.state_dict()["state"], "groups": changed}
            check_storable(f"the state of {name}", states[name])
        return states

    def load_state_dict(self, states: dict[str, Any]) -> None:
        if set(states) != set(self._optimizers):
            had, has = ("; ".join(names) or "no optimizer of its own" for names in (states, self._optimizers))
            raise NnueError(f"the run was saved with {had}, and cannot carry on with {has}")
        for name, optimizer in self._optimizers.items():
            stored = copy.deepcopy(states[name])
            groups = zip(optimizer.state_dict()["param_groups"], stored["groups"], strict=True)
            optimizer.load_state_dict({"state": stored["state"], "param_groups": [now | then for now, then in groups]})

    def _take_gradients(self, scale: float | torch.Tensor) -> None:
        parameters = self._fused.parameters
        for key, gradient in self._gradients.items():
            torch.mul(parameters.part(parameters.gradients, key).view_as(gradient), scale, out=gradient)

    def _step(self) -> None:
        for key, gradient in self._gradients.items():
            self._given[key].grad = gradient
        for name, optimizer in self._optimizers.items():
            for group, made in zip(optimizer.param_groups, self._as_made[name], strict=True):
                group["lr"] = made["lr"] * (self._fused.lr / self._full_lr)
            optimizer.step()
        for key, weights in self._weights.items():
            if self._given[key].data_ptr() != weights.data_ptr():  # the optimizer has assigned to `data`
                self._given[key].data = weights.copy_(self._given[key].detach())
        if not self._has_stepped:
            self._has_stepped = True
            self.state_dict()  # refuses a state that cannot be saved, before there is work to lose


def _as_given(key: str, weights: torch.Tensor, network: Network) -> torch.Tensor:
    """A dense layer's stacks stand one under another in one matrix."""
    return weights.flatten(0, 1) if key.partition(".")[0] in network.tensors and weights.ndim == 3 else weights


def _made(names: str, factory: Factory, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
    with naming(f"optimizers: {names}"):
        try:
            optimizer = factory(parameters)
        except ValueError as error:
            raise NnueError(str(error)) from error
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise NnueError(f"expected a torch.optim.Optimizer, not {type(optimizer).__name__}")
        held = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        if held != set(map(id, parameters)):
            raise NnueError("the optimizer must hold just the parameters that it is made from")
        closure = inspect.signature(optimizer.step).parameters.get("closure")
        if closure and closure.default is closure.empty:
            raise NnueError(f"{type(optimizer).__name__} needs a closure, and a step takes its loss only once")
    return optimizer


def _settings_of(optimizer: torch.optim.Optimizer) -> list[dict[str, Any]]:
    return copy.deepcopy([{key: group[key] for key in group.keys() - {"params"}} for group in optimizer.param_groups])


def _is_same(now: object, made: object) -> bool:
    return not isinstance(now, torch.Tensor) and (now == made) is True
