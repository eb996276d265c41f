"""Lets the lanes of a group run one body together.

They share out its maps. All else each lane does for itself, so that they agree on every scalar and every branch,
except that only the first stores to arrays. A barrier stands wherever one lane's access may follow another's.

    top = -inf                          top = -inf
    map j in 0:N:                       own = -inf
      top <maximum>= a[i, j]            spread j in #lane:N:#lanes:
    map j in 0:N:                 ->      own <maximum>= a[i, j]
      out[i, j] = a[i, j] - top         combine own across lanes with maximum
                                        top <maximum>= own
                                        spread j in #lane:N:#lanes:
                                          out[i, j] = a[i, j] - top
"""

from dataclasses import replace
from typing import NamedTuple, Self

from sdfgjit.analysis.cost import body_cost, is_short
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.uses import read_counts
from sdfgjit.ir.bodies import as_loop, in_order, nested_in
from sdfgjit.ir.expr import equal
from sdfgjit.ir.nodes import Alloc, Block, Body, Branch, Break, Counted, Loop, Map, Node, While
from sdfgjit_cuda.nodes import LANE, LANES, Barrier, Combine, Prefix, Spread
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.nests import Nest, conflicts_of, nest_of, unravelled
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.schedules.prefixes import across_lanes
from sdfgjit_cuda.passes.schedules.updates import collectable, with_accumulators, with_atomics
from sdfgjit_cuda.passes.widths import native_lanes

_IS_FIRST_LANE = equal(LANE, 0)


def share_among_lanes(body: Body, rewriter: GpuRewriter) -> Body:
    """Return what each lane runs. The group may run that several times, with the same memory for its allocations."""
    lanes = _Lanes(body, rewriter)
    return lanes.body(body) + (lanes.barrier() if allocated_in(body) else ())


def unroll_factor(body: Body) -> int:
    """Return how many iterations with this body a thread takes at once."""
    is_simple = not any(node.contains(Counted, While) or node.raises for node in body)
    return tuning.ITEMS_PER_THREAD if is_simple and body_cost(body) <= tuning.MAX_UNROLLED_COST else 1


class _Footprint(NamedTuple):
    """The memory that a statement reads and writes, and whether only the first lane runs it."""

    reads: frozenset[str]
    writes: frozenset[str]
    is_first_lane: bool

    def races(self, other: Self) -> bool:
        meets = self.writes & (other.reads | other.writes) or self.reads & other.writes
        return bool(meets) and not (self.is_first_lane and other.is_first_lane)


