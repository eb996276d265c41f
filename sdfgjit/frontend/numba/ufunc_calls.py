"""Calls from Python's code to what `vectorize` and `guvectorize` make, Numba's or ours.

NumPy picks the loop, as it would at run time. The loop's kernel is translated, and traced inside `ufunc_loops`.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.np.numpy_support import from_dtype
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.numba import entries, generated, ufunc_loops
from sdfgjit.frontend.numba.forms import REJECTIONS, Untranslatable, dtype_name
from sdfgjit.frontend.numba.functions import kernel_for
from sdfgjit.frontend.numba.writer import cores_of

# The numbers that take the dtype of the arrays beside them.
_WEAK = int, float, complex
_REFUSALS: tuple[type[Exception], ...] = (Untranslatable, *REJECTIONS)


class Operand(NamedTuple):
    """What the choice of a loop depends on. One of Python's numbers `is_weak`."""

    dtype: np.dtype[Any]
    ndim: int
    is_weak: bool = False


class Ufunc:
    """A `DUFunc` or a `GUFunc`. `entry` is the plain function to trace or call in its place."""

    def __init__(self, function: Any) -> None:
        self._function = function
        self.is_elementwise = isinstance(function, DUFunc)
        self.cores = cores_of(function)
        self.inputs = function.nin
        self.entry = generated.entry(function._dispatcher.py_func, _choose, self, is_variadic=True)
        self._calls: dict[tuple[Operand, ...], Callable[..., Any] | None] = {}

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        """Have Numba make the call."""
        return (DUFunc if self.is_elementwise else GUFunc).__call__(self._function, *args, **kwargs)

    def operands(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...] | None:
        """The inputs, and then all the outputs or none. It is None for any other form of call."""
        outputs = _outputs(args[self.inputs :], kwargs.get("out"))
        is_plain = kwargs.keys() <= {"out"} and len(args) >= self.inputs
        fits = len(outputs) in (0, len(self.cores) - self.inputs)
        return (*args[: self.inputs], *outputs) if is_plain and fits else None

    def translated_call(self, operands: tuple[Operand, ...]) -> Callable[..., Any] | None:
        """The function to trace for a call with these operands, or None if the call is left to Numba."""
        if operands not in self._calls:
            with suppress(entries.Busy), entries.numbas_lock():
                try:
                    self._calls[operands] = self._translate(operands)
                except _REFUSALS:  # Numba raises any error again, when it makes the call.
                    self._calls[operands] = None
        return self._calls.get(operands)

    def _translate(self, operands: tuple[Operand, ...]) -> Callable[..., Any]:
        inputs, cores = self.inputs, self.cores
        if any(each.ndim < len(core) for each, core in zip(operands, cores, strict=False)):
            raise Untranslatable("an operand with too few axes")
        loop = self._loop(operands)
        elements = tuple(map(from_dtype, loop))
        dtypes = tuple(map(dtype_name, elements))
        if self.is_elementwise:
            if operands[inputs:] and operands[-1].ndim < max(each.ndim for each in operands):
                raise Untranslatable("an output with too few axes")
            return _ufunc_call(kernel_for(self._function, elements[:inputs]).function, dtypes)
        if self._function.gufunc_builder.writable_args:
            raise Untranslatable("inputs that are converted and written back")
        if any(each.dtype != dtype for each, dtype in zip(operands[inputs:], loop[inputs:], strict=False)):
            raise Untranslatable("an output that is converted")
        kernel = kernel_for(self._function, elements)
        return _gufunc_call(kernel.function, cores, kernel.takes_array, dtypes, inputs)

    def _loop(self, operands: tuple[Operand, ...]) -> tuple[np.dtype[Any], ...]:
        """The dtypes of the loop that NumPy picks. Numba compiles one first, if the call would make it do so."""
        has_strong = not all(each.is_weak for each in operands[: self.inputs])
        dtypes: list[Any] = [type(x.dtype.type(0).item()) if x.is_weak and has_strong else x.dtype for x in operands]
        # With an empty outer axis, the call does nothing else.
        shapes = [(0, *[1] * len(core)) for core in self.cores]
        self.run(*[x(0) if isinstance(x, type) else np.empty(n, x) for x, n in zip(dtypes, shapes, strict=False)])
        missing = [None] * (len(self.cores) - len(dtypes))
        return tuple(self._function.ufunc.resolve_dtypes((*dtypes, *missing)))


