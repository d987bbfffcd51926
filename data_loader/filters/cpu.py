"""Applying the filters on the CPU. `cuda_kernels/positions/filters.cu` is the GPU twin.

Every probability becomes an integer threshold first, and the random numbers are hashes of a key and the position's
index. So both twins, on any number of threads, keep exactly the same positions.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from data_loader.checks import flag
from data_loader.filters.settings import NO_SCORE, PIECE_COUNTS, Filters
from data_loader.position.board import (
    CASTLING,
    EN_PASSANT,
    PAWN,
    PROMOTION,
    Board,
    board_of,
    compiled,
    has,
    in_check,
    occupied,
    of_type,
    popcount,
    side,
    wide,
)
from data_loader.position.exchange import loses_exchange
from data_loader.position.labels import LACKS_RESULT, LACKS_SCORE, TREE_PLY, missing_labels
from data_loader.position.record import RECORD, Records

_OPTIONAL_STEPS = (
    "--max-score",
    "--max-score-against-result",
    "--min-pieces",
    "--promotion-filtered",
    "--en-passant-filtered",
    "--castling-filtered",
    "--skip-probability",
    "--pc-skip-probabilities",
    "--pc-distribution",
)
"""These have a pass of their own."""
_REPORTED_WHEN_ON = ("--tree-sample-accept", "--decided-score", *_OPTIONAL_STEPS)
STEPS = (
    "score 32002",
    "--tree-sample-accept",
    "--placeholder-filtered",
    "--early-fen-skipping",
    "--random-fen-skipping",
    "--filtered",
    "--wld-filtered",
    "--decided-score",
    "--simple-eval-skipping",
    "--soft-early-fen-skipping",
    *_OPTIONAL_STEPS,
    "--pc-filtered",
)
TILE = 8192
"""Positions that share a row of the histogram of piece counts."""

_CERTAIN = 1 << 16
_TREE_SAMPLE = 1  # stands for the piece count of an accepted search-tree record, as no board has one piece
_LEAST_SHARE = 0.025  # what the sampler keeps of the most over-supplied piece count
_DISTRIBUTION_SHARE = 0.5  # what it keeps in all under --pc-distribution, if no piece count is scarce
_STRETCH = 20_000  # arrivals that the sampler looks at together: the most that nnue-pytorch's running count holds
_PLACEHOLDER_REACH = 1024  # records back to the last real score; the limit bounds a GPU thread's search
_PIECE_VALUES = (208, 781, 825, 1276, 2538)
_LAST_PLY, _LARGEST_SCORE = 240, 4160  # the win-rate model is flat beyond these
_SIGMOID_STEPS, _SIGMOID_SIZE = 256, 6144  # entries a unit, and in all


class Rules(NamedTuple):
    """The filters but the piece-count sampler, as integers. Tables hold chances out of 2¹⁶."""

    tree_chance: int  # out of 2³²
    placeholders: int
    last_early_ply: int
    random_chance: int  # out of 2³²
    quiet_only: int
    results: int
    decided_score: int
    decided_chance: int  # out of 2³²
    least_gap: int
    soft_plies: int
    ply_chances: np.ndarray
    win_lines: np.ndarray  # by ply, the slope and intercept that take a score to its place in `sigmoid`, times 2¹⁶
    sigmoid: np.ndarray
    max_score: int
    max_against_result: int
    min_pieces: int
    dropped_moves: int  # a bit for each type of move
    unskipped_chance: int  # out of 2³²: of passing both `random_chance` and the skip probability
    piece_entries: int  # the length of `piece_chances`
    piece_chances: np.ndarray  # out of 2³²


class CpuFilters:
    """Filters blocks of records. Without plies, it leaves out the steps that need them."""

    def __init__(self, filters: Filters, has_ply: bool = True) -> None:
        self.has_ply = has_ply
        self.rules = _rules(filters)
        self.weights = filters.piece_count_weights() if filters.samples_piece_counts else None
        self.keeps_losing, self.is_distribution = bool(filters.keep_losing_exchanges), bool(filters.pc_distribution)
        changed = {flag(name) for name, value in vars(filters).items() if value != getattr(Filters, name)}
        self._steps_on = changed.intersection(_REPORTED_WHEN_ON)

    def apply(self, records: Records, key: int = 0, mask: np.ndarray | None = None) -> tuple[Records, dict[str, int]]:
        """The records kept, and how many were left after each step. Each `key` draws other random numbers.

        Records outside a boolean `mask` are never kept, but count as neighbours and in the sampler's histogram.
        """
        records = np.require(records, requirements=["C", "W"])
        histogram, dropped = (
            np.zeros((-(-len(records) // TILE), PIECE_COUNTS), np.int32),
            np.zeros(len(STEPS), np.int64),
        )
        pieces, start = np.zeros(len(records), np.uint8), np.uint64(key % 2**64)
        judged = _without_losing_moves(records) if self.keeps_losing else records
        _apply_rules(judged, self.rules, self.has_ply, start, pieces, histogram, dropped)
        if self._steps_on.intersection(_OPTIONAL_STEPS):
            _apply_optional_rules(judged, self.rules, start, pieces, histogram, dropped)
        if mask is not None:
            pieces *= mask
        chosen = np.empty(len(records), np.int64)
        chosen = chosen[: _sample(pieces, self._chances(histogram), start, chosen)]
        sampler = STEPS.index("--pc-distribution" if self.is_distribution else "--pc-filtered")
        dropped[sampler] = len(records) - dropped.sum() - len(chosen)
        left = zip(STEPS, (len(records) - dropped.cumsum()).tolist(), strict=True)
        kept = records.view(f"V{RECORD.itemsize}").take(chosen).view(RECORD)  # as plain bytes, NumPy copies faster
        return kept, {step: count for step, count in left if step in self._steps_on or step not in _REPORTED_WHEN_ON}

    def _chances(self, histogram: np.ndarray) -> np.ndarray:
        """For each tile and piece count, the chance out of 2³² of being kept, given how many reach the sampler."""
        if self.weights is None or not len(histogram):
            return np.full(histogram.shape, 1 << 32, np.int64)
        arrivals = histogram.sum(1, np.int64)
        before, total = arrivals.cumsum() - arrivals, arrivals.sum()
        stretches = before * max((total + _STRETCH // 2) // _STRETCH, 1) // (total + 1)
        opens = np.diff(stretches, prepend=-1) != 0
        seen = np.add.reduceat(histogram, np.flatnonzero(opens))
        demand = self.weights / np.maximum(seen, 1)
        if self.is_distribution:
            chances = _DISTRIBUTION_SHARE * seen.sum(1, keepdims=True) * demand
        else:
            chances = _LEAST_SHARE * demand / np.where((seen > 0) & (demand > 0), demand, np.inf).min(1, keepdims=True)
        chances[:, _TREE_SAMPLE] = 1
        return (np.minimum(chances, 1) * 2**32).astype(np.int64)[opens.cumsum() - 1]


def _rules(filters: Filters) -> Rules:
    age = np.arange(_LAST_PLY + 1) / 64
    centre = np.polyval([-3.68389304, 30.07065921, -60.52878723, 149.53378557], age)
    spread = 1.5 * np.polyval([-2.0181857, 15.85685038, -29.83452023, 47.59078827], age)
    lines = np.stack([100 / 208 / spread * _SIGMOID_STEPS, _SIGMOID_SIZE / 2 - centre / spread * _SIGMOID_STEPS], 1)
    sigmoid = 1 / (1 + np.exp((_SIGMOID_SIZE / 2 - 0.5 - np.arange(_SIGMOID_SIZE)) / _SIGMOID_STEPS))
    shares, random_chance = filters.ply_shares(), (1 << 32) // (filters.random_fen_skipping + 1)
    moves = {
        PROMOTION: filters.promotion_filtered,
        EN_PASSANT: filters.en_passant_filtered,
        CASTLING: filters.castling_filtered,
    }
    return Rules(
        tree_chance=round(filters.tree_sample_accept * 2**32),
        placeholders=int(filters.placeholder_filtered),
        last_early_ply=filters.early_fen_skipping,
        random_chance=random_chance,
        quiet_only=int(filters.filtered),
        results=int(filters.wld_filtered),
        decided_score=math.ceil(filters.decided_score) or 1 << 16,
        decided_chance=round(filters.decided_accept * 2**32),
        least_gap=filters.simple_eval_skipping,
        soft_plies=len(shares),
        ply_chances=_whole(shares * _CERTAIN),
        win_lines=_whole(lines * _CERTAIN),
        sigmoid=_whole(sigmoid * _CERTAIN),
        max_score=_score_limit(filters.max_score),
        max_against_result=_score_limit(filters.max_score_against_result),
        min_pieces=math.ceil(filters.min_pieces),
        dropped_moves=sum(1 << special for special, is_dropped in moves.items() if is_dropped),
        unskipped_chance=round(random_chance * (1 - filters.skip_probability)),
        piece_entries=len(filters.pc_skip_probabilities),
        piece_chances=_whole((1 - np.array(filters.pc_skip_probabilities)) * 2**32),
    )


def _whole(table: np.ndarray) -> np.ndarray:
    return np.rint(table).astype(np.int64)


def _score_limit(setting: int) -> int:
    return int(setting) if setting >= 0 else 1 << 16


_missing_labels = compiled(missing_labels)


@compiled
def _random(key: Any, counter: int) -> int:
    """64 random bits: SplitMix64."""
    bits = key + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return wide(bits ^ bits >> np.uint64(31))


@compiled
def _result_chance(lines: np.ndarray, sigmoid: np.ndarray, ply: int, score: int, result: int) -> int:
    slope, intercept = lines[min(ply, _LAST_PLY), 0], lines[min(ply, _LAST_PLY), 1]
    score = min(max(score, -_LARGEST_SCORE), _LARGEST_SCORE)
    win = sigmoid[min(max(intercept + slope * score >> 16, 0), _SIGMOID_SIZE - 1)]
    loss = sigmoid[min(max(intercept - slope * score >> 16, 0), _SIGMOID_SIZE - 1)]
    return win if result > 0 else loss if result < 0 else _CERTAIN - win - loss


@compiled
def _material_gap(board: Board) -> int:
    gap = 0
    for index, value in enumerate(_PIECE_VALUES):
        pieces = of_type(board, PAWN + index)
        gap += value * (popcount(pieces) - 2 * popcount(pieces & board[0]))
    return abs(gap)


@compiled
def _captures(board: Board, turn: int, move: int) -> bool:
    return move != 0 and has(side(board, turn ^ 1), move >> 2 & 63) != 0


@compiled
def _without_losing_moves(records: Records) -> Records:
    """A copy without the captures and promotions that lose the exchange, so that no filter drops their positions."""
    records = records.copy()
    for record in records:
        board, turn, move = board_of(record), wide(record["turn"]), wide(record["move"])
        if (_captures(board, turn, move) or move >> 14 == PROMOTION) and loses_exchange(board, turn, move):
            record["move"] = 0
    return records


@compiled
def _apply_rules(
    records: Records,
    rules: Rules,
    has_ply: bool,
    key: Any,
    pieces: np.ndarray,
    histogram: np.ndarray,
    dropped: np.ndarray,
) -> None:
    """Note the piece count of each record that reaches the sampler, and count the rest by the step that drops them."""
    ply_chances, lines, sigmoid = rules.ply_chances, rules.win_lines, rules.sigmoid
    last_score = last_scored = last_played = 0  # search-tree records leave these alone
    last_ply = 1 << 16
    for index in range(len(records)):
        record = records[index]
        board, turn, move = board_of(record), wide(record["turn"]), wide(record["move"])
        score, result, ply = wide(record["score"]), wide(record["result"]), wide(record["ply"])
        missing, random = _missing_labels(record), _random(key, 2 * index)
        is_unusable = score == NO_SCORE or missing == LACKS_SCORE | LACKS_RESULT
        if ply == TREE_PLY:
            if is_unusable or random >> 32 & 0xFFFFFFFF >= rules.tree_chance:
                dropped[0 if is_unusable else 1] += 1
            else:
                pieces[index] = _TREE_SAMPLE
            continue
        suspect = score == 0 and result != 0 and not missing and ply > last_ply
        suspect = suspect and index - last_played <= _PLACEHOLDER_REACH
        last_ply, last_played = ply, index
        if score != NO_SCORE and not suspect and not missing & LACKS_SCORE:
            last_score, last_scored = score, index
        placeholder = suspect and abs(last_score) > 100 and index - last_scored <= _PLACEHOLDER_REACH
        tests_result = has_ply and rules.results != 0 and not missing
        if is_unusable:
            step = 0
        elif has_ply and rules.placeholders and placeholder:
            step = 2
        elif has_ply and ply <= rules.last_early_ply:
            step = 3
        elif random >> 32 & 0xFFFFFFFF >= rules.random_chance:
            step = 4
        elif rules.quiet_only and (_captures(board, turn, move) or in_check(board, turn)):
            step = 5
        elif tests_result and random & 0xFFFF >= _result_chance(lines, sigmoid, ply, score, result):
            step = 6
        elif abs(score) >= rules.decided_score and _random(key, ~index) >> 32 & 0xFFFFFFFF >= rules.decided_chance:
            step = 7
        elif rules.least_gap > 0 and _material_gap(board) < rules.least_gap:
            step = 8
        elif has_ply and ply < rules.soft_plies and random >> 16 & 0xFFFF >= ply_chances[ply]:
            step = 9
        else:
            pieces[index] = min(popcount(occupied(board)), PIECE_COUNTS - 1)
            histogram[index // TILE, pieces[index]] += 1
            continue
        dropped[step] += 1


@compiled
def _apply_optional_rules(
    records: Records, rules: Rules, key: Any, pieces: np.ndarray, histogram: np.ndarray, dropped: np.ndarray
) -> None:
    """Take back those of the arrivals that an optional step drops. A pass of their own costs the defaults nothing."""
    piece_chances = rules.piece_chances
    for index in np.flatnonzero(pieces):
        record, count = records[index], wide(pieces[index])
        if count == _TREE_SAMPLE:
            continue
        score, result, special = wide(record["score"]), wide(record["result"]), wide(record["move"]) >> 14
        if abs(score) > rules.max_score:
            step = 10
        elif (-result * score if result else abs(score)) > rules.max_against_result and not _missing_labels(record):
            step = 11
        elif count < rules.min_pieces:
            step = 12
        elif rules.dropped_moves >> special & 1:
            step = 13 if special == PROMOTION else 14 if special == EN_PASSANT else 15
        elif _random(key, 2 * index) >> 32 & 0xFFFFFFFF >= rules.unskipped_chance:
            step = 16
        elif rules.piece_entries and _random(key, 2 * index + 1) >> 32 & 0xFFFFFFFF >= piece_chances[count]:
            step = 17
        else:
            continue
        pieces[index] = 0
        histogram[index // TILE, count] -= 1
        dropped[step] += 1


@compiled
def _sample(pieces: np.ndarray, chances: np.ndarray, key: Any, chosen: np.ndarray) -> int:
    count = 0
    for index in range(len(pieces)):
        chosen[count] = index
        count += (pieces[index] > 0) & (
            _random(key, 2 * index + 1) & 0xFFFFFFFF < chances[index // TILE, pieces[index]]
        )
    return count
