"""What a trace depends on in a Python value. Two values with equal fingerprints can use one specialization."""

from enum import Enum
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit.frontend.boundary.device_arrays import home_of, with_header
from sdfgjit.frontend.boundary.libraries import is_genuine

# Integers up to this size can be multiplied in pairs without a check for overflow.
SMALL_INTEGER = 2**30
LONGEST_CONTAINER = 512
DEEPEST_CONTAINER = 8
# A longer string is data, which a specialization does not depend on.
LONGEST_OPTION = 64
MISSING = object()

_CONSTANT_TYPES = (
    *(type, ModuleType, BuiltinFunctionType, np.dtype, np.ufunc, np.finfo, np.iinfo),
    *map(type, (Ellipsis, np.sum, np.mgrid, np.ogrid, np.s_, np.r_, np.c_)),
)
TEXT_HOOKS = frozenset({"__format__", "__repr__", "__str__"})
_MAKING_HOOKS = frozenset({"__init__", "__new__", "__annotate_func__"})
_TUPLE_METHODS = "add radd iadd mul rmul imul eq ne lt le gt ge len iter getitem contains bool array getattribute"
_TUPLE_BEHAVIOUR = frozenset(f"__{name}__" for name in _TUPLE_METHODS.split())


def fingerprint(value: Any, exact_numbers: bool = False, depth: int = 0) -> object:
    """A hashable summary. Numbers count by their type alone, unless `exact_numbers`."""
    kind: Any = type(value)
    if kind is np.ndarray:
        flags = value.flags
        layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else strided_layout(value)
        return value.dtype, value.ndim, layout, flags.writeable, flags.aligned
    if kind is str and len(value) > LONGEST_OPTION and not exact_numbers:
        return kind
    if kind is bool or kind is str or value is None:
        return kind, value
    if kind is int and not exact_numbers and needs_unsigned(value):
        return kind, "unsigned"
    if kind is int:
        return (kind, "exact", value) if exact_numbers else (kind, abs(value) < SMALL_INTEGER, fits_64_bits(value))
    if kind is not float and hides_class(kind):
        return _Identity(kind)
    if kind is float or kind is complex or isinstance(value, (np.number, np.bool_)):
        return (kind, np.asarray(value).tobytes()) if exact_numbers else kind
    if is_container(value):
        if not is_traceable(value, depth):
            return kind
        members = value.values() if kind is dict else value
        keys = repr(list(value)) if kind is dict else None
        return kind, keys, *(fingerprint(member, exact_numbers, depth + 1) for member in members)
    if kind is slice or kind is range:
        return kind, *(
            fingerprint(member, exact_numbers, depth + 1) for member in (value.start, value.stop, value.step)
        )
    if kind is FunctionType:
        return value.__code__, id(value.__globals__)
    if kind is MethodType:
        return kind, *(fingerprint(part, exact_numbers, depth + 1) for part in (value.__func__, value.__self__))
    if isinstance(value, np.dtype):
        return kind, value
    if kind is BuiltinFunctionType and not stands_for_itself(value):
        return kind, _Identity(type(value.__self__)), value.__name__
    if home_of(value):
        return kind, fingerprint(with_header(value))
    return (_Identity(value),) if stands_for_itself(value) else _Identity(kind)


def identity_of(value: Any) -> object:
    """A fingerprint that no other object has."""
    return _Identity(value)


class _Identity:
    """Compares by identity, whatever the object's own `==` and hash do, and keeps it alive."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def fits_64_bits(value: int) -> bool:
    return -(2**63) <= value < 2**63


def needs_unsigned(value: int) -> bool:
    return 2**63 <= value < 2**64


def is_container(value: Any) -> bool:
    kind: Any = type(value)
    return kind is tuple or kind is list or kind is dict or (issubclass(kind, tuple) and is_named_tuple(kind))


@lru_cache(maxsize=1024)
def hides_class(kind: Any) -> bool:
    """Whether `isinstance` runs the user's code on an instance, as on a proxy or a mock. Only Python may touch one."""
    if issubclass(kind, (type, ModuleType, Enum, tuple)):
        return False
    own = (vars(base) for base in kind.__mro__[:-1])
    return any("__class__" in names or type(names.get("__getattribute__")) is FunctionType for names in own)


@lru_cache(maxsize=256)
def is_named_tuple(kind: type) -> bool:
    """Whether the class is a named tuple that behaves like any other."""
    if not issubclass(kind, tuple) or not hasattr(kind, "_fields"):
        return False
    own = [vars(base) for base in kind.__mro__ if base not in (tuple, object)]
    return all(_TUPLE_BEHAVIOUR.isdisjoint(names) and ("__new__" not in names or "_make" in names) for names in own)


def is_traceable(container: Any, depth: int) -> bool:
    """Whether the trace may follow each member. The limit on depth also stops at a container that holds itself."""
    if len(container) > LONGEST_CONTAINER or depth >= DEEPEST_CONTAINER:
        return False
    return type(container) is not dict or all(map(_is_plain_key, container))


def _is_plain_key(key: Any) -> bool:
    return all(map(_is_plain_key, key)) if type(key) is tuple else key is None or type(key) in (str, int, float, bool)


def stands_for_itself(value: Any) -> bool:
    """Modules, classes, dtypes, enumerations, and the functions and unchanging helper objects of Python and NumPy."""
    kind: Any = type(value)
    if hides_class(kind):
        return False
    if isinstance(value, BuiltinFunctionType):  # A bound method is a new object each time.
        return value.__self__ is None or isinstance(value.__self__, ModuleType)
    if isinstance(value, Enum):  # The tracer applies operators to constants, and must not run the user's.
        return hooks_of(type(value)) <= TEXT_HOOKS
    return value is MISSING or isinstance(value, _CONSTANT_TYPES)


@lru_cache(maxsize=1024)
def hooks_of(kind: Any) -> frozenset[str]:
    """The special methods that the user has written for a class, besides those that make an instance."""
    members = (pair for base in kind.__mro__ for pair in vars(base).items())
    written = (name for name, member in members if isinstance(member, FunctionType) and not is_genuine(member))
    return frozenset(name for name in written if name.startswith("__") or name == "_missing_") - _MAKING_HOOKS


def strided_layout(array: NDArray[Any]) -> tuple[tuple[int, ...], tuple[int | None, ...], bool] | None:
    """The axes, slowest first; each stride if it is 0 or 1; and whether two elements may share memory.

    None if a stride is not a whole number of elements.
    """
    if any(stride % array.itemsize for stride in array.strides):
        return None
    strides = [stride // array.itemsize for stride in array.strides]
    order = tuple(sorted(range(array.ndim), key=lambda axis: -abs(strides[axis])))
    reach, is_self_overlapping = 1, False
    for axis in reversed(order):
        is_self_overlapping |= array.shape[axis] > 1 and abs(strides[axis]) < reach
        reach += abs(strides[axis]) * (array.shape[axis] - 1)
    return order, tuple(stride if stride in (0, 1) else None for stride in strides), is_self_overlapping
