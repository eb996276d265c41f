"""Products of vectors and matrices. An output never overlaps an input."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from sdfgjit.ir.bodies import map_nest
from sdfgjit.ir.data import Data, DType
from sdfgjit.ir.expr import BOOL, Constant, Expr, Read, all_of, at_most, constant, operation
from sdfgjit.ir.index import ONE, Index, maximum, product, symbol
from sdfgjit.ir.interning import derived
from sdfgjit.ir.library import Arguments, LibraryNode, Routine
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Body, Tasklet

PREFIXES = {"float32": "s", "float64": "d", "complex64": "c", "complex128": "z"}
LARGEST_SIZE = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Product(LibraryNode):
    """`out = alpha * a @ b`, or with `accumulate`, `out += alpha * a @ b`."""

    a: Memlet
    b: Memlet
    out: Memlet
    alpha: Expr
    accumulate: bool = False

    @property
    def dtype(self) -> DType:
        return self.alpha.dtype

    @derived
    def inputs(self) -> tuple[Memlet, ...]:
        return (self.a, self.b, *self.alpha.reads, *([self.out] if self.accumulate else []))

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return (self.out,)

    @property
    def work(self) -> Index:
        return self.out.volume * self.a.shape[-1]

    def evaluate(self, array: Callable[[Memlet], NDArray[Any]], value: Callable[[Expr], Any]) -> None:
        result = array(self.a) @ array(self.b)
        result = result if is_one(self.alpha) else value(self.alpha) * result
        array(self.out)[...] = array(self.out) + result if self.accumulate else result

    def expand(self, names: Names) -> Body:
        rows, columns = self.a.shape[:-1], self.b.shape[1:]
        i, j = ([symbol(names.fresh(hint)) for _ in shape] for hint, shape in (("i", rows), ("j", columns)))
        k = symbol(names.fresh("k"))
        term = _scaled(self.alpha, Read(self.dtype, self.a.at([*i, k])))
        factor = Read(self.dtype, self.b.at([k, *j]))
        is_logical = self.dtype == BOOL
        term = operation("logical_and" if is_logical else "product", self.dtype, term, factor)
        update = Tasklet(self.out.at(i + j), term, "logical_or" if is_logical else "add", line=self.line)
        ranges = [*zip(i, rows, strict=True), (k, self.a.shape[-1]), *zip(j, columns, strict=True)]
        if columns and rows[0].is_constant and not self.a.shape[-1].is_constant:
            ranges[:2] = ranges[1::-1]  # A few rows share one pass over `b`.
        body = (map_nest([index for index, _ in ranges], [extent for _, extent in ranges], update),)
        if self.accumulate:
            return body
        position = [symbol(names.fresh("i")) for _ in self.out.shape]
        clear = Tasklet(self.out.at(position), constant(0, self.dtype), line=self.line)
        return (map_nest(position, self.out.shape, clear), *body)

    @property
    def _beta(self) -> Expr:
        return constant(int(self.accumulate), self.dtype)


@dataclass(frozen=True, eq=False)
class Gemm(Product):
    """A matrix times a matrix."""

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, Routine] | None:
        a, b, out = self.a, self.b, self.out
        if out.strides(data[out.container].strides)[0] is not ONE:
            a, b, out = b.permuted((1, 0)), a.permuted((1, 0)), out.permuted((1, 0))
        first, second, result = (_Matrix.of(memlet, data) for memlet in (a, b, out))
        if not (first and second and result and result.flag == "N" and self.dtype.name in PREFIXES):
            return None
        arguments: Arguments = (first.flag, second.flag, *out.shape, a.shape[1], self.alpha, a.first(), first.lead)
        arguments += (b.first(), second.lead, self._beta, out.first(), result.lead)
        valid = all_of(first.valid, second.valid, result.valid)
        return valid, Routine(PREFIXES[self.dtype.name] + "gemm", arguments)


@dataclass(frozen=True, eq=False)
class Syrk(Product):
    """A matrix times its own transpose. Only the lower triangle of `out` has to be computed."""

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, Routine] | None:
        a, out = _Matrix.of(self.a, data), _Matrix.of(self.out, data)
        if not (a and out and self.dtype.name in PREFIXES):
            return None
        arguments: Arguments = (
            "L" if out.flag == "N" else "U",
            a.flag,
            *self.a.shape,
            self.alpha,
            self.a.first(),
            a.lead,
        )
        arguments += (self._beta, self.out.first(), out.lead)
        return all_of(a.valid, out.valid), Routine(PREFIXES[self.dtype.name] + "syrk", arguments)


@dataclass(frozen=True, eq=False)
class Gemv(Product):
    """A matrix `a` times a vector `b`."""

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, Routine] | None:
        matrix = _Matrix.of(self.a, data)
        if not matrix or self.dtype.name not in PREFIXES:
            return None
        (b_step, b_valid), (out_step, out_valid) = _vector(self.b, data), _vector(self.out, data)
        shape = self.a.shape if matrix.flag == "N" else self.a.shape[::-1]
        arguments: Arguments = (matrix.flag, *shape, self.alpha, self.a.first(), matrix.lead, self.b.first(), b_step)
        arguments += (self._beta, self.out.first(), out_step)
        return all_of(matrix.valid, b_valid, out_valid), Routine(PREFIXES[self.dtype.name] + "gemv", arguments)


@dataclass(frozen=True, eq=False)
class Dot(Product):
    """A vector times a vector."""

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, Routine] | None:
        # BLAS libraries disagree on how `dot` returns its result, so this is the product of one row.
        if self.dtype.name not in PREFIXES or not data[self.out.container].shape:
            return None
        (a_step, a_valid), (b_step, b_valid) = _vector(self.a, data), _vector(self.b, data)
        arguments: Arguments = ("N", ONE, self.a.shape[0], self.alpha, self.a.first(), a_step, self.b.first(), b_step)
        arguments += (self._beta, self.out, ONE)
        return all_of(a_valid, b_valid), Routine(PREFIXES[self.dtype.name] + "gemv", arguments)


@dataclass(frozen=True, eq=False)
class Axpy(LibraryNode):
    """`y += alpha * x`, perhaps with one rounding."""

    alpha: Expr
    x: Memlet
    y: Memlet

    @derived
    def inputs(self) -> tuple[Memlet, ...]:
        return (self.x, self.y, *self.alpha.reads)

    @property
    def outputs(self) -> tuple[Memlet, ...]:
        return (self.y,)

    @property
    def work(self) -> Index:
        return self.y.volume

    def evaluate(self, array: Callable[[Memlet], NDArray[Any]], value: Callable[[Expr], Any]) -> None:
        array(self.y)[...] += value(self.alpha) * array(self.x)

    def expand(self, names: Names) -> Body:
        i = [symbol(names.fresh("i"))]
        term = _scaled(self.alpha, Read(self.alpha.dtype, self.x.at(i)))
        return (map_nest(i, self.y.shape, Tasklet(self.y.at(i), term, "add", line=self.line)),)

    def routine(self, data: Mapping[str, Data]) -> tuple[Expr, Routine] | None:
        if self.alpha.dtype.name not in PREFIXES:
            return None
        (x_step, x_valid), (y_step, y_valid) = _vector(self.x, data), _vector(self.y, data)
        arguments: Arguments = (self.y.shape[0], self.alpha, self.x.first(), x_step, self.y.first(), y_step)
        return all_of(x_valid, y_valid), Routine(PREFIXES[self.alpha.dtype.name] + "axpy", arguments)


@dataclass(frozen=True)
class _Matrix:
    """A memlet as BLAS sees it: column-major ("N") or the transpose of that ("T")."""

    flag: str
    lead: Index
    valid: Expr

    @staticmethod
    def of(memlet: Memlet, data: Mapping[str, Data]) -> _Matrix | None:
        strides = memlet.strides(data[memlet.container].strides)
        for flag, fast, slow in (("N", 0, 1), ("T", 1, 0)):
            if strides[fast] is ONE or memlet.shape[fast] is ONE:
                lead = maximum(memlet.shape[fast], 1) if memlet.shape[slow] is ONE else strides[slow]
                sizes = (_fits(size) for size in (*memlet.shape, lead))
                return _Matrix(flag, lead, all_of(at_most(memlet.shape[fast], lead), *sizes))
        return None


def is_one(expr: Expr) -> bool:
    return isinstance(expr, Constant) and bool(expr.value == 1)


def _fits(size: Index) -> Expr:
    return all_of(at_most(1, size), at_most(size, LARGEST_SIZE))


def _vector(memlet: Memlet, data: Mapping[str, Data]) -> tuple[Index, Expr]:
    (step,) = memlet.strides(data[memlet.container].strides)
    return step, all_of(_fits(step), _fits(product(memlet.shape)))


def _scaled(alpha: Expr, value: Expr) -> Expr:
    return value if is_one(alpha) else operation("product", alpha.dtype, alpha, value)
