"""Settings of the optimizers. nnue/step gives their formulas."""

from dataclasses import dataclass
from typing import Literal

from nnue.checks import check_choice, check_range, flag, require
from nnue.errors import NnueError

_OWN_FLAGS = {
    "adamw": ("adamw_beta1", "adamw_beta2", "adamw_eps", "adamw_bias_correction"),
    "rangerlite": ("pnm_active", "pnm_momentum", "lookahead_alpha", "lookahead_steps"),
}


@dataclass(frozen=True)
class OptimizerSettings:
    """How gradients move the weights."""

    optimizer_name: Literal["adamw", "rangerlite"] = "adamw"
    """The update rule. RangerLite is nnue-pytorch's default."""
    adamw_beta1: float = 0.9
    """Decay of AdamW's mean gradient."""
    adamw_beta2: float = 0.999
    """Decay of AdamW's mean squared gradient."""
    adamw_eps: float = 1e-8
    """Added to AdamW's denominator."""
    pnm_active: bool = True
    """RangerLite's positive-negative momentum."""
    pnm_momentum: float = 1.0
    """The strength of that momentum."""
    lookahead_alpha: float = 0.5
    """How far RangerLite's slow weights move toward the fast ones."""
    lookahead_steps: int = 5
    """Steps between moves of RangerLite's slow weights."""
    ft_weight_decay: float = 0.0
    """Weight decay of the feature sets' rows, PSQT included."""
    virtual_ft_weight_decay: float = 0.0
    """Weight decay of the feature sets' factorisers."""
    dense_weight_decay: float = 0.0
    """Weight decay of the dense weights, and of the matrices of a custom head or tail. Biases never decay."""
    factorized_weight_decay: float = 0.0
    """Weight decay of the dense weights' factorisers, which stacks share."""
    ft_bucket_lr_mult: float = 1.0
    """Multiplies the learning rate of piece rows, but not of their factoriser."""
    threat_lr_mult: float = 1.0
    """Multiplies the learning rate of threat rows."""
    gradient_clip: float = 0.0
    """Scale gradients down to this norm; 0 for no limit."""
    adamw_bias_correction: bool = True
    """Make up for the moments' start at zero. bullet's AdamW does not."""
    tensor_lr_mult: tuple[str, ...] = ()
    """Multiples of the learning rate by tensor, as in w1=0.5 pieces.factor=2. They override the flags above."""
    tensor_weight_decay: tuple[str, ...] = ()
    """Weight decays by tensor, as in all=0.01 b3=0. Later entries override earlier ones, and the flags above."""
    freeze: tuple[str, ...] = ()
    """Tensors that stay as they are, as in pieces w1 b1, or their groups: transformer, psqt, head."""
    pair_lr_mult: float = 1.0
    """Multiplies the learning rate of pawn-pair rows."""

    def __post_init__(self) -> None:
        check_choice("--optimizer-name", self.optimizer_name, _OWN_FLAGS)
        require(self, "adamw_beta1 adamw_beta2", 0, 0.999999)
        require(self, "adamw_eps", 1e-15, 1)
        require(self, "pnm_momentum ft_bucket_lr_mult threat_lr_mult pair_lr_mult", 0, 1000)
        require(self, "lookahead_alpha", 0, 1, open_low=True)
        require(self, "lookahead_steps", 1)
        require(self, "ft_weight_decay virtual_ft_weight_decay dense_weight_decay factorized_weight_decay", 0, 1000)
        require(self, "gradient_clip", 0, 1e9)
        for name in ("tensor_lr_mult", "tensor_weight_decay"):
            self.by_tensor(name)
        for owner, names in _OWN_FLAGS.items():
            for name in names:
                if owner != self.optimizer_name and getattr(self, name) != getattr(OptimizerSettings, name):
                    raise NnueError(f"{flag(name)} applies only with --optimizer-name {owner}")

    def by_tensor(self, setting: str) -> list[tuple[str, float]]:
        """Return the tensors' labels and the numbers in one of the two settings by tensor."""
        entries = []
        for entry in getattr(self, setting):
            label, _, number = entry.partition("=")
            try:
                entries.append((label.strip(), float(number)))
            except ValueError:
                raise NnueError(f"{flag(setting)} takes entries such as w1=0.01, not {entry!r}") from None
            check_range(f"{flag(setting)} {label}", entries[-1][1], 0, 1000)
        return entries
