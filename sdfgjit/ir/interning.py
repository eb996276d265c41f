"""Hash-consing: equal values are one object, so comparing and hashing a deep expression is a pointer test."""

import copyreg
import dataclasses
from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class Interned(type):
    """Metaclass of immutable classes that are built from all their fields, by position."""

    def __init__(cls, *arguments: Any) -> None:
        super().__init__(*arguments)
        copyreg.pickle(cls, _reduced)
        cls._instances: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()

    def __call__(cls: type[T], *fields: Any) -> T:
        instances = cls._instances  # type: ignore[attr-defined]
        found: T | None = instances.get(fields)
        if found is None:
            found = instances.setdefault(fields, type.__call__(cls, *fields))
        return found


def _reduced(value: Any) -> tuple[Any, tuple[Any, ...]]:
    """What `pickle` saves of an interned value: the call that makes it, so that it is the one object again."""
    return type(value), tuple(getattr(value, field.name) for field in dataclasses.fields(value))


class derived(Generic[T]):
    """A cached property, without the class-wide lock that Python 3.11's takes on every first use."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value
