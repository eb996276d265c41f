"""Arithmetic on shapes, as Python's integers and tuples, so that sizes stay symbolic and reshapes cost nothing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.onnx.operators import Operator


class Sizes(NamedTuple):
    """An expression for a tensor of int64 or bool with no axis, or as a tuple with one."""

    code: str
    rank: int
    dtype: str = "int64"
    # Whether it depends on nothing but constants and ranks.
    is_fixed: bool = False
    has_one_member: bool = False


def each(function: Callable[..., Any], *vectors: tuple[Any, ...]) -> tuple[Any, ...]:
    """The tuple of a function's values on the vectors' members, with broadcasting."""
    (count,) = np.broadcast_shapes(*[(len(vector),) for vector in vectors])
    return tuple([function(*[vector[min(k, len(vector) - 1)] for vector in vectors]) for k in range(count)])


def quotient(a: int, b: int) -> int:
    """The quotient, rounded towards zero as in ONNX."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


_ELEMENTWISE = {
    "Add": "{0} + {1}",
    "Sub": "{0} - {1}",
    "Mul": "{0} * {1}",
    "Div": "quotient({0}, {1})",
    "Equal": "{0} == {1}",
    "Where": "{1} if {0} else {2}",
}


def measured(node: Operator, array: str) -> Sizes | None:
    """The result of Shape or Size on an array, or None for any other operator."""
    if node.schema.name == "Shape":
        return Sizes(f"{array}.shape[{getattr(node, 'start', 0)}:{getattr(node, 'end', None)}]", 1)
    return Sizes(f"{array}.size", 0) if node.schema.name == "Size" else None


def derived(node: Any, operands: list[Sizes]) -> Sizes | None:
    """The result of an operator on sizes, or None to leave it to work on arrays."""
    found = _derived(node, operands)
    is_fixed = node.schema.name in ("Shape", "Size") or all(operand.is_fixed for operand in operands)
    return found and found._replace(is_fixed=is_fixed)


def _derived(node: Any, operands: list[Sizes]) -> Sizes | None:
    name, first, codes = node.schema.name, operands[0], [operand.code for operand in operands]
    ranks = [operand.rank for operand in operands]
    if any(operand.dtype != ("bool" if name == "Where" and not k else "int64") for k, operand in enumerate(operands)):
        return None
    if name in _ELEMENTWISE:
        dtype, letters = "bool" if name == "Equal" else "int64", "abc"[: len(codes)]
        if not any(ranks):
            return Sizes(_ELEMENTWISE[name].format(*codes), 0, dtype)
        vectors = ", ".join(code if rank else f"({code},)" for code, rank in zip(codes, ranks, strict=True))
        return Sizes(f"each(lambda {', '.join(letters)}: {_ELEMENTWISE[name].format(*letters)}, {vectors})", 1, dtype)
    axes = repr(node.axes) if getattr(node, "axes", None) else "".join(codes[1:2])
    is_first_axis = axes in ("(0,)", "(-1,)")
    match name, *ranks:
        case ("Identity", _) | ("Cast", _) if getattr(node, "to", 7) == 7:
            return first
        case "Shape", 1 if not getattr(node, "start", 0) and getattr(node, "end", None) is None:
            return Sizes(f"(len({first.code}),)", 1, has_one_member=True)
        case "Size", 1:
            return Sizes(f"len({first.code})", 0)
        case "Range", 0, 0, 0 if all(operand.is_fixed for operand in operands):
            return Sizes(f"tuple(range({', '.join(codes)}))", 1)
        case "ConstantOfShape", 1 if first.has_one_member and node.value and node.value[0] == np.int64:
            return Sizes(f"({node.value[1]},) * {first.code}[0]", 1)
        case "Gather", 1, rank if node.axis in (0, -1):
            return Sizes(f"tuple([{codes[0]}[k] for k in {codes[1]}])" if rank else f"{codes[0]}[{codes[1]}]", rank)
        case ("Unsqueeze", 0, *_) if is_first_axis:
            return Sizes(f"({first.code},)", 1, has_one_member=True)
        case ("Squeeze", 1, *_) if is_first_axis:
            return Sizes(f"only(*{first.code})", 0)
        case "Reshape", rank, 1 if codes[1] == "(-1,)":
            return first if rank else Sizes(f"({first.code},)", 1)
        case ("Concat", *_) if all(ranks) and node.axis in (0, -1):
            return Sizes(" + ".join(codes), 1)
        case ("Slice", 1, 1, 1, *_) if codes[3:] in ([], ["(0,)"], ["(0,)", "(1,)"]):
            return Sizes(f"{codes[0]}[only(*{codes[1]}) : only(*{codes[2]})]", 1)
    return None


def only(member: int) -> int:
    """The one member of an unpacked tuple. Any other length raises."""
    return member
