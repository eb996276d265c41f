"""Asks Numba for the type of every expression in a function.

Numba's positions in the source are only lines. So it is given a copy of the function in which each expression is
assigned to a variable of its own, a probe, and the types of those variables are read off.
"""

import ast
import dis
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from numba import types
from numba.core import bytecode, compiler, interpreter, typed_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from sdfgjit.frontend.numba.forms import REJECTIONS, Type, Untranslatable
from sdfgjit.frontend.numba.frozen import Scope
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.source import Definition

_PROBE = "_sdfgjit_probe"
_PLAIN_STATEMENTS = (ast.Return, ast.Expr, ast.Pass, ast.Break, ast.Continue)
_COMPOUND_EXPRESSIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Tuple, ast.List, ast.Subscript)
_CONSTANT_INSTRUCTIONS = {"RESUME", "LOAD_CONST", "LOAD_SMALL_INT", "RETURN_VALUE", "RETURN_CONST"}


@dataclass(frozen=True)
class Typing:
    """The type of each expression in a function, and of its result. Code that Numba has pruned has none.

    A parameter or an assigned name has the type that its variable then has, and an augmented assignment has the type of
    its target beforehand.
    """

    types: Mapping[ast.AST, Type]
    result: Type


@contextmanager
def asking_numba(options: Mapping[str, Any]) -> Iterator[Any]:
    """Hold Numba's lock, with the flags for these options in force, and yield them.

    Its overloads are cached by flags.
    """
    flags = compiler.Flags()
    with global_compiler_lock, warnings.catch_warnings(action="ignore"):
        cpu_target.options.parse_as_flags(flags, dict(options))
        with ConfigStack().enter(flags.copy()):
            yield flags


