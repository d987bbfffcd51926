// Alpha-beta as a state machine: each function is one phase, and names the next. nnue/play/twin/search.py is the CPU
// twin, and explains the phases.
#include "search/moves.cuh"
#include "search/state.cuh"

// A listed move has its order in its upper 16 bits. Each class has 0x1000 to itself, and the quiet moves 0x4000.
enum { UNDERPROMOTION = 0x1000, LOSING = 0x2000, QUIET = 0x6000, CHECKING = 0x9000, KILLER = 0xa000 };
enum { CAPTURE = 0xb000, FROM_TABLE = 0xc000 };
constexpr int TOGETHER = 4;  // moves whose loads are in flight at once, as a launch's time is mostly such waits

DEVICE u64 key_of(const Record& at) {
    u64 key = mixed(at.board.black ^ mixed(at.turn | at.en_passant << 1 | at.castling << 8));
    for (int plane = 0; plane < 3; ++plane) key = mixed(key ^ at.board.types[plane]);
    return key;
}

// Notes the position of the top node, and returns how often it has been there before.
DEVICE int repetitions(Slot& slot, const Record& at, u64 key, int reach) {
    u64* keys = slot.memory.keys[at.turn];
    int here = (slot.game.plies + slot.game.top) / 2, count = 0;
#pragma unroll 8
    for (int back = 2; back <= min(reach, 100) / 2; ++back) count += keys[(here - back) & (KEYS - 1)] == key;
    keys[here & (KEYS - 1)] = key;
    return count;
}

DEVICE Entry& entry_of(Slot& slot, u64 key) {
    return slot.table[slot.game.seat * slot.rules.entries + (key & (slot.rules.entries - 1))];
}

DEVICE short& history_of(Slot& slot, const Record& at, int move) {
    int piece = 6 * at.turn + type_at(at.board, origin_of(move)) - 1;
    return slot.memory.history[slot.game.seat][64 * piece + target_of(move)];
}

DEVICE bool is_quiet(const Board& board, int move) { return move >> 14 != PROMOTION && !victim_of(board, move); }

// A mate score, as it is seen from `plies` nearer to the mate.
DEVICE int nearer(int score, int plies) { return score > WON ? score + plies : score < -WON ? score - plies : score; }

// Whether the top node may have no children: the stack or the list of moves is full, or the nodes are used up.
DEVICE bool is_leaf(const Slot& slot, const Node& node) {
    const Game& game = slot.game;
    return game.top && (game.top == STACK - 1 || node.first > LISTED - LIST_ROOM || game.nodes > slot.rules.nodes);
}

DEVICE void give(Game& game, int value, int phase) { game.value = value, game.phase = phase; }

// Goes to the child of the top node, whose position is already in place.
DEVICE void descend(Slot& slot, int trial, int depth, int alpha, int beta) {
    Node &node = slot.stack[slot.game.top], &child = slot.stack[slot.game.top + 1];
    node.trial = trial;
    child.depth = max(depth, 0), child.alpha = -beta, child.beta = -alpha, child.first = node.end;
    slot.game.top += 1, slot.game.phase = ENTER;
}

// Searches the root to the game's depth, within `window` of a guess, or with 0 everywhere.
DEVICE void begin_iteration(Slot& slot, int guess, int window) {
    Game& game = slot.game;
    Node& root = slot.stack[0];
    root.depth = game.depth, root.first = 0;
    root.alpha = window ? guess - window : -ENDLESS, root.beta = window ? guess + window : ENDLESS;
    game.window = window, game.phase = ENTER;
}

DEVICE void enter(Slot& slot) {
    Game& game = slot.game;
    if (++game.nodes > slot.rules.nodes && game.depth > 1) return give(game, 0, MOVE);
    Node& node = slot.stack[game.top];
    const Record at = node.at;
    u64 key = node.key = key_of(at);
    bool check = node.check = in_check(at.board, at.turn), wide = node.wide = node.beta - node.alpha > 1;
    if (game.top && (repetitions(slot, at, key, node.reach) || at.clock >= 100 + check || cannot_mate(at.board)))
        return give(game, 0, RETURN);

    const Entry entry = entry_of(slot, key);
    bool found = entry.bound && entry.key == (u32)(key >> 32);
    int score = nearer(entry.score, -game.top), depth = node.depth;
    if (check && depth && game.top) node.depth = ++depth;
    if (found && !wide && entry.depth >= depth && entry.bound & (score >= node.beta ? LOWER : UPPER))
        return give(game, score, RETURN);

    node.table_move = !game.top && game.move ? game.move : found ? entry.move : 0;
    if (depth >= UNGUIDED_DEPTH && !node.table_move) node.depth = depth - 1;
    node.best = node.eval = -ENDLESS, node.best_move = node.tried = 0, node.end = node.first;
    if (check && !is_leaf(slot, node)) {
        game.phase = LIST;
    } else if (found && !check) {
        node.eval = entry.eval;
        node.guess = abs(score) < WON && entry.bound & (score > entry.eval ? LOWER : UPPER) ? score : entry.eval;
        game.phase = DECIDE;
    } else {
        game.phase = ASK;
    }
}

