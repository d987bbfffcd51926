"""The table of docs/experiments.md: `nnue.train` with each kind of code of one's own, beside a run with none.

    python -m benchmarks.experiments DATA

Figures are steady-state millions of positions a second. DATA is read as with --no-wld-filtered --no-pc-filtered.
"""

import sys
from functools import partial

import torch
from torch import nn

import nnue
from benchmarks.timing import FILTERS, train_speed

BATCH_SIZE, STEPS = 131072, 450


def passed_pawns(board):
    def guarded(pawns, up):
        ahead = board.slide(pawns, 0, up)
        return ahead | board.shift(ahead, 1, 0) | board.shift(ahead, -1, 0)

    own, enemy = board.pawns & board.own, board.pawns & board.enemy
    return own & ~guarded(enemy, -1), enemy & ~guarded(own, 1)


def mostly_level(positions, random):
    own, enemy = (positions.count(positions.pawns & side) for side in (positions.own, positions.enemy))
    return ((own - enemy).abs() < 3) | (random < 0.25)


class StackedTail(nn.Module):
    """As large as sf19's: for each of 8 buckets, a layer of 32 neurons on 64 inputs, and an output."""

    def __init__(self):
        super().__init__()
        self.hidden, self.last = nn.Linear(64, 8 * 32), nn.Linear(32, 8)

    def forward(self, sums, buckets):
        x = nn.functional.silu(torch.cat([sums, -sums], dim=1))
        y = self.hidden(x).view(-1, 8, 32).gather(1, buckets[:, None, None].expand(-1, 1, 32))
        return self.last(nn.functional.silu(y.squeeze(1))).gather(1, buckets[:, None])


def experiments(sf19):
    return {
        "none": {},
        "passed-pawn inputs": {"arch": sf19.with_features(nnue.board_features("Passed", passed_pawns, mirror=True))},
        "a filter by pawn counts": {"keep": mostly_level},
        "a tail as large as `sf19`'s": {"tail": StackedTail()},
        "Muon on `w1` and `w2`": {"optimizers": {"w1 w2": partial(torch.optim.Muon, lr=0.002)}},
    }


def table(data, sf19):
    speeds = []
    for name, settings in experiments(sf19).items():
        speeds.append(train_speed(data, STEPS, **{"arch": sf19, "batch_size": BATCH_SIZE} | FILTERS | settings))
        print(f"| {name} | {speeds[-1]:.1f} | {speeds[-1] / speeds[0]:.0%} |", flush=True)


if __name__ == "__main__":
    print(torch.cuda.get_device_name())
    table(sys.argv[1], nnue.preset("sf19"))
