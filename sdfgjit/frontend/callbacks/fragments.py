"""Pieces of the user's code, with the values that the tracer has for their parts put in."""

import ast
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.syntax import trees

# The values that the tracer has for some of a node's parts.
Operands = Mapping[ast.AST, Value]
N = TypeVar("N", bound=ast.AST)


def with_operands(node: N, operands: Operands, put: Callable[[Value], ast.expr], hole: ast.AST | None = None) -> N:
    """A copy of the node with only what is left to do. `put` writes each operand, and tracing stands at `hole`."""

    def leads_to_hole(part: ast.AST) -> bool:
        return hole is not None and any(each is hole for each in ast.walk(part))

    def replacement(part: ast.AST) -> ast.AST | None:
        if isinstance(part, trees.Given) or part in operands:
            return trees.located(put(part.given if isinstance(part, trees.Given) else operands[part]), part)
        # The tests that led to the hole are not made again.
        match part:
            case ast.IfExp() if arm := next(filter(leads_to_hole, (part.body, part.orelse)), None):
                return trees.rewritten(arm, replacement)
            case ast.BoolOp() if any(map(leads_to_hole, part.values)):
                untested = part.values[list(map(leads_to_hole, part.values)).index(True) :]
                untested = [trees.rewritten(each, replacement) for each in untested]
                return trees.changed(part, values=untested) if untested[1:] else untested[0]
            case ast.Compare(comparators=[_, *later]) if any(map(leads_to_hole, later)):
                passed = list(map(leads_to_hole, later)).index(True) + 1
                left, *rest = (trees.rewritten(each, replacement) for each in part.comparators[passed - 1 :])
                return trees.changed(part, left=left, ops=part.ops[passed:], comparators=rest)
            case ast.Assert(msg=ast.expr() as message) if leads_to_hole(message):
                failing = trees.located(ast.Assert(ast.Constant(False), message), part)
                return trees.changed(failing, msg=trees.rewritten(message, replacement))
        return None

    return trees.rewritten(node, replacement)


def strict_parts(node: ast.AST) -> Iterator[ast.expr]:
    """The operands that a node always evaluates, in order, before it does anything itself."""
    match node:
        case ast.Call():
            yield node.func.value if isinstance(node.func, ast.Attribute) else node.func
            arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
            for position, argument in enumerate(arguments):
                later = (part for each in arguments[position + 1 :] for part in ast.walk(each))
                # A text is formatted in the same visit to Python, unless what it shows may change before that.
                if isinstance(argument, ast.JoinedStr) and not trees.contains(later, ast.Call):
                    yield from strict_parts(argument)
                elif not isinstance(argument, ast.GeneratorExp):
                    yield unstarred(argument)
        case ast.JoinedStr():
            for field in node.values:
                if isinstance(field, ast.FormattedValue):
                    yield field.value
                    yield from strict_parts(field.format_spec) if field.format_spec else ()
        case ast.Dict():
            yield from (part for pair in zip(node.keys, node.values, strict=True) for part in pair if part)
        case ast.Assign(targets=[target]):
            yield node.value
            yield from strict_parts(target)
        case ast.Delete(targets=[target]) | ast.Expr(value=target):
            yield from strict_parts(target)
        case ast.Compare(ops=[_]) | ast.BinOp() | ast.UnaryOp() | ast.Attribute() | ast.Subscript() | ast.Raise():
            yield from (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        case ast.Tuple() | ast.List() | ast.Set():
            yield from map(unstarred, node.elts)


def read_at_once(node: ast.AST) -> set[ast.AST]:
    """The operands that Python formats or spreads before it evaluates the next."""
    found: set[ast.AST] = set()
    for part in ast.walk(node):
        match part:
            case ast.FormattedValue(value=value) | ast.Starred(value=value) | ast.keyword(arg=None, value=value):
                found.add(value)
            case ast.Dict(keys=keys, values=values):
                found.update(value for key, value in zip(keys, values, strict=True) if key is None)
    return found


def unstarred(node: ast.expr) -> ast.expr:
    """The node `x` for `*x`, and any other node itself."""
    return node.value if isinstance(node, ast.Starred) else node
