// Filters blocks of positions, keeping their order. data_loader/filters/cpu.py is the CPU twin, and makes the tables.
//
// Macros:
//     TILE          positions for each thread block, all from one Block
//     KEEPS_LOSING  whether a move that loses the static exchange is spared; a macro, as that code takes registers
// Tensors:
//     blocks               Block  (any)
//     owners               i64    (tiles)                the Block that each tile belongs to
//     pieces               u8     (tiles, TILE)          a position's piece count, TREE_SAMPLE, or 0 if it is dropped
//     census               int    (tiles, PIECE_COUNTS)  how many of each piece count reach the sampler
//     arrivals, arrived    i64    (tiles)                how many reach it in all, and the running sum of that
//     words, counts        u32    (tiles, TILE / 32)     a bit for each kept position, and the bits set in each word
//     ends                 i64    (tiles, TILE / 32)     the running sum of `counts`
//     ply_chances          i64    (soft_plies)           out of CERTAIN
//     win_lines            i64    (LAST_PLY + 1, 2)      slope and intercept from a score to its place in `sigmoid`
//     sigmoid              i64    (SIGMOID_SIZE)         out of CERTAIN
//     piece_chances        i64    (piece_entries)        by piece count, out of 2^32
//     piece_count_weights  double (PIECE_COUNTS)         the wanted distribution; null keeps every position
//     kept                 Record (sum of counts)        the result
// `judge`, `sample` and `gather` together equal:
//     for block in blocks:
//         arrivals = [record for record in block.records if it passes every filter but the sampler]
//         search-tree records are no arrivals: they are kept, in their places, by `tree_chance` and the mask alone
//         for stretch in arrivals, cut at tiles into parts of about STRETCH:
//             demand[n] = piece_count_weights[n] / (records of the stretch with n pieces)
//             for record in stretch:
//                 scale = DISTRIBUTION_SHARE * len(stretch) if is_distribution else LEAST_SHARE / min(demand)
//                 chance = min(scale * demand[record's pieces], 1)
//                 if record is in block.mask and random(block.key, record's index) < chance: kept.append(record)
//
// `judge` applies the filters and takes each tile's census. `sample` turns that into chances, and draws a bit for each
// position. `gather` copies the kept ones to the places that a sum of those bits gives. Reading each record once in
// `judge` sets the speed.
#include "positions/board.cuh"
#include "positions/exchange.cuh"

constexpr int PIECE_COUNTS = 33, NO_SCORE = 32002, CERTAIN = 1 << 16;
constexpr int TREE_SAMPLE = 1;  // the piece count of an accepted search-tree record, as no board has one piece
constexpr int PLACEHOLDER_REACH = 1024, LAST_PLY = 240, LARGEST_SCORE = 4160, SIGMOID_SIZE = 6144, STRETCH = 20000;
constexpr double LEAST_SHARE = 0.025, DISTRIBUTION_SHARE = 0.5;

struct Block {
    const Record* records;
    const u8* mask;  // may be null
    i64 count;
    u64 key;
    i64 has_ply, first_tile;
};

// SplitMix64.
DEVICE u64 random_bits(u64 key, u64 counter) {
    u64 bits = key + counter * 0x9e3779b97f4a7c15ull;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
    return bits ^ bits >> 31;
}

DEVICE bool has_both_labels(const Record& record) { return has_score(record) && has_result(record); }
DEVICE bool is_usable(const Record& record) {
    return record.score != NO_SCORE && (has_score(record) || has_result(record));
}

// A zero in a decisive game, and not its first position.
DEVICE bool is_suspect(const Record* records, i64 index) {
    if (records[index].score || !records[index].result || !has_both_labels(records[index])) return false;
    for (i64 before = index - 1; before >= 0 && index - before <= PLACEHOLDER_REACH; --before)
        if (records[before].ply != TREE_PLY) return records[index].ply > records[before].ply;
    return false;
}

// A zero in a decisive game, where the last real score was far from zero.
DEVICE bool is_placeholder(const Record* records, i64 index) {
    if (!is_suspect(records, index)) return false;
    for (i64 before = index - 1; before >= 0 && index - before <= PLACEHOLDER_REACH; --before) {
        const Record& record = records[before];
        if (record.ply == TREE_PLY || record.score == NO_SCORE || !has_score(record)) continue;
        if (!is_suspect(records, before)) return abs(record.score) > 100;
    }
    return false;
}

DEVICE int result_chance(const i64* lines, const i64* sigmoid, const Record& record) {
    const i64* line = lines + 2 * min((int)record.ply, LAST_PLY);
    i64 rise = line[0] * min(max((int)record.score, -LARGEST_SCORE), LARGEST_SCORE);
    int win = sigmoid[min(max((int)((line[1] + rise) >> 16), 0), SIGMOID_SIZE - 1)];
    int loss = sigmoid[min(max((int)((line[1] - rise) >> 16), 0), SIGMOID_SIZE - 1)];
    return record.result > 0 ? win : record.result < 0 ? loss : CERTAIN - win - loss;
}

