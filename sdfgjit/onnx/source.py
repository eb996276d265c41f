"""A graph as a Python function, for `jit`. No text of the model becomes code: names are only in comments."""

import hashlib
import keyword
import linecache
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sdfgjit.onnx import sizes
from sdfgjit.onnx.formulas.spreading import spread_order
from sdfgjit.onnx.formulas.windows import filter_order
from sdfgjit.onnx.layers import Layers
from sdfgjit.onnx.operators import Operator
from sdfgjit.onnx.reading import Graph, Step
from sdfgjit.onnx.sizes import Sizes

_LONGEST_SHAPE = 32
_WEIGHT_ORDERS = {"Conv": filter_order, "ConvTranspose": spread_order}


class UnevenLayers(Exception):
    """Raised by a function that runs layers as a loop, if one's result has another shape or dtype than its operand."""


def _hand_on(state: Any, result: Any) -> None:
    """Store a layer's result for the next. Tracing mostly proves that it fits, and then no test remains."""
    if result.dtype != state.dtype or result.shape != state.shape:
        raise UnevenLayers
    state[...] = result


class Source:
    """The generated function of a graph.

    `function` takes the size of each of `dimensions`, a tuple of the inputs, and the values of those in `listed`.
    Each of the `loops` becomes a loop over its layers.
    """

    def __init__(self, graph: Graph, loops: Sequence[Layers] = ()) -> None:
        self._graph = graph
        self._scope: dict[str, Any] = {"np": np, "each": sizes.each, "only": sizes.only, "quotient": sizes.quotient}
        self._scope["hand_on"] = _hand_on
        # The weights that differ between the layers of the present loop.
        self._stacked: dict[str, tuple[str, ...]] = {}
        self._globals: dict[object, str] = {}
        self._checks: list[str] = []
        self._lines: list[str] = []
        self._arrays = {name: f"inputs[{k}]" for k, name in enumerate(graph.inputs)}
        self._sizes: dict[str, Sizes] = {}
        self.listed: list[str] = []
        extents = (extent for each in graph.inputs.values() for extent in each.shape or ())
        self.dimensions = list(dict.fromkeys(extent for extent in extents if isinstance(extent, str)))
        self._symbols = {name: _symbol(name, k) for k, name in enumerate(self.dimensions)}
        for name, declared in graph.inputs.items():
            self._fix_shape(self._arrays[name], declared.shape or ())
        done = 0
        for layers in loops:
            self._steps(graph.steps[done : layers.start])
            done = layers.stop if self._loop(layers) else layers.start
        self._steps(graph.steps[done:])
        self.function = self._function("".join(f"np.array({self._array(x)}, order='C'), " for x in graph.outputs))

    def _function(self, results: str) -> Callable[..., tuple[Any, ...]]:
        """Compile the lines written so far. The source goes into `linecache`, where the tracer finds it."""
        # Inside a tuple, the inputs' short axes are not taken for constants, so a small batch stays symbolic.
        header = f"def model({', '.join([*self._symbols.values(), 'inputs', 'listed'])}):"
        text = "\n    ".join([header, *self._checks, *self._lines, f"return ({results})"]) + "\n"
        file = f"<onnx {hashlib.sha1(text.encode()).hexdigest()[:12]}>"
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        self._scope["__name__"] = "onnx_model"
        exec(compile(text, file, "exec", dont_inherit=True), self._scope)
        function: Callable[..., tuple[Any, ...]] = self._scope["model"]
        return function

    def _fix_shape(self, array: str, shape: tuple[int | str | None, ...]) -> None:
        """Add a test of each extent that is declared.

        Tracing makes guards of these, and from then on knows the extents.
        """
        for axis, extent in enumerate(shape):
            if extent is not None:
                wanted = self._symbols[extent] if isinstance(extent, str) else extent
                self._checks.append(f"if {array}.shape[{axis}] != {wanted}: raise ValueError")

    def _global(self, key: object, prefix: str, make: Callable[[], Any]) -> str:
        """The name of a global, made at first use.

        Equal nodes and numbers share one, since each is looked at in every call.
        """
        if key not in self._globals:
            name = self._globals[key] = f"{prefix}{len(self._globals)}"
            value = self._scope[name] = make()
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
                self._fix_shape(name, value.shape)
        return self._globals[key]

    def _array(self, name: str, layout: Callable[[int], tuple[int, ...]] | None = None) -> str:
        """The code for a tensor as an array.

        A constant is stored in the axis order that `layout` gives for its rank.
        """
        if name in self._sizes:
            code, rank, dtype, *_ = self._sizes[name]
            return f"np.array({code}, np.{dtype})" if rank else f"np.{dtype}({code})"
        if (value := self._graph.constants.get(name)) is None:
            return self._arrays[name] if name else "None"
        if not value.ndim:
            return self._global((value.dtype, value.tobytes()), "c", lambda: value[()])
        order = layout(value.ndim) if layout and value.ndim > 2 else tuple(range(value.ndim))
        if names := self._stacked.get(name):
            stored = self._global((names, order), "w", lambda: self._stack(names, order)) + "[layer]"
        else:
            stored = self._global((name, order), "w", lambda: np.ascontiguousarray(value.transpose(order)))
        return stored if order == tuple(sorted(order)) else f"{stored}.transpose({np.argsort(order).tolist()})"

    def _stack(self, names: tuple[str, ...], order: tuple[int, ...]) -> Any:
        """One array for the weights of all layers. The graph gets views of it, so that they are not kept twice."""
        constants = self._graph.constants
        first = constants[names[0]].transpose(order)
        stack = np.empty((len(names), *first.shape), first.dtype)
        for name, part in zip(names, stack, strict=True):
            part[...] = constants[name].transpose(order)
            constants[name] = part.transpose(np.argsort(order))
        return stack

    def _as_sizes(self, name: str) -> Sizes | None:
        """The tensor as Python's integers, if it is a short constant or comes from shapes."""
        value = self._graph.constants.get(name)
        if value is not None and value.dtype == np.int64 and value.ndim < 2 and value.size <= _LONGEST_SHAPE:
            return Sizes(repr(tuple(value.tolist()) if value.ndim else value.item()), value.ndim, is_fixed=True)
        return self._sizes.get(name)

    def _integers(self, name: str) -> str:
        """The code for an input that gives sizes or axes."""
        if (found := self._as_sizes(name)) and found.dtype == "int64":
            return found.code
        if name in self._graph.constants and self._graph.constants[name].dtype.kind == "i":
            return repr(tuple(self._graph.constants[name].ravel().tolist()))
        if name in self._graph.inputs and self._graph.inputs[name].dtype.kind == "i":
            if name not in self.listed:
                self.listed.append(name)
            return f"listed[{self.listed.index(name)}]"
        return self._array(name)

    def _reals(self, name: str) -> str:
        """The code for an input that gives scales. Tracing knows the members of a tuple, but not those of an array."""
        value = self._graph.constants.get(name)
        if value is not None and value.dtype.kind == "f" and np.isfinite(value).all():
            return repr(tuple(value.ravel().tolist()))
        return self._array(name)

    def _loop(self, layers: Layers) -> bool:
        """Add the lines that run the layers as a loop, unless they may hand on sizes. Returns whether it has."""
        integers = {name for name, declared in self._graph.inputs.items() if declared.dtype.kind == "i"}
        if any(name in self._sizes or name in integers for name in layers.carried):
            return False
        before = {name: self._array(name) for name in layers.carried}
        for name, code in before.items():
            state = self._arrays[name] = f"v{len(self._lines)}"
            self._lines.append(f"{state} = np.array({code})")
        # A function has variables of its own, so the loop binds none, and is traced once.
        head, self._stacked = len(self._lines), layers.weights
        self._lines.append(f"def v{head}(layer):")
        self._steps(layers.steps)
        # One result may be a view of the state that another replaces.
        results = [self._array(result) for result, _ in layers.carried.values()]
        self._lines.append(f"results = ({''.join(f'np.array({code}), ' for code in results)})")
        self._lines += [f"hand_on({self._arrays[name]}, results[{k}])" for k, name in enumerate(layers.carried)]
        self._lines[head + 1 :] = [f"    {line}" for line in self._lines[head + 1 :]]
        # A counter named like the function's parameter would count as captured, and be carried around the loop.
        self._lines.append(f"for v{head}_1 in range({layers.trips}): v{head}(v{head}_1)")
        self._arrays |= {last: self._arrays[name] for name, (_, last) in layers.carried.items()} | before
        self._stacked = {}
        return True

    def _steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self._step(step)

    def _step(self, step: Step) -> None:
        """Add the line for a step: arithmetic on sizes if it can be, and otherwise a call of its node."""
        node, is_operator = step.node, isinstance(step.node, Operator)
        name = node.schema.name if is_operator else type(node).__name__
        targets = [f"v{len(self._lines)}_{k}".removesuffix("_0") for k in range(len(step.outputs))]
        known = [found for found in map(self._as_sizes, step.inputs) if found]
        result = sizes.derived(node, known) if is_operator and len(known) == len(step.inputs) else None
        if name in ("Shape", "Size"):
            result = result or sizes.measured(node, self._array(step.inputs[0]))
        if result:
            code, self._sizes[step.outputs[0]] = result.code, result._replace(code=targets[0])
        else:
            readers = {int: self._integers, float: self._reals}
            ports = node.input_ports if is_operator else ()
            listed = {k: readers[port.listed_as] for k, port in enumerate(ports) if port.listed_as}
            operands = [
                listed[k](each) if k in listed else self._array(each, _WEIGHT_ORDERS.get(name) if k == 1 else None)
                for k, each in enumerate(step.inputs)
            ]
            code = f"{self._global(repr(node), name + '_', lambda: node)}({', '.join(operands)})"
            self._arrays |= zip(step.outputs, targets, strict=True)
        self._lines.append(f"{', '.join(targets)} = {code}  # {step.outputs[0]!a}")


def _symbol(name: str, position: int) -> str:
    """The dimension's own name, if it is a plain word that the generated code has no other use for."""
    is_ours = re.fullmatch(
        r"[cvwn][\d_]+|np|each|only|quotient|hand_on|layer|results|inputs|listed|tuple|len|range|ValueError|[A-Z]\w*_\d+",
        name,
    )
    is_plain = re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) and not keyword.iskeyword(name)
    return name if is_plain and not is_ours else f"n{position}"
