// Complex elementary functions, with the special values of C's Annex G as NumPy passes them on.

namespace sj {

// The algorithms are in double precision. They are templates so that only a program that uses one pays for it.
namespace wide {

// z * exp(x) * factor, which may be finite where exp(x) alone is not.
template <class T> SJ_FUNCTION complex<T> times_exp(complex<T> z, T x, T factor) {
    if (!(x > 709)) return scaled(z, sj::exp(x) * factor);
    T rest = sj::exp(T(375));
    return scaled(scaled(scaled(z, rest), sj::exp(x - 750) * factor), rest);
}

template <class T> SJ_FUNCTION T rounding_error_of_sum(T a, T b) {
    T sum = a + b, from_b = sum - a;
    return (a - (sum - from_b)) + (b - from_b);
}
// |z|**2 - 1, in twice the precision because it cancels near the unit circle.
template <class T> SJ_FUNCTION T norm_minus_one(complex<T> z) {
    T xx = z.re * z.re, yy = z.im * z.im;
    T of_products = multiply_add(z.re, z.re, -xx) + multiply_add(z.im, z.im, -yy);
    T of_sums = rounding_error_of_sum(xx, T(-1)) + rounding_error_of_sum(xx - 1, yy);
    return (xx - 1 + yy) + (of_products + of_sums);
}

template <class T> SJ_FUNCTION T larger_part(complex<T> z) { return fmax(absolute(z.re), absolute(z.im)); }
template <class T> SJ_FUNCTION complex<T> swapped(complex<T> z) { return {z.im, z.re}; }

template <class T> SJ_FUNCTION T log_absolute(complex<T> z) {
    T size = larger_part(z);
    if (size > 0.4 && size < 2) return sj::log1p(norm_minus_one(z)) / 2;
    int shift = size > 1e300 ? -64 : size < 1e-300 ? 64 : 0;
    return sj::log(absolute(scaled(z, ldexp(T(1), shift)))) - shift * ln_2<T>;
}

template <class T> SJ_FUNCTION complex<T> log(complex<T> z) { return {log_absolute(z), arctan2(z.im, z.re)}; }

template <class T> SJ_FUNCTION complex<T> exp(complex<T> z) {
    // An infinite real part decides the result even where the angle has no sine.
    T angle = isinf(z.re) && !isfinite(z.im) ? copysign(T(0), z.im) : z.im;
    complex<T> result = times_exp(make_complex(sj::cos(angle), sj::sin(angle)), z.re, T(1));
    return {result.re, z.im == 0 ? z.im : result.im};
}

template <class T> SJ_FUNCTION complex<T> sqrt(complex<T> z) {
    if (isinf(z.im)) return {infinity<T>(), z.im};
    if (is_zero(z)) return {0, z.im};
    T size = larger_part(z), root_scale = size > 1e300 ? 0.5 : size < 1e-300 ? 4294967296.0 : 1.0;
    complex<T> w = scaled(z, root_scale * root_scale);
    T larger = sj::sqrt((absolute(w.re) + absolute(w)) / 2) / root_scale, smaller = absolute(z.im) / (2 * larger);
    return {z.re < 0 ? smaller : larger, copysign(z.re < 0 ? larger : smaller, z.im)};
}

// (sinh(x) * a, cosh(x) * b), where a zero factor wins over infinity and NaN.
template <class T> SJ_FUNCTION complex<T> hyperbolic(T x, T a, T b) {
    T direction = copysign(T(1), x);
    complex<T> result = absolute(x) > 709 ? times_exp(make_complex(direction * a, b), absolute(x), T(0.5))
                                          : make_complex(sj::sinh(x) * a, sj::cosh(x) * b);
    return {a == 0 ? direction * a : x == 0 && isnan(a) ? x : result.re, b == 0 ? b : result.im};
}
template <class T> SJ_FUNCTION complex<T> sinh(complex<T> z) {
    if (isinf(z.re) && !isfinite(z.im)) return {z.re, not_a_number<T>()};
    return hyperbolic(z.re, sj::cos(z.im), sj::sin(z.im));
}
template <class T> SJ_FUNCTION complex<T> cosh(complex<T> z) {
    if (isinf(z.re) && !isfinite(z.im)) return {infinity<T>(), not_a_number<T>()};
    return swapped(hyperbolic(z.re, sj::sin(z.im), sj::cos(z.im)));
}
template <class T> SJ_FUNCTION complex<T> tanh(complex<T> z) {
    if (z.im == 0) return {sj::tanh(z.re), z.im};
    if (z.re == 0) return {z.re, sj::tan(z.im)};
    if (isinf(z.re) && !isfinite(z.im)) return {sign(z.re), copysign(T(0), z.im)};
    T sine = sj::sin(z.im), cosine = sj::cos(z.im);
    if (absolute(z.re) > 20 && isfinite(z.im)) {
        T decay = sj::exp(-absolute(z.re));
        return {sign(z.re), 4 * sine * cosine * decay * decay};
    }
    T growth = sj::sinh(z.re), denominator = multiply_add(growth, growth, cosine * cosine);
    return {sj::sinh(2 * z.re) / 2 / denominator, sine * cosine / denominator};
}

template <class T> SJ_FUNCTION complex<T> sin(complex<T> z) { return swapped(wide::sinh(swapped(z))); }
template <class T> SJ_FUNCTION complex<T> cos(complex<T> z) { return wide::cosh(make_complex(-z.im, z.re)); }
template <class T> SJ_FUNCTION complex<T> tan(complex<T> z) { return swapped(wide::tanh(swapped(z))); }

// The real parts of arcsin(z) and arccos(z), and the imaginary part of arcsin(z).
template <class T> struct arcs {
    T of_sine, of_cosine, im;
};
// Kahan's formulas in sqrt(1 - z) and sqrt(1 + z) never cancel, and put signed zeros on the right side of the cuts.
template <class T> SJ_FUNCTION arcs<T> arcs_of(complex<T> z) {
    if (z.re == 0) return {z.re, pi<T> / 2, sj::arcsinh(z.im)};
    if (larger_part(z) > 1e9) {
        T height = absolute(z.im);
        return {arctan2(z.re, height), arctan2(height, z.re), copysign(log_absolute(z) + ln_2<T>, z.im)};
    }
    complex<T> a = wide::sqrt(make_complex(1 - z.re, -z.im)), b = wide::sqrt(make_complex(1 + z.re, z.im));
    return {arctan2(z.re, multiply_add(a.re, b.re, -(a.im * b.im))), 2 * arctan2(a.re, b.re),
            sj::arcsinh(multiply_add(a.re, b.im, -(a.im * b.re)))};
}
template <class T> SJ_FUNCTION complex<T> arcsin(complex<T> z) {
    arcs<T> parts = arcs_of(z);
    return {parts.of_sine, parts.im};
}
template <class T> SJ_FUNCTION complex<T> arccos(complex<T> z) {
    arcs<T> parts = arcs_of(z);
    return {parts.of_cosine, -parts.im};
}
template <class T> SJ_FUNCTION complex<T> arccosh(complex<T> z) {
    arcs<T> parts = arcs_of(z);
    return {absolute(parts.im), copysign(parts.of_cosine, z.im)};
}
template <class T> SJ_FUNCTION complex<T> arcsinh(complex<T> z) { return swapped(wide::arcsin(swapped(z))); }

template <class T> SJ_FUNCTION complex<T> arctanh(complex<T> z) {
    if (z.re == 0) return {z.re, sj::arctan(z.im)};
    if (isnan(z) && !isinf(z)) return {not_a_number<T>(), not_a_number<T>()};
    if (larger_part(z) > 1e17) {
        T half = absolute(scaled(z, T(0.5)));
        T re = isinf(z) ? copysign(T(0), z.re) : z.re / half / 4 / half;
        return {re, isnan(z.im) ? z.im : copysign(pi<T> / 2, z.im)};
    }
    T x = absolute(z.re), y = absolute(z.im);
    bool at_pole = x == 1 && y < 1e-100;  // The square of y would underflow.
    T re = at_pole ? (ln_2<T> - sj::log(y)) / 2 : sj::log1p(4 * x / multiply_add(1 - x, 1 - x, y * y)) / 4;
    return {copysign(re, z.re), arctan2(2 * z.im, 0 - norm_minus_one(z)) / 2};
}
template <class T> SJ_FUNCTION complex<T> arctan(complex<T> z) { return swapped(wide::arctanh(swapped(z))); }

// What remains of a factor when only the direction of an infinite product matters.
template <class T> SJ_FUNCTION complex<T> direction(complex<T> z) {
    if (isinf(z)) return {copysign(T(isinf(z.re)), z.re), copysign(T(isinf(z.im)), z.im)};
    return {isnan(z.re) ? T(0) : z.re, isnan(z.im) ? T(0) : z.im};
}
template <class T> SJ_FUNCTION complex<T> power(complex<T> base, complex<T> exponent) {
    complex<T> logarithm = wide::log(base), w = multiply_unfused(exponent, logarithm);
    // In C, an infinite factor makes the product infinite even if the other has a NaN.
    if (isnan(w.re) && isnan(w.im) && (isinf(exponent) || isinf(logarithm)))
        w = scaled(multiply_unfused(direction(exponent), direction(logarithm)), infinity<T>());
    return wide::exp(w);
}

template <class T> SJ_FUNCTION complex<double> from(complex<T> z) { return {z.re, z.im}; }
template <class T> SJ_FUNCTION complex<T> to(complex<double> z) { return {T(z.re), T(z.im)}; }

}  // namespace wide

#define SJ_WIDENED(name) \
    template <class T> SJ_FUNCTION complex<T> name(complex<T> z) { return wide::to<T>(wide::name(wide::from(z))); }
SJ_WIDENED(sqrt)
SJ_WIDENED(exp)
SJ_WIDENED(log)
SJ_WIDENED(sin)
SJ_WIDENED(cos)
SJ_WIDENED(tan)
SJ_WIDENED(sinh)
SJ_WIDENED(cosh)
SJ_WIDENED(tanh)
SJ_WIDENED(arcsin)
SJ_WIDENED(arccos)
SJ_WIDENED(arctan)
SJ_WIDENED(arcsinh)
SJ_WIDENED(arccosh)
SJ_WIDENED(arctanh)
#undef SJ_WIDENED

// NumPy's own formulas, so that they round and overflow where its results do.
template <class T> SJ_FUNCTION complex<T> exp2(complex<T> z) { return exp(scaled(z, ln_2<T>)); }
template <class T> SJ_FUNCTION complex<T> log2(complex<T> z) { return scaled(log(z), log2_e<T>); }
template <class T> SJ_FUNCTION complex<T> log10(complex<T> z) { return scaled(log(z), log10_e<T>); }
template <class T> SJ_FUNCTION complex<T> expm1(complex<T> z) {
    T half = sin(z.im / 2);
    return {expm1(z.re) * cos(z.im) - 2 * half * half, exp(z.re) * sin(z.im)};
}
template <class T> SJ_FUNCTION complex<T> log1p(complex<T> z) {
    return {log(hypot(z.re + 1, z.im)), arctan2(z.im, z.re + 1)};
}

template <class T> SJ_FUNCTION complex<T> whole_power(complex<T> base, int count) {
    // No factor of 1 for these, which would turn an infinite part into NaN.
    if (count == 1) return base;
    if (count == 2) return multiply_unfused(base, base);
    if (count == 3) return multiply_unfused(base, multiply_unfused(base, base));
    complex<T> one = {1, 0}, result = one;
    for (unsigned bits = magnitude(count); bits; bits >>= 1) {
        if (bits & 1) result = multiply_unfused(result, base);
        base = multiply_unfused(base, base);
    }
    return count < 0 ? divide(one, result) : result;
}
template <class T> SJ_FUNCTION complex<T> power(complex<T> base, complex<T> exponent) {
    T n = exponent.re, of_zero = n > 0 ? T(0) : not_a_number<T>();
    if (is_zero(exponent)) return {1, 0};
    if (is_zero(base)) return {of_zero, of_zero};
    // NumPy multiplies out whole exponents below this size.
    if (exponent.im == 0 && absolute(n) < 100 && trunc(n) == n) return whole_power(base, int(n));
    return wide::to<T>(wide::power(wide::from(base), wide::from(exponent)));
}

}  // namespace sj
