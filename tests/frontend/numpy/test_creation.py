import numpy as np


def test_arange(like_numpy, raises_in_compiled_code):
    def ranges(n, negative, s):
        whole = np.arange(n, negative, -1), np.arange(negative), np.arange(300, dtype=np.uint8)
        return whole, np.arange(0, 1, 0.1), np.arange(0, 5, s, dtype=int), np.arange(0, 1, np.inf)

    like_numpy(ranges)
    raises_in_compiled_code(lambda negative, n: np.arange(negative, n, dtype=np.uint8), OverflowError)


def test_linspace(like_numpy):
    def samples(single, n, s):
        ends = np.linspace(0, s, 1), np.linspace(0, s, 0), np.linspace(0, 9, 4, False, dtype=int)
        return ends, np.linspace(single[0], 1, 7), np.linspace(0, s, n, retstep=True)

    like_numpy(samples)


def test_grids(like_numpy):
    def grids(x, index, n, s):
        sliced = np.mgrid[0:n, 1:5:2], np.mgrid[0:1:5j, -1:s:0.3], np.mgrid[0 : 1 : n * 1j], np.indices((2, n))
        return sliced, np.meshgrid(x, index[:3]), np.meshgrid(x, index, indexing="ij", sparse=True)

    like_numpy(grids)


def test_arrays_from_python_values(like_numpy):
    def build(columns, single, x, n, s):
        nested = np.array([columns, columns]), np.array([[n, s], [True, 2]]), np.array([single[0], s]), np.array([])
        return nested, np.array(range(n)), np.full((2, 6), x), np.full(2, s, int), np.eye(n, 4, 1), np.float32(x)

    like_numpy(build)
