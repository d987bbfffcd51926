"""Reordering the transformer's neurons so that an engine meets more blocks of zeros.

Stockfish 16 and later skip each block of four first-layer inputs that are all zero. The order of the neurons does not
change what a net computes, so those that fall silent together can be put side by side.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch

from data_loader.datasets.sampling import sample_positions
from data_loader.host import cores
from data_loader.position.record import Records
from data_loader.position.sides import Sides
from nnue.errors import NnueError
from nnue.quantised.evaluator import BLOCK, trace
from nnue.quantised.net import Net

GROUP = 4
ROUNDS = 60
ENOUGH = 1e-5  # a round that gains a smaller share of all blocks is the last
ROWS_AT_ONCE = 16384


class Permuted(NamedTuple):
    """A permuted net, and its share of zero blocks on positions that the search did not see."""

    net: Net
    positions: int
    test_positions: int
    share_before: float
    share_after: float


def permute_by_data(net: Net, data_path: Path, sides: Sides, count: int | None, on_gpu: bool) -> Permuted:
    """Permute the net by `count` positions of the data, by default as many as suit the device, and measure the gain."""
    count = count or (100_000 if on_gpu else 10_000)
    records = sample_positions([data_path], count + count // 10 + 1, sides)
    if len(records) < 2:
        raise NnueError(f"{data_path}: --permute needs more than one position")
    cut = min(count, len(records) * 10 // 11)
    permuted = permute(net, records[:cut], "cuda" if on_gpu else "cpu")
    before, after = (zero_block_share(one, records[cut:]) for one in (net, permuted))
    return Permuted(permuted, cut, len(records) - cut, before, after)


def permute(net: Net, records: Records, device: torch.device | str = "cpu") -> Net:
    """Return the same net with its neurons in the best order found for these positions."""
    return reorder(net, _best_order(torch.from_numpy(_zeros(net, records)).to(device)))


def zero_block_share(net: Net, records: Records) -> float:
    """Return the share of the first layer's blocks of inputs that are all zero."""
    zeros = _zeros(net, records)
    return float(zeros.reshape(-1, GROUP).all(1).mean())


def reorder(net: Net, order: npt.NDArray[np.int64]) -> Net:
    """Return the net in which activation j of each perspective is the old activation `order[j]`."""
    both_halves = np.concatenate([order, order + len(order)])
    columns = both_halves if net.architecture.activation == "pairwise" else order
    tensors = dict(net.tensors, dense1_weight=net.tensors["dense1_weight"].take(both_halves, -1))
    for name in ["transformer_bias", *(f"features{i}_weight" for i in range(len(net.architecture.features)))]:
        tensors[name] = net.tensors[name].take(columns, -1)
    return replace(net, tensors=tensors)


def _zeros(net: Net, records: Records) -> npt.NDArray[np.bool_]:
    """Return which activations are zero, with a row for each perspective of each position."""
    outputs = net.architecture.view_outputs
    if outputs % GROUP:
        raise NnueError(f"its {outputs} activations a perspective do not divide into blocks of {GROUP}")
    blocks = [records[start : start + BLOCK] for start in range(0, len(records), BLOCK)]
    with ThreadPoolExecutor(min(cores(), 8)) as pool:
        return np.concatenate(list(pool.map(lambda block: trace(net, block).activations == 0, blocks))).reshape(
            -1, outputs
        )


def _best_order(zeros: torch.Tensor) -> npt.NDArray[np.int64]:
    """Return an order found by swapping neurons, starting from the present order or from blocks of like neurons."""
    pairs = _pair_up(zeros)
    blocks = pairs[_pair_up(zeros[:, pairs[:, 0]] & zeros[:, pairs[:, 1]])]
    starts = torch.arange(zeros.shape[1], device=zeros.device), blocks.flatten()
    order = max(starts, key=lambda start: int(zeros[:, start].view(-1, GROUP).all(1).sum())).cpu().numpy()
    for _ in range(ROUNDS):
        gained = _swap(order, _swap_gains(zeros, torch.from_numpy(order).to(zeros.device)))
        if gained <= ENOUGH * zeros.numel() / GROUP:
            break
    return order


def _pair_up(zeros: torch.Tensor) -> torch.Tensor:
    """Return the columns in pairs, those that differ in the fewest rows first."""
    both = torch.zeros(zeros.shape[1], zeros.shape[1], device=zeros.device)
    for rows in zeros.split(ROWS_AT_ONCE):
        both += rows.float().T @ rows.float()
    differences = (both.diagonal()[:, None] + both.diagonal() - 2 * both).fill_diagonal_(torch.inf).cpu().numpy()
    pairs = []
    for _ in range(len(differences) // 2):
        pairs.append(pair := list(divmod(int(differences.argmin()), len(differences))))
        differences[pair] = differences[:, pair] = np.inf
    return torch.tensor(pairs, device=zeros.device)


def _swap_gains(zeros: torch.Tensor, order: torch.Tensor) -> npt.NDArray[np.float32]:
    """Return the zero blocks gained by swapping the neurons at any two places."""
    places = torch.arange(len(order), device=order.device)
    mates = [order[places ^ other] for other in range(1, GROUP)]
    scores = torch.zeros(len(order), len(order), device=order.device)  # [i, j]: zeros of i's block with j in i's place
    for rows in zeros.split(ROWS_AT_ONCE):
        rest = rows[:, mates[0]] & rows[:, mates[1]] & rows[:, mates[2]]
        scores += rest.float().T @ rows.float()
    scores = scores[:, order]
    gains = scores - scores.diagonal()[:, None]
    return (gains + gains.T).masked_fill(places[:, None] // GROUP == places // GROUP, 0).cpu().numpy()


def _swap(order: npt.NDArray[np.int64], gains: npt.NDArray[np.float32]) -> float:
    """Make the best swaps, at most one a block so that their gains add up. Returns the sum."""
    blocks = len(order) // GROUP
    by_blocks = gains.reshape(blocks, GROUP, blocks, GROUP).transpose(0, 2, 1, 3).reshape(blocks, blocks, -1)
    best, total = by_blocks.max(2), 0.0
    while best.max() > 0:
        first, second = divmod(int(best.argmax()), blocks)
        i, j = np.array([first, second]) * GROUP + divmod(by_blocks[first, second].argmax(), GROUP)
        order[i], order[j] = order[j], order[i]
        total += float(best[first, second])
        best[[first, second]] = best[:, [first, second]] = 0
    return total
