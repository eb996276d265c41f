"""Classifies real Python values.

`category_of` is the one classification that dispatch keys, the inputs of a trace and the results of callbacks all
start from.
"""

import inspect
from enum import Enum
from functools import lru_cache
from itertools import chain
from types import BuiltinFunctionType, FunctionType, ModuleType, WrapperDescriptorType
from typing import Any
from weakref import ProxyTypes

import numpy as np
from numpy.typing import NDArray

from sdfgjit.frontend.introspection.libraries import is_genuine

# Stands for a global, an attribute or a default that does not exist.
MISSING = object()
# The limits of a container that is destructured, which means that the trace follows each of its members.
LONGEST_CONTAINER = 512
DEEPEST_CONTAINER = 8
# Beyond this length, numbers of one type are held in a vector, and a loop over them is not unrolled.
MOST_SEPARATE_NUMBERS = 32
# Py_TPFLAGS_IMMUTABLETYPE, which no `class` statement sets.
_IMMUTABLE_TYPE = 1 << 8
_CONSTANT_TYPES = (
    *(type, ModuleType, BuiltinFunctionType, np.dtype, np.ufunc, np.finfo, np.iinfo),
    *map(type, (Ellipsis, np.sum, np.mgrid, np.ogrid, np.s_, np.r_, np.c_)),
)
# NumPy has two classes for some integers of one size, such as `longlong` and `int64`. Compiled code has only one.
_TWIN_SCALARS = frozenset(np.dtype(c).type for c in "ilqILQ") - {np.int32, np.int64, np.uint32, np.uint64}
_VECTOR_MEMBERS = frozenset({int, float, complex, *(np.dtype(c).type for c in "bhilqBHILQfdFD")}) - _TWIN_SCALARS
_TEXT_HOOKS = frozenset({"__format__", "__repr__", "__str__"})
_MAKING_HOOKS = frozenset({"__init__", "__new__", "__annotate_func__"})
_TUPLE_METHODS = "add radd iadd mul rmul imul eq ne lt le gt ge len iter getitem contains bool array getattribute"
_TUPLE_BEHAVIOUR = frozenset(f"__{name}__" for name in _TUPLE_METHODS.split())


class Category(Enum):
    """How compiled code can hold the instances of a class."""

    NUMBER = "one of Python's or NumPy's scalars"
    ARRAY = "a plain NumPy array"
    TUPLE = "a tuple, or a named tuple that behaves like one"
    CONTAINER = "a list or a dict"
    BOUNDS = "a slice or a range"
    PROXY = "an object that hides its class, which only Python may touch"
    OTHER = "anything else"


# Every call computes a dispatch key, and a global is quicker to read than a member of an enumeration.
NUMBER, ARRAY, TUPLE, CONTAINER, BOUNDS, PROXY, OTHER = Category
_CATEGORIES: dict[type, Category] = {
    **dict.fromkeys((bool, int, float, complex), NUMBER),
    **{np.ndarray: ARRAY, tuple: TUPLE, list: CONTAINER, dict: CONTAINER, slice: BOUNDS, range: BOUNDS},
}


@lru_cache(maxsize=1024)
def category_of(kind: Any) -> Category:
    """The category of the instances of exactly this class."""
    if hides_class(kind):
        return PROXY
    if issubclass(kind, (np.number, np.bool_)) and kind.__module__ == "numpy":  # A subclass may have hooks.
        return NUMBER
    return TUPLE if is_named_tuple(kind) else _CATEGORIES.get(kind, OTHER)


def is_container(value: Any) -> bool:
    """Whether the value is a tuple, a list or a dict."""
    category = category_of(type(value))  # type: ignore[arg-type]
    return category is TUPLE or category is CONTAINER


def is_immutable_class(kind: type) -> bool:
    """Whether the attributes of the class can never be assigned, as with a built-in class."""
    return bool(kind.__flags__ & _IMMUTABLE_TYPE)


def is_twin(dtype: np.dtype[Any]) -> bool:
    """Whether the dtype equals one that compiles, but has scalars of another class. Its values are left to Python."""
    return dtype.type in _TWIN_SCALARS


def dense_order(array: NDArray[Any]) -> tuple[int, ...] | None:
    """The axes, slowest first, if the array is contiguous in C's or Fortran's order."""
    axes = tuple(range(array.ndim))
    return axes if array.flags.c_contiguous else axes[::-1] if array.flags.f_contiguous else None


