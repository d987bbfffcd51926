"""The training step as the torch optimizer that Lightning saves, restores and monitors."""

from typing import Any

import torch
from torch import Tensor, distributed

from nnue.config.settings import Settings
from nnue.model.network import Network
from nnue.step.train_step import TrainStep
from nnue.training.average import Weights
from nnue.training.own_code import OwnCode
from nnue.training.saving import on_host


class NnueOptimizer(torch.optim.Optimizer):
    """In the place of `step` it has `learn`, which takes a batch, as the passes and the update are one CUDA graph.

    `train_step` suits one batch size, device and set of settings. `prepare` replaces it when those change, and carries
    the optimizer's state over.
    """

    def __init__(self, network: Network, code: OwnCode, lr: float) -> None:
        super().__init__([one for one in network.parameters() if one.requires_grad], {"lr": lr})
        self.network, self.code = network, code
        self.train_step: TrainStep | None = None
        self._built_for: object = None
        self._waiting_state: dict[str, Any] | None = None

    def prepare(
        self,
        settings: Settings,
        rounding: bool,
        batch_size: int,
        device: torch.device,
        group: distributed.ProcessGroup | None,
        full_lr: float,
    ) -> None:
        compute = settings.compute if rounding else settings.compute.unrounded()
        parts: dict[str, Any] = {"loss": self.code.loss or settings.loss, "optimizer": settings.optimizer}
        parts |= {"compute": compute, "group": group, "full_lr": full_lr}
        parts |= {"extra_loss": self.code.extra_loss, "optimizers": self.code.optimizers}
        if not self.train_step or self._built_for != (batch_size, device, parts):
            # The old step's buffers make room for the new one's.
            self._waiting_state, self.train_step = self.state_dict() or None, None
            with torch.inference_mode(False):  # `Trainer.validate` may come before `fit`
                train_step = TrainStep(self.network, batch_size, device, **parts)
                if self._waiting_state:
                    train_step.load_state_dict(self._waiting_state)
            self.train_step, self._built_for, self._waiting_state = train_step, (batch_size, device, parts), None

    def learn(self, positions: Tensor, lambda_: float, jitter: Tensor | None = None, leave_open: bool = False) -> None:
        assert self.train_step
        self.train_step.run(positions, self.param_groups[0]["lr"], lambda_, jitter, leave_open)

    def leave_device(self) -> None:
        """Free the step, keep its state on the host, and leave the weights to export in the network."""
        if self.train_step:
            self._waiting_state = on_host(self.train_step.state_dict(), copy=True)
            self.network.load_weights(self.train_step.weights())
            self.train_step = None

    def weights(self) -> Weights:
        """Returns what to export, which with RangerLite are its slow weights. They are not copies."""
        return (self.train_step or self.network).weights()

    def state_dict(self) -> dict[str, Any]:
        """Empty before the first step. The tensors are not copies."""
        return self.train_step.state_dict() if self.train_step else self._waiting_state or {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Takes effect at the next `prepare`."""
        self.train_step, self._waiting_state = None, state or None

    def __getstate__(self) -> dict[str, Any]:
        """torch's would drop our attributes when the module is copied or sent to another process."""
        return vars(self) | {"train_step": None, "_waiting_state": self.state_dict() or None}
