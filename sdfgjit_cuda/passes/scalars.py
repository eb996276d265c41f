"""Carries scalars between kernels and the host.

One that the device computes lives in a slot of its memory, and the host fetches it only to decide something. Any other
lives on the host, and kernels get it as a parameter.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from sdfgjit.analysis.dependence import private_to, touched
from sdfgjit.ir.bodies import renamed, rewrite_nodes, walk
from sdfgjit.ir.expr import Expr, Read
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Invocation, Map, Node, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_cuda.nodes import SLOT, Fetch, Region
from sdfgjit_cuda.passes.context import Context


def read_counts(body: Body) -> Counter[str]:
    return Counter(memlet.container for node in walk(body) for memlet in node.inputs)


def exposed(body: Body, assigned: frozenset[str] = frozenset()) -> frozenset[str]:
    """The containers that may be read before the body stores to them. It is exact only for scalars."""
    found: set[str] = set()
    for node in body:
        is_update = isinstance(node, Tasklet) and node.wcr
        found |= {memlet.container for memlet in node.inputs + (node.outputs if is_update else ())} - assigned
        found.update(*(exposed(nested, assigned) for nested in node.bodies))
        assigned |= _assigned((node,))
    return frozenset(found)


def are_temporaries(body: Body, all_reads: Counter[str], carried: frozenset[str] = frozenset()) -> bool:
    """Whether the scalars that the body assigns, but for those `carried`, get to no other trip or statement."""
    own, assigned = read_counts(body), {each.container for node in body for each in node.outputs if not each.subset}
    return all(own[name] == all_reads[name] and name not in exposed(body) for name in assigned - carried)


def with_values(body: Body, values: list[Node]) -> Body:
    """The body, after those of the definitions that it needs."""
    for node in reversed(values):
        if (node.writes | node.defines) & (State(body).reads | State(body).symbols):
            body = (node, *body)
    return body


def _assigned(body: Body) -> frozenset[str]:
    return frozenset(node.output.container for node in body if isinstance(node, Tasklet) and not node.wcr)


def separate_given_scalars(sdfg: SDFG) -> SDFG:
    """A scalar that the caller or a callback gives has to be on the host, so tasklets store to a copy of it."""
    context, body = Context(sdfg), sdfg.body
    stored = {name for node in walk(body) if not isinstance(node, Invocation) for name in _outputs(node)}
    given = {name for node in walk(body) if isinstance(node, Invocation) for name in dict(node.results)}
    at_entry = sdfg.arguments.keys() | State(sdfg.prologue).writes
    copies = {}
    for name in sorted(filter(context.is_scalar, stored & (given | at_entry))):
        dtype = sdfg.data[name].dtype
        copies[name] = Tasklet(context.scalar(name, dtype), Read(dtype, Memlet.element(name)))
        body = renamed(body, name, copies[name].output.container)

    def rewrite(node: Node) -> Iterable[Node]:
        results = dict(node.results) if isinstance(node, Invocation) else {}
        return (node, *(replace(copies[name], line=node.line) for name in results if name in copies))

    return sdfg.with_body((*(each for name, each in copies.items() if name in at_entry), *rewrite_nodes(body, rewrite)))


def _outputs(node: Node) -> list[str]:
    return [memlet.container for memlet in node.outputs]


class Slots:
    def __init__(self, on_device: Collection[str], context: Context) -> None:
        self._on_device, self._context = on_device, context
        self._slots: dict[str, Alloc] = {}

    @property
    def allocations(self) -> Body:
        return tuple(self._slots.values())

    def parallel(self, node: Map) -> Region:
        body: Body = (node,)
        scalars = frozenset(filter(self._context.is_scalar, touched(body)))
        for name in sorted(scalars - private_to(body, scalars)):
            if name in self._on_device:
                body = renamed(body, name, self._slot(name).container)
        return Region(body, True, line=node.line)

    def sequence(self, body: Body, exports: frozenset[str]) -> Body:
        """A region, and what brings the `exports` that live on the host back to it."""
        line, needed = body[0].line, exposed(body) | (exports - _assigned(body))
        loads, stores, fetches = list[Node](), list[Node](), list[Node]()
        writes = State(body).writes
        for name in sorted(filter(self._context.is_scalar, touched(body))):
            if name not in writes and name not in self._on_device:
                continue
            dtype, original = self._context.data[name].dtype, Memlet.element(name)
            own = self._context.scalar(name, dtype)
            body = renamed(body, name, own.container)
            if name in needed:
                loads.append(
                    Tasklet(own, Read(dtype, self._slot(name) if name in self._on_device else original), line=line)
                )
            if name in exports:
                stores.append(Tasklet(self._slot(name), Read(dtype, own), line=body[-1].line))
                if name not in self._on_device:
                    fetches.append(Fetch(original, Read(dtype, self._slot(name)), line=body[-1].line))
        return (Region((*loads, *body, *stores), False, line=line), *fetches)

    def on_host(self, node: Node) -> Body:
        """The node, after fetches of what its own expressions read from the device."""
        fetches: dict[Expr, Fetch] = {}

        def leaf(expr: Expr) -> Expr:
            if not isinstance(expr, Read):
                return expr
            name = expr.memlet.container
            if self._context.is_scalar(name) and name not in self._on_device:
                return expr
            if expr not in fetches:
                source = Read(expr.dtype, self._slot(name)) if name in self._on_device else expr
                fetches[expr] = Fetch(self._context.scalar(name, expr.dtype), source, line=node.line)
            return Read(expr.dtype, fetches[expr].output)

        def part(old: Any) -> Any:
            return old.with_leaves(leaf) if isinstance(old, Expr) else old

        node = node.with_parts(part)
        return (*fetches.values(), node)

    def _slot(self, name: str) -> Memlet:
        if name not in self._slots:
            self._slots[name] = self._context.allocate(name, self._context.data[name].dtype, (), None, location=SLOT)
        return Memlet.element(self._slots[name].container)
