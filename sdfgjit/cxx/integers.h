// Operations on integers and bools. They wrap around, and no operand traps or is undefined.

namespace sj {

template <class T> SJ_FUNCTION typename traits<T>::modular modular(T x) { return typename traits<T>::modular(x); }
template <class T> SJ_FUNCTION bool is_negative(T x) { return traits<T>::is_signed && (long long)x < 0; }

template <class T> SJ_FUNCTION if_integer<T> add(T a, T b) { return T(modular(a) + modular(b)); }
template <class T> SJ_FUNCTION if_integer<T> subtract(T a, T b) { return T(modular(a) - modular(b)); }
template <class T> SJ_FUNCTION if_integer<T> multiply(T a, T b) { return T(modular(a) * modular(b)); }
template <class T> SJ_FUNCTION if_integer<T> product(T a, T b) { return multiply(a, b); }
template <class T> SJ_FUNCTION if_integer<T> multiply_add(T a, T b, T c) { return add(multiply(a, b), c); }
template <class T> SJ_FUNCTION if_integer<T> square(T x) { return multiply(x, x); }
template <class T> SJ_FUNCTION if_integer<T> negative(T x) { return subtract(T(0), x); }
template <class T> SJ_FUNCTION if_integer<T> absolute(T x) { return is_negative(x) ? negative(x) : x; }
template <class T> SJ_FUNCTION if_integer<T> sign(T x) { return is_negative(x) ? T(-1) : T(x != 0); }

template <class T> SJ_FUNCTION if_integer<T> maximum(T a, T b) { return a > b ? a : b; }
template <class T> SJ_FUNCTION if_integer<T> minimum(T a, T b) { return a < b ? a : b; }
template <class T> SJ_FUNCTION if_integer<T> fmax(T a, T b) { return maximum(a, b); }
template <class T> SJ_FUNCTION if_integer<T> fmin(T a, T b) { return minimum(a, b); }

template <class T> SJ_FUNCTION if_integer<T> floor(T x) { return x; }
template <class T> SJ_FUNCTION if_integer<T> ceil(T x) { return x; }
template <class T> SJ_FUNCTION if_integer<T> trunc(T x) { return x; }
template <class T> SJ_FUNCTION if_integer<T, bool> isnan(T) { return false; }
template <class T> SJ_FUNCTION if_integer<T, bool> isinf(T) { return false; }
template <class T> SJ_FUNCTION if_integer<T, bool> isfinite(T) { return true; }

// The sign of a - b, where C++ would convert the signed operand.
SJ_FUNCTION int order(long long a, unsigned long long b) { return a < 0 || modular(a) < b ? -1 : modular(a) > b; }
SJ_FUNCTION int order(unsigned long long a, long long b) { return -order(b, a); }

template <class T> SJ_FUNCTION if_integer<T> bitwise_and(T a, T b) { return T(a & b); }
template <class T> SJ_FUNCTION if_integer<T> bitwise_or(T a, T b) { return T(a | b); }
template <class T> SJ_FUNCTION if_integer<T> bitwise_xor(T a, T b) { return T(a ^ b); }
template <class T> SJ_FUNCTION if_integer<T> invert(T x) { return T(~x); }
SJ_FUNCTION bool invert(bool x) { return !x; }

template <class T> SJ_FUNCTION if_integer<T> left_shift(T x, T count) {
    return modular(count) < traits<T>::width ? T(modular(x) << count) : T(0);
}
template <class T> SJ_FUNCTION if_integer<T> right_shift(T x, T count) {
    return modular(count) < traits<T>::width ? T(x >> count) : is_negative(x) ? T(-1) : T(0);
}

// Unlike `absolute`, this is right for the lowest value.
template <class T> SJ_FUNCTION typename traits<T>::modular magnitude(T x) {
    return is_negative(x) ? 0 - modular(x) : modular(x);
}
template <class T> SJ_FUNCTION if_integer<T, unsigned char> bitwise_count(T x) {
    return (unsigned char)count_ones(magnitude(x));
}

template <class T> SJ_FUNCTION bool can_trap(T divisor) {
    return divisor == 0 || (traits<T>::is_signed && divisor == T(-1));
}
// Whether the truncating division that left `rest` gave more than the floor.
template <class T> SJ_FUNCTION bool rounded_up(T rest, T divisor) {
    return rest != 0 && is_negative(rest) != is_negative(divisor);
}
template <class T> SJ_FUNCTION if_integer<T> fmod(T a, T b) { return can_trap(b) ? T(0) : T(a % b); }
template <class T> SJ_FUNCTION if_integer<T> remainder(T a, T b) {
    T rest = fmod(a, b);
    return rounded_up(rest, b) ? T(rest + b) : rest;
}
template <class T> SJ_FUNCTION if_integer<T> floor_divide(T a, T b) {
    if (can_trap(b)) return multiply(a, b);  // Right for both 0 and -1.
    T quotient = T(a / b);
    return T(quotient - T(rounded_up(T(a - quotient * b), b)));
}
// For negative a, a // b is ~(~a // b).
SJ_FUNCTION long long floor_divide_by_positive(long long a, long long b) {
    long long flip = a >> 63;
    return (long long)(modular(a ^ flip) / modular(b)) ^ flip;
}

// NumPy divides in floating point, so 0 gives what infinity converts to.
template <class T> SJ_FUNCTION if_integer<T> reciprocal(T x) {
    if (x == 0 && traits<T>::is_signed && sizeof(T) >= 4) return T(modular(T(1)) << (traits<T>::width - 1));
    return magnitude(x) == 1 ? x : T(0);
}

template <class T> SJ_FUNCTION if_integer<T> power(T base, T exponent) {
    if (is_negative(exponent)) return T(0);
    T result = T(1);
    for (auto bits = modular(exponent); bits; bits >>= 1) {
        if (bits & 1) result = multiply(result, base);
        base = square(base);
    }
    return result;
}

template <class T> SJ_FUNCTION if_integer<T> gcd(T a, T b) {
    auto x = magnitude(a), y = magnitude(b);
    while (y) {
        auto rest = x % y;
        x = y;
        y = rest;
    }
    return T(x);
}
template <class T> SJ_FUNCTION if_integer<T> lcm(T a, T b) {
    auto divisor = gcd(magnitude(a), magnitude(b));
    return divisor ? T(magnitude(a) / divisor * magnitude(b)) : T(0);
}

SJ_FUNCTION bool add_overflows(long long a, long long b) { return ((a ^ add(a, b)) & (b ^ add(a, b))) < 0; }
SJ_FUNCTION bool subtract_overflows(long long a, long long b) { return ((a ^ b) & (a ^ subtract(a, b))) < 0; }

}  // namespace sj
