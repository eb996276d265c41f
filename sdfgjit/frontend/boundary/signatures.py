"""Numba's explicit signatures, as a wrapper that converts arguments and result alike when run and when traced.

A form is a type in plain data: a dtype's name, such a name and a rank ("float64[2]"), "none", "any", or a tuple of
forms. The tracer compares strings by value, so a wrapper holds its forms as one string.
"""

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import FunctionType
from typing import Any, cast

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.frames import Closure
from sdfgjit.frontend.core.registry import replaces

Form = str | tuple["Form", ...]
# The forms of the parameters, and of the result.
Signature = tuple[tuple[Form, ...], Form]
# ("each", plan, plan, ...) for a tuple, or ("cast", type, type, ...).
_Plan = tuple[Any, ...]

_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_SCALARS = {dtype.name: dtype for dtype in v.DTYPES}
# One unsafe conversion is worse than any number of safe ones.
_SAFE, _UNSAFE, _IMPOSSIBLE = 1, 1000, float("inf")


def read_signature(given: object) -> Signature:
    """The signature for a string, a Numba signature or a tuple of Numba types."""
    from numba.core import sigutils

    try:
        parameters, result = sigutils.normalize_signature(given)
    except Exception as error:  # A string is evaluated, so anything can be raised.
        raise TypeError(f"{given!r} is not a signature such as 'float64(float64[:], int64)': {error}") from None
    return tuple(map(_form_of_type, parameters)), "any" if result is None else _form_of_type(result)


def _form_of_type(kind: Any) -> Form:
    from numba import types

    if isinstance(kind, types.BaseAnonymousTuple):
        return tuple(map(_form_of_type, kind))
    if isinstance(kind, types.Array) and str(kind.dtype) in _SCALARS:
        return f"{kind.dtype}[{kind.ndim}]"
    return str(kind) if str(kind) in _SCALARS or kind is types.none else "any"


def result_form(
    function: Any, signatures: Sequence[Signature], given: tuple[Any, ...], keywords: tuple[str, ...]
) -> Form:
    """The form that the signatures promise for these arguments, the last of which go by the names in `keywords`."""
    positional = len(given) - len(keywords)
    return cast(Form, _plan_call(_table(function, signatures), given[:positional], keywords, given[positional:])[2])


def _table(function: FunctionType, signatures: Sequence[Signature]) -> str:
    """The function's name, parameters and signatures, as one string."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for parameters, _ in signatures:
        if len(parameters) != len(names):
            raise TypeError(f"{function.__name__} has {len(names)} parameters, but a signature lists {len(parameters)}")
    return repr((function.__name__, names, tuple(signatures)))


def with_signatures(function: FunctionType, signatures: Sequence[Signature]) -> FunctionType:
    """A wrapper that converts the arguments to the closest signature, and the result to that one's result."""
    table = _table(function, signatures)

    def typed(*args: Any, **kwargs: Any) -> Any:
        keywords = tuple(kwargs)
        for_args, for_kwargs, form = _plan_call(table, args, keywords, tuple(kwargs.values()))
        named = {name: _convert(kwargs[name], for_kwargs[place]) for place, name in enumerate(keywords)}
        result = function(*_convert(args, for_args), **named)
        return _convert(result, _plan_result(table, form, result))

    typed.__name__, typed.__qualname__ = function.__name__, function.__qualname__
    return cast(FunctionType, typed)


def _convert(value: Any, plan: _Plan) -> Any:
    """The value after the conversions of a plan."""
    if plan[0] == "each":
        return tuple([_convert(member, plan[place + 1]) for place, member in enumerate(value)])
    for kind in plan[1:]:
        value = kind(value)
    return value


