"""Launches update.cu."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from cuda_kernels.optimizer.segments import BLOCK, HISTORY, Segment, SegmentTable, segment_tables, unfactorised_spans
from cuda_kernels.runtime.gradient import instructions
from cuda_kernels.runtime.kernels import Kernels, blocks

THREADS, ROW_THREADS = BLOCK // 4, 256
SHARED_BLOCKS = 2  # of update_rows on a multiprocessor, if it leaves room for other kernels


def update_kernels(
    rule: str, constants: Mapping[str, float], *, gradient_clip: float, needs_norm: bool = False
) -> Kernels:
    """The kernels for the rule of the header `rule`.cuh. `constants` are its macros and rule.cuh's, in lower case."""
    macros = {name.upper(): value for name, value in constants.items()} | {rule.upper(): True}
    macros |= {f"{beta}_REST": 1.0 - macros[beta] for beta in ("BETA1", "BETA2")}  # too inexact if taken in float32
    macros |= {"BLOCK": BLOCK, "ROW_THREADS": ROW_THREADS, "HISTORY": HISTORY, **instructions()}
    return Kernels("optimizer/update.cu", CLIP=float(gradient_clip), NEEDS_NORM=needs_norm, **macros)


class Arrays(NamedTuple):
    """The flat arrays, as move.cuh has them. Those after `gradients` are the rule's state."""

    weights: torch.Tensor
    gradients: torch.Tensor
    second: torch.Tensor
    first: torch.Tensor
    other_first: torch.Tensor | None = None
    slow: torch.Tensor | None = None


class FusedUpdate:
    """The optimizer's launches for one set of segments, in the order in which a step makes them.

    `rows` is the number of the transformer's.
    """

    def __init__(self, kernels: Kernels, segments: Sequence[Segment], arrays: Arrays, rows: int) -> None:
        self.kernels, self.arrays, device = kernels, arrays, arrays.weights.device
        self.step = torch.zeros(8, device=device)
        self.gradient_scale = torch.zeros((), device=device)
        self.started = torch.zeros(rows, dtype=torch.bool, device=device)
        """Whether each row that may wait has ever had a gradient."""
        self.touched = torch.zeros_like(self.started)
        """Whether each row may have a gradient, as of the last `record_step`."""
        self._history = torch.zeros((HISTORY + 1, len(self.step)), device=device)
        self._clocks = torch.zeros(rows, dtype=torch.int32, device=device)
        self.factors, self.sums, self.waiting, self.others = segment_tables(segments, device)
        self._norms = torch.zeros(self.factors.blocks * THREADS, device=device)
        self._unfactorised = unfactorised_spans(segments)

    def begin_step(
        self, *, lr: float, first_correction: float, second_correction: float, odd: bool, look_ahead: bool
    ) -> None:
        """Put the numbers that change from step to step on the device."""
        self.kernels.launch(
            "begin_step",
            1,
            1,
            step=self.step,
            lr=float(lr),
            first_correction=float(first_correction),
            second_correction=float(second_correction),
            odd=float(odd),
            look_ahead=float(look_ahead),
        )

    def record_step(self, *, totals: torch.Tensor, losses: torch.Tensor, touched: torch.Tensor) -> None:
        """Add the step's loss to `losses`, set `gradient_scale`, and keep `touched`. Then the next step may begin."""
        self.kernels.launch(
            "record_step",
            blocks(len(touched), 512),
            512,
            touched=touched,
            rows=len(touched),
            kept=self.touched,
            step=self.step,
            totals=totals,
            losses=losses,
            history=self._history,
            scale=self.gradient_scale,
        )

    def sum_factors(self, gradients: torch.Tensor, touched: torch.Tensor | None = None) -> None:
        """Give each factor the sum of the gradients of the rows that it is added to."""
        self._sum_runs(self.factors, gradients, touched, self._norms)

    def norm(self, gradients: torch.Tensor) -> torch.Tensor:
        """The norm of all gradients. With `needs_norm`, `sum_factors` has measured those that it read or wrote."""
        parts = [self._norms, *(gradients[span] for span in self._unfactorised)]
        return torch.linalg.vector_norm(torch.stack([torch.linalg.vector_norm(part) for part in parts]))

    def _sum_runs(
        self,
        table: SegmentTable,
        flat: torch.Tensor,
        touched: torch.Tensor | None = None,
        norms: torch.Tensor | None = None,
    ) -> None:
        self.kernels.launch(
            "sum_runs",
            table.blocks,
            THREADS,
            segments=table.segments,
            count=table.count,
            touched=touched,
            flat=flat,
            norms=norms,
        )

    def apply_norm(self, *, norm: torch.Tensor, mean_square: torch.Tensor, values: int) -> None:
        """Clip `gradient_scale`, and work out what `update` multiplies the decays by."""
        self.kernels.launch(
            "apply_norm",
            1,
            1,
            history=self._history,
            norm=norm,
            mean_square=mean_square,
            values=float(values),
            scale=self.gradient_scale,
        )

    def update(self, *, only_touched: bool, leave_room: bool) -> None:
        """Move and clip the weights, clear the gradients and refresh the copies.

        With `only_touched`, other rows may wait. With `leave_room`, half of each multiprocessor stays free.
        """
        self._update(self.factors)
        self._sum_runs(self.sums, self.arrays.weights)  # most nets have none, and an empty grid is no launch
        self._update(self.others)
        grid = self.waiting.blocks
        if leave_room:
            grid = min(grid, SHARED_BLOCKS * torch.cuda.get_device_properties(self.step.device).multi_processor_count)
        self._update_rows(grid, touched=self.touched, wanted=self.touched if only_touched else None)

    def catch_up(self, rows: torch.Tensor | None) -> None:
        """Let these rows take the steps that they have put off."""
        self._update_rows(self.waiting.blocks, touched=None, wanted=rows)

    def _update_rows(self, grid: int, *, touched: torch.Tensor | None, wanted: torch.Tensor | None) -> None:
        table = self.waiting
        self.kernels.launch(
            "update_rows",
            grid,
            ROW_THREADS,
            segments=table.segments,
            count=table.count,
            parts=table.blocks,
            part_rows=table.block_rows,
            history=self._history,
            wanted=wanted,
            touched=touched,
            started=self.started,
            clocks=self._clocks,
            arrays=list(self.arrays),
        )

    def _update(self, table: SegmentTable) -> None:
        self.kernels.launch(
            "update",
            table.blocks,
            THREADS,
            segments=table.segments,
            count=table.count,
            history=self._history,
            arrays=list(self.arrays),
        )
