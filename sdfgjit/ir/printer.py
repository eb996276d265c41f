"""The text form of nodes, expressions and descriptors."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields

from sdfgjit.errors import SourceLine
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Array, Data, Lifetime, Storage, dense_strides
from sdfgjit.ir.expr import Constant, Expr, IndexValue, Operation, Read, index_of
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.resolution import Resolution

_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "product": "*", "divide": "/", "floor_divide": "//",
    "remainder": "%", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "==",
    "not_equal": "!=", "logical_and": "and", "logical_or": "or", "bitwise_and": "&", "bitwise_or": "|",
    "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>",
}  # fmt: skip
_STORAGE = {Storage.STACK: " on the stack", Storage.DEVICE: " on the device"}


def format_line_numbers(lines: Iterable[SourceLine | None]) -> str:
    """The words "line 3" or "lines 3, 4", or nothing if no line is known."""
    numbers = sorted({line.number for line in lines if line})
    return f"{'lines' if len(numbers) > 1 else 'line'} {', '.join(map(str, numbers))}" if numbers else ""


def format_data(data: Data) -> str:
    """A descriptor's dtype and shape, and whatever else about it is not the default."""
    text = f"{data.dtype}{list(data.shape) if data.shape or isinstance(data, Array) else ''}"
    if data.strides != dense_strides(data.shape, range(len(data.shape))):
        text += f" strides {list(data.strides)}"
    if data.lanes > 1:
        text += f" in vectors of {data.lanes}"
    text += _STORAGE.get(data.storage, "")
    if data.lifetime is Lifetime.PERSISTENT:
        text += ", persistent"
    return text + "".join(f", {key} {value}" for key, value in data.location)


def format_resolution(wcr: Resolution) -> str:
    return wcr if isinstance(wcr, str) else format_expr(wcr.value)


def format_expr(expr: Expr) -> str:
    """An expression. Shared subexpressions are named, so the text is as small as the expression."""
    uses = Counter(operand for part in expr.operations for operand in part.operands)
    texts: dict[Expr, str] = {}
    shared: list[str] = []
    for part in expr.walk():
        match part:
            case Constant():
                text = str(part.value)
            case IndexValue():
                text = str(part.index) if part.index.name or part is expr else f"({part.index})"
            case Read():
                text = str(part.memlet)
            case Operation():
                operands = [texts[operand] for operand in part.operands]
                if part.name in _INFIX:
                    text = f" {_INFIX[part.name]} ".join(operands)
                    text = text if part is expr else f"({text})"
                else:
                    text = f"{part.dtype if part.name == 'cast' else part.name}({', '.join(operands)})"
                if uses[part] > 1:
                    shared.append(f"${len(shared)} = {text}")
                    text = f"${len(shared) - 1}"
        texts[part] = text
    return texts[expr] + (f" where {'; '.join(shared)}" if shared else "")


def format_condition(condition: Expr) -> str:
    """A comparison of indices, with each term on the side where it is positive."""
    match condition:
        case Operation(name="less_equal" | "equal", operands=sides) if all(map(index_of, sides)):
            left, right = filter(None, map(index_of, sides))
            gap = right - left
            right = Index(tuple(term for term in gap.terms if term[1] > 0), max(gap.offset, 0))
            return f"{right - gap} {_INFIX[condition.name]} {right}"
    return format_expr(condition)


def format_node(node: nodes.Node) -> str:
    """A node as one line. A scope's body is left out."""
    if node.caption:
        return node.caption
    match node:
        case nodes.Tasklet():
            wcr = f"<{format_resolution(node.wcr)}>" if node.wcr else ""
            return f"{node.output} {wcr}= {format_expr(node.value)}"
        case nodes.Assign():
            return f"{node.symbol} := {format_expr(node.value)}"
        case nodes.Check() if node.failure.outcome is nodes.Outcome.GUARD:
            return f"guard {format_expr(node.condition)}"
        case nodes.Check():
            return f"check {format_expr(node.condition)} else {node.failure.exception.__name__}"
        case nodes.Raise():
            return f"raise {node.failure.exception.__name__}({node.failure.message!r})"
        case nodes.Counted():
            schedule = " on threads" if isinstance(node, nodes.Map) and node.parallel else ""
            return f"{type(node).__name__.lower()} {node.symbol} in {node.start}:{node.stop}{schedule}"
        case nodes.Branch():
            return f"if {format_expr(node.condition)}"
        case nodes.Block() | nodes.Break():
            return f"{type(node).__name__.lower()} {node.label}"
        case nodes.Return():
            return f"return {_format_values(node.values)}".rstrip()
        case nodes.Callback() | nodes.NestedSDFG():
            callee = f"callback {node.name!r}" if isinstance(node, nodes.Callback) else f"call {node.callee}"
            callee = getattr(node, "label", "") or callee
            results = ", ".join(f"{name}: {format_data(data)}" for name, data in node.results)
            return f"{results}{' = ' if results else ''}{callee}({_format_values(node.arguments)})"
        case nodes.Push():
            return f"push {format_expr(node.value)} to {node.stream}"
        case nodes.Pop():
            return f"{node.results[0][0]} = pop {node.stream}"
        case nodes.Process():
            return f"process {node.name}" + (f" after {', '.join(node.after)}" if node.after else "")
        case nodes.Alloc():
            return f"alloc {node.container}: {format_data(node.data)}"
        case nodes.Free():
            return f"free {node.container}"
        case nodes.Bind():
            return f"bind {node.container}: {format_data(node.data)} to {node.source}"
        case nodes.State() | nodes.While() | nodes.Concurrent():
            return type(node).__name__.lower()
    named = ((field.name, getattr(node, field.name)) for field in fields(node) if field.name != "line")
    operands = (f"{name}={format_expr(value) if isinstance(value, Expr) else value}" for name, value in named)
    return f"{type(node).__name__}({', '.join(operands)})"


def _format_values(values: tuple[Expr | Memlet, ...]) -> str:
    return ", ".join(format_expr(value) if isinstance(value, Expr) else str(value) for value in values)


def format_body(body: nodes.Body, indent: str = "") -> Iterator[str]:
    """The lines of a body, with nested bodies indented further."""
    for node in body:
        yield indent + format_node(node) + (":" if node.bodies else "")
        for position, nested in enumerate(node.bodies):
            if position and nested:
                yield indent + "else:"
            yield from format_body(nested, indent + "  ")
