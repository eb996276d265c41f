// Conversions between any two types, and the logical operations, which take any type through bool.

namespace sj {

// Out of range, C++'s conversion is undefined and CUDA's saturates. These give what x86-64 does.
template <class To, class T> SJ_FUNCTION To truncate_signed(T x) {
    constexpr auto half = typename traits<To>::modular(1) << (traits<To>::width - 1);
    return absolute(x) < T(half) ? To(x) : To(half);
}
template <class To, class Signed, class T> SJ_FUNCTION To truncate_unsigned(T x) {
    constexpr To half = To(1) << (traits<To>::width - 1);
    return x >= T(half) ? To(truncate_signed<Signed>(x - T(half))) ^ half : To(truncate_signed<Signed>(x));
}

// The second argument only chooses the result's type.
template <class T, class To> SJ_FUNCTION if_integer<T, if_ordered<To>> convert(T x, To) { return To(x); }
template <class T, class To> SJ_FUNCTION if_float<T, if_float<To>> convert(T x, To) { return To(x); }
template <class T, class To> SJ_FUNCTION if_float<T, if_integer<To>> convert(T x, To) {
    return To(truncate_signed<int>(x));
}
template <class T> SJ_FUNCTION if_float<T, bool> convert(T x, bool) { return x != 0; }
template <class T> SJ_FUNCTION if_float<T, long long> convert(T x, long long) { return truncate_signed<long long>(x); }
template <class T> SJ_FUNCTION if_float<T, unsigned> convert(T x, unsigned) {
    return truncate_unsigned<unsigned, int>(x);
}
template <class T> SJ_FUNCTION if_float<T, unsigned long long> convert(T x, unsigned long long) {
    return truncate_unsigned<unsigned long long, long long>(x);
}
template <class T, class To> SJ_FUNCTION if_ordered<T, complex<To>> convert(T x, complex<To>) { return {To(x), 0}; }
template <class T, class To> SJ_FUNCTION if_ordered<To> convert(complex<T> z, To to) { return convert(z.re, to); }
template <class T> SJ_FUNCTION bool convert(complex<T> z, bool) { return !is_zero(z); }
template <class T, class To> SJ_FUNCTION complex<To> convert(complex<T> z, complex<To>) { return {To(z.re), To(z.im)}; }

template <class To, class T> SJ_FUNCTION To cast(T x) { return convert(x, To()); }

template <class T> SJ_FUNCTION T logical_and(T a, T b) { return cast<T>(cast<bool>(a) && cast<bool>(b)); }
template <class T> SJ_FUNCTION T logical_or(T a, T b) { return cast<T>(cast<bool>(a) || cast<bool>(b)); }
template <class T> SJ_FUNCTION T logical_xor(T a, T b) { return cast<T>(cast<bool>(a) != cast<bool>(b)); }

}  // namespace sj
