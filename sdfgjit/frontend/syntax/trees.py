"""Building and compiling syntax trees. A name that starts with a dot is ours, and cannot clash with the user's."""

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, TypeVar, cast

from sdfgjit.frontend.syntax.source import Definition
from sdfgjit.frontend.syntax.walking import children

Code = ast.expr | ast.stmt
N = TypeVar("N", bound=ast.AST)
# Marks a statement whose parts all have their places, so that each new tree around it need not visit them again.
_IS_LOCATED = "is_located"
# Keeps the variables of a simple statement, which is part of the continuation of every exit before it.
_MENTIONED = "mentioned"
_SIMPLE_STATEMENTS = ast.Assign, ast.AugAssign, ast.Expr
_FIRST_PLACE = {"lineno": 1, "col_offset": 0, "end_lineno": 1, "end_col_offset": 0}
# The function in which Python runs a statement of the user's. It and the one around it are no part of any name.
STATEMENT = ".statement"
_AROUND_STATEMENT = re.compile(r"\.<locals>\.[^.]+\.<locals>\.\.statement(?=\.)")
# The target of a loop of one trip, which is there to be jumped out of.
ONCE = ".once"
# Its fields depend on Python's version.
_EMPTY_DEFINITION = cast(ast.FunctionDef, ast.parse("def f(): pass").body[0])


class Given(ast.expr):
    """An expression whose value the tracer already has."""

    _fields = ()
    given: Any


def given(value: Any) -> Given:
    """An expression that has this value."""
    node = Given()
    node.given = value
    return node


def load(name: str) -> ast.Name:
    """The expression that reads a variable."""
    return ast.Name(name, ast.Load())


def store(name: str, value: ast.expr) -> ast.Assign:
    """The statement that assigns a variable."""
    return ast.Assign([ast.Name(name, ast.Store())], value)


def call(function: ast.expr, *arguments: ast.expr) -> ast.Call:
    """The expression that calls a function with positional arguments."""
    return ast.Call(function, list(arguments), [])


def tuple_of(*members: ast.expr) -> ast.Tuple:
    """The expression `(*members,)`."""
    return ast.Tuple(list(members), ast.Load())


def item(owner: ast.expr, position: int) -> ast.Subscript:
    """The expression `owner[position]`."""
    return ast.Subscript(owner, ast.Constant(position), ast.Load())


def once(body: Sequence[ast.stmt], orelse: Sequence[ast.stmt] = ()) -> ast.For:
    """A loop of one trip."""
    return ast.For(ast.Name(ONCE, ast.Store()), tuple_of(ast.Constant(0)), [*body] or [ast.Pass()], [*orelse])


def unbinding(name: str) -> list[ast.stmt]:
    """The statements that leave a variable without a value, whether or not it has one."""
    return [store(name, ast.Constant(None)), ast.Delete([ast.Name(name, ast.Del())])]


def declaration(name: str) -> ast.stmt:
    """An annotation that makes a variable local, even if nothing assigns it."""
    return ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1)


def with_jumps(statement: ast.stmt, replacement: Callable[[ast.stmt], list[ast.stmt]]) -> list[ast.stmt]:
    """A copy of the statement, with others for each `break`, `continue` and `return` that leaves it."""

    def block(body: list[ast.stmt], kinds: tuple[type, ...]) -> list[ast.stmt]:
        return [step for part in body for step in visit(part, kinds)]

    def visit(part: ast.stmt, kinds: tuple[type, ...]) -> list[ast.stmt]:
        if isinstance(part, kinds):
            return [located(step, part) for step in replacement(part)]
        if isinstance(part, (ast.For, ast.While)):
            return [changed(part, body=block(part.body, (ast.Return,)), orelse=block(part.orelse, kinds))]
        return [with_blocks(part, lambda body: block(body, kinds))]

    return list(map(rewritten, visit(statement, (ast.Break, ast.Continue, ast.Return))))


