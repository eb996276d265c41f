"""Numba's types, as far as translated code can hold their values."""

from typing import Any

from numba import types
from numba.core import errors

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.numba.operations import Form

Type = Any
# What Numba and its overloads raise for code that they do not support. A signal handler's timeout is not among them.
REJECTIONS: tuple[type[Exception], ...] = (errors.NumbaError, errors.UnsupportedBytecodeError)
REJECTIONS += (ArithmeticError, AssertionError, AttributeError, ImportError, LookupError)
REJECTIONS += (NameError, RuntimeError, TypeError, ValueError)
_NUMBERS = {dtype.name for dtype in v.DTYPES}


class Untranslatable(Exception):
    """Raised for code whose translation might not give Numba's values. Numba then compiles the whole function."""


def bare(kind: Type) -> Type:
    """The type of a value that is not None, without what Numba knows of a constant."""
    return types.unliteral(kind.type if isinstance(kind, types.Optional) else kind)


def is_number(kind: Type) -> bool:
    return isinstance(bare(kind), (types.Number, types.Boolean))


def is_integer(kind: Type) -> bool:
    return isinstance(bare(kind), types.Integer)


def is_array(kind: Type) -> bool:
    return isinstance(bare(kind), types.Array)


def element(kind: Type) -> Type:
    """The type of an array's elements, or of a number itself."""
    return bare(kind).dtype if is_array(kind) else kind


def dtype_name(kind: Type) -> str:
    """The dtype of a number or an array."""
    name = str(bare(element(kind)))
    if name not in _NUMBERS:
        raise Untranslatable(f"{kind} in place of a number")
    return name


def form_of(kind: Type) -> Form:
    """How a value is converted to this type. Raises for a type that translated code cannot hold."""
    kind = bare(kind)
    if isinstance(kind, types.BaseTuple):
        members = tuple(map(form_of, kind))
        return members if any(members) else None
    if is_number(kind):
        return dtype_name(kind)
    if type(kind) is types.Array and kind.ndim and dtype_name(kind):
        return None
    if isinstance(kind, (types.NoneType, types.UnicodeType, types.SliceType, types.NumberClass, types.DType)):
        return None
    raise Untranslatable(f"a value of type {kind}")
