"""Lowers the nodes that work on whole views: copies, nested SDFGs and library nodes."""

import ast
from collections.abc import Mapping
from dataclasses import replace

from sdfgjit.errors import Fault
from sdfgjit.extension.expansion import call_with_operands
from sdfgjit.handbuilt import memlets
from sdfgjit.handbuilt.parsing import Slice, parse, to_index
from sdfgjit.handbuilt.ports import Port, located, with_resolution
from sdfgjit.handbuilt.scopes import Scope
from sdfgjit.handbuilt.states import Library, Nested
from sdfgjit.handbuilt.tasklets import evaluate
from sdfgjit.handbuilt.transfers import pop, push
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import map_nest, nested_in
from sdfgjit.ir.data import Array, Scalar
from sdfgjit.ir.expr import FALSE, INT64, TRUE, Expr, Read, all_of, cast, equal, index_value
from sdfgjit.ir.index import ONE, ZERO, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Node
from sdfgjit.ir.resolution import neutral
from sdfgjit.ops.definition import Extension, choose_expansion
from sdfgjit.passes.primitives.inlining import inferred_extents, inline

Ports = Mapping[str, Port]


def lower_copy(scope: Scope, source: str, target: str, memlet: memlets.Memlet) -> Body:
    """The nodes that copy between two containers, one of which the memlet names."""
    if memlet.data not in (source, target):
        raise Fault(f"its memlet names neither `{source}` nor `{target}`")
    names_source = memlet.data == source
    other = target if names_source else source
    named = located(scope, source if names_source else target, memlet.subset, not names_source)
    if memlet.other_subset is None and not named.is_stream and not scope.program.is_stream(other):
        opposite = _corner(scope, other, named, names_source)
    else:
        opposite = located(scope, other, memlet.other_subset, names_source)
    read, written = (named, opposite) if names_source else (opposite, named)
    return copied(scope, read.squeezed(), with_resolution(written, memlet).squeezed())


def _corner(scope: Scope, name: str, like: Port, is_output: bool) -> Port:
    """The port for the first elements of a container, in the shape of another view."""
    shape = scope.container(name)[1].shape
    extents = like.view.shape[: -1 if like.data.lanes > 1 else None]
    if len(extents) != len(shape):
        left = [extent for extent in extents if extent is not ONE]
        if len(left) != sum(extent is not ONE for extent in shape):
            return located(scope, name, None, is_output)
        extents = tuple(extent if extent is ONE else left.pop(0) for extent in shape)
    # These extents are in the IR's names already.
    own = replace(scope, values={each: symbol(each) for extent in extents for each in extent.symbols})
    return located(own, name, tuple(Slice(ZERO, extent) for extent in extents), is_output)


def copied(scope: Scope, source: Port, target: Port) -> Body:
    """The nodes that copy each element from one port to another, through a stream if either is one."""
    names, line = scope.program.names, scope.line
    shape = (target if source.is_stream else source).view.shape
    position = [symbol(names.fresh("i")) for _ in shape]
    checks: Body = ()
    if not source.is_stream and not target.is_stream:
        fits = all_of(equal(len(shape), len(target.view.shape)), *map(equal, shape, target.view.shape))
        message = f"{source.view} and {target.view} have different shapes"
        if fits is FALSE:
            raise Fault(message)
        failure = nodes.Failure(ValueError, nodes.literal_template(message))
        checks = () if fits is TRUE else (nodes.Check(fits, failure, line=line),)
    element = Memlet.element(names.fresh("item")) if source.is_stream else source.view.at(position)
    value = Read(source.data.dtype, element)
    converted = cast(value, target.data.dtype)
    steps: list[Node] = [pop(source.view.container, value)] if source.is_stream else []
    if target.is_stream:
        steps.append(push(target.view.container, converted))
    else:
        steps.append(nodes.Tasklet(target.view.at(position), converted, target.wcr))
    kind = nodes.Loop if source.is_stream or target.is_stream else nodes.Map
    scopes = (kind(str(index), ZERO, extent, (), line=line) for index, extent in zip(position, shape, strict=True))
    return (*checks, *nested_in(scopes, tuple(replace(step, line=line) for step in steps)))


