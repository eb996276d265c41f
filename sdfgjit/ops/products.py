"""The products of BLAS.

A call of one of these nodes may have batches, transposes, mixed dtypes and operands that overlap. Its expansion is
NumPy code. There and everywhere else, the tracer brings `a @ b` into one plain form, the `Product`. The optimizer
rewrites that, and in the end turns it into maps or leaves it to the `routine` of its definition.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar, TypeGuard

import numpy as np

from sdfgjit.ir.bodies import map_nest
from sdfgjit.ir.data import Data, DType
from sdfgjit.ir.expr import BOOL, Constant, Expr, Read, all_of, constant, operation
from sdfgjit.ir.index import ONE, Index, symbol
from sdfgjit.ir.interning import derived
from sdfgjit.ir.library import ExternCall, ValueOf, ViewOf
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Body, Tasklet
from sdfgjit.ir.printer import format_expr
from sdfgjit.ops.definition import Application, LibraryNode, exported, require
from sdfgjit.ops.fortran import PREFIXES, as_matrix, as_vector, routine_call

# The condition under which BLAS accepts the sizes, and the call; or None if it never accepts the layout.
Routine = tuple[Expr, ExternCall] | None


def sum_of_products(products: Any, axis: Any = None, keepdims: Any = False) -> Any:
    """A sum in its terms' dtype, for a traced formula that stands for a call to BLAS. It may use FMA."""
    return np.sum(products, axis, products.dtype, keepdims=keepdims)


def _store_scaled(node: Gemm | Gemv, product: Any, out: Any) -> None:
    """Store `alpha * product + beta * out`. As in BLAS, `out` is not read if `beta` is zero."""
    if node.alpha != 1:
        product = node.alpha * product
    out[...] = product if node.beta == 0 else product + node.beta * out


@exported
class Axpy(LibraryNode):
    """`y += alpha * x`."""

    inputs: ClassVar = ("x",)
    outputs: ClassVar = ("y",)
    alpha: complex = 1

    def validate(self, x: Any, y: Any) -> None:
        require(x.shape == y.shape, "Axpy needs x and y of one shape")

    def cost(self, x: Any, y: Any) -> Any:
        return 2 * prod(y)


@Axpy.expansion("maps")
def _axpy(node: Axpy, x: Any, y: Any) -> None:
    y += node.alpha * x


@exported
class Dot(LibraryNode):
    """The sum of `x * y`, computed in the dtype `accumulator`, which is the result's by default."""

    inputs: ClassVar = ("x", "y")
    outputs: ClassVar = ("result",)
    accumulator: Any = None

    def validate(self, x: Any, y: Any, result: Any) -> None:
        require(x.ndim == 1 and x.shape == y.shape and result.size == 1, "Dot needs two vectors of one length")

    def allocate(self, x: Any, y: Any) -> Any:
        return np.empty((), np.result_type(x, y) if self.accumulator is None else self.accumulator)

    def cost(self, x: Any, y: Any, result: Any) -> Any:
        return 2 * x[0]


@Dot.expansion("maps")
def _dot(node: Dot, x: Any, y: Any, result: Any) -> None:
    dtype = result.dtype if node.accumulator is None else node.accumulator
    result[...] = sum_of_products(x.astype(dtype) * y.astype(dtype))


@Dot.expansion("sequential")
def _dot_in_order(node: Dot, x: Any, y: Any, result: Any) -> None:
    kind = np.dtype(result.dtype if node.accumulator is None else node.accumulator).type
    total = kind(0)
    for k in range(len(x)):
        total += kind(x[k]) * kind(y[k])
    result[...] = total


@exported
class Gemv(LibraryNode):
    """`y = alpha * a @ x + beta * y`, with `a.T` for `a` if `transpose`."""

    inputs: ClassVar = ("a", "x")
    outputs: ClassVar = ("y",)
    alpha: complex = 1
    beta: complex = 0
    transpose: bool = False

    def validate(self, a: Any, x: Any, y: Any) -> None:
        require(a.ndim == 2 and x.ndim == 1 and y.ndim == 1, "Gemv needs a matrix and two vectors")
        require((a.T if self.transpose else a).shape == (len(y), len(x)), "the extents of Gemv's operands differ")

    def allocate(self, a: Any, x: Any) -> Any:
        return np.zeros(a.shape[-1] if self.transpose else a.shape[0], np.result_type(a, x))

    def cost(self, a: Any, x: Any, y: Any) -> Any:
        return 2 * prod(a)

    def routine(self, call: Product, data: Mapping[str, Data]) -> Routine:
        if not (a := as_matrix(call.a, data)):
            return None
        (b_step, b_valid), (out_step, out_valid) = as_vector(call.b, data), as_vector(call.out, data)
        shape = call.a.shape if a.flag == "N" else call.a.shape[::-1]
        factors = call.alpha, call.a, a.lead, call.b, b_step
        valid = all_of(a.valid, b_valid, out_valid)
        return valid, call.blas("gemv", a.flag, *shape, *factors, out=call.out, lead=out_step)


