"""The syntax tree of a function, with what Python's compiler does implicitly spelled out."""

import __future__

import ast
from collections.abc import Iterable
from functools import lru_cache
from inspect import CO_GENERATOR
from itertools import pairwise
from types import CodeType, FunctionType
from weakref import finalize

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.syntax import source, trees, yields
from sdfgjit.frontend.syntax.liveness import suspends
from sdfgjit.frontend.syntax.source import Definition

# By identity, since equal code objects need not live equally long.
_generated: dict[int, Definition] = {}


def definition_of(function: FunctionType) -> Definition:
    """The syntax tree to trace for a function."""
    code = function.__code__
    if id(code) in _generated:
        return _generated[id(code)]
    quotes_annotations = bool(code.co_flags & __future__.annotations.compiler_flag)
    definition = spelled_out(source.definition_of(function), _class_name(code), quotes_annotations)
    generators = _generator_names(function)
    return yields.with_inner_clauses(definition, generators) if generators else definition


def _generator_names(function: FunctionType) -> frozenset[str]:
    """The names that the function uses, for which its module or its class has a generator that it can spell out."""
    scope, code = function.__globals__, function.__code__
    owner = scope.get(code.co_qualname.partition(".")[0])
    scopes = (scope, vars(owner)) if type(owner) is type else (scope,)
    return frozenset(name for name in code.co_names for each in scopes if plain_generator(each.get(name), function))


def plain_generator(function: object, caller: FunctionType) -> ast.FunctionDef | None:
    """The syntax tree of a generator function whose code means the same inside the caller, or else None."""
    if type(function) is not FunctionType or not function.__code__.co_flags & CO_GENERATOR or function.__closure__:
        return None
    if function.__globals__ is not caller.__globals__ or function.__code__.co_filename != caller.__code__.co_filename:
        return None
    try:
        definition = spelled_out(source.locate(function)[0], _class_name(function.__code__))
    except UnsupportedError:
        return None
    return definition if isinstance(definition, ast.FunctionDef) and yields.can_be_spelled_out(definition) else None


def traceable_code(
    definition: Definition, file: str, enclosing: Iterable[str], qualname: str | None = None
) -> CodeType:
    """The code of a generated definition, which has no source but can be traced all the same."""
    code = trees.compiled(definition, file, enclosing, qualname)
    if not suspends(definition):
        _generated[id(code)] = definition
        finalize(code, _generated.pop, id(code))
    return code


def _class_name(code: CodeType) -> str:
    """The innermost class around the code. In a qualified name, only a function is followed by `<locals>`."""
    parts = code.co_qualname.split(".")
    classes = [name for name, following in pairwise(parts) if "<" not in name and following != "<locals>"]
    return classes[-1].lstrip("_") if classes else ""


@lru_cache(maxsize=512)
def spelled_out(definition: Definition, class_name: str, quotes_annotations: bool = False) -> Definition:
    """A copy of the tree with private names mangled, and `super()` given its arguments."""
    first = trees.positional_names(definition)[:1]

    def private(name: str) -> str:
        return f"_{class_name}{name}" if class_name and name.startswith("__") and not name.endswith("__") else name

    def annotation(node: ast.expr | None) -> ast.expr | None:
        if node and quotes_annotations:
            return ast.copy_location(ast.Constant(ast.unparse(node)), node)
        return node and trees.rewritten(node, replacement)

    def replacement(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Name():
                return trees.changed(node, id=private(node.id))
            case ast.ClassDef():  # Python will run it, with its own annotations and private names.
                return trees.rewritten(node)
            case ast.arg():
                return trees.changed(node, arg=private(node.arg), annotation=annotation(node.annotation))
            case ast.FunctionDef(returns=ast.expr() as returns):
                bare = trees.rewritten(trees.changed(node, returns=None), replacement)
                return trees.changed(bare, returns=annotation(returns))
            case ast.Attribute():
                return trees.changed(node, value=trees.rewritten(node.value, replacement), attr=private(node.attr))
            case ast.AnnAssign(value=ast.expr() as value):
                return trees.rewritten(trees.located(ast.Assign([node.target], value), node), replacement)
            case ast.Starred(value=ast.GeneratorExp() as lazy) | ast.Assign([ast.Tuple()], ast.GeneratorExp() as lazy):
                # It is used up at once.
                listed = ast.copy_location(ast.ListComp(lazy.elt, lazy.generators), lazy)
                return trees.rewritten(trees.changed(node, value=listed), replacement)
            case ast.For(iter=ast.List(elts=members) as listed):
                # Nothing can reach the list, and a continuation can unroll a loop over a tuple.
                fixed = ast.copy_location(trees.tuple_of(*members), listed)
                return trees.rewritten(trees.changed(node, iter=fixed), replacement)
            case ast.Call(func=ast.Name(id="super"), args=[]) if class_name and first:
                return trees.located(trees.call(node.func, *map(trees.load, ["__class__", *first])), node)
        return None

    return trees.rewritten(definition, replacement)


def annotations_maker(definition: Definition) -> ast.FunctionDef | None:
    """A function that returns an empty one with the annotations of the definition, if that has any."""
    listed = definition.args
    parameters = [*listed.posonlyargs, *listed.args, listed.vararg, *listed.kwonlyargs, listed.kwarg]
    if isinstance(definition, ast.Lambda) or not (definition.returns or any(p and p.annotation for p in parameters)):
        return None
    bare = trees.without_defaults(listed)
    empty = trees.changed(definition, name=".annotated", args=bare, body=[ast.Pass()], decorator_list=[])
    return trees.function_definition(definition.name, (), [empty, ast.Return(trees.load(".annotated"))], definition)
