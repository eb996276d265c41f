"""A matrix product on tensor cores, from three fragment operations that are registered as library nodes.

A fragment is a tile that is spread over the 32 lanes of a warp. Between the nodes it is an array with a row for each
lane. Each node also has a NumPy expansion, so the same function runs in plain Python and on the CPU.

    python examples/tensor_cores.py                                # on the CPU
    python examples/tensor_cores.py --cuda                         # on a GPU, after pip install '.[cuda]'
    SDFGJIT_CUDA_EMULATE=1 python examples/tensor_cores.py --cuda  # on the emulator, with a C++ compiler
"""

import sys

import numpy as np

import sdfgjit

HEADER = """
#include <mma.h>
namespace wmma = nvcuda::wmma;
using Sum = wmma::fragment<wmma::accumulator, 8, 8, 4, double>;
"""


def in_a_warp(code):
    return sdfgjit.NativeCode(code, threads=32, header=HEADER)


class Fill(sdfgjit.LibraryNode):
    outputs = ("fragment",)
    value: float = 0.0

    def allocate(self):
        return np.empty((32, 2))


@Fill.expansion("numpy")
def fill_in_numpy(node, fragment):
    fragment[...] = node.value


@Fill.expansion("wmma", target="cuda", builds=True)
def fill_with_wmma(node, fragment):
    return in_a_warp(f"""
        Sum sum;
        wmma::fill_fragment(sum, {float(node.value)!r});
        for (int k = 0; k < 2; ++k) fragment(lane, k) = sum.x[k];
    """)


class MultiplyAdd(sdfgjit.LibraryNode):
    """Adds the product of an 8 x 4 and a 4 x 8 tile. Each starts at a multiple of 32 bytes, in rows of even length."""

    inputs = ("a", "b")
    outputs = ("fragment",)


@MultiplyAdd.expansion("numpy")
def multiply_in_numpy(node, a, b, fragment):
    fragment += (a @ b).reshape(32, 2)


@MultiplyAdd.expansion("wmma", target="cuda", builds=True)
def multiply_with_wmma(node, a, b, fragment):
    return in_a_warp("""
        wmma::fragment<wmma::matrix_a, 8, 8, 4, double, wmma::row_major> left;
        wmma::fragment<wmma::matrix_b, 8, 8, 4, double, wmma::row_major> right;
        wmma::load_matrix_sync(left, a.data, a.strides[0]);
        wmma::load_matrix_sync(right, b.data, b.strides[0]);
        Sum sum;
        for (int k = 0; k < 2; ++k) sum.x[k] = fragment(lane, k);
        wmma::mma_sync(sum, left, right, sum);
        for (int k = 0; k < 2; ++k) fragment(lane, k) = sum.x[k];
    """)


class Store(sdfgjit.LibraryNode):
    inputs = ("fragment",)
    outputs = ("tile",)


@Store.expansion("numpy")
def store_in_numpy(node, fragment, tile):
    tile[...] = fragment.reshape(8, 8)


@Store.expansion("wmma", target="cuda", builds=True)
def store_with_wmma(node, fragment, tile):
    return in_a_warp("""
        Sum sum;
        for (int k = 0; k < 2; ++k) sum.x[k] = fragment(lane, k);
        wmma::store_matrix_sync(tile.data, sum, tile.strides[0], wmma::mem_row_major);
    """)


zeros, multiply_add, store = Fill(), MultiplyAdd(), Store()


def product(a, b):
    """Of C-contiguous float64 matrices whose extents are multiples of 8. On a GPU, a warp makes each tile."""
    c = np.empty((a.shape[0], b.shape[1]))
    for i in range(a.shape[0] // 8):
        for j in range(b.shape[1] // 8):
            rows, columns, fragment = slice(8 * i, 8 * i + 8), slice(8 * j, 8 * j + 8), zeros()
            for k in range(a.shape[1] // 4):
                multiply_add(a[rows, 4 * k : 4 * k + 4], b[4 * k : 4 * k + 4, columns], fragment)
            store(fragment, c[rows, columns])
    return c


def main():
    generator = np.random.default_rng(0)
    a, b = generator.random((64, 32)), generator.random((32, 48))
    compiled = sdfgjit.jit(product, target="cuda" if "--cuda" in sys.argv else "cpu", strict=True)
    print("same as NumPy:", np.allclose(compiled(a, b), a @ b, rtol=1e-13, atol=0))


if __name__ == "__main__":
    main()
