"""The library nodes that come with sdfgjit. They use nothing but the public API."""

from typing import Any, ClassVar

import numpy as np

from sdfgjit.extension.library_node import LibraryNode, Operand
from sdfgjit.frontend.numpy.reducing.reductions import sum_of_products
from sdfgjit.handbuilt.memlets import Memlet
from sdfgjit.handbuilt.program import SDFGBuilder
from sdfgjit.handbuilt.resolutions import resolution_text

__all__ = ["Axpy", "Dot", "Einsum", "Gemm", "Gemv", "Reduce"]


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _store_scaled(node: Any, product: Any, out: Any) -> None:
    """As in BLAS, `out` is not read if `beta` is zero."""
    if node.alpha != 1:
        product = node.alpha * product
    out[...] = product if node.beta == 0 else product + node.beta * out


class Axpy(LibraryNode):
    """`y += alpha * x`."""

    inputs: ClassVar = ("x",)
    outputs: ClassVar = ("y",)
    alpha: complex = 1

    def validate(self, x: Any, y: Any) -> None:
        _require(x.shape == y.shape, "Axpy needs x and y of one shape")

    def cost(self, x: Any, y: Any) -> Any:
        return 2 * np.prod(y)


@Axpy.expansion("maps")
def _axpy(node: Axpy, x: Any, y: Any) -> None:
    y += node.alpha * x


class Dot(LibraryNode):
    """The sum of `x * y`, computed in the dtype `accumulator`, which is the result's by default."""

    inputs: ClassVar = ("x", "y")
    outputs: ClassVar = ("result",)
    accumulator: Any = None

    def validate(self, x: Any, y: Any, result: Any) -> None:
        _require(x.ndim == 1 and x.shape == y.shape and result.size == 1, "Dot needs two vectors of one length")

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


class Gemv(LibraryNode):
    """`y = alpha * a @ x + beta * y`, with `a.T` for `a` if `transpose`."""

    inputs: ClassVar = ("a", "x")
    outputs: ClassVar = ("y",)
    alpha: complex = 1
    beta: complex = 0
    transpose: bool = False

    def validate(self, a: Any, x: Any, y: Any) -> None:
        _require(a.ndim == 2 and x.ndim == 1 and y.ndim == 1, "Gemv needs a matrix and two vectors")
        _require((a.T if self.transpose else a).shape == (len(y), len(x)), "the extents of Gemv's operands differ")

    def allocate(self, a: Any, x: Any) -> Any:
        return np.zeros(a.shape[-1] if self.transpose else a.shape[0], np.result_type(a, x))

    def cost(self, a: Any, x: Any, y: Any) -> Any:
        return 2 * a[0] * a[1]


@Gemv.expansion("product")
def _gemv(node: Gemv, a: Any, x: Any, y: Any) -> None:
    _store_scaled(node, (a.T if node.transpose else a) @ x, y)


class Gemm(LibraryNode):
    """`c = alpha * a @ b + beta * c`. Leading axes are a batch, which an operand may lack."""

    inputs: ClassVar = ("a", "b")
    outputs: ClassVar = ("c",)
    alpha: complex = 1
    beta: complex = 0
    transpose_a: bool = False
    transpose_b: bool = False

    def validate(self, a: Any, b: Any, c: Any) -> None:
        _require(min(a.ndim, b.ndim) >= 2 and c.ndim == max(a.ndim, b.ndim), "Gemm needs matrices, or batches of them")
        left, right = _factors(self, a, b)
        _require(left.shape[-1] == right.shape[-2], "the inner extents of Gemm's operands differ")
        _require(c.shape[-2:] == (left.shape[-2], right.shape[-1]), "Gemm's c does not have the product's shape")
        _require(a.shape[:-2] == c.shape[c.ndim - a.ndim : -2], "the batches of Gemm's a and c differ")
        _require(b.shape[:-2] == c.shape[c.ndim - b.ndim : -2], "the batches of Gemm's b and c differ")

    def allocate(self, a: Any, b: Any) -> Any:
        left, right = _factors(self, a, b)
        batch = a.shape[:-2] if a.ndim >= b.ndim else b.shape[:-2]
        return np.zeros((*batch, left.shape[-2], right.shape[-1]), np.result_type(a, b))

    def cost(self, a: Any, b: Any, c: Any) -> Any:
        return 2 * np.prod(c) * a[-2 if self.transpose_a else -1]


def _factors(node: Gemm, a: Any, b: Any) -> tuple[Any, Any]:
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


class Einsum(LibraryNode):
    """`out = np.einsum(subscripts, x0, x1, ...)`."""

    outputs: ClassVar = ("out",)
    subscripts: str

    @property
    def inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(f"x{k}" for k in range(self.subscripts.count(",") + 1))

    def allocate(self, *inputs: Any) -> Any:
        return np.empty_like(np.einsum(self.subscripts, *inputs))

    def cost(self, *shapes: Any) -> Any:
        terms = self.subscripts.replace(" ", "").partition("->")[0].split(",")
        extents: dict[Any, Any] = {}
        for term, shape in zip(terms, shapes, strict=False):
            before, _, after = term.partition("...")
            extents |= zip([*before, *range(len(before + after) - len(shape), 0), *after], shape, strict=False)
        return len(terms) * np.prod(list(extents.values()))


@Einsum.expansion("contraction")
def _einsum(node: Einsum, *operands: Any) -> None:
    result, out = np.asarray(np.einsum(node.subscripts, *operands[:-1])), operands[-1]
    _require(
        result.shape == out.shape or result.size == out.size == 1, "Einsum's out has another shape than its result"
    )
    out[...] = result


class Reduce(LibraryNode):
    """Combines the elements of `x` along `axes`, by default all, starting from `identity` or else from what `y` holds.

    `wcr` is what a `Memlet` takes.
    """

    inputs: ClassVar = ("x",)
    outputs: ClassVar = ("y",)
    wcr: Any
    axes: Any = None
    identity: complex | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "wcr", resolution_text(self.wcr))
        object.__setattr__(self, "axes", (self.axes,) if isinstance(self.axes, int) else self.axes)

    def allocate(self, x: Any) -> Any:
        _require(self.identity is not None, "without an identity, Reduce needs an output to start from")
        return np.empty(x.sum(axis=self.axes).shape, x.dtype)

    def cost(self, x: Any, y: Any) -> Any:
        return np.prod(x)


def kept_axes(node: Reduce, rank: int) -> list[int]:
    reduced = np.lib.array_utils.normalize_axis_tuple(range(rank) if node.axes is None else node.axes, rank)
    return [k for k in range(rank) if k not in reduced]


@Reduce.expansion("maps", builds=True)
def reduce_with_maps(node: Reduce, x: Operand, y: Operand) -> Any:
    kept = kept_axes(node, len(x.shape))
    b = SDFGBuilder("reduce")
    b.add_array("x", x.shape, x.dtype)
    b.add_array("y", [x.shape[k] for k in kept] or [1], y.dtype)
    state, ranges = b.add_state(), {f"i{k}": (0, extent) for k, extent in enumerate(x.shape)}
    source, target = Memlet(f"x[{', '.join(ranges) or '()'}]"), f"y[{', '.join(f'i{k}' for k in kept) or 0}]"
    if node.identity is not None:
        outer = {f"i{k}": ranges[f"i{k}"] for k in kept}
        state.add_mapped_tasklet("clear", outer, {}, f"out = {node.identity!r}", {"out": Memlet(target)})
    update = Memlet(target, wcr=node.wcr, identity=node.identity)
    state.add_mapped_tasklet("combine", ranges, {"element": source}, "out = element", {"out": update})
    return b.build()
