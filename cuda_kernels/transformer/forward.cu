// The feature transformer's forward pass for one perspective: each position's sum of its features' table rows.
//
// Macros:
//     VECTORS, VECTOR  a row is VECTORS vectors of VECTOR 32-bit words
//     PACKED, HALVES   a word holds two int16 columns, or two float16 ones; with neither it is a float
//     BYTE_ROWS        so many of a packed table's first rows hold a byte a column
//     THREADS, LANES   threads in a block, and side by side on one position
//     SPANS, DEPTH     the vectors that a lane takes of each row, and the rows whose loads are in flight at once
//     and those of runtime/instructions.cuh
// Tensors:
//     table   Words (rows, VECTORS)
//     lists   int   (positions, slots)
//     counts  int   (positions)
//     order   int   (positions)           the position at each place; null if they stand as they are
//     sums    Words (positions, VECTORS)
// It equals:
//     for place, position in enumerate(order):
//         sums[place] = 0
//         for row in lists[position][:counts[position]]:
//             if 0 <= row < rows: sums[place] += table[row]
//
// blockIdx.y picks the slice of the row, so the blocks that run together share a slice of the table in cache. The rate
// at which the caches deliver rows sets the speed, so long as the loops spend few instructions on anything else.
//
// A packed word is the number high * 65536 + low, so one 32-bit addition sums two int16 columns exactly. The sums are
// stored as plain int16. Halves are summed as floats, and stored as halves.
//
// A byte row fills only the first half of its space, which halves its traffic. One of its words is columns 0, 2, 1 and
// 3, each plus 128, so that its even and its odd bytes are two packed words.
#include "runtime/instructions.cuh"

#if PACKED
typedef u32 Word, Sum;
DEVICE Word plain(Sum sum) { return sum + ((sum & 0x8000) << 1); }  // gives back what a negative low half borrowed
#elif HALVES
typedef u32 Word;
struct Sum {
    float low, high;
    __device__ void operator+=(Word word) { low += half_of(word, 0), high += half_of(word, 1); }
};
DEVICE Word plain(Sum sum) { return pack_half(sum.low, sum.high); }
#else
typedef float Word, Sum;
DEVICE Word plain(Sum sum) { return sum; }
#endif
typedef Vector<Word, VECTOR> Words;
typedef Vector<u32, DEPTH> Features;
typedef Sum Sums[SPANS][VECTOR];

// Walks a list DEPTH entries at a time, and loads each group ahead of its use.
struct Cursor {
    const Features* at;
    int left;
    Features next;

    __device__ Cursor(const int* list, int count) : at(settled((const Features*)list)), left(count) {
        if (left > 0) next = *at;
    }
    __device__ Features take() {
        Features taken = next;
        ++at, left -= DEPTH;
        if (left > 0) next = *at;
        return taken;
    }
};

// Calls add(span, loaded) with this lane's vectors of the rows from `first` to `end`, and with zeros for other entries.
// With ALL, there are no others. `column` is the lane's first vector of row 0.
template <bool ALL, typename Loaded, typename Add>
DEVICE void each_row(const Loaded* column, const Features& features, u32 first, u32 end, Add add) {
    Loaded loaded[DEPTH][SPANS] = {};
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) {
        auto row = (const Loaded*)((const Words*)column + (u64)features.at[i] * VECTORS);
#pragma unroll
        for (int span = 0; span < SPANS; ++span)
            if (ALL || features.at[i] - first < end - first) loaded[i][span] = row[span * LANES];
    }
#pragma unroll
    for (int i = 0; i < DEPTH * SPANS; ++i) add(i % SPANS, loaded[i / SPANS][i % SPANS]);
}

template <bool ALL> DEVICE void add_word_rows(const Words* column, const Features& features, u32 rows, Sums& sums) {
    each_row<ALL>(column, features, BYTE_ROWS, rows, [&](int span, const Words& loaded) {
#pragma unroll
        for (int word = 0; word < VECTOR; ++word) sums[span][word] += loaded.at[word];
    });
}

// Adds the byte rows, which lead the list, and any others in the last of their groups.
DEVICE void add_byte_rows(const Words* table, int column, u32 rows, Cursor& cursor, Sums& sums) {
#if BYTE_ROWS
    typedef Vector<u32, VECTOR / 2> Bytes;
    const Bytes* bytes = settled((const Bytes*)table + column);
    auto add = [&](int span, const Bytes& loaded) {
#pragma unroll
        for (int word = 0; word < VECTOR / 2; ++word) {
            sums[span][2 * word] += loaded.at[word];
            sums[span][2 * word + 1] += __byte_perm(loaded.at[word], 0, 0x4341);
        }
    };
    int count = cursor.left;
#pragma unroll 1
    while (cursor.left > 0 && cursor.next.at[DEPTH - 1] < BYTE_ROWS)
        each_row<true>(bytes, cursor.take(), 0, BYTE_ROWS, add);
    int added = count - cursor.left;
    bool has_more = cursor.left > 0;
    Features mixed = cursor.take();
    if (has_more) {
        each_row<false>(bytes, mixed, 0, BYTE_ROWS, add);
#pragma unroll
        for (int i = 0; i < DEPTH; ++i) added += mixed.at[i] < BYTE_ROWS;
    }
    // Whole words were added in place of the even bytes, so the odd ones are taken out again.
#pragma unroll
    for (int i = 0; i < SPANS * VECTOR; i += 2) {
        Sum &even = sums[i / VECTOR][i % VECTOR], &odd = sums[i / VECTOR][i % VECTOR + 1];
        even -= (odd << 8) + added * 0x800080u, odd -= added * 0x800080u;
    }
    if (has_more) add_word_rows<false>(settled(table + column), mixed, rows, sums);
#endif
}

// Lists are padded to a multiple of 8 with entries outside the table. No such entry may come before a byte row.
KERNEL __launch_bounds__(THREADS)
transformer_forward(const Words* __restrict__ table, i64 rows, const int* __restrict__ lists,
                    const int* __restrict__ counts, const int* __restrict__ order, i64 positions, i64 slots,
                    Words* __restrict__ sums) {
    u32 place = blockIdx.x * (THREADS / LANES) + threadIdx.x / LANES;
    int column = blockIdx.y * (SPANS * LANES) + threadIdx.x % LANES;
    if (place >= (u32)positions || column >= VECTORS) return;
    u32 position = order ? order[place] : place;
    Cursor cursor(lists + (u64)position * (u32)slots, counts[position]);

    Sums mine = {};
    add_byte_rows(table, column, rows, cursor, mine);
    table = settled(table + column);
#pragma unroll 1
    while (cursor.left > 0) {
        Features features = cursor.take();
        u32 last = 0;
#pragma unroll
        for (int i = 0; i < DEPTH; ++i) last = max(last, features.at[i]);
        if (last < (u32)rows) add_word_rows<true>(table, features, rows, mine);
        else add_word_rows<false>(table, features, rows, mine);
    }
#pragma unroll
    for (int span = 0; span < SPANS; ++span) {
        Words words;
#pragma unroll
        for (int word = 0; word < VECTOR; ++word) words.at[word] = plain(mine[span][word]);
        sums[(u64)place * VECTORS + column + span * LANES] = words;
    }
}
