"""What a drawn state means: which map each node is in, what runs after what, and where each edge's data is from."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import networkx

from sdfgjit.errors import InvalidSDFG
from sdfgjit.handbuilt.states import AccessNode, Computation, Edge, Library, MapEntry, MapExit, State, Vertex

Connectors = tuple[str, ...]


@dataclass(eq=False, repr=False)
class Copy(Vertex):
    """The node that stands on an edge which has a container at each end of its path."""

    edge: Edge

    ROLE = "the copy"


class Topology:
    """The checked structure of one state. `order` is a topological order, and `scopes` has each node's map."""

    def __init__(self, state: State, is_stream: Callable[[str], bool]) -> None:
        self.state = state
        self.entering: defaultdict[Vertex, list[Edge]] = defaultdict(list)
        self.leaving: defaultdict[Vertex, list[Edge]] = defaultdict(list)
        self.exits = {vertex.entry: vertex for vertex in state.vertices if isinstance(vertex, MapExit)}
        for edge in map(_with_sole_connectors, state.edges):
            self.entering[edge.target].append(edge)
            self.leaving[edge.source].append(edge)
        for vertex in state.vertices:
            self._check_connectors(vertex)
        self._graph = self._ordering(is_stream)
        self.order = self._sorted()
        self.scopes: dict[Vertex, MapEntry | None] = {}
        for vertex in self.order:
            self.scopes[vertex] = self._scope(vertex)
        for vertex, scope in self.scopes.items():
            if scope and self.exits[scope] not in self._after(vertex):
                self.fail(vertex, f"it is inside {scope}, but no path leads from it to that map's exit")

    def fail(self, vertex: Vertex, reason: str) -> NoReturn:
        """Raise `InvalidSDFG` for a node of this state."""
        raise InvalidSDFG(f"{self.state}, {vertex}: {reason}")

    def units(self, scope: MapEntry | None) -> list[Vertex]:
        """The nodes that do work directly inside a map, or inside none, in a valid order."""
        return [v for v in self.order if self.scopes[v] is scope and isinstance(v, (Computation, Copy, MapEntry))]

    def successors(self, unit: Vertex) -> set[Vertex]:
        """The nodes that have to run after a unit."""
        return self._after(self.exits[unit] if isinstance(unit, MapEntry) else unit)

    def maps_around(self, vertex: Vertex) -> list[MapEntry]:
        """The maps that a node is inside, outermost first."""
        scope = self.scopes[vertex]
        return [*self.maps_around(scope), scope] if scope else []

    def origin(self, edge: Edge) -> Edge:
        """The first edge of the path that this one ends."""
        while isinstance(edge.source, MapEntry):
            (edge,) = self._across(edge.source, edge, self.entering[edge.source])
        return edge

    def destinations(self, edge: Edge) -> list[Edge]:
        """The last edges of the paths that this one starts."""
        if not isinstance(edge.target, MapExit):
            return [edge]
        onward = self._across(edge.target, edge, self.leaving[edge.target])
        return [last for each in onward for last in self.destinations(each)]

    def _across(self, border: Vertex, edge: Edge, others: list[Edge]) -> list[Edge]:
        """The edges on the other side of an entry or exit. Without connectors, they are those of the same container."""
        passage = _passage(border, edge)
        found = [other for other in others if _passage(border, other) == passage]
        name = _connector(border, edge) or edge.memlet
        if not found:
            self.fail(border, f"the connector {name} dangles: nothing is on its other side")
        if len(found) > 1 and isinstance(border, MapEntry) and edge.source is border:
            self.fail(border, f"more than one edge enters for {name}")
        return found

    def _check_connectors(self, vertex: Vertex) -> None:
        """Refuse a node whose edges do not match its connectors."""
        entering, leaving = self.entering[vertex], self.leaving[vertex]
        if isinstance(vertex, (MapEntry, MapExit)):
            for edges, others in ((entering, leaving), (leaving, entering)):
                for edge in (each for each in edges if _passage(vertex, each)):
                    self._across(vertex, edge, others)
        elif isinstance(vertex, Computation):
            # A library node may read its outputs.
            readable = vertex.inputs + vertex.outputs if isinstance(vertex, Library) else vertex.inputs
            self._check_side(vertex, "input", entering, readable, vertex.inputs)
            self._check_side(vertex, "output", leaving, vertex.outputs, vertex.outputs)

    def _check_side(
        self, vertex: Vertex, side: str, edges: list[Edge], allowed: Connectors, needed: Connectors
    ) -> None:
        """Refuse edges that use a connector which is not allowed, or that leave a needed one unused."""
        used = [_connector(vertex, edge) for edge in edges if _connector(vertex, edge) or edge.memlet.data]
        for name in used:
            if name not in allowed:
                self.fail(vertex, f"it has no {side} connector `{name}`, only {list(allowed)}")
            if side == "input" and used.count(name) > 1:
                self.fail(vertex, f"more than one edge enters its connector `{name}`")
        for name in (name for name in needed if name not in used):
            self.fail(vertex, f"its {side} connector `{name}` dangles: it has no edge")

    def _ordering(self, is_stream: Callable[[str], bool]) -> networkx.DiGraph:
        """The graph of what runs before what. A stream orders its elements, not the nodes at its ends."""
        graph = networkx.DiGraph()
        graph.add_nodes_from(self.state.vertices)
        graph.add_edges_from(self.exits.items())
        for edge in (edge for edges in list(self.leaving.values()) for edge in edges):
            source, target = edge.source, edge.target
            joins_containers = isinstance(source, (AccessNode, MapEntry)) and isinstance(target, (AccessNode, MapExit))
            if edge.memlet.data and joins_containers:
                target = Copy(f"{edge.memlet}", edge, line=edge.target.line)
                graph.add_edge(target, edge.target)
            if not (isinstance(source, AccessNode) and is_stream(source.name)):
                graph.add_edge(source, target)
        return graph

    def _sorted(self) -> list[Vertex]:
        """The nodes in topological order, and otherwise in the order in which they were added."""
        positions = {vertex: position for position, vertex in enumerate(self._graph)}
        try:
            return list(networkx.lexicographical_topological_sort(self._graph, positions.get))
        except networkx.NetworkXUnfeasible:
            cycle = [source for source, _ in networkx.find_cycle(self._graph)]
        self.fail(cycle[0], f"it is on a cycle, through {', '.join(map(str, cycle[1:] or cycle))}")

    def _scope(self, vertex: Vertex) -> MapEntry | None:
        """The map that a node is directly inside. For an exit, it is the one around that exit's own map."""
        predecessors = self._graph.predecessors(vertex)
        found = {each if isinstance(each, MapEntry) else self.scopes[each]: each for each in predecessors}
        if len(found) > 1:
            one, other, *_ = found.values()
            self.fail(vertex, f"its edges from {one} and {other} come from different maps; lead them through the entry")
        return self.scopes[vertex.entry] if isinstance(vertex, MapExit) else next(iter(found), None)

    def _after(self, vertex: Vertex) -> set[Vertex]:
        return set(networkx.descendants(self._graph, vertex))


def _connector(vertex: Vertex, edge: Edge) -> str | None:
    """The connector by which the edge meets the vertex."""
    return edge.source_connector if edge.source is vertex else edge.target_connector


def _passage(border: Vertex, edge: Edge) -> str | None:
    """The name that an edge shares with those that continue it on the other side of an entry or exit."""
    connector = _connector(border, edge)
    return connector.removeprefix("OUT_" if edge.source is border else "IN_") if connector else edge.memlet.data


def _with_sole_connectors(edge: Edge) -> Edge:
    """The edge, with a library node's connector filled in if that is its only input or output."""
    source, target = edge.source, edge.target
    if edge.memlet.data and isinstance(source, Library) and len(source.outputs) == 1:
        edge = edge._replace(source_connector=edge.source_connector or source.outputs[0])
    if edge.memlet.data and isinstance(target, Library) and len(target.inputs) == 1:
        edge = edge._replace(target_connector=edge.target_connector or target.inputs[0])
    return edge
