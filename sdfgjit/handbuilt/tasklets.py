"""Traces a tasklet's code. Its assignments to outputs become calls that store through their memlets."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from sdfgjit.errors import Fault
from sdfgjit.extension.expansion import traced_body
from sdfgjit.frontend.boundary.inputs import Inputs
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import Entry
from sdfgjit.frontend.core.scalars import to_dtype, to_index, truth
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.snippets import array_at
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import spelled_out
from sdfgjit.frontend.syntax.liveness import analyze, assigned, own_nodes
from sdfgjit.handbuilt.parsing import index_condition, index_or_none, parse
from sdfgjit.handbuilt.ports import Port, located
from sdfgjit.handbuilt.scopes import Scope
from sdfgjit.handbuilt.sources import as_definition, as_function, is_predefined
from sdfgjit.handbuilt.transfers import Sink, Wire, connect, load, write
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import BOOL, INT64, Expr, Read, cast, index_value
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body


def lower_tasklet(scope: Scope, code: str, inputs: Mapping[str, Port], outputs: Mapping[str, Sequence[Sink]]) -> Body:
    """The nodes for a tasklet's code, between these inputs and outputs."""
    definition = spelled_out(as_definition([], parse(code, "exec")), "")
    assert isinstance(definition.body, list)
    return _Tasklet(scope, definition.body, inputs, outputs).body()


def evaluate(scope: Scope, tree: ast.expr, dtype: DType) -> tuple[Expr, Body]:
    """The value of an expression outside a tasklet, which may read containers, and the nodes that compute it."""
    index = None if dtype == BOOL else index_or_none(tree)
    known = index_condition(tree) if dtype == BOOL else index and index_value(index)
    if known and all(map(scope.program.is_integer, known.symbols)):
        return cast(known.substitute(scope.meanings(known.symbols)), dtype), ()
    inner = replace(scope, guards=[])
    read = sorted(trees.mentioned(tree) & scope.program.containers.keys())
    inputs = {name: located(inner, name, None, False) for name in read}
    if any(port.is_stream for port in inputs.values()):
        raise Fault("an edge between states cannot read a stream; pop into a scalar first")
    result = Read(dtype, Memlet.element(scope.program.names.fresh("value")))

    def give(b: Builder, value: Value) -> None:
        if isinstance(value, ArrayValue) and dtype != BOOL:
            raise Fault("a symbol is assigned an array")
        if dtype == INT64:
            value = v.integer(to_index(b, value))
        b.emit(nodes.Tasklet(result.memlet, truth(b, value) if dtype == BOOL else to_dtype(b, value, dtype)))

    statement = ast.Expr(trees.call(trees.load(".give"), tree))
    body = _Tasklet(inner, [statement], inputs, {}).body({".give": Entry("give", give, takes_choices=True)})
    return result, (*inner.guards, *body)


