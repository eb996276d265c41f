// The high word of a 128-bit product, for integers of several words.

namespace sj {

#ifdef __CUDACC__
SJ_FUNCTION long long multiply_high(long long a, long long b) { return __mul64hi(a, b); }
SJ_FUNCTION unsigned long long multiply_high(unsigned long long a, unsigned long long b) { return __umul64hi(a, b); }
#else
// In halves, since synthesis tools may lack a 128-bit integer.
SJ_FUNCTION unsigned long long multiply_high(unsigned long long a, unsigned long long b) {
    const unsigned long long half = 0xFFFFFFFFULL;
    unsigned long long inner = (a >> 32) * (b & half) + ((a & half) * (b & half) >> 32);
    unsigned long long outer = (a & half) * (b >> 32) + (inner & half);
    return (a >> 32) * (b >> 32) + (inner >> 32) + (outer >> 32);
}
SJ_FUNCTION long long multiply_high(long long a, long long b) {
    unsigned long long x = a, y = b;
    return (long long)(multiply_high(x, y) - (a < 0 ? y : 0) - (b < 0 ? x : 0));
}
#endif

}  // namespace sj