def normalized(definition: Definition) -> ast.FunctionDef:
    """The function with constants folded as Python folds them before Numba sees them, and no chain of comparisons."""

    def replacement(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.arg():
                return trees.changed(node, annotation=None)
            case ast.BinOp() | ast.UnaryOp() if _is_folded(node):
                return ast.copy_location(ast.Constant(eval(compile(ast.Expression(node), "", "eval"))), node)
            case ast.Compare(comparators=[*middle, _]) if middle:
                if any(isinstance(part, ast.Call) for each in middle for part in ast.walk(each)):
                    raise Untranslatable("a call in a chain of comparisons")
                links = zip([node.left, *middle], node.ops, node.comparators, strict=True)
                chain = ast.BoolOp(ast.And(), [ast.Compare(left, [op], [right]) for left, op, right in links])
                return trees.rewritten(trees.located(chain, node), replacement)
        return None

    body = definition.body if isinstance(definition, ast.FunctionDef) else [ast.Return(definition.body)]
    function = trees.function_definition(getattr(definition, "name", "<lambda>"), (), body, definition)
    return trees.rewritten(trees.changed(function, args=trees.without_defaults(definition.args)), replacement)


def _is_folded(node: ast.expr) -> bool:
    """Whether Python compiles the expression to a constant."""
    if not all(isinstance(part, (ast.Constant, ast.BinOp, ast.UnaryOp)) for part in _expressions(node)):
        return False
    code = compile(ast.Expression(node), "", "eval")
    return all(each.opname in _CONSTANT_INSTRUCTIONS for each in dis.get_instructions(code))


def _expressions(node: ast.AST) -> Iterator[ast.expr]:
    return (part for part in ast.walk(node) if isinstance(part, ast.expr))


def infer(
    definition: ast.FunctionDef,
    scope: Scope,
    arguments: Sequence[Type],
    result: Type | None,
    declared: Mapping[str, Type],
    flags: Any,
) -> Typing:
    """The types that Numba infers for these arguments. No machine code is made.

    `result` is the type that a signature gives, and `declared` are Numba's `locals`.
    """
    probes = _Probes()
    code = trees.compiled(probes.function(definition), "<probes>", ())
    function = trees.instantiated(code.replace(co_name="probed", co_qualname="probed"), scope, {})
    contexts = cpu_target.typing_context, cpu_target.target_context
    try:
        identity = bytecode.FunctionIdentity.from_function(function)
        graph = _Interpreter(identity).interpret(bytecode.ByteCode(identity))
        state = _TypesOnly(*contexts, None, tuple(arguments), result, flags, dict(declared)).compile_ir(graph)
    except REJECTIONS as error:
        raise Untranslatable(f"Numba found no types: {error}") from None
    # Python copies the test of a `while` loop, so one probe can have several versions.
    versions = defaultdict(list)
    for name, kind in state.typemap.items():
        versions[name.partition(".")[0]].append(kind)
    found = {node: contexts[0].unify_types(*versions[name]) for name, node in probes.nodes.items() if name in versions}
    if None in found.values():
        raise Untranslatable("an expression with several types")
    return Typing(found, types.unliteral(state.return_type))


class _Interpreter(interpreter.Interpreter):  # type: ignore[misc]
    """Numba's translator from bytecode to its IR, changed to keep every probe."""

    def _remove_unused_temporaries(self) -> None:
        """Keep them all. Numba would drop the value of a `:=` that an expression around it still needs."""


class _TypesOnly(compiler.CompilerBase):  # type: ignore[misc]
    """Numba's pipeline up to type inference. Compiling gives the compiler's state."""

    def _compile_core(self) -> Any:
        passes = compiler.DefaultPassBuilder.define_untyped_pipeline(self.state)
        passes.add_pass(typed_passes.NopythonTypeInference)
        passes.finalize()
        passes.run(self.state)
        return self.state


class _Probes:
    """A maker of copies of a function with probes put in. `nodes` has what each probe stands for."""

    def __init__(self) -> None:
        self.nodes: dict[str, ast.AST] = {}

    def function(self, node: ast.FunctionDef) -> ast.FunctionDef:
        if node.args.vararg or node.args.kwarg or node.args.kwonlyargs:
            raise Untranslatable("variadic or keyword-only parameters")
        parameters = node.args.posonlyargs + node.args.args
        entry = [ast.Expr(self._probe(each, trees.load(each.arg))) for each in parameters]
        return trees.located(trees.changed(node, body=[*entry, *self._block(node.body)]), node)

    def _probe(self, original: ast.AST, value: ast.expr) -> ast.expr:
        """`value`, assigned to a new probe that stands for the node `original`."""
        name = f"{_PROBE}{len(self.nodes)}"
        self.nodes[name] = original
        return ast.NamedExpr(ast.Name(name, ast.Store()), value)

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        return [probed for statement in block for probed in self._statement(statement)]

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.Assign():
                value, targets = self._value(node.value), list(map(self._parts, node.targets))
                return [trees.changed(node, value=value, targets=targets), *self._bound(*node.targets)]
            case ast.AugAssign():
                before = ast.Expr(self._probe(node, trees.changed(self._parts(node.target), ctx=ast.Load())))
                return [before, trees.changed(node, value=self._value(node.value)), *self._bound(node.target)]
            case ast.For():
                body = [*self._bound(node.target), *self._block(node.body)]
                return [trees.changed(node, iter=self._value(node.iter), body=body, orelse=self._block(node.orelse))]
            case ast.If() | ast.While():
                blocks = {"body": self._block(node.body), "orelse": self._block(node.orelse)}
                return [trees.changed(node, test=self._test(node.test), **blocks)]
            case ast.Assert():
                return [trees.changed(node, test=self._test(node.test))]
            case ast.Raise():
                return [node]
        if not isinstance(node, _PLAIN_STATEMENTS):
            raise Untranslatable(f"a {type(node).__name__} statement")
        return [self._children(node)]

    def _bound(self, *targets: ast.expr) -> list[ast.stmt]:
        """A probe of each variable that the targets assign, to go after the assignment."""
        names = [part for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
        return [ast.Expr(self._probe(name, trees.load(name.id))) for name in names if isinstance(name.ctx, ast.Store)]

    def _test(self, node: ast.expr) -> ast.expr:
        """A condition with probes. The operands of `and` and `or` need no common type here."""
        match node:
            case ast.BoolOp():
                return trees.changed(node, values=list(map(self._test, node.values)))
            case ast.UnaryOp(op=ast.Not()):
                return trees.changed(node, operand=self._test(node.operand))
        return self._value(node)

    def _value(self, node: ast.expr) -> ast.expr:
        """An expression with probes in its parts, and one of its own if it loads a value."""
        is_probed = not isinstance(node, (ast.Constant, ast.Slice))
        is_probed &= isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return self._probe(node, self._parts(node)) if is_probed else self._parts(node)

    def _parts(self, node: ast.expr) -> ast.expr:
        """An expression with probes in its parts only."""
        match node:
            case ast.Constant() | ast.Name():
                return node
            case ast.Compare(left=ast.Name(), ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=None)]):
                return node  # Numba prunes a branch on this only if it sees the parameter itself.
            case ast.UnaryOp(op=ast.Not()):
                return self._test(node)
            case ast.IfExp():
                arms = {"body": self._value(node.body), "orelse": self._value(node.orelse)}
                return trees.changed(node, test=self._test(node.test), **arms)
            case ast.Call() if all(each.arg for each in node.keywords):
                function = self._parts(node.func) if isinstance(node.func, ast.Attribute) else node.func
                named = list(map(self._children, node.keywords))
                return trees.changed(node, func=function, args=list(map(self._value, node.args)), keywords=named)
        if not isinstance(node, (*_COMPOUND_EXPRESSIONS, ast.Attribute, ast.Slice)):
            raise Untranslatable(f"a {type(node).__name__} expression")
        return self._children(node)

    def _children(self, node: trees.N) -> trees.N:
        def probed(field: Any) -> Any:
            if isinstance(field, list):
                return list(map(probed, field))
            return self._value(field) if isinstance(field, ast.expr) else field

        return trees.changed(node, **{name: probed(field) for name, field in ast.iter_fields(node)})
