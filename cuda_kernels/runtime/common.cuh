// Names and warp helpers that every kernel uses. No system header is needed anywhere, so users need no toolkit.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define DEVICE static __device__ __forceinline__
#define KERNEL extern "C" __global__ void

constexpr u32 WHOLE_WARP = 0xffffffffu;

DEVICE int lane_id() { return threadIdx.x & 31; }
DEVICE i64 thread_id() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

template <typename T> DEVICE T warp_sum(T value) {
    for (int step = 16; step; step >>= 1) value += __shfl_xor_sync(WHOLE_WARP, value, step);
    return value;
}

// The sum of `value` over this lane and those below it.
DEVICE int warp_scan(int value) {
    for (int step = 1; step < 32; step <<= 1) {
        int below = __shfl_up_sync(WHOLE_WARP, value, step);
        if (lane_id() >= step) value += below;
    }
    return value;
}

// Bits 0 and 16 as two bfloat16.
DEVICE u32 zeros_or_ones(u32 bits) { return (bits & 0x10001) * 0x3f80; }

template <bool WHOLE> struct Number {
    typedef float Type;
};
template <> struct Number<true> {
    typedef int Type;
};

// COUNT neighbouring values that move in as few instructions as their size allows.
template <typename T, int COUNT> struct alignas(COUNT * sizeof(T) < 16 ? COUNT * sizeof(T) : 16) Vector {
    T at[COUNT];
};
