"""The types in Numba of the arguments with which a trace enters a function that has Numba's meaning."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.typeof import typeof, typeof_impl
from numba.np.numpy_support import from_dtype

from sdfgjit.frontend.containers.lists import List
from sdfgjit.frontend.containers.members import Field
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.scalars import check_python_agrees
from sdfgjit.frontend.numba.forms import Type
from sdfgjit.frontend.numpy.conversion import proven_layout
from sdfgjit.ir.expr import at_most

_MOST_SECONDS_WAITED = 10


class NoType(Exception):
    """Raised for a value that Numba has no type for."""


class TypeUnknown(Exception):
    """Raised for a value whose type can be told only at run time."""


class Busy(Exception):
    """Raised when another thread keeps Numba's compiler for too long."""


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
    if isinstance(value, List) and (dtype := _dtype_of_members(value)):
        check_python_agrees(b, at_most(1, value.size()), "an empty list, which has no type in Numba")
        return types.List(from_dtype(dtype), reflected=True)
    if isinstance(value, NativeValue):
        raise TypeUnknown if _may_have_type(value.python_class) else NoType
    if isinstance(value, v.Foreign):
        _type_of_known(value.value)
        raise TypeUnknown  # A later call may pass another object of its class.
    if isinstance(value, (v.Choice, slice)) or (isinstance(value, v.Opaque) and _may_have_type(value.kind)):
        raise TypeUnknown
    if isinstance(value, dict) or not v.is_known(value):
        raise NoType
    return _type_of_known(value)


def _dtype_of_members(numbers: List) -> np.dtype[Any] | None:
    """The dtype of a native list whose members are numbers of one class."""
    member = numbers.read().member
    return member.dtype if isinstance(member, Field) and member.own_dtypes and len(member.classes) == 1 else None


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