def strided_layout(array: NDArray[Any]) -> tuple[tuple[int, ...], tuple[int | None, ...], bool] | None:
    """The layout of an array that is not contiguous, or None if a stride is not a whole number of elements.

    It has the axes, slowest first; each stride if it is 0 or 1; and whether two elements may share memory.
    """
    if not array.itemsize or any(stride % array.itemsize for stride in array.strides):
        return None
    strides = [stride // array.itemsize for stride in array.strides]
    order = tuple(sorted(range(array.ndim), key=lambda axis: -abs(strides[axis])))
    reach, is_self_overlapping = 1, False
    for axis in reversed(order):
        is_self_overlapping |= array.shape[axis] > 1 and abs(strides[axis]) < reach
        reach += abs(strides[axis]) * (array.shape[axis] - 1)
    return order, tuple(stride if stride in (0, 1) else None for stride in strides), is_self_overlapping


def fits_64_bits(value: int) -> bool:
    """Whether the integer fits int64."""
    return -(2**63) <= value < 2**63


def needs_unsigned(value: int) -> bool:
    """Whether the integer fits uint64, but not int64."""
    return 2**63 <= value < 2**64


@lru_cache(maxsize=1024)
def hides_class(kind: Any) -> bool:
    """Whether only Python may touch an instance, because even `isinstance` runs the user's code, as on a mock."""
    return not issubclass(kind, (type, ModuleType, Enum, tuple, *ProxyTypes)) and may_pose(kind)


def may_pose(kind: type) -> bool:
    """Whether an instance's `__class__`, which `isinstance` also asks, may be other than its type."""
    if kind in ProxyTypes:
        return True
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
    """Whether the container may be destructured. The limit on depth also stops at one that holds itself."""
    if len(container) > LONGEST_CONTAINER or depth >= DEEPEST_CONTAINER:
        return False
    if type(container) is list:
        return not (container and type(container[0]) is list) or _innermost(container, depth) <= LONGEST_CONTAINER
    return type(container) is not dict or all(map(_is_plain_key, container))


def _innermost(rows: list[Any], depth: int) -> int:
    """The number of members at the bottom of nested lists, or any number past the limit."""
    while rows and type(rows[0]) is list and depth < DEEPEST_CONTAINER:
        inner = [row for row in rows if type(row) is list]
        if (count := sum(map(len, inner))) > LONGEST_CONTAINER:
            return count
        rows, depth = list(chain.from_iterable(inner)), depth + 1
    return len(rows)


def vector_member(container: Any) -> type | None:
    """The class of the members, if the container is a long list of numbers that one vector can hold."""
    if len(container) <= MOST_SEPARATE_NUMBERS or type(container) is not list:
        return None
    kind: type = type(container[0])
    if kind not in _VECTOR_MEMBERS or len(set(map(type, container))) > 1:
        return None
    return kind if kind is not int or (fits_64_bits(min(container)) and fits_64_bits(max(container))) else None


def _is_plain_key(key: Any) -> bool:
    return all(map(_is_plain_key, key)) if type(key) is tuple else key is None or type(key) in (str, int, float, bool)


def stands_for_itself(value: Any) -> bool:
    """Whether the value is a constant to a trace, which is guarded by its identity.

    Such are modules, classes, dtypes, enumerations, and the functions and unchanging helper objects of Python and
    NumPy.
    """
    kind: Any = type(value)
    if hides_class(kind):
        return False
    if isinstance(value, BuiltinFunctionType):  # A bound method is a new object each time.
        return value.__self__ is None or isinstance(value.__self__, ModuleType)
    if isinstance(value, Enum):  # The tracer applies operators to constants, and must not run the user's.
        return hooks_of(type(value)) <= _TEXT_HOOKS
    return value is MISSING or isinstance(value, _CONSTANT_TYPES)


@lru_cache(maxsize=1024)
def hooks_of(kind: Any) -> frozenset[str]:
    """The special methods that the user has written for a class, besides those that make an instance."""
    members = (pair for base in kind.__mro__ for pair in vars(base).items())
    written = (name for name, member in members if isinstance(member, FunctionType) and not is_genuine(member))
    return frozenset(name for name in written if name.startswith("__") or name == "_missing_") - _MAKING_HOOKS


def is_intercepted(kind: type | None, method: str) -> bool:
    """Whether the class has code of its own for a special method that looks up or sets attributes."""
    if type(kind) is type:  # This is far quicker, and such a metaclass adds no code.
        found = next((vars(base)[method] for base in kind.__mro__ if method in vars(base)), None)
    else:
        found = inspect.getattr_static(kind, method, None)
    return kind in ProxyTypes or not (found is None or isinstance(found, WrapperDescriptorType))