DEVICE int piece_count(const Board& board) { return min(__popcll(occupied(board)), PIECE_COUNTS - 1); }

DEVICE int material_gap(const Board& board) {
    auto lead = [&](int type) {
        return __popcll(of_type(board, type)) - 2 * __popcll(of_type(board, type) & board.black);
    };
    return abs(208 * lead(PAWN) + 781 * lead(KNIGHT) + 825 * lead(BISHOP) + 1276 * lead(ROOK) + 2538 * lead(QUEEN));
}

// How far the score is from 0 in a draw, and otherwise how far it favours the loser.
DEVICE int against_result(const Record& record) {
    return record.result ? -record.result * record.score : abs(record.score);
}

// Whether the move is a capture, if those are dropped, or of a type whose bit is set in `dropped_moves`.
DEVICE bool is_dropped_move(const Record& record, bool drops_captures, int dropped_moves) {
    int special = record.move >> 14;
    bool captures = record.move && side(record.board, record.turn ^ 1) & bit(record.move >> 2 & 63);
    if (!(drops_captures && captures) && !(dropped_moves >> special & 1)) return false;
    bool may_be_spared = KEEPS_LOSING && (captures || special == PROMOTION);
    return !(may_be_spared && loses_exchange(record.board, record.turn, record.move));
}

// `pieces` gets the piece count of each position that reaches the sampler and is in the mask, else 0.
KERNEL judge(const Block* blocks, const i64* owners, u8* pieces, int* census, i64* arrivals, i64 placeholders,
             i64 last_early_ply, i64 unskipped_chance, i64 quiet_only, i64 results, i64 least_gap, i64 soft_plies,
             const i64* ply_chances, const i64* win_lines, const i64* sigmoid, i64 max_score, i64 max_against_result,
             i64 min_pieces, i64 dropped_moves, i64 piece_entries, const i64* piece_chances, i64 tree_chance,
             i64 decided_score, i64 decided_chance) {
    __shared__ int seen[PIECE_COUNTS], drawn_count;
    __shared__ u16 drawn[TILE];
    if (threadIdx.x < PIECE_COUNTS) seen[threadIdx.x] = 0;
    if (threadIdx.x == 0) drawn_count = 0;
    __syncthreads();
    const Block block = blocks[owners[blockIdx.x]];
    auto passes = [&](i64 index, u64 random, const Record& record) {
        bool has_both = has_both_labels(record);
        if (!is_usable(record) || abs(record.score) > (int)max_score) return false;
        if (has_both && against_result(record) > (int)max_against_result) return false;
        if (block.has_ply) {
            if (record.ply <= last_early_ply) return false;
            if (record.ply < soft_plies && (i64)(random >> 16 & 0xffff) >= ply_chances[record.ply]) return false;
            if (results && has_both && (int)(random & 0xffff) >= result_chance(win_lines, sigmoid, record))
                return false;
        }
        if (abs(record.score) >= (int)decided_score && (i64)(random_bits(block.key, ~index) >> 32) >= decided_chance)
            return false;
        if (is_dropped_move(record, quiet_only, dropped_moves)) return false;
        if (quiet_only && in_check(record.board, record.turn)) return false;
        if (least_gap > 0 && material_gap(record.board) < least_gap) return false;
        int count = piece_count(record.board);
        if (count < (int)min_pieces) return false;
        if (piece_entries && (i64)(random_bits(block.key, 2 * index + 1) >> 32) >= piece_chances[count]) return false;
        return !(block.has_ply && placeholders && !record.score && is_placeholder(block.records, index));
    };
    // The places that random skipping leaves are listed first, so that the other filters keep all lanes busy.
    i64 first = (blockIdx.x - block.first_tile) * TILE;
    pieces += (i64)blockIdx.x * TILE;
    for (int place = threadIdx.x; place < TILE; place += blockDim.x) {
        i64 chance = random_bits(block.key, 2 * (first + place)) >> 32;
        bool is_drawn = first + place < block.count && chance < max(unskipped_chance, tree_chance);
        u32 all_drawn = __ballot_sync(WHOLE_WARP, is_drawn);
        int start = __shfl_sync(WHOLE_WARP, lane_id() ? 0 : atomicAdd(&drawn_count, __popc(all_drawn)), 0);
        if (is_drawn) drawn[start + __popc(all_drawn & ((1u << lane_id()) - 1))] = place;
        else pieces[place] = 0;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < drawn_count; i += blockDim.x) {
        i64 index = first + drawn[i];
        u64 random = random_bits(block.key, 2 * index);
        const Record record = block.records[index];
        int count = 0;
        if (record.ply == TREE_PLY) {
            if ((i64)(random >> 32) < tree_chance && is_usable(record)) count = TREE_SAMPLE;
        } else if ((i64)(random >> 32) < unskipped_chance && passes(index, random, record)) {
            count = piece_count(record.board);
            atomicAdd(seen + count, 1);
        }
        pieces[drawn[i]] = count && block.mask && !block.mask[index] ? 0 : count;
    }
    __syncthreads();
    if (threadIdx.x < PIECE_COUNTS) census[(i64)blockIdx.x * PIECE_COUNTS + threadIdx.x] = seen[threadIdx.x];
    if (threadIdx.x == 0) {
        int total = 0;
        for (int count = 0; count < PIECE_COUNTS; ++count) total += seen[count];
        arrivals[blockIdx.x] = total;
    }
}

