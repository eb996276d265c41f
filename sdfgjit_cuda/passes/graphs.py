"""Replays a host loop as a CUDA graph if every trip makes the same launches.

A graph's parameters are fixed, so kernels that use the loop's symbol get it from a counter on the device.
"""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.ir.bodies import rewrite_nodes, substitute
from sdfgjit.ir.expr import INT64, Expr, Read, at_most, index_value, operation, select
from sdfgjit.ir.index import ZERO, Index, as_index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Assign, Body, Branch, Free, Loop, Node, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.memory.early_release import live_before
from sdfgjit.passes.primitives.scopes import Definitions
from sdfgjit_cuda.nodes import SLOT, Graph, Kernel, Shortcut
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.scalars import read_counts
from sdfgjit_cuda.passes.trips import SCALAR_CODE, Moved, lone_thread, move_to_device, on_host

# Recording a launch costs about what making it does, so a graph has to be replayed a few times to pay.
TRIPS_PER_GRAPH, _LEAST_REPLAYS = 8, 4


def replay_loops(sdfg: SDFG) -> SDFG:
    context, reads = Context(sdfg), read_counts(sdfg.body)

    def prepared(loop: Loop) -> Moved | None:
        return move_to_device(loop, reads, context) if is_worthwhile(loop) and is_legal(loop) else None

    def visit(body: Body) -> Iterable[Node]:
        for node in body:
            if isinstance(node, Loop) and (moved := prepared(node)):
                replayed = (*moved.before, *_replayed(moved.loop, context), *moved.after)
                yield from replayed if moved.is_free else (Branch(_is_long(node), replayed, (node,), line=node.line),)
            else:
                yield node if isinstance(node, Kernel) else node.with_bodies(visit)

    return sdfg.with_body(tuple(visit(sdfg.body)))


def is_legal(loop: Loop) -> bool:
    """The host must only compute, allocate and launch, and no buffer may pass from one trip to the next."""
    hosted = list(on_host(loop.body))
    if any(type(node) not in (Kernel, Alloc, Free, Shortcut, *SCALAR_CODE) for node in hosted):
        return False
    renewed = State(tuple(node for node in hosted if isinstance(node, Alloc))).writes
    return renewed.isdisjoint(live_before(loop.body, frozenset(), {}))


def is_worthwhile(loop: Loop) -> bool:
    is_brief = loop.extent.is_constant and loop.extent.offset < TRIPS_PER_GRAPH * _LEAST_REPLAYS
    return loop.contains(Kernel) and not is_brief


def _is_long(loop: Loop) -> Expr:
    return at_most(TRIPS_PER_GRAPH * _LEAST_REPLAYS, loop.extent)


def _replayed(loop: Loop, context: Context) -> Body:
    line, host, body = loop.line, Definitions(context.names, loop.line), loop.body
    whole = index_value(loop.extent // TRIPS_PER_GRAPH)
    replays = host.define("replays", select(_is_long(loop), whole, index_value(0)))
    advance: Body = ()
    if any(loop.symbol in node.symbols for node in body):
        counter = context.allocate("trip", INT64, (), line, location=SLOT)
        first = Read(INT64, Memlet.element(counter.container))

        def set_to(value: Index, wcr: str | None) -> Kernel:
            return lone_thread((Tasklet(first.memlet, index_value(value), wcr, line=line),))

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
