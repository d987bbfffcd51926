"""The state of a game and of its search, as arrays. `cuda_kernels/search/state.cuh` declares the same layouts."""

import numpy as np

from data_loader.position.record import RECORD
from nnue.engine import game as referee
from nnue.engine.units import MATE
from nnue.play import pruning

IDLE, START, ENTER, ASK, WAIT, DECIDE, LIST, JUDGE, NEXT, LEAVE, RETURN, MOVE, OVER = range(13)  # a game's phases
SKIPPED, CHECKMATE, STALEMATE, REPETITION, FIFTY_MOVES, NO_MATERIAL, ADJUDICATION = range(7)  # its endings
ENDINGS = (
    "", "checkmate", "stalemate", "threefold repetition", "fifty-move rule", "insufficient material", "adjudication"
)  # fmt: skip
PASSED, REDUCED, NARROW, FULL = range(4)  # how a node's child is being searched
UPPER, LOWER, EXACT = 1, 2, 3  # what a stored score is

PAWN_SCORE = 361
"""100 centipawns in the search's units, which are those of the bundled sample. Each net's values are scaled to them."""
SCALE_ONE = 2**16
LARGEST_EVAL, WON, ENDLESS = 20000, 31000, MATE + 1
WIN_SCORE, DRAW_SCORE = (cp * PAWN_SCORE // 100 for cp in (referee.WIN_CENTIPAWNS, referee.DRAW_CENTIPAWNS))

STACK = 32  # nodes from the root on
LISTED, LIST_ROOM = 768, 128  # the moves of all those nodes, and the room that one more node needs
KEYS = 128  # for each side: more than the fifty moves and half the stack


def _fields(kind: str, names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names.split()]


RULES = np.dtype(
    [
        *_fields("i8", "seed"),  # of the openings' random moves
        *_fields("i8", "nets depth nodes entries"),  # one net or two; the limits; the size of each net's table
        *_fields("i8", "opening_limit adjudicate"),
        ("scales", "i8", (2,)),  # a net's value times this, over SCALE_ONE, is in the search's units
    ]
)
GAME = np.dtype(
    [
        ("number", "i8"),
        ("evaluations", "u4"),  # over all the games of this slot
        *_fields("i4", "phase plies random_plies"),  # the plies played, and the random ones still to make before them
        *_fields("i4", "ahead level"),  # plies in a row with White (positive) or Black winning, and with a level score
        *_fields("i4", "result ending"),  # for White
        *_fields("i4", "seat ticket"),  # whose table and history are in use; the place of the request in its batch
        *_fields("i4", "top nodes depth"),  # the current node; the nodes so far; the iteration, or 0 between searches
        *_fields("i4", "window value"),  # how far the iteration looks from its guess, or 0; what a node is returning
        *_fields("i4", "move score reached"),  # the best move so far, its score and the depth at which it was found
    ]
)
NODE = np.dtype(
    [
        ("at", RECORD),
        ("key", "u8"),
        *_fields("i2", "depth alpha beta best"),  # depth 0 is quiescence
        *_fields("i2", "eval guess"),  # the net's value, and that value corrected by the table's score
        *_fields("i2", "first next end tried"),  # its moves in the list, and how many have been searched
        *_fields("i2", "reach"),  # how many plies back the position may have occurred
        *_fields("u2", "move best_move table_move killer"),
        *_fields("u1", "trial check wide"),  # `wide`: it began with a window wider than one
        ("spare", "u1", (7,)),
    ]
)
MEMORY = np.dtype(
    [
        ("keys", "u8", (2, KEYS)),  # of the game and the path, by the side to move and in a ring
        ("history", "i2", (2, 2 * 6 * 64)),  # by seat, and by the piece and its target
        ("moves", "u4", (LISTED,)),
    ]
)
ENTRY = np.dtype([("key", "u4"), ("move", "u2"), *_fields("i2", "score eval depth bound age")])
TRANSCRIPT = np.dtype([("start", RECORD), ("plies", "i2", (referee.LONGEST_GAME, 3))])  # move, score and depth

_LAYOUTS = {"GAME": GAME, "NODE": NODE, "MEMORY": MEMORY, "ENTRY": ENTRY, "TRANSCRIPT": TRANSCRIPT}
_SHARED = "SCALE_ONE LARGEST_EVAL WON MATE ENDLESS WIN_SCORE DRAW_SCORE STACK LISTED LIST_ROOM KEYS"
MACROS: dict[str, int] = {
    **{f"{name}_BYTES": layout.itemsize for name, layout in _LAYOUTS.items()},
    **{name: globals()[name] for name in _SHARED.split()},
    **{name: getattr(referee, name) for name in ("LONGEST_GAME", "WIN_PLIES", "DRAW_PLIES", "DRAW_FROM_PLY")},
    **{name: value for name, value in vars(pruning).items() if name.isupper()},
}
"""What the kernel is compiled with."""
