"""Code that is translated, and so goes through our optimizer, against the same code under Numba."""

import copy
import math
from collections import namedtuple

import numba
import numpy as np
import pytest
from agreement import assert_same
from numba.extending import overload, register_jitable

import sdfgjit

Point = namedtuple("Point", "x weight")
i1, i2, i4, u1, u4, u8, f4 = np.int8, np.int16, np.int32, np.uint8, np.uint32, np.uint64, np.float32
BYTES = np.array([200, 100, 255, 3], u1)
SINGLES = np.array([0.1, 1.7, -2.3, 1e-3, 7.7], f4)
DOUBLES = np.array([0.1, -1.7, 2.3, 0.0, 7.7, 3.0])
MATRIX = np.arange(12.0).reshape(3, 4) / 7
PRIME = 1_000_003
CASES = []


def case(*calls, rtol=0.0, **options):
    def register(function):
        CASES.append(pytest.param(function, calls, rtol, options, id=function.__name__))
        return function

    return register


def outcome(function, arguments):
    arguments = copy.deepcopy(arguments)
    try:
        return function(*arguments), arguments
    except (ArithmeticError, AssertionError, ValueError) as error:
        return type(error), arguments


# Numbers


@case(
    (i1(100), i1(-7)),
    (u1(200), u1(201)),
    (u8(2**63 + 5), 3),
    (u4(4e9), i4(-3)),
    (2**62 + 1, 7),
    (-(2**63), 5),
    (f4(0.1), 3),
    (f4(0.1), i2(3)),
    (f4(0.1), 0.3),
    (True, True),
    (-7.5, 2),
)
def arithmetic(x, y):
    return x + y, x - y, x * y, x / y, x // y, x % y, -x, +x, abs(x), x < y, x == y, x + 1, 2 * x, x * 0.1, divmod(x, y)


@case((i1(-100), u1(3)), (u1(200), 60), (u8(2**64 - 1), 1), (-(2**62), 3), (u4(2**32 - 1), u4(31)))
def bits(x, y):
    return x << y, x >> y, x & y, x | y, x ^ y, ~x, x << 3, x >> 1, x & 0xFF, x ^ 0xCBF29CE484222325


@case((True, False))
def flags(x, y):
    return x & y, x | y, x ^ y, ~x, not x, x + y, x and y, x or 3, int(x), x * 1.5


@case((3, 50), (3, -1), (-1, -3), (0, -1), (i1(7), i1(5)), (1.1, 13), (f4(1.1), 9), (1.7, -3), (0.0, -2), (-8.0, 0.5))
def powers(x, y):
    return x**y, x**2, x**7, pow(x, y), x**1, x**0


@case((1.3,), (f4(1.3),), (0.0,))
def negative_powers(x):
    return x**-2, x**-1, 10**-2, 2**63, math.pow(x, 5)


@case((1.0, 0.0), (1, 0), (f4(1), f4(0)), (1.0, 2.0))
@case((1.0, 0.0), (1, 0), (0, 0), (-1.0, 0.0), error_model="numpy")
def division(x, y):
    return x / y, x // y, x % y


@case((np.zeros(2),))
def division_of_elements(a):
    a[0] = 5
    return a[0] / a[1]


@case((-1.0,), (0.0,), (1000.0,), (f4(0.3),), (i1(2),), rtol=1e-6)
def math_never_raises(x):
    return math.sqrt(x), math.log(x), math.exp(x), math.acos(x), math.atan2(x, 2), np.sqrt(x), np.tanh(x), math.erf(x)


@case((2.5,), (-3.5,), (f4(300.7),), (300,), (u1(7),))
def conversions(x):
    rounded = int(x), float(x), bool(x), round(x), math.floor(x), math.ceil(x), math.trunc(x), math.isnan(x)
    return (
        rounded,
        np.int8(int(x)),
        np.uint8(int(x)) + np.uint8(250),
        numba.float32(x) / 3,
        numba.int32(x),
        complex(x, 1),
    )


@case((1, 2.5), (np.nan, 1.0), (1.0, np.nan), (u1(3), i1(-1)), (f4(0.1), 0))
def extremes(x, y):
    return max(x, y), min(x, y), max(x, y, 2), np.maximum(x, y), np.minimum(x, y)


@case((1 + 2j, 3), (np.complex64(0.5 + 2j), f4(2)), (1j, 0.0), rtol=1e-7)
def complex_numbers(z, x):
    return z * x, z + x, z**2, abs(z), z.real, z.imag, z / x, z == x


