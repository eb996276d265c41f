"""Skipping the fill of an array of zeros whose memory is new from the system, so that unused pages stay unmapped.

This comes after the optimizer, which may have fused or removed the fill. What is left of it keeps its place, and its
number of trips is multiplied by a symbol that the allocation sets to 0 or 1.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import rewrite_bodies, walk
from sdfgjit.ir.data import Storage
from sdfgjit.ir.expr import Constant
from sdfgjit.ir.index import product, symbol
from sdfgjit.ir.interning import derived
from sdfgjit.ir.nodes import Alloc, Bind, Body, Branch, Counted, Invocation, Map, Node, State, Tasklet
from sdfgjit.ir.sdfg import SDFG


@dataclass(frozen=True, eq=False)
class AllocForZeros(Alloc):
    """An allocation that also defines the symbol `needs_filling`: 0 if the buffer holds only zeros, else 1."""

    needs_filling: str

    @derived
    def defines(self) -> frozenset[str]:
        return frozenset((self.needs_filling,))


def skip_needless_fills(sdfg: SDFG) -> SDFG:
    """The SDFG with such fills made conditional. It has a node for each of the original's, in the same order."""
    if sdfg.streams:  # A process keeps only the symbols of `Assign` across a wait.
        return sdfg

    def rewrite(body: Body) -> Iterable[Node]:
        for position, node in enumerate(body):
            if isinstance(node, Alloc) and _may_be_large(node):
                name, rest = f"{node.container}#needs_filling", body[position + 1 :]
                if (skipping := _skipping(rest, node.container, name)) != rest:
                    body = (*body[:position], AllocForZeros(node.container, node.data, name, line=node.line), *skipping)
        return body

    return sdfg.with_body(rewrite_bodies(sdfg.body, rewrite, holding=Alloc))


def _may_be_large(node: Alloc) -> bool:
    is_small = is_short(product(node.data.shape), tuning.FILL_MAX_UNCONDITIONAL)
    return node.data.storage is not Storage.STACK and not is_small


def _skipping(body: Body, container: str, needs_filling: str) -> Body:
    """The body, where the fills that come before any other store to their elements depend on the symbol.

    The iterations of a map store to different elements, so within one only the order in its body counts.
    """
    rewritten = list(body)
    for position, node in enumerate(body):
        if container not in node.touches:
            continue
        is_fill = _is_fill(node, container)
        if isinstance(node, Map) and is_fill and not is_short(node.extent, tuning.FILL_MAX_UNCONDITIONAL):
            rewritten[position] = replace(node, stop=node.start + node.extent * symbol(needs_filling))
        elif isinstance(node, (Map, State, Branch)):
            rewritten[position] = node.with_bodies(lambda inner: _skipping(inner, container, needs_filling))
        # Once the array is bound or lent, it may be written under another name.
        if node.contains(Bind, Invocation) or (container in node.writes and not is_fill):
            break
    return tuple(rewritten)


def _is_fill(node: Node, container: str) -> bool:
    """Whether all that the node does is to store zero bytes into the container."""
    return all(isinstance(each, (Counted, State)) or _stores_zero(each, container) for each in walk([node]))


def _stores_zero(node: Node, container: str) -> bool:
    if not isinstance(node, Tasklet) or node.wcr or node.output.container != container:
        return False
    return isinstance(node.value, Constant) and not any(node.value.bits)
