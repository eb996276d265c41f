"""Decides where and when transients live: small ones on the stack, the rest hoisted out of loops."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.ir.bodies import rewrite_nodes, walk
from sdfgjit.ir.data import Storage
from sdfgjit.ir.index import product
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Counted, Loop, Map, Node, Return, While
from sdfgjit.ir.sdfg import SDFG

_LARGEST_ON_STACK = 4096


def _escaping(sdfg: SDFG) -> frozenset[str]:
    returns = (node for node in walk(sdfg.body) if isinstance(node, Return))
    return Aliases(sdfg).bound | {
        value.container for node in returns for value in node.values if isinstance(value, Memlet)
    }


def place_on_stack(sdfg: SDFG) -> SDFG:
    escaping = _escaping(sdfg)

    def rewrite(node: Node) -> Iterable[Node]:
        if isinstance(node, Alloc) and node.container not in escaping:
            size = product(node.data.shape) * node.data.dtype.itemsize
            if size.is_constant and 0 <= size.offset <= _LARGEST_ON_STACK:
                return (replace(node, data=replace(node.data, storage=Storage.STACK)),)
        return (node,)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def hoist_allocations(sdfg: SDFG) -> SDFG:
    escaping = _escaping(sdfg)

    def rewrite(node: Node) -> Iterable[Node]:
        if not isinstance(node, (Counted, While)) or (isinstance(node, Map) and node.parallel):
            return (node,)
        hoisted = [
            inner
            for inner in node.body
            if isinstance(inner, Alloc)
            and inner.data.storage is Storage.HEAP
            and inner.container not in escaping
            and inner.symbols.isdisjoint(node.defines)
        ]
        if not hoisted:
            return (node,)
        body = tuple(inner for inner in node.body if inner not in hoisted)
        # Iterations that share a buffer are no longer independent.
        scope = (
            Loop(node.symbol, node.start, node.stop, body, line=node.line)
            if isinstance(node, Map)
            else replace(node, body=body)
        )
        return (*hoisted, scope)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))
