"""Decides which maps and products are split."""

from collections.abc import Iterator
from dataclasses import dataclass

from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Body, Counted, Loop, Map, Node, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_mpi.transforms.layouts import Layouts
from sdfgjit_mpi.transforms.splits import Replicated, Split, split_of


@dataclass(frozen=True)
class Plan:
    splits: dict[Node, Split]
    # Why the other maps and library calls are replicated.
    reasons: dict[Node, str]


def plan(sdfg: SDFG, layouts: Layouts) -> Plan:
    found = Plan({}, {})
    for node, depth in _candidates(sdfg.body, 0):
        try:
            found.splits[node] = split_of(node, layouts, depth)
        except Replicated as reason:
            found.reasons[node] = str(reason)
    reduced = {layouts.leader(memlet.container) for split in found.splits.values() for memlet in split.reductions}
    reduced -= set(map(layouts.leader, layouts.distributed))
    for node, split in list(found.splits.items()):
        if split.writes and not split.reductions and reduced.issuperset(map(layouts.leader, split.writes)):
            if _is_cheap(node, layouts):
                del found.splits[node]
                found.reasons[node] = f"every rank gets all of `{min(split.writes)}` from a reduction anyway"
    return found


def _candidates(body: Body, depth: int) -> Iterator[tuple[Node, int]]:
    for node in body:
        if isinstance(node, (Map, LibraryNode)):
            yield node, depth
        else:
            for nested in node.bodies:
                yield from _candidates(nested, depth + isinstance(node, (Loop, While)))


def _is_cheap(node: Node, layouts: Layouts) -> bool:
    """Whether computing the result takes less than gathering it would."""
    if not isinstance(node, Map) or any(not layouts.group(name).isdisjoint(layouts.distributed) for name in node.reads):
        return False
    return not any(inner.contains(Counted) for inner in node.body) or not any(map(layouts.is_array, node.reads))
