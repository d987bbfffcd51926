// Loads and stores eight neighbouring columns, which is one instruction if the width allows.
//
// Macros: those of activation.cuh and runtime/gradient.cuh.
#include "head/activation.cuh"
#include "runtime/gradient.cuh"

constexpr bool ALIGNED = COLUMNS % 8 == 0;

// Eight values of 16 bits, as the words that hold them. Those past `count` are 0.
struct Eight {
    Vector<u32, 4> words{};
    __device__ void load(const u16* from, int count) {
        if (ALIGNED && count > 0) words = *(const Vector<u32, 4>*)from;
#pragma unroll
        for (int i = 0; i < 8; ++i)
            if (!ALIGNED && i < count) words.at[i / 2] |= (u32)from[i] << 16 * (i & 1);
    }
    __device__ Value operator[](int i) const { return accumulator_of(words.at[i / 2], i & 1); }
};

// As bfloat16.
DEVICE void store_eight(u16* to, const float (&values)[8], int count) {
    Vector<u32, 4> words;
#pragma unroll
    for (int i = 0; i < 4; ++i) words.at[i] = pack_bfloat(values[2 * i], values[2 * i + 1]);
    if (ALIGNED && count > 0) *(Vector<u32, 4>*)to = words;
#pragma unroll
    for (int i = 0; i < 8; ++i)
        if (!ALIGNED && i < count) to[i] = words.at[i / 2] >> 16 * (i & 1);
}

// Adds value(i) to column i of the gradient buffer.
template <typename Give> DEVICE void add_eight(Total* to, Give value, int count) {
    Total values[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = to_total(value(i));
    if (ALIGNED && count > 0) add_totals(to, values);
#pragma unroll
    for (int i = 0; i < 8; ++i)
        if (!ALIGNED && i < count) add_total(to + i, values[i]);
}
