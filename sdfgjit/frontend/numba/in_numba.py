"""What makes a function that we leave to Numba as fast as it is under Numba's own decorator."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from numba import types
from numba.core import errors
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import OmittedArg
from numba.core.registry import CPUDispatcher

from sdfgjit.frontend.numba.forms import Type

# One entry for each of Numba's compilations that is under way on our behalf. Numba's lock guards it.
_compilations: list[None] = []


@contextmanager
def compiling_for_us() -> Iterator[None]:
    """Hold Numba's lock, while it compiles a function that is under one of our decorators."""
    with global_compiler_lock:
        _compilations.append(None)
        try:
            yield
        finally:
            _compilations.pop()


def is_compiling_for_us() -> bool:
    return bool(_compilations)


def argument_types(dispatcher: Any, args: Sequence[Any]) -> tuple[Type, ...]:
    """The types of the arguments that Numba's native dispatch has found no code for."""
    return tuple(types.Omitted(x.value) if isinstance(x, OmittedArg) else dispatcher.typeof_pyval(x) for x in args)


class _Miss(Exception):
    """Raised when a shortcut has no code for a call. Nothing has run."""


class Shortcut(CPUDispatcher):  # type: ignore[misc]
    """Numba's native dispatch, to code that has been compiled elsewhere. It compiles nothing itself."""

    def __init__(self, function: FunctionType) -> None:
        super().__init__(function, {}, {"nopython": True})
        self._entry_points: dict[tuple[Type, ...], Callable[..., Any]] = {}

    def add(self, arguments: Sequence[Type], entry_point: Callable[..., Any]) -> None:
        """Send calls with these types to an entry point, unless they need a look that Numba does not take."""
        # Numba tells the type of a list by its first member, and does not fill in the default of a keyword.
        if not self.py_func.__kwdefaults__ and not any(isinstance(each, types.List) for each in arguments):
            self._entry_points[tuple(arguments)] = entry_point
            self._insert([each._code for each in arguments], entry_point, False)

    def before(self, general: Callable[..., Any]) -> Callable[..., Any]:
        """A function that takes the shortcut where there is one, and otherwise calls `general`."""

        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return self(*args, **kwargs)
            except _Miss:
                pass
            except ValueError as error:
                if not str(error).startswith("cannot compute fingerprint"):  # An argument is an empty container.
                    raise
            return general(*args, **kwargs)

        return call

    def typeof_pyval(self, value: Any) -> Type:
        try:
            return super().typeof_pyval(value)
        except errors.NumbaError:
            raise _Miss from None

    def _compile_for_args(self, *args: Any, **kws: Any) -> Any:
        # Numba's native dispatch confuses defaults of one class, so some known calls come here each time.
        if entry_point := self._entry_points.get(argument_types(self, args)):
            return entry_point
        raise _Miss
