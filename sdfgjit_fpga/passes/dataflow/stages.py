"""A stage: a nest that becomes one processing element, with those of its accesses that can be streams.

    map i in 0:N:                  map i in 0:ceil(N / 4):
      y[i] = x[i] * 2.0      ->      word x_in to given[0:4]
                                     unrolled lane in 0:4:
                                       if 4*i + lane < N:  made[lane] = given[lane] * 2.0
                                     word made[0:4] to y_out

The body gets a copy for each lane, so that the element takes a whole word in each cycle.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.uses import use_counts
from sdfgjit.ir.bodies import perfect_nest, substitute
from sdfgjit.ir.expr import Expr, Read, at_most
from sdfgjit.ir.index import ZERO, Index, ceil_div, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Counted, Map, Node, Process, State, Tasklet
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_fpga.passes.dataflow.boxes import Taps, dimensions, grouped, view_of
from sdfgjit_fpga.passes.dataflow.local_storage import localize, rectangular_scopes
from sdfgjit_fpga.passes.rewriter import FpgaRewriter

# Rectangular scopes, each directly inside the one before.
Chain = tuple[Counted, ...]


@dataclass(frozen=True, eq=False)
class Site:
    """The statements that stand directly in the last of `scopes`. Each iteration takes and gives one word a stream."""

    scopes: Chain
    lanes: int
    reads: list[Taps]
    writes: dict[Memlet, Memlet]  # Each element that is stored, with its view.


class _Candidate(NamedTuple):
    """An access to global memory that every iteration of a chain makes, at an address that moves evenly."""

    chain: Chain
    element: Memlet
    is_write: bool
    view: Memlet


class Stage:
    """A nest, with local copies of what it reuses, and its `sites` of streamed accesses.

    `direct` are the arrays that it does not stream: those that it loads and stores itself, and those on the chip.
    It may be used only where its `conditions` hold, and where the checks in `limits` pass.
    """

    def __init__(self, nest: Counted, rewriter: FpgaRewriter) -> None:
        self.original, self._rewriter = nest, rewriter
        self.limits = rewriter.limits = {}
        self._body = localize(nest, rewriter)
        whole = State(self._body)
        self.reads, self.writes = whole.reads, whole.writes
        (self._nest,) = (node for node in self._body if isinstance(node, Counted) and node.symbol == nest.symbol)
        self._rectangular = rectangular_scopes(self._nest)
        # What is read ahead, or kept in a register, must be something that the nest does access.
        self.conditions: list[Expr] = [at_most(1, scope.extent) for scope in self._rectangular]
        chains = list(self._chains(self._nest, ()))
        self.is_perfect = len(perfect_nest(self._nest)[0]) == len(chains) and chains[-1][-1].is_innermost
        candidates = [each for chain in chains for each in self._candidates(chain)]
        self.direct = self._direct(candidates)
        streamed = [each for each in candidates if each.element.container not in self.direct]
        self.sites = [self._site(chain, streamed) for chain in dict.fromkeys(each.chain for each in streamed)]

    def process(self, inputs: Mapping[Taps, str], outputs: Mapping[Memlet, str]) -> Process:
        """Return the processing element, given the stream for each of its taps and for each element that it stores."""
        sites = {site.scopes[-1]: site for site in self.sites}

        def rewritten(node: Node) -> Node:
            if not isinstance(node, Counted) or node not in self._rectangular:
                return node
            scope = replace(node, body=tuple(map(rewritten, node.body)))
            return self._streamed(scope, sites[node], inputs, outputs) if node in sites else scope

        return self._rewriter.process("compute", tuple(map(rewritten, self._body)))

    def _chains(self, node: Node, outer: Chain) -> Iterator[Chain]:
        """Yield the chain that leads to each rectangular scope."""
        if isinstance(node, Counted) and node in self._rectangular:
            yield *outer, node
            for inner in node.body:
                yield from self._chains(inner, (*outer, node))

    def _candidates(self, chain: Chain) -> Iterator[_Candidate]:
        """Yield the candidates that stand directly in the chain's last scope, in program order."""
        unknown = self._nest.defines - {scope.symbol for scope in chain}
        for node in chain[-1].body:
            stores = node.outputs if isinstance(node, Tasklet) and not node.wcr else ()
            for is_write, memlets in ((False, node.inputs), (True, stores)):
                for memlet in memlets:
                    is_known = self._rewriter.is_global(memlet.container) and memlet.symbols.isdisjoint(unknown)
                    if is_known and (view := view_of(memlet, chain)):
                        yield _Candidate(chain, memlet, is_write, view)

    def _direct(self, candidates: list[_Candidate]) -> frozenset[str]:
        """Return the arrays that cannot be streamed."""
        uses = use_counts(self._body)

        def can_stream(name: str) -> bool:
            """Whether all its accesses are candidates, and any store comes once for each element, after its loads."""
            own = [each for each in candidates if each.element.container == name]
            if len(own) != uses[name] or name not in self.writes:
                return len(own) == uses[name]
            is_one_element = len({(each.chain, each.element) for each in own}) == 1
            return is_one_element and not any(each.is_write for each in own[:-1]) and bool(dimensions(own[0].view))

        arrays = (name for name in uses if not self._rewriter.is_scalar(name))
        return allocated_in(self._body).union(name for name in arrays if not can_stream(name))

    def _site(self, chain: Chain, streamed: list[_Candidate]) -> Site:
        scope, own = chain[-1], [each for each in streamed if each.chain == chain]
        reads = grouped({each.element: each.view for each in own if not each.is_write})
        writes = {each.element: each.view for each in own if each.is_write}
        # Lanes would only queue at a port that gives them one element at a time.
        uses_port = any(map(self._rewriter.is_global, self.direct & scope.touches))
        has_lanes = isinstance(scope, Map) and scope.is_innermost and not uses_port and not is_short(scope.extent, 1)
        return Site(chain, self._rewriter.settings.vector_width if has_lanes else 1, reads, writes)

    def _streamed(self, scope: Counted, site: Site, inputs: Mapping[Taps, str], outputs: Mapping[Memlet, str]) -> Node:
        """Return a site's scope as a loop over words, in which registers stand for the streamed elements."""
        rewriter, lanes = self._rewriter, site.lanes
        taken, given = list[Node](), list[Node]()
        # The place of each streamed element in the first lane.
        loaded: dict[Memlet, Memlet] = {}
        stored: dict[Memlet, Memlet] = {}
        for taps in site.reads:
            register, *receiving = rewriter.relay(inputs[taps])
            taken += register, *receiving
            loaded |= {memlet: element(register, k * lanes) for k, memlet in enumerate(taps.views)}
        for memlet in site.writes:
            register = rewriter.register(outputs[memlet])
            taken.append(register)
            given.append(rewriter.send(register, outputs[memlet]))
            stored[memlet] = element(register, 0)

        def computed(lane: Index) -> Body:
            def place(memlet: Memlet, places: dict[Memlet, Memlet]) -> Memlet:
                first = places.get(memlet)
                return Memlet.element(first.container, [first.subset[0] + lane]) if first else memlet

            def leaf(expr: Expr) -> Expr:
                return Read(expr.dtype, place(expr.memlet, loaded)) if isinstance(expr, Read) else expr

            body = (node.with_parts(lambda x: x.with_leaves(leaf) if isinstance(x, Expr) else x) for node in scope.body)
            return tuple(replace(x, output=place(x.output, stored)) if isinstance(x, Tasklet) else x for x in body)

        if lanes == 1:
            return replace(scope, body=(*taken, *computed(ZERO), *given))

        def in_lane(lane: Index) -> Body:
            index = scope.start + symbol(scope.symbol) * lanes + lane
            return rewriter.when(at_most(index + 1, scope.stop), *substitute(computed(lane), {scope.symbol: index}))

        body = *taken, *rewriter.lanes(lanes, in_lane), *given
        return replace(scope, start=ZERO, stop=ceil_div(scope.extent, lanes), body=body)
