"""Invent inputs. The index function becomes a table, so they train as fast as the built-in ones, with no CUDA.

python examples/3_custom_features.py [DATA ...]
"""

import sys

import nnue


def piece_square(piece: nnue.Piece) -> int:
    return 384 * piece.enemy + 64 * piece.type + piece.square


def by_distance(piece: nnue.Piece) -> int:
    """A piece counts differently when it stands within two squares of the viewer's king."""
    (rank, file), (king_rank, king_file) = divmod(piece.square, 8), divmod(piece.king, 8)
    near = max(abs(rank - king_rank), abs(file - king_file)) <= 2
    return 768 * near + piece_square(piece)


features = nnue.piece_features("NearKing", 2 * 768, by_distance, factor=piece_square)
architecture = nnue.build_architecture([features], width=32, name="near-king")

nnue.train(*sys.argv[1:], arch=architecture, steps=100, batch_size=1024, lr=0.01, schedule="cosine")
