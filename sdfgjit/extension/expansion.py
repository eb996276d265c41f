"""Replacing each `Extension` by an expansion of its library node: traced NumPy code, a built graph, or device code."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import count
from string import Formatter
from typing import Any, TypeVar

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.errors import ExtensionError, Fault
from sdfgjit.extension.context import context
from sdfgjit.extension.shared_nodes import SharedNode
from sdfgjit.frontend.boundary.guards import Guard
from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.snippets import Setting, array_at, trace_snippet
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import map_nest, rewrite_nodes
from sdfgjit.ir.data import Array, Data, Scalar
from sdfgjit.ir.devices import NativeCode, NativeTasklet
from sdfgjit.ir.expr import Read, at_most
from sdfgjit.ir.index import Index
from sdfgjit.ir.index import symbol as index_symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Node
from sdfgjit.ir.printer import format_expr
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.definition import Extension, Operand, choose_expansion
from sdfgjit.passes.primitives.inlining import inline
from sdfgjit.passes.primitives.rewriter import Rewriter
from sdfgjit.passes.primitives.scopes import copy_into
from sdfgjit.passes.primitives.simplification import simplified
from sdfgjit.targets.interface import CPU
from sdfgjit.targets.registry import backend_for

S = TypeVar("S", bound=SDFG)

# Extents and positions are taken to be this small, so that sums of them need no check for overflow.
LARGEST_SYMBOL = 2**40
_DEEPEST_EXPANSION = 32


def expand_all(sdfg: S) -> S:
    """The SDFG without any `Extension`, also in its functions and in what the expansions themselves call."""
    for _ in range(_DEEPEST_EXPANSION):
        if not nodes.State(sdfg.body).contains(Extension):
            functions = {name: expand_all(each) for name, each in sdfg.functions.items()}
            return replace(sdfg, functions=functions) if functions else sdfg
        expander = Expander(sdfg)
        body = rewrite_nodes(sdfg.body, expander.expanded)
        sdfg = replace(sdfg, body=body, streams=expander.streams, functions=expander.functions)
    raise ExtensionError("library nodes go on expanding into each other")


class Expander:
    """Expands the library calls of one SDFG, for the target of the present `context`.

    `streams` and `functions` have the SDFG's own, and those that the expansions add.
    """

    def __init__(self, sdfg: SDFG) -> None:
        self._sdfg, (self._target, self._guards) = sdfg, context()
        self._backend = backend_for(self._target)
        self._backend.register_expansions()
        self._classes = Aliases(sdfg).classes()
        self.streams, self.functions = dict(sdfg.streams), dict(sdfg.functions)

    def expanded(self, node: Node, error: type[Exception] = ExtensionError) -> Body:
        """The nodes that take the place of one. Raises `error` if its expansion cannot be compiled."""
        if not isinstance(node, Extension):
            return (node,)
        if isinstance(node.definition, SharedNode) and self._target == CPU:
            rewriter = Rewriter(self._sdfg.names, self._sdfg.data, node.line)
            body, function = node.definition.as_call(node.operands, rewriter)
            self.functions.setdefault(function.name, function)
            return body
        try:
            expansion = choose_expansion(node.definition, self._target)
            return (self._built if expansion.builds else self._traced)(node, expansion.function)
        except Fault as fault:
            place = f"{node.line}: " if node.line else ""
            raise error(f"{place}{node.definition}: {fault}") from None

    def _traced(self, node: Extension, function: Callable[..., Any]) -> Body:
        """The body of an expansion that is NumPy code."""
        bounds = dict.fromkeys(node.symbols, (-LARGEST_SYMBOL, LARGEST_SYMBOL))
        bounds |= {n.name: (0, LARGEST_SYMBOL) for memlet in node.operands for n in memlet.shape if n.name}
        facts = [at_most(0, extent) for memlet in node.operands for extent in memlet.shape]
        setting = Setting(self._sdfg.names, bounds, facts, node.line)
        return call_with_operands(function, node, self._sdfg.data, setting, self._classes, self._guards)

    def _built(self, node: Extension, function: Callable[..., Any]) -> Body:
        """The body of an expansion that `builds` an SDFG or native code."""
        from sdfgjit.ir.symbolic import symbol

        data, names, definition = self._sdfg.data, self._sdfg.names, node.definition
        symbolic = dict.fromkeys(n for memlet in node.operands for n in memlet.shape if not n.is_constant)
        unused = (f"n{k}" for k in count() if f"n{k}" not in (*definition.inputs, *definition.outputs))
        extents: dict[Index, Any] = {extent: symbol(next(unused)) for extent in symbolic}
        shapes = (tuple(extents.get(n, n.offset) for n in memlet.shape) for memlet in node.operands)
        dtypes = (data[memlet.container].dtype for memlet in node.operands)
        try:
            inner = function(definition, *map(Operand, shapes, dtypes))
        except Exception as error:
            raise ExtensionError(f"the expansion of {definition} has raised {type(error).__name__}: {error}") from error
        if isinstance(inner, NativeCode) and not self._backend.takes_native_code:
            raise Fault("its expansion returns native code, which is only for a device that can compile it")
        if not isinstance(inner, (SDFG, NativeCode)):
            raise Fault(f"its expansion returns {type(inner).__name__}, not an SDFG")
        for name, view in node.named_operands.items():
            declared = inner.arguments.get(name) if isinstance(inner, SDFG) else None
            if declared and declared.dtype != data[view.container].dtype:
                raise Fault(f"its expansion has another dtype for `{name}` than {data[view.container].dtype}")
        copies, views, stores = self._without_overlap(node)
        if isinstance(inner, NativeCode):
            return (*copies, *self._native(inner, views, node), *stores)
        result = inline(inner, views, names, node.line)
        self.streams |= result.streams
        return rewrite_nodes((*copies, *result.body, *stores), lambda each: (replace(each, line=node.line),))

    def _without_overlap(self, node: Extension) -> tuple[list[Node], dict[str, Memlet], list[Node]]:
        """Operands that share no memory with an output, as a graph expects of its arguments.

        Returns the nodes that make the copies, the operands by name, and the nodes that store copied outputs back.
        """
        names, views, first_output = self._sdfg.names, node.named_operands, len(node.definition.inputs)
        memory = [self._classes.get(memlet.container, memlet.container) for memlet in node.operands]
        copies: list[Node] = []
        stores: list[Node] = []
        for position, (name, view) in enumerate(views.items()):
            is_output = position >= first_output
            if memory[position] not in (memory[first_output:position] if is_output else memory[first_output:]):
                continue
            data = Array.dense(self._sdfg.data[view.container].dtype, view.shape)
            copy = nodes.Alloc(names.fresh(name), data, line=node.line)
            copies += [copy, copy_into(copy, view, names)]
            views[name] = Memlet.whole(copy.container, view.shape)
            if is_output:
                at = [index_symbol(names.fresh("i")) for _ in view.shape]
                store = nodes.Tasklet(view.at(at), Read(data.dtype, views[name].at(at)), line=node.line)
                stores.append(map_nest(at, view.shape, store))
        return copies, views, stores

    def _native(self, code: NativeCode, views: Mapping[str, Memlet], node: Extension) -> Body:
        """The nodes around a device's code.

        Each thread has a scalar of its own, so the code gets an array in its place.
        """
        before, operands, after = list[Node](), list[Memlet](), list[Node]()
        for name, view in views.items():
            if isinstance(data := self._sdfg.data[view.container], Scalar):
                array = nodes.Alloc(self._sdfg.names.fresh(name), Array.dense(data.dtype, ()), line=node.line)
                scalar, view = view.first(), Memlet(array.container, (), view.shape)
                before += [array, nodes.Tasklet(view.first(), Read(data.dtype, scalar), line=node.line)]
                if name in node.definition.outputs:
                    after.append(nodes.Tasklet(scalar, Read(data.dtype, view.first()), line=node.line))
            operands.append(view)
        native = NativeTasklet(code, tuple(views), tuple(operands), len(node.definition.inputs), line=node.line)
        return (*before, native, *after)


def call_with_operands(
    function: Callable[..., Any],
    node: Extension,
    data: Mapping[str, Data],
    setting: Setting,
    classes: Mapping[str, str],
    guards: list[Guard],
) -> Body:
    """The traced body of `function(definition, *operands)`. `classes` says which containers may share memory."""
    containers = {memlet.container for memlet in node.operands}

    def arguments(inputs: Inputs) -> Iterable[Value]:
        for name in containers & classes.keys():
            inputs.b.aliases.link(name, (other for other in containers if classes.get(other) == classes[name]))
        yield inputs.constant(node.definition)
        for position, memlet in enumerate(node.operands):
            is_output = position >= len(node.definition.inputs)
            if isinstance(descriptor := data[memlet.container], Scalar) and not is_output:
                copy = inputs.b.allocate(descriptor.dtype, ())  # A scalar has no address, which a reshape needs.
                inputs.b.emit(nodes.Tasklet(copy.stored[0], Read(descriptor.dtype, memlet)))
                yield copy
            else:
                yield array_at(memlet, descriptor, is_output)

    return traced_body(function, arguments, setting, guards)


def traced_body(
    function: Callable[..., Any],
    arguments: Callable[[Inputs], Iterable[Value]],
    setting: Setting,
    guards: list[Guard],
) -> Body:
    """The simplified body of a snippet, whose guards are added to `guards`.

    Raises `Fault` if it is certain to raise.
    """
    traced = trace_snippet(function, arguments, setting)
    guards += traced.guards
    body = rewrite_nodes(traced.sdfg.body, simplified)
    for node in body:
        if isinstance(node, nodes.Raise):
            raise Fault(f"it raises {node.failure.exception.__name__}: {_message(node.failure)}")
    return body


def _message(failure: nodes.Failure) -> str:
    """A failure's message, with the text of each expression in its place."""
    texts = iter(map(format_expr, failure.values))
    pieces = Formatter().parse(failure.message)
    return "".join(text if field is None else text + next(texts, "") for text, field, _, _ in pieces)
