"""BufferRotation and CarriedArrays: a loop's carried arrays get fixed names, so that other passes can see through it.

BufferRotation unrolls a loop that swaps buffers (`a, b = b, a`) by a whole turn. A turn leaves every reference as it
was, so the loop itself can run the trips that remain:

    loop t in 0:steps:                 ->    loop turn in 0:steps // 2:
      bind a1, b1 to their carriers            map i: b[i] = f(a)
      map i: b1[i] = f(a1)                     map i: a[i] = f(b)
      bind the carriers to b1, a1            loop t in 2*(steps // 2):steps: as before

CarriedArrays gives an array that a loop rebinds element by element (`x = x + dt * v`) one buffer for all the trips.
Fusion then removes the copy back, and the loop can move inside the map:

    loop t in 0:steps:                 ->    kept = a copy of x
      bind x to carrier                      loop t in 0:steps:
      map i: new[i] = f(x[i])                  map i: new[i] = f(kept[i])
      bind carrier to new[0]                   map i: kept[i] = new[i]
                                             bind carrier to kept[0]
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.swaps import swapped
from sdfgjit.ir.bodies import perfect_nest, renamed
from sdfgjit.ir.expr import at_most
from sdfgjit.ir.index import ZERO, Index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Bind, Body, Branch, Loop, Map, Node, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.ranges import unroll
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.scopes import Outside, copy_into, with_outsides


def unroll_rotations(context: PassContext) -> SDFG:
    """The pass BufferRotation."""

    def rewrite(body: Body, outside: Outside) -> Iterator[Node]:
        for position, (node, beyond, _) in enumerate(with_outsides(body, outside)):
            if isinstance(node, Loop) and node.carried:
                yield from context.attempted(_unrolled_by_a_turn, node, body[:position], beyond, context)
            else:
                yield node

    return context.rewrite_bodies(rewrite, holding=Bind)


def keep_carried_arrays(context: PassContext) -> SDFG:
    """The pass CarriedArrays."""

    def rewrite(loop: Loop, outside: Outside) -> Body:
        if not loop.carried:
            return (loop,)
        require_plain(loop)
        body, before, after = _work_of_a_trip(loop), list[Node](), list[Node]()
        allocations = _fresh_successors(loop, body, outside, context)
        shape = allocations[0].data.shape
        require(all(_fuses_with_copies(node, loop, shape) for node in body), "it does more than element-wise updates")
        for (load, store), allocation in zip(loop.carried, allocations, strict=True):
            kept = replace(allocation, container=context.names.fresh(allocation.container))
            old, new = (Memlet.whole(each.container, kept.data.shape) for each in (load, allocation))
            before += [load, kept, copy_into(kept, old, context.names)]
            body = (*renamed(body, load.container, kept.container), copy_into(kept, new, context.names))
            after += renamed((store,), allocation.container, kept.container)
        return (Branch(at_most(1, loop.extent), (*before, replace(loop, body=body), *after), line=loop.line),)

    return context.rewrite_scopes(Loop, rewrite)


def _without_bindings(body: Body) -> Body:
    return tuple(node for node in body if not isinstance(node, Bind))


def _work_of_a_trip(loop: Loop) -> Body:
    """The loop's body without its bindings, all of which must pass a whole array on to the next trip."""
    bindings = {bind for each in loop.carried for bind in each}
    is_plain = all(node in bindings for node in loop.body if node.contains(Bind))
    require(is_plain and len(bindings) == 2 * len(loop.carried), "it binds more than its carried arrays")
    require(all(index is ZERO for _, store in loop.carried for index in store.source.subset), "it carries a view")
    return _without_bindings(loop.body)


def _unrolled_by_a_turn(loop: Loop, before: Body, outside: Outside, context: PassContext) -> Body:
    """The loop over whole turns, and the remainder. `before` is what precedes the loop in its body."""
    require_plain(loop, may_raise=True)
    work, starts = _work_of_a_trip(loop), swapped(list(loop.carried), before)
    require(len(starts) == len(loop.carried), "it does not only swap the arrays that it carries")
    require(all(set(start.subset) == {ZERO} for start in starts.values()), "it swaps views, or arrays without axes")
    first = {reference: start.container for reference, start in starts.items()}
    layouts = {(context.data[name].shape, context.data[name].strides) for name in (*first, *first.values())}
    require(len(layouts) == 1, "the arrays that it swaps differ in layout")
    statements = sum(not isinstance(node, Alloc) for node in work)
    require(any(isinstance(node, Map) for node in work), "it has no sweep that would gain")
    require(statements <= tuning.ROTATION_MAX_NODES, "its body is too long to copy")
    # For each trip of a turn, the array that each reference stands for.
    turn: list[Mapping[str, str]] = [first]
    while (following := {each.reference: turn[-1][each.successor] for each in loop.carried}) != first:
        turn.append(following)
        require(len(turn) <= tuning.ROTATION_MAX_TURN, "its buffers take too many trips to return")

    def with_arrays(copies: list[Body]) -> Iterator[Node]:
        for copy, arrays in zip(map(_without_bindings, copies), turn, strict=True):
            for reference, array in arrays.items():
                copy = renamed(copy, reference, array)
            yield from copy

    private = loop.writes - outside - first.keys()
    return unroll(loop, len(turn), context.names.fresh("turn"), private, context.names, with_arrays)


def _fresh_successors(loop: Loop, work: Body, outside: Outside, context: PassContext) -> list[Alloc]:
    """For each carried array, the allocation of the array like it that a trip makes to replace it."""
    allocations = {node.container: node for node in work if isinstance(node, Alloc)}
    stored, found = State(work).writes - allocations.keys(), []
    for each in loop.carried:
        require(each.successor in allocations, f"`{each.reference}` is not replaced by a new array")
        found.append(allocations[each.successor])
        old, new = each.load.data, found[-1].data
        is_alike = (old.dtype, old.shape, old.strides) == (new.dtype, new.shape, new.strides)
        require(is_alike and new.symbols.isdisjoint(loop.defines), f"`{each.reference}` changes its layout")
        require(outside.isdisjoint((each.reference, each.successor)), f"`{each.reference}` is used after the loop")
        require(stored.isdisjoint(context.aliases.sharing([each.reference])), f"`{each.reference}` may be stored to")
    require(len(set(found)) == len(found), "two variables become one array, and would have to stay that")
    return found


def _fuses_with_copies(node: Node, loop: Loop, shape: tuple[Index, ...]) -> bool:
    """Whether a node is a scalar's store, or a map of the shape that uses what the loop writes only at its position."""
    if isinstance(node, Alloc) or (isinstance(node, Tasklet) and not node.output.subset):
        return True
    maps, inner = perfect_nest(node, Map)
    if not maps or any(each.bodies for each in inner) or any(access.wcr for access in accesses(node)):
        return False
    extents = {symbol(scope.symbol): scope.extent for scope in maps}
    subsets = {a.memlet.subset for a in accesses(node) if a.memlet.container in loop.writes and a.memlet.subset}
    return [tuple(map(extents.get, subset)) for subset in subsets] == [shape]
