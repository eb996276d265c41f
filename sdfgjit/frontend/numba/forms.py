"""Numba's types, as far as translated code can hold their values."""

from typing import Any

from numba import types
from numba.core import errors

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.numba import kinds
from sdfgjit.frontend.numba.kinds import Kind, NoKind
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


def is_list(kind: Type) -> bool:
    """Whether the type is that of a list of numbers that Python passes in. Translated code only reads it."""
    return type(bare(kind)) is types.List and bare(kind).reflected and is_number(bare(kind).dtype)


def is_record(kind: Type) -> bool:
    """Whether the type is that of a record whose fields are numbers."""
    kind = bare(kind)
    return type(kind) is types.Record and all(str(each.type) in _NUMBERS for each in kind.fields.values())


def has_records(kind: Type) -> bool:
    """Whether the type is that of such a record, or of a vector of them. Translated code has to make those itself."""
    return is_record(kind) or (type(bare(kind)) is types.Array and bare(kind).ndim == 1 and is_record(element(kind)))


def leaves(*given: Type) -> list[Type]:
    """The types, with the members of each tuple in its place."""
    return [x for each in given for x in (leaves(*bare(each)) if isinstance(bare(each), types.BaseTuple) else [each])]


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
    if is_list(kind) or has_records(kind):
        return None
    if isinstance(kind, types.BaseTuple) and not any(map(is_list, kind)):
        members = tuple(map(form_of, kind))
        return members if any(members) else None
    if is_number(kind):
        return dtype_name(kind)
    if type(kind) is types.Array and kind.ndim and dtype_name(kind):
        return None
    if isinstance(kind, (types.NoneType, types.UnicodeType, types.SliceType, types.NumberClass, types.DType)):
        return None
    raise Untranslatable(f"a value of type {kind}")


def to_kind(given: Type) -> Kind:
    """The kind that stands for exactly this type. Raises `NoKind` if there is none."""
    kind: Kind = "str" if given == types.unicode_type else str(given)
    if type(given) is types.Array and str(given.dtype) in _NUMBERS:
        kind = kinds.Array(str(given.dtype), given.ndim, given.layout, given.mutable)
    elif isinstance(given, types.BaseTuple):
        kind = tuple(map(to_kind, given))
    elif kind not in (*_NUMBERS, "none", "str"):
        raise NoKind
    if from_kind(kind) != given:
        raise NoKind
    return kind


def from_kind(kind: Kind) -> Type:
    """The type that a kind stands for."""
    if isinstance(kind, kinds.Array):
        return types.Array(from_kind(kind.dtype), kind.ndim, kind.layout, readonly=not kind.writeable)
    if isinstance(kind, tuple):
        return types.BaseTuple.from_types(list(map(from_kind, kind)))
    return getattr(types, {"bool": "boolean", "str": "unicode_type"}.get(kind, kind))
