"""Gives a drawn state its structured form, and finds what races in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import Relation, allocated_in, touched
from sdfgjit.analysis.races import find_race
from sdfgjit.errors import Fault
from sdfgjit.handbuilt.lifetimes import Home, allocated
from sdfgjit.handbuilt.operands import lower_copy, lower_library, lower_nested
from sdfgjit.handbuilt.parsing import trips
from sdfgjit.handbuilt.ports import Port, checked_step, port_of
from sdfgjit.handbuilt.scopes import Scope, blaming
from sdfgjit.handbuilt.states import AccessNode, Computation, Edge, Library, MapEntry, Nested, Tasklet, Vertex
from sdfgjit.handbuilt.tasklets import lower_tasklet
from sdfgjit.handbuilt.topology import Copy, Topology
from sdfgjit.handbuilt.transfers import Sink, Wire
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import nested_in
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.index import ONE, ZERO, symbol
from sdfgjit.ir.nodes import Body, Counted


def lower_state(
    topology: Topology, scope: Scope, homes: Mapping[Home, Sequence[str]], assigned: frozenset[str]
) -> Body:
    """The structured body of a state. `assigned` are the variables that are set on every path to it."""
    written = (v.name for v in topology.order if isinstance(v, AccessNode) and topology.entering[v])
    scope = scope.anew(assigned, frozenset(written))
    body = _Lowering(topology, homes).scope(None, scope)
    return (*scope.prelude, *body)


class _Lowering:
    """The lowering of one state, which remembers the wires between its tasklets."""

    def __init__(self, topology: Topology, homes: Mapping[Home, Sequence[str]]) -> None:
        self._topology, self._homes = topology, homes
        self._wires: defaultdict[tuple[Vertex, str | None], Wire] = defaultdict(Wire)
        # The containers whose dynamic memlets say that the subsets tell less than the author knows.
        self._trusted: set[str] = set()

    def scope(self, entry: MapEntry | None, scope: Scope) -> Body:
        """The body of a map, or of the state itself. Parts that only streams connect run concurrently."""
        topology = self._topology
        with blaming(topology.state, *filter(None, [entry])):
            allocations, scope = allocated(scope, self._homes.get(entry or topology.state, ()))
        bodies: dict[Vertex, Body] = {}
        for unit in topology.units(entry):
            own = replace(scope, line=unit.line, guards=scope.guards if entry else [])
            with blaming(topology.state, unit):
                body = self._unit(unit, own)
            bodies[unit] = body if entry else (*own.guards, *body)
        allocations += tuple(w.allocation for (v, _), w in self._wires.items() if w.allocation and v in bodies)
        later = {unit: topology.successors(unit) for unit in bodies}
        unordered = [pair for pair in combinations(bodies, 2) if pair[1] not in later[pair[0]]]
        for first, second in unordered:
            around: list[tuple[Counted, Relation]] = [(each, "=") for each in scope.counted]
            if race := find_race(bodies[first], bodies[second], around, frozenset(self._trusted)):
                remedy = "an edge between them would order them"
                topology.fail(second, f"it races with {first} for {race[0].memlet}; {remedy}")
        streaming = {unit for unit, body in bodies.items() if any(node.contains(nodes.StreamAccess) for node in body)}
        if not any(streaming.issuperset(pair) for pair in unordered):
            return (*allocations, *(node for body in bodies.values() for node in body))
        names = {unit: scope.program.names.fresh(unit.name) for unit in bodies}
        processes = []
        for unit, body in bodies.items():
            earlier = tuple(names[each] for each in bodies if unit in later[each])
            processes.append(nodes.Process(names[unit], earlier, body, line=unit.line))
        return (*allocations, nodes.Concurrent(tuple(processes)))

    def _unit(self, unit: Vertex, scope: Scope) -> Body:
        """The nodes for one map, copy, tasklet, library node or nested SDFG."""
        topology = self._topology
        if isinstance(unit, MapEntry):
            return self._map(unit, scope)
        if isinstance(unit, Copy):
            source, targets = topology.origin(unit.edge).source, [e.target for e in topology.destinations(unit.edge)]
            if not all(isinstance(end, AccessNode) for end in (source, *targets)):
                raise Fault("a copy runs from an access node to an access node")
            copies = [lower_copy(scope, source.name, target.name, unit.edge.memlet) for target in targets]
            return tuple(chain(*copies))
        assert isinstance(unit, Computation)
        inputs = {e.target_connector: self._source(e, scope) for e in topology.entering[unit] if e.target_connector}
        outputs: defaultdict[str, list[Sink]] = defaultdict(list)
        for edge in topology.leaving[unit]:
            if edge.source_connector and (sink := self._sink(edge, scope)) not in outputs[edge.source_connector]:
                outputs[edge.source_connector].append(sink)
        if isinstance(unit, Tasklet):
            return lower_tasklet(scope, unit.code, inputs, outputs)
        ports = {name: sinks[0] for name, sinks in outputs.items() if len(sinks) == 1 and isinstance(sinks[0], Port)}
        for name in outputs.keys() - ports.keys():
            raise Fault(f"its output `{name}` needs exactly one edge, to a container")
        if isinstance(unit, Library):
            return lower_library(scope, unit, inputs, ports)
        assert isinstance(unit, Nested)
        body = lower_nested(scope, unit, inputs, ports)
        # Built by itself, it took its arguments not to overlap.
        views = {name: port.view.container for name, port in (inputs | ports).items()}
        if any(list(views.values()).count(views[name]) > 1 for name in ports):
            for node, around in _maps_in(body, scope.counted):
                self._check_map(node, around, scope)
        return body

    def _source(self, edge: Edge, scope: Scope) -> Port:
        """The port that an input connector reads."""
        first = self._topology.origin(edge)
        if edge.memlet.data is not None:
            return self._port(edge, [first.source], scope, False)
        port, connector = self._wires[first.source, first.source_connector].port, edge.target_connector
        if port is None:
            raise Fault(f"the edge to its connector `{connector}` has an empty memlet, and comes from no tasklet")
        return port

    def _sink(self, edge: Edge, scope: Scope) -> Sink:
        """The port or the wire that an output connector writes."""
        if edge.memlet.data is not None:
            return self._port(edge, [each.target for each in self._topology.destinations(edge)], scope, True)
        if not isinstance(edge.target, (Computation, MapEntry)):
            raise Fault(f"the edge from its connector `{edge.source_connector}` to {edge.target} has an empty memlet")
        return self._wires[edge.source, edge.source_connector]

    def _port(self, edge: Edge, ends: Sequence[Vertex], scope: Scope, is_output: bool) -> Port:
        """The port for an edge's memlet, which has to name the container at the `ends` of its path."""
        for end in ends:
            if isinstance(end, AccessNode) and end.name != edge.memlet.data:
                raise Fault(f"{edge.memlet} is on a path that ends at {end}")
        port = port_of(scope, edge.memlet, is_output)
        if port.dynamic and not isinstance(port.data, Scalar):
            self._trusted.add(port.view.container)
        return port

    def _map(self, entry: MapEntry, scope: Scope) -> Body:
        """The nest of maps for a map entry, or of loops if its iterations have to run in order."""
        outer = scope
        for parameter, raw in entry.ranges.items():
            assert raw.start is not None and raw.stop is not None
            start, stop, step = scope.index(raw.start), scope.index(raw.stop), checked_step(scope, raw.step)
            low, high = (start, stop) if step is ONE else (ZERO, trips(start, stop, step))
            name = scope.program.counter(parameter, low, high)
            value = symbol(name) if step is ONE else start + step * symbol(name)
            dimension = nodes.Map(name, low, high, (), line=entry.line)
            scope = replace(scope, values={**scope.values, parameter: value}, maps=(*scope.maps, dimension))
        body, dimensions = self.scope(entry, scope), scope.maps[len(outer.maps) :]
        # Streams keep their order, and references cannot be bound in a map.
        is_ordered = any(node.contains(nodes.StreamAccess, nodes.Bind) for node in body)
        if not any(node.contains(nodes.StreamAccess) for node in body):
            for depth, each in enumerate(dimensions):
                (node,) = nested_in(dimensions[depth:], body)
                self._check_map(replace(each, body=node.bodies[0]), outer.counted + dimensions[:depth], outer)
        loops = (nodes.Loop(each.symbol, each.start, each.stop, (), line=each.line) for each in dimensions)
        return nested_in(loops if is_ordered else dimensions, body)

    def _check_map(self, node: Counted, around: Sequence[Counted], scope: Scope) -> None:
        """Refuse a map whose iterations race. `scope` is outside it, and so has the containers that they share."""
        shared = {name: container.data for name, container in scope.placed.values()}
        for access in accesses_in(node.body):
            if access.is_write and not access.wcr and isinstance(shared.get(access.memlet.container), Scalar):
                raise Fault(f"its iterations race to write the scalar `{access.memlet}`; give that memlet a WCR")
        private = (touched(node.body) - shared.keys()) | allocated_in(node.body)
        relations: list[tuple[Counted, Relation]] = [*((each, "=") for each in around), (node, "<")]
        race = not is_short(node.extent, 1) and find_race(node.body, node.body, relations, private | self._trusted)
        if race:
            one, other = (f"{'write' if each.is_write else 'read'} {each.memlet}" for each in race)
            remedy = "a WCR" if all(each.is_write for each in race) else "another container"
            raise Fault(f"its iterations race: one may {one} where another may {other}; that needs {remedy}")


def _maps_in(body: Body, around: tuple[Counted, ...]) -> Iterator[tuple[Counted, tuple[Counted, ...]]]:
    """Each map in the body, with the loops and maps around it."""
    for node in body:
        if isinstance(node, nodes.Map):
            yield node, around
        for inner in node.bodies:
            yield from _maps_in(inner, (*around, node) if isinstance(node, Counted) else around)
