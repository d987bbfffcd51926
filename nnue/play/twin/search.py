"""Alpha-beta as a state machine. `cuda_kernels/search/search.cuh` is the GPU twin.

A recursive search could not pause for an evaluation, so each step of one is a phase here, which names the next:

    ENTER    a node: is it a draw, and what does the table know?
    ASK      for its evaluation, and WAIT for that
    DECIDE   whether the evaluation is enough to cut the node off
    LIST     its moves, each with its order
    NEXT     prune moves, or make the best that is left and ENTER that child
    LEAVE    the node, and store it in the table
    RETURN   its value to the parent, which may search it again, cut off, or take its NEXT move

`pruning.py` has the rules by which moves are dropped and reduced.
"""

from typing import Any

import numpy as np

from data_loader.position import board as rules
from data_loader.position.board import CASTLING, KING, PAWN, PROMOTION, board_of, of_type, side, type_at, wide
from data_loader.position.exchange import EXCHANGE_VALUES, loses_exchange
from nnue.play import pruning, state
from nnue.play.state import ENDLESS, LEAVE, LIST, LOWER, MATE, RETURN, UPPER, WON
from nnue.play.twin.memory import Slot, history_place, is_quiet, key_of, nearer, place_of, repetitions
from nnue.play.twin.moves import cannot_mate, inner, list_moves, put_after, victim_of

# A listed move has its order in its upper 16 bits. Each class has 0x1000 to itself, and the quiet moves 0x4000.
UNDERPROMOTION, LOSING, QUIET, CHECKING, KILLER = 0x1000, 0x2000, 0x6000, 0x9000, 0xA000
CAPTURE, FROM_TABLE = 0xB000, 0xC000


@inner
def _is_leaf(slot: Slot, node: Any) -> bool:
    """Whether the top node may have no children: the stack or the list of moves is full, or the nodes are used up."""
    top, spent = slot.game["top"], slot.game["nodes"] > slot.rules["nodes"]
    return top > 0 and (top == state.STACK - 1 or node["first"] > state.LISTED - state.LIST_ROOM or spent)


@inner
def _descend(slot: Slot, trial: int, depth: int, alpha: int, beta: int) -> tuple[int, int]:
    """Go to the child of the top node, whose position is already in place."""
    node, child = slot.stack[slot.game["top"]], slot.stack[slot.game["top"] + 1]
    node["trial"] = trial
    child["depth"], child["alpha"], child["beta"], child["first"] = max(depth, 0), -beta, -alpha, node["end"]
    slot.game["top"] += 1
    return state.ENTER, 0


@inner
def begin_iteration(slot: Slot, guess: int, window: int) -> tuple[int, int]:
    """Search the root to the game's depth, within `window` of a guess, or with 0 everywhere."""
    root = slot.stack[0]
    root["depth"], root["first"], slot.game["window"] = slot.game["depth"], 0, window
    root["alpha"], root["beta"] = (guess - window, guess + window) if window else (-ENDLESS, ENDLESS)
    return state.ENTER, 0


# Each phase returns the next one, and the value that goes with LEAVE and RETURN.


@inner
def enter(slot: Slot) -> tuple[int, int]:
    game = slot.game
    game["nodes"] += 1
    if game["nodes"] > slot.rules["nodes"] and game["depth"] > 1:
        return state.MOVE, 0
    top = wide(game["top"])
    node = slot.stack[top]
    at, beta = node["at"], node["beta"]
    node["key"] = key = key_of(at)
    node["check"] = check = rules.in_check(board_of(at), wide(at["turn"]))
    node["wide"] = beta - node["alpha"] > 1
    if top and (repetitions(slot, node, key) or at["clock"] >= 100 + check or cannot_mate(board_of(at))):
        return RETURN, 0

    entry = slot.table[place_of(slot, key)]
    found = entry["bound"] != 0 and entry["key"] == key >> np.uint64(32)
    score = nearer(wide(entry["score"]), -top)
    if check and node["depth"] and top:
        node["depth"] += 1
    settles = entry["depth"] >= node["depth"] and entry["bound"] & (LOWER if score >= beta else UPPER) != 0
    if found and settles and not node["wide"]:
        return RETURN, score

    node["table_move"] = game["move"] if not top and game["move"] else entry["move"] if found else 0
    if node["depth"] >= pruning.UNGUIDED_DEPTH and not node["table_move"]:
        node["depth"] -= 1
    node["best"] = node["eval"] = -ENDLESS
    node["best_move"], node["tried"], node["end"] = 0, 0, node["first"]
    if check and not _is_leaf(slot, node):
        return LIST, 0
    if check or not found:
        return state.ASK, 0
    better = abs(score) < WON and entry["bound"] & (LOWER if score > entry["eval"] else UPPER) != 0
    node["eval"], node["guess"] = entry["eval"], score if better else entry["eval"]
    return state.DECIDE, 0


