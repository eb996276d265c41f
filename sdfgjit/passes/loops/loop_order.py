"""LoopOrder: orders the scopes of a perfect nest so that the innermost walks memory in the smallest steps.

    map j in 0:m:                    ->    map i in 0:n:
      map i in 0:n:                          map j in 0:m:
        a[i, j] = a[i, j] * 2.0                a[i, j] = a[i, j] * 2.0

A map also moves out of a loop, where it can fuse with others and run on threads.
"""

from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import expr_cost, is_short, stride_cost
from sdfgjit.ir.bodies import nested_in, perfect_nest, replace_reads
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Body, Counted, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.reordering import interchange
from sdfgjit.passes.primitives.scopes import Outside


def order_loops(context: PassContext) -> SDFG:
    """The pass LoopOrder."""

    def rewrite(node: Counted, outside: Outside) -> Body:
        # The nest inside is in order already, so only the outermost scope has to sink.
        scopes, body = perfect_nest(without_scalars(node, outside, context))
        if len(scopes) < 2 or not scopes[-1].is_innermost or node.contains(LibraryCall):
            return (node,)
        costs = {scope.symbol: stride_cost(accesses_in(body), scope.symbol, context.data) for scope in scopes}
        sinking, passed = scopes[0], list[Counted]()
        with context.attempt(node):
            for inner in scopes[1:]:
                require(_belongs_inside(sinking, inner, body, costs), f"it is better outside {inner.symbol}")
                # A short map is best unrolled just around the innermost, where its iterations share loads.
                is_unrolled = is_short(inner.extent) and not sinking.extent.is_constant and inner is scopes[-2]
                is_best = is_unrolled and costs[scopes[-1].symbol] < costs[sinking.symbol]
                require(not is_best, f"{inner.symbol} is better unrolled where it is")
                require(sinking.symbol not in inner.range_symbols, "a triangle is left to unroll-and-jam and packing")
                passed.append(interchange(sinking, inner, node.writes - outside, context.dependences))
        return nested_in([*passed, sinking, *scopes[len(passed) + 1 :]], body) if passed else (node,)

    return context.rewrite_scopes(Counted, rewrite)


def without_scalars(scope: Counted, outside: Outside, context: PassContext) -> Counted:
    """The scope with the cheap scalars that start its body, such as a weight `w[k]`, computed where they are used.

    That makes a perfect nest of it. If it would not, the scope is returned as it is.
    """
    if len(scope.body) < 2 or not isinstance(scope.body[-1], Counted):
        return scope
    inner: Node = scope.body[-1]
    changing = context.dependences.changes(inner)
    for scalar in reversed(scope.body[:-1]):
        if not isinstance(scalar, Tasklet) or scalar.wcr or scalar.output.subset:
            return scope
        name = scalar.output.container
        is_local = name not in outside and changing.isdisjoint(scalar.touches) and not context.aliases.is_shared(name)
        if not is_local or expr_cost(scalar.value) > tuning.CHEAP_WORK:
            return scope
        inner = replace_reads(inner, name, lambda _, value=scalar.value: value)  # type: ignore[misc]
    return replace(scope, body=(inner,)) if inner.reads.isdisjoint(scope.writes - inner.writes) else scope


def _belongs_inside(outer: Counted, inner: Counted, body: Body, costs: dict[str, int]) -> bool:
    """Whether `outer` is better inside `inner`. `costs` has the cost of making each symbol innermost."""
    if type(outer) is type(inner):
        return costs[outer.symbol] < costs[inner.symbol]
    loop, independent = (outer, inner) if isinstance(inner, Map) else (inner, outer)
    if _updates_a_row(loop, independent, body):
        return inner is loop
    # MapSinking later brings a tile of the map back in.
    return isinstance(inner, Map) and not (inner.extent.is_constant and costs[inner.symbol] < costs[outer.symbol])


def _updates_a_row(loop: Counted, independent: Counted, body: Body) -> bool:
    """Whether the loop accumulates into one row of a matrix, which is best updated a whole row at a time."""
    found = accesses_in(body)
    written = [access.memlet for access in found if access.is_write and access.memlet.subset]
    if not written or not any(loop.symbol in access.memlet.symbols for access in found):
        return False
    return all(
        loop.symbol not in memlet.symbols
        and independent.symbol in memlet.subset[-1].symbols
        and any(index.symbols for index in memlet.subset[:-1])
        for memlet in written
    )
