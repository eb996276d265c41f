"""Removes what no result, argument, check, callback or jump depends on."""

from collections import defaultdict
from collections.abc import Iterable

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.ir.bodies import rewrite_nodes
from sdfgjit.ir.nodes import PYTHON, Alloc, Assign, Bind, Break, Check, Invocation, Node, Raise, Return, While
from sdfgjit.ir.sdfg import SDFG


def remove_dead_code(sdfg: SDFG) -> SDFG:
    aliases = Aliases(sdfg)
    parents: dict[Node, list[Node]] = defaultdict(list)
    providers: dict[str, list[Node]] = defaultdict(list)
    pending: list[Node] = []

    def index(node: Node) -> None:
        for body in node.bodies:
            for inner in body:
                parents[inner].append(node)
                index(inner)
        if isinstance(node, Assign):
            providers[node.symbol].append(node)
        for memlet in node.outputs:
            stores = not isinstance(node, (Alloc, Bind, Invocation))
            for name in aliases.roots(memlet.container) if stores else (memlet.container,):
                providers[name].append(node)
        if isinstance(node, (Check, Raise, Return, Break, While, Invocation)):
            pending.append(node)

    for node in sdfg.body:
        index(node)
    live: set[Node] = set()
    for name in (*sdfg.arguments, *aliases.roots(PYTHON)):
        pending += providers.pop(name, ())
    while pending:
        if (node := pending.pop()) not in live:
            live.add(node)
            pending += parents[node]
            names = [memlet.container for memlet in node.inputs + node.outputs]
            for name in (*names, *(symbol for part in node.parts for symbol in part.symbols)):
                pending += providers.pop(name, ())

    def keep(node: Node) -> Iterable[Node]:
        return (node,) if (any(node.bodies) or node in live) else ()

    return sdfg.with_body(rewrite_nodes(sdfg.body, keep))
