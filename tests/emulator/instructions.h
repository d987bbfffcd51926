// What cuda_kernels/runtime/instructions.cuh says that its assembly does, in plain C++.
#include "runtime/common.cuh"

DEVICE float half_of(u32 word, int i) { return __builtin_bit_cast(_Float16, (u16)(word >> 16 * i)); }

DEVICE u32 pack_half(float low, float high) {
    return __builtin_bit_cast(u16, (_Float16)low) | (u32)__builtin_bit_cast(u16, (_Float16)high) << 16;
}

DEVICE u32 pack_bfloat(float low, float high) {
    auto rounded = [](u32 bits) { return (bits + 0x7fff + (bits >> 16 & 1)) >> 16; };
    return rounded(__float_as_uint(low)) | rounded(__float_as_uint(high)) << 16;
}

template <typename T> DEVICE T clamp_to(T x, T ceiling) { return min(max(x, (T)0), ceiling); }

DEVICE float quick_sqrt(float x) { return sqrtf(x); }

DEVICE void atomic_add4(float* to, float a, float b, float c, float d) {
    float4& four = *(float4*)to;
    four = {four.x + a, four.y + b, four.z + c, four.w + d};
}

template <typename T> DEVICE T* settled(T* pointer) { return pointer; }

DEVICE void prefetch(const void*) {}

DEVICE void multiply_add(float (&sum)[4], u32 top, u32 bottom, u32 b, float (*value)(u32, int) = half_of) {
    auto lanes = emulator::exchange(Vector<u32, 4>{top, bottom, b});
    for (int i = 0; i < 4; ++i) {
        int row = lane_id() / 4, column = lane_id() % 4 * 2 + i % 2;
        for (int k = 0; k < 8; ++k)
            sum[i] += value(lanes[4 * row + k / 2].at[i / 2], k % 2) * value(lanes[4 * column + k / 2].at[2], k % 2);
    }
}

DEVICE void multiply_add_bfloat(float (&sum)[4], u32 top, u32 bottom, u32 b) {
    multiply_add(sum, top, bottom, b, [](u32 word, int i) { return __uint_as_float(word >> 16 * i << 16); });
}

DEVICE u32 transpose(u32 pair) {
    auto lanes = emulator::exchange(pair);
    int column = lane_id() / 4, row = lane_id() % 4 * 2;
    auto at = [&](int row) { return lanes[4 * row + column / 2] >> 16 * (column % 2) & 0xffff; };
    return at(row) | at(row + 1) << 16;
}
