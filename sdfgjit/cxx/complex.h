// Complex arithmetic, comparison and magnitude.

namespace sj {

template <class T> SJ_FUNCTION complex<T> make_complex(T re, T im) { return {re, im}; }
template <class T> SJ_FUNCTION T real(complex<T> z) { return z.re; }
template <class T> SJ_FUNCTION T imag(complex<T> z) { return z.im; }
template <class T> SJ_FUNCTION complex<T> scaled(complex<T> z, T factor) { return {z.re * factor, z.im * factor}; }

template <class T> SJ_FUNCTION bool is_zero(complex<T> z) { return z.re == 0 && z.im == 0; }
template <class T> SJ_FUNCTION bool isnan(complex<T> z) { return isnan(z.re) || isnan(z.im); }
template <class T> SJ_FUNCTION bool isinf(complex<T> z) { return isinf(z.re) || isinf(z.im); }
template <class T> SJ_FUNCTION bool isfinite(complex<T> z) { return isfinite(z.re) && isfinite(z.im); }

template <class T> SJ_FUNCTION complex<T> negative(complex<T> z) { return {-z.re, -z.im}; }
template <class T> SJ_FUNCTION complex<T> conjugate(complex<T> z) { return {z.re, -z.im}; }
template <class T> SJ_FUNCTION complex<T> rint(complex<T> z) { return {rint(z.re), rint(z.im)}; }
template <class T> SJ_FUNCTION complex<T> add(complex<T> a, complex<T> b) { return {a.re + b.re, a.im + b.im}; }
template <class T> SJ_FUNCTION complex<T> subtract(complex<T> a, complex<T> b) { return {a.re - b.re, a.im - b.im}; }

// Fuses the same two products as NumPy's vector loop.
template <class T> SJ_FUNCTION complex<T> multiply(complex<T> a, complex<T> b) {
    return {multiply_add(a.re, b.re, -(a.im * b.im)), multiply_add(a.re, b.im, a.im * b.re)};
}
template <class T> SJ_FUNCTION complex<T> multiply_unfused(complex<T> a, complex<T> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
template <class T> SJ_FUNCTION complex<T> multiply_add(complex<T> a, complex<T> b, complex<T> c) {
    return {multiply_add(a.re, b.re, multiply_add(-a.im, b.im, c.re)),
            multiply_add(a.re, b.im, multiply_add(a.im, b.re, c.im))};
}
template <class T> SJ_FUNCTION complex<T> product(complex<T> a, complex<T> b) { return multiply(a, b); }
template <class T> SJ_FUNCTION complex<T> square(complex<T> z) { return multiply(z, z); }

// Smith's method: the ratio of the divisor's parts cannot overflow, as their squares can.
template <class T> SJ_FUNCTION complex<T> divide(complex<T> a, complex<T> b) {
    if (is_zero(b)) return scaled(a, infinity<T>());
    bool flat = absolute(b.re) >= absolute(b.im);
    T larger = flat ? b.re : b.im, smaller = flat ? b.im : b.re, ratio = smaller / larger;
    complex<T> part = scaled(a, ratio);
    complex<T> numerator = {flat ? a.re + part.im : part.re + a.im, flat ? a.im - part.re : part.im - a.re};
    return scaled(numerator, 1 / (larger + smaller * ratio));
}
template <class T> SJ_FUNCTION complex<T> reciprocal(complex<T> z) {
    bool flat = absolute(z.re) >= absolute(z.im);
    T larger = flat ? z.re : z.im, smaller = flat ? z.im : z.re, ratio = smaller / larger;
    T denominator = larger + smaller * ratio;
    return {(flat ? T(1) : ratio) / denominator, -(flat ? ratio : T(1)) / denominator};
}

// Scaling by a power of two near the larger part is exact, and keeps the squares in range.
template <class T> SJ_FUNCTION T absolute(complex<T> z) {
    constexpr auto unit = traits<T>::exponent_unit, mask = traits<T>::exponent_mask;
    T x = absolute(z.re), y = absolute(z.im);
    auto size = minimum(maximum(to_bits(x > y ? x : y) & mask, unit), mask - 2 * unit);
    T inverse = from_bits(mask - unit - size), u = x * inverse, v = y * inverse;
    return isinf(z) ? infinity<T>() : sqrt(multiply_add(u, u, v * v)) * from_bits(size);
}
template <class T> SJ_FUNCTION complex<T> sign(complex<T> z) {
    if (is_zero(z)) return {0, 0};
    if (isinf(z.re) && !isinf(z.im)) return {sign(z.re), 0};
    if (isinf(z.im) && !isinf(z.re)) return {0, sign(z.im)};
    T size = absolute(z);
    return {z.re / size, z.im / size};
}

// The order is lexicographic, and a NaN in any part is unordered.
template <class T> SJ_FUNCTION bool equal(complex<T> a, complex<T> b) { return a.re == b.re && a.im == b.im; }
template <class T> SJ_FUNCTION bool not_equal(complex<T> a, complex<T> b) { return !equal(a, b); }
template <class T> SJ_FUNCTION bool less(complex<T> a, complex<T> b) {
    return a.re == b.re ? a.im < b.im : a.re < b.re && !isnan(a.im) && !isnan(b.im);
}
template <class T> SJ_FUNCTION bool less_equal(complex<T> a, complex<T> b) { return less(a, b) || equal(a, b); }
template <class T> SJ_FUNCTION bool greater(complex<T> a, complex<T> b) { return less(b, a); }
template <class T> SJ_FUNCTION bool greater_equal(complex<T> a, complex<T> b) { return less_equal(b, a); }

template <class T> SJ_FUNCTION complex<T> maximum(complex<T> a, complex<T> b) {
    return isnan(a) || greater_equal(a, b) ? a : b;
}
template <class T> SJ_FUNCTION complex<T> minimum(complex<T> a, complex<T> b) {
    return isnan(a) || less_equal(a, b) ? a : b;
}
template <class T> SJ_FUNCTION complex<T> fmax(complex<T> a, complex<T> b) {
    return isnan(b) || greater_equal(a, b) ? a : b;
}
template <class T> SJ_FUNCTION complex<T> fmin(complex<T> a, complex<T> b) {
    return isnan(b) || less_equal(a, b) ? a : b;
}

}  // namespace sj
