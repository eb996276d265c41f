"""BLAS and LAPACK on every device."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sdfgjit_cuda.devices.checks import PRECISIONS
from sdfgjit_cuda.devices.interface import Pointer
from tests.cuda.devices.kernels import get, put

each_precision = pytest.mark.parametrize("prefix", PRECISIONS)


def call(device, name, *arguments):
    """Arrays are copied to the device in column-major order, and back in place."""
    arrays = {i: put(device, x.T) for i, x in enumerate(arguments) if isinstance(x, np.ndarray)}
    device.routine(name, [Pointer(arrays[i].ptr) if i in arrays else x for i, x in enumerate(arguments)])
    for i, memory in arrays.items():
        arguments[i].T[...] = get(device, memory, arguments[i].T.shape, arguments[i].dtype)


def operands(prefix, *shapes):
    random = np.random.default_rng(0)
    unit = 1j if prefix in "cz" else 0
    return [(random.normal(size=s) + unit * random.normal(size=s)).astype(PRECISIONS[prefix]) for s in shapes]


def factor(prefix):
    return 0.3 - 2j if prefix in "cz" else 0.3


def assert_close(actual, expected):
    """Too tight for TF32."""
    assert_allclose(actual, expected, rtol=0, atol=50 * np.finfo(actual.dtype).eps * abs(expected).max())


@each_precision
def test_gemm(device, prefix):
    a, b, c = operands(prefix, (40, 32), (48, 32), (41, 48))
    expected = np.vstack([factor(prefix) * a @ b.conj().T + 2 * c[:40], c[40:]])
    call(device, prefix + "gemm", "N", "C", 40, 48, 32, factor(prefix), a, 40, b, 48, 2, c, 41)
    assert_close(c, expected)


@each_precision
def test_syrk(device, prefix):
    a, c = operands(prefix, (5, 3), (3, 3))
    expected = np.triu(factor(prefix) * a.T @ a - c) + np.tril(c, -1)
    call(device, prefix + "syrk", "U", "T", 3, 5, factor(prefix), a, 5, -1.0, c, 3)
    assert_close(c, expected)


@each_precision
def test_gemv_ignores_a_target_that_it_scales_by_zero(device, prefix):
    a, x = operands(prefix, (5, 3), 10)
    y = np.full(3, np.nan, a.dtype)
    call(device, prefix + "gemv", "T", 5, 3, factor(prefix), a, 5, x, 2, 0.0, y, 1)
    assert_close(y, factor(prefix) * a.T @ x[::2])


@each_precision
def test_axpy(device, prefix):
    x, y = operands(prefix, 12, 4)
    expected = factor(prefix) * x[::3] + y
    call(device, prefix + "axpy", 4, factor(prefix), x, 3, y, 1)
    assert_close(y, expected)


@each_precision
def test_gesv(device, prefix):
    a, x = operands(prefix, (4, 4), (4, 2))
    a += 8 * np.eye(4)[::-1]
    b, pivots, info = a @ x, np.zeros(4, np.int32), np.full(1, 9, np.int32)
    call(device, prefix + "gesv", 4, 2, a, 4, pivots, b, 4, info)
    assert (info[0], pivots[0]) == (0, 4)
    assert_close(b, x)


@each_precision
def test_potrf(device, prefix):
    (root,) = operands(prefix, (4, 4))
    a, info = root @ root.conj().T + np.eye(4, dtype=root.dtype), np.full(1, 9, np.int32)
    expected = np.linalg.cholesky(a) + np.triu(a, 1)
    call(device, prefix + "potrf", "L", 4, a, 4, info)
    assert info[0] == 0
    assert_close(a, expected)


def test_info_names_the_pivot_that_fails(device):
    call(device, "dgesv", 2, 1, np.ones((2, 2)), 2, np.zeros(2, np.int32), np.ones(2), 2, info := np.zeros(1, np.int32))
    assert info[0] == 2
    call(device, "dpotrf", "L", 3, np.diag([1.0, 1, -1]), 3, info)
    assert info[0] == 3


def test_an_empty_matrix_succeeds(device):
    nothing, first, second = np.zeros(0), np.full(1, 9, np.int32), np.full(1, 9, np.int32)
    call(device, "dgesv", 0, 1, nothing, 1, nothing, nothing, 1, first)
    call(device, "dpotrf", "L", 0, nothing, 1, second)
    assert first[0] == second[0] == 0


def test_a_bad_call_is_refused(device):
    x = np.zeros(1)
    for error, message, name, *arguments in [
        (LookupError, "no routine", "ddot"),
        (TypeError, "takes 6 arguments", "daxpy", 1),
        (TypeError, "argument 1", "daxpy", 1, 1j, x, 1, x, 1),
        (TypeError, "argument 2", "daxpy", 1, 1.0, 4096, 1, x, 1),
        (OverflowError, "32 bits", "daxpy", 2**31, 1.0, x, 1, x, 1),
        (ValueError, "one of", "dpotrf", "N", 1, x, 1, x),
        (ValueError, "one of", "dsyrk", "L", "U", 1, 1, 1.0, x, 1, 0.0, x, 1),
    ]:
        with pytest.raises(error, match=message):
            call(device, name, *arguments)
