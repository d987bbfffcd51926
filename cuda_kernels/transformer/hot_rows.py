"""The commonest rows' share of the backward pass, as a matrix product.

Use is very uneven: a few hundred rows take most of a batch's entries. Summing a row's entries reads a position's whole
gradient for each, at the speed of the cache. A one-hot matrix times the gradients reads it once for all those rows, at
the speed of the tensor cores.

The batch is cut into equal sections, and those of both perspectives are multiplied side by side: one product has too
few outputs to fill a GPU. Each section has hot rows of its own, which take a larger share when the positions are in the
order of their kings and pawns.
"""

import math

import torch

from cuda_kernels.runtime.gradient import instructions
from cuda_kernels.runtime.kernels import Kernels, blocks
from cuda_kernels.transformer.backward import transformer_backward
from cuda_kernels.transformer.launch_config import LaunchConfig
from cuda_kernels.transformer.sorting import Entries

CONFIG = LaunchConfig(32, 4)
SAMPLE = 32768  # the most lists of a perspective by which hot rows are chosen
NARROW, STRETCH = 8, 256  # for hot_rows.cu: the most columns, and the places that a warp takes
KERNELS = Kernels("transformer/hot_rows.cu", STRETCH=STRETCH, **instructions())


class HotRows:
    """Each section's `count` commonest rows by `uses`, where `count` is a multiple of 32.

    Any choice gives the same sums, so the uses of one batch will do.
    """

    def __init__(self, uses: torch.Tensor, count: int) -> None:
        hot = uses.topk(count).indices
        self.rows = hot.int()
        self.count, columns = count, torch.arange(count, dtype=torch.int16, device=uses.device)
        self.columns = torch.full_like(uses, -1, dtype=torch.int16).scatter_(1, hot, columns.expand_as(hot))
        pairs = torch.stack(hot.flatten().repeat(2).sort(), dim=1).int()
        self.entries = Entries(pairs, pairs.new_full((1,), len(pairs)))
        """Pairs (row of the table, row of the products that is added to it)."""

    def backward(self, one_hot: torch.Tensor, bits: torch.Tensor, gradients: torch.Tensor, table: torch.Tensor) -> None:
        """Add both perspectives' gradients to the hot rows of the table's gradient."""
        parts, (rows, columns) = 2 * len(self.columns), table.shape
        if columns <= NARROW:
            places, words = 2 * bits.shape[1] // parts, bits.shape[2]
            KERNELS.launch(
                "narrow_backward",
                (blocks(places, STRETCH), blocks(words, 8), parts),
                32,
                bits=bits,
                gradients=gradients.float(),
                places=places,
                words=words,
                columns=columns,
                hot_rows=self.rows,
                rows=rows,
                table=table,
            )
            return
        one_hot, gradients = (one.view(parts, -1, one.shape[2]) for one in (one_hot, gradients.bfloat16()))
        products = torch.bmm(one_hot.mT, gradients, out_dtype=torch.float32)
        groups = blocks(len(self.entries.pairs), CONFIG.depth)
        transformer_backward(CONFIG, groups=groups, gradients=products, entries=self.entries, table=table)


def uses_by_section(
    lists: torch.Tensor, counts: torch.Tensor, order: torch.Tensor | None, rows: int, sections: int
) -> torch.Tensor:
    """How often each row is listed in a sample of each section: (sections, rows), or fewer that divide the batch."""
    (_, positions, slots), device = lists.shape, lists.device
    sections, uses = math.gcd(positions, sections), []
    for places in torch.arange(positions, device=device).view(sections, -1)[:, :: blocks(positions, SAMPLE)]:
        chosen = torch.arange(2, device=device)[:, None], places if order is None else order[:, places]
        listed = lists[chosen][torch.arange(slots, device=device) < counts[chosen][..., None]]
        uses.append(torch.bincount(listed, minlength=rows))
    by_section = torch.stack(uses)
    return by_section.sum(0).repeat(sections, 1) if order is None else by_section


def possible(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)  # bfloat16 tensor cores
