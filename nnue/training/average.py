"""Stochastic weight averaging."""

import torch

Weights = dict[str, torch.Tensor]


class Average:
    """The running mean of the weights that it has been shown."""

    def __init__(self, count: int = 0, weights: Weights | None = None) -> None:
        self.count = count
        self.weights = weights or {}

    @torch.no_grad()
    def add(self, weights: Weights) -> None:
        self.count += 1
        for name, weight in weights.items():
            if self.count > 1 and weight.is_floating_point():
                self.weights[name] = self.weights[name].to(weight.device).lerp_(weight, 1 / self.count)
            else:
                self.weights[name] = weight.detach().clone()
