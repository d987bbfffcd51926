// Groups one perspective's entries (row, place) by row, for the backward pass. It is a counting sort that depends on
// the data alone, and so runs beside other work. The commonest rows may be left out: see hot_rows.py.
//
// Macros:
//     MAX_HOT  the most that `hot` may be
//     and those of runtime/instructions.cuh
// Tensors:
//     lists        int      (positions, slots)
//     counts       int      (positions)
//     order        int      (positions)              the position at each place; null if they stand as they are
//     hot_columns  short    (sections, rows)         a hot row's column in `one_hot`, else -1; null if none is hot
//     cursors      int      (rows + 1)               zero at the start; the last ends as the number of entries
//     cold         u8       (slots / 32, positions, 8) a bit for each entry that goes into a group
//     one_hot      bfloat16 (positions, hot)         where `hot` is a multiple of 32
//     hot_bits     u32      (positions, hot / 32)    the same, as bits
//     entries      int2     (positions * slots + 8)
//     touched      bool     (rows)
// The three kernels together equal:
//     one_hot[:] = 0
//     for place, position in enumerate(order):
//         for row in lists[position][:counts[position]] with 0 <= row < rows:
//             column = hot_columns[place / section_size][row]
//             if column >= 0: one_hot[place][column] = 1
//             else: groups[row].append((row, place))
//     entries = the groups end to end
//     touched = whether each row has a group, or is hot in any section
//
// The order of the groups, and the order within one, are whatever the atomics make them.
#include "runtime/instructions.cuh"

// Eight lanes walk the list at one place, 32 slots at a time. Calls visit(entries, cold, left), where this lane's
// are entries[8 * i] for each i below 4 with 8 * i < left, and `cold` has a bit for each of those.
template <typename Visit>
DEVICE void each_stretch(const int* lists, const int* counts, const int* order, i64 positions, i64 slots, u8* cold,
                         int place, Visit visit) {
    int lane = threadIdx.x % 8;
    if (place >= positions) return;
    int position = order ? __ldg(order + place) : place, count = __ldg(counts + position);
    lists += position * slots, cold += 8 * (i64)place + lane;
    for (int slot = lane; slot < count; slot += 32, cold += 8 * positions) visit(lists + slot, *cold, count - slot);
}

// Also writes `hot_bits`, of which a warp gathers four rows. No list may hold a hot row twice.
KERNEL __launch_bounds__(256)
count_entries(const int* lists, const int* counts, const int* order, i64 positions, i64 slots, i64 rows,
              const short* hot_columns, i64 section_size, int* cursors, u8* cold, i64 hot, u32* hot_bits) {
    __shared__ u32 of_warps[8][4 * MAX_HOT / 32];
    u32* bits = of_warps[threadIdx.x / 32];
    for (int i = lane_id(); i < 4 * hot / 32; i += 32) bits[i] = 0;
    __syncwarp();
    u32 place = thread_id() / 8;
    if (hot_columns) hot_columns = settled(hot_columns + place / (u32)section_size * rows);
    each_stretch(lists, counts, order, positions, slots, cold, place, [&](const int* entries, u8& is_cold, int left) {
        u32 listed[4], found = 0;
        int columns[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) listed[i] = 8 * i < left ? __ldg(entries + 8 * i) : -1;
#pragma unroll
        for (int i = 0; i < 4; ++i) columns[i] = hot_columns && listed[i] < (u32)rows ? hot_columns[listed[i]] : -1;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            u32 at = lane_id() / 8 * (u32)hot + columns[i];
            if (columns[i] >= 0) atomicOr(bits + at / 32, 1u << at % 32);
            else if (listed[i] < (u32)rows) atomicAdd(cursors + listed[i], 1), found |= 1 << i;
        }
        is_cold = found;
    });
    __syncwarp();
    i64 first = thread_id() / 32 * 4;
    for (int i = lane_id(), words = min(positions - first, 4ll) * hot / 32; i < words; i += 32)
        hot_bits[first * hot / 32 + i] = bits[i];
}

// Turns each row's count into the start of its group.
KERNEL reserve_entries(i64 rows, const short* __restrict__ hot_columns, i64 sections, int* cursors, bool* touched) {
    i64 row = thread_id();
    int count = row < rows ? cursors[row] : 0, through = warp_scan(count), start = 0;
    if (lane_id() == 31 && through) start = atomicAdd(cursors + rows, through);
    start = __shfl_sync(WHOLE_WARP, start, 31);
    if (row >= rows) return;
    cursors[row] = start + through - count;
    bool hot = false;
    for (int section = 0; section < sections; ++section) hot |= hot_columns[section * rows + row] >= 0;
    touched[row] = count || hot;
}

// A warp writes up to four rows of `one_hot`, from `first` on.
DEVICE void spread_bits(const u8* __restrict__ hot_bits, i64 first, i64 positions, i64 hot, uint4* one_hot) {
#pragma unroll 4
    for (int i = lane_id(), bytes = min(positions - first, 4ll) * hot / 8; i < bytes; i += 32) {
        u32 bits = hot_bits[first * hot / 8 + i] * 0x8001;  // the two bits of each word now stand 16 apart
        auto word = [&](int i) { return zeros_or_ones(bits >> 2 * i); };
        __stcs(one_hot + first * hot / 8 + i, make_uint4(word(0), word(1), word(2), word(3)));
    }
}

// Any number of blocks will do. Eight entries of row -1 follow the last, so that readers can take several at a time.
KERNEL place_entries(const int* lists, const int* counts, const int* order, i64 positions, i64 slots, i64 rows,
                     int* cursors, u8* cold, int2* entries, i64 hot, const u8* hot_bits, uint4* one_hot) {
    if (thread_id() < 8) entries[cursors[rows] + thread_id()] = make_int2(-1, 0);
#pragma unroll 1
    for (int first = thread_id() / 32 * 4; first < positions; first += gridDim.x * blockDim.x / 8) {
        int place = first + lane_id() / 8;
        each_stretch(lists, counts, order, positions, slots, cold, place, [&](const int* listed, u8 is_cold, int left) {
            int row[4], at[4];
#pragma unroll
            for (int i = 0; i < 4; ++i) row[i] = 8 * i < left ? __ldg(listed + 8 * i) : -1;
#pragma unroll
            for (int i = 0; i < 4; ++i) at[i] = is_cold >> i & 1 ? atomicAdd(cursors + row[i], 1) : -1;
#pragma unroll
            for (int i = 0; i < 4; ++i)
                if (at[i] >= 0) entries[at[i]] = make_int2(row[i], place);
        });
        spread_bits(hot_bits, first, positions, hot, one_hot);
    }
}
