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


class Sorted(NamedTuple):
    """One perspective's lists, as the backward pass takes them."""

    entries: Entries
    """Of all but the hot rows."""
    touched: torch.Tensor
    """Whether the backward pass adds to each row."""


def sort_entries(
    lists: torch.Tensor,
    counts: torch.Tensor,
    order: torch.Tensor | None,
    rows: int,
    hot_columns: torch.Tensor | None,
    one_hot: torch.Tensor,
) -> Sorted:
    """Also fills `one_hot`, which has a column for each of a section's hot rows: a multiple of 8."""
    positions, slots = lists.shape
    cursors, pairs = lists.new_zeros(rows + 1), lists.new_empty((positions * slots + 8, 2))
    cold = lists.new_empty((blocks(slots, 32), positions, 8), dtype=torch.uint8)
    shared: dict[str, Argument] = {"lists": lists, "counts": counts, "positions": positions, "slots": slots}
    shared |= {"order": order, "rows": rows, "cursors": cursors, "cold": cold}
    sections, touched = 0 if hot_columns is None else len(hot_columns), lists.new_empty(rows, dtype=torch.bool)
    KERNELS.launch(
        "count_entries",
        blocks(positions, 32),
        256,
        **shared,
        hot_columns=hot_columns,
        section_size=blocks(positions, sections or 1),
        hot=one_hot.shape[1],
        one_hot=one_hot,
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
    KERNELS.launch("place_entries", blocks(positions, 32), 256, **shared, entries=pairs)
    return Sorted(Entries(pairs, cursors[rows:]), touched)
