"""Each library node agrees with NumPy as its own semantics, as its expansion and as a native routine."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from sdfgjit.analysis.validation import validate
from sdfgjit.cpu.compilation import compile_image
from sdfgjit.cpu.program import Failed, Program
from sdfgjit.extension.expansion import expand_all
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import constant
from sdfgjit.ir.index import ONE, symbol
from sdfgjit.ir.interpreter import Interpreter, interpret
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Return
from sdfgjit.ir.sdfg import SDFG, Parameter
from sdfgjit.ops.definition import Extension
from sdfgjit.ops.lapack import Factorization
from sdfgjit.ops.products import Axpy, Dot, Gemm, Gemv, Product, Syrk, is_product

BLAS_TYPES = ["float32", "float64", "complex64", "complex128"]
WAYS = ["evaluate", "expand", "routine"]
SHAPES = {Gemm: ((3, 4), (4, 5)), Syrk: ((3, 4), (4, 3)), Gemv: ((3, 4), (4,)), Dot: ((4,), (4,))}


class Bench:
    """An SDFG under construction, with its arguments. Extents are symbols, and so is every stride but a unit one."""

    def __init__(self, dtype):
        self.dtype, self.random = np.dtype(dtype), np.random.default_rng(0)
        self.arrays, self.data, self.parameters, self.nodes, self.expected = {}, {}, {}, [], []

    def values(self, shape, layout="C"):
        """Small integers, whose products are exact. Matrices have gaps between rows; an "F" vector is strided."""
        padded = [2 * extent + 1 for extent in shape]
        real, imaginary = self.random.integers(-3, 4, (2, *padded))
        array = np.array(real + 1j * imaginary if self.dtype.kind == "c" else real, self.dtype, order=layout)
        step = 2 if layout == "F" and len(shape) == 1 else 1
        return array[tuple(slice(1, 1 + step * extent, step) for extent in shape)]

    def memlet(self, array):
        name = f"array{len(self.arrays)}"
        shape, strides = [], []
        for axis, stride in enumerate(array.strides):
            self.parameters[extent := f"{name}_shape{axis}"] = Parameter(name, "shape", axis)
            self.parameters[step := f"{name}_stride{axis}"] = Parameter(name, "stride", axis)
            shape.append(symbol(extent))
            strides.append(ONE if stride == array.itemsize else symbol(step))
        self.arrays[name], self.data[name] = array, Array(array.dtype, tuple(shape), tuple(strides), transient=False)
        return Memlet.whole(name, shape)

    def status(self):
        array = np.full(1, 99, np.int32)
        return array, self.memlet(array).first()

    def is_valid(self, node):
        """Whether the node has a routine for these arguments."""
        interpreter = Interpreter()
        for name, (argument, source, axis) in self.parameters.items():
            array = self.arrays[argument]
            interpreter.symbols[name] = (
                array.shape[axis] if source == "shape" else array.strides[axis] // array.itemsize
            )
        call = node.routine(self.data)
        return call is not None and bool(interpreter.value(call[0]))

    def run(self, way):
        sdfg = SDFG("f", self.data, self.parameters, (*self.nodes, Return(0, ())))
        if way == "expand":
            sdfg = replace(sdfg, body=tuple(part for node in self.nodes for part in node.expand(sdfg.names)))
        if way == "compiled":
            sdfg = expand_all(replace(sdfg, names=Names([*self.data, *self.parameters])))
        validate(sdfg)
        if way in ("routine", "compiled"):
            assert way == "compiled" or all(map(self.is_valid, self.nodes))
            assert not isinstance(Program(compile_image(sdfg))(list(self.arrays.values()), 1), Failed)
        else:
            interpret(sdfg, self.arrays)

    def expect(self, out, value):
        """`out` will hold `value`, and the rest of its buffer what it holds now."""
        before = out.copy()
        out[...] = value
        self.expected.append((out.base, out.base.copy()))
        out[...] = before

    def add_product(self, kind, layouts, alpha=1, accumulate=False, shapes=None):
        left, right = shapes or SHAPES[kind]
        a = self.values(left, layouts[0])
        b = a.T if kind is Syrk else self.values(right, layouts[1])
        out = self.values(np.shape(a @ b) or (1,), layouts[2])
        scale = self.dtype.type(alpha)
        self.expect(out, out + scale * (a @ b) if accumulate else scale * (a @ b))
        if not accumulate and self.dtype.kind in "fc":
            out[...] = np.nan
        first, result = self.memlet(a), self.memlet(out)
        second = first.permuted((1, 0)) if kind is Syrk else self.memlet(b)
        result = result.first() if kind is Dot else result
        self.nodes.append(Product(first, second, result, constant(alpha, self.dtype), accumulate, kind is Syrk))
        assert is_product(self.nodes[-1], kind)
        return out


def assert_expected(bench):
    for node, (got, want) in zip(bench.nodes, bench.expected, strict=True):
        if is_product(node, Syrk):
            got, want = np.tril(got), np.tril(want)
        np.testing.assert_array_equal(got, want, err_msg=str(node))


@pytest.mark.parametrize("dtype", BLAS_TYPES)
@pytest.mark.parametrize(
    ("kind", "way"), [case for case in itertools.product(SHAPES, WAYS) if case != (Dot, "routine")]
)
def test_products_in_every_layout(kind, dtype, way):
    bench = Bench(dtype)
    scales = [(1, False), (2 - 1j if bench.dtype.kind == "c" else -2, True), (3, False), (1, True)]
    cases = list(itertools.product(itertools.product("CF", repeat=3), scales))
    if way == "routine":  # Compiling costs more, so the four dtypes share the cases out.
        cases = [case for k, case in enumerate(cases) if (k + k // 4) % 4 == BLAS_TYPES.index(dtype)]
    for layout, (alpha, accumulate) in cases:
        bench.add_product(kind, layout, alpha, accumulate)
    bench.run(way)
    assert_expected(bench)


@pytest.mark.parametrize("way", ["evaluate", "expand"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "int64"])
@pytest.mark.parametrize("kind", SHAPES)
def test_products_that_blas_lacks(kind, dtype, way):
    bench = Bench(dtype)
    bench.add_product(kind, "CFC")
    bench.add_product(kind, "FCF", 1 if dtype == "bool" else 50, accumulate=True)
    assert not any(map(bench.is_valid, bench.nodes))
    bench.run(way)
    assert_expected(bench)


@pytest.mark.parametrize("way", WAYS)
def test_products_with_an_extent_of_one(way):
    bench = Bench("float64")
    for (rows, inner, columns), layout in zip(
        itertools.product((1, 3), repeat=3), itertools.cycle(["CCC", "FCF", "CFF"])
    ):
        bench.add_product(Gemm, layout, shapes=((rows, inner), (inner, columns)))
    bench.run(way)
    assert_expected(bench)


@pytest.mark.parametrize("way", ["evaluate", "expand"])
@pytest.mark.parametrize("kind", SHAPES)
def test_an_empty_sum_is_zero_and_is_not_left_to_blas(kind, way):
    bench = Bench("float64")
    left, right = SHAPES[kind]
    out = bench.add_product(kind, "CCC", shapes=((*left[:-1], 0), (0, *right[1:])))
    assert not bench.is_valid(bench.nodes[0])
    bench.run(way)
    assert not out.any()


@pytest.mark.parametrize(
    ("matrix", "vector"),
    [
        (np.ones((4, 4))[::-1], np.ones(4)),
        (np.ones((4, 8))[:, ::2], np.ones(4)),
        (np.broadcast_to(np.ones(4), (4, 4)), np.ones(4)),
        (np.ones((4, 4)), np.ones(4)[::-1]),
        (np.ones((4, 4)), np.broadcast_to(1.0, 4)),
        (np.ones((4, 4)), np.lib.stride_tricks.as_strided(np.ones(1), (1,), (8 * 2**31,))),
    ],
    ids=["reversed rows", "gaps", "repeated rows", "reversed vector", "repeated element", "wide stride"],
)
def test_strides_that_blas_cannot_take(matrix, vector):
    bench = Bench("float64")
    assert not bench.is_valid(Product(*map(bench.memlet, (matrix, vector, np.ones(4))), constant(1, bench.dtype)))


@pytest.mark.parametrize("way", ["evaluate", "compiled"])
@pytest.mark.parametrize("dtype", BLAS_TYPES)
def test_axpy(dtype, way):
    bench = Bench(dtype)
    for x_layout, y_layout, alpha in itertools.product("CF", "CF", [1, 2 - 1j if bench.dtype.kind == "c" else -2]):
        x, y = bench.values((7,), x_layout), bench.values((7,), y_layout)
        bench.expect(y, y + alpha * x)
        bench.nodes.append(Extension(Axpy(alpha), (bench.memlet(x), bench.memlet(y))))
    bench.run(way)
    assert_expected(bench)


@pytest.mark.parametrize("way", ["evaluate", "routine"])
@pytest.mark.parametrize("dtype", BLAS_TYPES)
def test_solve_pivots_and_reports_a_singular_matrix(dtype, way):
    bench = Bench(dtype)
    regular = (bench.values((4, 4)) * (1 - np.eye(4))[::-1] + 20 * np.eye(4))[::-1].astype(dtype)
    sides, outcomes = bench.values((4, 2)), []
    for matrix in (regular, np.ones((4, 4), dtype)):
        a, b, (info, status) = np.array(matrix, order="F"), np.array(sides, order="F"), bench.status()
        bench.nodes.append(Factorization("Solve", (*map(bench.memlet, (a, b, np.zeros(4, np.int32))), status)))
        outcomes.append((b, info))
    bench.run(way)
    np.testing.assert_allclose(outcomes[0][0], np.linalg.solve(regular, sides), atol=10 * np.finfo(dtype).eps)
    assert [info[0] > 0 for _, info in outcomes] == [False, True]


@pytest.mark.parametrize("way", ["evaluate", "routine"])
@pytest.mark.parametrize("dtype", BLAS_TYPES)
def test_cholesky_uses_the_lower_triangle_and_reports_an_indefinite_matrix(dtype, way):
    bench = Bench(dtype)
    factor, upper = np.tril(bench.values((4, 4)), -1) + 4 * np.eye(4), np.triu(bench.values((4, 4)), 1)
    outcomes = []
    for sign in (1, -1):
        a, (info, status) = np.array(sign * np.tril(factor @ factor.conj().T) + upper, dtype, order="F"), bench.status()
        bench.nodes.append(Factorization("Cholesky", (bench.memlet(a), status)))
        outcomes.append((a, info))
    bench.run(way)
    np.testing.assert_allclose(outcomes[0][0], factor + upper, atol=100 * np.finfo(dtype).eps)
    assert [info[0] > 0 for _, info in outcomes] == [False, True]
