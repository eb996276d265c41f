"""Lets the lanes of a group run one body together.

They share out its maps. All else each lane does for itself, so that they agree on every scalar and every branch,
except that only the first stores to arrays. A barrier stands wherever one lane's access may follow another's.
"""

from dataclasses import replace
from typing import NamedTuple

from sdfgjit.analysis.cost import body_cost, is_short
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.devices import NativeTasklet
from sdfgjit.ir.expr import equal
from sdfgjit.ir.nodes import Alloc, Block, Body, Branch, Break, Counted, Loop, Map, Node, While
from sdfgjit_cuda.nodes import LANE, LANES, Barrier, Combine, Prefix, Spread
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.nests import Nest, conflicts_of, nest_of, unravelled
from sdfgjit_cuda.passes.scalars import read_counts
from sdfgjit_cuda.passes.schedules.prefixes import across_lanes
from sdfgjit_cuda.passes.schedules.updates import collectable, with_accumulators, with_atomics

# A thread needs several loads in flight to keep the memory busy.
ITEMS_PER_THREAD = 4
_DEAREST_TO_UNROLL = 64


class _Step(NamedTuple):
    reads: frozenset[str]
    writes: frozenset[str]
    is_first_lane: bool

    def races(self, other: "_Step") -> bool:
        meets = self.writes & (other.reads | other.writes) or self.reads & other.writes
        return bool(meets) and not (self.is_first_lane and other.is_first_lane)


def share_among_lanes(body: Body, context: Context) -> Body:
    """The group may run the result several times."""
    lanes = _Lanes(body, context)
    return lanes.body(body) + (lanes.barrier() if allocated_in(body) else ())


def in_order(body: Body) -> Body:
    """With its maps as loops."""
    return rewrite_nodes(body, lambda node: (as_loop(node) if isinstance(node, Map) else node,))


def unrolling(body: Body) -> int:
    is_simple = not any(node.contains(Counted, While) or node.raises for node in body)
    return ITEMS_PER_THREAD if is_simple and body_cost(body) <= _DEAREST_TO_UNROLL else 1


def as_loop(node: Map) -> Loop:
    return Loop(node.symbol, node.start, node.stop, node.body, line=node.line)


def native_lanes(body: Body) -> set[int]:
    """The sizes of the groups that its native code needs."""
    return {node.source.threads for node in walk(body) if isinstance(node, NativeTasklet)} - {1}


class _Lanes:
    def __init__(self, body: Body, context: Context) -> None:
        self._context, self._reads = context, read_counts(body)
        self._pending: list[_Step] = []  # Since the last barrier.

    def body(self, body: Body) -> Body:
        return tuple(new for node in body for new in self._node(node))

    def barrier(self) -> Body:
        pending, self._pending = self._pending, []
        return (Barrier(),) if pending else ()

    def _node(self, node: Node) -> Body:
        if isinstance(node, Alloc):
            return (node,)
        if isinstance(node, Map):
            if native_lanes((node,)):
                return self._node(as_loop(node))
            return self._step(node) + self._shared(nest_of(node, self._context))
        if isinstance(node, Prefix) and (scan := across_lanes(node, self._context)):
            return (*self._step(node), scan)
        if self._is_for_first_lane(node):
            return (*self._step(node, True), Branch(equal(LANE, 0), (node,), line=node.line))
        if isinstance(node, (Loop, While)):
            return self._repeated(node)
        if isinstance(node, (Branch, Block)):
            return self._conditional(node)
        return (*(self.barrier() if isinstance(node, Break) else self._step(node)), node)

    def _is_for_first_lane(self, node: Node) -> bool:
        if node.contains(Map, Prefix) or node.jumps or node.raises or native_lanes((node,)):
            return False
        own = read_counts((node,))
        scalars = filter(self._context.is_scalar, node.writes)
        return bool(self._context.memory(node.writes)) and all(own[name] == self._reads[name] for name in scalars)

    def _accesses(self, node: Node, is_first_lane: bool = False) -> _Step:
        private = allocated_in((node,)) if isinstance(node, Map) else frozenset()
        memory = self._context.memory
        return _Step(memory(node.reads - private), memory(node.writes - private), is_first_lane)

    def _step(self, node: Node, is_first_lane: bool = False) -> Body:
        step = self._accesses(node, is_first_lane)
        before = self.barrier() if any(map(step.races, self._pending)) else ()
        self._pending = self._pending + [step] * bool(step.reads or step.writes)
        return before

    def _repeated(self, node: Loop | While) -> Body:
        whole = self._accesses(node)
        before = self.barrier() if node.jumps or any(map(whole.races, self._pending)) else ()
        earlier, self._pending = self._pending, []
        body = self.body(node.body) + (self.barrier() if whole.writes else ())
        self._pending = earlier + self._pending
        return (*before, replace(node, body=body))

    def _conditional(self, node: Branch | Block) -> Body:
        before = self._step(node.with_bodies(lambda _: ()))
        start, ends = self._pending, []

        def arm(body: Body) -> Body:
            self._pending = start
            body = self.body(body)
            ends.extend(self._pending)
            return body

        node = node.with_bodies(arm)
        self._pending = list(dict.fromkeys(ends))
        return (*before, node)

    def _shared(self, nest: Nest) -> Body:
        context, conflicts = self._context, conflicts_of(nest, self._context)
        reduced = frozenset[str]().union(*conflicts.values())
        kept, inner = nest.split(reduced)
        if conflicts and not is_short(kept.volume):
            # Each lane has elements of its own, and all their terms.
            body, owns = with_accumulators(inner.guarded, collectable(nest, conflicts, reduced), context)
            for scope in reversed(inner.maps):
                body = (replace(scope, body=body),)
            body = (*(each.clear for each in owns), *body, *(each.deliver(context) for each in owns))
            return self._spread(replace(kept, body=body))
        if conflicts and kept.maps:
            body = self._all_reduced(inner)
            for scope in reversed(kept.maps):
                body = (replace(scope, body=replace(kept, body=body).guarded if scope is kept.maps[-1] else body),)
            return in_order(body)
        return self._all_reduced(nest)

    def _all_reduced(self, nest: Nest) -> Body:
        context, conflicts = self._context, conflicts_of(nest, self._context)
        collected = collectable(nest, conflicts, nest.symbols)
        body, owns = with_accumulators(with_atomics(nest.body, conflicts.keys() - collected), collected, context)
        result = [*(each.clear for each in owns), *self._spread(replace(nest, body=body))]
        for each in owns:
            store = each.deliver(context)
            is_scalar = context.is_scalar(each.update.output.container)
            result += [Combine(each.scalar, each.wcr), store if is_scalar else Branch(equal(LANE, 0), (store,))]
        return tuple(result)

    def _spread(self, nest: Nest) -> Body:
        flat = self._context.symbol("item")
        before, body = unravelled(nest.maps, flat, in_order(nest.guarded), self._context)
        spread = Spread(str(flat), LANE, nest.volume, body, LANES, True, unrolling(body), line=nest.maps[0].line)
        return (*before, spread)
