"""The parser of a stencil's code, which admits only element-wise expressions."""

import ast
import textwrap
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

Offsets = tuple[int, ...]
RESERVED = ("np", "abs")
_CONSTANTS = ("pi", "e", "inf", "nan")
_FARTHEST = 2**20
# Python allows 200 levels of parentheses, and an expansion adds some.
_DEEPEST = 150
_TOO_LONG = "an expression of the stencil is too long; give names to its parts"
_TYPES = {np.dtype(code).name for code in "?bhilBHILefdFD"}


class Access(NamedTuple):
    """A read of a field at offsets from the point. A bare name has none."""

    name: str
    offsets: Offsets | None


class Formula(NamedTuple):
    """An expression as text, with a place for each access. `operations` is its rough cost."""

    parts: tuple[str | Access, ...]
    operations: int

    @property
    def accesses(self) -> list[Access]:
        return [part for part in self.parts if isinstance(part, Access)]

    def text(self, value: Callable[[Access], str]) -> str:
        """The expression, with the text that `value` gives for each access."""
        return "".join(part if isinstance(part, str) else value(part) for part in self.parts)


def parse(code: str) -> dict[str, Formula]:
    """The formula of each name, in the order of the code."""
    try:
        return _formulas(ast.parse(textwrap.dedent(code).strip()).body)
    except SyntaxError as error:
        raise ValueError(f"the stencil's code is not valid in line {error.lineno}: {error.msg}") from None
    except RecursionError:
        raise ValueError(_TOO_LONG) from None


def _formulas(statements: list[ast.stmt]) -> dict[str, Formula]:
    formulas, varying = dict[str, Formula](), set[str]()
    for statement in statements:
        match statement:
            case ast.Assign([ast.Name(name)], value) if name not in formulas:
                _spell_out_powers(statement, varying)
                formulas[name] = Formula(tuple(_parts(statement.value)), _all_work(statement.value))
                if max(accumulate((x == "(") - (x == ")") for x in formulas[name].text(lambda _: "x"))) > _DEEPEST:
                    raise ValueError(_TOO_LONG)
                if _varies(value, varying):
                    varying.add(name)
            case _:
                raise _invalid(statement, "each statement is `name = expression`, with a new name")
    return formulas


def _varies(tree: ast.expr, names: set[str]) -> bool:
    """Whether an expression differs from point to point. `names` are those that do."""
    return any(isinstance(x, ast.Subscript) or (isinstance(x, ast.Name) and x.id in names) for x in ast.walk(tree))


def _spell_out_powers(tree: ast.AST, varying: set[str]) -> None:
    """Replace `field ** number` by a call of `np.power`, in place.

    For a field and one exponent, NumPy takes 0.5 as a root. At a single point `np.power` does, and `**` does not.
    """

    def spelled(node: Any) -> Any:
        match node:
            case ast.BinOp(base, ast.Pow(), exponent) if _varies(base, varying) and not _varies(exponent, varying):
                if not (isinstance(exponent, ast.Constant) and isinstance(exponent.value, int)):
                    power = ast.Call(ast.Attribute(ast.Name("np"), "power"), [base, exponent], [])
                    return ast.copy_location(power, node)
        return node

    for node in reversed(list(ast.walk(tree))):
        for name, child in ast.iter_fields(node):
            setattr(node, name, list(map(spelled, child)) if isinstance(child, list) else spelled(child))


def _all_work(tree: ast.expr) -> int:
    """The cost of an expression, in additions. The sign of an offset is no operation."""
    offsets = {each for node in ast.walk(tree) if isinstance(node, ast.Subscript) for each in ast.walk(node.slice)}
    return sum(_work(node) for node in ast.walk(tree) if node not in offsets)


def _work(node: ast.AST) -> int:
    """The cost of one node, without its operands."""
    match node:
        case ast.Call(ast.Attribute(attr=name)) if name not in ("where", "minimum", "maximum", "abs", "absolute"):
            return 0 if name in _TYPES else 20
        case ast.BinOp(op=ast.Div() | ast.FloorDiv() | ast.Mod() | ast.Pow()):
            return 8
    return isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.IfExp))


def _parts(node: ast.expr) -> Iterator[str | Access]:
    """The text and the accesses of an expression. Raises `ValueError` for what is not element-wise."""
    match node:
        case ast.Constant(int() | float() | complex()):
            yield ast.unparse(node)
        case ast.Attribute(ast.Name("np"), name) if name in _CONSTANTS:
            yield f"np.{name}"
        case ast.Name(name):
            yield Access(name, None)
        case ast.Subscript(ast.Name(name), index):
            yield Access(name, _offsets(node, index))
        case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert() as sign, operand):
            yield from _filled(ast.UnaryOp(sign, _HOLE), operand)
        case ast.BinOp(ast.BinOp(op=ast.Add() | ast.Sub()) as left, ast.Add() | ast.Sub() as sign, right):
            # One pair of parentheses for a whole sum, since Python limits their depth.
            yield from (*list(_parts(left))[:-1], " + " if isinstance(sign, ast.Add) else " - ", *_parts(right), ")")
        case ast.BinOp(left, sign, right) if not isinstance(sign, ast.MatMult):
            yield from _filled(ast.BinOp(_HOLE, sign, _HOLE), left, right)
        case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq() | ast.NotEq() as sign], [right]):
            yield from _filled(ast.Compare(_HOLE, [sign], [_HOLE]), left, right)
        case ast.IfExp(condition, chosen, otherwise) | ast.Call(
            ast.Attribute(ast.Name("np"), "where"), [condition, chosen, otherwise], []
        ):
            yield from _filled(_WHERE, condition, chosen, otherwise)
        case ast.Call(function, arguments, []) if _arity(function) == len(arguments):
            yield from _filled(ast.Call(function, [_HOLE] * len(arguments), []), *arguments)
        case ast.BoolOp() | ast.Compare() | ast.UnaryOp():
            raise _invalid(node, "combine single comparisons with `&`, `|` and `~`")
        case _:
            raise _invalid(node, "it has only numbers, operators, conditionals, `abs`, and np's ufuncs and types")


_HOLE = ast.Name("$")
_WHERE = ast.Name("np.where($, $, $)[()]")


def _filled(template: ast.expr, *operands: ast.expr) -> Iterator[str | Access]:
    """The parts of a template, in parentheses, with an operand in each hole."""
    first, *others = f"({ast.unparse(template)})".split("$")
    yield first
    for operand, text in zip(operands, others, strict=True):
        yield from (*_parts(operand), text)


def _arity(function: ast.expr) -> int | None:
    """The number of arguments of a function that a stencil may call, or None for any other."""
    match function:
        case ast.Name("abs"):
            return 1
        case ast.Attribute(ast.Name("np"), name):
            if isinstance(ufunc := vars(np).get(name), np.ufunc) and ufunc.nout == 1 and not ufunc.signature:
                return ufunc.nin
            return 1 if name in _TYPES else None
    return None


def _offsets(access: ast.expr, index: ast.expr) -> Offsets:
    try:
        offsets = tuple(map(ast.literal_eval, index.elts if isinstance(index, ast.Tuple) else [index]))
    except (TypeError, ValueError):
        offsets = ()
    if not offsets or not all(type(each) is int and abs(each) <= _FARTHEST for each in offsets):
        raise _invalid(access, "offsets are integer literals, of at most 2**20")
    return offsets


def _invalid(node: ast.stmt | ast.expr, rule: str) -> ValueError:
    return ValueError(f"a stencil cannot have `{ast.unparse(node)}` (line {node.lineno}): {rule}")
