"""Fuses maps over equal ranges that touch the same array, outermost dimension first."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.dependence import Dependences, touched
from sdfgjit.ir.bodies import rewrite_bodies, substitute, walk
from sdfgjit.ir.expr import Operation, index_of
from sdfgjit.ir.index import Index, symbol
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Alloc, Body, Check, Counted, Loop, Map, Node
from sdfgjit.ir.sdfg import SDFG

# How far back a partner is looked for, which keeps the cost linear in the length of a body.
_WINDOW = 24
_LARGEST_BODY = 200


def fuse_maps(sdfg: SDFG, suits: Callable[[Map], bool] = lambda fused: True) -> SDFG:
    """`suits` is a target's own test of a result."""
    dependences = Dependences(sdfg)

    def fuse(body: Body, settled: int = 0) -> Body:
        done = list(body[:settled])
        for node in body[settled:]:
            if not (isinstance(node, Map) and join(done, node)):
                done.append(node)
        return tuple(done)

    def join(done: list[Node], second: Map) -> bool:
        """Move `second` up to a partner, along with whatever it has to stay behind."""
        moving: list[Node] = []
        staying: list[Node] = []
        window = done[-_WINDOW:]
        extents = _equal_extents(second.extent, window)
        partners = [isinstance(m, Map) and m.extent in extents and is_worthwhile(m, second) for m in window]
        for first, is_partner in zip(window[::-1], partners[::-1], strict=True):
            if not any(partners[: len(window) - len(moving) - len(staying)]):
                break
            may_pass = all(dependences.commute(first, node) for node in moving)
            if isinstance(first, Map) and is_partner and may_pass:
                aligned = substitute(second.body, {second.symbol: symbol(first.symbol) - first.start + second.start})
                if is_legal(first, aligned, dependences):
                    fused = replace(first, body=fuse(first.body + aligned, len(first.body)))
                    if suits(fused):
                        done[-1 - len(moving) - len(staying) :] = [*moving, fused, *staying]
                        return True
            (staying if may_pass and dependences.commute(first, second) else moving).insert(0, first)
        return False

    return sdfg.with_body(rewrite_bodies(sdfg.body, fuse))


def is_legal(first: Map, aligned: Body, dependences: Dependences) -> bool:
    """The fused iterations must still be independent, and an exception must not overtake stores or accesses.

    Copies of one loop share its symbol, so one copy must not end up inside another.
    """
    if first.raises or any(node.raises or first.symbol in node.defines for node in aligned):
        return False
    return not dependences.conflict(first.body, aligned, [(first, "!=")])


def is_worthwhile(first: Map, second: Map) -> bool:
    if any(each.contains(LibraryNode) for each in (first, second)):
        return False
    # Siblings hold all their arrays at once, which only pays if their inner loops share one.
    are_siblings = first.writes.isdisjoint(touched((second,))) and second.writes.isdisjoint(first.reads)
    depth = 2 if are_siblings and not _is_flat(first.body + second.body) else 1
    # A sweep along columns covers their ends, so what starts or finishes it belongs with it.
    is_sweep = not are_siblings and (first.contains(Loop) or second.contains(Loop))
    if _arrays_along(first, depth, is_sweep).isdisjoint(_arrays_along(second, depth, is_sweep)):
        return False
    # A flat map would lose its vectorization next to a loop, which only a temporary saved makes up for.
    if _is_flat(first.body) != _is_flat(second.body) and first.writes.isdisjoint(second.reads | second.writes):
        return False
    return sum(not isinstance(node, Alloc) for node in walk((first, second))) <= _LARGEST_BODY


def _equal_extents(extent: Index, earlier: Sequence[Node]) -> set[Index | None]:
    """The extent, and those that a check has found equal to it. No map moves up past a check."""
    found: set[Index | None] = {extent}
    for node in earlier:
        match node:
            case Check(condition=Operation(name="equal", operands=sides)) if extent in map(index_of, sides):
                found.update(map(index_of, sides))
    return found


def _arrays_along(node: Map, depth: int, at_any_place: bool) -> set[object]:
    """The dimensions of arrays that the map walks. Opposite borders of one array have nothing in common."""
    found: set[object] = set()
    for memlet in (access.memlet for access in accesses(node) if len(access.ranges) >= depth):
        fixed = tuple(index.terms for index in memlet.subset if index.symbols.isdisjoint(node.defines))
        axes = (k for k, index in enumerate(memlet.subset) if node.symbol in index.symbols)
        found.update((memlet.container, k, at_any_place or fixed) for k in axes)
    return found


def _is_flat(body: Sequence[Node]) -> bool:
    return not any(node.contains(Counted) for node in body)
