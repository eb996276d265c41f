"""Lets go of each buffer after its last use, so that the next one can take its place."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Reference, Storage
from sdfgjit.ir.expr import FALSE, TRUE, Expr, at_most
from sdfgjit.ir.index import product
from sdfgjit.ir.nodes import Alloc, Bind, Block, Body, Branch, Break, Free, Loop, Map, Node, Return, While
from sdfgjit.ir.runtime_calls import RuntimeCall
from sdfgjit.ir.sdfg import SDFG

# Inside a loop, a smaller buffer is kept for the next trip. From this size on, the runtime's cache hands it back.
_LEAST_BYTES_IN_LOOPS = 128 << 10

Live = frozenset[str]


@dataclass(frozen=True)
class _Scope:
    held: frozenset[str]
    exits: Mapping[str, Live]  # What is live after each enclosing block.
    allocations: Mapping[str, Alloc]
    repeats: bool = False


def release_early(sdfg: SDFG) -> SDFG:
    held: set[str] = set()
    on_threads: set[str] = set()
    for node in walk(sdfg.body):
        if isinstance(node, Bind) or (isinstance(node, Alloc) and node.data.storage is Storage.HEAP):
            held.add(node.container)
        elif isinstance(node, nodes.Invocation):
            held |= {name for name, data in node.results if isinstance(data, Reference)}
        elif isinstance(node, Map) and node.parallel:
            on_threads |= allocated_in(node.body)
    if any(node.contains(RuntimeCall) for node in sdfg.body):
        held -= Aliases(sdfg).in_flight()
    return sdfg.with_body(_released(sdfg.body, frozenset(), _Scope(frozenset(held - on_threads), {}, {})))


def live_before(body: Body, live: Live, exits: Mapping[str, Live]) -> Live:
    """The containers whose present buffer may still be used, given those after the body."""
    for node in reversed(body):
        used = frozenset(memlet.container for memlet in node.inputs)
        match node:
            case Alloc() | Bind():
                live = live - {node.container} | used
            case nodes.Invocation():
                live = live - node.writes | used
            case Break():
                live = exits[node.label]
            case Return():
                live = used
            case Block():
                live = live_before(node.body, live, {**exits, node.label: live})
            case Branch():
                live = used.union(*(live_before(arm, live, exits) for arm in node.bodies))
            case Loop() | While():
                live |= live_before(node.body, live, exits)
            case _:
                live |= (node.reads | node.writes) - allocated_in((node,))
    return live


def _released(body: Body, live: Live, scope: _Scope) -> Body:
    scope = replace(scope, allocations={**scope.allocations, **{n.container: n for n in body if isinstance(n, Alloc)}})
    result: list[Node] = []
    for node in reversed(body):
        before = live_before((node,), live, scope.exits)
        finished = scope.held & (node.reads | node.writes) - live
        if node.bodies and scope.repeats:
            finished &= before
        if not isinstance(node, Return):
            result += _frees(finished, node, scope)
        if isinstance(node, (Loop, While)) and node.contains(Alloc):
            node = replace(node, body=_released(node.body, before, replace(scope, repeats=True)))
        elif isinstance(node, Block):
            inner = replace(scope, exits={**scope.exits, node.label: live})
            node = replace(node, body=_released(node.body, live, inner))
        elif isinstance(node, Branch) and node.contains(Alloc):
            node = replace(
                node, then=_released(node.then, live, scope), otherwise=_released(node.otherwise, live, scope)
            )
        result.append(node)
        live = before
    return tuple(reversed(result))


def _frees(containers: frozenset[str], after: Node, scope: _Scope) -> Iterator[Node]:
    for name in sorted(containers):
        free = Free(name, line=after.line)
        is_large: Expr = TRUE
        if scope.repeats and (allocation := scope.allocations.get(name)):
            is_large = at_most(_LEAST_BYTES_IN_LOOPS, product(allocation.data.shape) * allocation.data.dtype.itemsize)
        if is_large is not FALSE:
            yield free if is_large is TRUE else Branch(is_large, (free,), line=after.line)