def _outputs(positional: Sequence[Any], out: Any) -> tuple[Any, ...]:
    """The outputs that a call gives, by position and by keyword."""
    return (*positional, *(() if out is None else out if isinstance(out, tuple) else (out,)))


def _ufunc_call(kernel: Callable[..., Any], dtypes: tuple[str, ...]) -> Callable[..., Any]:
    inputs = len(dtypes) - 1

    def call(*args: Any, out: Any = None) -> Any:
        outputs = _outputs(args[inputs:], out)
        return ufunc_loops.call_ufunc(kernel, dtypes, args[:inputs], outputs[0] if outputs else None)

    return call


def _gufunc_call(
    kernel: Callable[..., Any],
    cores: ufunc_loops.Cores,
    takes_array: tuple[bool, ...],
    dtypes: tuple[str, ...],
    inputs: int,
) -> Callable[..., Any]:
    def call(*args: Any, out: Any = None) -> Any:
        return ufunc_loops.call_gufunc(kernel, cores, takes_array, dtypes, args[:inputs], _outputs(args[inputs:], out))

    return call


@cache  # Numba never lets go of a ufunc either.
def ufunc_for(function: Any) -> Ufunc:
    """The one `Ufunc` for a `DUFunc` or a `GUFunc`."""
    return Ufunc(function)


def _choose(ufunc: Ufunc, /, *args: Any, **kwargs: Any) -> Callable[..., Any]:
    """The function that a call with these arguments runs. Outside a trace, that is Numba's own code."""
    return ufunc.run


@replaces(_choose)
def _choose_by_dtypes(b: Builder, owner: v.Foreign, /, *args: v.Value, **kwargs: v.Value) -> v.Value:
    """While tracing, the loop for the operands' dtypes, or else the function that calls Numba."""
    ufunc: Ufunc = owner.value
    operands, call = ufunc.operands(args, kwargs), None
    if operands and _are_plain(b, ufunc, operands):
        call = ufunc.translated_call(tuple(map(_traced_operand, operands)))
    return generated.traced(call or ufunc.run, ufunc.entry.__name__)


def _are_plain(b: Builder, ufunc: Ufunc, operands: Sequence[v.Value]) -> bool:
    """Whether the operands are numbers and arrays, for which NumPy would neither copy nor reorder a gufunc's output."""
    given = [each for each in operands if isinstance(each, v.ArrayValue)]
    outputs = operands[ufunc.inputs :]
    if not all(isinstance(each, v.ArrayValue) or v.is_number(v.plain(each)) for each in operands):
        return False
    if not all(isinstance(each, v.ArrayValue) and each.writeable for each in outputs):
        return False
    if ufunc.is_elementwise:
        return True
    if outputs:
        containers = [each.container for each in given if each.memlet]
        sharing = [
            b.aliases.sharing(each.container) for each in outputs if isinstance(each, v.ArrayValue) and each.memlet
        ]
        return all(sum(name in names for name in containers) == 1 for names in sharing)
    return all(_has_outer_axes_in_order(each, core) for each, core in zip(operands, ufunc.cores, strict=False))


def _has_outer_axes_in_order(operand: v.Value, core: Sequence[str]) -> bool:
    if not isinstance(operand, v.ArrayValue):
        return True
    outer = [axis for axis in operand.order if axis < operand.ndim - len(core)]
    return outer == sorted(outer)


def _traced_operand(value: v.Value) -> Operand:
    if isinstance(value, v.ArrayValue):
        return Operand(value.dtype, value.ndim)
    value = v.plain(value)
    kind = value.kind if isinstance(value, v.Number) else type(value)
    return Operand(v.dtype_of(value), 0, kind in _WEAK)


def operand_of(value: Any) -> Operand:
    """What counts of a real number or array."""
    if type(value) in (bool, *_WEAK):
        return Operand(np.dtype(type(value)), 0, type(value) in _WEAK)
    return Operand(value.dtype, value.ndim)
