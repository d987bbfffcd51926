"""Comparing our integer evaluation with a real Stockfish's.

The engine prints pawns to two places, from which its integers cannot be recovered. So ours go through the same
formulas, and every printed number must be equal.
"""

import itertools
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import chess
import numpy as np

from data_loader.position.fen import from_board
from data_loader.position.record import RECORD
from nnue.architecture.presets import preset
from nnue.engine.loading import SMALL_PRESET, confirm_net, is_small, net_path
from nnue.engine.releases import RELEASES, Release, centipawns, material, release_named
from nnue.engine.settings import EngineSettings
from nnue.engine.uci import Engine
from nnue.engine.verify import printout, small_net
from nnue.engine.verify.positions import can_show, random_boards
from nnue.engine.verify.report import Difference, Report
from nnue.errors import NnueError
from nnue.formats.files import write_net
from nnue.quantised.evaluator import evaluate, tdiv
from nnue.quantised.net import Net, zero_net


class _Reading(NamedTuple):
    """One number that the engine printed, and what we expect it to stand for."""

    board: chess.Board
    quantity: str
    shown: int
    units: tuple[int, ...]
    """Our values in internal units. The reading is right if it matches any of them."""
    style: str
    """`line`, `cell` or `exact`."""


def verify_stockfish(
    net: Net,
    path: Path | None,
    settings: EngineSettings,
    boards: Sequence[chess.Board] | None = None,
    count: int = 1000,
    stop: threading.Event | None = None,
) -> Report:
    """Compare `net` with what the engine makes of the file at `path`, or of `net` itself if that is None.

    The positions are `boards`, less those that `eval` does not show, or else `count` from random games.
    """
    with Engine(settings, stop) as engine, tempfile.TemporaryDirectory() as folder:
        release = release_named(engine.name)
        small = engine.has("EvalFileSmall") and is_small(net.architecture)
        if small and not (release and release.version in small_net.FINAL_VALUES):
            raise NnueError(f"{engine.program}: a small net needs a release from 16.1 to 18, not {engine.name}")
        if path is None:
            write_net(net, path := Path(folder, "net.nnue"))
        if engine.has("EvalFileSmall"):
            _fill_other_slot(engine, Path(folder), release.preset if small and release else SMALL_PRESET)
        engine.set("EvalFileSmall" if small else "EvalFile", net_path(path))
        confirm_net(engine, net_path(path))

        if boards is None:
            lopsided = (board for board in random_boards() if abs(small_net.balance(board)) > small_net.LOPSIDED)
            boards = list(itertools.islice(lopsided, 2 * count) if small else itertools.islice(random_boards(), count))
        else:
            boards = [board for board in boards if can_show(board)]
            count = len(boards)
        if small and release:
            readings = list(itertools.islice(_read_small(engine, net, boards, release), count))
        else:
            readings = list(_read_main(engine, net, boards))
    if not readings:
        cause = "a small net shows only where one side is far ahead" if small else "all are in check or impossible"
        raise NnueError(f"there is no position to compare: {cause}")

    # A development build prints as some release near it does.
    candidates = [release] if release else RELEASES.values()
    differences = min((_compare(readings, candidate) for candidate in candidates), key=len)
    return Report(engine.name, len({id(reading.board) for reading in readings}), len(readings), differences)


def _fill_other_slot(engine: Engine, folder: Path, name: str) -> None:
    """Load a net of zeros as the one that is not compared. An engine with two nets needs both, and may embed none."""
    write_net(zero_net(preset(name)), folder / "zeros.nnue")
    engine.set("EvalFileSmall" if name == SMALL_PRESET else "EvalFile", net_path(folder / "zeros.nnue"))


def _printout(engine: Engine, board: chess.Board) -> printout.Printout:
    engine.use_chess960(board.chess960)
    return printout.parse(engine.ask(f"position fen {board.fen()}\neval"))


def _for_white(board: chess.Board, value: int) -> int:
    return value if board.turn == chess.WHITE else -value


def _read_main(engine: Engine, net: Net, boards: Sequence[chess.Board]) -> Iterator[_Reading]:
    architecture, records = net.architecture, np.array([from_board(board) for board in boards], RECORD)
    values = evaluate(net, records).value.tolist()
    table = []  # by bucket, column and position
    for bucket in range(architecture.buckets.count if architecture.psqt else 0):
        raw = evaluate(net, records, np.full(len(records), bucket))
        psqt, positional = (tdiv(part, architecture.value_divisor) for part in (raw.psqt, raw.positional))
        table.append([psqt.tolist(), positional.tolist(), (psqt + positional).tolist()])

    for index, board in enumerate(boards):
        printed = _printout(engine, board)
        if printed.value is None or len(printed.buckets) < len(table):
            raise NnueError(f"{engine.program}: {engine.name} does not answer `eval` as Stockfish 12 to 19 do")
        yield _Reading(board, "NNUE evaluation", printed.value, (_for_white(board, values[index]),), "line")
        if printed.internal is not None:
            yield _Reading(board, "value in internal units", printed.internal, (values[index],), "exact")
        for bucket, (columns, row) in enumerate(zip(table, printed.buckets, strict=False)):
            for name, column, shown in zip(printout.COLUMNS, columns, row, strict=True):
                yield _Reading(board, f"bucket {bucket} {name}", shown, (column[index],), "cell")


def _read_small(engine: Engine, net: Net, boards: Sequence[chess.Board], release: Release) -> Iterator[_Reading]:
    raw = evaluate(net, np.array([from_board(board) for board in boards], RECORD))
    for board, psqt, positional in zip(boards, raw.psqt.tolist(), raw.positional.tolist(), strict=True):
        if values := small_net.FINAL_VALUES[release.version](psqt, positional, board):
            if (shown := _printout(engine, board).final) is None:
                raise NnueError(f"{engine.program}: {engine.name} printed no `Final evaluation` for {board.fen()}")
            yield _Reading(board, "Final evaluation", shown, tuple(_for_white(board, v) for v in values), "line")


def _compare(readings: list[_Reading], release: Release) -> list[Difference]:
    by_material = defaultdict(list)
    for reading in readings:
        by_material[material(reading.board)].append(reading)
    differences = []
    for group in by_material.values():
        pawn = release.pawn_on(group[0].board)
        if not release.pawn_is_exact and any(reading.style == "exact" for reading in group):
            pawn = _fit_pawn(group) or pawn
        for board, quantity, shown, units, style in group:
            rounding = release.cells if style == "cell" else release.line
            ours = units if style == "exact" else [centipawns(value, pawn, rounding) for value in units]
            if shown not in ours:
                differences.append(Difference(board.fen(), quantity, ours[0], shown))
    return differences


def _fit_pawn(readings: list[_Reading]) -> float | None:
    """Return the internal units in a pawn that explain the most of these readings, which have the same material."""
    ends = []
    for reading in readings:
        if reading.style != "exact" and reading.units[0] and reading.shown * reading.units[0] >= 0:
            scaled, shown = 100 * abs(reading.units[0]), abs(reading.shown)
            ends += [(scaled / (shown + 0.5), 1), (scaled / max(shown - 0.5, 0.01), -1)]
    if not ends:
        return None
    pawns, steps = np.array(sorted(ends)).T
    best = np.cumsum(steps).argmax()
    return float(pawns[best] + pawns[best + 1]) / 2
