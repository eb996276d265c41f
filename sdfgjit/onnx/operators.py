"""A class of library nodes for each version of each operator, made from its schema."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, ClassVar

import numpy as np
import onnx
from onnx.defs import OpSchema

from sdfgjit.onnx.formulas.table import Formula
from sdfgjit.onnx.schemas import OPSETS, Port, attribute_value, checked_attribute, checked_opset, handled_schemas, ports
from sdfgjit.ops.definition import LibraryNode, require


class Operator(LibraryNode):
    """The base of the operators' nodes. Its fields are the schema's attributes, and the inputs that give sizes or axes.

    In a graph it has a connector for each input in `connected`, which is a number of inputs or their names, and for as
    many outputs as `results` says. By default these are the required ones.
    """

    schema: ClassVar[OpSchema]
    formula: ClassVar[Formula]
    input_ports: ClassVar[tuple[Port, ...]]
    output_ports: ClassVar[tuple[Port, ...]]
    # Closures, since tracing takes the numbers in one as constants.
    _apply: ClassVar[Callable[..., tuple[Any, ...]]]
    _compute: ClassVar[Callable[..., tuple[Any, ...]]]
    # The nodes that a call leaves in the graph, by the number of its inputs.
    _forms: ClassVar[dict[int, "Operator"]]

    connected: Any = field(default=None, kw_only=True)
    results: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        schema, formula, state = self.schema, self.formula, vars(self)
        attributes = {name: checked_attribute(schema, formula, name, state[name]) for name in schema.attributes}
        state |= attributes
        count = self.results or state.get("num_outputs") or schema.min_output
        if not schema.min_output <= count <= (formula.most_outputs or schema.max_output):
            raise ValueError(f"{schema.name} of version {schema.since_version} with {count} outputs is not supported")
        if "count" in formula.parameters:
            attributes["count"] = count
        fixed = tuple(state[port.name] if port.listed_as else None for port in self.input_ports)
        fixed = tuple(None if each is None else tuple(np.ravel(each).tolist()) for each in fixed)
        places = self._places(fixed)
        state["inputs"], state["outputs"] = tuple(places), _names(self.output_ports, count)
        state["_apply"] = _applying(schema.name, formula.function, self.input_ports, fixed, attributes, count)
        state["_compute"] = _arranging(self._apply, tuple(places.values()))
        forms = {}
        if formula.stays_whole and self.connected is None:
            counts = range(len(places), max(len(places), len(self.input_ports)) + 1)
            forms = {n: replace(self, connected=n) for n in counts}
        state["_forms"] = forms

    def _places(self, fixed: tuple[Any, ...]) -> dict[str, int]:
        """The position of each connector among the schema's inputs."""
        wanted, listed = self.connected, self.input_ports
        unset = (port for port, value in zip(listed, fixed, strict=True) if value is None)
        required = [port.name for port in unset if not port.is_optional]
        if listed[-1].is_variadic:
            count = getattr(self, "equation", "").count(",") + 1 if wanted is None else wanted
            names = required = list(_names(listed, count if isinstance(count, int) else len(count)))
        else:
            names = [port.name for port in listed]
        chosen = required if wanted is None else names[:wanted] if isinstance(wanted, int) else list(wanted)
        if not set(required) <= set(chosen) <= set(names) or (isinstance(wanted, int) and len(chosen) != wanted):
            raise ValueError(f"{self.schema.name} has the inputs {names}, and needs {required}")
        return {name: k for k, name in enumerate(names) if name in chosen}

    def __call__(self, *inputs: Any) -> Any:
        """The output, or a tuple of them. The inputs are in the schema's order, with None for one that is left out."""
        if self.connected is not None or (self.implementation is not None and not self._forms):
            return LibraryNode.__call__(self, *inputs)
        given = inputs[:-1] if inputs and inputs[-1] is None else inputs
        if len(given) in self._forms and all(each is not None for each in given):
            return LibraryNode.__call__(self._forms[len(given)], *given)
        outputs = self._apply(*inputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def allocate(self, *inputs: Any) -> Any:
        """The outputs, by computing them. Compiled code keeps only their shapes and layouts."""
        return tuple([np.empty_like(each) for each in self._compute(*inputs)])


def _store(node: Operator, *operands: Any) -> None:
    """The expansion of every operator: its formula, stored into the outputs."""
    count = len(node.inputs)
    for value, output in zip(node._compute(*operands[:count]), operands[count:], strict=True):
        fits = value.shape == output.shape or value.size == output.size == 1
        require(fits and value.dtype == output.dtype, "an output has the wrong shape or dtype")
        output[...] = value


def _names(listed: tuple[Port, ...], count: int) -> tuple[str, ...]:
    """The names of the first `count` inputs or outputs. Those of a variadic one are numbered."""
    if listed[-1].is_variadic:
        return tuple(f"{listed[-1].name}{k}" for k in range(count))
    return tuple(port.name for port in listed[:count])


def _arranging(apply: Callable[..., Any], places: tuple[int, ...]) -> Callable[..., Any]:
    """`apply` as a function of the connected inputs alone, which stand at `places` among the schema's."""

    def compute(*connected: Any) -> Any:
        inputs = [None] * (max(places) + 1 if places else 0)
        for place, operand in zip(places, connected, strict=True):
            inputs[place] = operand
        return apply(*inputs)

    return compute


def _applying(
    name: str,
    function: Callable[..., Any],
    listed: tuple[Port, ...],
    fixed: tuple[Any, ...],
    attributes: dict[str, Any],
    count: int,
) -> Callable[..., Any]:
    """The formula as a function of the schema's inputs, which checks them and returns a tuple of `count` outputs.

    `fixed` has, for each input, its value if the node holds that as an attribute.
    """

    def apply(*inputs: Any) -> tuple[Any, ...]:
        if len(inputs) > len(listed) and not listed[-1].is_variadic:
            raise TypeError(f"{name} has only {len(listed)} inputs")
        operands: list[Any] = []
        dtypes: dict[str, Any] = {}
        for k, given in enumerate(inputs + (None,) * (len(listed) - len(inputs))):
            port, preset = listed[min(k, len(listed) - 1)], fixed[min(k, len(listed) - 1)]
            if given is None and preset is None and not port.is_optional:
                raise TypeError(f"{name} needs the input {port.name}")
            if given is not None and preset is not None:
                raise TypeError(f"{name} already has {port.name} as an attribute")
            operands.append(preset if given is None else _operand(name, port, given, dtypes))
        made = function(*operands, **attributes)
        outputs = made if isinstance(made, tuple) else (made,)
        require(len(outputs) >= count, "with these attributes, the operator has fewer outputs")
        return outputs[:count]

    return apply


def _operand(name: str, port: Port, given: Any, dtypes: dict[str, Any]) -> Any:
    """An input as the formula takes it: an array, or a tuple for sizes. `dtypes` collects the dtype of each group."""
    if port.listed_as and isinstance(given, (tuple, list, int)):
        return (given,) if isinstance(given, int) else tuple(given)
    array = given if isinstance(given, (np.ndarray, np.generic)) else np.asarray(given)
    if array.dtype not in port.dtypes:
        raise TypeError(f"{name}'s input {port.name} cannot be of {array.dtype}")
    earlier = dtypes.setdefault(port.group, array.dtype)
    if array.dtype != earlier:
        raise TypeError(f"{name}'s input {port.name} is of {array.dtype}, but an earlier one is of {earlier}")
    return tuple([port.listed_as(each) for each in np.ravel(array)]) if port.listed_as else array


def _define(schema: OpSchema, formula: Formula) -> type[Operator]:
    """The class of library nodes for one version of an operator."""
    inputs, name = ports(schema, schema.inputs, formula), f"{schema.name}_{schema.since_version}"
    defaults = {
        key: attribute_value(each.default_value) if each.default_value.type else None
        for key, each in sorted(schema.attributes.items())
    } | {port.name: None for port in inputs if port.listed_as}
    members = {key: field(default=value, kw_only=True) for key, value in defaults.items()} | {
        "__annotations__": dict.fromkeys(defaults, Any),
        "__module__": __name__,
        "__doc__": schema.doc or name,
        "schema": schema,
        "formula": formula,
        "input_ports": inputs,
        "output_ports": ports(schema, schema.outputs),
    }
    # Pickles and saved SDFGs find the class by its name.
    kind = globals()[name] = type(name, (Operator,), members)
    assert issubclass(kind, Operator)
    kind.expansion("numpy")(_store)
    return kind


OPERATORS = {(schema.name, schema.since_version): _define(schema, formula) for schema, formula in handled_schemas()}


def operator(name: str, opset: int | None = None) -> type[Operator]:
    """The class of library nodes for an operator of the default domain, as an opset has it: by default the latest."""
    opset = OPSETS[-1] if opset is None else checked_opset(opset)
    version = onnx.defs.get_schema(name, opset).since_version if onnx.defs.has(name, opset) else None
    if version is None or (name, version) not in OPERATORS:
        where = f" in opset {opset}" if any(known == name for known, _ in OPERATORS) else ""
        raise LookupError(f"the operator {name!r} is not supported{where}")
    return OPERATORS[name, version]
