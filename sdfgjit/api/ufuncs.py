"""The `vectorize` and `guvectorize` decorators. They make Numba's ufuncs, whose large calls run in our code."""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from sdfgjit.api.function import JitFunction
from sdfgjit.api.keywords import Keywords, read_options
from sdfgjit.errors import FallbackWarning
from sdfgjit.frontend.numba.generated import with_parameters
from sdfgjit.frontend.numba.in_numba import compiling_for_us
from sdfgjit.frontend.numba.ufunc_calls import operand_of, ufunc_for
from sdfgjit.markers import Jitted
from sdfgjit.targets.arrays import home_of

# With fewer elements in each operand, Numba's loop is done before our dispatch would be.
_FEWEST_ELEMENTS = 1 << 16
_OUR_KEYWORDS = "target_options", "strict", "threads", "transform"
_NUMBERS = bool, int, float, complex, np.number, np.bool_


def vectorize(function_or_signatures: Any = (), /, **options: Any) -> Any:
    """Make a ufunc of a function of numbers, as `numba.vectorize` does.

    Without signatures, a loop is compiled when a call first needs it. `target` is "cpu", "parallel" or one of `jit`'s.
    It also takes `identity`, Numba's options, and `jit`'s.
    """
    if isinstance(function_or_signatures, (FunctionType, Jitted)) or hasattr(function_or_signatures, "py_func"):
        return vectorize(**options)(function_or_signatures)
    return lambda function: _made(Vectorized, function, function_or_signatures or (), options)


def guvectorize(*signatures_and_layout: Any, **options: Any) -> Callable[[Any], Any]:
    """Make a generalized ufunc of a function that stores its results, as `numba.guvectorize` does.

    It takes a list of signatures, which may be left out, and a layout such as "(m,n),(n)->(m)". Without signatures,
    each call has to pass the outputs. The options are those of `vectorize`, and `writable_args`.
    """
    if len(signatures_and_layout) not in (1, 2):
        raise TypeError("guvectorize takes a layout such as '(n)->()', with or without a list of signatures before it")
    *signatures, layout = signatures_and_layout
    given = {"signature": layout, "is_dynamic": not signatures}
    return lambda function: _made(GuVectorized, function, signatures[0] if signatures else (), options, **given)


def _made(kind: Any, function: Any, signatures: Sequence[Any], options: dict[str, Any], **given: Any) -> Any:
    """Return a ufunc of this class, with a loop for each signature."""
    options = dict(options)
    given |= {name: options.pop(name) for name in ("identity", "cache", "writable_args") if name in options}
    target = options.pop("target", "cpu")
    keywords = {name: options.pop(name) for name in _OUR_KEYWORDS if name in options}
    keywords |= {"fastmath": options.get("fastmath", False), "cache": given.get("cache", True)}
    keywords["target"] = None if target in ("cpu", "parallel") else target
    read_options(cast(Keywords, options | keywords))
    ufunc = kind(getattr(function, "py_func", function), targetoptions=options, **given)
    ufunc._keywords, ufunc._is_threaded = keywords, target == "parallel"
    for signature in [signatures] if isinstance(signatures, str) else signatures:
        ufunc.add(signature)
    if signatures:
        ufunc.disable_compile()
    return ufunc.build_ufunc()


class _Compiled:
    """What our two kinds of ufunc add to Numba's."""

    _keywords: dict[str, Any]
    _is_threaded: bool
    _dispatcher: Any
    _frozen: bool

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._keywords["target"]:
            for each in args:
                kind = type(each)
                if each.size >= _FEWEST_ELEMENTS if kind is np.ndarray else kind is not float and home_of(each):
                    break
            else:
                return super().__call__(*args, **kwargs)  # type: ignore[misc]
        return self._call_large(args, kwargs)

    def _call_large(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Serve a call that is large, or is for a device."""
        ufunc = ufunc_for(self)
        operands = ufunc.operands(args, kwargs)
        if operands and all(type(x) is np.ndarray or isinstance(x, _NUMBERS) or home_of(x) for x in operands):
            if ufunc.translated_call(tuple(map(operand_of, operands))):
                return self._callers[len(operands)](*operands)
        if target := self._keywords["target"]:
            text = f"this call of {ufunc.entry.__name__} is left to Numba, on the CPU and not on {target!r}"
            warnings.warn(text, FallbackWarning, stacklevel=3)
        return (self._on_numbas_threads if self._is_threaded and self._frozen else ufunc.run)(*args, **kwargs)

    @cached_property
    def _callers(self) -> dict[int, JitFunction[..., Any]]:
        """The jitted functions that serve large calls, by the number of operands: without outputs, and with."""
        ufunc, options = ufunc_for(self), read_options(cast(Keywords, self._keywords))
        return {n: JitFunction(with_parameters(ufunc.entry, n), options) for n in (ufunc.inputs, len(ufunc.cores))}

    @cached_property
    def _on_numbas_threads(self) -> Any:
        """The ufunc that Numba makes for `target="parallel"`."""
        layout = getattr(getattr(self, "gufunc_builder", None), "signature", None)
        signatures, options = list(self._dispatcher.overloads), self._dispatcher.targetoptions | {"target": "parallel"}
        if layout:
            options["writable_args"] = self.gufunc_builder.writable_args  # type: ignore[attr-defined]
        decorate = (
            numba.guvectorize(signatures, layout, **options) if layout else numba.vectorize(signatures, **options)
        )
        with compiling_for_us():
            return decorate(self._dispatcher.py_func)

    def add(self, signature: Any) -> Any:
        """Compile a loop for a signature."""
        with compiling_for_us():
            return super().add(signature)  # type: ignore[misc]

    def _reduce_states(self) -> dict[str, Any]:
        return {"ours": (self._keywords, self._is_threaded), **super()._reduce_states()}  # type: ignore[misc]

    @classmethod
    def _rebuild(cls, ours: tuple[dict[str, Any], bool], **states: Any) -> Any:
        ufunc = super()._rebuild(**states)  # type: ignore[misc]
        ufunc._keywords, ufunc._is_threaded = ours
        return ufunc


class Vectorized(_Compiled, DUFunc):  # type: ignore[misc]
    """What `vectorize` returns."""


class GuVectorized(_Compiled, GUFunc):  # type: ignore[misc]
    """What `guvectorize` returns."""
