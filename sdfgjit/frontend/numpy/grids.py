"""Arrays of coordinates."""

from collections.abc import Sequence

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import to_flag, to_numpy_dtype
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy.conversion import as_array, c_ordered, listed
from sdfgjit.frontend.numpy.creation import arange, checked_shape
from sdfgjit.frontend.numpy.shapes import as_vector
from sdfgjit.ir.data import DType
from sdfgjit.ir.index import ONE, as_index
from sdfgjit.ir.memlet import axes


def grid_of(b: Builder, lines: Sequence[ArrayValue], dtype: DType, is_sparse: bool) -> Value:
    """For each line, an array that varies along that line's axis: in a tuple if sparse, and otherwise stacked."""
    if is_sparse:
        return tuple(_along(b, arrays.converted(b, line, dtype), axis, len(lines)) for axis, line in enumerate(lines))
    shape = [line.shape[0] for line in lines]
    out = b.allocate(dtype, [as_index(len(lines)), *shape])
    for k, line in enumerate(lines):
        read = arrays.reader(b, line)
        with b.nest(shape) as position:
            arrays.store_element(b, out, [as_index(k), *position], read([position[k]]))
    return out


def _along(b: Builder, line: ArrayValue, axis: int, ndim: int) -> ArrayValue:
    """A view of a vector that varies along one of `ndim` axes, and has one element along the others."""
    shape = [line.shape[0] if k == axis else ONE for k in range(ndim)]
    return arrays.stored(b, line).view([axes(ndim)[axis]], shape)


@replaces(np.indices)
def indices(b: Builder, dimensions: Value, dtype: Value = int, sparse: Value = False) -> Value:
    if not isinstance(listed(b, dimensions), (tuple, list)) or (wanted := to_numpy_dtype(b, dtype)).kind in "bc":
        raise UnsupportedError("this form of np.indices", "give a tuple of extents and a real dtype")
    lines = [arange(b, v.integer(extent), dtype=wanted) for extent in checked_shape(b, dimensions)]
    return grid_of(b, lines, wanted, to_flag(b, sparse, "`sparse`"))


@replaces(np.meshgrid)
def meshgrid(b: Builder, *xi: Value, indexing: Value = "xy", sparse: Value = False) -> Value:
    if indexing not in ("xy", "ij"):
        b.fail(ValueError, "Valid values for `indexing` are 'xy' and 'ij'.")
    lines = [as_vector(b, x) for x in xi]
    order = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else list(range(len(xi)))
    grids = [_along(b, line, axis, len(xi)) for line, axis in zip(lines, order, strict=True)]
    if not to_flag(b, sparse, "`sparse`"):
        shape = [lines[k].shape[0] for k in order]
        grids = [line.view([axes(len(xi))[axis]], shape) for line, axis in zip(lines, order, strict=True)]
    return tuple(c_ordered(b, each) for each in grids)


@replaces(np.ix_)
def open_mesh(b: Builder, *args: Value) -> Value:
    lines = [as_array(b, each) for each in args]
    if any(line.ndim != 1 or line.dtype.kind not in "iu" for line in lines):
        raise UnsupportedError("np.ix_ of anything but integer vectors", "apply np.flatnonzero to a mask first")
    return tuple(_along(b, line, axis, len(lines)) for axis, line in enumerate(lines))
