"""Backward slices: the nodes that some chosen ones depend on. They go by names, without regard to program order."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Set
from functools import partial

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.interning import derived_function
from sdfgjit.ir.nodes import Alloc, Bind, Block, Body, Break, Check, Invocation, Node, Raise, Return, While


def backward_slice(body: Body, seeds: Iterable[Node], stores_to: Callable[[Node], Iterable[str]]) -> set[Node]:
    """The seeds, the scopes around them, and in turn all that gives those a container, a symbol or a jump.

    `stores_to` gives the containers that a node without a body counts as providing.
    """
    parents: defaultdict[Node, list[Node]] = defaultdict(list)
    providers: defaultdict[str, list[Node]] = defaultdict(list)
    for node in walk(body):
        if node.BODIES:
            for inner in node.children:
                parents[inner].append(node)
        else:
            for name in (*stores_to(node), *node.defines, *node.open_labels):
                providers[name].append(node)
    needed, pending = set[Node](), list(seeds)
    while pending:
        if (node := pending.pop()) not in needed:
            needed.add(node)
            pending += parents.get(node, ())
            for name in _needs(node):
                if name in providers:
                    pending += providers.pop(name)
    return needed


@derived_function
def _needs(node: Node) -> tuple[str, ...]:
    """The containers and symbols that a node itself uses, or a block's label."""
    if isinstance(node, Block):
        return (node.label,)
    containers = [memlet.container for memlet in node.inputs + node.outputs]
    return (*containers, *[name for part in node.parts for name in part.symbols])


def live_nodes(body: Body, aliases: Aliases, visible: Set[str] = frozenset()) -> set[Node]:
    """The slice for all that can be observed: checks, jumps, calls, endless loops, and stores to `visible` memory."""

    def stores_to(node: Node) -> frozenset[str]:
        if aliases.rooted.isdisjoint(node.writes) or isinstance(node, (Alloc, Bind, Invocation)):
            return node.writes
        return frozenset().union(*map(aliases.roots, node.writes))

    def is_observed(node: Node) -> bool:
        has_effect = isinstance(node, (Check, Raise, Return, Break, While, Invocation))
        return has_effect or not (node.BODIES or visible.isdisjoint(stores_to(node)))

    return backward_slice(body, filter(is_observed, walk(body)), stores_to)


def restricted(body: Body, kept: Set[Node]) -> Body:
    """The body with only the nodes of a slice."""
    visit = partial(restricted, kept=kept)
    return tuple([node.with_bodies(visit) if node.BODIES else node for node in body if node in kept])
