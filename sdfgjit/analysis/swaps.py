"""The references that a loop only swaps (`a, b = b, a`). They take turns at the same buffers, but never meet in one."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations

from sdfgjit.ir.bodies import find
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Bind, Body, Carried, Repeating


def kept_apart(body: Body, roots: Callable[[str], frozenset[str]]) -> dict[str, frozenset[str]]:
    """For each swapped reference, the others of its loop. `roots` gives the buffers that a container may point into."""
    bindings = Counter(node.container for node in find(Bind, body))
    found = {}
    for before, loop in _loops(body):
        # Nothing else may bind the reference or its carrier, apart from the one binding that comes before the loop.
        plain = [each for each in loop.carried if bindings[each.reference] == 1 and bindings[each.carrier] == 2]
        first = swapped(plain, before)
        if all(roots(a.container).isdisjoint(roots(b.container)) for a, b in combinations(first.values(), 2)):
            found.update({name: frozenset(first) - {name} for name in first})
    return found


def swapped(carried: list[Carried], before: Body) -> dict[str, Memlet]:
    """The references that each trip permutes among themselves, with where each points on the first trip.

    `before` is what precedes the loop in its body.
    """
    initial = {node.container: node.source for node in before if isinstance(node, Bind)}
    carried = [each for each in carried if each.carrier in initial]
    while len(passed_on := [x for x in carried if any(x.reference == y.successor for y in carried)]) < len(carried):
        carried = passed_on
    return {each.reference: initial[each.carrier] for each in carried}


def _loops(body: Body) -> Iterator[tuple[Body, Repeating]]:
    """Each loop that binds something, with the nodes that precede it in its body."""
    for position, node in enumerate(body):
        if node.bodies and node.contains(Bind):
            if isinstance(node, Repeating):
                yield body[:position], node
            for nested in node.bodies:
                yield from _loops(nested)
