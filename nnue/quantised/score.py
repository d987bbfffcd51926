"""Comparing nets by their loss on the same labelled positions.

    target = lambda·σ(score / scale) + (1 − lambda)·result
    loss   = the mean of (target − f(the net's value))²

f is a rising curve, fitted to each net. A net's units, the loss that it was trained with and its lambda all stretch or
bend its values, and f undoes that. What is left is how well the net orders the positions.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from data_loader.filters.cpu import CpuFilters
from data_loader.filters.settings import Filters
from data_loader.formats.reader import DataFile, open_files
from data_loader.position.labels import has_result, has_score
from data_loader.position.record import RECORD, Records
from data_loader.position.sides import UNSTATED, Sides
from nnue.errors import NnueError

FEWEST_POSITIONS = 100
FEWEST_BLOCKS, MOST_BLOCKS = 10, 200


class LabelledSet(NamedTuple):
    records: Records
    blocks: np.ndarray
    """Each position's block, from 0. Blocks hold whole neighbouring games, so they are as good as independent."""


def read_labelled(sources: Sequence[str], positions: int, filters: Filters, sides: Sides = UNSTATED) -> LabelledSet:
    """Return up to so many positions that pass the filters, an equal share of each file, and the same every time."""
    files, parts, starts = open_files(sources, sides), [np.empty(0, RECORD)], []
    for number, file in enumerate(files):
        wanted = (positions + number) // len(files)
        with closing(file):
            for records in _filtered_chunks(file, filters) if wanted else ():
                parts.append(records[:wanted])
                starts.append(_game_starts(parts[-1], file.format.has_ply))
                if not (wanted := wanted - len(parts[-1])):
                    break
    records = np.concatenate(parts)
    if len(records) < FEWEST_POSITIONS:
        raise NnueError(
            f"{', '.join(sources[:3])}: {len(records)} positions pass the filters, and a score needs "
            f"{FEWEST_POSITIONS}; --filters none keeps them all"
        )
    game_start = np.maximum.accumulate(np.arange(len(records)) * np.concatenate(starts))
    return LabelledSet(records, np.unique(game_start * MOST_BLOCKS // len(records), return_inverse=True)[1])


def targets_of(records: Records, lambda_: float, scale: float) -> np.ndarray:
    """Return the expected result that each position's labels stand for. One label alone counts in full."""
    by_score = (1 + np.tanh(records["score"] / (2.0 * scale))) / 2
    lambdas = np.where(has_result(records), lambda_ * has_score(records), 1)
    return lambdas * by_score + (1 - lambdas) * (records["result"] + 1) / 2


def squared_errors(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return each position's loss. The curve is a line through the mean value and target of equally full bins."""
    shares = np.linspace(0, 1, round(len(values) ** (1 / 3)), endpoint=False)
    bins = np.searchsorted(np.unique(np.quantile(values, shares, method="lower")), values, "right") - 1
    rising: list[np.ndarray] = []
    for sums in np.stack([np.bincount(bins), np.bincount(bins, values), np.bincount(bins, targets)], 1):
        while rising and rising[-1][2] / rising[-1][0] > sums[2] / sums[0]:  # bins out of order become one
            sums = sums + rising.pop()
        rising.append(sums)
    sizes, value_sums, target_sums = np.transpose(rising)
    return (targets - np.interp(values, value_sums / sizes, target_sums / sizes)) ** 2


def margin(differences: np.ndarray, blocks: np.ndarray) -> float | None:
    """Return half the 95% interval of the differences' mean, from how the blocks vary. None if they are too few."""
    sums = np.bincount(blocks, differences - differences.mean())
    if len(sums) < FEWEST_BLOCKS:
        return None
    freedom = len(sums) - 1
    student_t = 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3  # its quantile, as a series
    return student_t * math.sqrt((sums**2).sum() * len(sums) / freedom) / len(differences)


def _filtered_chunks(file: DataFile, filters: Filters) -> Iterator[Records]:
    """They come from all over the file, unless it must be unpacked to reach them."""
    sieve = CpuFilters(filters, file.format.has_ply)
    order = count() if file.count is None else map(int, np.random.default_rng(0).permutation(file.count))
    for chunk in takewhile(lambda chunk: chunk is not None, map(file.chunk, order)):
        assert chunk is not None
        if len(records := sieve.apply(file.decode(chunk), key=chunk.offset)[0]):
            yield records


def _game_starts(records: Records, has_ply: bool) -> np.ndarray:
    """Within a game the ply rises, and the number of pieces never does."""
    if has_ply:
        return np.diff(records["ply"].astype(int), prepend=2**16) <= 0
    return np.diff(np.bitwise_count(np.bitwise_or.reduce(records["types"].T)).astype(int), prepend=0) > 0
