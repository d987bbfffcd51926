"""The built-in losses. Both compare expected game results:

    W(v; offset, scaling) = (1 + σ((v − offset)/scaling) − σ((−v − offset)/scaling)) / 2
    q = W(net's score; in_offset, in_scaling)        p = W(data's score; out_offset, out_scaling)
    error  = |lambda·p + (1 − lambda)·result − q| ^ power, times 1 + asymmetry where q is the larger
    weight = 1 + boost · ((p − ½)²·p·(1 − p)) ^ boost_power
    loss   = Σ (weight·error + penalty·(mean activation of the transformer) + cross_entropy·H) / Σ weight

With no offsets W is a plain sigmoid, so bullet's loss is the case of offset 0 and power 2. H is the
cross-entropy of the game's result: under the softmax of a net with three outputs, and else under the chance q.

A position without a result has a lambda of 1 and no H. One without a score has a lambda of 0, and weighs as much as a
score of 0 does.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from typing import NamedTuple

import torch

from cuda_kernels.head.loss import Curve
from data_loader.position.tensors import has_labels, labels
from nnue.architecture.description import Architecture
from nnue.checks import flag
from nnue.config.loss import MATE, MATE_THRESHOLD, LossSettings
from nnue.errors import NnueError
from nnue.model.network import Network
from nnue.step.extra_loss import ExtraLoss

CustomLoss = Callable[..., torch.Tensor]
"""The mean loss of a batch, from the net's output, the data's score and the result (0, ½ or 1).

A missing label is NaN.
"""


class LossWithExtra(NamedTuple):
    main: Curve | CustomLoss
    extra: ExtraLoss


Loss = Curve | CustomLoss | LossWithExtra
_FOR_THE_SIGMOID_TOO = ("loss", "sigmoid_scale", "activation_penalty", "result_cross_entropy")


def with_extra(main: Curve | CustomLoss, extra_loss: Callable[..., torch.Tensor] | None) -> Loss:
    return main if extra_loss is None else LossWithExtra(main, ExtraLoss(extra_loss))


def is_built_in(network: Network, loss: Loss) -> bool:
    """Whether the first dense layer and the main loss are ours, and no code of the user's reads that layer's inputs."""
    if isinstance(loss, LossWithExtra):
        return is_built_in(network, loss.main) and "activations" not in loss.extra.wanted
    return network.head is None and isinstance(loss, Curve)


def takes_lambda(loss: CustomLoss) -> bool:
    """Whether a custom loss asks for each position's scheduled lambda, by a parameter called `lambda_`."""
    with suppress(ValueError):  # it has no signature
        return "lambda_" in inspect.signature(loss.forward if isinstance(loss, torch.nn.Module) else loss).parameters
    return False


def custom_loss(loss: CustomLoss, output: torch.Tensor, positions: torch.Tensor, lambda_: torch.Tensor) -> torch.Tensor:
    """The batch's mean of a loss of someone's own."""
    (score, result), (has_score, has_result) = labels(positions), has_labels(positions)
    schedule = {"lambda_": own_lambda(lambda_, has_score, has_result)} if takes_lambda(loss) else {}
    score, result = score.masked_fill(~has_score, torch.nan), result.masked_fill(~has_result, torch.nan)
    return loss(output, score, result, **schedule).mean()


def loss_curve(settings: LossSettings, architecture: Architecture) -> Curve:
    """The constants of the formula for this net."""
    terms = settings.activation_penalty, settings.result_cross_entropy
    if settings.loss == "stockfish" or (settings.loss is None and architecture.layout == "stockfish"):
        if settings.sigmoid_scale is not None:
            raise NnueError("--sigmoid-scale does not apply to Stockfish's loss; see --out-scaling, or --loss sigmoid")
        return Curve(
            *(settings.in_offset, settings.in_scaling, settings.out_offset, settings.out_scaling),
            *(settings.pow_exp, settings.qp_asymmetry, 2**settings.w1 - 1, settings.w2),
            *(MATE_THRESHOLD, MATE, settings.tb_remap_base, settings.tb_remap_scale, settings.tb_remap_decay),
            *terms,
        )
    for item in fields(settings):
        if item.name not in _FOR_THE_SIGMOID_TOO and getattr(settings, item.name) != item.default:
            raise NnueError(f"{flag(item.name)} does not apply to the sigmoid loss; add --loss stockfish")
    scale, beyond_any_score = architecture.score_scale, 2**16
    return Curve(0, scale, 0, settings.sigmoid_scale or scale, 2, 0, 0, 1, beyond_any_score, MATE, 0, 0, 1, *terms)


def weighted_errors(
    curve: Curve,
    predicted: torch.Tensor,
    positions: torch.Tensor,
    lambda_: torch.Tensor,
    activations: torch.Tensor | None = None,
    logits: torch.Tensor | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss's numerator and Σ weight, for the net's scores `predicted`.

    A penalty needs the transformer's `activations`, from 0 to 1. `logits` are those of a net with three outputs.
    """
    score, result = (label.to(predicted.dtype) for label in labels(positions))
    has_score, has_result = has_labels(positions)
    lambda_ = own_lambda(lambda_, has_score, has_result)
    mate = curve.remap_base + curve.remap_scale * curve.remap_decay ** (curve.mate - score.abs()).clamp(min=0)
    score = torch.where(score.abs() < curve.mate_threshold, score, mate * score.sign())
    p = _win_chance(score, curve.out_offset, curve.out_scaling)
    q = _win_chance(predicted, curve.in_offset, curve.in_scaling)
    miss = q - (lambda_ * p + (1 - lambda_) * result)
    error, weight = miss.abs() ** curve.power, torch.ones_like(p)
    if curve.asymmetry:
        error = error * (1 + curve.asymmetry * (miss > 0))
    if curve.boost:
        weight = 1 + curve.boost * ((p - 0.5) ** 2 * p * (1 - p)) ** curve.boost_power
        error = weight * error
    total = error.sum()
    if curve.activation_penalty:
        assert activations is not None
        total = total + curve.activation_penalty * activations.mean(1).sum()
    if curve.cross_entropy:
        total = total + curve.cross_entropy * (_cross_entropy(q, logits, result) * has_result).sum()
    return total, weight.sum()


def own_lambda(scheduled: torch.Tensor, has_score: torch.Tensor, has_result: torch.Tensor) -> torch.Tensor:
    """Each position's lambda, which gives no weight to a missing label."""
    return (scheduled * has_score).masked_fill(~has_result, 1)


def _cross_entropy(q: torch.Tensor, logits: torch.Tensor | None, result: torch.Tensor) -> torch.Tensor:
    if logits is not None:
        return -logits.log_softmax(1).gather(1, (2 * result).long()[:, None])[:, 0]
    q = q.clamp(1e-6, 1 - 1e-6)
    return -(result * q.log() + (1 - result) * (1 - q).log())


def _win_chance(score: torch.Tensor, offset: float, scaling: float) -> torch.Tensor:
    return (1 + torch.sigmoid((score - offset) / scaling) - torch.sigmoid((-score - offset) / scaling)) / 2
