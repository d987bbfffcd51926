"""The built-in losses. Both compare expected game results:

    W(v; offset, scaling) = (1 + σ((v − offset)/scaling) − σ((−v − offset)/scaling)) / 2
    q = W(net's score; in_offset, in_scaling)        p = W(data's score; out_offset, out_scaling)
    error  = |blend·p + (1 − blend)·result − q| ^ power, times 1 + asymmetry where q is the larger
    weight = 1 + boost · ((p − ½)²·p·(1 − p)) ^ boost_power
    loss   = Σ weight·error / Σ weight

With no offsets W is a plain sigmoid, so bullet's loss is the case of offset 0 and power 2.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Literal

import torch

from cuda_kernels.loss import Curve
from data_loader.record import RECORD
from nnue.errors import NnueError
from nnue.model.architecture import Architecture
from nnue.training.ranges import flag, require

MATE, MATE_THRESHOLD = 32000, 31755

CustomLoss = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
"""The mean loss of a batch, from the net's output, the data's score and the result (0, ½ or 1)."""


@dataclass(frozen=True)
class LossSettings:
    """What the net is trained to match."""

    loss: Literal["stockfish", "sigmoid"] | None = None
    """nnue-pytorch's loss, which the flags below shape, or bullet's squared error of sigmoids. Unset: by the net."""
    in_offset: float = 270.0
    """The net's score at which a win is as likely as not."""
    in_scaling: float = 340.0
    """The width of the net's win curve, in its score's units."""
    out_offset: float = 270.0
    """The data's score at which a win is as likely as not."""
    out_scaling: float = 380.0
    """The width of the data's win curve."""
    pow_exp: float = 2.5
    """The power of the error."""
    qp_asymmetry: float = 0.0
    """Extra weight on errors where the net is too hopeful."""
    w1: float = 0.0
    """Weighs undecided, unbalanced positions up: by 1 + (2^w1 − 1)·((p − ½)²·p·(1 − p))^w2."""
    w2: float = 0.5
    """See --w1."""
    tb_remap_base: float = 4000.0
    """Mate and tablebase scores become base + scale·decay^(plies to mate)."""
    tb_remap_scale: float = 4000.0
    """See --tb-remap-base."""
    tb_remap_decay: float = 0.85
    """See --tb-remap-base."""

    def __post_init__(self) -> None:
        if self.loss not in ("stockfish", "sigmoid", None):
            raise NnueError(f"--loss must be stockfish or sigmoid, not {self.loss!r}")
        require(self, "in_offset out_offset tb_remap_base tb_remap_scale", 0, MATE)
        require(self, "in_scaling out_scaling", 1, MATE)
        require(self, "pow_exp", 1, 8)
        require(self, "qp_asymmetry", -1, 8, open_low=True)
        require(self, "w1 w2", 0, 8)
        require(self, "tb_remap_decay", 0, 1)

    def curve(self, net: Architecture) -> Curve:
        """The constants of the formula for this net."""
        if self.loss == "stockfish" or (self.loss is None and net.layout == "stockfish"):
            return Curve(
                *(self.in_offset, self.in_scaling, self.out_offset, self.out_scaling),
                *(self.pow_exp, self.qp_asymmetry, 2**self.w1 - 1, self.w2),
                *(MATE_THRESHOLD, MATE, self.tb_remap_base, self.tb_remap_scale, self.tb_remap_decay),
            )
        for item in fields(self)[1:]:
            if getattr(self, item.name) != item.default:
                raise NnueError(f"{flag(item.name)} does not apply to the sigmoid loss; add --loss stockfish")
        beyond_any_score = 2**16
        return Curve(0, net.score_scale, 0, net.score_scale, 2, 0, 0, 1, beyond_any_score, MATE, 0, 0, 1)


def labels(positions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each position's score, and its result as 0, ½ or 1."""
    assert RECORD.fields is not None
    score = positions.view(torch.int16)[:, RECORD.fields["score"][1] // 2]
    result = positions.view(torch.int8)[:, RECORD.fields["result"][1]]
    return score.float(), (result.float() + 1) / 2


def weighted_errors(
    curve: Curve, predicted: torch.Tensor, positions: torch.Tensor, blend: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Σ weight·error and Σ weight, for the net's scores `predicted`."""
    score, result = (label.to(predicted.dtype) for label in labels(positions))
    mate = curve.remap_base + curve.remap_scale * curve.remap_decay ** (curve.mate - score.abs()).clamp(min=0)
    score = torch.where(score.abs() < curve.mate_threshold, score, mate * score.sign())
    p = _win_chance(score, curve.out_offset, curve.out_scaling)
    miss = _win_chance(predicted, curve.in_offset, curve.in_scaling) - (blend * p + (1 - blend) * result)
    error = miss.abs() ** curve.power * (1 + curve.asymmetry * (miss > 0))
    weight = 1 + curve.boost * ((p - 0.5) ** 2 * p * (1 - p)) ** curve.boost_power
    return (weight * error).sum(), weight.sum()


def _win_chance(score: torch.Tensor, offset: float, scaling: float) -> torch.Tensor:
    return (1 + torch.sigmoid((score - offset) / scaling) - torch.sigmoid((-score - offset) / scaling)) / 2
