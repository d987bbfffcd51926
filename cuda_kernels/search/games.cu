// Plays many games at once, a thread a game, each until its search needs an evaluation. nnue/play/twin/games.py is the
// CPU twin.
//
// Macros: the constants of nnue/play/state.py and nnue/play/pruning.py
// Tensors, whose types are in state.cuh:
//     rules        Rules
//     games        Game       (slots)
//     stacks       Node       (slots, STACK)
//     memories     Memory     (slots)
//     tables       Entry      (slots, nets, entries)
//     transcripts  Transcript (slots)                      a game that is to START has its first position here
//     requests     Record     (nets, slots)                only the first `batch` of each net are used
//     values       int        (nets, slots)                the evaluations of the last launch's requests
//     asked        int        (nets)                       must start as zeros
// It equals:
//     for each game:
//         if it waits: take values[its net, its ticket]
//         up to `turns` times, and until it asks or is over: run its phases
//         if it asks: ticket = asked[its net]++, and if ticket < batch: requests[its net, ticket] = its position
//
// Which game gets which ticket, and which must ask again, changes when things happen but never what happens. Threads
// share nothing else. The lanes of a warp are in different phases, so a turn goes through each phase once, in the order
// in which they tend to follow each other. A game's nodes lie together, as no two lanes are at the same one for long.
#include "search/search.cuh"

// Games 2n and 2n + 1 of a match share an opening.
DEVICE i64 opening_of(const Slot& slot) { return slot.game.number >> (slot.rules.nets - 1); }

// The first net has White in the even games.
DEVICE int net_of(const Slot& slot) { return (slot.game.seat ^ slot.game.number) & (slot.rules.nets - 1); }

DEVICE void set_root(Slot& slot, const Record& at, int reach) {
    Node& root = slot.stack[0];
    root.at = at, root.reach = reach, root.first = 0;
    slot.game.top = slot.game.depth = 0, slot.game.phase = LIST;
}

DEVICE void start(Slot& slot) {
    for (i64 i = 0, entries = slot.rules.nets * slot.rules.entries; i < entries; ++i) slot.table[i] = {};
    auto history = (Vector<short, 8>*)slot.memory.history;
    for (int i = 0; i < (int)(sizeof(slot.memory.history) / sizeof(*history)); ++i) history[i] = {};
    set_root(slot, slot.transcript.start, 0);
}

DEVICE void finish(Game& game, int result, int ending) { game.result = result, game.ending = ending, game.phase = OVER; }

// The root has its moves listed. Makes a random one, or ends the game, or begins a search.
DEVICE void judge(Slot& slot) {
    Game& game = slot.game;
    const Node& root = slot.stack[0];
    const Record at = root.at;
    if (!game.plies) {
        if (!root.end || cannot_mate(at.board)) return set_root(slot, slot.transcript.start, 0);
        slot.transcript.start = at;
        if (game.random_plies) {
            u32 chance = mixed(mixed(mixed(slot.rules.seed) + opening_of(slot)) + game.random_plies--);
            return set_root(slot, after(at, slot.memory.moves[chance % root.end]), 0);
        }
    }
    if (!root.end && in_check(at.board, at.turn)) return finish(game, at.turn ? 1 : -1, CHECKMATE);
    if (!root.end) return finish(game, 0, STALEMATE);
    if (repetitions(slot, at, key_of(at), root.reach) >= 2) return finish(game, 0, REPETITION);
    if (game.plies && at.clock >= 100) return finish(game, 0, FIFTY_MOVES);
    if (cannot_mate(at.board)) return finish(game, 0, NO_MATERIAL);
    if (game.plies == LONGEST_GAME) return finish(game, 0, ADJUDICATION);
    if (abs(game.ahead) >= WIN_PLIES) return finish(game, game.ahead > 0 ? 1 : -1, ADJUDICATION);
    if (game.level >= DRAW_PLIES && game.plies >= DRAW_FROM_PLY) return finish(game, 0, ADJUDICATION);

    for (int i = 0; i < STACK; ++i) slot.stack[i].killer = 0;
    game.seat = at.turn & (slot.rules.nets - 1), game.nodes = game.move = 0, game.depth = 1;
    begin_iteration(slot, 0, 0);
}

DEVICE void make_move(Slot& slot) {
    Game& game = slot.game;
    const Record at = slot.stack[0].at, moved = after(at, game.move);
    int size = abs(game.score);
    if (!game.plies && size > slot.rules.opening_limit) return finish(game, 0, SKIPPED);
    short* ply = slot.transcript.plies[game.plies++];
    ply[0] = game.move, ply[1] = game.score, ply[2] = game.reached;
    if (slot.rules.adjudicate) {
        int leader = size < WIN_SCORE ? 0 : (game.score > 0) == (at.turn == WHITE) ? 1 : -1;
        game.ahead = game.ahead * leader > 0 ? game.ahead + leader : leader;
        game.level = size <= DRAW_SCORE ? game.level + 1 : 0;
    }
    set_root(slot, moved, moved.clock ? slot.stack[0].reach + 1 : 0);
}

KERNEL __launch_bounds__(THREADS, 512 / THREADS)
advance_games(const Rules* __restrict__ rules, i64 slots, i64 batch, i64 turns, Game* games, Node* stacks,
              Memory* memories, Entry* tables, Transcript* transcripts, Record* requests,
              const int* __restrict__ values, int* asked) {
    i64 i = thread_id();
    if (i >= slots || games[i].phase == IDLE || games[i].phase == OVER) return;
    Entry* table = tables + i * rules->nets * rules->entries;
    Slot slot = {*rules, games[i], stacks + i * STACK, memories[i], table, transcripts[i]};
    Game& game = slot.game;
    if (game.phase == START) start(slot);
    if (game.phase == WAIT) take_value(slot, values[net_of(slot) * slots + game.ticket], rules->scales[net_of(slot)]);
#pragma unroll 1
    for (int turn = 0; turn < turns && game.phase != ASK && game.phase != OVER; ++turn) {
        if (game.phase == DECIDE) decide(slot);
        if (game.phase == LIST) list(slot);
        if (game.phase == JUDGE) judge(slot);
        while (game.phase == LEAVE || game.phase == RETURN) {
            if (game.phase == LEAVE) leave(slot);
            give_back(slot);
        }
        if (game.phase == NEXT) next_move(slot);
        if (game.phase == ENTER) enter(slot);
        if (game.phase == MOVE) make_move(slot);
    }
    // With one address for all its lanes, a warp takes its tickets in one atomic.
#pragma unroll 1
    for (int net = 0; net < rules->nets; ++net) {
        if (game.phase != ASK || net_of(slot) != net) continue;
        game.ticket = atomicAdd(asked + net, 1);
        if (game.ticket >= batch) continue;
        requests[net * slots + game.ticket] = slot.stack[game.top].at;
        game.phase = WAIT, game.evaluations += 1;
    }
    games[i] = game;
}
