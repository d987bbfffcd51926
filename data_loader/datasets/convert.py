"""Converting, merging, filtering and shuffling data files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from data_loader.datasets.disk_shuffle import shuffled
from data_loader.datasets.settings import ConvertSettings
from data_loader.errors import DataError
from data_loader.filters.cpu import CpuFilters
from data_loader.filters.placeholders import Placeholders
from data_loader.filters.settings import NO_FILTERS, Filters
from data_loader.formats.base import Format, Skipped
from data_loader.formats.reader import DataFile
from data_loader.formats.viri import Viri
from data_loader.formats.writer import regroup, target_format, write_with_notices
from data_loader.position.labels import LABEL_NAMES, missing_anywhere
from data_loader.position.record import Records
from data_loader.stream.settings import rescale_table

_BLOCK_RECORDS = 1 << 18


@dataclass
class Conversion:
    read: int = 0
    written: int = 0
    warnings: list[str] = field(default_factory=list)


def convert(
    sources: Sequence[tuple[DataFile, float]],
    target: Path,
    settings: ConvertSettings,
    filters: Filters = NO_FILTERS,
    progress: Callable[[Conversion], None] = lambda conversion: None,
) -> Conversion:
    """Write the files' records, their scores times each file's factor. The target appears only once it is whole.

    Under `NO_FILTERS` every record is kept, even those with the score 32002.
    """
    kind = target_format(target, settings.to)
    check_moves([file for file, _ in sources], kind)
    outcome, placeholders, skipped = Conversion(), Placeholders(), Skipped()
    filter_keys, shuffle_order = np.random.default_rng(settings.seed).spawn(2)
    is_for_stockfish = kind.has_moves and kind is not Viri
    chess960 = f"{target} holds Chess960 castling rights, which Stockfish's own tools misread; bulletformat is safe"

    def read() -> Iterator[Records]:
        for file, factor in sources:
            has_moves, has_ply = file.format.has_moves, file.format.has_ply
            if missed := filters.unsupported(has_moves, has_ply):
                outcome.warnings.append(f"{file.path} lacks moves or plies, so these do not apply: {', '.join(missed)}")
            cpu_filters, missing = CpuFilters(filters, has_ply), 0
            for records in regroup(file.blocks(skipped if settings.skip_corrupt else None), _BLOCK_RECORDS):
                outcome.read += len(records)
                missing |= missing_anywhere(records)
                if settings.shuffle or not kind.has_moves:
                    placeholders.add(records, has_ply)
                if factor != 1:
                    records["score"] = rescale_table(factor)[records["score"].view(np.uint16)]
                progress(outcome)
                yield (
                    records
                    if filters == NO_FILTERS
                    else cpu_filters.apply(records, int(filter_keys.integers(1 << 63)))[0]
                )
            if passed := ", ".join(filters.needing(missing)):
                lack = f"{file.path} has positions without {LABEL_NAMES[missing]}"
                outcome.warnings.append(f"{lack}, to which these do not apply: {passed}")

    def counted(blocks: Iterator[Records]) -> Iterator[Records]:
        for records in blocks:
            outcome.written += len(records)
            if is_for_stockfish and chess960 not in outcome.warnings and _has_chess960_castling(records):
                outcome.warnings.append(chess960)
            progress(outcome)
            yield records
        if not outcome.written:
            cause = f"the filters keep none of the {outcome.read:,} positions" if outcome.read else "no positions"
            raise DataError(f"{sources[0][0].path}: {cause}" + (f"; {skipped}" if skipped.places else ""))

    blocks = read()
    if settings.shuffle:
        blocks = shuffled(blocks, shuffle_order, settings.shuffle_memory << 20, target.resolve().parent)
    outcome.written, notices = write_with_notices(target, counted(blocks), kind)

    outcome.warnings += notices
    if skipped.places:
        outcome.warnings.append(str(skipped))
    if hidden := _hidden(placeholders, filters, kind.has_moves):
        outcome.warnings.append(
            f"the input has placeholder scores that will pass for evaluations in {target}: {', '.join(hidden)}; "
            "drop them with --placeholder-filtered --filtered"
        )
    if kind.has_moves and len({file.format.has_ply for file, _ in sources}) > 1:
        outcome.warnings.append(f"only some inputs have plies, so filters by ply will misjudge part of {target}")
    return outcome


def check_moves(files: Sequence[DataFile], kind: type[Format]) -> None:
    """Refuse, before any work is done, to make games of a file that has no moves."""
    for file in files:
        if kind is Viri and not file.format.has_moves:
            raise DataError(f"{file.path}: has no moves, which viriformat needs; write .binpack or .bf instead")


def _hidden(found: Placeholders, filters: Filters, keeps_moves: bool) -> list[str]:
    """The placeholders that get through. Telling zeros apart takes the move, or the records before them."""
    counts = {
        "scores of 32002": found.markers * (filters == NO_FILTERS and not keeps_moves),
        "zeros after a large score": found.sudden_zeros * (not filters.placeholder_filtered),
        "zeros on captures and in check": found.noisy_zeros * (not filters.filtered and not keeps_moves),
    }
    return [f"{count:,} {name}" for name, count in counts.items() if count]


def _has_chess960_castling(records: Records) -> bool:
    kings, rights = records["types"][:, 1] & records["types"][:, 2], records["castling"]
    white, black = (rights & 0xFF > 0) & (kings >> 4 & 1 == 0), (rights >> 8 > 0) & (kings >> 60 & 1 == 0)
    return bool((white | black | (rights & 0x7E7E > 0)).any())
