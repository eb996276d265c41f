// Stands in for the toolkit's header, with the one shape that tensor cores have for doubles: 8 x 8 x 4.
// A fragment is spread over the lanes of a warp, so all 32 have to take part.
#pragma once

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class Use, int m, int n, int k, class T, class Layout = void> struct fragment;

namespace detail {

template <int count> struct Elements {
    using element_type = double;
    static constexpr int num_elements = count;
    double x[count];
};

template <class Layout> struct Order;
template <> struct Order<row_major> { static constexpr layout_t value = mem_row_major; };
template <> struct Order<col_major> { static constexpr layout_t value = mem_col_major; };

inline unsigned group() { return emulator::state.lane / 4; }
inline unsigned member() { return emulator::state.lane % 4; }

inline size_t offset(size_t row, size_t column, size_t lead, layout_t layout) {
    return layout == mem_row_major ? row * lead + column : column * lead + row;
}

inline void check(const double* tile, unsigned lead, int line) {
    if ((size_t)tile % 32 || lead % 2)
        emulator::state.fault("a wmma tile needs 32-byte alignment and an even leading dimension", line);
    if (__shfl_sync(~0u, (size_t)tile, 31, 32, line) != (size_t)tile)
        emulator::state.fault("the lanes of a warp name different wmma tiles", line);
}

}  // namespace detail

template <class Layout> struct fragment<matrix_a, 8, 8, 4, double, Layout> : detail::Elements<1> {};
template <class Layout> struct fragment<matrix_b, 8, 8, 4, double, Layout> : detail::Elements<1> {};
template <> struct fragment<accumulator, 8, 8, 4, double> : detail::Elements<2> {};

template <int count> inline void fill_fragment(detail::Elements<count>& part, double value) {
    for (double& element : part.x) element = value;
}

template <class Layout>
inline void load_matrix_sync(fragment<matrix_a, 8, 8, 4, double, Layout>& a, const double* tile, unsigned lead,
                             EMULATOR_LINE) {
    using namespace detail;
    check(tile, lead, line);
    a.x[0] = tile[offset(group(), member(), lead, Order<Layout>::value)];
}

template <class Layout>
inline void load_matrix_sync(fragment<matrix_b, 8, 8, 4, double, Layout>& b, const double* tile, unsigned lead,
                             EMULATOR_LINE) {
    using namespace detail;
    check(tile, lead, line);
    b.x[0] = tile[offset(member(), group(), lead, Order<Layout>::value)];
}

inline void load_matrix_sync(fragment<accumulator, 8, 8, 4, double>& c, const double* tile, unsigned lead,
                             layout_t layout, EMULATOR_LINE) {
    using namespace detail;
    check(tile, lead, line);
    for (int i = 0; i < 2; ++i) c.x[i] = tile[offset(group(), 2 * member() + i, lead, layout)];
}

inline void store_matrix_sync(double* tile, const fragment<accumulator, 8, 8, 4, double>& c, unsigned lead,
                              layout_t layout, EMULATOR_LINE) {
    using namespace detail;
    check(tile, lead, line);
    for (int i = 0; i < 2; ++i) tile[offset(group(), 2 * member() + i, lead, layout)] = c.x[i];
}

template <class LayoutA, class LayoutB>
inline void mma_sync(fragment<accumulator, 8, 8, 4, double>& d, const fragment<matrix_a, 8, 8, 4, double, LayoutA>& a,
                     const fragment<matrix_b, 8, 8, 4, double, LayoutB>& b,
                     const fragment<accumulator, 8, 8, 4, double>& c, EMULATOR_LINE) {
    using namespace detail;
    d = c;
    for (int k = 0; k < 4; ++k) {
        double left = __shfl_sync(~0u, a.x[0], 4 * group() + k, 32, line);
        for (int i = 0; i < 2; ++i)
            d.x[i] = fma(left, __shfl_sync(~0u, b.x[0], 4 * (2 * member() + i) + k, 32, line), d.x[i]);
    }
}

}  // namespace nvcuda::wmma
