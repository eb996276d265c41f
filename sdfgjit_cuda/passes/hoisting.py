"""Takes out of the host's loops the launch shapes and allocations that are the same on every trip."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.ir.nodes import Assign, Body, Loop, Node, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_cuda.nodes import Kernel


def hoist_invariants(sdfg: SDFG) -> SDFG:
    return sdfg.with_body(tuple(_hoisted(sdfg.body)))


def _hoisted(body: Body) -> Iterable[Node]:
    for node in body:
        node = node if isinstance(node, Kernel) else node.with_bodies(_hoisted)
        if isinstance(node, (Loop, While)):
            varying, kept = set(node.defines), []
            for inner in node.body:
                if (
                    isinstance(inner, Assign)
                    and not inner.reads
                    and inner.symbols.isdisjoint(varying)
                    and _is_sole(inner, node)
                ):
                    varying.remove(inner.symbol)
                    yield inner
                else:
                    kept.append(inner)
            node = replace(node, body=tuple(kept))
        yield node


def _is_sole(definition: Assign, scope: Loop | While) -> bool:
    return sum(definition.symbol in node.defines for node in scope.body) == 1
