"""A state as it is drawn: nodes and edges. `dataflow.py` checks it and gives it its structured form."""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count, pairwise
from typing import Any, NamedTuple, Protocol, TypeVar

from sdfgjit.errors import InvalidSDFG, SourceLine
from sdfgjit.handbuilt.memlets import Memlet
from sdfgjit.handbuilt.parsing import Slice, to_range
from sdfgjit.handbuilt.reduce import Reduce
from sdfgjit.handbuilt.scopes import blaming
from sdfgjit.handbuilt.sources import callers_line
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.definition import LibraryNode


@dataclass(eq=False, repr=False)
class Vertex:
    """A node of a drawn state. `line` is where the user's code has added it."""

    name: str
    line: SourceLine = field(default_factory=callers_line, kw_only=True)

    ROLE = "node"

    def __repr__(self) -> str:
        return f"{self.ROLE} `{self.name}`"


# A node as the user may name it: a library node's own instance stands for its vertex.
Node = Vertex | LibraryNode
V = TypeVar("V", bound=Vertex)


class AccessNode(Vertex):
    """A container, at one point of the dataflow."""

    ROLE = "access node"


@dataclass(eq=False, repr=False)
class MapEntry(Vertex):
    """The start of a map, with the range of each of its parameters."""

    ranges: dict[str, Slice]

    ROLE = "map"


@dataclass(eq=False, repr=False)
class MapExit(Vertex):
    """The end of a map."""

    entry: MapEntry

    ROLE = "the exit of map"


