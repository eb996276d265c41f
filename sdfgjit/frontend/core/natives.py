"""Native values: traced values that bring the lowerings of their operations, as a class of Python's brings its methods.

The interpreter asks here before it lowers an operation itself, so a new kind of value needs no case there:

    @lowers(Text, operator.getitem)
    def _character(b: Builder, text: Text, key: Value) -> Value: ...

    @lowers(Text, "startswith")
    def _starts_with(b: Builder, text: Text, prefix: Value) -> Value: ...

Syntax goes by its function in `operator`. An operation without a lowering is a callback, which gets the real value.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache
from types import BuiltinMethodType
from typing import Any, NamedTuple, Self, TypeVar

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import Entry, Objects
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.values import Value
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import Expr

F = TypeVar("F", bound=Callable[..., Any])
# By the value's class, and by a method's name or a function's identity.
_LOWERINGS: dict[tuple[type, str | int], Callable[..., Any]] = {}


class Cursor(NamedTuple):
    """A position in a container that may grow or shrink meanwhile. Each function emits code where it is called."""

    is_exhausted: Callable[[], Expr]
    # Gives the next item, and an iterable of those after it for Python to go on with.
    advance: Callable[[], tuple[Value, Value]]


class NativeValue(v.Traced):
    """The base of the native values. Besides what is here, one overrides `python_class` and `construction`."""

    # Python must not keep a copy of a mutable one. It then becomes a real object, by its `retrace_hint`.
    is_mutable = False
    # Whether comparing, printing or converting the real value may run the user's code.
    has_hooks = True

    @property
    def carried(self) -> tuple[Value, ...] | None:
        """The values by which a join carries it, or None if it passes one only by being the same on every path."""
        return None

    @property
    def form(self) -> Hashable:
        """What the values that share storage at a join have in common, besides the number of their `carried` ones."""
        return type(self).__qualname__

    def note_carried(self) -> None:
        """Record that a join carries it by value, so that another traced value may stand for the same object."""

    def with_carried(self, carried: Sequence[Value]) -> Self:
        """The value of the same `form` that a join has carried as these."""
        raise NotImplementedError

    def items(self, b: Builder) -> v.Items:
        """What a loop over it goes through."""
        raise v.unsupported(f"iteration over {self.description}")

    def cursor(self, b: Builder) -> Cursor | None:
        """What a `for` statement goes by in place of `items`, if its body may change their number."""
        return None

    def as_array(self, b: Builder, dtype: DType | None) -> v.ArrayValue:
        """The value of `np.asarray`."""
        raise v.unsupported(f"converting {self.description} to an array")

    def accepts(self, function: Value, operands: Sequence[Value]) -> bool:
        """Whether a function for which it has no lowering may be given it. If not, the call is a callback."""
        return True

    def is_costly_to_copy(self, b: Builder) -> bool:
        """Whether a callback at this point had better get the one real object of a mutable value."""
        return False

    def has_attribute(self, name: str) -> bool:
        """Whether `attribute` lowers this one."""
        return _lowering(self, name) is not None

    def attribute(self, b: Builder, name: str) -> Value:
        """The value of an attribute. By default these are the methods that `lowers` has registered."""
        return v.Method(self, Entry(name, _lowering(self, name), objects=Objects.ANY))


def lowers(kind: type[NativeValue], *operations: Any) -> Callable[[F], F]:
    """A decorator that registers the lowering of methods, given by name, and of functions with such an argument.

    The lowering takes the builder and the operands. That of a function may decline, by returning `NotImplemented`.
    """

    def decorate(lowering: F) -> F:
        for operation in operations:
            _LOWERINGS[kind, operation if isinstance(operation, str) else id(operation)] = lowering
        return lowering

    return decorate


def lower(b: Builder, function: Value, operands: Sequence[Value], keywords: Mapping[str, Value] = {}) -> Any:
    """The result of the function by the first native value among its operands that lowers it, or `NotImplemented`."""
    found = [each for each in (*operands, *keywords.values()) if isinstance(each, NativeValue)]
    if not found or (b.site and b.has_hint(Treatment.CALLBACK, b.site)):
        return NotImplemented
    if type(function) is BuiltinMethodType and type(owner := function.__self__) in (str, bytes):  # As `"ACGT".find`.
        function, operands = getattr(type(owner), function.__name__), (owner, *operands)
    for operand in found:
        if (lowering := _lowering(operand, id(function))) and fits(lowering, len(operands) + 1, tuple(keywords)):
            if (result := lowering(b, *operands, **keywords)) is not NotImplemented:
                return result
    for operand in found:
        if not operand.accepts(function, [*operands, *keywords.values()] if operands else [None, operand]):
            raise v.unsupported(f"this use of {operand.description}")
    return NotImplemented


@cache
def fits(lowering: Callable[..., Any], count: int, names: tuple[str, ...]) -> bool:
    """Whether the lowering takes so many arguments by position, and these by name."""
    try:
        inspect.signature(lowering).bind(*range(count), **dict.fromkeys(names))
    except TypeError:
        return False
    return True


def _lowering(value: NativeValue, key: str | int) -> Callable[..., Any] | None:
    return next(filter(None, (_LOWERINGS.get((kind, key)) for kind in type(value).__mro__)), None)


def required(b: Builder, function: Callable[..., Any], *operands: Value) -> Value:
    """Like `lower`, where nothing else could lower the operation. Without a lowering it is unsupported."""
    if (result := lower(b, function, operands)) is NotImplemented:
        raise v.unsupported(f"`{function.__name__}` of {v.describe(operands[0])}")
    return result