class _Lanes:
    """A walk over a body in program order, which knows the footprints of the statements since the last barrier."""

    def __init__(self, body: Body, rewriter: GpuRewriter) -> None:
        self._rewriter, self._reads = rewriter, read_counts(body)
        self._pending: tuple[_Footprint, ...] = ()

    def body(self, body: Body) -> Body:
        return tuple(new for node in body for new in self._node(node))

    def barrier(self) -> Body:
        """Return a barrier, unless nothing has touched memory since the last one."""
        pending, self._pending = self._pending, ()
        return (Barrier(),) if pending else ()

    def _node(self, node: Node) -> Body:
        """Return what each lane runs for a node, after a barrier if it needs one."""
        if isinstance(node, Alloc):
            return (node,)
        if isinstance(node, Map):
            if native_lanes((node,)):  # Each of its iterations needs all the lanes.
                return self._node(as_loop(node))
            return self._barrier_before(node) + self._shared(nest_of(node, self._rewriter))
        if isinstance(node, Prefix) and (scan := across_lanes(node, self._rewriter.at(node.line))):
            return *self._barrier_before(node), scan
        if self._is_for_first_lane(node):
            return *self._barrier_before(node, is_first_lane=True), Branch(_IS_FIRST_LANE, (node,), line=node.line)
        if isinstance(node, (Loop, While)):
            return self._loop(node)
        if isinstance(node, (Branch, Block)):
            return self._conditional(node)
        return *(self.barrier() if isinstance(node, Break) else self._barrier_before(node)), node

    def _is_for_first_lane(self, node: Node) -> bool:
        """Whether the node stores to an array, and the other lanes need nothing from it: no scalar, jump or failure."""
        if node.contains(Map, Prefix) or node.jumps or node.raises or native_lanes((node,)):
            return False
        own_reads = read_counts((node,))
        keeps_its_scalars = all(own_reads[name] == self._reads[name] for name in self._rewriter.scalars(node.writes))
        return keeps_its_scalars and bool(self._rewriter.memory(node.writes))

    def _footprint(self, node: Node, is_first_lane: bool = False) -> _Footprint:
        private = allocated_in((node,)) if isinstance(node, Map) else frozenset()
        memory = self._rewriter.memory
        return _Footprint(memory(node.reads - private), memory(node.writes - private), is_first_lane)

    def _barrier_before(self, node: Node, is_first_lane: bool = False) -> Body:
        """Return a barrier if the node races with a pending statement. It is then pending itself."""
        footprint = self._footprint(node, is_first_lane)
        before = self.barrier() if any(map(footprint.races, self._pending)) else ()
        if footprint.reads or footprint.writes:
            self._pending += (footprint,)
        return before

    def _loop(self, node: Loop | While) -> Body:
        """Return the loop with a barrier between its trips, if it stores to memory."""
        whole = self._footprint(node)
        before = self.barrier() if node.jumps or any(map(whole.races, self._pending)) else ()
        earlier, self._pending = self._pending, ()
        body = self.body(node.body) + (self.barrier() if whole.writes else ())
        self._pending = earlier + self._pending
        return *before, replace(node, body=body)

    def _conditional(self, node: Branch | Block) -> Body:
        """Return the node with each arm shared. What is pending after any arm is pending after the node."""
        before = self._barrier_before(node.with_bodies(lambda _: ()))
        at_start, at_ends = self._pending, list[_Footprint]()

        def arm(body: Body) -> Body:
            self._pending = at_start
            body = self.body(body)
            at_ends.extend(self._pending)
            return body

        node = node.with_bodies(arm)
        self._pending = tuple(dict.fromkeys(at_ends))
        return *before, node

    def _shared(self, nest: Nest) -> Body:
        """Return a nest spread over the lanes: by its results if it is a reduction to many, and else by its terms."""
        conflicts = conflicts_of(nest, self._rewriter)
        reduced = frozenset[str]().union(*conflicts.values())
        results, terms = nest.split(reduced)
        if not conflicts or not results.maps:
            return self._spread_and_combined(nest)
        if is_short(results.volume):
            for_one_result = results.with_body(*self._spread_and_combined(terms)).guarded
            return in_order(nested_in(results.maps, for_one_result))
        body, accumulators = with_accumulators(terms.guarded, collectable(nest, conflicts, reduced), self._rewriter)
        clear, deliver = (each.clear for each in accumulators), (each.deliver for each in accumulators)
        return self._spread(results.with_body(*clear, *nested_in(terms.maps, body), *deliver))

    def _spread_and_combined(self, nest: Nest) -> Body:
        """Return a nest spread over the lanes, each with accumulators of its own, which are combined after it."""
        conflicts = conflicts_of(nest, self._rewriter)
        collected = collectable(nest, conflicts, nest.symbols)
        body = with_atomics(nest.body, conflicts.keys() - collected)
        body, accumulators = with_accumulators(body, collected, self._rewriter)
        result = [*(each.clear for each in accumulators), *self._spread(nest.with_body(*body))]
        for each in accumulators:
            is_to_array = self._rewriter.memory(each.deliver.writes)
            deliver = Branch(_IS_FIRST_LANE, (each.deliver,)) if is_to_array else each.deliver
            result += Combine(each.scalar, each.wcr), deliver
        return tuple(result)

    def _spread(self, nest: Nest) -> Body:
        item = self._rewriter.symbol("item")
        before, body = unravelled(nest.maps, item, in_order(nest.guarded), self._rewriter)
        line, unroll = nest.maps[0].line, unroll_factor(body)
        return *before, Spread(str(item), LANE, nest.volume, body, LANES, is_joined=True, unroll=unroll, line=line)
