"""Carries scalars between kernels and the host.

A scalar that the device computes lives in a *slot*, which is an array of no axes in the device's memory. The host
fetches it only to decide something. Any other scalar lives on the host, and kernels get it as a parameter.
"""

from collections.abc import Collection
from dataclasses import replace

from sdfgjit.analysis.dependence import touched
from sdfgjit.ir.bodies import renamed, rewrite_kind, walk
from sdfgjit.ir.expr import Expr, Read
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Invocation, Map, Node, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.rewriter import Rewriter, element
from sdfgjit_cuda.nodes import SLOT, Fetch, Region
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.scalars import assigned_in, live_in


def separate_given_scalars(sdfg: SDFG) -> SDFG:
    """Return the SDFG with a copy of each scalar that tasklets store to, and that the caller or a call also gives.

    What is given has to be on the host, whereas the copy is free to live in a slot.
    """
    rewriter, body = Rewriter(sdfg.names, sdfg.data), sdfg.body
    stored = {memlet.container for node in walk(body) if not isinstance(node, Invocation) for memlet in node.outputs}
    returned = {name for node in walk(body) if isinstance(node, Invocation) for name, _ in node.results}
    at_entry = sdfg.arguments.keys() | State(sdfg.prologue).writes
    copies: dict[str, Tasklet] = {}
    for name in sorted(filter(rewriter.is_scalar, stored & (returned | at_entry))):
        own = rewriter.scalar(name, sdfg.data[name].dtype)
        copies[name] = rewriter.store(own, Memlet.element(name))
        body = renamed(body, name, own.container)

    def with_copies(call: Invocation) -> Body:
        return call, *(replace(copies[name], line=call.line) for name, _ in call.results if name in copies)

    first = (copy for name, copy in copies.items() if name in at_entry)
    return sdfg.with_body((*first, *rewrite_kind(body, Invocation, with_copies)))


class Slots:
    """The slots of one SDFG, and the code that uses them. `on_device` are the scalars that live in slots."""

    def __init__(self, on_device: Collection[str], rewriter: GpuRewriter) -> None:
        self._on_device, self._rewriter = on_device, rewriter
        self.allocations: dict[str, Alloc] = {}

    def parallel(self, node: Map) -> Region:
        """Return the region for a map, which accesses the slots directly."""
        body: Body = (node,)
        for name in sorted(touched(body) - self._rewriter.private(body)):
            if name in self._on_device:
                body = renamed(body, name, self._slot(name).container)
        return Region(body, True, line=node.line)

    def sequence(self, body: Body, exports: frozenset[str]) -> Body:
        """Return the region for a run of statements, and the fetches of those `exports` that live on the host.

        It works on scalars of its own, which it loads at its start and, if they are exports, stores at its end.
        """
        start, end = self._rewriter.at(body[0].line), self._rewriter.at(body[-1].line)
        needed, writes = live_in(body) | (exports - assigned_in(body)), State(body).writes
        loads, stores, fetches = list[Node](), list[Node](), list[Node]()
        for name in sorted(start.scalars(touched(body))):
            is_on_device = name in self._on_device
            if not is_on_device and name not in writes:
                continue
            original, own = Memlet.element(name), start.scalar(name, start.data[name].dtype)
            body = renamed(body, name, own.container)
            if name in needed:
                loads.append(start.store(own, self._slot(name) if is_on_device else original))
            if name in exports:
                stores.append(end.store(self._slot(name), own))
                if not is_on_device:
                    fetches.append(Fetch(original, end.read(self._slot(name)), line=end.line))
        return Region((*loads, *body, *stores), False, line=start.line), *fetches

    def on_host(self, node: Node) -> Body:
        """Return the node, after fetches of what its own expressions read from the device."""
        rewriter = self._rewriter
        fetches: dict[Expr, Fetch] = {}

        def fetched(leaf: Expr) -> Expr:
            if not isinstance(leaf, Read) or not self.is_on_device(leaf.memlet.container):
                return leaf
            if leaf not in fetches:
                name = leaf.memlet.container
                source = rewriter.read(self._slot(name)) if name in self._on_device else leaf
                fetches[leaf] = Fetch(rewriter.scalar(name, leaf.dtype), source, line=node.line)
            return rewriter.read(fetches[leaf].output)

        node = node.with_parts(lambda part: part.with_leaves(fetched) if isinstance(part, Expr) else part)
        return *fetches.values(), node

    def is_on_device(self, container: str) -> bool:
        return container in self._on_device or not self._rewriter.is_scalar(container)

    def _slot(self, name: str) -> Memlet:
        if name not in self.allocations:
            self.allocations[name] = self._rewriter.array(name, self._rewriter.data[name].dtype, (), location=SLOT)
        return element(self.allocations[name])