@Gemv.expansion("product")
def _gemv(node: Gemv, a: Any, x: Any, y: Any) -> None:
    _store_scaled(node, (a.T if node.transpose else a) @ x, y)


@exported
class Gemm(LibraryNode):
    """`c = alpha * a @ b + beta * c`. Leading axes are a batch, which an operand may lack."""

    inputs: ClassVar = ("a", "b")
    outputs: ClassVar = ("c",)
    alpha: complex = 1
    beta: complex = 0
    transpose_a: bool = False
    transpose_b: bool = False

    def validate(self, a: Any, b: Any, c: Any) -> None:
        require(min(a.ndim, b.ndim) >= 2 and c.ndim == max(a.ndim, b.ndim), "Gemm needs matrices, or batches of them")
        left, right = _factors(self, a, b)
        require(left.shape[-1] == right.shape[-2], "the inner extents of Gemm's operands differ")
        require(c.shape[-2:] == (left.shape[-2], right.shape[-1]), "Gemm's c does not have the product's shape")
        require(a.shape[:-2] == c.shape[c.ndim - a.ndim : -2], "the batches of Gemm's a and c differ")
        require(b.shape[:-2] == c.shape[c.ndim - b.ndim : -2], "the batches of Gemm's b and c differ")

    def allocate(self, a: Any, b: Any) -> Any:
        left, right = _factors(self, a, b)
        batch = a.shape[:-2] if a.ndim >= b.ndim else b.shape[:-2]
        return np.zeros((*batch, left.shape[-2], right.shape[-1]), np.result_type(a, b))

    def cost(self, a: Any, b: Any, c: Any) -> Any:
        return 2 * prod(c) * a[-2 if self.transpose_a else -1]

    def routine(self, call: Product, data: Mapping[str, Data]) -> Routine:
        a, b, out = call.operands
        if out.strides(data[out.container].strides)[0] is not ONE:  # BLAS stores by columns, so transpose all.
            a, b, out = b.transposed, a.transposed, out.transposed
        left, right, result = (as_matrix(memlet, data) for memlet in (a, b, out))
        if not (left and right and result and result.flag == "N"):
            return None
        factors = call.alpha, a, left.lead, b, right.lead
        valid = all_of(left.valid, right.valid, result.valid)
        return valid, call.blas(
            "gemm", left.flag, right.flag, *out.shape, a.shape[1], *factors, out=out, lead=result.lead
        )


def _factors(node: Gemm, a: Any, b: Any) -> tuple[Any, Any]:
    """The two operands, transposed as the node says."""
    return (a.swapaxes(-1, -2) if node.transpose_a else a), (b.swapaxes(-1, -2) if node.transpose_b else b)


@Gemm.expansion("blas")
def _gemm(node: Gemm, a: Any, b: Any, c: Any) -> None:
    left, right = _factors(node, a, b)
    _store_scaled(node, left @ right, c)


@Gemm.expansion("loops")
def _gemm_in_loops(node: Gemm, a: Any, b: Any, c: Any) -> None:
    left, right = _factors(node, a, b)
    product = np.zeros(c.shape, np.result_type(a, b))
    for k in range(left.shape[-1]):
        product += left[..., k, None] * right[..., k, None, :]
    _store_scaled(node, product, c)


class Syrk(Gemm):
    """A `Gemm` whose `b` is the transpose of `a`, and which has to store only the lower triangle of `c`."""

    def cost(self, a: Any, b: Any, c: Any) -> Any:
        return prod(c) * a[-1]

    def routine(self, call: Product, data: Mapping[str, Data]) -> Routine:
        a, out = as_matrix(call.a, data), as_matrix(call.out, data)
        if not (a and out):
            return None
        triangle, factors = "L" if out.flag == "N" else "U", (call.alpha, call.a, a.lead)
        valid = all_of(a.valid, out.valid)
        return valid, call.blas("syrk", triangle, a.flag, *call.a.shape, *factors, out=call.out, lead=out.lead)


