"""What `@jit` gives: a dispatcher that can be copied, pickled, and called by compiled code as a function can."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import FunctionType
from typing import Any, ParamSpec, Self, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from sdfgjit.api.pickling import Courier
from sdfgjit.dispatch.compiler import compiling
from sdfgjit.dispatch.dispatcher import Dispatcher
from sdfgjit.dispatch.options import NumbaOptions, Options
from sdfgjit.errors import CompilerBug
from sdfgjit.frontend.boundary.signatures import Signature, with_signatures
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.markers import Jitted

P = ParamSpec("P")
R = TypeVar("R")

_by_token: WeakValueDictionary[object, JitFunction[..., Any]] = WeakValueDictionary()


class JitFunction(Dispatcher[P, R], Jitted):
    __slots__ = ("_courier", "_left_to_numba", "declared_signatures", "numba_function", "options", "traced_function")

    def __init__(self, function: FunctionType, options: Options, signatures: Sequence[Signature] = ()) -> None:
        self.traced_function = with_signatures(function, signatures) if signatures else function
        self.numba_function = options.numba and _with_numbas_meaning(function, self.traced_function, options.numba)
        self._left_to_numba: dict[tuple[object, ...], bool] = {}
        if self.numba_function:
            self.traced_function = self.numba_function.entry
        self.options, self.declared_signatures = options, tuple(signatures)
        vars(self).update(vars(function))
        super().__init__(self.traced_function, options)
        functools.update_wrapper(self, function, updated=())
        self.py_func: Callable[P, R] = function
        self._courier = Courier(function, (function, options, self.declared_signatures))
        _by_token[self._courier.token] = self
        _follow_autoreload()

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.numba_function and self._is_left_to_numba(args, kwargs):
            return self.numba_function.run(*args, **kwargs)
        return super()._call(*args, **kwargs)

    def _is_left_to_numba(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        # Either way gives the same values, so a rough summary of the arguments will do.
        key = (*[each.dtype if type(each) is np.ndarray else type(each) for each in args], *kwargs)
        if key not in self._left_to_numba:
            self._left_to_numba[key] = False
            with suppress(CertainException, CompilerBug), compiling():  # A trace will report the bug.
                self._left_to_numba[key] = self.numba_function.is_left_to_numba(args, kwargs)
        return self._left_to_numba[key]

    @property
    def _numba_type_(self) -> Any:
        """Numba asks for this if its entry point has not told it about us, as in a checkout that is not installed."""
        from sdfgjit.dispatch.numba.function_type import JitFunctionType

        return JitFunctionType(self)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        courier = self._courier
        if courier.is_importable():
            # The contents come as state, since a recursive function leads back to this object.
            return _existing_or_blank, (courier.token,), courier.contents
        return _shared, courier.contents()

    def __setstate__(self, contents: Callable[[], tuple[Any, ...]]) -> None:
        if not hasattr(self, "py_func"):
            JitFunction.__init__(self, *contents()[:-1])


def _with_numbas_meaning(function: FunctionType, in_python: FunctionType, options: NumbaOptions) -> Any:
    """None if Numba is switched off, since its functions then have Python's meaning."""
    import numba

    from sdfgjit.frontend.numba.njit import Njit

    return None if numba.config.DISABLE_JIT else Njit(function, in_python, options.keywords, options.signatures)


def _follow_autoreload() -> None:
    """IPython's %autoreload updates in place the functions that were imported by name, if it has a rule for them."""
    rules = getattr(sys.modules.get("IPython.extensions.autoreload"), "UPDATE_RULES", None)
    if rules is not None and (_are_jitted, _become) not in rules:
        rules.append((_are_jitted, _become))


def _are_jitted(old: object, new: object) -> bool:
    return isinstance(old, JitFunction) and isinstance(new, JitFunction)


def _become(old: JitFunction[..., Any], new: Any) -> None:
    if old is not new:
        JitFunction.__init__(old, new.py_func, new.options, new.declared_signatures)


def _existing_or_blank(token: object) -> JitFunction[..., Any]:
    return _by_token.get(token) or JitFunction.__new__(JitFunction)


@functools.lru_cache(maxsize=64)
def _shared(
    function: FunctionType, options: Options, signatures: tuple[Signature, ...], _sources: None
) -> JitFunction[..., Any]:
    """A worker that gets `jit(function)` with each task compiles it once."""
    return JitFunction(function, options, signatures)
