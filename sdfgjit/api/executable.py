"""An SDFG that is called by itself. Unlike a jitted function it has one form, so the arguments have to fit that."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.cpu.machine import default_threads
from sdfgjit.cpu.program import Failed
from sdfgjit.frontend.introspection.classes import strided_layout
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Array, Lifetime, Scalar
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.interpreter import Interpreter
from sdfgjit.ir.nodes import Check, Outcome, Return
from sdfgjit.ir.printer import format_condition
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.targets.interface import Runnable


class CompiledSDFG:
    """What `SDFG.compile` returns: a callable that checks its arguments against the SDFG's, and runs the program."""

    def __init__(self, sdfg: SDFG, program: Runnable, threads: int | None) -> None:
        self._sdfg, self._program, self._threads = sdfg, program, threads or default_threads()
        self._written = Aliases(sdfg).written_arguments(sdfg.body)
        self._returns = {node.exit: node.values for node in walk(sdfg.body) if isinstance(node, Return)}
        self._arrays = {name: data for name, data in sdfg.arguments.items() if isinstance(data, Array)}
        # The persistent arrays, which the caller does not pass and which last from call to call.
        self._kept: dict[str, NDArray[Any]] = {}
        self._names = [name for name, data in sdfg.arguments.items() if data.lifetime is not Lifetime.PERSISTENT]

    def __repr__(self) -> str:
        return f"<compiled {self._sdfg.signature}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the program. Symbols that follow from the arrays' shapes and strides may be left out."""
        arguments = self._bound(args, kwargs)
        symbols = self._symbols(arguments)
        for name, data in self._sdfg.arguments.items():
            if data.lifetime is Lifetime.PERSISTENT:
                shape = tuple(max(extent.evaluate(symbols), 0) for extent in data.shape)
                if name not in self._kept or self._kept[name].shape != shape:
                    self._kept[name] = self._zeros(name, symbols)
                arguments[name] = self._kept[name]
            elif isinstance(data, Array):
                self._check_layout(name, data, arguments[name], symbols)
        outcome = self._program([arguments[name] for name in self._sdfg.arguments], self._threads)
        if isinstance(outcome, Failed):
            raise self._error(outcome)
        kinds = self._returns.get(outcome.exit, ())
        pairs = zip(kinds, outcome.values, strict=True)
        values = [kind.dtype.type(value) if isinstance(kind, Expr) else value for kind, value in pairs]
        return tuple(values) if len(values) > 1 else next(iter(values), None)

    def zeros(self, name: str, /, **symbols: int) -> NDArray[Any]:
        """Return an array of zeros with the shape, dtype and strides that an argument must have."""
        if name not in self._arrays:
            raise ValueError(f"`{self._sdfg.name}` has no array argument `{name}`")
        if missing := sorted(self._arrays[name].symbols - symbols.keys()):
            raise TypeError(f"the layout of `{name}` needs a value for {', '.join(missing)}")
        return self._zeros(name, symbols)

    def _zeros(self, name: str, symbols: Mapping[str, int]) -> NDArray[Any]:
        data = self._sdfg.arguments[name]
        shape, size = [max(extent.evaluate(symbols), 0) for extent in data.shape], data.dtype.itemsize
        strides = [stride.evaluate(symbols) * size for stride in data.strides]
        reaches = [stride * max(extent - 1, 0) for stride, extent in zip(strides, shape, strict=True)]
        buffer = np.zeros(sum(map(abs, reaches)) + size, np.uint8)
        return np.ndarray(shape, data.dtype, buffer, -sum(min(reach, 0) for reach in reaches), strides)

    def _bound(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments by name, converted to the SDFG's types. Symbols may still be missing."""
        sdfg, given = self._sdfg, dict(zip(self._names, args, strict=False))
        if len(args) > len(self._names) or kwargs.keys() & given.keys() or kwargs.keys() - set(self._names):
            extra = min(kwargs.keys() - (set(self._names) - given.keys()), default=f"number {len(args)}")
            names = ", ".join(self._names)
            raise TypeError(f"`{sdfg.name}` got the argument {extra} twice or in vain; it takes {names}")
        given |= kwargs
        for name in self._names:
            data = sdfg.arguments[name]
            if name not in given:
                if name not in sdfg.parameters:
                    raise TypeError(f"`{sdfg.name}` needs the argument `{name}`")
            elif isinstance(data, Scalar):
                given[name] = data.number(given[name], name)
            elif isinstance(data, Array):
                given[name] = _array(name, data, given[name])
        return given

    def _symbols(self, arguments: dict[str, Any]) -> dict[str, int]:
        """Return the value of every symbol, and add those that the caller left out to `arguments`."""
        sdfg = self._sdfg
        known = {name: each.value(arguments) for name, each in sdfg.parameters.items() if each.argument in arguments}
        arrays = [(data, arguments[name]) for name, data in self._arrays.items() if name in arguments]
        # Shapes come first, since the stride of an axis with one element may be anything.
        equations: list[tuple[Index, int]] = []
        for data, array in arrays:
            equations += zip(data.shape, array.shape, strict=True)
        for data, array in arrays:
            equations += zip(data.strides, (stride // array.itemsize for stride in array.strides), strict=True)
        while missing := [name for name in sdfg.parameters if name not in known]:
            solutions = ((name, _solve(*equation, name, known)) for equation in equations for name in missing)
            name, value = next(((name, x) for name, x in solutions if x is not None), (missing[0], None))
            if value is None:
                raise TypeError(f"`{sdfg.name}` needs the symbol `{name}`, which does not follow from the arrays")
            known[name] = arguments[sdfg.parameters[name].argument] = value
        return known if all(data.symbols <= known.keys() for data, _ in arrays) else self._computed(known, arguments)

    def _computed(self, known: Mapping[str, int], arguments: Mapping[str, Any]) -> dict[str, int]:
        """Return the symbols with those that the prologue computes, such as a traced extent of `2**k`."""
        interpreter = Interpreter()
        interpreter.symbols |= known
        for name, value in arguments.items():
            interpreter.put(name, self._sdfg.arguments[name], value)
        interpreter.run(tuple(node for node in self._sdfg.prologue if not isinstance(node, Check)))
        return interpreter.symbols

    def _check_layout(self, name: str, data: Array, array: NDArray[Any], symbols: Mapping[str, int]) -> None:
        """Raise ValueError unless the array has the descriptor's shape and strides, and can be written if need be."""
        shape = tuple(extent.evaluate(symbols) for extent in data.shape)
        if shape != array.shape:
            raise ValueError(f"`{name}` must have the shape {list(data.shape)}, which is {shape}; it has {array.shape}")
        strides = tuple(stride.evaluate(symbols) * array.itemsize for stride in data.strides)
        axes = zip(shape, array.strides, strides, strict=True)
        if array.size and any(extent > 1 and own != wanted for extent, own, wanted in axes):
            remedy = f"copy it into the compiled SDFG's `zeros({name!r}, ...)`"
            raise ValueError(f"`{name}` must have the strides {strides} in bytes, and has {array.strides}; {remedy}")
        if name in self._written:
            layout = None if array.flags.forc else strided_layout(array)
            if not array.flags.writeable or (layout and layout[2]):
                raise ValueError(f"`{name}` is written, but is read-only or has elements that overlap")

    def _error(self, outcome: Failed) -> BaseException:
        """Return the exception for a failure. A failed guard is the caller's fault, since nothing is recompiled."""
        failure, _, condition = outcome.site
        if failure.outcome is not Outcome.GUARD:
            return outcome.exception()
        reason = f"it assumes {format_condition(condition)}" if condition else "one that is written overlaps another"
        return ValueError(f"`{self._sdfg.name}` cannot take these arguments: {reason}")


def _array(name: str, data: Array, array: Any) -> NDArray[Any]:
    """Return the array as the program takes it, with a last axis for the lanes of a vector type."""
    if type(array) not in (np.ndarray, np.memmap) or array.dtype != data.dtype or not array.flags.aligned:
        found = f"an array of {array.dtype}" if type(array) is np.ndarray else type(array).__name__
        raise TypeError(f"`{name}` must be an aligned NumPy array of {data.dtype}, not {found}")
    if data.lanes > 1 and array.ndim == len(data.shape) - 1 > 0 and array.shape[-1] % data.lanes == 0:
        array = array.reshape(*array.shape[:-1], array.shape[-1] // data.lanes, data.lanes)  # Splitting never copies.
    if array.ndim != len(data.shape):
        raise ValueError(f"`{name}` must have the shape {list(data.shape)}; it has {array.shape}")
    return np.asarray(array)


def _solve(index: Index, value: int, name: str, known: Mapping[str, int]) -> int | None:
    """Return the value of the symbol `name` for which `index` equals `value`, or None if that does not determine it."""
    slope = index.coefficient(name)
    if index.symbols - known.keys() != {name} or slope is None or not (rate := slope.evaluate(known)):
        return None
    return (value - index.substitute({name: ZERO}).evaluate(known)) // rate
