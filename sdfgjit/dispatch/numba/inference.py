"""Finds the type of a result from the types of the arguments, by tracing examples. Nothing is run."""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from types import FunctionType
from typing import Any, NoReturn, cast

import numpy as np
from numba.core.errors import TypingError

from sdfgjit.dispatch.compiling import compiling
from sdfgjit.dispatch.numba.forms import Form, Leaf, filled, is_group, scalar_type, type_of_form
from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary import signatures
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder, CertainException
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.values import alternatives
from sdfgjit.frontend.numpy.conversion import proven_layout
from sdfgjit.frontend.tracer import Tracer
from sdfgjit.markers import Jitted

# The extent of every axis, the value of every integer, and that of every bool. Later ones suit fussier functions.
_EXAMPLES = (
    (12, 2, True),
    (12, 3, False),
    (3, 1, True),
    (2, 0, False),
    (4, 4, True),
    (4, 2, False),
    (5040, 1, True),
    (1024, 8, False),
)
_ENOUGH_EXAMPLES = 4
_LARGEST_EXAMPLE = 2**20
_REMEDY = "Give it a signature, as in @sdfgjit.njit('float64(float64[:])')"


class _Found(Exception):
    """Ends a trace with the form of its result."""


class _EveryGuard(Container[object]):
    """Holds every guard, as if each had failed before, so that a trace takes both sides of a branch."""

    def __contains__(self, guard: object) -> bool:
        return True


def infer_result(function: Jitted, call: Callable[..., Any], arguments: Form, keywords: tuple[str, ...]) -> Form:
    """Return the form of a function's result. `call` takes all the arguments by position.

    A declared signature leaves layouts open, so it is the last resort.
    """
    errors: list[Exception] = []
    found = list(islice(_results(call, arguments, errors), _ENOUGH_EXAMPLES))
    try:
        if found:
            return reduce(_unified, found)
        if function.declared_signatures:
            example = filled(arguments, partial(_example, 0))
            return _declared(signatures.result_form(function.py_func, function.declared_signatures, example, keywords))
    except (TypeError, TypingError) as error:
        raise TypingError(f"Numba cannot call {function.py_func.__qualname__}: {error}") from None
    reason = errors[-1] if errors else "it raises an exception for each example of these types"
    raise TypingError(f"Numba needs the type that {function.py_func.__qualname__} returns, but {reason}\n{_REMEDY}")


def _results(call: Callable[..., Any], arguments: Form, errors: list[Exception]) -> Iterator[Form]:
    """Yield the form of the result for each example that can be traced, and add what stops the others to `errors`."""

    def probe(given: tuple[Any, ...]) -> None:
        _reveal(call(*given))

    for number, general in [(0, _EveryGuard()), *((number, ()) for number in range(len(_EXAMPLES)))]:
        example, forms = filled(arguments, partial(_example, number)), []
        with compiling(), suppress(CertainException):
            try:
                Tracer(cast(FunctionType, probe), {"given": example}, general).run()
            except _Found as found:
                forms.append(found.args[0])
            except (UnsupportedError, TypingError) as error:
                errors.append(error)
        yield from forms  # Not inside the block, or the compiler's lock would stay taken.


def _example(number: int, leaf: Leaf) -> Any:
    """Return a value for a leaf, from that row of `_EXAMPLES`."""
    extent, integer, flag = _EXAMPLES[number]
    if leaf.rank is None:
        return scalar_type(leaf)({"b": flag, "i": integer, "u": integer}.get(np.dtype(leaf.dtype).kind, integer + 0.5))
    extent = max(n for n in range(1, extent + 1) if extent % n == 0 and n**leaf.rank <= _LARGEST_EXAMPLE)
    shape = [extent] * leaf.rank
    if leaf.layout == "A" and shape:  # With gaps, and in either order.
        array = np.zeros([*shape, 2], leaf.dtype)[..., 0]
        array = array.T if number % 2 else array
    else:
        array = np.zeros(shape, leaf.dtype, "F" if leaf.layout == "F" else "C")
    array.flags.writeable = leaf.is_writeable
    return array


def _reveal(result: Any) -> None:
    """Mark the result in a probe. Tracing this call ends the trace."""
    raise AssertionError("a probe is only traced")


@replaces(_reveal, takes_choices=True)
def _stop_with_form(b: Builder, result: v.Value) -> NoReturn:
    raise _Found(_form_of(b, result))


def _form_of(b: Builder, value: v.Value) -> Form:
    """Return the form of a traced value."""
    if isinstance(value, v.Choice):
        return reduce(_unified, (_form_of(b, member) for _, member in alternatives(value)))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_form_of(b, member) for member in value])
    if isinstance(value, v.ArrayValue):
        return Leaf(value.dtype.name, value.ndim, proven_layout(b, value), value.writeable)
    if v.is_number(value):
        return Leaf(v.dtype_of(value).name)
    if value is None:
        return None
    raise TypingError(f"it returns {v.describe(value)}, not arrays, numbers, None, or tuples of them")


def _unified(first: Form, second: Form) -> Form:
    """Return a form that holds the values of both. Raises TypingError if there is none."""
    if is_group(first) and type(first) is type(second) and len(first) == len(second):
        return tuple.__new__(type(first), map(_unified, first, second))
    if isinstance(first, Leaf) and isinstance(second, Leaf) and first.rank == second.rank:
        if first.rank is None:
            return Leaf(np.promote_types(first.dtype, second.dtype).name)
        if first.dtype == second.dtype:
            layout = first.layout if first.layout == second.layout else "A"
            return first._replace(layout=layout, is_writeable=first.is_writeable and second.is_writeable)
    if first is None and second is None:
        return None
    raise TypingError(f"it may return {type_of_form(first)} or {type_of_form(second)}")


def _declared(form: signatures.Form) -> Form:
    """Return the form of the result that a signature declares."""
    if isinstance(form, tuple):
        return tuple(map(_declared, form))
    if form == "any":
        raise TypingError("it cannot be traced, and its signature has no result of arrays and numbers")
    name, is_array, rank = form.rstrip("]").partition("[")
    if is_array:
        return Leaf(name, int(rank))
    # A signature makes a scalar result one of Python's.
    return None if form == "none" else Leaf(np.dtype(type(np.dtype(name).type(0).item())).name)
