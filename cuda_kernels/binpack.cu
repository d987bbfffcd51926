// Decodes binpack, one thread a chain. data_loader/binpack.py is the CPU twin, and describes the format.
//
// Only decoding a chain tells where the next begins, so a chunk seems to need one thread for all its 400,000 positions.
// But a stem is easy to recognise, and states the length of its chain. So find_stems guesses every stem at once, a sum
// of their lengths places the output, and decode_chains runs them side by side, noting which guess each chain ends at.
// If the first stem of a chunk is a guess, every chain ends at another or at the chunk's end, and every guess is reached
// in that way, then the guesses are exactly the stems. Otherwise the chunk is marked as doubtful, and the guesses that
// were not reached are withdrawn for another try.
//
// `data` ends with 128 bytes of padding, and no chain reads more than 8 bytes past its chunk.
// The speed is set by integer instructions: a few hundred a position.
#include "board.cuh"

constexpr int CELL = 32, STEM = 34;
constexpr int LONGEST_CHAIN = 4096;  // far beyond any game; it keeps a launch to milliseconds
enum { NORMAL, PROMOTION, CASTLING, EN_PASSANT };
enum { EN_PASSANT_PAWN = 12, WHITE_CASTLING_ROOK, BLACK_CASTLING_ROOK, BLACK_KING_TO_MOVE };

// A payload, as offsets into `data`. Chunks are in rising order.
struct Chunk {
    int start, end;
};

// The last chunk that starts at or before `offset`, or else the first.
DEVICE int chunk_at(const Chunk* chunks, int count, int offset) {
    int low = 0;
    for (int high = count; high - low > 1;) {
        int middle = (low + high) / 2;
        if (chunks[middle].start <= offset) low = middle;
        else high = middle;
    }
    return low;
}

template <int BYTES> DEVICE u64 big_endian(const u8* bytes) {
    u64 value = 0;
#pragma unroll
    for (int index = 0; index < BYTES; ++index) value = value << 8 | bytes[index];
    return value;
}

DEVICE int unzigzag(int code) { return code >> 1 ^ -(code & 1); }
DEVICE int nibble(const u8* stem, int index) { return stem[8 + index / 2] >> 4 * (index & 1) & 15; }

DEVICE int legal_en_passant(const Board& board, int turn, int target) {
    u64 pawns = of_type(board, PAWN), victim = bit(target ^ 8);
    if (target >> 3 != (turn ? 2 : 5) || occupied(board) & bit(target) || !(victim & pawns & side(board, turn ^ 1)))
        return 0;
    for (u64 takers = sideways(victim) & pawns & side(board, turn); takers; takers &= takers - 1)
        if (!sliding_checkers(board, turn, (occupied(board) ^ bit(lowest(takers)) ^ victim) | bit(target)))
            return target;
    return 0;
}

DEVICE bool is_playable(const Record& record) {
    int special = record.move >> 14, origin = record.move >> 8 & 63, target = record.move >> 2 & 63;
    int type = type_at(record.board, origin);
    u64 own = side(record.board, record.turn);
    if (!(own & bit(origin))) return false;
    if (special == CASTLING) return type == KING && own & of_type(record.board, ROOK) & bit(target);
    return !(own & bit(target)) && (special == NORMAL || type == PAWN);
}

// Plays the record's move, and says whether the board is still sound.
DEVICE bool play(Record& record) {
    Board& board = record.board;
    int special = record.move >> 14, origin = record.move >> 8 & 63, target = record.move >> 2 & 63;
    int turn = record.turn, type = type_at(board, origin);
    bool resets_clock = type == PAWN || side(board, turn ^ 1) & bit(target);
    put(board, origin, 0, 0);
    if (special == CASTLING) {
        put(board, target, 0, 0);
        put(board, (origin & 56) + (target > origin ? 6 : 2), KING, turn);
        put(board, (origin & 56) + (target > origin ? 5 : 3), ROOK, turn);
    } else {
        if (special == EN_PASSANT) put(board, target ^ 8, 0, 0);
        put(board, target, special == PROMOTION ? KNIGHT + (record.move & 3) : type, turn);
    }
    u64 touched = bit(origin) | bit(target);
    record.castling &= ~((touched & 0xff) | touched >> 56 << 8 | (type == KING ? 0xff << 8 * turn : 0));
    record.clock = resets_clock ? 0 : min(record.clock + 1, 0xffff);
    record.turn ^= 1, record.ply += 1, record.result = -record.result;
    if (!is_sound(board)) return false;
    record.en_passant = type == PAWN && (origin ^ target) == 16 ? legal_en_passant(board, turn ^ 1, target ^ 8) : 0;
    return true;
}

