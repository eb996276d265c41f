"""What an operator's schema says, set against what its formula handles."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin

import numpy as np
import onnx
from onnx.defs import OpSchema

from sdfgjit.onnx.formulas.table import DTYPES, FORMULAS, Formula, Ints, Reals

# A later opset may change what an operator means.
OPSETS = range(1, min(29, onnx.defs.onnx_opset_version()) + 1)
# Versions that were replaced before this opset broadcast in another way, or have other inputs.
_FIRST_OPSET = 7

_Option = OpSchema.FormalParameterOption
_TYPES = {f"tensor({onnx.TensorProto.DataType.Name(number).lower()})": dtype for number, dtype in DTYPES.items()}
_KINDS: dict[str, Any] = {"INT": int, "FLOAT": (int, float), "STRING": str, "TENSOR": tuple}


class Port(NamedTuple):
    """An input or output. Those of one `group` have one dtype."""

    name: str
    is_optional: bool
    is_variadic: bool
    # The type of its members, if it arrives as a tuple.
    listed_as: type | None
    group: str
    dtypes: tuple[np.dtype[Any], ...]


def checked_opset(opset: int) -> int:
    if opset not in OPSETS:
        raise LookupError(f"the opset {opset} is not supported, only those from {OPSETS[0]} to {OPSETS[-1]}")
    return opset


def handled_schemas() -> Iterator[tuple[OpSchema, Formula]]:
    """Each version of an operator whose attributes a formula handles, with that formula."""
    for schema in onnx.defs.get_all_schemas_with_history():
        versions = [since for since in FORMULAS.get(schema.name, ()) if since <= schema.since_version]
        if versions and not schema.domain and not schema.deprecated and schema.since_version <= OPSETS[-1]:
            formula = FORMULAS[schema.name][max(versions)]
            version = onnx.defs.get_schema(schema.name, max(schema.since_version, _FIRST_OPSET)).since_version
            is_known = schema.attributes.keys() <= formula.parameters.keys()
            if is_known and version == schema.since_version:
                yield schema, formula


def ports(schema: OpSchema, formals: Any, formula: Formula | None = None) -> tuple[Port, ...]:
    """The ports for a schema's inputs or outputs. The formula's annotations say which inputs arrive as tuples."""
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    hints = [each.annotation for each in formula.parameters.values()] if formula else []
    return tuple(
        Port(
            each.name,
            each.option == _Option.Optional,
            each.option == _Option.Variadic,
            int if hints[k : k + 1] == [Ints] else float if hints[k : k + 1] == [Reals] else None,
            each.type_str,
            tuple(_TYPES[name] for name in allowed.get(each.type_str, [each.type_str]) if name in _TYPES),
        )
        for k, each in enumerate(formals)
    )


def attribute_value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode() if isinstance(value, bytes) else value


def checked_attribute(schema: OpSchema, formula: Formula, name: str, value: Any) -> Any:
    """The value as a node's field holds it. A tensor has one element, and becomes its dtype and that."""
    declared = schema.attributes[name]
    if value is None:
        if declared.required or declared.default_value.type:
            raise ValueError(f"{schema.name} needs the attribute {name}")
        return None
    value = onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
    if (kind := str(declared.type).rpartition(".")[2]) == "TENSOR" and isinstance(value, (np.ndarray, np.generic)):
        value = (value.dtype, value.item())
    members = tuple(value) if kind == "INTS" and isinstance(value, (list, tuple, np.ndarray)) else (value,)
    members = tuple(each.item() if isinstance(each, np.generic) else each for each in members)
    if not all(isinstance(each, _KINDS[kind.removesuffix("S")]) for each in members):
        raise TypeError(f"{schema.name}'s {name} is of the type {kind}, which {value!r} is not")
    hint = formula.parameters[name].annotation
    if get_origin(hint) is Literal and value not in get_args(hint):
        raise ValueError(f"{schema.name} with {name}={value!r} is not supported, only with one of {get_args(hint)}")
    if (name == "to" and value not in DTYPES) or (kind == "TENSOR" and value[0] not in DTYPES.values()):
        dtype = type_name(value) if name == "to" else value[0]
        raise ValueError(f"{schema.name} to the dtype {dtype} is not supported")
    return members if kind == "INTS" else members[0]


def type_name(number: int) -> str:
    """ONNX's name for a dtype's number, for messages."""
    kinds = onnx.TensorProto.DataType
    return kinds.Name(number).lower() if number in kinds.values() else str(number)
