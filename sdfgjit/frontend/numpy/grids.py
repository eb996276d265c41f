"""Arrays of coordinates."""

from collections.abc import Sequence

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import check_python_agrees, to_flag, to_index, to_numpy_dtype, to_python_integer
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy.conversion import as_array, listed
from sdfgjit.frontend.numpy.creation import arange, checked_shape
from sdfgjit.frontend.numpy.shapes import ravel
from sdfgjit.frontend.numpy.ufuncs import apply
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import FLOAT64, INT64, all_of, compare
from sdfgjit.ir.index import ONE, as_index, maximum
from sdfgjit.ir.memlet import axes


def _stacked(b: Builder, lines: Sequence[ArrayValue], dtype: DType) -> ArrayValue:
    """For each line, a grid that varies along that line's axis."""
    shape = [line.shape[0] for line in lines]
    out = b.allocate(dtype, [as_index(len(lines)), *shape])
    for k, line in enumerate(lines):
        read = arrays.reader(b, line)
        with b.nest(shape) as position:
            arrays.store_element(b, out, [as_index(k), *position], read([position[k]]))
    return out


def _along(b: Builder, line: ArrayValue, axis: int, ndim: int) -> ArrayValue:
    shape = [line.shape[0] if k == axis else ONE for k in range(ndim)]
    return arrays.stored(b, line).view([axes(ndim)[axis]], shape)


def _line(b: Builder, item: Value, is_alone: bool) -> Value:
    """The points of one slice. An imaginary step is their number, and includes the stop."""
    kinds = (int, float, np.int64, np.float64)
    if not isinstance(item, slice):
        raise UnsupportedError("np.mgrid with anything but slices", "use np.meshgrid")
    start, stop, step = 0 if item.start is None else item.start, item.stop, 1 if item.step is None else item.step
    if v.kind_of(start) not in kinds or v.kind_of(stop) not in kinds or v.kind_of(step) not in (*kinds, complex):
        raise UnsupportedError("np.mgrid with bounds of these types", "use np.meshgrid with np.linspace")
    if v.kind_of(step) is complex:
        count = to_index(b, to_python_integer(b, v.expr_of(apply(b, np.absolute, step))))
        step = apply(b, np.divide, apply(b, np.subtract, stop, start), v.integer(maximum(count - 1, 1)))
    else:
        points = arange(b, start, stop, step)
        if is_alone:
            return points
        is_forward = all_of(compare("greater", v.expr_of(step), 0), v.expr_of(apply(b, np.less_equal, start, stop)))
        check_python_agrees(b, is_forward, "np.mgrid runs backwards")
        if points.dtype == INT64:
            return points
        count = points.shape[0]
    steps = arrays.converted(b, arange(b, v.integer(count)), FLOAT64)
    return apply(b, np.add, apply(b, np.multiply, steps, step), start)


def _sparse(b: Builder, lines: Sequence[ArrayValue], dtype: DType) -> tuple[ArrayValue, ...]:
    return tuple(_along(b, arrays.converted(b, line, dtype), axis, len(lines)) for axis, line in enumerate(lines))


def sliced_grid(is_sparse: bool, b: Builder, key: Value) -> Value:
    """`np.mgrid[key]`, or if sparse `np.ogrid[key]`."""
    if not isinstance(key, tuple):
        return _line(b, key, is_alone=True)
    lines = [_line(b, item, is_alone=False) for item in key]
    return (_sparse if is_sparse else _stacked)(b, lines, np.result_type(INT64, *(line.dtype for line in lines)))


@replaces(np.indices)
def indices(b: Builder, dimensions: Value, dtype: Value = int, sparse: Value = False) -> Value:
    if not isinstance(listed(b, dimensions), (tuple, list)) or (wanted := to_numpy_dtype(b, dtype)).kind in "bc":
        raise UnsupportedError("this form of np.indices", "give a tuple of extents and a real dtype")
    lines = [arange(b, v.integer(extent), dtype=wanted) for extent in checked_shape(b, dimensions)]
    return (_sparse if to_flag(b, sparse, "`sparse`") else _stacked)(b, lines, wanted)


@replaces(np.meshgrid)
def meshgrid(b: Builder, *xi: Value, indexing: Value = "xy", sparse: Value = False) -> Value:
    if indexing not in ("xy", "ij"):
        b.fail(ValueError, "Valid values for `indexing` are 'xy' and 'ij'.")
    lines = [x if isinstance(x, ArrayValue) and x.ndim == 1 else ravel(b, x) for x in xi]
    order = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else list(range(len(xi)))
    grids = [_along(b, line, axis, len(xi)) for line, axis in zip(lines, order, strict=True)]
    if not to_flag(b, sparse, "`sparse`"):
        shape = [lines[k].shape[0] for k in order]
        grids = [line.view([axes(len(xi))[axis]], shape) for line, axis in zip(lines, order, strict=True)]
    return tuple(arrays.converted(b, each, each.dtype, range(len(xi))) for each in grids)


@replaces(np.ix_)
def open_mesh(b: Builder, *args: Value) -> Value:
    lines = [as_array(b, each) for each in args]
    if any(line.ndim != 1 or line.dtype.kind not in "iu" for line in lines):
        raise UnsupportedError("np.ix_ of anything but integer vectors", "apply np.flatnonzero to a mask first")
    return tuple(_along(b, line, axis, len(lines)) for axis, line in enumerate(lines))