// How many positions of a piece count reach the sampler in this tile's stretch: the run of tiles that it looks at
// together. `arrived` sums the tiles' arrivals.
DEVICE i64 seen_in_stretch(const Block& block, const int* census, const i64* arrived, int count) {
    i64 end = block.first_tile + (block.count + TILE - 1) / TILE;
    i64 base = block.first_tile ? arrived[block.first_tile - 1] : 0, total = arrived[end - 1] - base;
    i64 stretches = max((total + STRETCH / 2) / STRETCH, 1ll);
    auto place = [&](i64 tile) { return ((tile ? arrived[tile - 1] : 0) - base) * stretches; };
    i64 low = place(blockIdx.x) / (total + 1) * (total + 1), tile = blockIdx.x, seen = 0;
    while (tile > block.first_tile && place(tile - 1) >= low) --tile;
    for (; tile < end && place(tile) <= low + total; ++tile) seen += census[tile * PIECE_COUNTS + count];
    return seen;
}

// A thread owns 32 positions, and a word with a bit for each.
KERNEL sample(const Block* blocks, const i64* owners, const u8* pieces, const int* census, const i64* arrived,
              u32* words, int* counts, const double* piece_count_weights, i64 is_distribution) {
    const double* weights = piece_count_weights;
    __shared__ double demands[PIECE_COUNTS];  // 0 for a piece count that is not seen
    __shared__ i64 supplies[PIECE_COUNTS];    // the positions of the stretch
    __shared__ i64 chances[PIECE_COUNTS];     // out of 2^32
    const Block block = blocks[owners[blockIdx.x]];
    if (weights && threadIdx.x < PIECE_COUNTS) {
        i64 seen = supplies[threadIdx.x] = seen_in_stretch(block, census, arrived, threadIdx.x);
        demands[threadIdx.x] = seen ? weights[threadIdx.x] / seen : 0;
    }
    __syncthreads();
    if (threadIdx.x < PIECE_COUNTS) {
        double chance = !weights || threadIdx.x == TREE_SAMPLE, least = weights ? demands[threadIdx.x] : 0;
        if (least > 0 && is_distribution) {
            i64 total = 0;
            for (i64 supply : supplies) total += supply;
            chance = min(DISTRIBUTION_SHARE * total * demands[threadIdx.x], 1.0);
        } else if (least > 0) {
            for (double demand : demands) least = demand > 0 ? min(least, demand) : least;
            chance = min(LEAST_SHARE * demands[threadIdx.x] / least, 1.0);
        }
        chances[threadIdx.x] = chance * (1ll << 32);
    }
    __syncthreads();
    i64 first = 32 * thread_id() - block.first_tile * TILE;
    u32 word = 0;
    for (int place = 0; place < 32; ++place) {
        int count = pieces[32 * thread_id() + place];
        i64 random = (u32)random_bits(block.key, 2 * (first + place) + 1);
        word |= (u32)(count && random < chances[count]) << place;
    }
    words[thread_id()] = word, counts[thread_id()] = __popc(word);
}

// A warp copies for one of its lanes' words after another.
KERNEL gather(const Block* blocks, const i64* owners, const u32* words, const i64* ends, Record* kept) {
    const Block& block = blocks[owners[blockIdx.x]];
    const Record* records = block.records + 32 * (thread_id() - lane_id()) - block.first_tile * TILE;
    u32 word = words[thread_id()];
    i64 end = ends[thread_id()];
    for (u32 left = __ballot_sync(WHOLE_WARP, word); left; left &= left - 1) {
        int lane = lowest(left);
        u32 onwards = __shfl_sync(WHOLE_WARP, word, lane) >> lane_id();
        i64 place = __shfl_sync(WHOLE_WARP, end, lane) - __popc(onwards);
        if (onwards & 1) kept[place] = records[32 * lane + lane_id()];
    }
}

// permuted[i] = records[order[i]]. A thread copies a third of a record. torch's own gather gives each record a whole
// block, and takes ten times as long.
KERNEL permute(const uint4* records, const i64* order, i64 count, uint4* permuted) {
    i64 part = thread_id();
    if (part < PARTS * count) permuted[part] = records[PARTS * order[part / PARTS] + part % PARTS];
}