def with_blocks(node: N, rewrite: Callable[[list[ast.stmt]], list[ast.stmt]]) -> N:
    """A shallow copy of a statement with each of its blocks rewritten. A definition has none."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        return node
    own = vars(node)
    blocks = {name: rewrite(own[name]) for name in ("body", "orelse", "finalbody") if own.get(name)}
    clauses = {
        name: [with_blocks(each, rewrite) for each in own[name]] for name in ("handlers", "cases") if name in own
    }
    return changed(node, **blocks, **clauses)


def without_declarations(statement: N) -> N:
    """A copy of the statement with `pass` for each `global` and `nonlocal` of its own scope."""

    def replacement(node: ast.AST) -> ast.AST | None:
        if isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Lambda)):
            return rewritten(node)
        return located(ast.Pass(), node) if isinstance(node, (ast.Global, ast.Nonlocal)) else None

    return rewritten(statement, replacement)


def name_of(definition: Definition) -> str:
    """The `__name__` of the function that a definition makes."""
    return definition.name if isinstance(definition, ast.FunctionDef) else "<lambda>"


def positional_names(definition: Definition) -> list[str]:
    """The names of the parameters that can be given by position."""
    return [parameter.arg for parameter in definition.args.posonlyargs + definition.args.args]


def contains(parts: Iterable[ast.AST], *kinds: type) -> bool:
    """Whether any of the nodes is of one of these kinds."""
    return any(isinstance(part, kinds) for part in parts)


def variables(parts: Iterable[ast.AST], *contexts: type) -> frozenset[str]:
    """The variables among the nodes that are used in one of these contexts, such as `ast.Store`."""
    return frozenset(part.id for part in parts if isinstance(part, ast.Name) and isinstance(part.ctx, contexts))


def located(node: N, like: ast.AST) -> N:
    """The node, with the place of `like` for it and for each part that has none."""
    _fill_places(ast.copy_location(node, like), _FIRST_PLACE)
    return node


def _fill_places(node: ast.AST, outer: dict[str, Any]) -> None:
    """Give each part of a tree that has no place that of the part around it."""
    own, place = node.__dict__, outer
    if "lineno" in own:
        place = {name: outer[name] if own.get(name) is None else own[name] for name in _FIRST_PLACE}
    if node._attributes:
        own.update(place)
    if type(node) is not ast.Name:
        for child in children(node):
            if _IS_LOCATED not in child.__dict__:
                _fill_places(child, place)
        if isinstance(node, ast.stmt):
            own[_IS_LOCATED] = True


def changed(node: N, **fields: Any) -> N:
    """A shallow copy of the node, with other values for these fields."""
    copy = ast.AST.__new__(type(node))
    copy.__dict__ = vars(node) | fields
    if isinstance(copy, ast.stmt):
        vars(copy).pop(_IS_LOCATED, None)
        vars(copy).pop(_MENTIONED, None)
    return copy


def rewritten(node: N, replacement: Callable[[ast.AST], ast.AST | None] = lambda _: None) -> N:
    """A copy of the tree, in which the nodes that have a replacement are replaced."""

    def visit(part: Any) -> Any:
        if isinstance(part, list):
            return [visit(member) for member in part]
        if not isinstance(part, ast.AST) or isinstance(part, ast.expr_context):
            return part
        if replaced := replacement(part):
            return replaced
        copy = changed(part)
        for name in part._fields:
            if isinstance(field := getattr(part, name, None), (ast.AST, list)):
                setattr(copy, name, visit(field))
        return copy

    result: N = visit(node)
    return result


def parameters(names: Iterable[str]) -> ast.arguments:
    """A list of plain parameters."""
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def without_defaults(listed: ast.arguments) -> ast.arguments:
    return changed(listed, defaults=[], kw_defaults=[None] * len(listed.kwonlyargs))


def function_definition(name: str, names: Iterable[str], body: Sequence[ast.stmt], like: ast.AST) -> ast.FunctionDef:
    """A `def` with plain parameters, at the place of `like`."""
    return located(changed(_EMPTY_DEFINITION, name=name, args=parameters(names), body=list(body)), like)


def mentioned(tree: ast.AST) -> set[str]:
    """The variables that the tree may read, write or declare nonlocal."""
    found: set[str] = set()
    parts = [tree]
    for node in parts:
        if isinstance(node, ast.Name):
            found.add(node.id)
        elif isinstance(node, ast.Nonlocal):
            found.update(node.names)
        elif isinstance(node, _SIMPLE_STATEMENTS) and node is not tree:
            if _MENTIONED not in vars(node):
                vars(node)[_MENTIONED] = mentioned(node)
            found |= vars(node)[_MENTIONED]
        else:
            parts += children(node)
    return found


def compiled(definition: Definition, file: str, enclosing: Iterable[str], qualname: str | None = None) -> CodeType:
    """The code of a function around which the names in `enclosing` are variables."""
    inner = changed(definition, args=without_defaults(definition.args))
    if isinstance(inner, ast.FunctionDef):
        # Under its own name, a recursive function would find a variable that is not among `enclosing`.
        statement: ast.stmt = changed(inner, name=".function", decorator_list=[])
    else:
        statement = ast.Expr(inner)
    if _IS_LOCATED in vars(definition) and isinstance(statement, ast.FunctionDef):
        vars(statement)[_IS_LOCATED] = True
    module = ast.Module([function_definition(".scope", sorted(enclosing), [statement], definition)], [])
    with warnings.catch_warnings(action="ignore"):
        code = compile(module, file, "exec", dont_inherit=True)
    for _ in range(2):
        code = next(constant for constant in reversed(code.co_consts) if isinstance(constant, CodeType))
    name = name_of(definition)
    return _requalified(code, code.co_qualname, qualname or name).replace(co_name=name)


def _requalified(code: CodeType, old: str, new: str) -> CodeType:
    """The code with another start for its qualified name, and for those of the functions in it."""
    qualname = _AROUND_STATEMENT.sub("", code.co_qualname.replace(old, new, 1))

    def adapted(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _requalified(constant, old, new)
        # The body of a class has its name as a constant.
        return qualname if type(constant) is str and constant == code.co_qualname else constant

    return code.replace(co_qualname=qualname, co_consts=tuple(map(adapted, code.co_consts)))


def instantiated(code: CodeType, scope: dict[str, Any], cells: Mapping[str, CellType]) -> FunctionType:
    """A function of this code, with these globals and closure cells."""
    return FunctionType(code, scope, None, None, tuple(cells[name] for name in code.co_freevars))
