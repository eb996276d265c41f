"""A stage is a nest of loops that becomes one processing element, with those of its accesses that can be streams."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import perfect_nest, substitute, walk
from sdfgjit.ir.expr import Expr, Read, at_most
from sdfgjit.ir.index import ZERO, Index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Counted, Map, Node, Process, State, Tasklet
from sdfgjit_fpga.passes.boxes import Taps, dimensions, grouped, view_of
from sdfgjit_fpga.passes.context import Context, lane_of, words_in
from sdfgjit_fpga.passes.local_storage import localize, rectangular_scopes


@dataclass(frozen=True, eq=False)
class Site:
    """The statements that stand directly in the last of `scopes`. Each iteration takes and gives one word a stream."""

    scopes: tuple[Counted, ...]
    lanes: int
    reads: list[Taps]
    # The view of each element that is stored.
    writes: dict[Memlet, Memlet]


class Stage:
    def __init__(self, nest: Counted, context: Context) -> None:
        self.original, self._context = nest, context
        context.line, context.limits = nest.line, {}
        self._body = localize(nest, context)
        self.limits = context.limits
        (self._nest,) = (node for node in self._body if isinstance(node, Counted) and node.symbol == nest.symbol)
        self._rectangular = rectangular_scopes(self._nest)
        # What is read ahead, or kept in a register, must be something that the nest does access.
        self.conditions: list[Expr] = [at_most(1, scope.extent) for scope in self._rectangular]
        chains = list(self._chains(self._nest, ()))
        self.is_perfect = len(perfect_nest(self._nest)[0]) == len(chains) and not _has_loops(chains[-1][-1].body)
        candidates = {chain: self._candidates(chain) for chain in chains}
        # The arrays that the element itself loads from or stores to, and those on the chip.
        self.direct = self._direct(candidates)
        self.sites = [site for chain in chains if (site := self._site(chain, candidates[chain])).reads or site.writes]

    @property
    def reads(self) -> frozenset[str]:
        return State(self._body).reads

    @property
    def writes(self) -> frozenset[str]:
        return State(self._body).writes

    def element(self, inputs: Mapping[Taps, str], outputs: Mapping[Memlet, str]) -> Process:
        """The streams are by taps, and by the element that is stored."""
        sites = {site.scopes[-1]: site for site in self.sites}

        def rewritten(node: Node) -> Node:
            if node not in self._rectangular:
                return node
            assert isinstance(node, Counted)
            scope = replace(node, body=tuple(map(rewritten, node.body)))
            return self._streamed(scope, sites[node], inputs, outputs) if node in sites else scope

        self._context.line = self.original.line
        return self._context.process("compute", tuple(map(rewritten, self._body)))

    def _chains(self, scope: Counted, outer: tuple[Counted, ...]) -> Iterator[tuple[Counted, ...]]:
        if scope in self._rectangular:
            yield (chain := (*outer, scope))
            for inner in scope.body:
                yield from self._chains(inner, chain) if isinstance(inner, Counted) else ()

    def _candidates(self, chain: tuple[Counted, ...]) -> list[tuple[Memlet, bool, Memlet]]:
        """The accesses, in order, that every iteration makes at an affine address: element, whether stored, view."""
        unknown, found = self._nest.defines - {scope.symbol for scope in chain}, []
        for node in chain[-1].body:
            stores = node.outputs if isinstance(node, Tasklet) and not node.wcr else ()
            for element, is_write in (*((x, False) for x in node.inputs), *((x, True) for x in stores)):
                if self._context.is_global(element.container) and element.symbols.isdisjoint(unknown):
                    found += [(element, is_write, view)] if (view := view_of(element, chain)) else []
        return found

    def _direct(self, candidates: Mapping[tuple[Counted, ...], list[tuple[Memlet, bool, Memlet]]]) -> frozenset[str]:
        """An array that is written can be streamed only if each element is stored once, after all its loads."""
        direct = {node.container for node in walk(self._body) if isinstance(node, Alloc)}
        every = [(m.container, m) for node in walk(self._body) for m in node.inputs + node.outputs]
        for name in filter(self._context.is_array, self.reads | self.writes):
            own = [(chain, *each) for chain, found in candidates.items() for each in found if each[0].container == name]
            is_streamed = len(own) == sum(container == name for container, _ in every)
            if is_streamed and name in self.writes:
                is_one = len({(chain, element) for chain, element, _, _ in own}) == 1
                is_streamed = is_one and not any(each[2] for each in own[:-1]) and dimensions(own[0][3]) is not None
            direct |= set() if is_streamed else {name}
        return frozenset(direct)

    def _site(self, chain: tuple[Counted, ...], found: list[tuple[Memlet, bool, Memlet]]) -> Site:
        scope, streamed = chain[-1], [each for each in found if each[0].container not in self.direct]
        reads = grouped({element: view for element, is_write, view in streamed if not is_write})
        writes = {element: view for element, is_write, view in streamed if is_write}
        # Lanes would only queue at a port that gives them one element at a time.
        is_direct = any(self._context.is_global(name) for name in self.direct & (scope.reads | scope.writes))
        is_narrow = is_direct or not isinstance(scope, Map) or _has_loops(scope.body) or is_short(scope.extent, 1)
        return Site(chain, 1 if is_narrow else self._context.settings.vector_width, reads, writes)

    def _streamed(self, scope: Counted, site: Site, inputs: Mapping[Taps, str], outputs: Mapping[Memlet, str]) -> Node:
        context, lanes = self._context, site.lanes
        taken, given = list[Node](), list[Node]()
        places: dict[tuple[Memlet, bool], tuple[Alloc, int]] = {}
        for taps in site.reads:
            taken += (register := context.register(inputs[taps]), context.receive(inputs[taps], register))
            places |= {(element, False): (register, k * lanes) for k, element in enumerate(taps.views)}
        for element in site.writes:
            taken.append(register := context.register(outputs[element]))
            given.append(context.send(register, outputs[element]))
            places[element, True] = register, 0

        def computed(lane: Index) -> Body:
            def place(element: Memlet, is_write: bool) -> Memlet:
                register, first = places.get((element, is_write), (None, 0))
                return lane_of(register, lane + first) if register else element

            def leaf(expr: Expr) -> Expr:
                return Read(expr.dtype, place(expr.memlet, False)) if isinstance(expr, Read) else expr

            body = (node.with_parts(lambda x: x.with_leaves(leaf) if isinstance(x, Expr) else x) for node in scope.body)
            return tuple(replace(x, output=place(x.output, True)) if isinstance(x, Tasklet) else x for x in body)

        if lanes == 1:
            return replace(scope, body=(*taken, *computed(ZERO), *given))

        def in_lane(lane: Index) -> Body:
            index = scope.start + symbol(scope.symbol) * lanes + lane
            return context.when(at_most(index + 1, scope.stop), *substitute(computed(lane), {scope.symbol: index}))

        body = *taken, *context.lanes(lanes, in_lane), *given
        return replace(scope, start=ZERO, stop=words_in(scope.extent, lanes), body=body)


def _has_loops(body: Body) -> bool:
    return State(body).contains(Counted, nodes.While)
