"""Arrays with borders around them."""

from itertools import chain

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend import arrays
from sdfgjit.frontend import values as v
from sdfgjit.frontend.builder import Builder
from sdfgjit.frontend.numpy.assembling import block
from sdfgjit.frontend.numpy.conversion import as_array, axis_order
from sdfgjit.frontend.registry import replaces
from sdfgjit.frontend.scalars import check_python_agrees, to_dtype, to_index
from sdfgjit.frontend.values import Value
from sdfgjit.ir.expr import any_of, at_most, equal
from sdfgjit.ir.index import ZERO, Index

_MODES = ("constant", "edge", "wrap", "reflect", "symmetric")


@replaces(np.pad)
def pad(
    b: Builder, array: Value, pad_width: Value, mode: Value = "constant", *, constant_values: Value = None
) -> Value:
    source = as_array(b, array)
    if mode not in _MODES or not source.shape or (constant_values is not None and mode != "constant"):
        raise UnsupportedError("this form of np.pad", f"use one of the modes {', '.join(_MODES)}")
    widths = [[to_index(b, width) for width in pair] for pair in _pairs(b, pad_width, source.ndim)]
    fillers = _pairs(b, 0 if constant_values is None else constant_values, source.ndim)
    for width in chain(*widths):
        b.check_extent(width, "a padding width is negative")
        arrays.check_size(b, width)
    shape = [before + extent + after for extent, (before, after) in zip(source.shape, widths, strict=True)]
    out = b.allocate(source.dtype, shape, axis_order(b, "A", source, source.ndim), "padded")
    spans = {k: (widths[k][0], extent) for k, extent in enumerate(source.shape)}
    arrays.fill(b, block(out, spans), arrays.reader(b, source))
    # Each axis pads the borders of the earlier ones too, which fills the corners.
    for axis, extent in enumerate(source.shape):
        first = spans.pop(axis)[0]
        inside = block(out, spans | {axis: (first, extent)}).reader()
        for is_before, width, filler in zip((True, False), widths[axis], fillers[axis], strict=True):
            start = -width if is_before else extent
            border = block(out, spans | {axis: (first + start, width)})
            if mode == "constant":
                as_numpy = v.number(v.dtype_of(filler).type, v.expr_of(filler))
                value = b.settle(to_dtype(b, as_numpy, out.dtype, checked=True))
                arrays.fill(b, border, arrays.everywhere(value))
                continue
            wraps_again = _needs_modulo(b, mode, width, extent)
            with b.nest(border.shape, border.order) as at:
                origin = _origin(mode, start + at[axis], extent, is_before)
                value = inside([*at[:axis], origin % extent if wraps_again else origin, *at[axis + 1 :]])
                arrays.store_element(b, border, at, value)
    return out


def _needs_modulo(b: Builder, mode: str, width: Index, extent: Index) -> bool:
    """Check that the axis can be extended, and say whether the border may wrap around it more than once."""
    b.check(any_of(equal(width, 0), at_most(1, extent)), ValueError, "can't extend an empty axis")
    is_short = at_most(width, extent - 1 if mode == "reflect" else extent)
    if mode in ("reflect", "symmetric"):
        check_python_agrees(b, any_of(equal(width, 0), is_short), "np.pad reflects more than once")
    return mode == "wrap" and not b.facts.assume(is_short)


def _origin(mode: str, place: Index, extent: Index, is_before: bool) -> Index:
    """The element that a place outside the axis repeats."""
    if mode == "edge":
        return ZERO if is_before else extent - 1
    if mode == "wrap":
        return place + extent if is_before else place - extent
    skipped = int(mode == "reflect")
    return skipped - 1 - place if is_before else 2 * extent - 1 - skipped - place


def _pairs(b: Builder, value: Value, ndim: int) -> list[list[Value]]:
    """A value for each side of each axis."""
    table = np.array(value, object)
    if not all(map(v.is_number, table.flat)):
        raise UnsupportedError("these widths or values of np.pad", "give numbers, or tuples of them")
    with b.running_python():
        return [list(pair) for pair in np.broadcast_to(table, (ndim, 2))]
