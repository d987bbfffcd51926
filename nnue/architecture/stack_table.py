"""SFNNv20's stack table, which lets several keys use one stack, and the --ls flags that make it.

A table gives for each key the key whose stack it uses. A key that names itself has a stored stack.
"""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from data_loader.formats.reader import DataFile, open_files
from data_loader.host import cores
from data_loader.position.record import Records
from nnue.architecture.description import Architecture
from nnue.architecture.settings import REMAP_MIN
from nnue.checks import check_range, shown
from nnue.errors import NnueError, naming
from nnue.features.buckets import BucketRule, stockfish_keys
from nnue.features.key_parts import KEY_COUNT, PARTS, parts_named, short_keys
from nnue.features.listing import list_buckets


def with_stack_table(architecture: Architecture, table: tuple[int, ...]) -> Architecture:
    """Return the architecture in which bucket key k uses the stack of key `table[k]`."""
    stored = [key for key, source in enumerate(table) if key == source]
    keys = stockfish_keys()
    if architecture.stockfish is None:
        raise NnueError(f"{architecture.name} is not a Stockfish architecture")
    if len(table) != keys.count or not set(table) <= set(stored):
        raise NnueError("the stack table names a key that has no stack")
    buckets = BucketRule(keys.name, len(stored), np.searchsorted(stored, table).astype(np.uint8)[keys.table])
    return replace(architecture, buckets=buckets, stockfish=replace(architecture.stockfish, stack_table=table))


def shares_stacks(architecture: Architecture) -> bool:
    """Return whether the architecture has a table in which some key uses another's stack."""
    return architecture.buckets.count < len(architecture.stack_table)


def with_stack_flags(
    base: Architecture,
    ls_keys: str | None = None,
    ls_factors: str | None = None,
    ls_remap_data: str | None = None,
    ls_remap_min: int | None = None,
    ls_remap_table: str | None = None,
) -> Architecture:
    """Return `base` with the factorisers and the table that the flags give. Where they give none, it keeps its own."""
    if ls_remap_data and ls_remap_table:
        raise NnueError("--ls-remap-data and --ls-remap-table both give the stack table; give one")
    if not ls_remap_data and ls_remap_min not in (None, REMAP_MIN):
        raise NnueError("--ls-remap-min applies only with --ls-remap-data")
    with naming("--ls-keys"):
        parts = list(PARTS) if ls_keys is None else parts_named(ls_keys, ":")
    if ls_factors is not None:
        with naming("--ls-factors"):
            base = _with_factors(base, ls_factors, parts)

    short = short_keys(parts)
    if ls_remap_data:
        with naming("--ls-remap-data"):
            counts = np.bincount(short, count_keys(ls_remap_data)).astype(np.int64)
            sources = nearest_common(counts, parts, REMAP_MIN if ls_remap_min is None else ls_remap_min)
    else:
        with naming("--ls-remap-table"):
            sources = _listed_sources(ls_remap_table or "", int(short.max()) + 1)
    # Keys that differ only in a part that is left out all use the first one's stack, so the file stays SFNNv20's.
    first_keys = np.unique(short, return_index=True)[1]
    chosen = with_stack_table(base, tuple(first_keys[sources][short].tolist()))
    return chosen if shares_stacks(chosen) else base


def _with_factors(base: Architecture, text: str, parts: Sequence[str]) -> Architecture:
    """As in nnue-pytorch, only the first dense layer also has the factoriser that all stacks share."""
    factors = [parts_named(factor, "+") for factor in text.split(":")] if text.strip() else []
    for name in (name for factor in factors for name in factor if name not in parts):
        raise NnueError(f"{shown(text)} groups the stacks by {name}, which --ls-keys leaves out")
    layers = tuple(replace(layer, factorised=i == 0) for i, layer in enumerate(base.layers))
    return replace(base, layers=layers, stack_factors=tuple("+".join(factor) for factor in factors))


def nearest_common(counts: np.ndarray, parts: Sequence[str], least: int) -> list[int]:
    """Return for each key itself if it has `least` positions, and else the most similar key that has."""
    common = np.flatnonzero(counts >= least).tolist()
    if not common:
        raise NnueError(f"no key has the {least:,} positions of --ls-remap-min; the commonest has {counts.max():,}")
    digits = dict(zip(parts, np.unravel_index(np.arange(len(counts)), [PARTS[name] for name in parts]), strict=True))

    def remoteness(key: int, other: int) -> tuple[int, ...]:
        gaps = (abs(int(digits[name][key] - digits[name][other])) if name in parts else 0 for name in PARTS)
        band, queens, pawns, officers = gaps
        return queens > 0, band, (pawns > 0) + officers, pawns + officers, -counts[other]

    return [min(common, key=partial(remoteness, key)) for key in range(len(counts))]


def count_keys(data: str) -> np.ndarray:
    """Return how many of the positions in a file, folder or pattern have each key. No filter applies."""
    counts = np.zeros(KEY_COUNT, np.int64)
    with ThreadPoolExecutor(min(cores(), 8)) as threads:
        for file in open_files([data]):
            if file.count is None:  # it can only be unpacked from its start
                counts += sum(map(_tally, file.blocks()))
            else:
                counts += sum(threads.map(partial(_tally_chunk, file), range(file.count)))
    return counts


def _tally_chunk(file: DataFile, index: int) -> np.ndarray | int:
    chunk = file.chunk(index)
    return _tally(file.decode(chunk)) if chunk else 0


def _tally(records: Records) -> np.ndarray:
    return np.bincount(list_buckets(stockfish_keys(), records), minlength=KEY_COUNT)


def _listed_sources(text: str, count: int) -> list[int]:
    sources, listed = list(range(count)), set()
    for pair in re.findall(r"[^,\s]+", re.sub(r"\s*:\s*", ":", text)):
        if not re.fullmatch(r"[0-9]{1,9}:[0-9]{1,9}", pair):
            raise NnueError(
                f"it takes pairs such as 1:0,3:2, each a key and the key whose stack it uses, not {shown(pair)}"
            )
        key, source = map(int, pair.split(":"))
        for number in (key, source):
            check_range("a key", number, 0, count - 1)
        if key in listed and sources[key] != source:
            raise NnueError(f"key {key} is given the stacks of both {sources[key]} and {source}")
        sources[key] = source
        listed.add(key)
    for key, source in enumerate(sources):
        if sources[source] != source:
            raise NnueError(
                f"key {key} uses the stack of {source}, which has none, as it uses that of {sources[source]}"
            )
    return sources
