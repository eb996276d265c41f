"""The dataflow multigraph of a state, derived from its nodes' memlets."""

from collections.abc import Mapping
from dataclasses import dataclass

from sdfgjit.analysis.dependence import private_to
from sdfgjit.analysis.propagation import Movement, propagate
from sdfgjit.ir.data import Data, Scalar
from sdfgjit.ir.nodes import Map, Node, State


@dataclass(frozen=True)
class AccessNode:
    """A container between two writes to it."""

    container: str
    version: int


@dataclass(frozen=True)
class Edge:
    source: AccessNode | Node
    target: AccessNode | Node
    movement: Movement


def edges(state: State, data: Mapping[str, Data]) -> list[Edge]:
    scalars = [name for name, descriptor in data.items() if isinstance(descriptor, Scalar)]
    versions: dict[str, int] = {}
    found = []
    for node in state.body:
        hidden = private_to(node.body, scalars) if isinstance(node, Map) else frozenset()
        for name, movement in propagate(node, data, is_write=False).items():
            if name not in hidden:
                found.append(Edge(AccessNode(name, versions.get(name, 0)), node, movement))
        for name, movement in propagate(node, data, is_write=True).items():
            if name not in hidden:
                versions[name] = versions.get(name, 0) + 1
                found.append(Edge(node, AccessNode(name, versions[name]), movement))
    return found
