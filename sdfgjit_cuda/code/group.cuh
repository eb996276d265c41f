// A group of threads that run one body together: one thread, part of a warp, a warp, or a block.

namespace sj {

typedef unsigned long long word;

// For numbers that are not negative. `reciprocal` is (2^64 - 1) / divisor, so the estimate is short by at most one.
__device__ inline long long quotient(long long dividend, long long divisor, long long reciprocal) {
    long long estimate = (long long)__umul64hi((word)dividend, (word)reciprocal);
    return estimate + (dividend - estimate * divisor >= divisor);
}

// The unrolled trips need no division, and let the loads of several be in flight.
template <int Unroll, class Body> __device__ inline void spread(long long i, long long stop, long long step, Body body) {
    for (; i + (Unroll - 1) * step < stop; i += Unroll * step) {
#pragma unroll
        for (int k = 0; k < Unroll; ++k) body(i + k * step);
    }
#pragma unroll 1
    for (; i < stop; i += step) body(i);
}

template <class T, class Shuffle> __device__ inline T shuffled(T value, Shuffle shuffle) {
    constexpr int count = (sizeof(T) + 3) / 4;
    unsigned parts[count] = {};
    memcpy(parts, &value, sizeof(T));
#pragma unroll
    for (int k = 0; k < count; ++k) parts[k] = shuffle(parts[k]);
    memcpy(&value, parts, sizeof(T));
    return value;
}

struct thread_group {
    static constexpr long long lane = 0, lanes = 1;
    long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x;

    __device__ void barrier() const {}
    __device__ bool any(bool vote) const { return vote; }
    template <class T, class Operation> __device__ T combine(T value, Operation) const { return value; }
};

// A block is one group if that has more than a warp. Otherwise each of its rows is.
struct lane_group {
    long long lane = threadIdx.x, lanes = blockDim.x;
    long long index = (long long)blockIdx.x * blockDim.y + threadIdx.y;

    __device__ bool is_block() const { return blockDim.x > 32; }
    __device__ int width() const { return is_block() ? 32 : blockDim.x; }
    __device__ unsigned mask() const { return (~0u >> (32 - width())) << (threadIdx.y * blockDim.x & 31); }

    __device__ void barrier() const {
        if (is_block()) __syncthreads();
        else __syncwarp(mask());
    }

    __device__ bool any(bool vote) const { return is_block() ? __syncthreads_or(vote) : __any_sync(mask(), vote); }

    // Every lane gets the very same bits, so that all go on to take the same branches.
    template <class T, class Operation> __device__ T combine(T value, Operation operation) const {
        const unsigned members = mask();
        const int size = width();
        for (int distance = size / 2; distance; distance /= 2) {
            auto down = [=](unsigned part) { return __shfl_down_sync(members, part, distance, size); };
            value = operation(value, shuffled(value, down));
        }
        if (!is_block()) return shuffled(value, [=](unsigned part) { return __shfl_sync(members, part, 0, size); });
        __shared__ T of_warps[32];
        if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
        __syncthreads();
        value = of_warps[0];
        for (unsigned warp = 1; warp < blockDim.x / 32; ++warp) value = operation(value, of_warps[warp]);
        __syncthreads();
        return value;
    }

    // Gives the carry combined with the values of the earlier lanes, and combines those of all lanes into it.
    template <class T, class Operation> __device__ T scan(T& carry, T value, Operation operation) const {
        const unsigned members = mask();
        const int size = width(), place = threadIdx.x % 32;
        auto earlier = [=](T own, int distance) {
            return shuffled(own, [=](unsigned part) { return __shfl_up_sync(members, part, distance, size); });
        };
        for (int distance = 1; distance < size; distance *= 2) {
            const T before = earlier(value, distance);
            if (place >= distance) value = operation(before, value);
        }
        const T in_warp = earlier(value, 1);
        T start = carry;
        if (is_block()) {
            __shared__ T of_warps[32];
            if (place == 31) of_warps[threadIdx.x / 32] = value;
            __syncthreads();
            for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) {
                if (warp == threadIdx.x / 32) start = carry;
                carry = operation(carry, of_warps[warp]);
            }
            __syncthreads();
        } else {
            auto last = [=](unsigned part) { return __shfl_sync(members, part, size - 1, size); };
            carry = operation(carry, shuffled(value, last));
        }
        return place ? operation(start, in_warp) : start;
    }
};

// A call's state starts with a word for its first failure: the launch's number, and in the low half 1 + the site.
// That launch runs to its end, since the iterations before the failed one have to. The later ones do nothing.
__device__ inline bool has_failed_earlier(char* state, word launch) {
    volatile word* status = (volatile word*)state;
    const word seen = *status;
    if (!seen || seen >> 32 == launch) return false;
    if (seen >> 32) *status = (unsigned)seen;  // A graph's next replay has the same numbers.
    return true;
}

// The values follow, two words each.
template <class... Values> __device__ inline void fail(char* state, word launch, word site, Values... values) {
    if (atomicCAS((word*)state, 0ULL, launch << 32 | (site + 1)) != 0) return;
    int position = 0;
    ((*(Values*)(state + 16 * ++position) = values), ...);
}

// An operand of native code. Strides count elements.
template <class T, int Rank> struct view {
    T* data;
    long long shape[Rank ? Rank : 1], strides[Rank ? Rank : 1];

    template <class... Indices> __device__ T& operator()(Indices... indices) const {
        static_assert(sizeof...(Indices) == Rank, "an operand takes one index for each of its axes");
        long long offset = 0;
        int axis = 0;
        ((offset += indices * strides[axis++]), ...);
        return data[offset];
    }
};

}  // namespace sj
