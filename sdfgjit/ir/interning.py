"""Hash-consing: equal values are one object, so comparing and hashing a deep expression is a pointer test."""

import copyreg
import dataclasses
from _weakref import _remove_dead_weakref  # type: ignore[attr-defined]
from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, TypeVar
from weakref import ref

S = TypeVar("S")
T = TypeVar("T")

# The entries that a table holds before it is first cleared of those whose values have died.
_FIRST_SWEEP = 4096


class Interned(type):
    """Metaclass of immutable classes that are built from all their fields, by position."""

    def __init__(cls, *arguments: Any) -> None:
        super().__init__(*arguments)
        copyreg.pickle(cls, _reduced)
        # Weak references without callbacks are several times cheaper than a `WeakValueDictionary`.
        cls._instances: dict[tuple[Any, ...], ref[Any]] = {}
        cls._next_sweep = _FIRST_SWEEP

    def __call__(cls: type[T], *fields: Any) -> T:
        known = cls._instances.get(fields)  # type: ignore[attr-defined]
        found: T | None = known and known()
        return _added(cls, fields) if found is None else found


def _added(kind: Any, fields: tuple[Any, ...]) -> Any:
    """The instance with these fields, which the table has just been found not to have."""
    instances, new = kind._instances, type.__call__(kind, *fields)
    # Each step is atomic, so two threads that make the same value get one object.
    while (found := instances.setdefault(fields, ref(new))()) is None:
        _remove_dead_weakref(instances, fields)
    if len(instances) > kind._next_sweep:
        keys = list(instances)
        while keys:  # The newest first, since its key may be all that keeps older values alive.
            _remove_dead_weakref(instances, keys.pop())
        kind._next_sweep = max(2 * len(instances), _FIRST_SWEEP)
    return found


def _reduced(value: Any) -> tuple[Any, tuple[Any, ...]]:
    """What `pickle` saves of an interned value: the call that makes it, so that it is the one object again."""
    return type(value), tuple(getattr(value, field.name) for field in dataclasses.fields(value))


class derived(Generic[T]):
    """A cached property, without the class-wide lock that Python 3.11's takes on every first use."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.name = compute, compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        value = instance.__dict__[self.name] = self.compute(instance)
        return value


def derived_function(compute: Callable[[S], T]) -> Callable[[S], T]:
    """A decorator for a function of one node or expression. Its result is kept on that, like a `derived` property."""
    key = f"{compute.__module__}.{compute.__qualname__}"

    @wraps(compute)
    def cached(instance: S) -> T:
        kept: dict[str, T] = instance.__dict__
        if key not in kept:
            kept[key] = compute(instance)
        return kept[key]

    return cached
