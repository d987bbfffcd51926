"""Launches sorting.cu."""

from typing import NamedTuple

import torch

from cuda_kernels.runtime.gradient import instructions
from cuda_kernels.runtime.kernels import Argument, Kernels, blocks

# A perspective must have fewer slots than this: entries are counted in int32, and eight of padding follow.
MAX_ENTRIES = 2**31 - 8
MAX_HOT = 1024
KERNELS = Kernels("transformer/sorting.cu", MAX_HOT=MAX_HOT, **instructions())


class Entries(NamedTuple):
    """One perspective's (row, place) pairs, grouped by row, and their number."""

    pairs: torch.Tensor
    total: torch.Tensor


class Counted(NamedTuple):
    """One perspective's lists, halfway through the sort."""

    arguments: dict[str, Argument]
    """Those that both halves take."""
    cursors: torch.Tensor
    touched: torch.Tensor
    """Whether the backward pass adds to each row."""


def count_entries(
    lists: torch.Tensor,
    counts: torch.Tensor,
    order: torch.Tensor | None,
    rows: int,
    hot_columns: torch.Tensor | None,
    hot_bits: torch.Tensor,
) -> Counted:
    """The first half of the sort. It fills `hot_bits`, which has a bit for each of a section's hot rows."""
    positions, slots = lists.shape
    cursors, touched = lists.new_zeros(rows + 1), lists.new_empty(rows, dtype=torch.bool)
    cold = lists.new_empty((blocks(slots, 32), positions, 8), dtype=torch.uint8)
    shared: dict[str, Argument] = {"lists": lists, "counts": counts, "positions": positions, "slots": slots}
    shared |= {"order": order, "rows": rows, "cold": cold, "hot": 32 * hot_bits.shape[1], "hot_bits": hot_bits}
    sections = 0 if hot_columns is None else len(hot_columns)
    KERNELS.launch(
        "count_entries",
        blocks(positions, 32),
        256,
        **shared,
        cursors=cursors,
        hot_columns=hot_columns,
        section_size=blocks(positions, sections or 1),
    )
    KERNELS.launch(
        "reserve_entries",
        blocks(rows, 256),
        256,
        rows=rows,
        hot_columns=hot_columns,
        sections=sections,
        cursors=cursors,
        touched=touched,
    )
    return Counted(shared, cursors, touched)


def place_entries(counted: Counted, slots: int, one_hot: torch.Tensor, most_blocks: int | None) -> Entries:
    """The second half, which gives the entries of all but the hot rows, and fills `one_hot`."""
    positions, cursors = len(one_hot), counted.cursors
    pairs = cursors.new_empty((positions * slots + 8, 2))
    KERNELS.launch(
        "place_entries",
        min(blocks(positions, 32), most_blocks or positions),
        256,
        **counted.arguments,
        cursors=cursors,
        entries=pairs,
        one_hot=one_hot,
    )
    return Entries(pairs, cursors[-1:])
