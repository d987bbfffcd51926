"""The transformer's fastest launch configs: timed once for each GPU, net and batch size, then read from a cache."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch

from cuda_kernels.runtime import graphs
from cuda_kernels.runtime.streams import Fork
from cuda_kernels.transformer.hot_rows import HotRows, uses_by_section
from cuda_kernels.transformer.launch_config import LaunchConfig
from cuda_kernels.transformer.lists import CudaLists, LaunchConfigs

FORWARD = (LaunchConfig(32, 8), *(LaunchConfig(32, 4, threads=64, spans=spans) for spans in (1, 2, 4)))
BACKWARD = tuple(
    LaunchConfig(lanes, depth, words, threads=64, share=share)
    for lanes, depth, words in ((32, 4, 2), (32, 8, 2), (16, 4, 4), (16, 8, 4), (8, 8, 4))
    for share in (4, 8, 16)
)
HOT = (0, 128, 256, 384, 512, 768, 1024)
SECTIONS = (4, 2, 8, 16)
PLACE_BLOCKS = (None, 128, 64, 32)


def fastest_configs(
    lists: CudaLists, table: torch.Tensor, gradient_type: torch.dtype, into: torch.Tensor, allow_hot: bool
) -> LaunchConfigs:
    """The launch configs that run `lists` fastest. `into`, the table's gradient, must be zero, and is left so."""
    device, (_, positions, slots) = table.device, lists.lists.shape
    sizes = [size for size in HOT if size <= len(table) * allow_hot]

    @cache
    def uses(sections: int) -> torch.Tensor:
        return uses_by_section(lists.lists, lists.counts, lists.order, len(table), sections)

    def configs(forward: int, backward: int, hot: int, sections: int, place: int = 0) -> LaunchConfigs:
        hot_rows = HotRows(uses(SECTIONS[sections]), sizes[hot]) if sizes[hot] else None
        return LaunchConfigs(FORWARD[forward], BACKWARD[backward], hot_rows, PLACE_BLOCKS[place])

    facts = (torch.cuda.get_device_name(device), table.shape, table.dtype, gradient_type, into.dtype, slots)
    options = (lists.parallel, lists.byte_rows, lists.order is None)
    key = repr((*facts, positions.bit_length(), *options, FORWARD, BACKWARD, sizes, SECTIONS, PLACE_BLOCKS))
    path = _cache_folder() / f"launch-{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    with contextlib.suppress(OSError, ValueError, IndexError, TypeError):
        return configs(*map(int, path.read_text().split()))

    def fastest(candidates: list[LaunchConfigs], work: Callable[[], object]) -> int:
        times = []
        for lists.configs in candidates:
            times.append(graphs.milliseconds(work, device, repeats=1))
        return times.index(min(times))

    def sort_and_go_backward() -> None:
        lists.sort(len(table))
        lists.transformer_backward([gradients], [into])
        lists.forget_sort()

    def sort_and_go_forward() -> None:
        lists.count(len(table))
        with Fork(device, lists.parallel) as fork:
            with fork.branch("lists"):
                lists.sort(len(table))
            lists.transformer_forward([table])
        lists.forget_sort()

    forward = fastest([configs(i, 0, 0, 0) for i in range(len(FORWARD))], lambda: lists.transformer_forward([table]))
    gradients = into.new_ones((2, positions, into.shape[1]), dtype=gradient_type)
    hot = fastest([configs(0, 0, i, 0) for i in range(len(sizes))], sort_and_go_backward)
    # More sections need fewer hot rows each.
    pairs = [(size, i) for size in {hot, max(hot - 1, 0)} for i in range(len(SECTIONS) if size else 1)]
    hot, sections = pairs[fastest([configs(0, 0, *pair) for pair in pairs], sort_and_go_backward)]
    backward = fastest([configs(0, i, hot, sections) for i in range(len(BACKWARD))], sort_and_go_backward)
    into.zero_()
    gradients = into.new_empty(0)  # the forward pass needs as much memory again
    candidates = [configs(forward, backward, hot, sections, i) for i in range(len(PLACE_BLOCKS))]
    place = fastest(candidates, sort_and_go_forward)
    with contextlib.suppress(OSError):  # a read-only home costs a second at each start, nothing more
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{forward} {backward} {hot} {sections} {place}\n")
    return configs(forward, backward, hot, sections, place)


def _cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "nnue-lightning"
