"""Which containers carry a value into a node, and which carry one out of it."""

from collections.abc import Mapping
from typing import NamedTuple

from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.nodes import Body, Node
from sdfgjit.ir.sdfg import SDFG

Names = frozenset[str]
# By the label of a block that is left, or None for the way out at the end.
Exits = Mapping[str | None, Names]

_NONE: Names = frozenset()


class _Summary(NamedTuple):
    """The containers whose earlier value some code may use, and for each way out, those that it has surely replaced."""

    used: Names
    exits: Exits


class Liveness:
    """The live containers of one SDFG. The value of an array is its address, so a store to an element uses it."""

    def __init__(self, sdfg: SDFG) -> None:
        self._data = sdfg.data
        self._tokens = frozenset((nodes.PYTHON, *sdfg.states))  # They only keep nodes in order.
        self._summaries: dict[Node, _Summary] = {}
        self._leaving: dict[Node, Names] = {}
        self._follow(sdfg.prologue + sdfg.body, {None: _NONE})

    def entering(self, node: Node) -> Names:
        """The containers whose value from before the node it may use."""
        return self._of_node(node).used

    def leaving(self, node: Node) -> Names:
        """The containers that a loop or a call gives a value which may be used after it."""
        changed = self.rebound(node).union(name for name in node.writes if isinstance(self._data.get(name), Scalar))
        return changed & self._leaving[node]

    def rebound(self, node: Node) -> Names:
        """The arrays and references that the node allocates, binds or frees."""
        if not node.contains(nodes.Alloc, nodes.Bind, nodes.Free, nodes.Invocation):
            return _NONE
        found = set()
        for each in walk([node]):
            if isinstance(each, (nodes.Alloc, nodes.Bind, nodes.Free)):
                found.add(each.container)
            elif isinstance(each, nodes.Invocation):
                found.update(name for name, data in each.results if not isinstance(data, Scalar))
        return frozenset(found)

    def only_ends(self, body: Body) -> bool:
        """Whether the body can reach its end, and breaks out of no block."""
        return list(self._of_body(body).exits) == [None]

    def _follow(self, body: Body, live: Exits) -> None:
        """Note what is live after each loop and call in a body, given what is live at each way out of the body."""
        for node in reversed(body):
            summary, after = self._of_node(node), live[None]
            if isinstance(node, (nodes.Counted, nodes.While, nodes.NestedSDFG)):
                # One node may stand in several places.
                self._leaving[node] = after.union(self._leaving.get(node, ()), *(live[way] for way in summary.exits))
            # Code that cannot be reached is translated too, so it counts as following.
            before = summary.used.union(*(live[way] - gone for way, gone in {None: _NONE, **summary.exits}.items()))
            if node.bodies and node.contains(nodes.Counted, nodes.While, nodes.NestedSDFG):
                inner = dict(live)
                if isinstance(node, nodes.Block):
                    inner[node.label] = after
                elif isinstance(node, (nodes.Counted, nodes.While)):
                    inner[None] = before
                for nested in node.bodies:
                    self._follow(nested, inner)
            live = {**live, None: before}

    def _of_body(self, body: Body) -> _Summary:
        used: set[str] = set()
        replaced: set[str] = set()
        exits: dict[str | None, Names] = {}
        reaches_end = True
        for node in body:
            summary = self._of_node(node)
            used |= summary.used - replaced
            for way, gone in summary.exits.items():
                if way is not None:
                    _merge(exits, way, gone | replaced)
            replaced.update(summary.exits.get(None, ()))
            reaches_end &= None in summary.exits
        return _Summary(frozenset(used), exits | {None: frozenset(replaced)} if reaches_end else exits)

    def _of_node(self, node: Node) -> _Summary:
        if (summary := self._summaries.get(node)) is None:
            summary = self._summaries[node] = self._of_scope(node) if node.bodies else self._of_statement(node)
        return summary

    def _of_scope(self, node: Node) -> _Summary:
        parts = [self._of_body(body) for body in node.bodies]
        exits: dict[str | None, Names] = {}
        for part in parts:
            for way, gone in part.exits.items():
                _merge(exits, None if isinstance(node, nodes.Block) and way == node.label else way, gone)
        if isinstance(node, nodes.While):
            exits.pop(None, None)
        elif not isinstance(node, (nodes.Branch, nodes.Block, nodes.State)):  # It may have no trip.
            exits[None] = _NONE
        return _Summary(_NONE.union((each.container for each in node.inputs), *(part.used for part in parts)), exits)

    def _of_statement(self, node: Node) -> _Summary:
        replaced = _NONE
        if isinstance(node, (nodes.Alloc, nodes.Bind)):
            replaced = node.writes
        elif isinstance(node, nodes.Invocation):
            replaced = frozenset(dict(node.results))
        elif isinstance(node, nodes.Tasklet) and not node.wcr and isinstance(self._data[node.output.container], Scalar):
            replaced = node.writes
        used = (node.reads | (node.writes - replaced)) - self._tokens
        if isinstance(node, (nodes.Return, nodes.Raise)):
            return _Summary(used, {})
        return _Summary(used, {node.label if isinstance(node, nodes.Break) else None: replaced})


def _merge(exits: dict[str | None, Names], way: str | None, replaced: Names) -> None:
    """Add a path to a way out."""
    exits[way] = exits[way] & replaced if way in exits else replaced
