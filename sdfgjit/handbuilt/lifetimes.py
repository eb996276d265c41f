"""Decides where each transient is allocated: in the innermost map or state around its uses, if its lifetime allows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from sdfgjit.errors import Fault
from sdfgjit.handbuilt.scopes import Program, Scope
from sdfgjit.handbuilt.states import AccessNode, Computation, MapEntry, State
from sdfgjit.handbuilt.topology import Topology
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Array, Lifetime
from sdfgjit.ir.expr import constant
from sdfgjit.ir.memlet import Memlet

# Where a transient is allocated. None stands for the whole SDFG.
Home = MapEntry | State | None


def homes_of(program: Program, topologies: Collection[Topology], on_edges: Collection[str]) -> dict[Home, list[str]]:
    """The transients that each place allocates. `on_edges` are the names that conditions and assignments read."""
    uses: defaultdict[str, dict[State, list[list[MapEntry]]]] = defaultdict(dict)
    for topology in topologies:
        for name, maps in _uses(topology):
            uses[name].setdefault(topology.state, []).append(maps)
    homes: defaultdict[Home, list[str]] = defaultdict(list)
    for name, container in program.containers.items():
        if container.is_global:
            continue
        lifetime, places = container.data.lifetime, {state: _innermost(paths) for state, paths in uses[name].items()}
        is_local = len(places) == 1 and name not in on_edges
        has_changing_shape = program.changing(container.data.symbols)
        if lifetime is Lifetime.SCOPE and is_local and (any(places.values()) or has_changing_shape):
            ((state, entry),) = places.items()
            homes[entry or state].append(name)
        else:
            for home in places if lifetime is Lifetime.STATE else [None]:
                homes[home].append(name)
    return homes


def _uses(topology: Topology) -> Iterator[tuple[str, list[MapEntry]]]:
    """Each use of a container in a state, with the maps around that use."""
    for vertex in topology.order:
        if isinstance(vertex, AccessNode):
            yield vertex.name, topology.maps_around(vertex)
        elif isinstance(vertex, Computation):  # An edge between two tasklets may name a container too.
            edges = topology.entering[vertex] + topology.leaving[vertex]
            yield from ((edge.memlet.data, topology.maps_around(vertex)) for edge in edges if edge.memlet.data)


def _innermost(paths: Iterable[Sequence[MapEntry]]) -> MapEntry | None:
    """The innermost map that is on all the paths."""
    common = [level[0] for level in zip(*paths, strict=False) if len(set(level)) == 1]
    return common[-1] if common else None


def allocated(scope: Scope, transients: Iterable[str], is_top: bool = False) -> tuple[nodes.Body, Scope]:
    """The nodes that allocate the transients, and the scope in which those exist.

    A scalar starts at zero. That is also how the optimizer knows which loops carry it.
    """
    program, placed = scope.program, dict(scope.placed)
    body: list[nodes.Node] = []
    for name in transients:
        declared = program.containers[name]
        changing = program.changing(declared.data.symbols)
        if is_top and changing:
            raise Fault(f"the shape of `{name}` changes with `{min(changing)}`, so it can only live within one state")
        container = declared.substitute(scope.meanings(declared.data.symbols))
        own = program.names.fresh(name) if container.data.lifetime is Lifetime.STATE else name
        placed[name] = own, container
        if isinstance(container.data, Array):
            body.append(nodes.Alloc(own, container.data, line=scope.line))
        else:
            body.append(nodes.Tasklet(Memlet.element(own), constant(0, container.data.dtype), line=scope.line))
    return tuple(body), replace(scope, placed=placed)
