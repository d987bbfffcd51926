// All inline assembly. Turing (sm_75) runs the plain form of each; FORCE_FALLBACK makes newer cards run it too.
#include "runtime/common.cuh"

#if FORCE_FALLBACK
#define GENERATION 750
#else
#define GENERATION __CUDA_ARCH__
#endif

// Two floats as two halves, `low` in the low bits.
DEVICE u32 pack_half(float low, float high) {
    u32 word;
#if GENERATION >= 800
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
#else
    asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
        : "=r"(word) : "f"(low), "f"(high));
#endif
    return word;
}

// The low (0) or the high (1) half of a word.
DEVICE float half_of(u32 word, int i) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((u16)(word >> 16 * i)));
    return value;
}

// Two floats as two bfloat16, rounded to nearest even.
DEVICE u32 pack_bfloat(float low, float high) {
#if GENERATION >= 800
    u32 word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
#else
    auto rounded = [](float x) {
        u32 bits = __float_as_uint(x);
        return x == x ? bits + 0x7fff + (bits >> 16 & 1) : 0x7fff0000u;
    };
    return rounded(low) >> 16 | (rounded(high) & 0xffff0000u);
#endif
}

DEVICE float clamp_to(float x, float ceiling) { return fminf(fmaxf(x, 0), ceiling); }
DEVICE int clamp_to(int x, int ceiling) {
#if GENERATION >= 900
    asm("min.relu.s32 %0, %0, %1;" : "+r"(x) : "r"(ceiling));
    return x;
#else
    return min(max(x, 0), ceiling);
#endif
}

#if GENERATION >= 800
DEVICE int warp_sum(int value) { return __reduce_add_sync(WHOLE_WARP, value); }
#endif

// Within one unit in the last place, in one instruction.
DEVICE float quick_sqrt(float x) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Adds four floats at a 16-byte boundary of global memory.
DEVICE void atomic_add4(float* to, float a, float b, float c, float d) {
#if GENERATION >= 900
    asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" :: "l"(to), "f"(a), "f"(b), "f"(c), "f"(d));
#else
    atomicAdd(to, a), atomicAdd(to + 1, b), atomicAdd(to + 2, c), atomicAdd(to + 3, d);
#endif
}

// The same pointer to global memory, but worked out only once. Left alone, the compiler folds the sum that made it
// into each later address, which then takes three instructions for one.
template <typename T> DEVICE T* settled(T* pointer) {
    asm("" : "+l"(pointer));
    __builtin_assume(__isGlobal(pointer));
    return pointer;
}

// Starts fetching a line into the L2 cache, and holds no register while it comes.
DEVICE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" :: "l"(address)); }

// sum (16 x 8 floats) += a (16 x 8 halves) times b (8 x 8 halves), on the tensor cores. With g = lane / 4 and
// t = lane % 4, a lane holds columns 2t and 2t + 1 of rows g (top, sum[0..1]) and g + 8 (bottom, sum[2..3]) of a and
// sum, and rows 2t and 2t + 1 of column g of b.
DEVICE void multiply_add(float (&sum)[4], u32 top, u32 bottom, u32 b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]) : "r"(top), "r"(bottom), "r"(b));
}

// The same with bfloat16. Turing has no form of it, and must not come here.
DEVICE void multiply_add_bfloat(float (&sum)[4], u32 top, u32 bottom, u32 b) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3]) : "r"(top), "r"(bottom), "r"(b));
#else
    __trap();
#endif
}

// Transposes 8 x 8 halves, of which a lane holds columns 2t and 2t + 1 of row g.
DEVICE u32 transpose(u32 pair) {
    u32 word;
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(word) : "r"(pair));
    return word;
}