DEVICE void take_value(Slot& slot, int value, i64 scale) {
    Node& node = slot.stack[slot.game.top];
    i64 scaled = value * scale / SCALE_ONE;
    node.eval = node.guess = scaled > LARGEST_EVAL ? LARGEST_EVAL : scaled < -LARGEST_EVAL ? -LARGEST_EVAL : scaled;
    slot.game.phase = DECIDE;
}

DEVICE void decide(Slot& slot) {
    Game& game = slot.game;
    Node& node = slot.stack[game.top];
    int guess = node.guess, depth = node.depth, beta = node.beta;
    if (node.check || is_leaf(slot, node)) return give(game, guess, RETURN);
    game.phase = LIST;
    if (depth && !node.wide && abs(beta) < WON) {
        bool improving = game.top >= 2 && node.eval > slot.stack[game.top - 2].eval;
        int assured = guess - STANDING_MARGIN * depth + IMPROVING_BONUS * improving;
        if (assured >= beta) return give(game, assured, LEAVE);
        if (guess + RAZOR_MARGIN * depth < beta) node.depth = depth = 0;
        Record at = node.at;
        u64 pieces = side(at.board, at.turn) & ~of_type(at.board, PAWN);
        if (depth >= PASS_DEPTH && guess >= beta && slot.stack[game.top - 1].move && __popcll(pieces) > 1) {
            Node& child = slot.stack[game.top + 1];
            at.turn ^= 1, at.en_passant = 0;
            child.at = at, child.reach = node.move = 0;
            return descend(slot, PASSED, depth - PASS_REDUCTION - depth / 4, beta - 1, beta);
        }
    }
    if (!depth) {
        if (guess >= beta) return give(game, guess, LEAVE);
        node.best = guess, node.alpha = max(guess, (int)node.alpha);
    }
}

DEVICE void list(Slot& slot) {
    Game& game = slot.game;
    Node& node = slot.stack[game.top];
    const Record at = node.at;
    u32* moves = slot.memory.moves;
    bool all = !game.depth || node.depth || node.check;
    int first = node.first, end = first;
    for_legal_moves(at, all, [&](int move) {
        if (end < LISTED) moves[end++] = move;
    });
    node.next = first, node.end = end;
    if (!game.depth) return give(game, 0, JUDGE);
    if (end == first) return give(game, !all ? node.best : node.check ? game.top - MATE : 0, LEAVE);

    int king = lowest(of_type(at.board, KING) & side(at.board, at.turn ^ 1));
    int table_move = node.table_move, killer = node.killer;
    u64 diagonal = bishop_attacks(king, occupied(at.board)), straight = rook_attacks(king, occupied(at.board));
    u64 by_pawn = attacks(PAWN, at.turn ^ 1, king, 0), by_knight = attacks(KNIGHT, WHITE, king, 0);
    auto ranked = [&](int move, int history) -> u32 {  // with no branches, which each lane would take on its own
        int type = type_at(at.board, origin_of(move)), victim = victim_of(at.board, move);
        auto where = [&](u64 squares, int types) { return (int)(squares >> target_of(move) & 1) * types; };
        int checkers = where(by_pawn, 1 << PAWN) + where(by_knight, 1 << KNIGHT) +
                       where(diagonal, 1 << BISHOP | 1 << QUEEN) + where(straight, 1 << ROOK | 1 << QUEEN);
        int order = QUIET + history, promoting = (move & 3) == 3 ? CAPTURE + 64 + victim : UNDERPROMOTION;
        if (move == killer) order = KILLER;
        if (checkers >> type & 1) order = CHECKING;
        if (victim) order = CAPTURE + 8 * victim - type;
        if (move >> 14 == PROMOTION) order = promoting;
        if (move == table_move) order = FROM_TABLE;
        return (u32)order << 16 | move;
    };
    for (int i = first; i < end; i += TOGETHER) {
        int some[TOGETHER], histories[TOGETHER];
#pragma unroll
        for (int j = 0; j < TOGETHER; ++j) some[j] = moves[min(i + j, end - 1)];
#pragma unroll
        for (int j = 0; j < TOGETHER; ++j) histories[j] = history_of(slot, at, some[j]);
#pragma unroll
        for (int j = 0; j < TOGETHER; ++j) moves[min(i + j, end - 1)] = ranked(some[j], histories[j]);
    }
    game.phase = NEXT;
}

// Swaps the best of the moves from `next` on into that place.
DEVICE u32 pick(u32* moves, int next, int end) {
    int place = next;
    u32 first = moves[next], best = first;
#pragma unroll 8
    for (int i = next + 1; i < end; ++i)
        if (u32 other = moves[i]; other > best) best = other, place = i;
    moves[place] = first;
    return moves[next] = best;
}

