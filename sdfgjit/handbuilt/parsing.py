"""Reads indices, ranges and conditions. The text is parsed, never run, and the names in it stay the user's."""

import ast
import operator
import warnings
from collections.abc import Callable
from functools import reduce
from numbers import Integral
from typing import Any, NamedTuple

import sympy

from sdfgjit.errors import Fault
from sdfgjit.ir.expr import Expr, all_of, any_of, compare, negation
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum, product, symbol
from sdfgjit.ir.symbolic import HIGHEST_POWER, from_sympy

_LONGEST_TEXT = 1000
_LONGEST_INDEX = 4000
_OPERATORS: dict[type, Callable[[Index, Index], Index]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}  # fmt: skip
_EXTREMES = {"min": minimum, "Min": minimum, "max": maximum, "Max": maximum}
_RELATIONS: dict[type, str] = {
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal", ast.Eq: "equal",
    ast.NotEq: "not_equal",
}  # fmt: skip


class Slice(NamedTuple):
    """A slice like Python's, except that a negative end does not count from the back."""

    start: Index | None = None
    stop: Index | None = None
    step: Index = ONE

    def __str__(self) -> str:
        bounds = f"{self.start or ''}:{self.stop or ''}"
        return bounds if self.step is ONE else f"{bounds}:{self.step}"


Subset = tuple[Index | Slice, ...]


def parse(text: str, mode: str = "eval") -> Any:
    """The expression in a text, or with the mode "exec", its statements."""
    if not isinstance(text, str):
        raise Fault(f"expected Python source, not {text!r}")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree: Any = ast.parse(text, mode=mode)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise Fault(f"cannot read {text[:200]!r}: {getattr(error, 'msg', error)}") from None
    return tree.body


def parse_short(text: str) -> ast.expr:
    """The expression in a text that has to be short, since it may come from a file."""
    if isinstance(text, str) and len(text) > _LONGEST_TEXT:
        raise Fault(f"{text[:40]!r}... is longer than {_LONGEST_TEXT} characters")
    tree: ast.expr = parse(text.strip() if isinstance(text, str) else text)
    return tree


def to_index(value: Any) -> Index:
    """The index for an integer, a SymPy expression or a text."""
    if isinstance(value, sympy.Expr):
        try:
            return _bounded(from_sympy(value))
        except ValueError as error:
            raise Fault(str(error)) from None
    if isinstance(value, Integral):
        return _bounded(as_index(int(value)))
    if isinstance(value, str):
        return index_of_tree(parse_short(value))
    raise Fault(f"expected an integer, a symbol or text, not {value!r}")


def index_of_tree(tree: ast.expr) -> Index:
    """The index for a parsed expression."""
    try:
        return _index(tree)
    except RecursionError:
        raise Fault("an index is nested too deeply") from None


def _index(tree: ast.expr) -> Index:
    match tree:
        case ast.Constant(value=int(value)) if not isinstance(value, bool):
            return _bounded(as_index(value))
        case ast.Name():
            return symbol(tree.id)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd()):
            return _index(tree.operand) * (-1 if isinstance(tree.op, ast.USub) else 1)
        case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=int(power))) if power <= HIGHEST_POWER:
            return reduce(lambda left, right: _bounded(left * right), [_index(tree.left)] * power, product([]))
        case ast.BinOp() if type(tree.op) in _OPERATORS:
            left, right = _index(tree.left), _index(tree.right)
            if right is ZERO and isinstance(tree.op, (ast.FloorDiv, ast.Mod)):
                raise Fault(f"`{ast.unparse(tree)}` divides by zero")
            return _bounded(_OPERATORS[type(tree.op)](left, right))
        case ast.Call(func=ast.Name(id=name), args=[_, _, *_], keywords=[]) if name in _EXTREMES:
            return _bounded(reduce(_EXTREMES[name], map(_index, tree.args)))
    raise Fault(f"`{ast.unparse(tree)}` is not made of integers, symbols, +, -, *, //, %, min and max")


def _bounded(index: Index) -> Index:
    """The index, unless it is so large that working with it could overflow or take very long."""
    numbers = [index.offset, *(coefficient for _, coefficient in index.terms)]
    if max(map(abs, numbers)) >= 2**62 or len(str(index)) > _LONGEST_INDEX:
        raise Fault("an index is too large")
    return index


def subset_of_tree(tree: ast.expr) -> Subset:
    """The subset for a parsed subscript."""

    def item(part: ast.expr) -> Index | Slice:
        if not isinstance(part, ast.Slice):
            return index_of_tree(part)
        start, stop, step = (index_of_tree(each) if each else None for each in (part.lower, part.upper, part.step))
        return _slice(start, stop, step or ONE)

    return tuple(map(item, tree.elts if isinstance(tree, ast.Tuple) else [tree]))


def to_subset(text: str) -> Subset:
    """The subset for the text that stands between the brackets."""
    match parse_short(f"_[{text}]"):
        case ast.Subscript(value=ast.Name(), slice=key):
            return subset_of_tree(key)
    raise Fault(f"{text!r} is not a subset, such as 'i, 0:N'")


def to_range(value: Any) -> Slice:
    """The range for "start:stop:step", a `range`, or a tuple of what `range` takes."""
    if isinstance(value, str):
        match to_subset(value):
            case (Slice(stop=Index()) as found,):
                return found._replace(start=found.start or ZERO)
    parts = (value.start, value.stop, value.step) if isinstance(value, range) else value
    if not isinstance(parts, (tuple, list)) or len(parts) not in (2, 3):
        raise Fault(f"a range is 'start:stop', 'start:stop:step' or a tuple of these, not {value!r}")
    return _slice(*map(to_index, parts))


def _slice(start: Index | None, stop: Index | None, step: Index = ONE) -> Slice:
    if step is ZERO:
        raise Fault("a step is zero")
    return Slice(start, stop, step)


def trips(start: Index, stop: Index, step: Index) -> Index:
    """The length of a range, which is negative for some empty ones. A symbolic step counts as positive."""
    if step.is_constant and step.offset < 0:
        start, stop, step = stop, start, -step
    return (stop - start + step - 1) // step


def index_condition(tree: ast.expr) -> Expr | None:
    """The condition as an expression, or None unless it only compares indices."""
    match tree:
        case ast.UnaryOp(op=ast.Not()):
            inner = index_condition(tree.operand)
            return inner and negation(inner)
        case ast.BoolOp():
            parts = list(filter(None, map(index_condition, tree.values)))
            if len(parts) == len(tree.values):
                return all_of(*parts) if isinstance(tree.op, ast.And) else any_of(*parts)
        case ast.Compare() if all(type(each) in _RELATIONS for each in tree.ops):
            sides = list(filter(None, map(index_or_none, (tree.left, *tree.comparators))))
            if len(sides) > len(tree.ops):
                return all_of(*(compare(_RELATIONS[type(op)], *sides[k : k + 2]) for k, op in enumerate(tree.ops)))
    return None


def index_or_none(tree: ast.expr) -> Index | None:
    """The index for a parsed expression, or None if it is not one."""
    try:
        return index_of_tree(tree)
    except Fault:
        return None
