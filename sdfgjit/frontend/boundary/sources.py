"""The usual ways to read an input again, given the arguments of a later call. Native code can follow these."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sdfgjit.frontend.core.values import Source
from sdfgjit.frontend.introspection.classes import MISSING

# Reads a part of a value, such as an attribute or an item.
Getter = Callable[[Any], Any]


@dataclass(frozen=True)
class Argument:
    """The argument at a position."""

    position: int

    def __call__(self, arguments: tuple[Any, ...]) -> Any:
        return arguments[self.position]


@dataclass(frozen=True, eq=False)
class Fixed:
    """An object that is the same at every call."""

    value: Any

    def __call__(self, arguments: tuple[Any, ...]) -> Any:
        return self.value


@dataclass(frozen=True, eq=False)
class Global:
    """A global, or else the built-in of that name, or else `MISSING`."""

    scope: dict[str, Any]
    builtins: dict[str, Any]
    name: str

    def __call__(self, arguments: object) -> Any:
        return self.scope[self.name] if self.name in self.scope else self.builtins.get(self.name, MISSING)


@dataclass(frozen=True)
class Attribute:
    """The getter of an attribute. With `avoids_hook`, a missing one does not reach the class's `__getattr__`."""

    name: str
    avoids_hook: bool = False

    def __call__(self, owner: Any) -> Any:
        if not self.avoids_hook:
            return getattr(owner, self.name, MISSING)
        try:
            return object.__getattribute__(owner, self.name)
        except AttributeError:
            return MISSING


@dataclass(frozen=True, eq=False)
class Part:
    """A part of what another source gives."""

    owner: Source
    get: Getter

    def __call__(self, arguments: tuple[Any, ...]) -> Any:
        return self.get(self.owner(arguments))
