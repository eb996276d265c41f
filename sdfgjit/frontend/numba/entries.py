"""What the entry of a function with Numba's meaning is made of: forwarding functions, and its arguments' types."""

import ast
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.typeof import typeof, typeof_impl
from numba.np.numpy_support import from_dtype

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.numba.forms import Type
from sdfgjit.frontend.numpy.conversion import proven_layout
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import traceable_code
from sdfgjit.frontend.syntax.source import Definition

_MOST_SECONDS_WAITED = 10
_VARIADIC = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS


class NoType(Exception):
    """Raised for a value that Numba has no type for."""


class TypeUnknown(Exception):
    """Raised for a value whose type can be told only at run time."""


class Busy(Exception):
    """Raised when another thread keeps Numba's compiler for too long."""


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


@contextmanager
def numbas_lock() -> Iterator[None]:
    """Hold Numba's compiler lock, or raise `Busy` after a while.

    The thread that has it may be typing one of our functions, and so be waiting for this trace to end.
    """
    lock = global_compiler_lock._lock
    if not lock.acquire(timeout=_MOST_SECONDS_WAITED):
        raise Busy
    try:
        yield
    finally:
        lock.release()


def type_of(b: Builder, value: v.Value) -> Type:
    """The type that Numba gives the Python value that a traced one stands for."""
    if isinstance(value, v.ArrayValue):
        return types.Array(from_dtype(value.dtype), value.ndim, proven_layout(b, value), readonly=not value.writeable)
    value = v.plain(value)
    if isinstance(value, v.Number):
        return from_dtype(v.dtype_of(value))
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([type_of(b, member) for member in value], type(value))
    if isinstance(value, list):
        members = {type_of(b, member) for member in value}
        if len(members) != 1:
            raise NoType
        return types.List(members.pop(), reflected=True)
    if isinstance(value, v.Foreign):
        _type_of_known(value.value)
        raise TypeUnknown  # A later call may pass another object of its class.
    if isinstance(value, (v.Choice, slice)) or (isinstance(value, v.Opaque) and _may_have_type(value.kind)):
        raise TypeUnknown
    if isinstance(value, dict) or not v.is_known(value):
        raise NoType
    return _type_of_known(value)


def _type_of_known(value: Any) -> Type:
    try:
        return typeof(value)
    except Exception:  # It is a ValueError, or one of Numba's errors.
        raise NoType from None


def _may_have_type(kind: type | None) -> bool:
    """Whether Numba might have a type for an object of this class. None is a class that is not known."""
    if kind is None or hasattr(kind, "_numba_type_") or issubclass(kind, (bytes, bytearray, memoryview, np.generic)):
        return True
    return typeof_impl.dispatch(kind) is not typeof_impl.dispatch(object) or kind.__module__ == "array"
