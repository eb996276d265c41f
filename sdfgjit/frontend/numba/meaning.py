"""Numba's meaning for a function under our own `njit`. Numba is imported only when no saved translation will do."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.numba import frozen, generated, kinds
from sdfgjit.frontend.numba.frozen import Scope
from sdfgjit.frontend.numba.kinds import Kind, NoKind
from sdfgjit.frontend.numba.saved import Entry, Saved, Shelf
from sdfgjit.markers import Jitted


class Meaning:
    """A function under `sdfgjit.njit`. `entry` is the plain function to trace or call in its place.

    `in_python` is the same function with Python's meaning. Without a `shelf`, no translation is kept on disk.
    """

    def __init__(
        self,
        py_func: FunctionType,
        in_python: FunctionType,
        options: Mapping[str, Any],
        signatures: Sequence[Any],
        shelf: Shelf | None,
    ) -> None:
        self._py_func, self._in_python, self._options, self._signatures = py_func, in_python, options, signatures
        self._shelf = shelf
        self.entry = generated.entry(py_func, _choose, self, bool(signatures and py_func.__defaults__))
        # With a signature, Numba would compile at once.
        self._frozen_early = frozen.data_of(frozen.freeze(py_func)) if signatures else {}
        self._scopes: dict[Hashable, Scope] = {}
        self._saved: dict[tuple[Kind, ...], Saved | None] = {}
        self._in_numba: list[Any] = []

    @property
    def in_numba(self) -> Any:
        """The `Njit` that infers the function's types and has Numba compile it. This imports Numba."""
        if not self._in_numba:
            from sdfgjit.frontend.numba.njit import Njit

            given = self._py_func, self._in_python, self._options, self._signatures
            self._in_numba.append(Njit(*given, self._scope_for, self._entry_for, self._shelf))
        return self._in_numba[0]  # Threads that race here all get the first.

    def is_left_to_numba(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        """Whether a trace of this call would do nothing but have Numba run it."""
        with suppress(NoKind):
            if self.saved(tuple(map(kinds.of_value, args)), {name: kinds.of_value(x) for name, x in kwargs.items()}):
                return False
        return bool(self.in_numba.is_left_to_numba(args, kwargs))

    def saved(self, arguments: tuple[Kind, ...], keywords: Mapping[str, Kind]) -> Saved | None:
        """The translation for a call, if it can be had without Numba. Only Numba can choose among signatures."""
        if self._signatures:
            return None
        try:
            given = self._bound(arguments, keywords)
            if given not in self._saved:
                self._saved[given] = None  # A recursive call finds this.
                entry = self._entry_for(given, None)
                self._saved[given] = entry.load(_saved_helper) if entry else None
        except (NoKind, UnsupportedError):
            return None
        return self._saved[given]

    def _bound(self, arguments: tuple[Kind, ...], keywords: Mapping[str, Kind]) -> tuple[Kind, ...]:
        """The kind of each parameter in a call."""
        signature = inspect.signature(self._py_func, follow_wrapped=False)
        try:
            bound = signature.bind(*arguments, **keywords).arguments
        except TypeError:
            raise NoKind from None
        if any(each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) for each in signature.parameters.values()):
            raise NoKind
        parameters = signature.parameters.items()
        return tuple(bound[name] if name in bound else kinds.of_value(each.default) for name, each in parameters)

    def _scope_for(self, arguments: Hashable) -> Scope:
        """The globals and cells that are frozen for these kinds, or for types that have none."""
        if arguments not in self._scopes:
            self._scopes.setdefault(arguments, frozen.freeze(self._py_func) | self._frozen_early)
        return self._scopes[arguments]

    def _entry_for(self, arguments: tuple[Kind, ...], result: Kind | None) -> Entry | None:
        """The place on disk of the translation for a signature. Raises `NoKind` if it can have none."""
        if self._shelf is None:
            return None
        return Entry(self._shelf, self._py_func, self._options, self._scope_for(arguments), (arguments, result))


def _saved_helper(callee: Jitted, arguments: tuple[Kind, ...], keywords: Mapping[str, Kind]) -> Saved | None:
    meaning: Meaning = callee.numba_meaning
    return meaning.saved(arguments, keywords)


def _choose(meaning: Meaning, /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """The function that a call with these arguments runs. Outside a trace, that is Numba's own code."""
    run: Callable[..., Any] = meaning.in_numba.run
    return run


@replaces(_choose)
def _choose_by_kinds(b: Builder, owner: v.Foreign, /, *args: v.Value, **kwargs: v.Value) -> v.Value:
    """While tracing, the saved translation for the arguments, or else what their types in Numba call for."""
    meaning: Meaning = owner.value
    with suppress(NoKind):
        arguments = tuple(kinds.of_traced(b, each) for each in args)
        if found := meaning.saved(arguments, {name: kinds.of_traced(b, each) for name, each in kwargs.items()}):
            return generated.traced(found.from_python, meaning.entry.__name__)
    return generated.traced(meaning.in_numba.choose_in_trace(b, args, kwargs), meaning.entry.__name__)