// Says whether the stem is valid. Its en passant square is not yet checked for a legal capture.
DEVICE bool read_stem(const u8* stem, Record& record) {
    record = Record{};
    u64 squares = big_endian<8>(stem);
    bool valid = __popcll(squares) <= 32;
    for (int index = 0; squares && valid; ++index, squares &= squares - 1) {
        int square = lowest(squares), code = nibble(stem, index), type = code / 2 + 1, colour = code & 1;
        if (code == EN_PASSANT_PAWN) {
            valid = !record.en_passant && square >= 24 && square < 40;
            type = PAWN, colour = square >> 5, record.en_passant = square ^ 8;
        } else if (code == BLACK_KING_TO_MOVE) {
            type = KING, record.turn = BLACK;
        } else if (code >= WHITE_CASTLING_ROOK) {
            type = ROOK, colour = code - WHITE_CASTLING_ROOK;
            valid = square >> 3 == 7 * colour;
            record.castling |= 1 << (8 * colour + (square & 7));
        }
        put(record.board, square, type, colour);
    }
    int result_and_ply = big_endian<2>(stem + 28);
    record.move = big_endian<2>(stem + 24), record.score = unzigzag(big_endian<2>(stem + 26));
    record.result = unzigzag(result_and_ply >> 14), record.ply = result_and_ply & 0x3fff;
    record.clock = big_endian<2>(stem + 30);
    return valid && is_sound(record.board) && result_and_ply >> 14 != 3;
}

// The next bits of a chain: enough for any position, which takes 30 at most.
struct Bits {
    u32 window;
    int used;

    __device__ int take(int width) {
        int value = (u64)window << width >> 32;
        window <<= width, used += width;
        return value;
    }
    __device__ int index_into(int options) { return take(options > 1 ? 32 - __clz(options - 1) : 0); }
};

// Says whether both indices were in range.
DEVICE bool read_move(Bits& bits, Record& record) {
    int turn = record.turn;
    u64 pieces = occupied(record.board), own = side(record.board, turn);
    int index = bits.index_into(__popcll(own));
    if (index >= __popcll(own)) return false;
    int origin = nth(own, index), type = type_at(record.board, origin), rank = (origin >> 3) ^ 7 * turn;

    u64 targets = attacks(type, turn, origin, pieces) & ~own, passed = record.en_passant ? bit(record.en_passant) : 0;
    u64 step = forward(bit(origin), turn) & ~pieces, leap = rank == 1 ? forward(step, turn) & ~pieces : 0;
    if (type == PAWN) targets = (targets & (pieces | passed)) | step | leap;
    u64 rooks = type == KING ? (u64)(record.castling >> 8 * turn & 0xff) << 56 * turn : 0;
    bool promotes = type == PAWN && rank == 6;
    int ordinary = __popcll(targets) * (promotes ? 4 : 1), options = ordinary + __popcll(rooks);

    index = bits.index_into(options);
    if (index >= options) return false;
    bool castles = index >= ordinary;
    int target = nth(castles ? rooks : targets, castles ? index - ordinary : promotes ? index >> 2 : index);
    int special = castles ? CASTLING : promotes ? PROMOTION : type == PAWN && passed & bit(target) ? EN_PASSANT : NORMAL;
    record.move = special << 14 | origin << 8 | target << 2 | (promotes ? index & 3 : 0);
    return true;
}

// Says whether the number ended within its 16 bits.
DEVICE bool read_score(Bits& bits, Record& record) {
    int code = 0, group = 16;
    for (int shift = 0; shift < 16 && group >= 16; shift += 4) {
        group = bits.take(5);
        code |= (group & 15) << shift;
    }
    record.score = unzigzag(code) - record.score;
    return group < 16;
}

