"""The plain function that stands for one of Numba's, and picks what to call by the types of its arguments."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.typeof import typeof, typeof_impl
from numba.np.numpy_support import from_dtype

from sdfgjit.frontend.boundary.sources import Fixed
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.numba.forms import Type
from sdfgjit.frontend.numpy.conversion import contiguity
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import traceable_code
from sdfgjit.frontend.syntax.source import Definition

if TYPE_CHECKING:
    from sdfgjit.frontend.numba.functions import NumbaFunction


_MOST_SECONDS_WAITED = 10
_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class _NoType(Exception):
    """Numba has no type for the value."""


class _TypeUnknown(Exception):
    """Only the value that arrives at run time can tell its type."""


class Busy(Exception):
    """Another thread keeps Numba's compiler."""


def function_like(original: FunctionType, definition: Definition, scope: dict[str, Any]) -> FunctionType:
    """A function that can be traced, with the name, file and defaults of the original."""
    code = traceable_code(definition, original.__code__.co_filename, ())
    made = trees.instantiated(code, {"__name__": original.__globals__.get("__name__"), **scope}, {})
    made.__name__, made.__qualname__ = original.__name__, original.__qualname__
    made.__defaults__, made.__kwdefaults__ = original.__defaults__, original.__kwdefaults__
    return made


def forwarding(original: FunctionType, body: str, is_variadic: bool = False, /, **scope: Any) -> FunctionType:
    """A function with the original's parameters. `body` is an expression in which `{0}` passes them all on."""
    code = original.__code__
    names = code.co_varnames[: code.co_argcount]
    is_variadic |= bool(code.co_kwonlyargcount or code.co_posonlyargcount or code.co_flags & _VARIADIC)
    listed = "*args, **kwargs" if is_variadic else ", ".join(names)
    definition = ast.parse(f"def f({listed}): return {body.format(listed)}").body[0]
    assert isinstance(definition, ast.FunctionDef)
    for node in ast.walk(definition):
        if hasattr(node, "lineno"):
            vars(node).update(lineno=code.co_firstlineno, end_lineno=code.co_firstlineno)
    made = function_like(original, trees.changed(definition, name=original.__name__), scope)
    if is_variadic:
        made.__defaults__ = made.__kwdefaults__ = None
    return made


def entry_of(function: NumbaFunction, is_variadic: bool) -> FunctionType:
    body = "_sdfgjit_choose(_sdfgjit_function, {0})({0})"
    return forwarding(function.py_func, body, is_variadic, _sdfgjit_choose=_choose, _sdfgjit_function=function)


def _choose(function: NumbaFunction, /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """What a call with these arguments runs. Outside a trace, Numba's own code is both faster and surer."""
    return function.run


@replaces(_choose)
def _choose_by_types(b: Builder, owner: v.Foreign, /, *args: v.Value, **kwargs: v.Value) -> v.Value:
    function: NumbaFunction = owner.value
    try:
        with numbas_lock():
            chosen = function.choose([_type_of(b, x) for x in args], {k: _type_of(b, x) for k, x in kwargs.items()})
    except _NoType:
        chosen = function.without_types
    except (_TypeUnknown, Busy):
        chosen = function.run
    # The tracer follows a function. It does not follow a bound method such as `run`, which becomes a callback.
    return v.Foreign(chosen, Fixed(chosen), f"{function.py_func.__name__}@{id(chosen):x}")


@contextmanager
def numbas_lock() -> Iterator[None]:
    """The thread that has Numba's lock may be typing one of our functions, and so be waiting for this trace to end."""
    lock = global_compiler_lock._lock
    if not lock.acquire(timeout=_MOST_SECONDS_WAITED):
        raise Busy
    try:
        yield
    finally:
        lock.release()


def _type_of(b: Builder, value: v.Value) -> Type:
    if isinstance(value, v.ArrayValue):
        return types.Array(from_dtype(value.dtype), value.ndim, _layout(b, value), readonly=not value.writeable)
    if isinstance(value := v.plain(value), v.Number):
        return from_dtype(v.dtype_of(value))
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([_type_of(b, member) for member in value], type(value))
    if isinstance(value, list):
        members = {_type_of(b, member) for member in value}
        if len(members) != 1:
            raise _NoType
        return types.List(members.pop(), reflected=True)
    if isinstance(value, v.Foreign):
        _type_of_known(value.value)
        raise _TypeUnknown  # A later call may pass another object of its class.
    if isinstance(value, (v.Choice, slice)) or (isinstance(value, v.Opaque) and _may_have_type(value.kind)):
        raise _TypeUnknown
    if isinstance(value, dict) or not v.is_known(value):
        raise _NoType
    return _type_of_known(value)


def _type_of_known(value: Any) -> Type:
    try:
        return typeof(value)
    except Exception:  # It is a ValueError, or one of Numba's errors.
        raise _NoType from None


def _may_have_type(kind: type | None) -> bool:
    if kind is None or hasattr(kind, "_numba_type_") or issubclass(kind, (bytes, bytearray, memoryview, np.generic)):
        return True
    return typeof_impl.dispatch(kind) is not typeof_impl.dispatch(object) or kind.__module__ == "array"


def _layout(b: Builder, array: v.ArrayValue) -> str:
    orders = {"C": range(array.ndim), "F": range(array.ndim)[::-1]}
    return next((name for name, order in orders.items() if b.facts.prove(contiguity(b, array, order))), "A")
