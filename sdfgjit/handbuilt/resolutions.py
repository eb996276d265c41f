"""Write-conflict resolutions (WCRs) as users write them: the name of a ufunc, or a lambda of two numbers."""

import ast
import math
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numpy as np

from sdfgjit.errors import Fault, UnsupportedError
from sdfgjit.extension.expansion import traced_body
from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.core.registry import Entry
from sdfgjit.frontend.core.scalars import to_dtype
from sdfgjit.frontend.core.values import Number, Value
from sdfgjit.frontend.snippets import Setting
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import definition_of
from sdfgjit.handbuilt.parsing import parse_short
from sdfgjit.handbuilt.sources import BARE_FUNCTIONS, as_function
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import Expr, Operation, Read, constant
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Tasklet
from sdfgjit.ir.operations import REDUCTIONS
from sdfgjit.ir.resolution import NEW, OLD, Combiner, Resolution

_OTHER_NAMES = {"sum": "add", "product": "multiply", "prod": "multiply", "max": "maximum", "min": "minimum"}
_CALLED = {"abs", "max", "min", "np", "math", *BARE_FUNCTIONS}
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.Name, ast.Attribute, ast.Constant)


def resolution_text(wcr: Any) -> str:
    """The name of a reduction, or the source of a lambda that only computes with its two numbers."""
    if isinstance(wcr, FunctionType):
        try:
            wcr = ast.unparse(definition_of(wcr))
        except UnsupportedError:
            raise Fault("the source of the WCR is not available; give it as a string") from None
    text = wcr if isinstance(wcr, str) else getattr(wcr, "__name__", repr(wcr))
    if (name := _OTHER_NAMES.get(text, text)) in REDUCTIONS:
        return name
    match parse_short(text):
        case ast.Lambda(args=ast.arguments(args=[old, new]), body=body):
            _require_arithmetic(body, {old.arg, new.arg})
            match body:
                case ast.Call(func=ast.Name(id="max" | "min" as pick), args=[ast.Name(id=one), ast.Name(id=other)]):
                    return _OTHER_NAMES[pick] if {one, other} == {old.arg, new.arg} else text
            return text
    raise Fault(f"a WCR is a lambda of two numbers or one of {', '.join(sorted(REDUCTIONS))}; not {text!r}")


def _require_arithmetic(body: ast.expr, parameters: set[str]) -> None:
    """Refuse a lambda that does anything but compute with its parameters. Its text may come from a file."""
    for part in (each for each in ast.walk(body) if isinstance(each, ast.expr)):
        match part:
            case ast.Name():
                is_allowed = part.id in parameters | _CALLED
            case ast.Attribute(value=ast.Name(id="np")):
                is_allowed = isinstance(vars(np).get(part.attr), (np.ufunc, float))
            case ast.Attribute(value=ast.Name(id="math")):
                is_allowed = part.attr in vars(math).keys() & BARE_FUNCTIONS.keys()
            case ast.Attribute():
                is_allowed = part.attr in ("real", "imag")
            case ast.Constant():
                is_allowed = isinstance(part.value, (int, float, complex))
            case _:
                is_allowed = isinstance(part, _SYNTAX)
        if not is_allowed:
            raise Fault(f"a WCR only computes with its two numbers, and cannot use `{ast.unparse(part)}`")


def resolution(text: str, identity: complex | None, dtype: DType) -> Resolution:
    """The IR's resolution for a text from `resolution_text`, on numbers of this dtype."""
    if text in REDUCTIONS:
        if dtype not in (np.dtype(types[0]) for types in getattr(np, text).types if len(set(types) - set("->")) == 1):
            raise Fault(f"{text} does not combine numbers of {dtype}")
        return text
    value, sides = _traced(text, dtype), {Read(dtype, Memlet.element(name)) for name in (OLD, NEW)}
    if isinstance(value, Operation) and value.name in REDUCTIONS and set(value.operands) == sides:
        return value.name
    if identity is None:
        raise Fault(f"the WCR `{text}` needs an identity, from which each thread starts")
    try:
        return Combiner(value, constant(identity, dtype))
    except (OverflowError, TypeError, ValueError):
        raise Fault(f"the identity {identity!r} is not a number of {dtype}") from None


def _traced(text: str, dtype: DType) -> Expr:
    """The lambda's body, as one expression of the old and the new value."""
    tree = parse_short(text)
    assert isinstance(tree, ast.Lambda)
    parameters = [*(each.arg for each in tree.args.args), ".give"]
    function = as_function(parameters, [ast.Expr(trees.call(trees.load(".give"), tree.body))])
    result = Memlet.element("#result")

    def arguments(inputs: Inputs) -> Iterable[Value]:
        yield from (Number(dtype.type, Read(dtype, Memlet.element(name))) for name in (OLD, NEW))
        yield Entry("give", lambda b, value: b.emit(Tasklet(result, to_dtype(b, value, dtype))), takes_choices=True)

    values: dict[str, Expr] = {}
    for node in traced_body(function, arguments, Setting(Names([OLD, NEW, result.container]), {}, (), None), []):
        if not isinstance(node, Tasklet) or node.output.subset:
            raise Fault(f"the WCR `{text}` is not one expression that cannot raise; use NumPy's functions, not `math`")
        known = node.value.with_leaves(lambda x: values.get(x.memlet.container, x) if isinstance(x, Read) else x)
        values[node.output.container] = known
    return values[result.container]
