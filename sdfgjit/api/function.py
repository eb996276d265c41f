"""What `@jit` returns: a dispatcher that can be inspected, copied, pickled, and called by compiled code."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any, ParamSpec, Self, TypeVar, cast
from weakref import WeakValueDictionary

import numpy as np

from sdfgjit.api import inspection
from sdfgjit.api.pickling import Courier
from sdfgjit.api.sdfg import SDFG
from sdfgjit.dispatch import compiler
from sdfgjit.dispatch.cache.shelf import VersionedShelf, keep_runtime
from sdfgjit.dispatch.compiling import compiling
from sdfgjit.dispatch.dispatcher import Dispatcher
from sdfgjit.dispatch.options import Options
from sdfgjit.dispatch.specialization import request_for
from sdfgjit.dispatch.stats import Stats
from sdfgjit.errors import CompilerBug, UnsupportedError
from sdfgjit.frontend.boundary.signatures import Signature, with_signatures
from sdfgjit.frontend.core.builder import CertainException
from sdfgjit.markers import Jitted
from sdfgjit.report.explain import Report
from sdfgjit.report.profile import Profile

P = ParamSpec("P")
R = TypeVar("R")

# The functions of this process by their couriers' tokens, so that one that is unpickled by name is the same object.
_by_token: WeakValueDictionary[object, JitFunction[..., Any]] = WeakValueDictionary()
_NEEDS_NJIT = "only a function under `njit` has Numba's attribute {!r}"


def _numbas(name: str) -> property:
    """Return a property that reads an attribute of the dispatcher through which Numba compiles a function."""

    def get(function: Jitted) -> Any:
        if not function.numba_meaning:
            raise AttributeError(_NEEDS_NJIT.format(name))
        return getattr(function.numba_function.dispatcher, name)

    return property(get)


class JitFunction(Dispatcher[P, R], Jitted):
    """A function under `jit` or `njit`. `py_func` is the original."""

    __slots__ = "_courier _left_to_numba declared_signatures numba_meaning options py_func traced_function".split()

    def __init__(self, function: FunctionType, options: Options, signatures: Sequence[Signature] = ()) -> None:
        self.traced_function = with_signatures(function, signatures) if signatures else function
        self.numba_meaning = _numbas_meaning(function, self.traced_function, options)
        self._left_to_numba: dict[tuple[object, ...], bool] = {}
        if self.numba_meaning:
            self.traced_function = self.numba_meaning.entry
        self.options, self.declared_signatures = options, tuple(signatures)
        vars(self).update(vars(function))
        super().__init__(self.traced_function, options)
        functools.update_wrapper(self, function, updated=())
        self.py_func: Callable[P, R] = function
        self._courier = Courier(function, (function, options, self.declared_signatures))
        _by_token[self._courier.token] = self
        _follow_autoreload()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<sdfgjit function {self.py_func.__qualname__}>"

    # Inspecting

    @property
    def signatures(self) -> list[str]:
        """One entry for each compiled specialization."""
        return [member.trace.sdfg.signature for member in self._table.specializations()]

    @property
    def stats(self) -> Stats:
        """Each compilation so far, with its reason and the seconds in each phase."""
        return self._subdispatchers.stats

    def to_sdfg(self, *args: Any, optimize: bool = True, **kwargs: Any) -> SDFG:
        """Return the SDFG for these arguments: optimized, or as traced. The function is not run."""
        traced = inspection.preview(self._specializer, args, kwargs, is_portable=True).trace
        if not optimize:
            return SDFG.of(traced.sdfg)
        request = request_for(traced, self.options)
        return SDFG.of(request.sdfg).optimize(fastmath=request.fastmath, target=request.backend)

    def generate_code(self, *args: Any, **kwargs: Any) -> dict[str, str]:
        """Return the code for these arguments, by file name: optimized LLVM IR and assembly, or a device's source."""
        traced = inspection.preview(self._specializer, args, kwargs).trace
        return compiler.source_files(request_for(traced, self.options))

    def explain(self, *args: Any, **kwargs: Any) -> Report:
        """Return what becomes of each source line for these arguments, or why the function cannot be compiled."""
        try:
            previewed = inspection.preview(self._specializer, args, kwargs)
        except UnsupportedError as error:
            return Report(False, (), error.__str__)
        return inspection.report(previewed, request_for(previewed.trace, self.options))

    def profile(self, *args: Any, **kwargs: Any) -> Profile:
        """Run the function once, in code that reads the clock, and return the time of each source line."""
        clocks: list[Any] = []
        options = replace(self.options, strict=True, cache=False, clocks=clocks, is_disabled=False)
        result = Dispatcher(self._function, options)(*args, **kwargs)
        return inspection.profile(result, clocks)

    # Numba

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.options.cache:
            keep_runtime()
        if self.numba_meaning and self._is_left_to_numba(args, kwargs):
            if self._last_resort == self._call:
                self._last_resort = self.numba_function.shortcut.before(self._call)
                self._drop_stubs()
            return self.numba_function.run(*args, **kwargs)
        return super()._call(*args, **kwargs)

    def _is_left_to_numba(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Return whether a trace of this call would do nothing but call Numba's own code for it."""
        # Either way gives the same values, so a rough summary of the arguments will do.
        key = (*[each.dtype if type(each) is np.ndarray else type(each) for each in args], *kwargs)
        if key not in self._left_to_numba:
            self._left_to_numba[key] = False
            with suppress(CertainException, CompilerBug), compiling():  # A trace will report the bug.
                self._left_to_numba[key] = self.numba_meaning.is_left_to_numba(args, kwargs)
        return self._left_to_numba[key]

    def recompile(self) -> None:
        """Forget all compiled code, and with Numba's meaning the values that were frozen."""
        JitFunction.__init__(self, cast(FunctionType, self.py_func), self.options, self.declared_signatures)

    @property
    def targetoptions(self) -> Any:
        """The options that Numba is given. A change takes effect with `recompile`."""
        if not self.options.numba:
            raise AttributeError(_NEEDS_NJIT.format("targetoptions"))
        return self.options.numba.keywords

    # These are about the code that Numba compiles for the function, whether or not calls run it.
    compile = _numbas("compile")
    overloads = _numbas("overloads")
    nopython_signatures = _numbas("nopython_signatures")

    @property
    def _numba_type_(self) -> Any:
        """The function's type in Numba, which asks for it if its entry point is missing, as in a plain checkout."""
        from sdfgjit.dispatch.numba.function_type import JitFunctionType

        return JitFunctionType(self)

    # Copying and pickling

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


def _numbas_meaning(function: FunctionType, in_python: FunctionType, options: Options) -> Any:
    """Return what gives the function Numba's meaning, or None if it has Python's."""
    if not options.numba or _is_numba_switched_off():
        return None
    from sdfgjit.frontend.numba.meaning import Meaning

    shelf = VersionedShelf() if options.cache else None
    return Meaning(function, in_python, options.numba.keywords, options.numba.signatures, shelf)


def _is_numba_switched_off() -> bool:
    """Return Numba's `DISABLE_JIT`. Numba is slow to import, so it is asked only if something may have set that."""
    if not ("numba" in sys.modules or "NUMBA_DISABLE_JIT" in os.environ or os.path.exists(".numba_config.yaml")):
        return False
    import numba

    return bool(numba.config.DISABLE_JIT)


def _follow_autoreload() -> None:
    """Give IPython's %autoreload a rule for updating in place the jitted functions that were imported by name."""
    rules = getattr(sys.modules.get("IPython.extensions.autoreload"), "UPDATE_RULES", None)
    if rules is not None and (_are_jitted, _become) not in rules:
        rules.append((_are_jitted, _become))


def _are_jitted(old: object, new: object) -> bool:
    return isinstance(old, JitFunction) and isinstance(new, JitFunction)


def _become(old: JitFunction[..., Any], new: Any) -> None:
    if old is not new:
        JitFunction.__init__(old, new.py_func, new.options, new.declared_signatures)


def _existing_or_blank(token: object) -> JitFunction[..., Any]:
    """Return the function that has this token, or an object for `__setstate__` to fill."""
    return _by_token.get(token) or JitFunction.__new__(JitFunction)


@functools.lru_cache(maxsize=64)
def _shared(
    function: FunctionType, options: Options, signatures: tuple[Signature, ...], _sources: None
) -> JitFunction[..., Any]:
    """Return one object for equal arguments, so that a worker given `jit(function)` with each task compiles once."""
    return JitFunction(function, options, signatures)