@dataclass(eq=False, repr=False)
class Computation(Vertex):
    """A node with named input and output connectors."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(eq=False, repr=False)
class Tasklet(Computation):
    """A piece of Python code."""

    code: str

    ROLE = "tasklet"


@dataclass(eq=False, repr=False)
class Nested(Computation):
    """Another SDFG, whose arguments are the connectors."""

    sdfg: SDFG
    symbol_mapping: Mapping[str, Any]

    ROLE = "nested SDFG"


@dataclass(eq=False, repr=False)
class Library(Computation):
    """An instance of a library node."""

    definition: LibraryNode

    ROLE = "library node"


class Edge(NamedTuple):
    """A movement of data between connectors. With an empty memlet, it only orders its ends or joins two tasklets."""

    source: Vertex
    source_connector: str | None
    target: Vertex
    target_connector: str | None
    memlet: Memlet


class Buildable(Protocol):
    """A graph that has yet to be built, such as an `SDFGBuilder`."""

    def build(self) -> SDFG: ...


class State:
    """A dataflow graph. Its nodes run in any order that its edges allow."""

    def __init__(self, name: str, is_stream: Callable[[str], bool]) -> None:
        self.name, self._is_stream = name, is_stream
        self.vertices: list[Vertex] = []
        self.edges: list[Edge] = []
        # For `add_mapped_tasklet`: each container's latest access node, and the nodes that have read that.
        self._latest: dict[str, tuple[AccessNode, list[Vertex]]] = {}
        self._paths = count()

    def __repr__(self) -> str:
        return f"state `{self.name}`"

    def _add(self, vertex: V) -> V:
        self.vertices.append(vertex)
        return vertex

    def add_access(self, container: str) -> AccessNode:
        """A node through which edges read or write the container."""
        return self._add(AccessNode(container))

    add_read = add_write = add_access

    def add_tasklet(self, name: str, inputs: Iterable[str], outputs: Iterable[str], code: str) -> Tasklet:
        """A node of Python `code`, which reads the `inputs` and assigns the `outputs`. It sees the symbols and `np`."""
        return self._add(Tasklet(name, _connectors(inputs), _connectors(outputs), textwrap.dedent(code)))

    def add_map(self, name: str, ranges: Mapping[str, Any]) -> tuple[MapEntry, MapExit]:
        """The entry and the exit of a map over `{"i": "0:N"}`, outermost dimension first."""
        with blaming(self, f"map `{name}`"):
            entry = MapEntry(name, {parameter: to_range(each) for parameter, each in dict(ranges).items()})
        return self._add(entry), self._add(MapExit(name, entry))

    def add_node(self, node: LibraryNode) -> Library:
        """A node for an instance of a library node."""
        if not isinstance(node, LibraryNode):
            raise TypeError(f"add_node takes an instance of a LibraryNode, not {node!r}")
        return self._add(Library(type(node).__name__, tuple(node.inputs), tuple(node.outputs), node))

    def add_reduce(self, wcr: Any, axes: Iterable[int] | None = None, identity: complex | None = None) -> Library:
        """A `Reduce` node."""
        return self.add_node(Reduce(wcr, axes, identity))

    def add_nested_sdfg(
        self,
        sdfg: SDFG | Buildable,
        inputs: Iterable[str],
        outputs: Iterable[str],
        symbol_mapping: Mapping[str, Any] | None = None,
    ) -> Nested:
        """A node for another SDFG, whose arguments are the connectors.

        A symbol that is not mapped follows from a shape, or keeps its name.
        """
        inner = sdfg if isinstance(sdfg, SDFG) else sdfg.build()
        mapping = dict(symbol_mapping or {})
        return self._add(Nested(inner.name, _connectors(inputs), _connectors(outputs), inner, mapping))

    def add_edge(
        self, source: Node, source_connector: str | None, target: Node, target_connector: str | None, memlet: Memlet
    ) -> None:
        """Add an edge. What enters a map's entry or exit by `IN_x` leaves it by `OUT_x`."""
        if not isinstance(memlet, Memlet):
            raise TypeError(f"an edge carries a Memlet, not {memlet!r}")
        self.edges.append(Edge(self._own(source), source_connector, self._own(target), target_connector, memlet))

    def add_memlet_path(
        self, *path: Node, memlet: Memlet, src_conn: str | None = None, dst_conn: str | None = None
    ) -> None:
        """Add edges through map entries or exits. The memlet is the innermost one, and the others are derived."""
        vertices, number = list(map(self._own, path)), next(self._paths)
        if len(vertices) < 2 or not all(isinstance(each, (MapEntry, MapExit)) for each in vertices[1:-1]):
            raise InvalidSDFG(f"{self}: a memlet path has two ends, and only map entries and exits between them")
        for position, (source, target) in enumerate(pairwise(vertices), 2):
            leaving = src_conn if position == 2 else f"OUT_#{number}"
            entering = dst_conn if position == len(vertices) else f"IN_#{number}"
            is_ordering = memlet.data is None and src_conn is None and dst_conn is None
            self.add_edge(source, None if is_ordering else leaving, target, None if is_ordering else entering, memlet)

    def add_mapped_tasklet(
        self,
        name: str,
        ranges: Mapping[str, Any],
        inputs: Mapping[str, Memlet],
        code: str,
        outputs: Mapping[str, Memlet],
        input_nodes: Mapping[str, AccessNode] | None = None,
        output_nodes: Mapping[str, AccessNode] | None = None,
    ) -> tuple[Tasklet, MapEntry, MapExit]:
        """A tasklet in a map, with that map's entry and exit.

        Unless they are given, access nodes are made so that these calls run in order.
        """
        (entry, closing), tasklet = self.add_map(name, ranges), self.add_tasklet(name, inputs, outputs, code)
        self.add_edge(entry, None, tasklet, None, Memlet())
        self.add_edge(tasklet, None, closing, None, Memlet())
        for connector, memlet in inputs.items():
            container = self._container(memlet, tasklet)
            source = (input_nodes or {}).get(container) or self._read(container, closing)
            self.add_memlet_path(source, entry, tasklet, memlet=memlet, dst_conn=connector)
        targets = dict(output_nodes or {})
        for connector, memlet in outputs.items():
            if (container := self._container(memlet, tasklet)) not in targets:
                targets[container] = self._written(container, entry, closing)
            self.add_memlet_path(tasklet, closing, targets[container], memlet=memlet, src_conn=connector)
        return tasklet, entry, closing

    def _read(self, container: str, reader: MapExit) -> AccessNode:
        """The access node with the container's latest value, which now has one more reader."""
        if container not in self._latest:
            self._latest[container] = self.add_access(container), []
        node, readers = self._latest[container]
        readers.append(reader)
        return node

    def _written(self, container: str, entry: MapEntry, closing: MapExit) -> AccessNode:
        """A new access node for the container, ordered after the earlier one and its readers."""
        if container in self._latest and not self._is_stream(container):
            former, readers = self._latest[container]
            for earlier in (former, *(each for each in readers if each is not closing)):
                self.add_edge(earlier, None, entry, None, Memlet())
        self._latest[container] = self.add_access(container), []
        return self._latest[container][0]

    def _container(self, memlet: Memlet, tasklet: Tasklet) -> str:
        if not isinstance(memlet, Memlet) or memlet.data is None:
            reason = f"each connector needs a Memlet that names a container, not {memlet!r}"
            raise InvalidSDFG(f"{self}, {tasklet}: {reason}")
        return memlet.data

    def _own(self, node: Node) -> Vertex:
        """The vertex of this state that the user means."""
        for vertex in reversed(self.vertices):
            if vertex is node or (isinstance(vertex, Library) and vertex.definition is node):
                return vertex
        raise InvalidSDFG(f"{self}: {node!r} is not one of its nodes")


def _connectors(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str):
        raise TypeError(f"connectors are a collection of names, such as [{names!r}]")
    return tuple(sorted(names) if isinstance(names, (set, frozenset)) else names)
