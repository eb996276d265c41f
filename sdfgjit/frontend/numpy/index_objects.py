"""NumPy's objects that build something when they are indexed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import converted
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.scalars import check_python_agrees, to_index, to_python_integer
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy.assembling import as_column, concatenate
from sdfgjit.frontend.numpy.conversion import as_array, asarray, atleast_1d
from sdfgjit.frontend.numpy.creation import arange, linspace
from sdfgjit.frontend.numpy.grids import grid_of
from sdfgjit.frontend.numpy.ufuncs import apply, operand, promoted
from sdfgjit.ir.expr import FLOAT64, INT64, all_of, compare
from sdfgjit.ir.index import maximum

Subscript = Callable[[Builder, Value], Value]


def _bounds(item: slice) -> tuple[Value, Value, Value]:
    """The start, stop and step of a slice, with the defaults of the first and the last."""
    return 0 if item.start is None else item.start, item.stop, 1 if item.step is None else item.step


def _count(b: Builder, step: Value) -> Value:
    """The number of points that an imaginary step asks for. They include the stop."""
    return to_python_integer(b, v.expr_of(apply(b, np.absolute, step)))


def _points(b: Builder, item: slice) -> Value:
    """The points of a slice in `np.r_` or `np.c_`."""
    start, stop, step = _bounds(item)
    return linspace(b, start, stop, _count(b, step)) if v.kind_of(step) is complex else arange(b, start, stop, step)


def _grid_points(b: Builder, item: Value, is_alone: bool) -> ArrayValue:
    """The points of a slice in `np.mgrid` or `np.ogrid`, which round otherwise than `arange` and `linspace`."""
    kinds = (int, float, np.int64, np.float64)
    if not isinstance(item, slice):
        raise UnsupportedError("np.mgrid with anything but slices", "use np.meshgrid")
    start, stop, step = _bounds(item)
    if v.kind_of(start) not in kinds or v.kind_of(stop) not in kinds or v.kind_of(step) not in (*kinds, complex):
        raise UnsupportedError("np.mgrid with bounds of these types", "use np.meshgrid with np.linspace")
    if v.kind_of(step) is complex:
        count = to_index(b, _count(b, step))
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
    steps = converted(b, arange(b, v.integer(count)), FLOAT64)
    return as_array(b, apply(b, np.add, apply(b, np.multiply, steps, step), start))


def _grid(is_sparse: bool, b: Builder, key: Value) -> Value:
    """`np.mgrid[key]`, or if sparse `np.ogrid[key]`."""
    if not isinstance(key, tuple):
        return _grid_points(b, key, is_alone=True)
    lines = [_grid_points(b, item, is_alone=False) for item in key]
    return grid_of(b, lines, np.result_type(INT64, *(line.dtype for line in lines)), is_sparse)


def _joined(as_columns: bool, b: Builder, key: Value) -> Value:
    """`np.r_[key]`, or as columns `np.c_[key]`."""
    items = key if isinstance(key, tuple) else (key,)
    if not items or any(isinstance(item, str) or (isinstance(item, slice) and item.stop is None) for item in items):
        raise UnsupportedError("this form of np.r_ or np.c_", "use np.concatenate")
    operands = [_points(b, item) if isinstance(item, slice) else operand(b, item) for item in items]
    dtype = promoted(b, *operands)
    parts = [asarray(b, each, dtype) for each in operands]
    if as_columns:
        return concatenate(b, [as_column(b, part) for part in parts], -1)
    return concatenate(b, [atleast_1d(b, part) for part in parts])


INDEX_OBJECTS: dict[str, Subscript] = {
    "r_": partial(_joined, False),
    "c_": partial(_joined, True),
    "mgrid": partial(_grid, False),
    "ogrid": partial(_grid, True),
    "s_": lambda b, key: key,
    "index_exp": lambda b, key: key if isinstance(key, tuple) else (key,),
}


def subscript_of(owner: Value) -> Subscript | None:
    """The lowering of `owner[key]`, if the owner is one of these objects."""
    return next((lower for name, lower in INDEX_OBJECTS.items() if owner is getattr(np, name)), None)
