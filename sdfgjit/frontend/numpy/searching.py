"""Looking values up in ascending tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.registry import replaces, traces
from sdfgjit.frontend.core.scalars import check_python_agrees
from sdfgjit.frontend.core.values import ArrayValue, Position, Value
from sdfgjit.frontend.numpy.conversion import as_array, stored_array
from sdfgjit.frontend.numpy.reducing.reductions import reduce
from sdfgjit.frontend.numpy.tracing_aids import rerun_unless
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    BOOL,
    FLOAT64,
    INT64,
    Expr,
    Read,
    all_of,
    any_of,
    at_most,
    cast,
    compare,
    constant,
    equal,
    index_value,
    negation,
    operation,
    select,
)
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, ceil_div, maximum, minimum
from sdfgjit.ir.memlet import axes

# Keys are looked up in runs of this many.
_RUN = 256


def _sorts_before(left: Expr, right: Expr) -> Expr:
    """The condition that one value precedes another in the order of `np.sort`, in which NaN is last."""
    if left.dtype.kind != "f":
        return compare("less", left, right)
    return all_of(negation(compare("greater_equal", left, right)), compare("equal", left, left))


class _Search:
    """A bisection that counts the entries before a key, in a table that is not empty.

    It narrows a span down to one entry, the *base*. With `is_right`, entries that equal the key count too.
    """

    def __init__(self, b: Builder, table: ArrayValue, is_right: bool) -> None:
        self._b, self._entry, self._size, self._is_right = b, table.reader(), table.size, is_right

    def _step(self, base: Expr, width: Index, key: Expr, beyond: Index) -> Expr:
        """`base`, and `beyond` more if the entry `width` after it comes before the key."""
        entry = cast(self._entry([self._b.load_index(base, "base", EXTENT_RANGE) + width]), key.dtype)
        precedes = negation(_sorts_before(key, entry)) if self._is_right else _sorts_before(entry, key)
        return operation("add", INT64, base, select(precedes, index_value(beyond), index_value(0)))

    def _narrow(self, keys: ArrayValue, bases: ArrayValue, first: Index, span: Index) -> None:
        """Bisect a span of the table for all the keys side by side, so that their loads overlap."""
        b = self._b
        arrays.fill(b, bases, arrays.everywhere(index_value(first)))
        length = b.variable(index_value(span), "length")
        halvings = operation("exponent", np.dtype(np.int32), cast(index_value(span - 1), FLOAT64))
        with b.nest([b.load_index(halvings, "halvings", (0, 64))], kind=nodes.Loop):
            whole = b.load_index(Read(INT64, length), "span", EXTENT_RANGE)
            half = b.load_index(index_value(whole // 2), "half", EXTENT_RANGE)
            arrays.fill(b, bases, lambda at: self._step(bases.reader()(at), half, keys.reader()(at), half))
            b.emit(nodes.Tasklet(length, index_value(whole - half)))

    def rank(self, base: Expr, key: Expr) -> Index:
        """The number of entries before a key, given its base."""
        return self._b.load_index(self._step(base, ZERO, key, ONE), "rank", EXTENT_RANGE)

    def rank_of_one(self, key: Expr) -> Index:
        """The number of entries before a single key."""
        b = self._b
        bases = b.allocate(INT64, [], hint="base")
        self._narrow(arrays.deferred(b, key.dtype, [], arrays.everywhere(key)), bases, ZERO, self._size)
        return self.rank(bases.reader()(()), key)

    def bases_of_run(self, keys: ArrayValue) -> ArrayValue:
        """The base of each key in a run.

        Keys often ascend slowly, so only the entries between the least and the greatest of a run are searched.
        """
        b = self._b
        first, last = (self.rank_of_one(v.expr_of(reduce(b, ufunc, keys))) for ufunc in (np.fmin, np.maximum))
        start = b.load_index(index_value(minimum(first, self._size - 1)), "start", EXTENT_RANGE)
        bases = _run_buffer(b, INT64, keys.size)
        self._narrow(keys, bases, start, maximum(last - start, 1))
        return bases


def _run_buffer(b: Builder, dtype: DType, count: Index) -> ArrayValue:
    """A vector of `count` elements, in a buffer of constant size that can be on the stack."""
    return b.allocate(dtype, [as_index(_RUN)], hint="run").view(axes(1), [count])


@contextmanager
def ranks(b: Builder, table: ArrayValue, keys: ArrayValue, is_right: bool) -> Iterator[tuple[Position, Expr, Index]]:
    """Iterations over the keys. Yields each one's position, its value, and its place in a table that is not empty."""
    search, read = _Search(b, table, is_right), arrays.reader(b, keys)
    if not keys.shape:
        key = b.load(read(()))
        yield (), key, search.rank_of_one(key)
        return
    *leading, length = keys.shape
    with b.nest([*leading, ceil_div(length, _RUN)]) as (*outer, run):
        count = b.load_index(index_value(minimum(length - run * _RUN, _RUN)), "keys", (1, _RUN))
        own = _run_buffer(b, keys.dtype, count)
        arrays.fill(b, own, lambda at: read([*outer, run * _RUN + at[0]]))
        bases = search.bases_of_run(own)
        with b.nest([count]) as (k,):
            key = own.reader()([k])
            yield [*outer, run * _RUN + k], key, search.rank(bases.reader()([k]), key)


