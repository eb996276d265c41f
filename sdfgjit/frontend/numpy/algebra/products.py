"""Matrix and vector products, as calls of `ops.products`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.axis_orders import common_order
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import ArrayOrScalar, as_array, copied, has_shape
from sdfgjit.frontend.numpy.shapes import as_vector, is_dense_run
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType, Reference
from sdfgjit.ir.expr import Read, constant
from sdfgjit.ir.index import ONE, ZERO, product
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ops.products import Product


@replaces(np.matmul, np.linalg.matmul)
def matmul(b: Builder, x1: Value, x2: Value, /, out: Value = None) -> ArrayOrScalar:
    """`x1 @ x2`: one `Product`, or a map of them over a batch that cannot be taken as one tall matrix."""
    left, right = as_array(b, x1), as_array(b, x2)
    if not (left.shape and right.shape):
        b.fail(ValueError, "matmul: an operand does not have enough dimensions")
    dtype = v.supported(np.result_type(left.dtype, right.dtype))
    inner = right.shape[-min(right.ndim, 2)]
    arrays.check_extents_equal(b, left.shape[-1], inner, "matmul: size {} is different from {} in the core dimension")
    left, right = arrays.in_memory(b, left, dtype), arrays.in_memory(b, right, dtype)
    batch = arrays.broadcast_shape(b, [left.shape[:-2], right.shape[:-2]])
    core = left.shape[-2:-1] + (right.shape[-1:] if right.ndim > 1 else ())
    batch_order = _batch_order(b, (left, right), 2, len(batch))
    result = b.allocate(dtype, batch + core, batch_order + tuple(range(len(batch), len(batch + core))), "product")
    if batch and right.ndim == 2 and (rows := _as_rows(b, left)) and (result_rows := _as_rows(b, result)):
        _multiply(b, dtype, rows, right.stored[0], result_rows)
    else:
        with b.nest(batch, batch_order) as position:
            first, second = (arrays.broadcast_position(b, x.shape[:-2], batch, position) for x in (left, right))
            _multiply(b, dtype, _member(left, first), _member(right, second), _member(result, position))
    out = ufuncs.output(b, out)
    if out is not None and not has_shape(b, out, result.shape):
        raise UnsupportedError("a product whose `out` may have another shape", "assign the result instead")
    return ufuncs.deliver_same_kind(b, arrays.scalar_or_array(b, result), out)


def _batch_order(b: Builder, operands: Sequence[ArrayValue], core_ndim: int, ndim: int) -> tuple[int, ...]:
    """The order of the batch's axes in a product's result. The operands' last `core_ndim` axes have no say in it."""
    ranks = [arrays.significant_ranks(b, each)[:-core_ndim] for each in operands]
    return common_order([(0,) * (ndim - len(own)) + own for own in ranks], ndim)


def laid_out_by_batch(result: Any, *vectors: Any) -> Any:
    """A traced formula's result, in the memory order that NumPy gives a product of these stacks of vectors."""
    return result


@replaces(laid_out_by_batch)
def _laid_out_by_batch(b: Builder, result: Value, *vectors: Value) -> Value:
    if not isinstance(result, ArrayValue):
        return result
    order = _batch_order(b, [as_array(b, each) for each in vectors], 1, result.ndim)
    return result if result.order == order else copied(b, result, order)


def _member(array: ArrayValue, position: v.Position) -> Memlet:
    """The matrix or vector at a position in a batch."""
    rest = array.shape[len(position) :]
    return array.stored[0].view([*position, *axes(len(rest))], rest)


def _as_rows(b: Builder, array: ArrayValue) -> Memlet | None:
    """A stack of matrices as one tall matrix, if its rows are evenly spaced."""
    (memlet, data), strides = array.stored, array.strides
    leading = [axis for axis in range(array.ndim - 1) if array.shape[axis] is not ONE] or [0]
    if not is_dense_run(b, [(array.shape[axis], strides[axis]) for axis in leading]):
        return None
    rows = Reference(data.dtype, (product(array.shape[:-1]), array.shape[-1]), (strides[leading[-1]], strides[-1]))
    return b.bind(rows, memlet.first(), b.aliases.sharing(memlet.container), "rows")


def _multiply(b: Builder, dtype: DType, left: Memlet, right: Memlet, out: Memlet) -> None:
    """Emit the `Product` of the lowest rank that does the work: a single row or column counts as a vector."""
    if len(right.shape) == 2 and right.shape[1] is ONE:
        right, out = (each.view([*axes(len(each.shape) - 1), ZERO], each.shape[:-1]) for each in (right, out))
    if len(left.shape) == 2 and left.shape[0] is ONE:
        left, out = (each.view([ZERO, *axes(len(each.shape) - 1)], each.shape[1:]) for each in (left, out))
    if len(left.shape) < len(right.shape):
        left, right = right.transposed, left
    is_symmetric = len(right.shape) == 2 and right is left.transposed
    b.emit(Product(left, right, out, constant(1, dtype), is_symmetric=is_symmetric))
    if is_symmetric:
        _mirror_lower_triangle(b, dtype, out)


def _mirror_lower_triangle(b: Builder, dtype: DType, matrix: Memlet) -> None:
    """Copy the lower triangle to the upper, which a symmetric product leaves unset."""
    with b.nest(matrix.shape[:1]) as (i,):
        j = b.counter("j", i + 1, matrix.shape[0])
        copy = nodes.Tasklet(matrix.at([i, j]), Read(dtype, matrix.at([j, i])), line=b.line)
        b.emit(nodes.Map(str(j), i + 1, matrix.shape[0], (copy,)))


@replaces(np.outer)
def outer(b: Builder, a: Value, other: Value, /, out: Value = None) -> Value:
    return ufuncs.outer(b, np.multiply, as_vector(b, a), as_vector(b, other), out=out)
