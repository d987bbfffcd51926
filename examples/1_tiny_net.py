"""Train a tiny net, (768 → 32)×2 → 1, and evaluate a position with it.

python examples/1_tiny_net.py [DATA ...]
"""

import sys

import chess

import data_loader
import nnue

run = nnue.train(*sys.argv[1:], arch="screlu", l1=32, steps=100, batch_size=1024, lr=0.01, schedule="cosine")

without_black_queen = data_loader.from_fens([chess.STARTING_FEN.replace("q", "1", 1)])
print("A queen up is worth", nnue.evaluate(nnue.read_net(run.net), without_black_queen).value[0])
