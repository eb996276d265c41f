// Real operations whose every bit is NumPy's.

#define SJ_UNARY(name, c_name)                                        \
    SJ_FUNCTION float name(float x) { return SJ_LIBM(c_name##f)(x); } \
    SJ_FUNCTION double name(double x) { return SJ_LIBM(c_name)(x); }
#define SJ_BINARY(name, c_name)                                                   \
    SJ_FUNCTION float name(float a, float b) { return SJ_LIBM(c_name##f)(a, b); } \
    SJ_FUNCTION double name(double a, double b) { return SJ_LIBM(c_name)(a, b); }

namespace sj {

template <class T> constexpr T pi = T(3.141592653589793);

template <class T> SJ_FUNCTION T infinity() { return from_bits(traits<T>::exponent_mask); }
template <class T> SJ_FUNCTION T not_a_number() {
    return from_bits(traits<T>::exponent_mask | traits<T>::exponent_unit >> 1);
}

SJ_UNARY(absolute, fabs)
SJ_UNARY(sqrt, sqrt)
SJ_UNARY(floor, floor)
SJ_UNARY(ceil, ceil)
SJ_UNARY(trunc, trunc)
SJ_UNARY(rint, rint)
SJ_BINARY(copysign, copysign)
SJ_BINARY(fmod, fmod)
SJ_BINARY(nextafter, nextafter)

SJ_FUNCTION float multiply_add(float a, float b, float c) { return SJ_LIBM(fmaf)(a, b, c); }
SJ_FUNCTION double multiply_add(double a, double b, double c) { return SJ_LIBM(fma)(a, b, c); }

template <class T> SJ_FUNCTION if_float<T> add(T a, T b) { return a + b; }
template <class T> SJ_FUNCTION if_float<T> multiply(T a, T b) { return a * b; }
template <class T> SJ_FUNCTION if_float<T> square(T x) { return x * x; }
template <class T> SJ_FUNCTION if_float<T> reciprocal(T x) { return 1 / x; }
template <class T> SJ_FUNCTION if_float<T> deg2rad(T x) { return x * (pi<T> / T(180)); }
template <class T> SJ_FUNCTION if_float<T> rad2deg(T x) { return x * (T(180) / pi<T>); }

template <class T> SJ_FUNCTION if_float<T, bool> isnan(T x) { return x != x; }
template <class T> SJ_FUNCTION if_float<T, bool> isinf(T x) { return absolute(x) == infinity<T>(); }
template <class T> SJ_FUNCTION if_float<T, bool> isfinite(T x) { return absolute(x) < infinity<T>(); }
template <class T> SJ_FUNCTION if_float<T, bool> signbit(T x) { return to_bits(x) >> (8 * sizeof(T) - 1); }

// Like NumPy on x86-64, these give b on a tie.
template <class T> SJ_FUNCTION if_float<T> maximum(T a, T b) { return a > b || isnan(a) ? a : b; }
template <class T> SJ_FUNCTION if_float<T> minimum(T a, T b) { return a < b || isnan(a) ? a : b; }
template <class T> SJ_FUNCTION if_float<T> fmax(T a, T b) { return a > b || isnan(b) ? a : b; }
template <class T> SJ_FUNCTION if_float<T> fmin(T a, T b) { return a < b || isnan(b) ? a : b; }

template <class T> SJ_FUNCTION if_float<T> sign(T x) { return x > 0 ? T(1) : x < 0 ? T(-1) : x == 0 ? T(0) : x; }
template <class T> SJ_FUNCTION if_float<T> heaviside(T x, T at_zero) {
    return x > 0 ? T(1) : x < 0 ? T(0) : x == 0 ? at_zero : x;
}

// Whether C's remainder is on the wrong side of zero for Python's.
template <class T> SJ_FUNCTION bool opposes(T rest, T divisor) { return rest != 0 && (rest < 0) != (divisor < 0); }
template <class T> SJ_FUNCTION if_float<T> remainder(T a, T b) {
    T rest = fmod(a, b);
    return copysign(opposes(rest, b) ? rest + b : rest, b);
}
// Consistent with `remainder`, which floor(a / b) is not: 1.0 // 0.1 is 9.
template <class T> SJ_FUNCTION if_float<T> floor_divide(T a, T b) {
    if (b == 0) return a / b;
    T rest = fmod(a, b), close = (a - rest) / b;
    if (opposes(rest, b)) close -= 1;
    T whole = floor(close);
    return copysign(close - whole > T(0.5) ? whole + 1 : whole, a / b);
}

// Any count beyond these limits has the same effect as the limit.
SJ_FUNCTION int bounded_count(long long count) { return int(maximum(minimum(count, 4096LL), -4096LL)); }
SJ_FUNCTION float ldexp(float x, long long count) { return SJ_LIBM(ldexpf)(x, bounded_count(count)); }
SJ_FUNCTION double ldexp(double x, long long count) { return SJ_LIBM(ldexp)(x, bounded_count(count)); }

SJ_FUNCTION float frexp(float x, int* count) { return SJ_LIBM(frexpf)(x, count); }
SJ_FUNCTION double frexp(double x, int* count) { return SJ_LIBM(frexp)(x, count); }
template <class T> SJ_FUNCTION if_float<T> mantissa(T x) {
    int count;
    return frexp(x, &count);
}
template <class T> SJ_FUNCTION if_float<T, int> exponent(T x) {
    int count = 0;
    if (isfinite(x)) frexp(x, &count);
    return count;
}

template <class T> SJ_FUNCTION if_float<T> spacing(T x) {
    return isfinite(x) ? from_bits(to_bits(x == 0 ? T(0) : x) + 1) - x : not_a_number<T>();
}

}  // namespace sj