def _decided_while_tracing(function: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator for a function that looks only at its arguments' types, so that the tracer can call it."""

    @replaces(function)
    def decide(b: Builder, *arguments: v.Value) -> v.Value:
        with b.running_python():
            return function(*arguments)

    return function


@_decided_while_tracing
def _plan_call(
    table: str, args: tuple[Any, ...], keywords: tuple[str, ...], values: tuple[Any, ...]
) -> tuple[_Plan, tuple[_Plan, ...], Form]:
    """The plans for the positional and the keyword arguments under the closest signature, and its result's form."""
    name, names, signatures = _read_table(table)
    if len(args) > len(names) or not set(keywords) <= set(names):
        raise TypeError(f"the signatures of {name} are for the arguments ({', '.join(names)}) only")
    places = [*range(len(args)), *map(names.index, keywords)]
    given = _form_of_value((*args, *values))
    options = [(tuple(parameters[place] for place in places), result) for parameters, result in signatures]
    wanted, result = min(options, key=lambda option: _cost(given, option[0]))
    if _cost(given, wanted) == _IMPOSSIBLE:
        listed = " or ".join(_text(parameters) for parameters, _ in signatures)
        raise TypeError(f"no signature of {name} matches {_text(given)}; it takes {listed}")
    plans = [_plan(form, is_result=False) for form in wanted]
    return ("each", *plans[: len(args)]), tuple(plans[len(args) :]), result


@_decided_while_tracing
def _plan_result(table: str, form: Form, result: Any) -> _Plan:
    """The plan that converts the result to its form."""
    given = form if form == "any" else _form_of_value(result)
    if _cost(given, form) == _IMPOSSIBLE:
        raise TypeError(f"{_read_table(table)[0]} returns {_text(given)}, but its signature says {_text(form)}")
    return _plan(form, is_result=True)


_read_table = lru_cache(maxsize=256)(ast.literal_eval)


def _form_of_value(value: Any) -> Form:
    """The form of a real or a traced value."""
    if isinstance(value, tuple):
        return tuple(map(_form_of_value, value))
    if isinstance(value, (np.ndarray, v.ArrayValue)):
        return f"{value.dtype.name}[{value.ndim}]"
    if v.is_number(value):
        return np.dtype(v.kind_of(value)).name
    if isinstance(value, v.Foreign):
        return _form_of_value(value.value)
    if isinstance(value, v.Traced) and not isinstance(value, (v.TracedContainer, Closure)):
        raise UnsupportedError(f"matching {v.describe(value)} to a signature", "leave the signature out")
    return "none" if value is None else type(value).__name__


def _cost(given: Form, wanted: Form) -> float:
    """How bad it is to convert one form to another."""
    if wanted in (given, "any"):
        return 0
    if isinstance(given, tuple) and isinstance(wanted, tuple) and len(given) == len(wanted):
        return sum(map(_cost, given, wanted))
    if given not in _SCALARS or wanted not in _SCALARS:
        return _IMPOSSIBLE
    source, target = _SCALARS[str(given)], _SCALARS[str(wanted)]
    if source.kind == "c" and target.kind != "c":
        return _IMPOSSIBLE
    return (_SAFE if np.can_cast(source, target) else _UNSAFE) + (source.kind != target.kind)


def _plan(form: Form, is_result: bool) -> _Plan:
    """The conversions that give a value this form, as Numba would hold it."""
    if isinstance(form, tuple):
        return "each", *(_plan(member, is_result) for member in form)
    if form not in _SCALARS:
        return ("cast",)
    dtype = _SCALARS[form]
    python_type = _PYTHON_TYPES[dtype.kind]
    if dtype == v.PYTHON_DTYPES[python_type]:
        return "cast", python_type
    # Numba computes in single precision and wraps uint64, as NumPy does, but widens short integers.
    stays_numpy = not is_result and (dtype.kind in "fc" or dtype == np.uint64)
    return ("cast", dtype.type) if stays_numpy else ("cast", dtype.type, python_type)


def _text(form: Form) -> str:
    """A form as Numba's signatures write it."""
    if isinstance(form, tuple):
        return f"({', '.join(map(_text, form))})"
    name, bracket, rank = form.rstrip("]").partition("[")
    return f"{name}[{', '.join(':' * int(rank))}]" if bracket else name
