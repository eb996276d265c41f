// What NVRTC provides without any header. It uses no standard header, since those would double the time of a build.
#pragma once
#include "emulator_abi.h"
#include "emulator_math.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// To a host compiler, this would promise that no other fiber writes to the array during a barrier.
#define __restrict__
// All fibers of a launch are on one thread. This gathers shared memory in one segment, which the scheduler poisons.
#define __shared__ thread_local

using size_t = decltype(sizeof 0);
using ptrdiff_t = __PTRDIFF_TYPE__;
constexpr int warpSize = 32;

namespace emulator {

static State state;

template <class To, class From> inline To bits(From from) {
    To to{};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

inline Word shuffle(Collective kind, unsigned mask, Word value, unsigned operand, int width, int line) {
    if (width < 1 || width > 32 || (width & (width - 1))) state.fault("a shuffle has an invalid width", line);
    int lane = state.lane, first = lane & -width, last = first + width - 1, amount = operand & 31, source;
    if (kind == Collective::shuffle) source = first + (amount & (width - 1));
    else if (kind == Collective::shuffle_up) source = lane - amount < first ? lane : lane - amount;
    else if (kind == Collective::shuffle_down) source = lane + amount > last ? lane : lane + amount;
    else source = (lane ^ amount) > last ? lane : lane ^ amount;
    return state.collective(kind, mask, value, source, line);
}

template <class T> constexpr char letter = '?';
template <class T> constexpr char letter<T*> = 'p';
template <> constexpr char letter<long long> = 'q';
template <> constexpr char letter<unsigned long long> = 'q';
template <> constexpr char letter<double> = 'd';

template <class T, T... i> struct Positions {};
#if defined(__clang__)
template <int count> using Below = __make_integer_seq<Positions, int, count>;
#else
template <int count> using Below = Positions<int, __integer_pack(count)...>;
#endif

// Calls a kernel with its arguments taken from an array of words.
template <auto kernel> struct Trampoline;
template <class... Parameters, void (*kernel)(Parameters...)> struct Trampoline<kernel> {
    static constexpr char signature[] = {letter<Parameters>..., 0};
    template <int... i> static void call(const Word* words, Positions<int, i...>) {
        kernel(bits<Parameters>(words[i])...);
    }
    static void run(const Word* words) { call(words, Below<sizeof...(Parameters)>()); }
};

}  // namespace emulator

#define EMULATOR_EXPORT(name)                                                                      \
    extern "C" __attribute__((visibility("default"))) const emulator::Kernel emulated_##name = {  \
        emulator::Trampoline<&::name>::signature, emulator::Trampoline<&::name>::run, &emulator::state};

static const uint3 &threadIdx = emulator::state.thread, &blockIdx = emulator::state.block;
static const uint3 &blockDim = emulator::state.block_shape, &gridDim = emulator::state.grid_shape;

#define EMULATOR_LINE int line = __builtin_LINE()

inline void __syncthreads(EMULATOR_LINE) { emulator::state.barrier(line, false); }
inline int __syncthreads_count(int vote, EMULATOR_LINE) { return emulator::state.barrier(line, vote); }
inline int __syncthreads_or(int vote, EMULATOR_LINE) { return emulator::state.barrier(line, vote) != 0; }
inline int __syncthreads_and(int vote, EMULATOR_LINE) { return emulator::state.barrier(line, !vote) == 0; }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap(EMULATOR_LINE) { emulator::state.fault("it called __trap", line); }

inline void __syncwarp(unsigned mask = ~0u, EMULATOR_LINE) {
    emulator::state.collective(emulator::Collective::syncwarp, mask, 0, 0, line);
}
inline unsigned __ballot_sync(unsigned mask, int vote, EMULATOR_LINE) {
    return emulator::state.collective(emulator::Collective::ballot, mask, vote != 0, 0, line);
}
inline int __any_sync(unsigned mask, int vote, EMULATOR_LINE) {
    return emulator::state.collective(emulator::Collective::any, mask, vote != 0, 0, line) != 0;
}
inline int __all_sync(unsigned mask, int vote, EMULATOR_LINE) {
    return emulator::state.collective(emulator::Collective::all, mask, vote == 0, 0, line) == 0;
}

