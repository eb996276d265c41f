"""Arrays with borders around them."""

from itertools import chain

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import check_python_agrees, to_dtype, to_index
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.assembling import block
from sdfgjit.frontend.numpy.conversion import as_array, axis_order, listed
from sdfgjit.frontend.numpy.creation import linspace
from sdfgjit.frontend.numpy.indexing import get_item
from sdfgjit.frontend.numpy.reducing.reductions import mean, reduce
from sdfgjit.frontend.numpy.shapes import flip, moveaxis
from sdfgjit.ir.expr import any_of, at_most, equal, index_value
from sdfgjit.ir.index import ZERO, Index, maximum, minimum

_STATISTICS = ("maximum", "minimum", "mean")
_MODES = ("constant", "edge", "wrap", "reflect", "symmetric", "linear_ramp", *_STATISTICS)


@replaces(np.pad)
def pad(
    b: Builder,
    array: Value,
    pad_width: Value,
    mode: Value = "constant",
    *,
    constant_values: Value = None,
    end_values: Value = None,
) -> Value:
    source, options = as_array(b, array), {"constant": constant_values, "linear_ramp": end_values}
    if mode not in _MODES or not source.shape or any(x is not None and mode != own for own, x in options.items()):
        raise UnsupportedError("this form of np.pad", f"use one of the modes {', '.join(_MODES)}")
    if (mode == "mean" and source.dtype.kind == "b") or (mode == "linear_ramp" and source.dtype.kind != "f"):
        raise UnsupportedError(f"np.pad of {source.dtype} in the mode {mode}", "convert the array to floats")
    widths = [[to_index(b, width) for width in pair] for pair in _pairs(b, pad_width, source.ndim)]
    fillers = _pairs(b, 0 if options.get(mode) is None else options[mode], source.ndim)
    for width in chain(*widths):
        b.check_extents(width, message="a padding width is negative")
        arrays.check_size(b, width)
    shape = [before + extent + after for extent, (before, after) in zip(source.shape, widths, strict=True)]
    out = b.allocate(source.dtype, shape, axis_order(b, "A", source, source.ndim), "padded")
    spans = {k: (widths[k][0], extent) for k, extent in enumerate(source.shape)}
    arrays.fill(b, block(out, spans), arrays.reader(b, source))
    # Each axis pads the borders of the earlier ones too, which fills the corners.
    for axis, extent in enumerate(source.shape):
        first = spans.pop(axis)[0]
        inside = block(out, spans | {axis: (first, extent)})
        for is_before, width, filler in zip((True, False), widths[axis], fillers[axis], strict=True):
            start = -width if is_before else extent
            border = block(out, spans | {axis: (first + start, width)})
            as_numpy = v.number(v.dtype_of(filler).type, v.expr_of(filler))
            if mode == "constant":
                arrays.fill(b, border, arrays.everywhere(b.materialize(to_dtype(b, as_numpy, out.dtype, checked=True))))
                continue
            b.check(any_of(equal(width, 0), at_most(1, extent)), ValueError, "can't extend an empty axis")
            if mode in _STATISTICS or mode == "linear_ramp":
                check_python_agrees(b, at_most(1, source.size), "np.pad has no elements to compute a border from")
                if mode == "linear_ramp":
                    values = _ramp(b, inside, axis, as_numpy, width, is_before)
                else:
                    values = _statistic(b, mode, inside, axis)
                arrays.fill(b, border, arrays.broadcast_reader(b, values, border.shape))
                continue
            is_short = b.facts.assume(at_most(width, extent - 1 if mode == "reflect" else extent))
            with b.nest(border.shape, border.order) as at:
                place = start + at[axis]
                origin = _origin(mode, place, extent, is_before)
                origin = origin if is_short or mode == "edge" else _distant_origin(b, mode, place, extent)
                arrays.store_element(b, border, at, inside.reader()([*at[:axis], origin, *at[axis + 1 :]]))
    return out


def _statistic(b: Builder, mode: str, inside: ArrayValue, axis: int) -> ArrayValue:
    """The maximum, minimum or mean along an axis, which a border repeats."""
    if mode != "mean":
        return as_array(b, reduce(b, getattr(np, mode), inside, axis, keepdims=True))
    found = mean(b, inside, axis, keepdims=True)
    return as_array(b, ufuncs.apply(b, np.rint, found) if inside.dtype.kind in "iu" else found)


def _ramp(b: Builder, inside: ArrayValue, axis: int, end: Value, width: Index, is_before: bool) -> ArrayValue:
    """The values of a border that runs evenly from the end value, on the outside, towards the edge."""
    edge = get_item(b, inside, (slice(None),) * axis + (0 if is_before else -1,))
    ramp = moveaxis(b, linspace(b, end, edge, v.integer(width), False, dtype=inside.dtype), 0, axis)
    return ramp if is_before else as_array(b, flip(b, ramp, axis))


def _distant_origin(b: Builder, mode: str, place: Index, extent: Index) -> Index:
    """The element that a place outside the axis repeats, for a border that may be wider than the axis."""
    if mode == "wrap":
        return place % extent
    period = maximum(2 * extent - 2, 1) if mode == "reflect" else 2 * extent
    phase = b.load_index(index_value(place % period), "phase", EXTENT_RANGE)
    return minimum(phase, period - phase - int(mode == "symmetric"))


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
    table = np.array(listed(b, value), object)
    if not all(map(v.is_number, table.flat)):
        raise UnsupportedError("these widths or values of np.pad", "give numbers, or tuples of them")
    with b.running_python():
        return [list(pair) for pair in np.broadcast_to(table, (ndim, 2))]
