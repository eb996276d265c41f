"""EarlyRelease: each buffer is let go of after its last use, so that the next one can take its place.

    map i: tmp[i] = a[n - 1 - i]      ->    map i: tmp[i] = a[n - 1 - i]
    map i: a[i] = tmp[i]                    map i: a[i] = tmp[i]
    alloc result: float64[n]                free tmp
                                            alloc result: float64[n]

That is left to the end of the call for a thread's own buffers, and for those that a runtime may still be using.
"""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from sdfgjit.analysis import tuning
from sdfgjit.analysis.dependence import allocated_in
from sdfgjit.analysis.liveness import Live, live_before
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Object, Reference, Storage
from sdfgjit.ir.expr import FALSE, TRUE, Expr, at_most
from sdfgjit.ir.nodes import Alloc, Bind, Block, Body, Branch, Free, Invocation, Loop, Map, Node, Return, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.memory.object_release import release_objects


@dataclass(frozen=True)
class _Scope:
    """What is known of the surroundings of a body."""

    held: frozenset[str]  # The containers whose buffers may be let go of.
    exits: Mapping[str, Live]  # What is live after each enclosing block.
    allocations: ChainMap[str, Alloc]
    repeats: bool = False  # Whether it is inside a loop.


def release_early(context: PassContext) -> SDFG:
    """The pass EarlyRelease."""
    sdfg = context.sdfg
    held: set[str] = set()
    on_threads: set[str] = set()
    for node in walk(sdfg.body):
        if isinstance(node, Bind):
            held |= {node.container} - {node.source.container}  # One that is bound to itself is only declared.
        elif isinstance(node, Alloc) and node.data.storage is Storage.HEAP:
            held.add(node.container)
        elif isinstance(node, Invocation):
            held |= {name for name, data in node.results if isinstance(data, Reference)}
        elif isinstance(node, Map) and node.parallel:
            on_threads |= allocated_in(node.body)
    held -= context.aliases.in_flight()
    objects = frozenset(name for name in held if isinstance(sdfg.data[name], Object))
    scope = _Scope(frozenset(held - on_threads - objects), {}, ChainMap())
    body = _released(sdfg.body, frozenset(), scope) if scope.held else sdfg.body
    return sdfg.with_body(release_objects(body, objects))


def _released(body: Body, live: Live, scope: _Scope) -> Body:
    """The body with a `Free` after each last use, given what is `live` after it."""
    own = {node.container: node for node in body if isinstance(node, Alloc)}
    scope = replace(scope, allocations=scope.allocations.new_child(own))
    result: list[Node] = []
    for node in reversed(body):
        before = live_before((node,), live, scope.exits, scope.held)
        finished = scope.held & node.touches - live
        if node.bodies and scope.repeats:
            finished &= before
        if not isinstance(node, Return):
            result += _frees(finished, node, scope)
        if isinstance(node, (Loop, While)) and node.contains(Alloc):
            node = node.with_bodies(partial(_released, live=before, scope=replace(scope, repeats=True)))
        elif isinstance(node, Block):
            inner = replace(scope, exits={**scope.exits, node.label: live})
            node = node.with_bodies(partial(_released, live=live, scope=inner))
        elif isinstance(node, Branch) and node.contains(Alloc):
            node = node.with_bodies(partial(_released, live=live, scope=scope))
        result.append(node)
        live = before
    return tuple(reversed(result))


def _frees(containers: frozenset[str], after: Node, scope: _Scope) -> Iterator[Node]:
    """The nodes that let go of containers. Inside a loop, a small buffer is kept for the next trip."""
    for name in sorted(containers):
        free = Free(name, line=after.line)
        is_large: Expr = TRUE
        if scope.repeats and (allocation := scope.allocations.get(name)):
            is_large = at_most(tuning.RELEASE_IN_LOOPS_MIN_BYTES, allocation.data.size_in_bytes)
        if is_large is not FALSE:
            yield free if is_large is TRUE else Branch(is_large, (free,), line=after.line)
