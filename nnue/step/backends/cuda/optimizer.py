"""The update in our kernels, with every number that changes kept on the device."""

from collections.abc import Iterable
from typing import Any

import torch

from cuda_kernels.optimizer.segments import Segment
from cuda_kernels.optimizer.update import Arrays, FusedUpdate, update_kernels
from nnue.config.optimizer import OptimizerSettings
from nnue.step.optimizers.optimizer import Optimizer
from nnue.step.parameters import Parameters
from nnue.step.rounded_copy import table_names

LARGE_TABLE = 4096  # rows; a batch leaves few of a smaller feature set's untouched
LARGE_BATCH = 65536  # positions; listing and sorting so many is work enough to share the GPU with the update


class CudaOptimizer(Optimizer):
    def __init__(self, parameters: Parameters, settings: OptimizerSettings, batch_size: int) -> None:
        super().__init__(parameters, settings)
        kernels = update_kernels(
            self.rule.name, self.rule.constants, gradient_clip=self.gradient_clip, needs_norm=self.needs_norm
        )
        segments = [self._segment(key) for key in parameters.trained]
        arrays = Arrays(parameters.weights_and_sums, parameters.gradients, **self.arrays)
        self.fused = FusedUpdate(kernels, segments, arrays, len(parameters.table_gradients[0]))
        self.rows_may_wait = any(segment.may_wait for segment in segments)
        self.has_company = batch_size >= LARGE_BATCH

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        moments = (array for name, array in self.arrays.items() if name != self.rule.exported)
        self.fused.started.copy_(self._rows_in_use(moments))

    def begin_step(self, lr: float) -> None:
        super().begin_step(lr)
        t, first, second, look_ahead = self.step
        self.fused.begin_step(
            lr=lr, first_correction=first, second_correction=second, odd=t % 2 == 1, look_ahead=look_ahead
        )

    def sum_factors(self) -> None:
        self.fused.sum_factors(self.parameters.gradients)

    def begin_update(self, touched: torch.Tensor | None = None) -> None:
        parameters = self.parameters
        touched = self._rows_in_use([parameters.gradients]) if touched is None else touched
        self.fused.record_step(totals=parameters.totals, losses=self.losses, touched=touched)

    def end_update(self, only_touched: bool = False) -> None:
        gradients = self.parameters.gradients
        self.fused.sum_factors(gradients, self.fused.touched)
        if self.needs_norm:
            self.fused.apply_norm(norm=self.fused.norm(gradients), mean_square=self.mean_square, values=self.values)
        self.before_moving(self.fused.gradient_scale)
        self.fused.update(only_touched=only_touched, leave_room=only_touched and self.has_company)

    def catch_up(self, rows: torch.Tensor | None) -> None:
        self.fused.catch_up(rows)

    def _rows_in_use(self, arrays: Iterable[torch.Tensor]) -> torch.Tensor:
        """Whether each of the transformer's rows is anything but zero, in any table of any of these flat arrays."""
        in_use = torch.zeros_like(self.fused.touched)
        for array in arrays:
            for table in self.parameters.tables(array):
                in_use[: len(table)] |= table.any(dim=1)
        return in_use

    def _segment(self, key: str) -> Segment:
        parameters, name = self.parameters, key.removesuffix(".weight")
        shape = parameters.trained[key].shape
        rows = shape[0] if len(shape) > 1 else 1
        segment = Segment(parameters.starts[key], rows, shape.numel() // max(rows, 1), *self.groups[key])
        if name not in parameters.copy.tensors:
            return segment
        tensor = parameters.network.tensors[name]
        low, high = tensor.limits
        return segment._replace(
            copy=parameters.copy.tensors[name],
            rounded=parameters.copy.encoding.rounded and not tensor.spec.is_float,
            scale=tensor.spec.scale,
            low=low,
            high=high,
            factor=parameters.starts.get(f"{name}.factor", -1),
            factor_rows=tensor.factor_rows,
            factor_sums=parameters.factor_sums.get(name, -1),
            first_row=self._first_row(name),
            may_wait=rows >= LARGE_TABLE and name in table_names(parameters.network.architecture)[0],
        )

    def _first_row(self, name: str) -> int:
        starts, architecture = self.parameters.starts, self.parameters.network.architecture
        for names in table_names(architecture):
            if name in names:
                offset = starts[f"{name}.weight"] - starts[f"{names[0]}.weight"]
                return offset // architecture.tensors[name].shape[-1]
        return -1
