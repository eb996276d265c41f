"""MapFusion and RaggedFusion: maps that walk the same array become one.

MapFusion takes maps of equal extents, outermost dimension first. The second may move up past other nodes:

    map i in 0:n:                 ->    map i in 0:n:
      wave[i] = sin(a[i])                 wave[i] = sin(a[i])
    map j in 0:n:                         b[i] = wave[i] + 1.0
      b[j] = wave[j] + 1.0

RaggedFusion takes neighbours over nearly the same rows, and shifts the second so that both are at the same row. It
comes after TimeTiling and RowBuffers, which gain more and want the statements apart.

    map i in 0:n - 1:             ->    map i in -1:n - 1:
      d[i + 1, :] += f[i, :]              if 0 <= i:      d[i + 1, :] += f[i, :]
    map j in 0:n - 1:                     if i < n - 2:   d[i + 1, :] -= g[i + 1, :]
      d[j, :] -= g[j, :]
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import step_cost
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import leaves, rewrite_bodies, walk
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import Operation, index_of
from sdfgjit.ir.index import Index, symbol
from sdfgjit.ir.interning import derived_function
from sdfgjit.ir.library import LibraryCall, holds_whole_operation
from sdfgjit.ir.nodes import Alloc, Body, Branch, Check, Loop, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.reordering import fuse

_NOTHING_SHARED = "it walks no array together with an earlier map"


def fuse_maps(context: PassContext, suits: Callable[[Map], bool] = lambda fused: True) -> SDFG:
    """The pass MapFusion. `suits` is a target's own test of a fused map."""
    commute = context.dependences.commute

    def fused_within(body: Body, finished: int = 0) -> Body:
        """The body with each map joined to an earlier one where it can be. Its first nodes may be `finished`."""
        done = list(body[:finished])
        for node in body[finished:]:
            if not (isinstance(node, Map) and join(done, node)):
                done.append(node)
        return tuple(done)

    def join(done: list[Node], second: Map) -> bool:
        """Fuse `second` with a partner in `done`, if there is one that it can move up to."""
        # Of the nodes between the two, `ahead` have to stay before `second`, and `behind` may follow both.
        ahead: list[Node] = []
        behind: list[Node] = []

        def may_pass(node: Node) -> bool:
            return all(commute(node, other) for other in ahead)

        partners = _partners(second, done[-tuning.FUSION_WINDOW :], context)
        for position in reversed(range(len(done))):
            if not partners:
                break
            first = done[position]
            if first is partners[-1]:
                with context.attempt(second):
                    partner = partners.pop()
                    require(may_pass(first), "a node between them depends on the first, and the second on that")
                    fused = fuse(partner, second, context.dependences)
                    fused = replace(fused, body=fused_within(fused.body, len(partner.body)))
                    require(suits(fused), "the target does better with them apart")
                    done[position:] = *ahead, fused, *behind
                    return True
            if partners:
                (behind if may_pass(first) and commute(first, second) else ahead).insert(0, first)
        return False

    return context.sdfg.with_body(rewrite_bodies(context.sdfg.body, fused_within, holding=Map))


def fuse_ragged(context: PassContext) -> SDFG:
    """The pass RaggedFusion."""

    def rewrite(body: Body) -> list[Node]:
        done: list[Node] = []
        for node in body:
            earlier = reversed(range(len(done))) if isinstance(node, Map) else ()
            last = next((k for k in earlier if isinstance(done[k], Map)), None)
            done.append(node)
            if last is not None and isinstance(first := done[last], Map) and isinstance(node, Map):
                with context.attempt(node):
                    between = done[last + 1 : -1]
                    done[last:] = *between, _fused_by_rows(first, between, node, context)
        return done

    return context.sdfg.with_body(rewrite_bodies(context.sdfg.body, rewrite, holding=Map))


def _partners(second: Map, earlier: Sequence[Node], context: PassContext) -> list[Map]:
    """The earlier maps of the same extent that it would pay to fuse with. If none would, the nearest says why."""
    # A check may have found another extent equal. No map moves up past a check.
    extents: set[Index | None] = {second.extent}
    for node in earlier:
        if isinstance(node, Check) and isinstance(test := node.condition, Operation) and test.name == "equal":
            if second.extent in map(index_of, test.operands):
                extents.update(map(index_of, test.operands))
    alike = [node for node in earlier if isinstance(node, Map) and node.extent in extents]
    objections = [_objection(first, second) for first in alike]
    if alike and all(objections):
        context.refuse(second, objections[-1])
    return [first for first, objection in zip(alike, objections, strict=True) if not objection]


