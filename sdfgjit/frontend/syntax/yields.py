"""Spells out a loop over a generator as the generator's own code, with the loop's body in place of each `yield`.

The result is plain Python, so compiled code can be left anywhere in it. A variable tells why it has been left early.
"""

import ast
from collections.abc import Callable, Mapping
from functools import lru_cache

from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import analyze, callee_name, own_nodes, run_later
from sdfgjit.frontend.syntax.source import Definition
from sdfgjit.frontend.syntax.walking import walk

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_RUNNING, _RETURNED, _BROKEN = range(3)
_MOST_YIELDS = 12
# Closing a generator runs its handlers, and the others would not survive the renaming of its variables.
_UNSUPPORTED = ast.Try, ast.TryStar, ast.With, ast.Global, ast.Nonlocal, ast.alias, ast.ClassDef, ast.pattern
# These use up their one argument, and are lowered for a comprehension.
_CONSUMERS = {"all", "any", "list", "max", "min", "set", "sorted", "sum", "tuple"}
_YIELDS = ast.Yield, ast.YieldFrom
# A generator turns a `StopIteration` into a `RuntimeError`, and has a frame of its own to look at.
_TELLING_NAMES = {"next", "StopIteration", "locals", "vars", "eval", "exec", "dir"}


@lru_cache(maxsize=256)
def can_be_spelled_out(generator: ast.FunctionDef) -> bool:
    """Whether the generator only yields, and needs no frame of its own."""
    parts, listed = walk(*generator.body), generator.args
    statements = [part for part in parts if isinstance(part, ast.Expr) and isinstance(part.value, _YIELDS)]
    if len(statements) != sum(isinstance(part, _YIELDS) for part in parts) or len(statements) > _MOST_YIELDS:
        return False
    if listed.vararg or listed.kwarg or trees.contains(parts, *_UNSUPPORTED) or run_later(*generator.body):
        return False
    return not trees.mentioned(ast.Module(generator.body, [])) & {generator.name, *_TELLING_NAMES}


def outside_names(generator: ast.FunctionDef) -> set[str]:
    """The names that the generator may look up outside itself."""
    return trees.mentioned(ast.Module(generator.body, [])) - analyze(generator).local


def spelled_out(
    loop: ast.For, generator: ast.FunctionDef, arguments: Mapping[str, ast.expr], new_name: Callable[[str], str]
) -> list[ast.stmt]:
    """The statements for the loop. `arguments` has each parameter's, in the order of their evaluation."""
    names = {name: new_name(name) for name in sorted(analyze(generator).local)}
    state = new_name("state")
    jumps: set[type] = set()
    for statement in loop.body:
        trees.with_jumps(statement, lambda jump: jumps.add(type(jump)) or [])  # type: ignore[func-returns-value]
    ends_early = ast.Break in jumps or trees.contains(own_nodes(*generator.body), ast.Return)

    def ending(reason: int) -> list[ast.stmt]:
        return [trees.store(state, ast.Constant(reason)), ast.Break()]

    def passing_on() -> list[ast.stmt]:
        return [ast.If(trees.load(state), [ast.Break()], [])]

    def trip(value: ast.expr, place: ast.stmt) -> list[ast.stmt]:
        def jumped(jump: ast.stmt) -> list[ast.stmt]:
            return ending(_BROKEN) if isinstance(jump, ast.Break) else [jump]

        body = [new for old in loop.body for new in trees.with_jumps(old, jumped)]
        steps: list[ast.stmt] = [ast.Assign([trees.rewritten(loop.target)], value)]
        steps += [trees.once(body)] if jumps - {ast.Return} else body
        return [trees.located(step, place) for step in (*steps, *(passing_on() if ast.Break in jumps else ()))]

    def block(body: list[ast.stmt]) -> list[ast.stmt]:
        return [new for old in body for new in statement_for(old)]

    def statement_for(node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Expr(value=ast.Yield(value=value)):
                return trip(value or ast.Constant(None), node)
            case ast.Expr(value=ast.YieldFrom(value=source)):
                item = new_name("item")
                step = ast.copy_location(ast.Expr(ast.Yield(trees.load(item))), node.value)
                return statement_for(
                    ast.copy_location(ast.For(ast.Name(item, ast.Store()), source, [step], []), source)
                )
            case ast.Return(value=value):
                return [trees.located(x, node) for x in (*map(ast.Expr, filter(None, [value])), *ending(_RETURNED))]
            case ast.For() | ast.While() if ends_early:
                return [trees.with_blocks(node, block), *(trees.located(x, node) for x in passing_on())]
        return [trees.with_blocks(node, block)]

    def renamed(node: ast.AST) -> ast.AST | None:
        return trees.changed(node, id=names.get(node.id, node.id)) if isinstance(node, ast.Name) else None

    steps: list[ast.stmt] = [trees.store(names[name], trees.rewritten(value)) for name, value in arguments.items()]
    body = block([trees.rewritten(statement, renamed) for statement in generator.body])
    steps += [trees.store(state, ast.Constant(_RUNNING)), *([trees.once(body)] if ends_early else body)]
    steps += [step for name in names.values() for step in trees.unbinding(name)]
    if loop.orelse:
        is_exhausted = ast.Compare(trees.load(state), [ast.NotEq()], [ast.Constant(_BROKEN)])
        steps.append(ast.If(is_exhausted, list(map(trees.rewritten, loop.orelse)), []))
    return [trees.located(step, loop.iter) for step in steps]


@lru_cache(maxsize=256)
def with_inner_clauses(definition: Definition, generators: frozenset[str]) -> Definition:
    """A copy of the tree in which a call of a generator that is used up at once is a comprehension's second clause.

    There it is traced as a `for` statement, and so can be spelled out: `sum(f(a))` becomes
    `sum(x for _ in (0,) for x in f(a))`.
    """
    consumers = _CONSUMERS - analyze(definition).local

    def is_generator(node: ast.expr) -> bool:
        is_call = isinstance(node, ast.Call) and callee_name(node) in generators
        return is_call and not trees.contains(walk(node), ast.NamedExpr)

    def shifted(node: Comprehension) -> Comprehension:
        source, targets = node.generators[0].iter, [clause.target for clause in node.generators]
        # Only the first iterable sees the variables that the comprehension's own would hide.
        if not is_generator(source) or trees.mentioned(source) & trees.mentioned(trees.tuple_of(*targets)):
            return node
        single = ast.comprehension(ast.Name("clause.once", ast.Store()), trees.tuple_of(ast.Constant(0)), [], 0)
        for part in (single.target, single.iter):
            trees.located(part, source.func)  # type: ignore[attr-defined]
        return trees.changed(node, generators=[single, *node.generators])

    def replacement(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.ClassDef():
                return trees.rewritten(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() if (new := shifted(node)) is not node:
                return trees.rewritten(new, replacement)
            case ast.Call(func=ast.Name(id=name), args=[argument]) if name in consumers:
                if is_generator(argument):
                    clause = ast.comprehension(ast.Name("clause.item", ast.Store()), argument, [], 0)
                    argument = trees.located(ast.GeneratorExp(trees.load("clause.item"), [clause]), argument)
                if isinstance(argument, ast.GeneratorExp) and (lazy := shifted(argument)) is not argument:
                    return trees.rewritten(trees.changed(node, args=[lazy]), replacement)
        return None

    return trees.rewritten(definition, replacement)