// Overloads and not templates, so that a type which CUDA lacks is promoted or refused just as it is there.
#define EMULATOR_SHUFFLE(T, name, kind)                                                                \
    inline T name(unsigned mask, T value, unsigned operand, int width = 32, EMULATOR_LINE) {           \
        using namespace emulator;                                                                      \
        return bits<T>(shuffle(Collective::kind, mask, bits<Word>(value), operand, width, line));      \
    }
#define EMULATOR_SHUFFLES(T)                            \
    EMULATOR_SHUFFLE(T, __shfl_sync, shuffle)           \
    EMULATOR_SHUFFLE(T, __shfl_up_sync, shuffle_up)     \
    EMULATOR_SHUFFLE(T, __shfl_down_sync, shuffle_down) \
    EMULATOR_SHUFFLE(T, __shfl_xor_sync, shuffle_xor)
EMULATOR_SHUFFLES(int) EMULATOR_SHUFFLES(unsigned) EMULATOR_SHUFFLES(long) EMULATOR_SHUFFLES(unsigned long)
EMULATOR_SHUFFLES(long long) EMULATOR_SHUFFLES(unsigned long long) EMULATOR_SHUFFLES(float) EMULATOR_SHUFFLES(double)

#define EMULATOR_ATOMIC(T, name, result, ...)                                                          \
    inline T name(T* address, ##__VA_ARGS__, T value, EMULATOR_LINE) {                                 \
        if ((size_t)address % sizeof(T)) emulator::state.fault("an atomic is misaligned", line);       \
        T old = *address;                                                                              \
        *address = result;                                                                             \
        return old;                                                                                    \
    }
#define EMULATOR_EXTREMA(T)                                  \
    EMULATOR_ATOMIC(T, atomicMax, old < value ? value : old) \
    EMULATOR_ATOMIC(T, atomicMin, value < old ? value : old)
#define EMULATOR_BITWISE(T)                    \
    EMULATOR_ATOMIC(T, atomicAnd, old & value) \
    EMULATOR_ATOMIC(T, atomicOr, old | value)  \
    EMULATOR_ATOMIC(T, atomicXor, old ^ value)
#define EMULATOR_CAS(T) EMULATOR_ATOMIC(T, atomicCAS, old == expected ? value : old, T expected)
#define EMULATOR_ATOMICS(T)                    \
    EMULATOR_ATOMIC(T, atomicAdd, old + value) \
    EMULATOR_ATOMIC(T, atomicExch, value) EMULATOR_EXTREMA(T) EMULATOR_BITWISE(T) EMULATOR_CAS(T)
EMULATOR_ATOMICS(int) EMULATOR_ATOMICS(unsigned) EMULATOR_ATOMICS(unsigned long long)
EMULATOR_EXTREMA(long long) EMULATOR_BITWISE(long long) EMULATOR_CAS(unsigned short)
EMULATOR_ATOMIC(int, atomicSub, old - value) EMULATOR_ATOMIC(unsigned, atomicSub, old - value)
EMULATOR_ATOMIC(float, atomicAdd, old + value) EMULATOR_ATOMIC(float, atomicExch, value)
EMULATOR_ATOMIC(double, atomicAdd, old + value)

template <class T> inline T __ldg(const T* address) { return *address; }

inline long long __double_as_longlong(double x) { return emulator::bits<long long>(x); }
inline double __longlong_as_double(long long x) { return emulator::bits<double>(x); }
inline int __float_as_int(float x) { return emulator::bits<int>(x); }
inline float __int_as_float(int x) { return emulator::bits<float>(x); }
inline unsigned __float_as_uint(float x) { return emulator::bits<unsigned>(x); }
inline float __uint_as_float(unsigned x) { return emulator::bits<float>(x); }
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) {
    return emulator::bits<double>(emulator::Word(high) << 32 | unsigned(low));
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned __umulhi(unsigned a, unsigned b) { return emulator::Word(a) * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return __int128(a) * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned __int128)a * b >> 64;
}

extern "C" void* memcpy(void*, const void*, size_t) noexcept;
extern "C" void* memset(void*, int, size_t) noexcept;
