"""The reference interpreter: slow, plain, and strict about bounds. It tests every transformation and target."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from sdfgjit.errors import InvalidSDFG
from sdfgjit.ir import nodes
from sdfgjit.ir.channels import Channels
from sdfgjit.ir.data import Data, Object, Scalar
from sdfgjit.ir.expr import Expr, evaluate
from sdfgjit.ir.index import Index
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.sdfg import SDFG, THREADS

# Fresh buffers are filled with this byte, so that a read of uninitialized memory shows.
_GARBAGE = 0x7B


@dataclass
class Returned(Exception):
    """The `Return` that a program has reached, with its values. It is raised to leave the enclosing scopes."""

    exit: int
    values: tuple[Any, ...]


@dataclass
class _Broke(Exception):
    """Raised by a `Break`, and caught by its block."""

    label: str


def interpret(sdfg: SDFG, arguments: Mapping[str, Any], threads: int = 3) -> Returned:
    """Run the SDFG and give the `Return` that it reaches, with its values."""
    return _interpret(sdfg, sdfg.functions, arguments, threads)


def _interpret(sdfg: SDFG, functions: Mapping[str, SDFG], arguments: Mapping[str, Any], threads: int) -> Returned:
    interpreter = Interpreter()
    interpreter.functions = functions
    interpreter.symbols[THREADS] = threads
    for name, data in sdfg.arguments.items():
        interpreter.put(name, data, arguments[name])
    interpreter.given_arrays = [value for value in arguments.values() if isinstance(value, np.ndarray)]
    interpreter.symbols |= {name: parameter.value(arguments) for name, parameter in sdfg.parameters.items()}
    capacities = {name: data.shape[0].evaluate(interpreter.symbols) for name, data in sdfg.streams.items()}
    interpreter.channels = Channels(capacities)
    try:
        interpreter.run(sdfg.prologue + sdfg.body)
    except Returned as returned:
        return returned
    return Returned(0, ())


class Interpreter:
    """The state of one call: the values of the symbols, and a NumPy array for each container."""

    def __init__(self) -> None:
        self.symbols: dict[str, int] = {}
        self.containers: dict[str, NDArray[Any]] = {}
        self.objects: dict[str, Any] = {}
        self.given_arrays: list[NDArray[Any]] = []
        self.functions: Mapping[str, SDFG] = {}
        self.channels = Channels({})

    def run(self, body: nodes.Body) -> None:
        for node in body:
            self._step(node)

    def put(self, name: str, data: Data, value: Any) -> None:
        """Give a container a value."""
        if isinstance(data, Object):
            self.objects[name] = value
        else:
            self.containers[name] = np.array(value, data.dtype) if isinstance(data, Scalar) else value

    def value(self, expr: Expr) -> Any:
        return evaluate(expr, self.symbols, lambda memlet: self.containers[memlet.container][self._position(memlet)])

    def _step(self, node: nodes.Node) -> None:
        match node:
            case nodes.Tasklet():
                self._store(node)
            case nodes.Assign():
                self.symbols[node.symbol] = int(self.value(node.value))
            case nodes.Check() if self.value(node.condition):
                pass
            case nodes.Check() | nodes.Raise():
                raise node.failure.exception(node.failure.message.format(*map(self.value, node.failure.values)))
            case nodes.Map():
                self._run_backwards(node)
            case nodes.Counted():
                for value in range(*self._numbers((node.start, node.stop))):
                    self.symbols[node.symbol] = value
                    self.run(node.body)
            case nodes.State():
                self.run(node.body)
            case nodes.While():
                while True:
                    self.run(node.body)
            case nodes.Branch():
                self.run(node.then if self.value(node.condition) else node.otherwise)
            case nodes.Block():
                try:
                    self.run(node.body)
                except _Broke as broke:
                    if broke.label != node.label:
                        raise
            case nodes.Break():
                raise _Broke(node.label)
            case nodes.Return():
                raise Returned(node.exit, tuple(map(self._boxed, node.values)))
            case nodes.Callback():
                self._receive(node, node.function(*map(self._boxed, node.arguments)) or ())
            case nodes.NestedSDFG():
                callee = self.functions[node.callee]
                pairs = zip(callee.arguments.items(), map(self._boxed, node.arguments), strict=True)
                given = {name: _received(data, value) for (name, data), value in pairs}
                self._receive(node, _interpret(callee, self.functions, given, self.symbols[THREADS]).values)
            case nodes.Push():
                self.channels.push(node.stream, self.value(node.value))
            case nodes.Pop():
                self._receive(node, (self.channels.pop(node.stream),))
            case nodes.Concurrent():
                self.channels.run_together(node.processes, self.run)
            case nodes.Bind(data=Object()):
                self.objects[node.container] = self.objects.get(node.source.container)
            case nodes.Alloc():
                shape = self._numbers(node.data.shape)
                buffer = np.full(int(np.prod(shape)) * node.data.dtype.itemsize, _GARBAGE, np.uint8)
                self._point(node.container, buffer.view(node.data.dtype), 0, node)
            case nodes.Bind():
                # The reference for a type that the variable does not have on this path was never bound.
                source = self.containers.get(node.source.container, np.empty((), node.data.dtype))
                self._point(node.container, source, _offset(source, self._numbers(node.source.subset)), node)
            case nodes.Free():
                self.containers.pop(node.container, None)
            case LibraryCall():
                node.evaluate(self._array, self.value)
            case _:
                raise InvalidSDFG(f"unknown node {type(node).__name__}")

    def _run_backwards(self, node: nodes.Map) -> None:
        """Run every iteration, the last first, so that a map which needs their order gives itself away."""
        lowest: Exception | None = None
        for value in reversed(range(*self._numbers((node.start, node.stop)))):
            self.symbols[node.symbol] = value
            try:
                self.run(node.body)
            except Exception as error:
                if isinstance(error, InvalidSDFG) or not node.raises:
                    raise
                lowest = error
        if lowest:
            raise lowest

    def _receive(self, node: nodes.Invocation, values: tuple[Any, ...]) -> None:
        """Store the results of a call or a pop."""
        for (name, data), value in zip(node.results, values, strict=True):
            self.put(name, data, _received(data, value))

    def _store(self, node: nodes.Tasklet) -> None:
        if node.output.container not in self.containers and not node.output.subset:
            self.containers[node.output.container] = np.zeros((), node.value.dtype)
        self.containers[node.output.container][self._position(node.output)] = self.value(node.stored)

    def _boxed(self, value: Expr | Memlet) -> Any:
        """A value as Python gets it: a number, an object, or a view."""
        if isinstance(value, Expr):
            return self.value(value).item()
        if value.container in self.objects:
            return self.objects[value.container]
        # As in native code, a window that an argument has is that very argument.
        array = self._array(value)
        return next((each for each in self.given_arrays if _window(each) == _window(array)), array)

    def _numbers(self, indices: tuple[Index, ...]) -> tuple[int, ...]:
        return tuple(index.evaluate(self.symbols) for index in indices)

    def _position(self, memlet: Memlet) -> tuple[int, ...]:
        """The place of one element. Raises `InvalidSDFG` if it is out of bounds."""
        position, shape = self._numbers(memlet.subset), self.containers[memlet.container].shape
        if not all(0 <= index < extent for index, extent in zip(position, shape, strict=True)):
            raise InvalidSDFG(f"{memlet} is {position}, outside the shape {shape}")
        return position

    def _array(self, memlet: Memlet) -> NDArray[Any]:
        """A NumPy view of a memlet, whose first and last elements are checked."""
        base, shape = self.containers[memlet.container], self._numbers(memlet.shape)
        if all(shape):
            self._position(memlet.first())
            self._position(memlet.at([extent - 1 for extent in memlet.shape]))
        strides = self._numbers(memlet.strides([Index((), stride) for stride in base.strides]))
        return _view(base, _offset(base, self._numbers(memlet.first().subset)), shape, strides)

    def _point(self, name: str, base: NDArray[Any], offset: int, node: nodes.Alloc | nodes.Bind) -> None:
        """Point a container into memory, with the shape and strides of the node's descriptor."""
        if base.dtype != node.data.dtype:  # A field of a record array.
            first_bytes = _view(base, offset, (1,), (0,)).view(np.uint8)
            base, offset = _view(first_bytes, 0, (node.data.dtype.itemsize,), (1,)).view(node.data.dtype), 0
        strides = tuple(stride * base.itemsize for stride in self._numbers(node.data.strides))
        self.containers[name] = _view(base, offset, self._numbers(node.data.shape), strides)


def _received(data: Data, value: Any) -> Any:
    """A result as its container holds it. A reference without a shape gets an array's first element."""
    if isinstance(data, (Scalar, Object)) or data.shape:
        return value
    return _view(value, 0, (), ()) if isinstance(value, np.ndarray) else np.empty((), data.dtype)


def _window(array: NDArray[Any]) -> object:
    """What two arrays have in common if they are the same view of the same memory."""
    return array.ctypes.data, array.shape, array.strides, array.dtype


def _offset(array: NDArray[Any], position: tuple[int, ...]) -> int:
    return sum(index * stride for index, stride in zip(position, array.strides, strict=True))


def _view(base: NDArray[Any], offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> NDArray[Any]:
    """A view that starts `offset` bytes after an array's first element, with strides in bytes."""
    return as_strided(as_strided(base, (2,), (offset,))[1:], shape, strides)
