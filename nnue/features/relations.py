"""Feature sets about two pieces at once: threats and pawn pairs."""

import itertools
from collections.abc import Mapping

import chess
import numpy as np
import numpy.typing as npt

from nnue.features.sets import TABLE_SHAPES, FeatureSet

LETTERS = "PNBRQK"


def threat_features(name: str, targets: Mapping[str, str], *, king_on_queenside: bool) -> FeatureSet:
    """A row for each piece that attacks or defends another. `targets` lists each attacker's victims, by letter."""
    table = np.full(TABLE_SHAPES["threats"], -1, np.int32)
    rows = 0
    for enemy_attacker, (attacker, victims) in itertools.product((0, 1), targets.items()):
        origin, target = _attacks_on_empty_board(attacker, enemy_attacker).T
        for enemy_victim, victim in itertools.product((0, 1), victims):
            # Like pieces attack each other, and one of the two attacks stands for both. A pawn does not defend back.
            mutual = attacker == victim and not (attacker == "P" and enemy_attacker == enemy_victim)
            pair = table[2 * LETTERS.index(attacker) + enemy_attacker, 2 * LETTERS.index(victim) + enemy_victim]
            pair[origin, target] = np.where(mutual & (origin < target), -1, rows + np.arange(len(origin)))
            rows += len(origin)
    return FeatureSet(
        name, "threats", rows, table, np.zeros(rows, np.float32), 8, (-127, 127), flips=_flips(king_on_queenside)
    )


def pair_features(name: str, *, king_on_queenside: bool) -> FeatureSet:
    """A row for each two pawns, of any colours, on the same or neighbouring files."""
    pawns = [64 * enemy + square for enemy in (0, 1) for square in range(8, 56)]
    table = np.full(TABLE_SHAPES["pairs"], -1, np.int32)
    pairs = [(high, low) for place, high in enumerate(pawns) for low in pawns[:place]]
    for row, (high, low) in enumerate(pairs):
        if abs(high % 8 - low % 8) <= 1:
            table[high, low] = table[low, high] = row
    rows = len(pairs)
    return FeatureSet(
        name, "pairs", rows, table, np.zeros(rows, np.float32), 8, (-127, 127), flips=_flips(king_on_queenside)
    )


def _attacks_on_empty_board(letter: str, enemy: int) -> npt.NDArray[np.int64]:
    """Sorted (from, to) pairs. The viewing side plays up the board."""
    attacks = []
    for square in range(8, 56) if letter == "P" else range(64):
        board = chess.BaseBoard.empty()
        board.set_piece_at(square, chess.Piece.from_symbol(letter.lower() if enemy else letter))
        attacks += [(square, target) for target in board.attacks(square)]
    return np.array(attacks)


def _flips(king_on_queenside: bool) -> npt.NDArray[np.uint8]:
    """Turns the board so that the viewing side plays up it, with its king on the given half."""
    mirror = 7 * ((np.arange(64) % 8 >= 4) == king_on_queenside)
    return np.array([mirror, mirror ^ 56], np.uint8)