def _objection(first: Map, second: Map) -> str:
    """The reason why fusing two maps would not pay, which is empty if it would."""
    if first.contains(LibraryCall) or second.contains(LibraryCall):
        if holds_whole_operation(first) or holds_whole_operation(second):
            return "one of them holds a library call"
    if first.touches.isdisjoint(second.touches):
        return _NOTHING_SHARED
    # Siblings hold all their arrays at once, which only pays if their inner loops share one.
    feeds = not first.writes.isdisjoint(second.touches)
    are_siblings = not feeds and second.writes.isdisjoint(first.reads)
    depth = 2 if are_siblings and (first.is_nest or second.is_nest) else 1
    # A sweep along columns covers their ends, so what starts or finishes it belongs with it.
    is_sweep = not are_siblings and (first.contains(Loop) or second.contains(Loop))
    # The first may be the fusion of many. What has joined it last is the most likely to share an array.
    theirs = set(_arrays_along(second, first.touches, depth, is_sweep))
    if not theirs or theirs.isdisjoint(_arrays_along(first, second.touches, depth, is_sweep)):
        return _NOTHING_SHARED
    if first.is_nest != second.is_nest and not feeds:
        return "the flat one would lose its vectors beside a loop, and no temporary would be saved"
    return "together they would be too long" if _length(first) + _length(second) > tuning.FUSION_MAX_NODES else ""


@derived_function
def _length(node: Node) -> int:
    """The number of nodes, with the node itself and without allocations."""
    return sum(map(_length, node.children), not isinstance(node, Alloc))


def _arrays_along(scope: Map, among: frozenset[str], depth: int, at_any_place: bool) -> Iterator[object]:
    """The axes of some arrays that the map walks, `depth` scopes deep, last first.

    Opposite borders differ, unless `at_any_place`.
    """
    for node in reversed(scope.body):
        for memlet, _, _, ranges, _ in () if among.isdisjoint(node.touches) else accesses(node):
            if len(ranges) + 1 >= depth and memlet.container in among and scope.symbol in memlet.symbols:
                place = at_any_place or tuple([x.terms for x in memlet.subset if x.symbols.isdisjoint(scope.defines)])
                yield from [
                    (memlet.container, k, place) for k, x in enumerate(memlet.subset) if scope.symbol in x.symbols
                ]


def _fused_by_rows(first: Map, between: Sequence[Node], second: Map, context: PassContext) -> Map:
    """The fusion of two maps over nearly the same rows. The nodes between them will come before both."""
    require((first.extent - second.extent).is_constant and not first.extent.is_constant, "their rows differ too much")
    require(_walks_rows(first, context.data) and _walks_rows(second, context.data), "one is not a plain sweep of rows")
    objection = _objection(first, second)
    require(not objection, objection)
    may_pass = all(isinstance(node, (Alloc, Tasklet)) and context.dependences.commute(first, node) for node in between)
    require(may_pass, "a node has to stay between them")
    for offset in _aligning_offsets(first, second)[: tuning.FUSION_SHIFTS]:
        gap = second.start + offset - first.start
        if gap.is_constant and abs(gap.offset) <= tuning.MAX_REACH:
            with context.attempt(second):
                return fuse(first, second, context.dependences, offset)
    raise Refused("no short shift lines them up")


def _walks_rows(scope: Map, data: Mapping[str, Data]) -> bool:
    """Whether a map only sweeps adjacent elements, row by row. Any other is better left to the passes that tile it."""
    inner = leaves(scope.body)
    if scope.parallel or not inner or not all(isinstance(node, (Map, Branch, Tasklet)) for node in walk(scope.body)):
        return False
    if any(access.wcr and access.memlet.subset for access in accesses(scope)):
        return False
    return all(step_cost(access.memlet, leaf.symbol, data) <= 1 for leaf in inner for access in accesses(leaf))


def _aligning_offsets(first: Map, second: Map) -> list[Index]:
    """The constant shifts of the second map that put both at one row of an array that either writes."""
    offsets = (
        (other - symbol(second.symbol)) - (own - symbol(first.symbol))
        for one in accesses(first)
        for two in accesses(second)
        if one.memlet.container == two.memlet.container and (one.is_write or two.is_write)
        for own, other in zip(one.memlet.subset, two.memlet.subset, strict=True)
        if first.symbol in own.symbols
    )
    return [offset for offset in dict.fromkeys(offsets) if offset.is_constant]
