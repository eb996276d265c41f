"""The table of replacements: how the tracer lowers each function, array method and array attribute."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sdfgjit.frontend.boundary.libraries import is_genuine

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Replacement:
    """`function` takes the builder and traced values; or, if `is_traced`, it is NumPy code that is itself traced.

    It is called once for each type that its arguments may have, unless it `takes_choices`. If it `takes_objects`,
    Python objects reach it as `Opaque` values; otherwise a call that has some is a callback.
    """

    name: str
    function: Callable[..., Any]
    is_traced: bool = False
    takes_choices: bool = False
    takes_objects: bool = False


FUNCTIONS: dict[Any, Replacement] = {}
METHODS: dict[str, Replacement] = {}
ATTRIBUTES: dict[str, Replacement] = {}
# The methods, class methods and properties of a library's classes, by the identity of their descriptors.
MEMBERS: dict[int, Replacement] = {}


def replaces(*originals: Any, is_traced: bool = False, takes_choices: bool = False) -> Callable[[F], F]:
    """Register a replacement for functions, and for the array methods that are given by name."""

    def register(function: F) -> F:
        for original in originals:
            if isinstance(original, str):
                METHODS[original] = Replacement(f"ndarray.{original}", function, is_traced, takes_choices)
            elif is_genuine(original):  # A patch that came before this import must not be taken for the original.
                FUNCTIONS[original] = Replacement(original.__name__, function, is_traced, takes_choices)
        return function

    return register


def traces(*originals: Any) -> Callable[[F], F]:
    return replaces(*originals, is_traced=True)


def attribute(name: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        ATTRIBUTES[name] = Replacement(f"ndarray.{name}", function)
        return function

    return register
