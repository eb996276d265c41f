"""The references that a loop only swaps (`a, b = b, a`). They take turns at the same buffers, but never meet in one."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations, takewhile

from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Assign, Bind, Body, Free, Loop, While


def kept_apart(body: Body, roots: Callable[[str], frozenset[str]]) -> dict[str, frozenset[str]]:
    """For each such reference, the others of its loop."""
    bindings = Counter(node.container for node in walk(body) if isinstance(node, Bind))
    found = {}
    for before, loop in _loops(body):
        first = _first_arrays(before, loop.body, bindings)
        if all(roots(one).isdisjoint(roots(other)) for one, other in combinations(first.values(), 2)):
            found.update({name: frozenset(first) - {name} for name in first})
    return found


def _loops(body: Body) -> Iterator[tuple[Body, Loop | While]]:
    for position, node in enumerate(body):
        if node.bodies and node.contains(Bind):
            if isinstance(node, (Loop, While)):
                yield body[:position], node
            for nested in node.bodies:
                yield from _loops(nested)


def _first_arrays(before: Body, trip: Body, bindings: Counter[str]) -> dict[str, str]:
    """What each swapped reference points at on the first trip.

    A trip starts by binding each to its carrier, which is bound once before the loop and once later in the trip.
    """
    start = tuple(takewhile(lambda node: isinstance(node, (Assign, Bind, Free)), trip))
    entries, exits = _sources(before), _sources(trip[len(start) :])
    carriers = {
        name: carrier
        for name, carrier in _sources(start).items()
        if bindings[name] == 1 and bindings[carrier] == 2 and carrier in entries and carrier in exits
    }
    # Narrow them down to those that are permuted.
    while len(passed_on := {exits[carrier] for carrier in carriers.values()} & carriers.keys()) < len(carriers):
        carriers = {name: carrier for name, carrier in carriers.items() if name in passed_on}
    return {name: entries[carrier] for name, carrier in carriers.items()}


def _sources(body: Body) -> dict[str, str]:
    return {node.container: node.source.container for node in body if isinstance(node, Bind)}