class _Tasklet:
    """The code of one tasklet, which becomes a function of its inputs, symbols and helpers."""

    def __init__(
        self, scope: Scope, code: list[ast.stmt], inputs: Mapping[str, Port], outputs: Mapping[str, Sequence[Sink]]
    ) -> None:
        self._scope, self._code, self._inputs, self._outputs = scope, code, inputs, outputs
        parts = list(own_nodes(*code))
        if trees.contains(parts, ast.Return, ast.Yield, ast.YieldFrom, ast.Global):
            raise Fault("a tasklet assigns its outputs, and has no `return`, `yield` or `global`")
        self._assigned = assigned(*code)
        self._indexed = {getattr(part.value, "id", "") for part in parts if isinstance(part, ast.Subscript)}
        methods = (part for part in parts if isinstance(part, ast.Attribute) and part.attr in ("push", "pop"))
        ports = [*inputs.items(), *((name, sink) for name, sinks in outputs.items() for sink in sinks)]
        streams = {name for name, port in ports if isinstance(port, Port) and port.is_stream}
        self._queues = streams & {getattr(part.value, "id", "") for part in methods}

    def body(self, more: Mapping[str, Value] | None = None) -> Body:
        """The traced nodes. `more` are further helpers that the code calls."""
        helpers, in_place = dict(more or {}), {}
        for name in self._queues & self._inputs.keys():
            helpers[f".pop {name}"] = Entry("pop", partial(load, self._inputs[name]))
        for name, sinks in self._outputs.items():
            helpers[f".store {name}"] = Entry("store", partial(self._store, name), takes_choices=True)
            if name not in self._assigned and name not in self._queues:
                in_place[name] = self._array_output(name, sinks)
        final = [name for name in self._outputs if name in self._assigned and not self._is_dynamic(name)]
        code = self._rewritten(self._code, in_place)
        if len(final) > 1:
            helpers[".detached"] = Entry("detached", self._detached, takes_choices=True)
            code += (trees.store(name, trees.call(trees.load(".detached"), trees.load(name))) for name in final)
        code += (_storing(name, trees.load(name)) for name in final)
        read = {name: port for name, port in self._inputs.items() if name not in self._queues and name not in in_place}
        symbols = self._symbols(code, [*helpers, *read, *in_place])

        def arguments(inputs: Inputs) -> Iterable[Value]:
            b = inputs.b
            yield from helpers.values()
            yield from (load(self._shaped(name, port), b) for name, port in read.items())
            for port in in_place.values():
                b.draft.extend(port.checks)
                yield array_at(port.view, port.data)
            for held in symbols.values():
                yield v.Number(held.dtype.type, b.load(held)) if isinstance(held, Read) else v.integer(held)

        function = as_function([*helpers, *read, *in_place, *symbols], code or [ast.Pass()])
        body = traced_body(function, arguments, self._scope.setting, [])
        for node in walk(body):
            if isinstance(node, nodes.Check) and node.failure.exception is UnboundLocalError:
                for name in (name for name in final if repr(name) in node.failure.message):
                    raise Fault(f"it does not always assign `{name}`; give that memlet dynamic=True")
        return body

    def _symbols(self, code: list[ast.stmt], parameters: list[str]) -> dict[str, Index | Read]:
        """What each of the graph's symbols that the code uses stands for."""
        scope, found = self._scope, {}
        definition = as_definition(parameters, code)
        own = analyze(definition).local
        for name in sorted(self._assigned.intersection(scope.values) - {*self._inputs, *self._outputs}):
            raise Fault(f"it assigns the symbol `{name}`, which only an edge between states can")
        inner = _bound_names(definition) | {each.arg for each in ast.walk(definition) if isinstance(each, ast.arg)}
        for name in sorted(trees.mentioned(definition) - own):
            if scope.knows(name):
                is_index = name in scope.values or scope.program.is_integer(name)
                found[name] = scope.lookup(name) if is_index else scope.number(name)
            elif not is_predefined(name) and name not in inner:
                hint = "give it a connector" if name in scope.program.containers else "declare it with add_symbol"
                raise Fault(f"the name `{name}` is unknown: it is neither a connector nor a symbol; {hint}")
        return found

    def _is_dynamic(self, name: str) -> bool:
        """Whether the output is stored at every assignment, and not once at the end."""
        return any(isinstance(sink, Port) and sink.dynamic for sink in self._outputs[name])

    def _shaped(self, name: str, port: Port) -> Port:
        """The port as the code sees it. One element is a number, unless the code indexes it."""
        squeezed = port.squeezed()
        return port if squeezed.view.shape or name in self._indexed else squeezed

    def _array_output(self, name: str, sinks: Sequence[Sink]) -> Port:
        """The port of an output that the code never assigns, and so has to change in place."""
        port, is_used = sinks[0], name in trees.mentioned(as_definition([], self._code))
        if len(sinks) > 1 or not isinstance(port, Port) or port.is_stream or not port.view.shape or not is_used:
            raise Fault(f"it never assigns its output `{name}`")
        if self._inputs.get(name, port).view is not port.view:
            raise Fault(f"`{name}` is changed in place, so it must have the same memlet as an input and as an output")
        return port

    def _rewritten(self, code: list[ast.stmt], in_place: Mapping[str, Port]) -> list[ast.stmt]:
        """The code, with helper calls for its stream methods and for its stores to dynamic or resolved outputs."""
        resolved = {name for name, port in in_place.items() if port.wcr}

        dynamic = set(filter(self._is_dynamic, self._outputs))

        def inside(tree: ast.expr) -> ast.expr:
            return trees.rewritten(tree, replacement)

        def replacement(node: ast.AST) -> ast.AST | None:
            match node:
                case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method)) if name in self._queues:
                    if method in ("pop", "push") and name in (self._inputs if method == "pop" else self._outputs):
                        helper = trees.load(f".pop {name}" if method == "pop" else f".store {name}")
                        return trees.located(trees.call(helper, *map(inside, node.args)), node)
                case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name), slice=key)]) if name in resolved:
                    items = [*map(inside, key.elts if isinstance(key, ast.Tuple) else [key]), ast.Constant(...)]
                    view = ast.Subscript(trees.load(name), trees.tuple_of(*items), ast.Load())
                    return trees.located(_storing(name, inside(node.value), view), node)
                case ast.Name(id=name) if name in resolved:
                    raise Fault(f"`{name}` has a WCR, so the code can only assign to it, as in `{name}[k] = 1`")
                case ast.For() | ast.NamedExpr() if names := dynamic & _bound_names(node.target):
                    raise Fault(f"`{min(names)}` is dynamic, so it needs an assignment statement")
                case ast.Assign() | ast.AugAssign() if names := dynamic & _bound_names(node):
                    stores = (_storing(name, trees.load(name)) for name in sorted(names))
                    steps = [trees.changed(node, value=inside(node.value)), *stores]
                    return trees.located(ast.If(ast.Constant(True), steps, []), node)
            return None

        return [trees.rewritten(statement, replacement) for statement in code]

    def _detached(self, b: Builder, value: Value) -> Value:
        """The value, or a copy if it is a view that the store of another output could change."""
        written = {sink.view.container for sinks in self._outputs.values() for sink in sinks if isinstance(sink, Port)}
        if isinstance(value, ArrayValue) and value.memlet and value.container in written:
            return arrays.stored(b, arrays.converted(b, value, value.dtype))
        return value

    def _store(self, name: str, b: Builder, value: Value, part: ArrayValue | None = None) -> None:
        """Store a value to every sink of an output. `part` is the piece of an array output that is assigned."""
        if isinstance(value, ArrayValue) and len(self._outputs[name]) > 1:
            arrays.stored(b, value)
        for sink in self._outputs[name]:
            if isinstance(sink, Wire):
                connect(b, sink, name, value)
            else:
                b.draft.extend(() if part else sink.checks)
                write(b, sink, value, part)


def _bound_names(tree: ast.AST) -> set[str]:
    return set(trees.variables(ast.walk(tree), ast.Store))


def _storing(name: str, *arguments: ast.expr) -> ast.stmt:
    """The statement that calls the helper which stores an output."""
    return ast.Expr(trees.call(trees.load(f".store {name}"), *arguments))
