// Atomic updates of every type with any operation.

namespace sj {

template <class Word, class T, class Operation>
__device__ inline void swap_in(T* address, T value, Operation operation) {
    // A narrow element is updated through the word that holds it.
    const unsigned shift = 8 * ((word)address % sizeof(Word));
    Word* holder = (Word*)((word)address - shift / 8);
    const Word mask = (~Word(0) >> 8 * (sizeof(Word) - sizeof(T))) << shift;
    for (Word seen = *(volatile Word*)holder;;) {
        Word bits = (seen & mask) >> shift;
        T old;
        memcpy(&old, &bits, sizeof(T));
        const T updated = operation(old, value);
        memcpy(&bits, &updated, sizeof(T));
        const Word expected = seen, wanted = (seen & ~mask) | bits << shift;
        if (wanted == expected || (seen = atomicCAS(holder, expected, wanted)) == expected) return;
    }
}

template <class T, class Operation> __device__ inline void atomic(T* address, T value, Operation operation) {
    if constexpr (sizeof(T) == 8) swap_in<word>(address, value, operation);
    else swap_in<unsigned>(address, value, operation);
}

__device__ int complex_locks[1024];

// NumPy aligns a complex number only like its parts, so no one instruction can swap it.
template <class T, class Operation>
__device__ inline void atomic(complex<T>* address, complex<T> value, Operation operation) {
    int* lock = complex_locks + (word)address / sizeof value % 1024;
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    volatile T* parts = &address->re;
    const complex<T> updated = operation(complex<T>{parts[0], parts[1]}, value);
    parts[0] = updated.re;
    parts[1] = updated.im;
    __threadfence();
    atomicExch(lock, 0);
}

template <class T> __device__ inline void atomic_add(T* address, T value) {
    atomic(address, value, [](T a, T b) { return add(a, b); });
}
__device__ inline void atomic_add(int* address, int value) { atomicAdd(address, value); }
__device__ inline void atomic_add(unsigned* address, unsigned value) { atomicAdd(address, value); }
__device__ inline void atomic_add(word* address, word value) { atomicAdd(address, value); }
__device__ inline void atomic_add(long long* address, long long value) { atomicAdd((word*)address, (word)value); }
__device__ inline void atomic_add(double* address, double value) { atomicAdd(address, value); }

// The instruction flushes denormals. Beside a term of this size none counts, and none can come of it.
__device__ inline void atomic_add(float* address, float value) {
    if (absolute(value) >= 0x1p-100f) atomicAdd(address, value);
    else atomic(address, value, [](float a, float b) { return a + b; });
}

template <class T> __device__ inline void atomic_add(complex<T>* address, complex<T> value) {
    atomic_add(&address->re, value.re);
    atomic_add(&address->im, value.im);
}

}  // namespace sj