@case((30,))
def wrapping_hash(n):
    digest = 7
    for i in range(n):
        digest = digest * PRIME + i
    return digest


@case((BYTES,))
def fnv(data):
    digest = np.uint64(0xCBF29CE484222325)
    for byte in data:
        digest ^= byte
        digest *= np.uint64(0x100000001B3)
    return digest


# Variables


@case((BYTES,), (SINGLES,), (SINGLES[:0],), (BYTES > 150,))
def total(a):
    result = 0
    for i in range(len(a)):
        result += a[i]
    return result


@case((2**53 + 1, True), (2**53 + 1, False))
def unified(x, flag):
    y = x
    before = y + 1
    if flag:
        y = 0.5
    return before, y, (x if flag else 0.5)


@case((1,), (-1,))
def unified_result(x):
    if x > 0:
        return 1, x
    return 0.5, x


@case((u8(27),), (27,))
def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps, n


@case((1000, 300), locals={"single": numba.float32, "byte": numba.uint8, "i": numba.int8})
def declared(n, byte):
    single, counted = 0.0, 0
    for i in range(n):
        single += 0.1
        byte += 1
        counted += i
    return single, byte, counted


@case((0,), (3,))
def unassigned(n):
    for i in range(n):  # noqa: B007
        pass
    return i


@case((2,), (2, None), (2, 0.5), (BYTES, None))
def optional(x, scale=None):
    if scale is None:
        return x
    return x * scale


@case((DOUBLES, 7), (DOUBLES, 9))
def maybe_found(a, limit):
    found = None
    for i, x in enumerate(a):
        if limit <= x < 100:
            found = i
            break
    return found


@case((Point(u1(200), f4(0.1)), "double"), (Point(u1(200), f4(0.1)), "keep"))
def tuples(point, mode):
    x, weight = point
    a = b = x + x
    a, b = b * weight, a
    return Point(a, b) if mode == "double" else Point(point.weight * 1.0, point[0] + point.x)


@case((i4(5),), (u1(5),))
def counters(n):
    out = np.zeros(n)
    for i in range(1, n):
        out[i] = out[i - 1] + (i - 3) * np.float32(0.1)
    return out, i


@case((-1,), (1,))
def raising(x):
    if x < 0:
        raise ValueError("negative")

    return np.iinfo(np.int32).max + x, np.finfo(np.float32).eps * x, np.pi


# Arrays


@case((BYTES, BYTES), (BYTES, 300), (SINGLES, 3), (SINGLES, 0.1), (BYTES, f4(0.1)), (BYTES > 150, BYTES > 50))
def array_expressions(a, b):
    named = a + b
    return named, named // 2, (a + b) // 2, a * b + a, a / b, a > b, a**2, np.sqrt(a * b * a), np.maximum(a, b)


@case((MATRIX,), (MATRIX.T,), (MATRIX.T[1:],))
def layouts(a):
    return a * 2, a.copy(), np.zeros_like(a), a.astype(np.float32), a.ravel(), a.T + 1, np.where(a.copy() > 1, 1, 0.5)


@case((np.array([5, -7]), np.array([0, 2])))
def array_division(a, b):
    return a // b, a % b, a / b, -a, np.abs(a), a << b


@case((BYTES.astype(i2) * 100, i2(100)), (SINGLES, 0.1), (SINGLES, SINGLES * 3), (BYTES.astype(i1), BYTES))
def in_place(a, b):
    a += b
    a[1:] *= 3
    a[0] -= 201
    a[a > 50] += a[0]
    return a


@case((DOUBLES, MATRIX + 1))
def overlapping(a, m):
    a[1:] += a[:-1]
    m -= m[0]
    a[1:] = a[:-1]


@case((BYTES, 300), (BYTES, -1), (BYTES.astype(i2), 2.7), (SINGLES, 2**53 + 2**29 + 1))
def stores(a, x):
    a[0] = x
    a[2:] = x
    b = np.full(2, x, a.dtype)
    b[1:].fill(x + 1)
    return b


@case((BYTES,), (BYTES.astype(i1),), (BYTES > 150,), (BYTES.astype(u4) << 24,), (DOUBLES,))
def reductions(a):
    return a.sum(), np.prod(a), a.mean(), a.cumsum(), a.min(), np.max(a), a.argmax(), a.any(), np.sum(a + a), len(a)


