"""Replays a host loop as a CUDA graph, if every trip makes the same launches.

A graph's parameters are fixed, so a kernel that uses the loop's symbol gets it from a counter on the device:

    loop t in 0:T:                 kernel:  trip = 0
      kernel:  ... t ...     ->    graph replayed T // 8 times:
                                     loop t in 0:8:
                                       kernel:  ... trip + t ...
                                     kernel:  trip <add>= 8
                                   loop t in 0:T % 8:
                                     kernel:  ... trip + t ...
"""

from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.liveness import live_before
from sdfgjit.ir.bodies import rewrite_kind, substitute
from sdfgjit.ir.expr import INT64, Expr, at_most, index_value, operation, select_index
from sdfgjit.ir.index import ZERO, as_index, symbol
from sdfgjit.ir.nodes import Alloc, Body, Free, Loop, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_cuda.nodes import SLOT, FastPath, Fetch, Graph, Kernel
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.launches.trips import SCALAR_CODE, lone_thread, move_to_device, on_host
from sdfgjit_cuda.passes.rewriter import GpuRewriter


def replay_loops(context: PassContext) -> SDFG:
    rewriter = GpuRewriter(context)
    fewest_trips = tuning.TRIPS_PER_GRAPH * tuning.MIN_REPLAYS

    def rewrite(node: Node) -> Body | None:
        if isinstance(node, Kernel):
            return (node,)
        if not isinstance(node, Loop) or not node.contains(Kernel) or is_short(node.extent, fewest_trips - 1):
            return None
        _require_recordable(node)
        here, is_long = rewriter.at(node.line), at_most(fewest_trips, node.extent)
        moved = move_to_device(node, here)
        replayed = (*moved.before, *_replayed(moved.loop, is_long, here), *moved.after)
        return (here.branch(is_long, *replayed, otherwise=(node,)),) if moved.adds_launches else replayed

    return rewriter.apply(rewrite)


def _require_recordable(loop: Loop) -> None:
    """Raise `Refused` unless the host only computes, allocates and launches, and no buffer passes between trips."""
    hosted = list(on_host(loop.body))
    kinds = set(map(type, hosted))
    require(Fetch not in kinds, "the host waits for the device on each trip")
    require(kinds <= {Kernel, Alloc, Free, FastPath, *SCALAR_CODE}, "it holds a loop, a call or a jump")
    renewed = {node.container for node in hosted if isinstance(node, Alloc)}
    require(renewed.isdisjoint(live_before(loop.body, frozenset(), {})), "a trip allocates an array for the next")


def _replayed(loop: Loop, is_long: Expr, rewriter: GpuRewriter) -> Body:
    """Return a graph for most of the loop's trips if it `is_long`, and a loop for the rest."""
    rewriter, per_graph = rewriter.with_own_preamble(), as_index(tuning.TRIPS_PER_GRAPH)
    replays = rewriter.define("replays", select_index(is_long, loop.extent // per_graph, ZERO))
    body, advance = loop.body, list[Node]()
    if any(loop.symbol in node.symbols for node in body):
        slot = rewriter.array("trip", INT64, (), location=SLOT)
        counter = element(slot)

        def counting(node: Kernel) -> Body:
            """Make a kernel count the loop's symbol from the trip that the device's counter has."""
            if loop.symbol not in node.symbols:
                return (node,)
            trip = rewriter.symbol(loop.symbol)
            value = operation("add", INT64, rewriter.read(counter), index_value(symbol(loop.symbol)))
            definition = rewriter.at(node.line).assign(trip, value)
            return (replace(node, body=(definition, *substitute(node.body, {loop.symbol: trip}))),)

        rewriter.preamble += [slot, lone_thread(rewriter.store(counter, loop.start))]
        advance.append(lone_thread(rewriter.store(counter, per_graph, "add")))
        body = rewrite_kind(body, Kernel, counting)
    recorded = replace(loop, start=ZERO, stop=per_graph, body=body)
    graph = Graph(replays, (recorded, *advance), line=loop.line)
    rest = replace(recorded, stop=loop.extent - replays * per_graph)
    return *rewriter.preamble, rewriter.branch(at_most(1, replays), graph), rest