DEVICE void next_move(Slot& slot) {
    Game& game = slot.game;
    Node& node = slot.stack[game.top];
    const Record at = node.at;
    u32* moves = slot.memory.moves;
    int next = node.next, end = node.end, depth = node.depth, alpha = node.alpha, tried = node.tried, move, order;
    bool prunes = game.top && node.best > -WON, check = node.check, wide = node.wide;
    for (;; ++next) {
        if (next == end) return give(game, node.best, LEAVE);
        u32 picked = pick(moves, next, end);
        move = picked & 0xffff, order = picked >> 16;
        if (prunes && !depth) {
            if (order < CAPTURE || tried >= CAPTURES_TRIED) return give(game, node.best, LEAVE);
            int gain = GAIN_PER_PAWN * exchange_value(victim_of(at.board, move)) + CAPTURE_MARGIN;
            if (!check && move >> 14 != PROMOTION && node.eval + gain <= alpha) {
                node.best = max(node.eval + gain, (int)node.best);
                continue;
            }
        } else if (prunes && !wide && !check && order < CHECKING && depth <= PRUNING_DEPTH) {
            bool futile = node.eval + FUTILITY_BASE + FUTILITY_MARGIN * depth <= alpha;
            if (futile || tried >= LATE_MOVES + depth * depth) return give(game, node.best, LEAVE);
        }
        bool trusted = order == FROM_TABLE || order <= LOSING + 0xfff || move >> 14 == CASTLING;
        if (trusted || !loses_exchange(at.board, at.turn, move)) break;
        if (!prunes || depth > EXCHANGE_DEPTH) moves[next--] = (LOSING + (order >> 4)) << 16 | move;
    }
    Node& child = slot.stack[game.top + 1];
    const Record moved = after(at, move);
    child.at = moved, child.reach = moved.clock ? node.reach + 1 : 0;
    node.move = move, node.next = next + 1, node.tried = tried + 1;

    int reduction = 0;
    if (depth >= 2 && tried >= UNREDUCED && order < CHECKING && !check) {
        reduction = 1 + (tried * depth >= REDUCE_TWICE) + (tried * depth >= REDUCE_THRICE);
        reduction = min(reduction + (order < QUIET + BAD_HISTORY) - (order > QUIET + GOOD_HISTORY), depth - 1);
    }
    int trial = reduction ? REDUCED : tried && depth && wide ? NARROW : FULL;
    descend(slot, trial, depth - 1 - reduction, alpha, trial == FULL ? node.beta : alpha + 1);
}

DEVICE void leave(Slot& slot) {
    Game& game = slot.game;
    const Node& node = slot.stack[game.top];
    Entry& entry = entry_of(slot, node.key);
    int bound = game.value >= node.beta ? LOWER : node.best_move ? EXACT : UPPER;
    if (entry.age != game.plies || entry.depth <= node.depth)
        entry = {(u32)(node.key >> 32), node.best_move ? node.best_move : node.table_move,
                 (short)nearer(game.value, game.top), node.eval, node.depth, (short)bound, (short)game.plies};
    game.phase = RETURN;
}

// Rewards the quiet move that cut the node off, and punishes those that came before it.
DEVICE void learn(Slot& slot, Node& node) {
    const Record at = node.at;
    if (!node.depth || !is_quiet(at.board, node.move)) return;
    node.killer = node.move;
    int bonus = min(HISTORY_BONUS * node.depth, HISTORY_LIMIT / 4), next = node.next;
    for (int i = node.first; i < next; ++i) {
        int move = slot.memory.moves[i] & 0xffff;
        if (!is_quiet(at.board, move)) continue;
        short& history = history_of(slot, at, move);
        history += (i == next - 1 ? bonus : -bonus) - history * bonus / HISTORY_LIMIT;
    }
}

DEVICE void end_iteration(Slot& slot) {
    Game& game = slot.game;
    const Node& root = slot.stack[0];
    int window = 2 * game.window;
    if (root.best_move && game.value < root.beta) {
        if (game.depth == slot.rules.depth || MATE - abs(game.value) <= game.depth) return give(game, 0, MOVE);
        window = ++game.depth >= WINDOW_DEPTH ? WINDOW : 0;
    }
    begin_iteration(slot, game.value, window <= WIDEST_WINDOW && abs(game.value) < WON ? window : 0);
}

DEVICE void give_back(Slot& slot) {
    Game& game = slot.game;
    if (!game.top) return end_iteration(slot);
    Node& node = slot.stack[--game.top];
    int value = -game.value, trial = node.trial, alpha = node.alpha, beta = node.beta;
    if (trial == PASSED) return give(game, value > WON ? beta : value, value >= beta ? LEAVE : LIST);
    if (value > alpha && trial != FULL) {
        bool narrow = trial == REDUCED && node.wide;
        return descend(slot, narrow ? NARROW : FULL, node.depth - 1, alpha, narrow ? alpha + 1 : beta);
    }
    if (value > node.best) node.best = value;
    if (value > alpha) {
        node.alpha = value, node.best_move = node.move;
        if (!game.top) game.move = node.move, game.score = value, game.reached = game.depth;
    }
    if (value >= beta) learn(slot, node);
    give(game, value, value >= beta ? LEAVE : NEXT);
}