_BY_RANK_OF_RESULT, _SYMMETRIC = (Dot(), Gemv(), Gemm()), Syrk()


@dataclass(frozen=True, eq=False)
class Product(Application):
    """`out = alpha * a @ b`, or with `accumulate`, `out += alpha * a @ b`. All have one dtype, and `out` overlaps none.

    The ranks say which node it applies: `Dot` for two vectors, `Gemv` for a matrix and a vector, and `Gemm` for two
    matrices, or `Syrk` if it `is_symmetric`.
    """

    a: Memlet
    b: Memlet
    out: Memlet
    alpha: Expr
    accumulate: bool = False
    is_symmetric: bool = False

    @derived
    def definition(self) -> Any:
        return _SYMMETRIC if self.is_symmetric else _BY_RANK_OF_RESULT[len(self.out.shape)]

    @derived
    def operands(self) -> tuple[Memlet, ...]:
        return self.a, self.b, self.out

    @derived
    def inputs(self) -> tuple[Memlet, ...]:
        return (self.a, self.b, *self.alpha.reads, *([self.out] if self.accumulate else []))

    @property
    def dtype(self) -> DType:
        return self.alpha.dtype

    @property
    def work(self) -> Index:
        return self.out.volume * self.a.shape[-1]

    @property
    def caption(self) -> str:
        operands = f"a={self.a}, b={self.b}, out={self.out}, alpha={format_expr(self.alpha)}"
        return f"{self.title}({operands}, accumulate={self.accumulate})"

    def evaluate(self, view: ViewOf, value: ValueOf) -> None:
        result = view(self.a) @ view(self.b)
        if not is_one(self.alpha):
            result = value(self.alpha) * result
        view(self.out)[...] = view(self.out) + result if self.accumulate else result

    def expand(self, names: Names) -> Body:
        rows, terms, columns = self.a.shape[:-1], self.a.shape[-1], self.b.shape[1:]
        i = [symbol(names.fresh("i")) for _ in rows]
        j = [symbol(names.fresh("j")) for _ in columns]
        k = symbol(names.fresh("k"))
        left: Expr = Read(self.dtype, self.a.at([*i, k]))
        if not is_one(self.alpha):
            left = operation("product", self.dtype, self.alpha, left)
        multiply, add = ("logical_and", "logical_or") if self.dtype == BOOL else ("product", "add")
        term = operation(multiply, self.dtype, left, Read(self.dtype, self.b.at([k, *j])))
        update = Tasklet(self.out.at(i + j), term, add, line=self.line)
        if columns and rows[0].is_constant and not terms.is_constant:  # A few rows share one pass over `b`.
            nest = map_nest([k, *i, *j], [terms, *rows, *columns], update)
        else:
            nest = map_nest([*i, k, *j], [*rows, terms, *columns], update)
        if self.accumulate:
            return (nest,)
        position = [symbol(names.fresh("i")) for _ in self.out.shape]
        clear = Tasklet(self.out.at(position), constant(0, self.dtype), line=self.line)
        return map_nest(position, self.out.shape, clear), nest

    def routine(self, data: Mapping[str, Data]) -> Routine:
        # A `Dot` is bound by memory, and BLAS libraries disagree on how `dot` returns its result.
        if self.dtype.name not in PREFIXES or not self.out.shape:
            return None
        found: Routine = self.definition.routine(self, data)
        return found

    def blas(self, name: str, *leading: str | Index | Expr | Memlet, out: Memlet, lead: Index) -> ExternCall:
        """The call of a BLAS product. Each of them ends in `beta`, the output and its stride."""
        beta = constant(int(self.accumulate), self.dtype)
        return routine_call(name, self.dtype, *leading, beta, out, lead, written=[out])


def is_product(node: object, *kinds: type[LibraryNode]) -> TypeGuard[Product]:
    """Whether the node is a `Product` that applies one of these very classes. A `Syrk` is no `Gemm` here."""
    return isinstance(node, Product) and type(node.definition) in kinds


def is_one(expr: Expr) -> bool:
    return isinstance(expr, Constant) and bool(expr.value == 1)