@case((np.full(3000, 0.1, f4),), (np.full((30, 100), 0.1, f4),))
def single_precision_sum(a):
    return a.sum()


SPREAD = np.random.default_rng(0).normal(size=(8, 8)) * 10.0 ** np.random.default_rng(1).integers(-3, 4, (8, 8))


@case((SPREAD,), (SPREAD.T,), (SPREAD[::-1, 1:],), (SPREAD[:2, :4].copy().T,))
def short_sums(a):
    return a.sum(axis=1), a.sum(0), a[0].sum(), a[1].mean(), (a[1] * 1j).sum()


@case(*((SPREAD[k:].copy().T,) for k in range(5)))
def reductions_of_strided_blocks(a):
    return a[:2, :4].sum(), a[:2, :4].T.sum(), a[:3, :3].prod(), a[:3, :3].T.prod()


@case(*((SPREAD[k : k + 2, :4].copy().T,) for k in range(7)))
def short_sum_in_fortran_order(a):
    return a.sum(), a.mean()


@case((np.array([1.0, np.nan, 3.0]),), (np.zeros(0),))
def extremes_of_arrays(a):
    return a.max(), a.min(), a.argmax(), np.argmin(a)


@case((MATRIX,), rtol=1e-14)
def matrices(a):
    joined = np.concatenate((a, a)).reshape(4, -1)
    return a @ a.T, np.dot(a[0], a[1]), a.sum(axis=0), np.outer(a[0], a[1]), joined, a.shape, a[np.array([2, 0])]


@case((MATRIX, BYTES))
def views_and_copies(m, a):
    np.flip(m)[0, 0] = -1
    np.diag(m)[0] = -2
    np.transpose(m, (1, 0))[1, 0] = -3
    m[:, :2].ravel()[2] = -4
    m.ravel()[5] = -5
    np.asarray(m)[2, 0] = -6
    same = m.shape == m.T.shape or m.ndim == 3
    return np.triu(m, 1), np.diag(a), np.nonzero(a), np.stack((a, a)), a[a[3] // a[3]], a.dtype.type(300), same


@case((3,))
def creation(n):
    filled = np.zeros(n, dtype=numba.float32), np.ones((n, 2), numba.int16), np.full(n, np.uint8(7)), np.eye(n)
    return (
        filled,
        np.arange(n),
        np.arange(1, 9, n),
        np.linspace(0.1, 1, 7),
        np.array([[n, 2], [3, 4]]),
        np.array([n, 0.5]),
    )


@case((BYTES, MATRIX))
def iteration(a, m):
    result = 0
    for x, y in zip(a, a[::-1]):  # noqa: B905
        result += x * y
    for row in m:
        result += row[0]
    for i, j in np.ndindex(m.shape):
        result += m[i, j] * j
    for k in (1, 2):
        result += k
    return result


@case((BYTES,))
def histogram(a):
    counts = np.zeros(4, np.uint8)
    for x in a:
        counts[bucket(x)] += 200
    return counts


# Helpers


@numba.njit
def bucket(x, width=64):
    return x // width


@register_jitable
def doubled(x):
    return x + x


def bit_width(x):
    pass


@overload(bit_width)
def _bit_width(x):
    width = x.bitwidth
    return lambda x: width


@numba.njit("int8(float64)")
def truncated(x):
    return x


@numba.njit(error_model="numpy")
def ratio(x, y):
    return x / y


@case((u1(200),), (f4(0.1),))
def helpers(x):
    return bucket(x), bucket(width=3, x=x), doubled(x), bit_width(x), truncated(x / 3) * np.float32(0.1), ratio(x, 0)


@pytest.mark.parametrize(("function", "calls", "rtol", "options"), CASES)
def test_a_translation_gives_numbas_values(function, calls, rtol, options):
    theirs, ours = numba.njit(function, **options), sdfgjit.njit(function, strict=True, **options)
    for arguments in calls:
        expected, where = outcome(theirs, arguments), repr(arguments)
        assert_same(expected, outcome(ours, arguments), rtol, where)
        translation = ours.numba_function.translation(list(map(numba.typeof, arguments)), {})
        assert translation, f"{where} is left to Numba"
        # Python runs what is left of a translation when compiled code cannot go on.
        assert_same(expected, outcome(translation.from_python, arguments), rtol, f"in Python: {where}")
