"""Builds the arrays of Segments that segments.cuh reads."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch

from cuda_kernels.runtime.kernels import blocks

BLOCK = 512
PART = 32768  # values, in the rows that update_rows looks at together
HISTORY = 16  # the most steps that a row takes at once; a power of two
FORMATS = {torch.float32: 1, torch.float16: 2, torch.int32: 3, torch.uint8: 4}
SEGMENT = np.dtype([("places", "<i8", 11), ("format", "<i2"), ("rounded", "<i2"), ("numbers", "<f4", 5)])


class Segment(NamedTuple):
    """One tensor of the flat arrays. Its `copy` gets (weight + factor) · scale; `low` and `high` bound that sum."""

    start: int
    rows: int
    columns: int
    lr_multiple: float
    decay: float
    copy: torch.Tensor | None = None
    rounded: bool = False
    """Whether the copy holds whole numbers."""
    scale: float = 1.0
    low: float = -np.inf
    high: float = np.inf
    factor: int = -1
    """Where its factor starts, or -1 if it has none."""
    factor_rows: torch.Tensor | None = None
    """int32 (rows), or (rows, terms) if each row has the sum of several of the factor's."""
    factor_sums: int = -1
    """Where there is room for those sums, laid out like the tensor itself, in the weights' memory."""
    first_row: int = -1
    """Where its rows start among the transformer's, if they are part of one of its tables."""
    may_wait: bool = False
    """Whether its rows, which are the transformer's, may put their steps off while no batch uses them."""


class SegmentTable:
    """An array of Segments on the device. It keeps alive the tensors that they point at.

    A block takes `block_rows` of a segment's rows, or without that BLOCK of its values.
    """

    def __init__(self, entries: Sequence["_Entry"], device: torch.device, block_rows: int = 0) -> None:
        self._entries, self.count, self.blocks, self.block_rows = entries, len(entries), 0, block_rows
        rows = []
        for segment, partner, factor_rows, runs, past in entries:
            size, tensors = segment.rows * segment.columns, (factor_rows, runs, segment.copy, past)
            pointers = (0 if tensor is None else tensor.data_ptr() for tensor in tensors)
            past_size = 0 if past is None else (len(past) - 4) // HISTORY
            extent = (self.blocks, segment.start, size, segment.columns)
            places = (*extent, partner, segment.first_row, *pointers, past_size)
            numbers = (segment.scale, segment.low, segment.high, segment.lr_multiple, segment.decay)
            rows.append((places, 0 if segment.copy is None else FORMATS[segment.copy.dtype], segment.rounded, numbers))
            self.blocks += blocks(segment.rows, block_rows) if block_rows else blocks(size, BLOCK)
        self.segments = torch.from_numpy(np.array(rows, SEGMENT).view(np.uint8)).to(device)


class _Entry(NamedTuple):
    """A segment with the fields that tie a weight and its factor together, as segments.cuh describes them."""

    segment: Segment
    partner: int
    rows: torch.Tensor | None
    runs: torch.Tensor | None = None
    past: torch.Tensor | None = None


def segment_tables(segments: Sequence[Segment], device: torch.device) -> tuple[SegmentTable, ...]:
    """The tables of the factors, of their sums, of the segments whose rows may wait, and of all others.

    A weight that has several factors takes their sum for its only one.
    """
    factors, sums, waiting, others = [], [], [], []
    owners = {segment.factor: segment for segment in segments}
    pasts = {
        factor.start: torch.zeros(4 + HISTORY * factor.rows * factor.columns, device=device)
        for factor in segments
        if factor.start in owners and owners[factor.start].may_wait
    }
    for segment in segments:
        owner = owners.get(segment.start)
        if owner is not None and owner.factor_rows is not None:
            members, runs = rows_by_factor_row(owner.factor_rows, segment.rows)
            factor = segment._replace(scale=owner.rows / len(members), first_row=owner.first_row)
            factors.append(_Entry(factor, owner.start, members.int(), runs.int(), pasts.get(segment.start)))
        elif segment.may_wait:
            waiting.append(_Entry(segment, segment.factor, segment.factor_rows, past=pasts.get(segment.factor)))
        elif segment.factor_rows is not None and segment.factor_rows.ndim == 2:
            counting = torch.arange(segment.rows + 1, dtype=torch.int32, device=device)
            terms, runs = segment.factor_rows.flatten(), counting * segment.factor_rows.shape[1]
            sums.append(_Entry(segment._replace(start=segment.factor_sums), segment.factor, terms, runs))
            others.append(_Entry(segment, segment.factor_sums, counting))
        else:
            others.append(_Entry(segment, segment.factor, segment.factor_rows))
    part_rows = min(blocks(PART, waiting[0].segment.columns), 32) if waiting else 0
    tables = (factors, 0), (sums, 0), (waiting, part_rows), (others, 0)
    return tuple(SegmentTable(entries, device, block_rows) for entries, block_rows in tables)


def unfactorised_spans(segments: Sequence[Segment]) -> list[slice]:
    """The stretches of the flat arrays that hold neither a factor nor a weight that has one."""
    factors = {segment.factor for segment in segments}
    in_order = sorted(segments, key=lambda segment: segment.start)
    groups = groupby(in_order, lambda segment: segment.factor >= 0 or segment.start in factors)
    runs = [list(run) for is_factorised, run in groups if not is_factorised]
    return [slice(run[0].start, run[-1].start + run[-1].rows * run[-1].columns) for run in runs]


def rows_by_factor_row(factor_rows: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """A weight's rows, in a run for each of its factor's `count` rows, and the `count + 1` bounds of those runs."""
    in_order, places = factor_rows.flatten().sort(stable=True)
    bounds = torch.searchsorted(in_order, torch.arange(count + 1, device=factor_rows.device))
    return places // factor_rows[0].numel(), bounds
