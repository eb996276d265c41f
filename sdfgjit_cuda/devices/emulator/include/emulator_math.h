// CUDA's math functions, taken from the host's C library. Their last bits may differ from a GPU's.
#pragma once

#define EMULATOR_MATH(name, Double, Float, doubles, floats, arguments) \
    extern "C" Double name doubles noexcept;                           \
    extern "C" Float name##f floats noexcept;                          \
    inline Float name floats { return name##f arguments; }
#define EMULATOR_UNARY(name) EMULATOR_MATH(name, double, float, (double), (float x), (x))
#define EMULATOR_BINARY(name) EMULATOR_MATH(name, double, float, (double, double), (float x, float y), (x, y))
#define EMULATOR_ROUNDING(T, name) EMULATOR_MATH(name, T, T, (double), (float x), (x))

EMULATOR_UNARY(sin) EMULATOR_UNARY(cos) EMULATOR_UNARY(tan) EMULATOR_UNARY(asin) EMULATOR_UNARY(acos)
EMULATOR_UNARY(atan) EMULATOR_UNARY(sinh) EMULATOR_UNARY(cosh) EMULATOR_UNARY(tanh) EMULATOR_UNARY(asinh)
EMULATOR_UNARY(acosh) EMULATOR_UNARY(atanh) EMULATOR_UNARY(exp) EMULATOR_UNARY(exp2) EMULATOR_UNARY(exp10)
EMULATOR_UNARY(expm1) EMULATOR_UNARY(log) EMULATOR_UNARY(log2) EMULATOR_UNARY(log10) EMULATOR_UNARY(log1p)
EMULATOR_UNARY(logb) EMULATOR_UNARY(sqrt) EMULATOR_UNARY(cbrt) EMULATOR_UNARY(erf) EMULATOR_UNARY(erfc)
EMULATOR_UNARY(tgamma) EMULATOR_UNARY(lgamma) EMULATOR_UNARY(fabs) EMULATOR_UNARY(floor) EMULATOR_UNARY(ceil)
EMULATOR_UNARY(trunc) EMULATOR_UNARY(round) EMULATOR_UNARY(rint) EMULATOR_UNARY(nearbyint)
EMULATOR_BINARY(pow) EMULATOR_BINARY(atan2) EMULATOR_BINARY(hypot) EMULATOR_BINARY(fmod) EMULATOR_BINARY(remainder)
EMULATOR_BINARY(copysign) EMULATOR_BINARY(nextafter) EMULATOR_BINARY(fmax) EMULATOR_BINARY(fmin) EMULATOR_BINARY(fdim)
EMULATOR_ROUNDING(int, ilogb) EMULATOR_ROUNDING(long, lrint) EMULATOR_ROUNDING(long, lround)
EMULATOR_ROUNDING(long long, llrint) EMULATOR_ROUNDING(long long, llround)
EMULATOR_MATH(fma, double, float, (double, double, double), (float x, float y, float z), (x, y, z))
EMULATOR_MATH(ldexp, double, float, (double, int), (float x, int n), (x, n))
EMULATOR_MATH(scalbn, double, float, (double, int), (float x, int n), (x, n))
EMULATOR_MATH(frexp, double, float, (double, int*), (float x, int* n), (x, n))
EMULATOR_MATH(modf, double, float, (double, double*), (float x, float* whole), (x, whole))
EMULATOR_MATH(sincos, void, void, (double, double*, double*), (float x, float* s, float* c), (x, s, c))
extern "C" double nan(const char*) noexcept;
extern "C" float nanf(const char*) noexcept;

#define EMULATOR_FLOATING(T)                                    \
    inline bool isnan(T x) { return __builtin_isnan(x); }       \
    inline bool isinf(T x) { return __builtin_isinf(x); }       \
    inline bool isfinite(T x) { return __builtin_isfinite(x); } \
    inline bool signbit(T x) { return __builtin_signbit(x); }   \
    inline T rsqrt(T x) { return 1 / sqrt(x); }                 \
    inline T abs(T x) { return fabs(x); }                       \
    inline T min(T x, T y) { return fmin(x, y); }               \
    inline T max(T x, T y) { return fmax(x, y); }
EMULATOR_FLOATING(float) EMULATOR_FLOATING(double)
inline float rsqrtf(float x) { return rsqrt(x); }
inline float pow(float x, int n) { return pow(x, float(n)); }
inline double pow(double x, int n) { return pow(x, double(n)); }

#define EMULATOR_ORDERED(T)                          \
    inline T min(T x, T y) { return y < x ? y : x; } \
    inline T max(T x, T y) { return x < y ? y : x; }
#define EMULATOR_INTEGRAL(T) \
    EMULATOR_ORDERED(T) EMULATOR_ORDERED(unsigned T) inline T abs(T x) { return x < 0 ? -x : x; }
EMULATOR_INTEGRAL(int) EMULATOR_INTEGRAL(long) EMULATOR_INTEGRAL(long long)
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }
