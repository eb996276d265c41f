"""Reading a model into a graph of library nodes, or into a list of all that stands in the way."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray

from sdfgjit.onnx.formulas.table import DTYPES
from sdfgjit.onnx.operators import operator
from sdfgjit.onnx.schemas import OPSETS, attribute_value, checked_opset, type_name
from sdfgjit.ops.definition import require

_DOMAINS = ("", "ai.onnx")
_PLAIN_CONSTANTS = {"value_int": "i8", "value_ints": "i8", "value_float": "f4", "value_floats": "f4"}
# Exporters give these to every dimension that is unknown, so they do not say that two are equal.
_PLACEHOLDERS = ("", "?", "*", "-1", "None")
_DAMAGED = "it is damaged: "


class ModelError(ValueError):
    """Raised for a model that is damaged, or needs something that is not supported."""


class Input(NamedTuple):
    """The declared type of an input.

    An extent is a number, a name, or None if it is free. Without a shape, the rank is free too.
    """

    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None


class Step(NamedTuple):
    """A library node with the names of its tensors. An input or output that is left out has the empty name."""

    node: Any
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass
class Graph:
    """A model as steps in a valid order, over named tensors."""

    outputs: tuple[str, ...]
    inputs: dict[str, Input] = field(default_factory=dict)
    constants: dict[str, NDArray[Any]] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    _taken: set[str] = field(default_factory=set, init=False)

    def add_constant(self, value: NDArray[Any]) -> str:
        """Add a constant, and return its new name."""
        if not self._taken:  # Later steps only compute what these did.
            self._taken = {*self.inputs, *(name for step in self.steps for name in step.outputs)}
        numbers = map(str, count(len(self.constants)))
        name = next(each for each in numbers if each not in self.constants and each not in self._taken)
        self.constants[name] = value
        return name


class _Problems:
    """What is wrong with a model. Each is said once, in the order in which they were found."""

    def __init__(self) -> None:
        self.lines: dict[str, None] = {}

    def add(self, text: str) -> None:
        self.lines["\n- " + " ".join(text.split())] = None

    @contextmanager
    def noting(self, prefix: str = "") -> Iterator[None]:
        """Note an exception in the block as a problem, and go on after the block."""
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # The parser, the checker and NumPy each have their own kinds.
            self.add(f"{prefix}{error}")


def read(source: str | os.PathLike[str] | onnx.ModelProto) -> Graph:
    """The graph of a model or of its file. Raises `ModelError`, with every problem that it has."""
    problems = _Problems()
    model: onnx.ModelProto | None
    if isinstance(source, onnx.ModelProto):
        name, model = "the model", source
    elif isinstance(source, (str, os.PathLike)):
        name = os.fsdecode(source)
        model = _from_file(name, problems)
    else:
        raise TypeError(f"load takes a path or an onnx.ModelProto, not {type(source).__name__}")
    graph = None if model is None else _graph(model, problems)
    if graph is None or problems.lines:
        raise ModelError(f"cannot load {name}:{''.join(problems.lines)}")
    return graph


def _from_file(path: str, problems: _Problems) -> onnx.ModelProto | None:
    model = None
    with open(path, "rb") as file, problems.noting(_DAMAGED):
        model = onnx.load(file, "protobuf", load_external_data=False)
    if model is not None:
        with problems.noting("its external weights cannot be read: "):
            onnx.load_external_data_for_model(model, os.path.dirname(os.path.abspath(path)))
    return model


def _graph(model: onnx.ModelProto, problems: _Problems) -> Graph:
    """The graph, as far as it can be read.

    ONNX's checker for whole models stops at one fault, and refuses files that run elsewhere, so it is not used.
    """
    with problems.noting("its functions cannot be inlined: "):
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    opset, graph = _opset(model, problems), Graph(tuple(each.name for each in model.graph.output))
    if model.graph.sparse_initializer:
        problems.add("sparse weights are not supported")
    for tensor in model.graph.initializer:
        _add_tensor(graph, tensor.name, tensor, problems)
    weights = {tensor.name for tensor in model.graph.initializer}
    for value in model.graph.input:
        with problems.noting():
            if value.name not in weights:
                graph.inputs[value.name] = _input(value)
    for node in _in_order(model.graph, problems):
        with problems.noting():
            _add(graph, node, opset, problems)
    return graph


def _opset(model: onnx.ModelProto, problems: _Problems) -> int:
    """The model's opset. The latest stands in for a faulty one, so that the operators are still looked at."""
    versions = {each.version for each in model.opset_import if each.domain in _DOMAINS}
    if not versions and any(node.domain in _DOMAINS for node in model.graph.node):
        problems.add(f"{_DAMAGED}there is no opset")
    opset: int = max(versions, default=OPSETS[-1])
    with problems.noting():
        return checked_opset(opset)
    return OPSETS[-1]


