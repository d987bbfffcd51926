"""The LightningModule: it owns the network and the optimizer, and takes the steps."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import pytorch_lightning as pl
import torch
from torch import Tensor, distributed, nn

from data_loader.position.record import Records
from nnue.architecture.description import Architecture
from nnue.architecture.storage import from_plain, to_plain
from nnue.config.resolve import check_settings
from nnue.config.settings import GROUP_OF, Settings
from nnue.config.stages import ENDLESS, Stage, lay_out, stage_at
from nnue.errors import NnueError, naming
from nnue.formats.checkpoint import State
from nnue.formats.files import holds_floats, write_net
from nnue.model.network import Network
from nnue.progress import Display
from nnue.quantised.net import FloatNet
from nnue.quantised.overflow import check_limits
from nnue.step.meter import Meter, Reading
from nnue.step.optimizers.own import Chosen
from nnue.step.train_step import TrainStep
from nnue.training import state
from nnue.training.arguments import hyperparameters, options_of
from nnue.training.average import Average, Weights
from nnue.training.batches import Burst
from nnue.training.done import Done
from nnue.training.optimizer import NnueOptimizer
from nnue.training.own_code import OwnCode
from nnue.training.ranks import Ranks, on_all_ranks
from nnue.training.saving import on_host
from nnue.training.starting_network import check_given_once, starting_network
from nnue.training.step_log import StepLog
from nnue.training.watchers import is_watched

_STEPS_UNCHECKED = 50


class Diverged(NnueError):
    """Training has produced a value that is not a number."""


class NnueModule(pl.LightningModule):
    """Trains a network on batches of positions, such as those of `NnueDataModule`.

    It logs `loss`, `lr` and `validation_loss`, and `global_step` counts its optimizer steps.

    Args:
        arch: A preset's name, a TOML file, an `Architecture`, or a `Network` to train as it is.
        head: Takes the place of the dense layers, as in `nnue.train`.
        tail, loss, extra_loss, optimizers: Likewise as in `nnue.train`.
        settings: Those of `nnue.train` for the architecture, the schedules, the loss, the optimizer and the back end,
            and `seed`, `init_seed`, `init` and `description`. `steps` is the length of the schedules, by default that
            of the fit.

    Raises:
        NnueError: For a bad setting or file, or during a fit for a loss that is no longer a number.
    """

    _feeds_loggers = _is_watched = True

    stages: list[Stage]
    stage: Stage
    """That of the last step, or of the next if this fit has taken none."""

    def __init__(
        self,
        arch: str | os.PathLike[str] | Architecture | Network | None = None,
        *,
        head: nn.Module | None = None,
        tail: nn.Module | None = None,
        extra_loss: Callable[..., Tensor] | None = None,
        optimizers: Chosen | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.display = Display()
        loss = settings.pop("loss") if callable(settings.get("loss")) else None
        given = from_plain(dict(arch)) if isinstance(arch, Mapping) else arch  # as checkpoints store it
        named = {"arch": given} if isinstance(given, str | os.PathLike) else {}
        self.options = options_of("NnueModule", settings | named)
        given_settings = Settings.of(self.options)
        check_settings(given_settings, self.display.notice)
        if isinstance(given, Network):
            check_given_once(given.architecture, given_settings)
            if head is not None or tail is not None or given_settings.run.init:
                raise NnueError("a Network brings its own head and weights, so give no head, tail or init with it")
            self.network = given
        elif isinstance(given, Architecture | None) or named:
            architecture = given if isinstance(given, Architecture) else None
            check_given_once(architecture, given_settings)
            self.network = starting_network(given_settings, architecture, OwnCode(head, tail), self.display.notice)
        else:
            raise NnueError(f"arch must be a name, a path, an Architecture or a Network, not {given!r}")
        if type(self).__init__ is NnueModule.__init__:  # a subclass with arguments of its own saves those
            shown = {"weights_seed" if key == "seed" else key: value for key, value in self.options.items()}
            self.save_hyperparameters(hyperparameters({"arch": self.network.architecture.name} | shown))
        code = OwnCode(self.network.head, self.network.tail, loss, extra_loss, optimizers)
        code.check(self.network, self.display.notice)
        self.optimizer = NnueOptimizer(self.network, code, given_settings.lr.lr)

        self.ranks = Ranks()
        self._follow_trainer(ENDLESS, ENDLESS)
        self._prepared_until = 0
        self.listeners: list[Callable[[Reading], None]] = []
        """Each is told of every loss that is read back, once the device has finished its turn."""
        self.validation_loss: float | None = None
        self.validation_was_cut_short = False
        self._validation, self._step_log = ExitStack(), StepLog()
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Forget all progress but the weights."""
        self.optimizer.load_state_dict({})
        self.done = Done()
        self.average = Average()
        self.random_states: list[State] = []

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_current_fx_name":  # Lightning sets it around every hook, and torch's checks would add up
            object.__setattr__(self, name, value)
        else:
            super().__setattr__(name, value)

    def forward(self, positions: Tensor | Records) -> Tensor:
        return self.network(positions)

    # Training

    def configure_optimizers(self) -> NnueOptimizer:
        return self.optimizer

    def training_step(self, batch: Tensor | Burst, batch_idx: int = 0) -> Tensor:
        """Queue one optimizer step, or one for each batch of a burst, without waiting for any."""
        first = self.done.steps
        try:
            for positions in batch if isinstance(batch, Burst) else [batch]:
                self._take_step(positions)
        finally:
            self._count_steps()
            if self.done.steps > first:  # also when the data fails midway, so that the log matches the save
                loss, lr = self._train_step.take_loss(), self.stage.lr(self.done.steps - 1)
                if self._reads_back(lr):
                    self._meter.add(self.done.steps, self.done.steps - first, loss)
        self._read_meter(everything=False)
        self.trainer.callback_metrics.update(loss=loss, lr=torch.scalar_tensor(lr))
        return loss

    def _reads_back(self, lr: float) -> bool:
        """Whether the host needs the last turn's loss: for the loggers, and now and then to see that it is a number."""
        return self._step_log.expect(self.trainer, self.done.steps, lr) or self.done.steps % _STEPS_UNCHECKED == 0

    def on_train_epoch_end(self) -> None:
        self.wait()

    def _take_step(self, positions: Tensor) -> None:
        self._prepare(positions)
        stage, done = self.stage, self.done
        lambda_, spread = stage.jittered_lambda(done.steps)
        batch_size = positions.shape[0] * self.ranks.size
        jitter = self._jitter(spread, batch_size) if stage.settings.lambda_.jitter_lambda_sample else None
        self.optimizer.learn(positions, lambda_, jitter, leave_open=not self._is_watched)
        done.steps += 1
        done.positions += batch_size
        self._set_lr()

    def _set_lr(self) -> None:
        """Between steps the optimizer holds the next one's lr, as it would under a torch scheduler."""
        self.optimizer.param_groups[0]["lr"] = stage_at(self.stages, self.done.steps).lr(self.done.steps)

    def _jitter(self, spread: float, batch_size: int) -> Tensor:
        """Returns this rank's part of noise that depends only on the seed and the step."""
        settings, ranks = self.stage.settings, self.ranks
        # The CPU's generator reads only the low 32 bits of its seed.
        self._noise.manual_seed((settings.run.seed * 0x9E3779B1 + self.done.steps) % 2**63)
        noise = torch.empty(batch_size, device=ranks.device).normal_(0, spread, generator=self._noise)
        return noise.chunk(ranks.size)[ranks.rank]

    def _count_steps(self) -> None:
        """Set Lightning's count of optimizer steps. Its wrapper of `optimizer.step` would slow a small net down."""
        progress = self.trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress
        progress.total.ready = progress.total.completed = self.done.steps

    def wait(self) -> None:
        """Wait for the queued steps. Raises `Diverged` if a loss or a weight is no longer a number."""
        if self.optimizer.train_step:
            self._read_meter(everything=True)
            if not self._train_step.weights_are_finite():
                raise self._diverged(self.done.steps)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Wait for the queued steps, and leave the time inside out of the training's speed."""
        self.wait()
        yield
        self._meter.restart()

    def _read_meter(self, *, everything: bool) -> None:
        for reading in self._meter.readings(everything=everything):
            if not math.isfinite(reading.loss):
                raise self._diverged(reading.step)
            self._step_log.write(self.trainer, reading)
            for listener in self.listeners:
                listener(reading)

    def _diverged(self, step: int) -> Diverged:
        has_own_loss = {"loss", "extra_loss"} & set(self.optimizer.code.names)
        hint = " (a loss of your own gets NaN for a missing score or result)" if has_own_loss else ""
        return on_all_ranks(Diverged(f"the loss or a weight became NaN or infinite by step {step:,}{hint}"))

    # Validation

    def on_validation_epoch_start(self) -> None:
        self.wait()
        self._validation_totals: list[Tensor] = []

    def validation_step(self, batch: Tensor, batch_idx: int = 0) -> None:
        if not self._validation_totals:
            if not self.optimizer.train_step or len(batch) != self._train_step.batch_size:
                self._prepare(batch)
            self._reread_weights()
            self._validation.enter_context(self._train_step.exported_weights())
        lambda_ = self.stage.lambda_(max(self.done.steps - 1, self.stage.start))
        self._validation_totals.append(self._train_step.measure_loss(batch, lambda_))

    def on_validation_epoch_end(self) -> None:
        self._validation.close()
        mean = None
        if self._validation_totals:
            error, weight = torch.stack(self._validation_totals).cpu().double().sum(0).tolist()
            mean = error / weight
        cut_short = getattr(self.trainer.datamodule, "validation_was_cut_short", False)  # type: ignore[attr-defined]
        losses, were_cut_short = zip(*self.ranks.gather((mean, cut_short)), strict=True)
        self.validation_was_cut_short = any(were_cut_short)
        found = [loss for loss in losses if loss is not None and not self.validation_was_cut_short]
        self.validation_loss = sum(found) / len(found) if found else None
        if self.validation_loss is not None:
            to_loggers = None if self._feeds_loggers else False  # None: if there are any
            self.log("validation_loss", self.validation_loss, prog_bar=True, logger=to_loggers, sync_dist=True)

    def on_validation_end(self) -> None:
        if self._validation_totals:
            self._reread_weights()
            self._meter.restart()

    def _reread_weights(self) -> None:
        """The step reads a rounded copy, and callbacks may swap other weights in and out around a validation."""
        if self._is_watched:
            self._train_step.parameters.copy.refresh()

    # Getting the step ready

    @property
    def _train_step(self) -> TrainStep:
        assert self.optimizer.train_step
        return self.optimizer.train_step

    def setup(self, stage: str) -> None:
        trainer = self.trainer
        if trainer.precision != "32-true":
            raise NnueError(f"the step chooses its own number formats, so precision={trainer.precision!r} cannot apply")
        self.ranks, self._is_watched = Ranks.of(trainer), is_watched(self)
        self._meter = Meter(self.ranks.device)
        self._noise = torch.Generator(self.ranks.device)
        self.display.silent |= not self.ranks.leads
        self.teardown(stage)  # an interrupted fit has had none
        if stage == "fit" and trainer.global_step == 0:
            self._start_afresh()

    def teardown(self, stage: str) -> None:
        self._validation.close()
        self.optimizer.leave_device()
        self._prepared_until = 0

    def cpu(self) -> Self:
        """Lightning calls this at the end of a fit, also of one that fails or is interrupted in an open step."""
        if self.optimizer.train_step:
            self._train_step.close()
        return super().cpu()

    def on_train_start(self) -> None:
        if self.trainer.optimizers != [self.optimizer]:
            raise NnueError("NnueModule updates the weights in its own fused pass; choose the rule with optimizer_name")
        self._follow_trainer(self.trainer.estimated_stepping_batches, self.trainer.num_training_batches)
        if self.stage.end == ENDLESS and 0 < self.stage.settings.stage.fake_quant_final_share < 1:
            raise NnueError("fake_quant_final_share needs the run's length: set steps, or the Trainer's max_steps")
        self._set_lr()
        state.restore_random_state(self)

    def _prepare(self, positions: Tensor) -> None:
        """Get the step ready for a new stage or batch size, or for the end of the warm-up without rounding."""
        if self.done.steps >= self._prepared_until or positions.shape[0] != self._train_step.batch_size:
            self._build_step(len(positions))

    def _build_step(self, batch_size: int) -> None:
        step, ranks, optimizer = self.done.steps, self.ranks, self.optimizer
        self.wait()
        stage = self.stage = stage_at(self.stages, step)
        if self.network.own_part and not optimizer.state_dict():  # each rank has drawn its own weights for it
            own = self.network.get_submodule(self.network.own_part)
            own.load_state_dict(ranks.gather(on_host(own.state_dict()))[0])
        group = getattr(self.trainer.strategy, "gradient_group", distributed.group.WORLD) if ranks.size > 1 else None
        full_lr = self.stages[0].settings.lr.lr
        with ranks.together():
            optimizer.prepare(stage.settings, stage.rounds_at(step), batch_size, ranks.device, group, full_lr)
        changes = (stage.end, stage.rounds_from)
        self._prepared_until = min((change for change in changes if change > step), default=ENDLESS)
        self._meter.restart()

    def _follow_trainer(self, steps: float, epoch_steps: float) -> None:
        """Train in one stage, by default of this length. Its epochs are the Trainer's."""
        steps, epoch_steps = (int(length) if 0 < length < ENDLESS else ENDLESS for length in (steps, epoch_steps))
        # The batches' size is not known yet. With batches of one position, an epoch's size is its steps.
        lengths = {"steps": self.options.get("steps") or steps, "epoch_size": epoch_steps, "batch_size": 1}
        self.stages = lay_out([Settings.of(self.options | lengths)])
        self.stage, self._prepared_until = self.stages[0], 0

    # Saving and exporting

    def weights(self) -> Weights:
        """Returns the weights to export: their average if one is kept, or else the optimizer's choice."""
        self._validation.close()
        return self.average.weights or self.optimizer.weights()

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Write the file that the architecture's engines read, or floats if `path` ends in .safetensors.

        Only the first rank writes. Returns the path.
        """
        if self.ranks.leads:
            self.write_net(self.weights(), Path(path))
        return Path(path)

    def write_net(self, weights: Weights, path: Path, *, check: bool = True) -> None:
        """Write these weights as this module's net. With `check`, warn of what nears the engine's limits."""
        description = self.stage.settings.run.description or ""
        with naming(path):
            floats = FloatNet.from_weights(self.network.architecture, weights, description)
            net = None if holds_floats(path) else floats.as_integers()
        write_net(net if net and not net.architecture.stores_floats else floats, path)
        for warning in check_limits(net) if net and check else ():
            self.display.notice(warning)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.wait()
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        checkpoint["nnue"] = state.collect(self, data, weights_only="optimizer_states" not in checkpoint)
        if self._loads_as_nnue_module():
            # So that `load_from_checkpoint` needs no file that the architecture or the first weights came from.
            others = {key: value for key, value in self.options.items() if GROUP_OF[key] != "architecture"}
            others.pop("init", None)
            checkpoint["hyper_parameters"] = hyperparameters(others) | {"arch": to_plain(self.network.architecture)}

    def _loads_as_nnue_module(self) -> bool:
        return type(self).__init__ is NnueModule.__init__

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        trainer = self._trainer
        state.check_lightning_checkpoint(self, checkpoint, to_fit=bool(trainer and trainer.state.fn == "fit"))
        if trainer and trainer.ckpt_path:
            state.check_file(trainer.ckpt_path)
        state.restore(self, checkpoint["nnue"])
        self._follow_trainer(self.done.steps, ENDLESS)  # for validating; a fit has a length of its own
        # Between fits the network holds the weights to export, and the optimizer's state those in training.
        checkpoint["state_dict"] |= {f"network.{key}": value for key, value in self.network.weights().items()}

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *arguments: Any, **keywords: Any) -> Self:
        """Lightning's, after a check of the file. Code of your own must be passed again, as keywords."""
        state.check_file(checkpoint_path)
        return super().load_from_checkpoint(checkpoint_path, *arguments, **keywords)
