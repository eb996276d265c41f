"""The positions of largest and smallest elements."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import to_constant, to_flag
from sdfgjit.frontend.core.values import ArrayValue, Position, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import as_array, c_ordered
from sdfgjit.frontend.numpy.reducing import reductions
from sdfgjit.frontend.numpy.shapes import as_line
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import (
    BOOL,
    INT64,
    TRUE,
    Expr,
    Read,
    all_of,
    any_of,
    cast,
    compare,
    constant,
    index_value,
    negation,
    operation,
    select,
)
from sdfgjit.ir.index import ONE, ZERO, as_index, ceil_div, flattened, maximum, minimum
from sdfgjit.ir.memlet import axes
from sdfgjit.ir.operations import identity

_MOST_UNROLLED = 16
_MOST_BLOCKS = 64
_SHORTEST_BLOCK = 512


def _position_of_extreme(
    ufunc: np.ufunc, b: Builder, a: Value, axis: Value = None, out: Value = None, *, keepdims: Value = False
) -> Value:
    """`np.argmax` for the ufunc `np.maximum`, or `np.argmin` for `np.minimum`."""
    keeps_axes = to_flag(b, keepdims, "`keepdims`")
    members = a if isinstance(a, (tuple, list)) else ()
    is_short_list = 0 < len(members) <= _MOST_UNROLLED and all(map(v.is_number, members))
    if is_short_list and axis is None and out is None and not keeps_axes:
        dtype = v.supported(np.result_type(*map(v.dtype_of, members)))
        return v.number(np.int64, _winner(ufunc, [cast(v.expr_of(member), dtype) for member in members]))
    source = as_array(b, a)
    reduced = reductions.reduced_axes(b, None if axis is None else to_constant(b, axis, "the axis"), source)
    reductions.check_not_empty(b, source, reduced, ufunc.__name__)
    length = b.facts.canonical(source.shape[reduced[0]]) if len(reduced) == 1 else ZERO
    if length.is_constant and 0 < length.offset <= _MOST_UNROLLED:
        found = _along_short_axis(b, ufunc, source, reduced[0], length.offset, keeps_axes)
    elif len(reduced) == source.ndim and not keeps_axes and (line := as_line(b, source)):
        found = _by_blocks(b, ufunc, line)
    else:
        found = _in_two_passes(b, ufunc, arrays.stored(b, source), reduced, keeps_axes)
    return ufuncs.deliver_unconverted(b, found, out)


def _winner(ufunc: np.ufunc, values: Sequence[Expr]) -> Expr:
    """The position of the first NaN, or else of the first extreme."""
    best, place = values[0], index_value(0)
    for k, value in enumerate(values[1:], 1):
        wins = compare("greater" if ufunc is np.maximum else "less", value, best)
        if value.dtype.kind in "fc":
            wins = all_of(any_of(wins, operation("isnan", BOOL, value)), negation(operation("isnan", BOOL, best)))
        best, place = select(wins, value, best), select(wins, index_value(k), place)
    return place


def _along_short_axis(b: Builder, ufunc: np.ufunc, source: ArrayValue, axis: int, length: int, keepdims: bool) -> Value:
    """The positions along an axis of a few elements, as one deferred expression that compares them all."""
    read = arrays.reader(b, source)

    def element(at: Position) -> Expr:
        return _winner(ufunc, [read([*at[:axis], as_index(k), *at[axis + int(keepdims) :]]) for k in range(length)])

    shape = [*source.shape[:axis], *([ONE] if keepdims else []), *source.shape[axis + 1 :]]
    return arrays.scalar_or_array(b, arrays.deferred(b, INT64, shape, element))


def _by_blocks(b: Builder, ufunc: np.ufunc, line: ArrayValue) -> Value:
    """The position in a vector. One pass finds the extreme of each block, and only the winning block is read again."""
    name, (size,) = ufunc.__name__, line.shape
    widest = index_value(maximum(ceil_div(size, _MOST_BLOCKS), _SHORTEST_BLOCK))
    width = b.load_index(widest, "width", (_SHORTEST_BLOCK, EXTENT_RANGE[1]))
    count = b.load_index(index_value(ceil_div(size, width)), "blocks", (1, _MOST_BLOCKS))
    peaks = b.allocate(line.dtype, [as_index(_MOST_BLOCKS)], hint="peaks").view(axes(1), [count])
    neutral, stops_early = constant(identity(name, line.dtype), line.dtype), reductions.is_given_mask(b, line)
    so_far = Read(line.dtype, b.variable(neutral, "so_far"))
    with b.nest([count], kind=nodes.Loop if stops_early else nodes.Map) as (k,):
        arrays.store_element(b, peaks, [k], neutral)
        is_open = compare("equal", so_far, neutral) if stops_early else TRUE
        with b.when(is_open):
            with b.nest([minimum(width, size - k * width)]) as (j,):
                arrays.store_element(b, peaks, [k], line.reader()([k * width + j]), name)
            if stops_early:
                b.emit(nodes.Tasklet(so_far.memlet, peaks.reader()([k])))
    best = reductions.reduce(b, ufunc, peaks)
    first = b.index(v.expr_of(_first_match(b, peaks, best, [0], False)), "block", (0, _MOST_BLOCKS)) * width
    block = line.view([first + axes(1)[0]], [minimum(width, size - first)])
    return ufuncs.apply(b, np.add, _first_match(b, block, best, [0], False), v.integer(first))


def _in_two_passes(b: Builder, ufunc: np.ufunc, source: ArrayValue, reduced: Sequence[int], keepdims: bool) -> Value:
    """The positions by two reductions, which both vectorize: the extreme, and then the first place that has it."""
    extreme = reductions.reduce(b, ufunc, source, tuple(reduced), keepdims=True)
    return c_ordered(b, _first_match(b, source, extreme, reduced, keepdims))


def _first_match(b: Builder, source: ArrayValue, extreme: Value, reduced: Sequence[int], keepdims: bool) -> Value:
    """The least flat position along the `reduced` axes of an element that is the extreme, or NaN."""
    best = arrays.broadcast_reader(b, as_array(b, extreme), source.shape)
    read, last = source.reader(), constant(np.iinfo(np.int64).max, INT64)

    def element(at: Position) -> Expr:
        matches = compare("equal", read(at), best(at))
        if source.dtype.kind in "fc":
            matches = any_of(matches, operation("isnan", BOOL, read(at)))
        flat = flattened([at[k] for k in reduced], [source.shape[k] for k in reduced])
        return select(matches, index_value(flat), last)

    return reductions.reduce_elements(
        b, "minimum", source.shape, source.order, reduced, element, last, keepdims=keepdims
    )


replaces(np.argmax, "argmax")(partial(_position_of_extreme, np.maximum))
replaces(np.argmin, "argmin")(partial(_position_of_extreme, np.minimum))
