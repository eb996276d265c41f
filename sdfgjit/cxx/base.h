// What differs between compilers, and the families of types that the operations are overloaded on.

#if defined(__CUDACC__)
#define SJ_FUNCTION __device__ inline
#define SJ_LIBM(name) ::name
#elif defined(__GNUC__) && !defined(__SYNTHESIS__)
// In C++, <math.h> takes longer to parse than a typical program does.
#define SJ_FUNCTION inline
#define SJ_LIBM(name) __builtin_##name
#else
#include <math.h>
#define SJ_FUNCTION inline
#define SJ_LIBM(name) ::name
#endif

namespace sj {

template <class T> struct complex {
    T re, im;
};

template <class T> struct traits {};

// `modular` is unsigned and not promoted to int, so its arithmetic wraps around.
template <class T, class Modular> struct integer_traits {
    using integer = T;
    using ordered = T;
    using modular = Modular;
    static constexpr bool is_signed = T(-1) < T(1);
    static constexpr unsigned width = 8 * sizeof(T);
};
template <> struct traits<bool> : integer_traits<bool, unsigned> {};
template <> struct traits<signed char> : integer_traits<signed char, unsigned> {};
template <> struct traits<short> : integer_traits<short, unsigned> {};
template <> struct traits<int> : integer_traits<int, unsigned> {};
template <> struct traits<long long> : integer_traits<long long, unsigned long long> {};
template <> struct traits<unsigned char> : integer_traits<unsigned char, unsigned> {};
template <> struct traits<unsigned short> : integer_traits<unsigned short, unsigned> {};
template <> struct traits<unsigned> : integer_traits<unsigned, unsigned> {};
template <> struct traits<unsigned long long> : integer_traits<unsigned long long, unsigned long long> {};

template <class T, class Bits, int Fraction> struct float_traits {
    using floating = T;
    using ordered = T;
    using bits = Bits;
    static constexpr Bits exponent_unit = Bits(1) << Fraction;
    static constexpr Bits exponent_mask = (~Bits(0) >> 1) & ~(exponent_unit - 1);
};
template <> struct traits<float> : float_traits<float, unsigned, 23> {};
template <> struct traits<double> : float_traits<double, unsigned long long, 52> {};

// As a return type, each is `Result` and limits the overload to that family. Bools count as integers.
template <class Member, class Result> struct provided {
    using type = Result;
};
template <class T, class Result = T> using if_integer = typename provided<typename traits<T>::integer, Result>::type;
template <class T, class Result = T> using if_float = typename provided<typename traits<T>::floating, Result>::type;
template <class T, class Result = T> using if_ordered = typename provided<typename traits<T>::ordered, Result>::type;

#ifdef __CUDACC__
SJ_FUNCTION float from_bits(unsigned bits) { return __uint_as_float(bits); }
SJ_FUNCTION double from_bits(unsigned long long bits) { return __longlong_as_double((long long)bits); }
SJ_FUNCTION unsigned to_bits(float x) { return __float_as_uint(x); }
SJ_FUNCTION unsigned long long to_bits(double x) { return (unsigned long long)__double_as_longlong(x); }
SJ_FUNCTION int count_ones(unsigned long long bits) { return __popcll(bits); }
SJ_FUNCTION bool multiply_overflows(long long a, long long b) {
    return __mul64hi(a, b) != (long long)((unsigned long long)a * (unsigned long long)b) >> 63;
}
#else
template <class To, class From> SJ_FUNCTION To reinterpret(From x) {
    To result;
    __builtin_memcpy(&result, &x, sizeof result);
    return result;
}
SJ_FUNCTION float from_bits(unsigned bits) { return reinterpret<float>(bits); }
SJ_FUNCTION double from_bits(unsigned long long bits) { return reinterpret<double>(bits); }
SJ_FUNCTION unsigned to_bits(float x) { return reinterpret<unsigned>(x); }
SJ_FUNCTION unsigned long long to_bits(double x) { return reinterpret<unsigned long long>(x); }
SJ_FUNCTION int count_ones(unsigned long long bits) { return __builtin_popcountll(bits); }
SJ_FUNCTION bool multiply_overflows(long long a, long long b) {
    long long result;
    return __builtin_mul_overflow(a, b, &result);
}
#endif

template <class T> SJ_FUNCTION T select(bool condition, T chosen, T otherwise) {
    return condition ? chosen : otherwise;
}
template <class T> SJ_FUNCTION T positive(T x) { return x; }
template <class T> SJ_FUNCTION if_ordered<T> conjugate(T x) { return x; }
template <class T> SJ_FUNCTION if_ordered<T> imag(T) { return T(0); }

}  // namespace sj
