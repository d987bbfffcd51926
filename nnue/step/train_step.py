"""The training step: one function, `TrainStep.step`, for any back end and any number of GPUs."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Literal, get_args

import torch
from torch import distributed

from cuda_kernels.runtime import graphs
from cuda_kernels.runtime.streams import Fork
from data_loader.position.record import WORDS
from nnue.config.compute import ComputeSettings
from nnue.config.loss import LossSettings
from nnue.config.optimizer import OptimizerSettings
from nnue.errors import NnueError
from nnue.model.lists import FeatureLists
from nnue.model.network import Network
from nnue.step.backends.choice import build_backend
from nnue.step.loss import CustomLoss, loss_curve, with_extra
from nnue.step.optimizers.own import Chosen, OwnOptimizers, leaving_alone

Phase = Literal["features", "transformer forward", "head and loss", "transformer backward", "optimizer"]
PHASES: tuple[Phase, ...] = get_args(Phase)
EVALUATION_PART = 16384  # positions at a time, because work outside the graphs cannot use their memory


class TrainStep:
    """Trains `network` in place, on batches of `batch_size` positions from this rank.

    Gradients are summed over the ranks of `group`, if there is one. On the CUDA back end a step never waits for the
    host, and from the second on it is the replay of a CUDA graph. Code of the user's own runs between its parts.

    The `optimizers` have their own learning rates when the step's is `full_lr`.
    """

    def __init__(
        self,
        network: Network,
        batch_size: int,
        device: torch.device,
        *,
        loss: LossSettings | CustomLoss = LossSettings(),  # noqa: B008
        optimizer: OptimizerSettings = OptimizerSettings(),  # noqa: B008
        compute: ComputeSettings = ComputeSettings(),  # noqa: B008
        group: distributed.ProcessGroup | None = None,
        extra_loss: Callable[..., torch.Tensor] | None = None,
        optimizers: Chosen | None = None,
        full_lr: float = 1.0,
    ) -> None:
        self.network, self.batch_size, self.group = network, batch_size, group
        self.device = torch.device("cuda", torch.cuda.current_device()) if device == torch.device("cuda") else device
        main = loss_curve(loss, network.architecture) if isinstance(loss, LossSettings) else loss
        criterion, fused = with_extra(main, extra_loss), leaving_alone(optimizer, network, optimizers or {})
        with self._naming_memory():
            self.backend = build_backend(network, batch_size, self.device, criterion, fused, compute)
            self.positions = torch.zeros((batch_size, WORDS), dtype=torch.int64, device=self.device)
            self.lambda_ = torch.zeros(batch_size, device=self.device)
            self._measured = torch.zeros(2, device=self.device)
        self.parameters, self.optimizer = self.backend.parameters, self.backend.optimizer
        self.own_optimizers = OwnOptimizers(self.optimizer, optimizer, optimizers, full_lr) if optimizers else None
        self.description = self.backend.description
        self._recordings: dict[Hashable, graphs.Recording] = {}
        self._steady_lambda: float | None = None
        self._steps_here = self._steps_in_loss = 0
        # Own optimizers and whole-board inputs cut the graph, which no branch may cross.
        self._overlaps = not optimizers and all(one.kind != "boards" for one in network.architecture.features)
        self._is_open = self._has_measured = False

    def step(
        self, finished: Callable[[Phase], None] = lambda phase: None, was_open: bool = False, leave_open: bool = False
    ) -> None:
        """Learn from the loaded batch. `finished` is told of each phase once its work is queued.

        A step that is left open has not moved the weights yet. The next does that while it lists its own features, and
        moves only the rows that either batch uses.
        """
        backend, parameters, optimizer = self.backend, self.parameters, self.optimizer
        tables, rows_wait = parameters.copy.tables, was_open and optimizer.rows_may_wait

        with Fork(self.device, backend.parallel and self._overlaps) as fork:
            with fork.branch("lists"):
                lists = backend.lister.features(self.positions)
                if rows_wait:  # this finds the rows that must catch up
                    lists.count(len(tables[0]))
            if was_open:
                with fork.branch("update", urgent=True):
                    optimizer.end_update(only_touched=True)
        finished("features")

        if rows_wait:
            optimizer.catch_up(lists.touched)
        with Fork(self.device, backend.parallel) as fork:
            with fork.branch("forward"):
                sums = lists.transformer_forward(tables)
            self._prepare_head(fork, lists, self.positions)
            with fork.branch("lists"):
                lists.sort(len(tables[0]))
        finished("transformer forward")

        gradients = backend.head.run(sums, self.positions, self.lambda_, learning=True)
        finished("head and loss")

        # Where the loss's totals are final already, the update can begin beside the backward pass.
        begins_early = leave_open and backend.parallel and self.group is None and not parameters.fixed_point
        with Fork(self.device, backend.parallel) as fork:
            if begins_early:
                with fork.branch("update", urgent=True):
                    optimizer.begin_update(lists.touched)
            lists.transformer_backward(gradients, parameters.table_gradients)
        parameters.settle()
        touched = lists.touched if self.group is None else None  # other ranks touch other rows
        del lists, sums, gradients  # the update may need their memory
        finished("transformer backward")

        if self.group is not None:
            graphs.outside_graph(partial(distributed.all_reduce, parameters.buffer, group=self.group))

        if not begins_early:
            optimizer.begin_update(touched)
        if not leave_open:
            optimizer.end_update()
        if self.own_optimizers:
            self.own_optimizers.update()
        finished("optimizer")

    def run(
        self,
        positions: torch.Tensor,
        lr: float,
        lambda_: float,
        jitter: torch.Tensor | None = None,
        leave_open: bool = False,
    ) -> None:
        """One optimizer step. `lambda_` weighs the score against the result, and `jitter` varies it by position.

        With `leave_open`, which is faster and gives the same result, the network's weights lag until `close`.
        """
        self.load(positions, lambda_, jitter)
        self.optimizer.begin_step(lr)
        ends = self._is_open, leave_open and self._overlaps and self._steps_here > 0
        step = partial(self.step, was_open=ends[0], leave_open=ends[1])
        with self._naming_memory():
            if self._steps_here == 0:
                self.backend.tune(self.positions)
            self._queue(step, kind=ends, is_loaded=self._steps_here > 0)
        self._is_open = ends[1]
        self._steps_here += 1
        self._steps_in_loss += 1

    def close(self) -> None:
        """Bring all weights up to date, if the last step was left open. Each method that reads them does this first."""
        if self._is_open:
            self._is_open = False
            self.optimizer.end_update()

    def step_until(self, last: Phase) -> None:
        """Run the phases of `step` up to and including `last`, to time or to check them."""

        def stop_after_last(phase: Phase) -> None:
            if phase == last:
                raise _Stop

        self.close()
        with suppress(_Stop):
            self.step(stop_after_last)

    def load(self, positions: torch.Tensor, lambda_: float, jitter: torch.Tensor | None = None) -> None:
        """Put a batch where `step` reads it."""
        if positions.shape != self.positions.shape:
            raise NnueError(f"expected a batch of shape {tuple(self.positions.shape)}, not {tuple(positions.shape)}")
        self.positions.copy_(positions)
        if jitter is not None:
            self.lambda_.copy_(jitter, non_blocking=True).add_(lambda_).clamp_(0, 1)
        elif lambda_ != self._steady_lambda:
            self.lambda_.fill_(min(max(lambda_, 0), 1))
        self._steady_lambda = lambda_ if jitter is None else None

    def take_loss(self) -> torch.Tensor:
        """The mean loss of the steps since the last call, on the device."""
        mean = self.optimizer.losses / max(self._steps_in_loss, 1)
        self.optimizer.losses.zero_()
        self._steps_in_loss = 0
        return mean

    def weights_are_finite(self) -> bool:
        """Whether no weight is NaN or infinite, which rounding can hide from the loss. It waits for the device."""
        self.close()
        return bool(self.parameters.weights.sum().isfinite())

    def measure_loss(self, positions: torch.Tensor, lambda_: float) -> torch.Tensor:
        """Returns a batch's sum of weighted errors and sum of weights, on the device, without learning."""

        def measure() -> None:
            for part in zip(self.positions.split(EVALUATION_PART), self.lambda_.split(EVALUATION_PART), strict=True):
                self._add_loss(*part)
            self._measured.copy_(self.parameters.take_totals())

        with self._naming_memory():
            self.close()
            self.load(positions, lambda_)
            self._queue(measure, kind="loss", is_loaded=self._has_measured)
            self._has_measured = self._steps_here > 0  # tuning, in the first step, may choose other kernels
            return self._measured.clone()

    def outputs(self, positions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The PSQT and positional outputs of up to a batch of positions, in raw units. It spoils the loss's totals."""
        self.close()
        self._add_loss(positions, self.lambda_[: len(positions)])
        return self.backend.head.outputs()

    def evaluate(self, batches: Iterable[torch.Tensor], lambda_: float) -> float:
        """The mean loss of the weights that `weights` gives."""
        with self._naming_memory(), self.exported_weights():
            totals = torch.stack([self.measure_loss(positions, lambda_) for positions in batches]).cpu().double().sum(0)
        return float(totals[0] / totals[1])

    def weights(self) -> dict[str, torch.Tensor]:
        """The weights to export, which with RangerLite are its slow ones. They are not copies."""
        self.close()
        exported = self.optimizer.exported
        return self.network.weights() | ({} if exported is None else self.parameters.parts(exported))

    def state_dict(self) -> dict[str, Any]:
        """All that the next step depends on, in the same form on every back end. The tensors are not copies."""
        self.close()
        return self.optimizer.state_dict() | ({"own": self.own_optimizers.state_dict()} if self.own_optimizers else {})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state_dict`. From another optimizer's, only the weights that it would export are taken."""
        self.close()
        self.optimizer.load_state_dict(state)
        if self.own_optimizers:
            self.own_optimizers.load_state_dict(state.get("own", {}))

    @contextmanager
    def exported_weights(self) -> Iterator[None]:
        """Inside, the net has the weights to export, and a custom head or tail is in evaluation mode."""
        self.close()
        parameters, exported = self.parameters, self.optimizer.exported
        self.network.eval()
        if exported is not None:
            in_training = parameters.weights.clone()
            parameters.weights.copy_(exported)
            parameters.copy.refresh()
        try:
            yield
        finally:
            self.network.train()
            if exported is not None:
                parameters.weights.copy_(in_training)
                parameters.copy.refresh()

    def _queue(self, work: graphs.Work, kind: Hashable, is_loaded: bool) -> None:
        """Do `work`. Once its kernels are loaded, a back end with graphs replays one recording for each `kind`."""
        if is_loaded and self.backend.replayed and kind not in self._recordings:
            sibling = next(iter(self._recordings.values()), None)
            self._recordings[kind] = graphs.Recording(work, self.device, sibling)
        if kind in self._recordings:
            self._recordings[kind].replay()
        else:
            work()

    def _prepare_head(self, fork: Fork, lists: FeatureLists, positions: torch.Tensor) -> None:
        with fork.branch("buckets", urgent=True):
            self.backend.head.prepare(self.backend.lister.buckets(positions), lists.places)

    def _add_loss(self, positions: torch.Tensor, lambda_: torch.Tensor) -> None:
        """The forward half of `step`, which only adds to the totals."""
        lists = self.backend.lister.features(positions)
        with Fork(self.device, self.backend.parallel) as fork:
            self._prepare_head(fork, lists, positions)
            sums = lists.transformer_forward(self.parameters.copy.tables)
        self.backend.head.run(sums, positions, lambda_, learning=False)

    @contextmanager
    def _naming_memory(self) -> Iterator[None]:
        """Turn running out of GPU memory into an error that says what to lower."""
        try:
            yield
        except torch.OutOfMemoryError:
            raise NnueError(
                f"the GPU ran out of memory. Lower --batch-size (now {self.batch_size:,} on this GPU), "
                f"--loader-memory, or the width --l1 (now {self.network.architecture.width})"
            ) from None


class _Stop(Exception):
    """Ends a step early."""