@replaces(np.searchsorted, "searchsorted")
def searchsorted(b: Builder, a: Value, v: Value, side: Value = "left") -> Value:
    table, keys = stored_array(b, a), as_array(b, v)
    dtype = np.result_type(table.dtype, keys.dtype)
    if table.ndim != 1 or dtype.kind == "c" or side not in ("left", "right"):
        raise UnsupportedError("this form of np.searchsorted", "search a real vector")
    keys, out = arrays.converted(b, keys, dtype), b.allocate(INT64, keys.shape, hint="ranks")
    is_filled = at_most(1, table.size)
    if not b.facts.assume(is_filled):
        arrays.fill(b, out, arrays.everywhere(constant(0, INT64)))
    arrays.reader(b, keys)  # A selection must be stored outside the branch.
    with b.when(is_filled), ranks(b, table, keys, side == "right") as (position, _, rank):
        arrays.store_element(b, out, position, index_value(rank))
    return arrays.scalar_or_array(b, out)


@traces(np.digitize)
def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    x, bins = np.asarray(x), np.asarray(bins)
    if np.iscomplexobj(x) or np.iscomplexobj(bins):
        raise TypeError("complex values have no bins")
    if bins.ndim != 1:
        raise ValueError("bins must be a vector")
    edges = bins.astype(np.float64)
    rerun_unless(not np.isnan(edges).any(), "an edge of np.digitize is NaN")
    if (edges[:-1] <= edges[1:]).all():
        return np.searchsorted(bins, x, "left") if right else np.searchsorted(bins, x, "right")
    if (edges[:-1] < edges[1:]).any():
        raise ValueError("bins must be monotonic")
    return len(bins) - (np.searchsorted(bins[::-1], x, "left") if right else np.searchsorted(bins[::-1], x, "right"))


@replaces(np.interp)
def interp(b: Builder, x: Value, xp: Value, fp: Value, left: Value = None, right: Value = None) -> Value:
    keys, knots, heights = (as_array(b, each) for each in (x, xp, fp))
    limits = [each for each in (left, right) if each is not None]
    is_real = all(map(v.is_number, limits)) and all(v.dtype_of(e).kind != "c" for e in (keys, knots, heights, *limits))
    if knots.ndim != 1 or heights.ndim != 1 or not is_real:
        raise UnsupportedError("this form of np.interp", "interpolate between real vectors")
    arrays.check_extents_equal(b, knots.size, heights.size, "np.interp has {} points and {} values")
    b.check(any_of(at_most(1, knots.size), equal(keys.size, 0)), ValueError, "np.interp has no points")
    check_python_agrees(b, at_most(1, knots.size), "NumPy's versions differ on interpolating nothing in nothing")
    knots, heights = (arrays.in_memory(b, each, FLOAT64) for each in (knots, heights))
    knot, height, last = knots.reader(), heights.reader(), knots.size - 1
    below, above = (
        height([end]) if given is None else b.materialize(v.expr_of(given, FLOAT64))
        for given, end in ((left, ZERO), (right, last))
    )
    out = b.allocate(FLOAT64, keys.shape, hint="interpolated")
    with ranks(b, knots, arrays.converted(b, keys, FLOAT64), is_right=True) as (position, key, rank):
        start, end = [maximum(rank - 1, 0)], [minimum(rank, last)]
        segment = key, knot(start), knot(end), height(start), height(end)
        plain = b.load(_along_line(*segment, is_forward=True))
        arrays.store_element(b, out, position, plain)
        # Outside the table the segment has no length, so that this is NaN too.
        with b.when(any_of(operation("isnan", BOOL, plain), compare("equal", key, knot(start)))):
            value = select(equal(last, 0), height(start), _on_segment(*segment))
            value = select(compare("less", key, knot([ZERO])), below, value)
            value = select(compare("greater", key, knot([last])), above, value)
            arrays.store_element(b, out, position, value)
    return arrays.scalar_or_array(b, out)


def _along_line(x: Expr, x0: Expr, x1: Expr, y0: Expr, y1: Expr, is_forward: bool) -> Expr:
    """The height at x of the line through two points, drawn from the first or else from the second."""
    add, subtract, multiply = (partial(operation, name, FLOAT64) for name in ("add", "subtract", "multiply"))
    slope = operation("divide", FLOAT64, subtract(y1, y0), subtract(x1, x0))
    return add(multiply(slope, subtract(x, x0)), y0) if is_forward else add(multiply(slope, subtract(x, x1)), y1)


def _on_segment(x: Expr, x0: Expr, x1: Expr, y0: Expr, y1: Expr) -> Expr:
    """The interpolated height, with NumPy's care for infinities.

    Where one spoils the line from one end, NumPy draws it from the other, and then tries a level one.
    """
    is_nan = partial(operation, "isnan", BOOL)
    forward, backward = (_along_line(x, x0, x1, y0, y1, is_forward) for is_forward in (True, False))
    rescued = select(all_of(is_nan(backward), compare("equal", y0, y1), negation(is_nan(x))), y0, backward)
    return select(compare("equal", x, x0), y0, select(is_nan(forward), rescued, forward))