// A thread owns a cell of 32 bytes, and gives it a bit for each byte at which a stem seems to start.
KERNEL find_stems(const u8* data, const Chunk* chunks, i64 chunk_count, i64 cells, u32* guesses, u8* counts) {
    i64 cell = thread_id();
    if (cell >= cells) return;
    // Two cheap tests first, each in a loop of its own, so that a warp's threads reach the costly one together.
    const u8* bytes = data + cell * CELL;
    u32 suspects = 0;
    for (int place = 0; place < CELL; ++place)
        suspects |= (u32)(bytes[place + 30] == 0 && bytes[place + 32] < LONGEST_CHAIN / 256) << place;
    for (u32 left = suspects; left; left &= left - 1) {
        const u8* stem = bytes + lowest(left);
        int count = __popcll(big_endian<8>(stem)), unused = 0, white_kings = 0;
        for (int index = 0; index < 32; ++index) {
            unused |= index < count ? 0 : nibble(stem, index);
            white_kings += nibble(stem, index) == 2 * (KING - 1);
        }
        if (count > 32 || unused || white_kings != 1) suspects ^= bit(lowest(left));
    }
    for (u32 left = suspects; left; left &= left - 1) {
        int offset = cell * CELL + lowest(left), further = big_endian<2>(data + offset + 32);
        Chunk chunk = chunks[chunk_at(chunks, chunk_count, offset)];
        Record record;
        bool fits = offset >= chunk.start && offset + STEM + (5 * further + 7) / 8 <= chunk.end;
        if (!fits || !read_stem(data + offset, record) || (further && !is_playable(record)))
            suspects ^= bit(lowest(left));
    }
    guesses[cell] = suspects, counts[cell] = __popc(suspects);
}

// The guesses' offsets in rising order, and the positions in each one's chain. `ends` sums the cells' counts.
KERNEL list_stems(const u8* data, i64 cells, const u32* guesses, const i64* ends, int* stems, short* lengths) {
    i64 cell = thread_id();
    if (cell >= cells) return;
    for (u32 left = guesses[cell]; left; left &= left - 1) {
        int offset = cell * CELL + lowest(left), index = ends[cell] - __popc(left);
        stems[index] = offset, lengths[index] = big_endian<2>(data + offset + 32) + 1;
    }
}

// `order` lists the guesses by length, so that the chains of a warp end together. `ends` sums the lengths.
KERNEL decode_chains(const u8* data, const Chunk* chunks, i64 chunk_count, i64 count, const int* stems,
                     const short* lengths, const i64* order, const i64* ends, Record* records, u8* reached,
                     u8* doubtful) {
    if (thread_id() >= count) return;
    int guess = order[thread_id()], length = lengths[guess];
    if (!length) return;
    int offset = stems[guess], chunk = chunk_at(chunks, chunk_count, offset), end = chunks[chunk].end;
    Record* out = records + ends[guess] - length;

    Record record;
    read_stem(data + offset, record);
    record.en_passant = legal_en_passant(record.board, record.turn, record.en_passant);
    *out++ = record;
    int byte = offset + STEM, spent = 0;  // bits of that byte
    bool valid = true;
    while (--length && valid) {
        Bits bits = {(u32)(big_endian<5>(data + byte) << spent >> 8), spent};
        valid = is_playable(record) && play(record) && read_move(bits, record) && read_score(bits, record);
        byte += bits.used / 8, spent = bits.used % 8;
        valid &= byte + (spent > 0) <= end;
        *out++ = record;
    }

    int next = byte + (spent > 0);
    if (valid && next + STEM > end) return;
    while (valid && guess + 1 < count && stems[guess] < next) ++guess;
    if (valid && stems[guess] == next && lengths[guess]) reached[guess] = 1;
    else doubtful[chunk] = 1;
}

// Withdraws the guesses that no chain led to, and doubts their chunks, and those whose first stem was not guessed.
KERNEL audit(const u32* guesses, const Chunk* chunks, i64 chunk_count, i64 count, const int* stems, short* lengths,
             const u8* reached, u8* doubtful) {
    i64 index = thread_id();
    if (index < chunk_count && !(guesses[chunks[index].start / CELL] >> chunks[index].start % CELL & 1))
        doubtful[index] = 1;
    if (index >= count || !lengths[index] || reached[index]) return;
    int chunk = chunk_at(chunks, chunk_count, stems[index]);
    if (stems[index] != chunks[chunk].start) lengths[index] = 0, doubtful[chunk] = 1;
}
