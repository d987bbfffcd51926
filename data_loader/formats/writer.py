"""Writing records in the formats that trainers read."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from data_loader.errors import DataError
from data_loader.formats.base import Format
from data_loader.formats.bin import Bin
from data_loader.formats.binpack.chunks import Binpack
from data_loader.formats.bullet import Bullet
from data_loader.formats.label_check import LabelCheck
from data_loader.formats.text.bullet import Text
from data_loader.formats.text.plain import Plain
from data_loader.formats.viri import Viri
from data_loader.io.compression import COMPRESSORS
from data_loader.io.paths import replacing
from data_loader.position.record import RECORD, Records

_BY_SUFFIX: dict[str, type[Format]] = {
    ".binpack": Binpack,
    ".bin": Bin,
    ".plain": Plain,
    ".bf": Bullet,
    ".bullet": Bullet,
    ".data": Bullet,
    ".txt": Text,
    ".vf": Viri,
    ".viri": Viri,
}
_BY_NAME = {kind.name: kind for kind in _BY_SUFFIX.values()}
_BLOCK_RECORDS = 1 << 20  # a binpack chunk ends with its block, so blocks should hold several


def target_format(path: str | os.PathLike[str], name: str | None = None) -> type[Format]:
    """The format called `name`, or else the one that the extension of `path` stands for."""
    names = ", ".join(_BY_NAME)
    if name is not None:
        if name not in _BY_NAME:
            raise DataError(f"{path}: cannot write the format {name!r}; choose from {names}")
        return _BY_NAME[name]
    bare = Path(os.fspath(path).lower())
    suffix = Path(bare.stem).suffix if bare.suffix in COMPRESSORS else bare.suffix
    if suffix not in _BY_SUFFIX:
        raise DataError(f"{path}: the name should end in one of {' '.join(_BY_SUFFIX)}, which tells the format")
    return _BY_SUFFIX[suffix]


def write_records(path: str | os.PathLike[str], blocks: Iterable[Records], format: str | None = None) -> int:
    """Write the records and return their number. The file appears only once it is whole.

    The extension gives the format, unless `format` names one; a further .gz, .zst, .bz2 or .xz compresses it. What
    viriformat cannot hold brings a warning. A record without a score or a result raises `DataError` if the format
    cannot say so.
    """
    count, notices = write_with_notices(path, blocks, target_format(path, format))
    for notice in notices:
        warnings.warn(notice, stacklevel=2)
    return count


def write_with_notices(
    path: str | os.PathLike[str], blocks: Iterable[Records], kind: type[Format]
) -> tuple[int, list[str]]:
    """Write the records. Return how many were written, and notices of what the format could not hold."""
    if isinstance(blocks, np.ndarray):  # one block, which would otherwise pass for a row of blocks
        blocks = [blocks]
    compress = COMPRESSORS.get(Path(path).suffix.lower(), nullcontext)
    count, left_out, altered, labels = 0, 0, Counter[str](), LabelCheck(path, kind)
    with replacing(path) as file, compress(file) as output:
        for block in regroup(blocks, 1 << 16 if kind.is_text else _BLOCK_RECORDS):
            labels.check(block)
            if labels.missing and not count:
                output.write(Text.header(labels.missing))
            records = kind.writable(block)
            output.write(data := kind.encode(records))
            altered.update(kind.altered(records, data))
            count, left_out = count + len(records), left_out + len(block) - len(records)
        needs_move = f"{path}: the {kind.name} format needs a legal move for each position"
        if left_out and not count:
            raise DataError(f"{needs_move}, and none of these has one")
    notices = [f"{needs_move}, so {left_out:,} without one are left out"] if left_out else []
    return count, notices + [
        f"{path}: the {kind.name} format cannot hold the {name} of {number:,} position(s), which is changed"
        for name, number in (+altered).items()
    ]


def regroup(blocks: Iterable[Records], size: int) -> Iterator[Records]:
    """The same records in blocks of `size`, so that the bytes written do not depend on how they arrived."""
    waiting: list[Records] = []
    count = 0
    for block in blocks:
        while count + len(block) >= size:
            yield np.concatenate([*waiting, block[: size - count]], dtype=RECORD)  # naming it halves the time for games
            block, waiting, count = block[size - count :], [], 0
        waiting.append(block)
        count += len(block)
    if count:
        yield np.concatenate(waiting, dtype=RECORD)
