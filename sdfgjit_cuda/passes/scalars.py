"""The flow of values through the scalars and symbols of a body."""

from collections import Counter
from collections.abc import Sequence

from sdfgjit.analysis.uses import read_counts
from sdfgjit.ir.nodes import Body, Node, State, Tasklet


def assigned_in(body: Body) -> frozenset[str]:
    """Return the containers that the body's own statements store to, whichever way control goes."""
    return frozenset(node.output.container for node in body if isinstance(node, Tasklet) and not node.wcr)


def live_in(body: Body, assigned: frozenset[str] = frozenset()) -> frozenset[str]:
    """Return the containers that may be read before the body stores to them. It is exact only for scalars."""
    found: set[str] = set()
    for node in body:
        updated = node.outputs if isinstance(node, Tasklet) and node.wcr else ()
        found |= {memlet.container for memlet in node.inputs + updated} - assigned
        found.update(*(live_in(nested, assigned) for nested in node.bodies))
        assigned |= assigned_in((node,))
    return frozenset(found)


def are_temporaries(body: Body, all_reads: Counter[str], carried: frozenset[str] = frozenset()) -> bool:
    """Whether the scalars that a loop's body assigns, but for those `carried`, reach no other trip or statement."""
    own_reads, live = read_counts(body), live_in(body)
    assigned = {memlet.container for node in body for memlet in node.outputs if not memlet.subset}
    return all(own_reads[name] == all_reads[name] and name not in live for name in assigned - carried)


def with_definitions(body: Body, definitions: Sequence[Node]) -> Body:
    """Return the body after those of the definitions, of scalars and symbols, that it needs directly or not."""
    for node in reversed(definitions):
        whole = State(body)
        if (node.writes | node.defines) & (whole.reads | whole.symbols):
            body = (node, *body)
    return body
