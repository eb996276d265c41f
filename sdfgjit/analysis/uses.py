"""Def-use information: which nodes of a body allocate, write and read each container."""

from collections import Counter, defaultdict
from typing import NamedTuple

from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Alloc, Body, Node


class Temporary(NamedTuple):
    """An array that only passes from one node of a body to another."""

    allocation: Alloc
    producer: Node
    consumer: Node


class Uses:
    """The users of each container among the nodes of one body. A scope is a user of all that it touches inside.

    An `Alloc` that comes before all other uses is the container's allocation, and does not count as a user.
    In a pass, `context.uses(body)` keeps one of these for each body.
    """

    def __init__(self, body: Body) -> None:
        self._body = body
        self._positions: defaultdict[str, list[int]] = defaultdict(list)
        self.allocations: dict[str, Alloc] = {}
        for position, node in enumerate(body):
            if isinstance(node, Alloc) and node.container not in self._positions:
                self.allocations[node.container] = node
                self._positions[node.container] = []
            else:
                for name in node.touches:
                    self._positions[name].append(position)

    def positions(self, container: str) -> list[int]:
        """The places of the container's users in the body, in program order."""
        return self._positions[container]

    def users(self, container: str) -> list[Node]:
        """The nodes that read or write the container, in program order."""
        return [self._body[position] for position in self._positions[container]]

    def writers(self, container: str) -> list[Node]:
        """The users that write the container."""
        return [node for node in self.users(container) if container in node.writes]

    def temporary(self, container: str) -> Temporary | None:
        """The allocation and the two users of an array of this body, or None if it has more or fewer."""
        users = self.users(container)
        if container in self.allocations and len(users) == 2:
            return Temporary(self.allocations[container], *users)
        return None


def read_counts(body: Body) -> Counter[str]:
    """For each container, the number of memlets that read it, at any depth."""
    return Counter(memlet.container for node in walk(body) for memlet in node.inputs)


def use_counts(body: Body) -> Counter[str]:
    """For each container, the number of memlets that read or write it, at any depth."""
    return Counter(memlet.container for node in walk(body) for memlet in node.inputs + node.outputs)
