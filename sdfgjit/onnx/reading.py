"""Reads a model into a graph of library nodes, or says all that stands in the way."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray

from sdfgjit.onnx.formulas.table import DTYPES
from sdfgjit.onnx.operators import operator
from sdfgjit.onnx.schemas import OPSETS, attribute_value, type_name

_DOMAINS = ("", "ai.onnx")
_PLAIN_CONSTANTS = {"value_int": "i8", "value_ints": "i8", "value_float": "f4", "value_floats": "f4"}


class ModelError(ValueError):
    """A model is damaged, or needs something that is not supported."""


class Input(NamedTuple):
    """An extent is a number, a name, or None if it is free."""

    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]


class Step(NamedTuple):
    """An input or output that is left out has the empty name."""

    node: Any
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass
class Graph:
    outputs: tuple[str, ...]
    inputs: dict[str, Input] = field(default_factory=dict)
    constants: dict[str, NDArray[Any]] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)

    def add_constant(self, value: NDArray[Any]) -> str:
        taken = {*self.inputs, *self.constants, *(name for step in self.steps for name in step.outputs)}
        name = next(each for each in map(str, count(len(self.constants))) if each not in taken)
        self.constants[name] = value
        return name


def read(source: str | os.PathLike[str] | onnx.ModelProto) -> Graph:
    problems: dict[str, None] = {}

    @contextmanager
    def noting(prefix: str = "") -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:  # The parser, the checker and NumPy each have their own kinds.
            problems[prefix + str(error).strip()] = None

    is_file, model = not isinstance(source, onnx.ModelProto), onnx.ModelProto()
    if isinstance(source, onnx.ModelProto):
        model = source
    else:
        with open(source, "rb") as file, noting("it is damaged: "):
            model = onnx.load(file, "protobuf", load_external_data=False)
    if not problems:
        with noting("it is damaged: "):
            onnx.checker.check_model(source)
    with noting("its external weights cannot be read: "):
        if is_file:
            onnx.load_external_data_for_model(model, os.path.dirname(os.path.abspath(str(source))))
    with noting("its functions cannot be inlined: "):
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
    opset = next((each.version for each in model.opset_import if each.domain in _DOMAINS), OPSETS[-1])
    if opset not in OPSETS:
        problems[f"the opset {opset}, which is not between {OPSETS[0]} and {OPSETS[-1]}"] = None
        opset = OPSETS[-1]
    graph = Graph(tuple(each.name for each in model.graph.output))
    problems |= dict.fromkeys(["sparse weights"] * len(model.graph.sparse_initializer))
    for tensor in model.graph.initializer:
        with noting():
            graph.constants[tensor.name] = _array(tensor)
    for value in model.graph.input:
        with noting():
            if value.name not in graph.constants:
                graph.inputs[value.name] = _input(value)
    for node in model.graph.node:
        with noting():
            _add(graph, node, opset)
    if problems:
        raise ModelError(f"cannot load {source if is_file else 'the model'}:" + "".join(f"\n- {x}" for x in problems))
    return graph


def _dtype(number: int) -> np.dtype[Any]:
    if number not in DTYPES:
        raise TypeError(f"the dtype {type_name(number)}")
    return DTYPES[number]


def _array(tensor: onnx.TensorProto) -> NDArray[Any]:
    """A copy, since the file's bytes need not be aligned."""
    dtype = _dtype(tensor.data_type)
    if onnx.external_data_helper.uses_external_data(tensor):
        raise ValueError("external weights that are not loaded")
    return np.array(onnx.numpy_helper.to_array(tensor), dtype)


def _input(value: onnx.ValueInfoProto) -> Input:
    if not value.type.HasField("tensor_type"):
        raise TypeError(f"the input {value.name!r}, which is not a tensor")
    tensor = value.type.tensor_type
    shape = (
        n.dim_value if n.HasField("dim_value") and n.dim_value >= 0 else n.dim_param or None for n in tensor.shape.dim
    )
    return Input(_dtype(tensor.elem_type), tuple(shape))


def _add(graph: Graph, node: onnx.NodeProto, opset: int) -> None:
    if node.domain not in _DOMAINS:
        raise LookupError(f"the operator {node.op_type!r} of the domain {node.domain!r}")
    if node.op_type == "Constant":
        (each,) = node.attribute
        if each.name not in ("value", *_PLAIN_CONSTANTS):
            raise ValueError(f"Constant with {each.name}")
        value = _array(each.t) if each.name == "value" else np.array(attribute_value(each), _PLAIN_CONSTANTS[each.name])
        graph.constants[node.output[0]] = value
        return
    kind, outputs = operator(node.op_type, opset), list(node.output)
    while outputs and not outputs[-1] and not kind.output_ports[-1].is_variadic:
        outputs.pop()
    made = kind(**{each.name: attribute_value(each) for each in node.attribute}, results=len(outputs))
    graph.steps.append(Step(made, tuple(node.input), tuple(outputs)))
