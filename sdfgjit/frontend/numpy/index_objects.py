"""NumPy's objects that build something when they are indexed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.scalars import to_python_integer
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.numpy import grids, ufuncs
from sdfgjit.frontend.numpy.assembling import as_column, concatenate
from sdfgjit.frontend.numpy.conversion import asarray, atleast_1d
from sdfgjit.frontend.numpy.creation import arange, linspace

Subscript = Callable[[Builder, Value], Value]


def _points(b: Builder, item: slice) -> Value:
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if v.kind_of(step) is not complex:
        return arange(b, start, item.stop, step)
    return linspace(b, start, item.stop, to_python_integer(b, v.expr_of(ufuncs.apply(b, np.absolute, step))))


def _joined(as_columns: bool, b: Builder, key: Value) -> Value:
    items = key if isinstance(key, tuple) else (key,)
    if not items or any(isinstance(item, str) or (isinstance(item, slice) and item.stop is None) for item in items):
        raise UnsupportedError("this form of np.r_ or np.c_", "use np.concatenate")
    operands = [_points(b, item) if isinstance(item, slice) else ufuncs.operand(b, item) for item in items]
    dtype = ufuncs.promoted(b, *operands)
    parts = [asarray(b, each, dtype) for each in operands]
    if as_columns:
        return concatenate(b, [as_column(b, part) for part in parts], -1)
    return concatenate(b, [atleast_1d(b, part) for part in parts])


INDEX_OBJECTS: dict[str, Subscript] = {
    "r_": partial(_joined, False),
    "c_": partial(_joined, True),
    "mgrid": partial(grids.sliced_grid, False),
    "ogrid": partial(grids.sliced_grid, True),
    "s_": lambda b, key: key,
    "index_exp": lambda b, key: key if isinstance(key, tuple) else (key,),
}


def subscript_of(owner: Value) -> Subscript | None:
    return next((lower for name, lower in INDEX_OBJECTS.items() if owner is getattr(np, name)), None)
