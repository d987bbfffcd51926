"""What a data set holds: counts, distributions, the scale of its scores, and what each filter keeps."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from data_loader.errors import DataError
from data_loader.filters.cpu import CpuFilters
from data_loader.filters.placeholders import Placeholders
from data_loader.filters.settings import NO_SCORE, Filters
from data_loader.formats.base import Skipped
from data_loader.formats.reader import Chunk, DataFile, open_files
from data_loader.formats.writer import regroup
from data_loader.position.labels import TREE_PLY, has_result, has_score, missing_anywhere
from data_loader.position.record import Records
from data_loader.position.sides import UNSTATED, Sides

_SCORES = np.arange(-(1 << 15), 1 << 15)
_BLOCK_RECORDS = 1 << 18


@dataclass(frozen=True)
class Distribution:
    """`counts[i]` positions are from `values[i]` up to `values[i] + step`. The end bins take what lies beyond."""

    values: list[int]
    counts: list[int]
    step: int


@dataclass(frozen=True)
class FileStats:
    path: str
    format: str
    compression: str | None
    bytes: int
    positions: int
    unsupported_filters: list[str]


@dataclass(frozen=True)
class Stats:
    """Scores and results are the side to move's. The fields are the keys of `nnue data stats --json`."""

    files: list[FileStats]
    positions: int
    sampled: bool
    wins: int
    draws: int
    losses: int
    score_sum: int
    placeholders: dict[str, int]
    score_scale: float | None
    distributions: dict[str, Distribution]
    kept: dict[str, int]
    skipped: dict[str, int | str]
    without_score: int
    without_result: int
    """Search-tree records are among them."""
    tree_samples: int


def describe(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    filters: Filters | None = None,
    *,
    sample: int | None = None,
    skip_corrupt: bool = False,
    sides: Sides = UNSTATED,
    progress: Callable[[int], None] = lambda positions: None,
) -> Stats:
    """Describe files, folders and glob patterns: all their positions, or about `sample` of them."""
    files = open_files([paths] if isinstance(paths, str | os.PathLike) else paths, sides)
    filters, skipped = filters or Filters(), Skipped()
    share = min(sample / max(sum(map(_likely_positions, files)), 1), 1) if sample else 1
    labels = np.zeros((len(_SCORES) + 1, 4), np.int64)  # by score and result; the last row and column are for none
    pieces, plies = np.zeros(33, np.int64), np.zeros(1 << 16, np.int64)
    placeholders, described, kept = Placeholders(), [], Counter[str]()
    for file in files:
        kind, before, missing = file.format, placeholders.positions, 0
        cpu_filters = CpuFilters(filters, kind.has_ply)
        for records in regroup(_blocks(file, share, skipped if skip_corrupt else None), _BLOCK_RECORDS):
            rows = np.where(has_score(records), records["score"] - _SCORES[0], len(_SCORES))
            bins = 4 * rows + np.where(has_result(records), records["result"] + 1, 3)
            missing |= missing_anywhere(records)
            labels += np.bincount(bins, minlength=labels.size).reshape(labels.shape)
            pieces += np.bincount(np.bitwise_count(np.bitwise_or.reduce(records["types"].T)), minlength=len(pieces))
            plies += np.bincount(records["ply"], minlength=len(plies)) * kind.has_ply
            kept.update(cpu_filters.apply(records, key=placeholders.positions)[1])
            placeholders.add(records, kind.has_ply)
            progress(placeholders.positions)
        count, unsupported = placeholders.positions - before, filters.unsupported(kind.has_moves, kind.has_ply)
        unsupported += [name for name in filters.needing(missing) if name not in unsupported]
        described.append(FileStats(str(file.path), kind.name, file.compression, file.size, count, unsupported))
    if not placeholders.positions:
        names = ", ".join(str(file.path) for file in files[:3])
        raise DataError(f"{names}: no positions; {skipped.first}".rstrip("; "))

    results, scores = labels.sum(0), labels[:-1].sum(1)
    tree_samples, plies[TREE_PLY] = int(plies[TREE_PLY]), 0
    distributions = {
        "score": _binned(_SCORES, scores * (_SCORES != NO_SCORE), -3000, 3000, 50),
        "result": Distribution([-1, 0, 1], results[:3].tolist(), 1),
        "pieces": Distribution(list(range(2, 33)), pieces[2:].tolist(), 1),
    }
    if plies.any():
        distributions["ply"] = _binned(np.arange(len(plies)), plies, 0, 400, 5)
    return Stats(
        files=described,
        positions=placeholders.positions,
        sampled=any(_chunks_to_read(file, share) for file in files),
        wins=int(results[2]),
        draws=int(results[1]),
        losses=int(results[0]),
        score_sum=int(scores @ _SCORES),
        placeholders={name: getattr(placeholders, name) for name in ("markers", "sudden_zeros", "noisy_zeros")},
        score_scale=_fit_scale(labels[:-1, :3]),
        distributions=distributions,
        kept=dict(kept),
        skipped={"places": skipped.places, "bytes": skipped.bytes, "first": skipped.first},
        without_score=int(labels[-1].sum()),
        without_result=int(results[3]),
        tree_samples=tree_samples,
    )


def _likely_positions(file: DataFile) -> int:
    with closing(file):
        return len(file.decode(file.chunk(0) or Chunk(b"", 0), Skipped())) * file.likely_count


def _chunks_to_read(file: DataFile, share: float) -> list[int] | None:
    """None for all. They are spread over the file, unless it must be unpacked to reach them."""
    if share == 1 or (wanted := math.ceil(share * file.likely_count)) == file.likely_count:
        return None
    return [index * (file.count or wanted) // wanted for index in range(wanted)]


def _blocks(file: DataFile, share: float, skipped: Skipped | None) -> Iterator[Records]:
    if (indices := _chunks_to_read(file, share)) is None:
        yield from file.blocks(skipped)
        return
    with closing(file):
        for chunk in filter(None, map(file.chunk, indices)):
            yield file.decode(chunk, skipped)


def _binned(values: np.ndarray, counts: np.ndarray, low: int, high: int, step: int) -> Distribution:
    bins = np.zeros((high - low) // step + 1, np.int64)
    np.add.at(bins, (values.clip(low, high) - low) // step, counts)
    return Distribution(list(range(low, high + 1, step)), bins.tolist(), step)


def _fit_scale(labels: np.ndarray) -> float | None:
    """The K for which sigmoid(score / K) has the least squared error against results; None if no K is best."""
    used = labels.any(1) & (_SCORES != 0) & (_SCORES != NO_SCORE)
    scores, counts = _SCORES[used], labels[used]

    def best(scales: np.ndarray) -> int:
        predictions = (0.5 + 0.5 * np.tanh(scores / (2 * scale)) for scale in scales)
        return int(np.argmin([(counts * (guess[:, None] - [0, 0.5, 1]) ** 2).sum() for guess in predictions]))

    coarse = np.geomspace(1, 100_000, 60)
    if (index := best(coarse)) in (0, len(coarse) - 1):
        return None
    fine = np.geomspace(coarse[index - 1], coarse[index + 1], 200)
    return round(float(fine[best(fine)]), 1)