def _prepared(scope: Scope, inputs: Ports, outputs: Ports) -> tuple[Body, dict[str, Port], Body]:
    """The nodes before an operation, the ports that it writes, and the nodes after it.

    Before it come the checks of its ports. For an output with a WCR it writes a buffer, which is combined afterwards.
    """
    before: list[Node] = [check for port in inputs.values() for check in port.checks]
    after: list[Node] = []
    ports = dict(outputs)
    for connector, port in outputs.items():
        before += port.checks
        if port.wcr:
            name, data = scope.program.names.fresh(connector), Array.dense(port.data.dtype, port.view.shape)
            ports[connector] = own = Port(Memlet.whole(name, data.shape), data)
            position = [symbol(scope.program.names.fresh("i")) for _ in data.shape]
            clear = nodes.Tasklet(own.view.at(position), neutral(port.wcr, data.dtype), line=scope.line)
            before += [nodes.Alloc(name, data, line=scope.line), map_nest(position, data.shape, clear)]
            after += copied(scope, own, port)
    return tuple(before), ports, tuple(after)


def lower_library(scope: Scope, node: Library, inputs: Ports, outputs: Ports) -> Body:
    """The nodes for a library node, after those of its own `validate`."""
    if any(port.is_stream for port in (*inputs.values(), *outputs.values())):
        raise Fault("a library node works on arrays, not on streams")
    if node.definition.implementation:
        choose_expansion(node.definition, "cpu")
    before, written, after = _prepared(scope, inputs, outputs)
    ports = [*(inputs[name] for name in node.inputs), *(written[name] for name in node.outputs)]
    extension = Extension(node.definition, tuple(port.view for port in ports), line=scope.line)
    data = {port.view.container: port.data for port in ports}
    validation = call_with_operands(type(node.definition).validate, extension, data, scope.setting, {}, [])
    return (*before, *validation, extension, *after)


def lower_nested(scope: Scope, node: Nested, inputs: Ports, outputs: Ports) -> Body:
    """The body of a nested SDFG, inlined on these ports."""
    inner = node.sdfg
    for name in inputs.keys() & outputs.keys():
        if inputs[name].view is not outputs[name].view:
            raise Fault(f"`{name}` is read from {inputs[name].view} but written to {outputs[name].view}")
    for name in sorted(nodes.State(inner.body).writes & inner.arguments.keys() - outputs.keys()):
        raise Fault(f"it writes `{name}`, which is not among its outputs")
    before, written, after = _prepared(scope, inputs, outputs)
    given = {name: _argument(node, name, port) for name, port in {**inputs, **written}.items()}
    inferred = inferred_extents(inner, {name: view for name, view in given.items() if isinstance(view, Memlet)})
    numbers = {name: data.dtype for name, data in inner.arguments.items() if isinstance(data, Scalar)}
    for name in sorted(node.symbol_mapping.keys() - numbers.keys()):
        raise Fault(f"it has no symbol `{name}` to map")
    for name, dtype in numbers.items():
        if name in node.symbol_mapping or (name not in given and name not in inferred and scope.knows(name)):
            value = node.symbol_mapping.get(name, name)
            if dtype == INT64 and not isinstance(value, str):
                given[name] = index_value(scope.index(to_index(value)))
            else:
                tree: ast.expr = parse(str(value).strip())
                given[name], own = evaluate(scope, tree, dtype)
                before += own
    result = inline(inner, given, scope.program.names, scope.line)
    fixed = scope.program.symbols.keys() - scope.program.variables.keys()
    if not all(data.symbols <= fixed for data in result.streams.values()):
        raise Fault("the capacity of one of its streams depends on a map's parameter or on an assigned symbol")
    scope.program.streams.update(result.streams)
    return (*before, *result.body, *after)


def _argument(node: Nested, name: str, port: Port) -> Memlet | Expr | str:
    """What a nested SDFG gets for a connector: a view, a number, or the name of a stream."""
    data = (node.sdfg.streams if port.is_stream else node.sdfg.arguments).get(name)
    if data is None or (port.is_stream and data.transient):
        raise Fault(f"it has no {'stream with transient=False' if port.is_stream else 'argument'} named `{name}`")
    if isinstance(data, Scalar):
        if (element := port.squeezed().view).shape:
            raise Fault(f"its scalar `{name}` is given {port.view}")
        return cast(Read(port.data.dtype, element), data.dtype)
    if data.dtype != port.data.dtype:
        raise Fault(f"`{name}` holds {data.dtype}, and {port.view} {port.data.dtype}")
    return port.view.container if port.is_stream else port.view
