"""Replays a host loop as a CUDA graph if every trip makes the same launches.

A graph's parameters are fixed, so kernels that use the loop's symbol get it from a counter on the device.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.ir.expr import INT64, Read, at_most, index_value, operation, select
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Assign, Body, Branch, Free, Loop, Node, State, Tasklet, rewrite_nodes, substitute
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.transforms.early_release import live_before
from sdfgjit.transforms.scopes import Definitions
from sdfgjit_cuda.nodes import SLOT, Graph, Kernel
from sdfgjit_cuda.transforms.context import Context
from sdfgjit_cuda.transforms.scalars import exposed, read_counts, with_values

# Recording a launch costs about what making it does, so a graph has to be replayed a few times to pay.
TRIPS_PER_GRAPH, _LEAST_REPLAYS = 8, 4


def replay_loops(sdfg: SDFG) -> SDFG:
    context, reads = Context(sdfg), read_counts(sdfg.body)

    def visit(body: Body) -> Iterable[Node]:
        for node in body:
            if isinstance(node, Loop) and is_worthwhile(node) and is_legal(loop := _values_in_kernels(node, reads)):
                yield from _replayed(loop, context)
            else:
                yield node if isinstance(node, Kernel) else node.with_bodies(visit)

    return sdfg.with_body(tuple(visit(sdfg.body)))


def is_legal(loop: Loop) -> bool:
    """The host must do nothing that depends on the trip, or on an earlier one."""
    hosted = list(_on_host(loop.body))
    if any(type(node) not in (Kernel, Assign, Tasklet, Branch, Alloc, Free) for node in hosted):
        return False
    if any(loop.symbol in part.symbols for node in hosted for part in node.parts):
        return False
    stored, renewed = (State(tuple(n for n in hosted if isinstance(n, kind))).writes for kind in (Tasklet, Alloc))
    return stored.isdisjoint(exposed(loop.body)) and renewed.isdisjoint(live_before(loop.body, frozenset(), {}))


def is_worthwhile(loop: Loop) -> bool:
    is_brief = loop.extent.is_constant and loop.extent.offset < TRIPS_PER_GRAPH * _LEAST_REPLAYS
    return loop.contains(Kernel) and not is_brief


def _on_host(body: Body) -> Iterable[Node]:
    for node in body:
        yield node
        if isinstance(node, Branch):
            yield from _on_host(node.then + node.otherwise)


def _values_in_kernels(loop: Loop, all_reads: Counter[str]) -> Loop:
    """Lets the kernels compute what the host does from the loop's symbol, such as `t * dt`, if only they use it."""
    stores = Counter(name for node in _on_host(loop.body) if not node.bodies for name in node.writes)
    values, moved = list[Node](), {loop.symbol}
    for node in loop.body:
        is_single = all(stores[name] == 1 for name in node.writes) and stores.keys().isdisjoint(node.reads - moved)
        if type(node) in (Tasklet, Assign) and is_single and not moved.isdisjoint(node.reads | node.symbols):
            values.append(node)
            moved |= node.writes | node.defines
    own, rest = read_counts(loop.body), tuple(node for node in loop.body if node not in values)
    used = {name for node in _on_host(rest) for part in node.parts for name in part.symbols}
    used |= {memlet.container for node in _on_host(rest) for memlet in node.inputs}
    if moved & (used | exposed(loop.body)) or any(own[name] != all_reads[name] for name in moved):
        return loop

    def rewrite(node: Node) -> Iterable[Node]:
        return (replace(node, body=with_values(node.body, values)) if isinstance(node, Kernel) else node,)

    return replace(loop, body=rewrite_nodes(rest, rewrite))


def _replayed(loop: Loop, context: Context) -> Body:
    line, host, body = loop.line, Definitions(context.names, loop.line), loop.body
    is_long = at_most(TRIPS_PER_GRAPH * _LEAST_REPLAYS, loop.extent)
    replays = host.define("replays", select(is_long, index_value(loop.extent // TRIPS_PER_GRAPH), index_value(0)))
    advance: Body = ()
    if any(loop.symbol in node.symbols for node in body):
        counter = context.allocate("trip", INT64, (), line, location=SLOT)
        first = Read(INT64, Memlet.element(counter.container))

        def set_to(value: Index, wcr: str | None) -> Kernel:
            store = Tasklet(first.memlet, index_value(value), wcr, line=line)
            return Kernel(ONE, ONE, 1, (store,), line=line)

        host.nodes += [counter, set_to(loop.start, None)]
        advance = (set_to(as_index(TRIPS_PER_GRAPH), "add"),)
        body = rewrite_nodes(body, lambda node: (_counting(node, loop.symbol, first, context),))
    recorded = replace(loop, start=ZERO, stop=as_index(TRIPS_PER_GRAPH), body=body)
    rest = replace(recorded, stop=loop.extent - replays * TRIPS_PER_GRAPH)
    graph = Graph(replays, (recorded, *advance), line=line)
    return (*host.nodes, Branch(at_most(1, replays), (graph,), line=line), rest)


def _counting(node: Node, name: str, first: Read, context: Context) -> Node:
    """The loop's symbol now counts from the trip that the device's counter has."""
    if not isinstance(node, Kernel) or name not in node.symbols:
        return node
    trip = context.symbol(name)
    definition = Assign(str(trip), operation("add", INT64, first, index_value(symbol(name))), line=node.line)
    return replace(node, body=(definition, *substitute(node.body, {name: trip})))
