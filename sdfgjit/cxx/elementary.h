// Real elementary functions.

namespace sj {

template <class T> constexpr T ln_2 = T(0.6931471805599453);
template <class T> constexpr T log2_e = T(1.4426950408889634);
template <class T> constexpr T log10_e = T(0.4342944819032518);

SJ_UNARY(exp, exp)
SJ_UNARY(exp2, exp2)
SJ_UNARY(expm1, expm1)
SJ_UNARY(log, log)
SJ_UNARY(log2, log2)
SJ_UNARY(log10, log10)
SJ_UNARY(log1p, log1p)
SJ_UNARY(sin, sin)
SJ_UNARY(cos, cos)
SJ_UNARY(arcsin, asin)
SJ_UNARY(arccos, acos)
SJ_UNARY(arctan, atan)
SJ_UNARY(sinh, sinh)
SJ_UNARY(cosh, cosh)
SJ_UNARY(tanh, tanh)
SJ_UNARY(arcsinh, asinh)
SJ_UNARY(arctanh, atanh)
SJ_UNARY(cbrt, cbrt)
SJ_UNARY(erf, erf)
SJ_BINARY(arctan2, atan2)
SJ_BINARY(hypot, hypot)

// In double precision, because CUDA's float versions of these are not safely within 4 ulp.
template <class T> SJ_FUNCTION if_float<T> tan(T x) { return T(SJ_LIBM(tan)(double(x))); }
template <class T> SJ_FUNCTION if_float<T> arccosh(T x) { return T(SJ_LIBM(acosh)(double(x))); }
template <class T> SJ_FUNCTION if_float<T> erfc(T x) { return T(SJ_LIBM(erfc)(double(x))); }
template <class T> SJ_FUNCTION if_float<T> power(T a, T b) { return T(SJ_LIBM(pow)(double(a), double(b))); }

// Equal infinities have no difference.
template <class T> SJ_FUNCTION T distance(T a, T b) { return a == b ? T(0) : absolute(a - b); }
template <class T> SJ_FUNCTION if_float<T> logaddexp(T a, T b) { return (a > b ? a : b) + log1p(exp(-distance(a, b))); }
template <class T> SJ_FUNCTION if_float<T> logaddexp2(T a, T b) {
    return (a > b ? a : b) + log1p(exp2(-distance(a, b))) * log2_e<T>;
}

}  // namespace sj
