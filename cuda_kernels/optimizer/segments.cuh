// How the optimizer walks its flat arrays. Segments cut them into tensors, and each block takes a part of one.
#include "runtime/common.cuh"

struct Segment {
    i64 first_block, start, size, columns;
    i64 partner;      // where a weight's factor starts, or a factor's weight; else -1
    i64 first_row;    // where its rows, or a factor's weight's, start among the transformer's; else -1
    const int* rows;  // a weight's factor rows; for a factor, its weight's rows in the order of their factor rows
    const int* runs;  // for a factor, where each of its rows' runs starts in `rows`
    void* copy;
    float* past;      // of the factor of rows that may wait: its largest size ever, and its last HISTORY values
    i64 past_size;    // the values of that factor
    short format, rounded;  // of the copy
    float scale;            // of the copy; for a factor, 1 / the number of runs that each of its weight's rows is in
    float low, high, lr_multiple, decay;
};

constexpr int THREADS = BLOCK / 4;

// Each value passes once, so it need not displace the copy in the cache.
DEVICE void load(Vector<float, 1>& to, const float* from) { to.at[0] = __ldcs(from); }
DEVICE void store(float* to, const Vector<float, 1>& from) { __stcs(to, from.at[0]); }
DEVICE void load(Vector<float, 4>& to, const float* from) {
    float4 x = __ldcs((const float4*)from);
    to = {x.x, x.y, x.z, x.w};
}
DEVICE void store(float* to, const Vector<float, 4>& from) {
    __stcs((float4*)to, make_float4(from.at[0], from.at[1], from.at[2], from.at[3]));
}

// 64-bit division is slow, and only the largest tables need it.
DEVICE i64 row_of(const Segment& segment, i64 index) {
    return segment.size >> 32 ? index / segment.columns : (u32)index / (u32)segment.columns;
}

// The segment of which `block` takes a part. A whole warp must ask.
DEVICE const Segment& segment_of(const Segment* segments, i64 count, int block) {
    int reached = 0;
#pragma unroll 1
    for (int i = lane_id(); i - lane_id() < count; i += 32)
        reached += __popc(__ballot_sync(WHOLE_WARP, i < count && segments[i].first_block <= block));
    return segments[reached - 1];
}

DEVICE bool is_aligned(const Segment& segment) {
    return (segment.start | segment.columns | max(segment.partner, 0ll)) % 4 == 0;
}

// Calls visit(segment, index, values) over this block's BLOCK values, with as wide a Vector as the alignment allows.
template <typename Visit> DEVICE void each_vector(const Segment* segments, i64 count, Visit visit) {
    const Segment& segment = segment_of(segments, count, blockIdx.x);
    i64 begin = (blockIdx.x - segment.first_block) * BLOCK, end = min(begin + BLOCK, segment.size);
    if (is_aligned(segment)) {
        if (begin + 4 * threadIdx.x < end) visit(segment, begin + 4 * threadIdx.x, Vector<float, 4>{});
    } else {
        for (i64 index = begin + threadIdx.x; index < end; index += THREADS) visit(segment, index, Vector<float, 1>{});
    }
}
