"""Native values: traced values that bring the lowerings of their operations, as a class of Python's brings its methods.

The interpreter asks here before it lowers an operation itself, so a new kind of value needs no case there:

    @lowers(Text, operator.getitem)
    def _character(b: Builder, text: Text, key: Value) -> Value: ...

    @lowers(Text, "startswith")
    def _starts_with(b: Builder, text: Text, prefix: Value) -> Value: ...

Syntax goes by its function in `operator`. An operation without a lowering is a callback, which gets the real value.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Self, TypeVar

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import Entry, Objects
from sdfgjit.frontend.core.values import Value
from sdfgjit.ir.data import DType

F = TypeVar("F", bound=Callable[..., Any])
# By the value's class, and by a method's name or a function's identity.
_LOWERINGS: dict[tuple[type, str | int], Callable[..., Any]] = {}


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

    def with_carried(self, carried: Sequence[Value]) -> Self:
        """The value of the same `form` that a join has carried as these."""
        raise NotImplementedError

    def items(self, b: Builder) -> v.Items:
        """What a loop over it goes through."""
        raise v.unsupported(f"iteration over {self.description}")

    def as_array(self, b: Builder, dtype: DType | None) -> v.ArrayValue:
        """The value of `np.asarray`."""
        raise v.unsupported(f"converting {self.description} to an array")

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
    for operand in operands:
        if isinstance(operand, NativeValue) and (lowering := _lowering(operand, id(function))):
            if (result := lowering(b, *operands, **keywords)) is not NotImplemented:
                return result
    return NotImplemented


def _lowering(value: NativeValue, key: str | int) -> Callable[..., Any] | None:
    return next(filter(None, (_LOWERINGS.get((kind, key)) for kind in type(value).__mro__)), None)


def required(b: Builder, function: Callable[..., Any], *operands: Value) -> Value:
    """Like `lower`, where nothing else could lower the operation. Without a lowering it is unsupported."""
    if (result := lower(b, function, operands)) is NotImplemented:
        raise v.unsupported(f"`{function.__name__}` of {v.describe(operands[0])}")
    return result
