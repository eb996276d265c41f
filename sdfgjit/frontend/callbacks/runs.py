"""Makes one callback of a run of statements that only call libraries, such as those that draw a plot.

That leaves one exit in place of one for each call, and the results in between need no types.
"""

import ast
from itertools import takewhile
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any

from sdfgjit.frontend.callbacks.effects import ARBITRARY
from sdfgjit.frontend.callbacks.emission import Request
from sdfgjit.frontend.callbacks.fragments import with_operands
from sdfgjit.frontend.callbacks.lookahead import goes_to_library, is_hidden_class, is_library_object, peek
from sdfgjit.frontend.callbacks.overhead import NAME_SEPARATOR
from sdfgjit.frontend.callbacks.runner import SPECIAL_NAMES, PythonRunner, callback_name
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Frame, RestOfBlock
from sdfgjit.frontend.core.types import NOTHING
from sdfgjit.frontend.introspection.classes import MISSING
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import callee_name
from sdfgjit.frontend.syntax.walking import walk

# Python's results for these have the very bits that compiled code would give.
_EXACT_OPERATORS = ast.Add, ast.Sub, ast.Mult, ast.Div, ast.USub, ast.UAdd
_SIMPLE = v.Number, v.ArrayValue, v.Opaque, v.Foreign, tuple
_GLOBALS = ModuleType, FunctionType, BuiltinFunctionType, type, int, float, str, NoneType


def run_with_neighbours(python: PythonRunner, statement: ast.Expr) -> bool:
    """Have Python run the statement as part of a run, if it belongs to one. Return whether it does."""
    b, frame, emitter = python.inputs.b, python.frame, python.emitter
    if b.recall((frame, statement)):  # The run's first statement has taken it along.
        b.remember((frame, statement), False)
        return True
    block = frame.path[-1] if frame.path else None
    if emitter.is_preview or not isinstance(block, RestOfBlock) or block.current is not statement:
        return False
    run = list(takewhile(lambda each: _is_library_statement(frame, each), [statement, *block.later]))
    parts = walk(*run)
    calls = [part for part in parts if isinstance(part, ast.Call)]
    # Each call decides for itself whether it gets a device's arrays as they are.
    if len(calls) < 2 or python.inputs.homes or not emitter.may_call_back(frame):
        return False

    whole = trees.located(ast.If(ast.Constant(True), list(run), []), statement)
    names = (part for part in parts if isinstance(part, ast.Name) and part.id in frame.variables)
    operands: dict[ast.AST, v.Value] = {name: frame.variables[name.id] for name in names}
    request = Request(
        NAME_SEPARATOR.join(map(callback_name, calls)),
        whole,
        lambda boxer: with_operands(whole, operands, boxer.box),
        ARBITRARY._replace(is_library=True),
        NOTHING,
    )
    # Its exit goes on after the last statement.
    frame.path[-1], frame.todo = RestOfBlock(run[-1], block.later[len(run) - 1 :]), [whole]
    try:
        emitter.emit(frame, request)
    finally:
        frame.path[-1] = block
    for later in run[1:]:
        b.remember((frame, later), True)
    return True


def _is_library_statement(frame: Frame, statement: ast.stmt) -> bool:
    """Whether the statement is a call of a library, with nothing in it that is worth compiling."""
    match statement:
        case ast.Expr(value=ast.Call() as call):
            return _is_plain(frame, call)
    return False


def _is_plain(frame: Frame, node: ast.AST | None) -> bool:
    """Whether Python can evaluate the expression from the frame's variables, as quickly and to the same bits."""
    match node:
        case None | ast.Constant():
            return True
        case ast.Name():
            return _is_at_hand(frame, node.id)
        case ast.Call():
            parts = [node.func, *node.args, *(keyword.value for keyword in node.keywords)]
            is_ordinary = callee_name(node) not in SPECIAL_NAMES and goes_to_library(frame, node)
            return is_ordinary and all(_is_plain(frame, part) for part in parts)
        case ast.Attribute(value=owner):
            is_in_module = type(peek(frame, owner)) is ModuleType
            is_transpose = node.attr == "T" and _is_array(frame, owner)
            return (is_in_module or is_transpose or is_library_object(frame, owner)) and _is_plain(frame, owner)
        case ast.Subscript(value=owner, slice=key):
            # A view lets Python reach the whole array anyway, but an element would not.
            is_view = _is_array(frame, owner) and trees.contains(walk(key), ast.Slice) and _is_number(frame, key)
            return (is_view or is_library_object(frame, owner)) and _is_plain(frame, owner) and _is_plain(frame, key)
        case ast.Tuple(elts=members) | ast.List(elts=members) | ast.JoinedStr(values=members):
            return all(_is_plain(frame, member) for member in members)
        case ast.FormattedValue():
            return _is_plain(frame, node.value) and _is_plain(frame, node.format_spec)
        case ast.Slice():
            return all(_is_plain(frame, part) for part in (node.lower, node.upper, node.step))
    return _is_number(frame, node)


def _is_number(frame: Frame, node: ast.AST | None) -> bool:
    """Whether the expression is exact arithmetic on real numbers, or a subscript made of such."""
    match node:
        case None | ast.Constant(value=int() | float() | None):
            return True
        case ast.Name(id=name) if name in frame.variables:
            value = frame.variables[name]
            return _is_at_hand(frame, name) and v.is_number(value) and v.expr_of(value).dtype.kind != "c"
        case ast.Name() | ast.Attribute(value=ast.Name()):
            return type(peek(frame, node)) in (int, float) and _is_plain(frame, node)
        case ast.BinOp() | ast.UnaryOp() if isinstance(node.op, _EXACT_OPERATORS):
            return all(_is_number(frame, part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        case ast.Slice() | ast.Tuple():
            return all(_is_number(frame, part) for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
    return False


def _is_array(frame: Frame, node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and isinstance(frame.variables.get(node.id), v.ArrayValue)


def _is_at_hand(frame: Frame, name: str) -> bool:
    """Whether the name is a global, or a variable that has a value which no call can replace."""
    if not frame.encloses(name):
        # Data that compiled code may be holding elsewhere has to be an operand.
        found = peek(frame, trees.load(name))
        kind: Any = type(found)
        return found is not MISSING and (issubclass(type(found), _GLOBALS) or is_hidden_class(kind))
    if name not in frame.variables or name in frame.liveness.captured:
        return False
    parts = v.within(frame.variables[name])
    return all(isinstance(part, _SIMPLE) or (part is not v.UNBOUND and v.is_known(part)) for part in parts)