@inner
def take_value(slot: Slot, value: int, scale: int) -> tuple[int, int]:
    node, size = slot.stack[slot.game["top"]], min(abs(value) * scale // state.SCALE_ONE, state.LARGEST_EVAL)
    node["eval"] = node["guess"] = size if value > 0 else -size
    return state.DECIDE, 0


@inner
def decide(slot: Slot) -> tuple[int, int]:
    top = slot.game["top"]
    node = slot.stack[top]
    guess, depth, beta = wide(node["guess"]), wide(node["depth"]), wide(node["beta"])
    if node["check"] or _is_leaf(slot, node):
        return RETURN, guess
    if depth and not node["wide"] and abs(beta) < WON:
        improving = top >= 2 and node["eval"] > slot.stack[top - 2]["eval"]
        assured = guess - pruning.STANDING_MARGIN * depth + pruning.IMPROVING_BONUS * improving
        if assured >= beta:
            return LEAVE, assured
        if guess + pruning.RAZOR_MARGIN * depth < beta:
            node["depth"] = depth = 0
        board = board_of(node["at"])
        has_piece = rules.popcount(side(board, wide(node["at"]["turn"])) & ~of_type(board, PAWN)) > 1
        if depth >= pruning.PASS_DEPTH and guess >= beta and slot.stack[top - 1]["move"] and has_piece:
            slot.stack["at"][top + 1] = node["at"]
            child = slot.stack[top + 1]
            child["at"]["turn"] ^= 1
            child["at"]["en_passant"] = child["reach"] = node["move"] = 0
            return _descend(slot, wide(state.PASSED), depth - pruning.PASS_REDUCTION - depth // 4, beta - 1, beta)
    if not depth:
        if guess >= beta:
            return LEAVE, guess
        node["best"], node["alpha"] = guess, max(guess, node["alpha"])
    return LIST, 0


@inner
def list_in_order(slot: Slot) -> tuple[int, int]:
    game, moves = slot.game, slot.memory["moves"]
    node = slot.stack[game["top"]]
    at, first = node["at"], wide(node["first"])
    every = game["depth"] == 0 or node["depth"] > 0 or node["check"] > 0
    node["next"], node["end"] = first, list_moves(at, every, moves, first)
    if not game["depth"]:
        return state.JUDGE, 0
    if node["end"] == first:
        return LEAVE, node["best"] if not every else game["top"] - MATE if node["check"] else 0

    board, enemy = board_of(at), wide(at["turn"]) ^ 1
    king = rules.lowest(of_type(board, KING) & side(board, enemy))
    for i in range(first, node["end"]):
        move = wide(moves[i])
        kind, victim = type_at(board, move >> 8 & 63), victim_of(board, move)
        if move == node["table_move"]:
            order = FROM_TABLE
        elif move >> 14 == PROMOTION:
            order = CAPTURE + 64 + victim if move & 3 == 3 else UNDERPROMOTION
        elif victim:
            order = CAPTURE + 8 * victim - kind
        elif kind != KING and rules.has(rules.attacks(kind, enemy, king, rules.occupied(board)), move >> 2 & 63):
            order = CHECKING
        elif move == node["killer"]:
            order = KILLER
        else:
            order = QUIET + slot.memory["history"][game["seat"], history_place(at, move)]
        moves[i] = order << 16 | move
    return state.NEXT, 0


@inner
def _pick(slot: Slot, node: Any) -> tuple[int, int]:
    """Bring the best move that is not pruned to the node's next place. Return it and its order, or zeros for none."""
    moves, board, turn = slot.memory["moves"], board_of(node["at"]), wide(node["at"]["turn"])
    depth, alpha, tried, check = node["depth"], node["alpha"], node["tried"], node["check"]
    prunes = slot.game["top"] > 0 and node["best"] > -WON
    while node["next"] < node["end"]:
        here = best = wide(node["next"])
        for other in range(here + 1, node["end"]):
            best = other if moves[other] > moves[best] else best
        moves[here], moves[best] = moves[best], moves[here]
        move, order = wide(moves[here]) & 0xFFFF, wide(moves[here]) >> 16
        node["next"] += 1
        if prunes and not depth:
            if order < CAPTURE or tried >= pruning.CAPTURES_TRIED:
                break
            hope = (
                node["eval"] + pruning.GAIN_PER_PAWN * EXCHANGE_VALUES[victim_of(board, move)] + pruning.CAPTURE_MARGIN
            )
            if not check and move >> 14 != PROMOTION and hope <= alpha:
                node["best"] = max(hope, node["best"])
                continue
        elif prunes and not node["wide"] and not check and order < CHECKING and depth <= pruning.PRUNING_DEPTH:
            futile = node["eval"] + pruning.FUTILITY_BASE + pruning.FUTILITY_MARGIN * depth <= alpha
            if futile or tried >= pruning.LATE_MOVES + depth * depth:
                break
        if (
            order == FROM_TABLE
            or order <= LOSING + 0xFFF
            or move >> 14 == CASTLING
            or not loses_exchange(board, turn, move)
        ):
            return move, order
        if not prunes or depth > pruning.EXCHANGE_DEPTH:
            moves[here] = LOSING + (order >> 4) << 16 | move
            node["next"] -= 1
    return 0, 0


@inner
def next_move(slot: Slot) -> tuple[int, int]:
    node = slot.stack[slot.game["top"]]
    move, order = _pick(slot, node)
    if not move:
        return LEAVE, wide(node["best"])
    child, depth, alpha, tried = (
        slot.stack[slot.game["top"] + 1],
        wide(node["depth"]),
        wide(node["alpha"]),
        node["tried"],
    )
    put_after(node["at"], move, child["at"])
    child["reach"] = node["reach"] + 1 if child["at"]["clock"] else 0
    node["move"], node["tried"] = move, tried + 1

    reduction = 0
    if depth >= 2 and tried >= pruning.UNREDUCED and order < CHECKING and not node["check"]:
        reduction = 1 + (tried * depth >= pruning.REDUCE_TWICE) + (tried * depth >= pruning.REDUCE_THRICE)
        reduction += order < QUIET + pruning.BAD_HISTORY
        reduction = min(reduction - (order > QUIET + pruning.GOOD_HISTORY), depth - 1)
    trial = state.REDUCED if reduction else state.NARROW if tried and depth and node["wide"] else state.FULL
    return _descend(slot, trial, depth - 1 - reduction, alpha, node["beta"] if trial == state.FULL else alpha + 1)


@inner
def leave(slot: Slot, value: int) -> tuple[int, int]:
    game = slot.game
    node = slot.stack[game["top"]]
    entry = slot.table[place_of(slot, node["key"])]
    if entry["age"] != game["plies"] or entry["depth"] <= node["depth"]:
        entry["key"], entry["move"] = node["key"] >> np.uint64(32), node["best_move"] or node["table_move"]
        entry["score"], entry["eval"], entry["depth"] = nearer(value, wide(game["top"])), node["eval"], node["depth"]
        entry["bound"] = LOWER if value >= node["beta"] else state.EXACT if node["best_move"] else UPPER
        entry["age"] = game["plies"]
    return RETURN, value


@inner
def _learn(slot: Slot, node: Any) -> None:
    """Reward the quiet move that cut the node off, and punish those that came before it."""
    board, histories = board_of(node["at"]), slot.memory["history"][slot.game["seat"]]
    if not node["depth"] or not is_quiet(board, wide(node["move"])):
        return
    node["killer"] = node["move"]
    bonus = min(pruning.HISTORY_BONUS * node["depth"], pruning.HISTORY_LIMIT // 4)
    for i in range(node["first"], node["next"]):
        move = wide(slot.memory["moves"][i]) & 0xFFFF
        if is_quiet(board, move):
            place = history_place(node["at"], move)
            decay = int(histories[place] * bonus / pruning.HISTORY_LIMIT)
            histories[place] += (bonus if i == node["next"] - 1 else -bonus) - decay


@inner
def _end_iteration(slot: Slot, value: int) -> tuple[int, int]:
    game, root = slot.game, slot.stack[0]
    window = 2 * game["window"]
    if root["best_move"] and value < root["beta"]:
        if game["depth"] == slot.rules["depth"] or MATE - abs(value) <= game["depth"]:
            return state.MOVE, 0
        game["depth"] += 1
        window = pruning.WINDOW if game["depth"] >= pruning.WINDOW_DEPTH else 0
    return begin_iteration(slot, value, window if window <= pruning.WIDEST_WINDOW and abs(value) < WON else 0)


@inner
def give_back(slot: Slot, value: int) -> tuple[int, int]:
    game = slot.game
    if not game["top"]:
        return _end_iteration(slot, value)
    game["top"] -= 1
    node = slot.stack[game["top"]]
    value, trial, alpha, beta = -value, node["trial"], wide(node["alpha"]), wide(node["beta"])
    if trial == state.PASSED:
        return LEAVE if value >= beta else LIST, beta if value > WON else value
    if value > alpha and trial != state.FULL:
        narrow = trial == state.REDUCED and node["wide"] > 0
        return _descend(
            slot, state.NARROW if narrow else state.FULL, node["depth"] - 1, alpha, alpha + 1 if narrow else beta
        )
    node["best"] = max(value, node["best"])
    if value > alpha:
        node["alpha"], node["best_move"] = value, node["move"]
        if not game["top"]:
            game["move"], game["score"], game["reached"] = node["move"], value, game["depth"]
    if value >= beta:
        _learn(slot, node)
    return LEAVE if value >= beta else state.NEXT, value