def _in_order(graph: onnx.GraphProto, problems: _Problems) -> list[onnx.NodeProto]:
    """The nodes, each after those that it reads. Tools that edit graphs do not always leave them so."""
    weights = [each.name for each in (*graph.initializer, *(each.values for each in graph.sparse_initializer))]
    given = [*weights, *(Counter(each.name for each in graph.input) - Counter(set(weights))).elements()]
    defined = Counter([*given, *(name for node in graph.node for name in node.output if name)])
    used = [*(name for node in graph.node for name in node.input if name), *(each.name for each in graph.output)]
    if not graph.output:
        problems.add(f"{_DAMAGED}there are no outputs")
    for name in dict.fromkeys([*used, *defined]):
        if defined[name] != 1 or not name:
            problems.add(f"{_DAMAGED}the tensor {name!r} has {defined[name]} definitions")
    ordered, waiting, unready = [], list(graph.node), set(defined) - set(given)
    while waiting:
        later = []
        for node in waiting:
            if unready.isdisjoint(node.input):
                ordered.append(node)
                unready.difference_update(node.output)
            else:
                later.append(node)
        if len(later) == len(waiting):
            problems.add(f"{_DAMAGED}the operators form a cycle")
            break
        waiting = later
    return ordered + waiting


def _dtype(number: int) -> np.dtype[Any]:
    if number not in DTYPES:
        raise TypeError(f"the dtype {type_name(number)} is not supported")
    return DTYPES[number]


def _add_tensor(graph: Graph, name: str, tensor: onnx.TensorProto, problems: _Problems) -> None:
    with problems.noting():
        dtype = _dtype(tensor.data_type)
        if onnx.external_data_helper.uses_external_data(tensor):
            problems.add("its external weights are not loaded")
            return
        with problems.noting(f"{_DAMAGED}the tensor {name!r}: "):
            require(min(tensor.dims, default=0) >= 0, "an extent is negative")
            graph.constants[name] = np.require(onnx.numpy_helper.to_array(tensor), dtype, ["ALIGNED"])


def _input(value: onnx.ValueInfoProto) -> Input:
    if not value.type.HasField("tensor_type"):
        raise TypeError(f"the input {value.name!r} is not supported, since it is not a tensor")
    tensor = value.type.tensor_type
    return Input(_dtype(tensor.elem_type), tuple(map(_extent, tensor.shape.dim)) if tensor.HasField("shape") else None)


def _extent(dimension: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dimension.HasField("dim_value"):
        return dimension.dim_value if dimension.dim_value >= 0 else None
    return None if dimension.dim_param in _PLACEHOLDERS else str(dimension.dim_param)


def _add(graph: Graph, node: onnx.NodeProto, opset: int, problems: _Problems) -> None:
    """Add the step, or the constant, for one of the model's nodes."""
    if node.domain not in _DOMAINS:
        raise LookupError(f"the operator {node.op_type!r} of the domain {node.domain!r} is not supported")
    if node.op_type == "Constant":
        _add_constant(graph, node, problems)
        return
    # Protobuf gives bytes for a name that is not UTF-8.
    kind, outputs = operator(str(node.op_type), opset), list(node.output)
    if not _fits_schema(node, opset, problems):
        return
    while outputs and not outputs[-1] and not kind.output_ports[-1].is_variadic:
        outputs.pop()
    attributes = {each.name: attribute_value(each) for each in node.attribute if each.name in kind.schema.attributes}
    graph.steps.append(Step(kind(**attributes, results=len(outputs)), tuple(node.input), tuple(outputs)))


def _add_constant(graph: Graph, node: onnx.NodeProto, problems: _Problems) -> None:
    if len(node.attribute) != 1 or len(node.output) != 1:
        problems.add(f"{_DAMAGED}Constant needs one value and one output")
        return
    (each,) = node.attribute
    if each.name == "value":
        _add_tensor(graph, node.output[0], each.t, problems)
    else:
        require(each.name in _PLAIN_CONSTANTS, f"Constant with {each.name} is not supported")
        graph.constants[node.output[0]] = np.array(attribute_value(each), _PLAIN_CONSTANTS[each.name])


def _fits_schema(node: onnx.NodeProto, opset: int, problems: _Problems) -> bool:
    """Whether ONNX's own checker accepts the node."""
    context, plain = onnx.checker.C.CheckerContext(), copy(node)
    context.ir_version, context.opset_imports, plain.domain = onnx.IR_VERSION, {"": opset}, ""
    with problems.noting(_DAMAGED):
        onnx.checker.check_node(plain, context)
        return True
    return False
