"""Fits a result to the form that Numba was promised, alike when it is run and when it is traced."""

from typing import Any

import numpy as np

from sdfgjit.dispatch.numba.forms import Form, Leaf, flattened, is_group, leaves, type_of_form
from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import distribute
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.numpy.conversion import contiguity
from sdfgjit.ir.nodes import literal_template


def outputs_of(result: Any, form: Form) -> tuple[Any, ...]:
    """Return two values for each leaf of a result: itself, and what native code adds to an array's address."""
    if not _fits(result, form):
        raise TypeError(_misfit(form))
    outputs: list[Any] = []
    for leaf, value in zip(leaves(form), flattened(form, result), strict=True):
        if leaf.layout != "A" and not value.flags[leaf.layout]:
            raise TypeError(_misfit(form))
        outputs += [np.dtype(leaf.dtype).type(value) if leaf.rank is None else value, 0]
    return tuple(outputs)


@replaces(outputs_of, takes_choices=True)
def _traced_outputs_of(b: Builder, result: v.Value, form: Form) -> v.Outputs:
    """Trace `outputs_of`. The layouts that cannot be proved are checked at run time."""

    def fit(value: v.Value) -> tuple[v.Value, ...]:
        if not _fits(value, form):
            b.fail(TypeError, _misfit(form))
        return tuple(map(_converted, leaves(form), flattened(form, value)))

    outputs: list[v.Value] = []
    for leaf, value in zip(leaves(form), distribute(b, fit, result), strict=True):
        if isinstance(value, v.Choice):
            raise UnsupportedError("returning arrays of different kinds to Numba", "return a copy on each path")
        if leaf.rank is not None and leaf.layout != "A":
            order = range(leaf.rank)[:: 1 if leaf.layout == "C" else -1]
            b.check(contiguity(b, value, order), TypeError, literal_template(_misfit(form)))
        is_imaginary_part = leaf.rank is not None and value.part == "imag"
        outputs += [value, value.dtype.itemsize if is_imaginary_part else 0]
    return v.Outputs(tuple(outputs))


def _converted(leaf: Leaf, value: v.Value) -> v.Value:
    """Return a traced number in the leaf's dtype, or an array as it is."""
    dtype = np.dtype(leaf.dtype)
    return v.number(dtype.type, v.expr_of(value, dtype)) if leaf.rank is None else value


def _fits(value: Any, form: Form) -> bool:
    """Return whether a value, real or traced, has the form, apart from the layouts."""
    if is_group(form):
        return isinstance(value, tuple) and len(value) == len(form) and all(map(_fits, value, form))
    if value is None or not isinstance(form, Leaf):
        return value is form
    if type(value) is np.ndarray or isinstance(value, v.ArrayValue):
        is_writeable = value.flags.writeable if isinstance(value, np.ndarray) else value.writeable
        return (value.dtype, value.ndim) == (form.dtype, form.rank) and is_writeable >= form.is_writeable
    if v.is_number(value):
        return form.rank is None and np.can_cast(v.kind_of(value), form.dtype)
    return False


def _misfit(form: Form) -> str:
    return (
        f"Numba compiled this call for a result of type {type_of_form(form)}, but these arguments give another; "
        "make the function return one type, dtype and layout"
    )
