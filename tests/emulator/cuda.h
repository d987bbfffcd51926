// The keywords, types and functions that CUDA gives a kernel, as far as ours use them.
#include <math.h>

#include <type_traits>
#include <utility>

#include "threads.h"

#define __device__
#define __global__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static

template <typename T> struct alignas(2 * sizeof(T)) Two {
    T x, y;
};
template <typename T> struct alignas(16) Four {
    T x, y, z, w;
};
#define VECTOR_TYPES(name, T)                                   \
    typedef Two<T> name##2;                                     \
    typedef Four<T> name##4;                                    \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTOR_TYPES(int, int)
VECTOR_TYPES(uint, unsigned)
VECTOR_TYPES(float, float)

template <typename A, typename B> constexpr std::common_type_t<A, B> min(A a, B b) { return b < a ? b : a; }
template <typename A, typename B> constexpr std::common_type_t<A, B> max(A a, B b) { return a < b ? b : a; }

// Bits

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int i = 0; i < 64; ++i) reversed |= (x >> i & 1) << (63 - i);
    return reversed;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) << (shift & 31) >> 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned word = 0;
    for (int i = 0; i < 4; ++i) word |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return word;
}

// Floats

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fmul_rz(float a, float b) { return fabs(a * b) > fabs((double)a * b) ? nextafterf(a * b, 0) : a * b; }
inline float __fmul_ru(float a, float b) { return a * b < (double)a * b ? nextafterf(a * b, INFINITY) : a * b; }
inline long long __float2ll_rn(float x) { return llrintf(x); }
inline int __float2int_rn(float x) { return x == x ? (int)rint(fmin(fmax(x, -0x1p31), 0x1p31 - 1)) : 0; }

// Memory

template <typename T> T __ldg(const T* from) { return *from; }
template <typename T> T __ldcs(const T* from) { return *from; }
template <typename T> void __stcs(T* to, T value) { *to = value; }
template <typename T> void __stwb(T* to, T value) { *to = value; }
template <typename T, typename U> T atomicAdd(T* to, U value) { return std::exchange(*to, *to + value); }
template <typename T, typename U> T atomicAnd(T* to, U value) { return std::exchange(*to, *to & value); }
template <typename T> T atomicMax(T* to, T value) { return std::exchange(*to, max(*to, value)); }
template <typename T, typename U> T atomicOr(T* to, U value) { return std::exchange(*to, *to | value); }

// Barriers and exchanges. Each takes all the running lanes of a warp, whatever its mask.

inline void __syncthreads() { emulator::wait_at(emulator::block); }
inline void __syncwarp() { emulator::exchange(0); }
template <typename T> T __shfl_sync(unsigned, T value, int lane) { return emulator::exchange(value)[lane]; }
template <typename T> T __shfl_xor_sync(unsigned mask, T value, int bits) {
    return __shfl_sync(mask, value, threadIdx.x ^ bits);
}
template <typename T> T __shfl_up_sync(unsigned mask, T value, unsigned step) {
    return __shfl_sync(mask, value, threadIdx.x % 32 < step ? threadIdx.x : threadIdx.x - step);
}
template <typename T> unsigned lanes_that_gave(T value, T wanted) {
    auto lanes = emulator::exchange(value);
    unsigned mask = 0;
    for (int lane = 0; lane < 32; ++lane) mask |= (unsigned)(lanes[lane] == wanted) << lane;
    return mask & lanes.present;
}
template <typename T> unsigned __match_any_sync(unsigned, T value) { return lanes_that_gave(value, value); }
inline unsigned __ballot_sync(unsigned, bool vote) { return lanes_that_gave(vote, true); }
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }
