"""UnrollAndJam, or register tiling: several iterations of a scope run through its inner loops together.

They then share loads and stores, and the recurrences of independent iterations overlap. With two copies:

    map i in 0:n:                          ->    map i1 in 0:n // 2:
      map k in 0:m:                                map k in 0:m:
        y[i] <add>= a[i, k] * x[k]                   y[2*i1] <add>= a[2*i1, k] * x[k]
                                                     y[2*i1 + 1] <add>= a[2*i1 + 1, k] * x[k]
                                                 map i in 2*(n // 2):n: ...

A *leaf* is an innermost scope, and its *streams* are the array accesses that move with it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import body_cost, is_short
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import assigned_symbols, find, leaves, rewrite_kind, walk
from sdfgjit.ir.expr import at_most
from sdfgjit.ir.index import ONE, ZERO, symbol
from sdfgjit.ir.library import LibraryCall, is_library_choice
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Bind, Body, Branch, Counted, Loop, Map, Node, State, Tasklet, While
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.exits import is_fallback
from sdfgjit.passes.primitives.ranges import shift, unroll
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.scopes import Outside


def unroll_and_jam(context: PassContext) -> SDFG:
    """The pass UnrollAndJam."""
    branches = list(find(Branch, context.sdfg.body))
    cold = set(walk(filter(is_library_choice, branches))).union(*(walk(x.then) for x in branches if is_fallback(x)))

    def rewrite(scope: Counted, outside: Outside) -> Body:
        if not scope.is_nest or scope in cold:
            return (scope,)
        require_plain(scope, LibraryCall, Bind)
        require(not scope.uses_threads, "it is on threads")
        private = scope.writes - outside
        if isinstance(scope, Map):
            # A map that stands in both arms of a branch shares the names of its private data with its twin.
            private |= context.private_to(scope.body)
        scope = _aligned(scope)
        factor = _factor(scope, private, context.machine.vector_registers)
        if isinstance(scope, Loop):
            _require_jammable(scope, private, context.dependences)
        jammed = partial(_jammed, in_order=isinstance(scope, Loop))
        return unroll(scope, factor, context.names.fresh(scope.symbol), private, context.names, jammed)

    return context.rewrite_scopes(Counted, rewrite)


def _require_jammable(loop: Loop, private: frozenset[str], dependences: Dependences) -> None:
    """Refuse a loop unless it is private scalars and then one map, whose elements each see the trips in order."""
    *before, inner = loop.body
    if not (isinstance(inner, Map) and inner.is_innermost and loop.symbol not in inner.range_symbols):
        raise Refused("a trip does not end with one innermost map of a fixed range")
    require(all(isinstance(x, Tasklet) and x.writes <= private for x in before), "a trip does more than run one map")
    is_needed = dependences.conflict(tuple(before), (inner,), [(loop, ">")], private)
    require(not is_needed, "a trip's scalars need an earlier trip's map")
    is_crossing = dependences.conflict(inner.body, inner.body, [(loop, "<"), (inner, "!=")], private)
    require(not is_crossing, "an element depends on another's earlier trip")


def _factor(scope: Counted, private: frozenset[str], registers: int) -> int:
    """The best number of copies. Refuses where nothing is gained, or the leaves would outgrow the registers."""
    inner = list(_jammable_leaves(scope.body, scope))
    require(inner and len(inner) == len(leaves(scope.body)), "the copies of an inner loop would differ in range")
    require(isinstance(scope, Loop) or scope.symbol in State(scope.body).symbols, "its iterations are all alike")
    cost = max(body_cost(leaf.body) for leaf in inner)
    if isinstance(scope, Map) and any(isinstance(leaf, Loop) and not is_short(leaf.extent) for leaf in inner):
        # Several recurrences side by side hide each other's latency.
        is_plain = not scope.contains(Assign, Branch, While) and len(inner) <= tuning.JAM_MAX_RECURRENCES
        require(is_plain and cost <= tuning.JAM_RECURRENCE_MAX_WORK, "its recurrences are too many or too costly")
        require(max(map(_rows_walked, inner)) * tuning.JAM_FACTOR <= tuning.JAM_MAX_ROWS, "it walks too many rows")
        return tuning.JAM_FACTOR
    require(any(_shares_traffic(leaf, scope, private) for leaf in inner), "its iterations share no loads or stores")
    budget = tuning.JAM_WORK_PER_REGISTER * registers
    if all(is_short(leaf.extent) for leaf in inner):
        budget = min(budget, cost * tuning.JAM_MAX_ACCUMULATORS // max(len(leaf.body) for leaf in inner))
    factor = scope.extent.offset if is_short(scope.extent) else tuning.JAM_FACTOR
    require(factor > 1 and cost * factor <= budget, "the copies would outgrow the registers")
    stores = any(access.is_write and access.memlet.subset for access in accesses_in(inner))
    shares_all = all(memlet.symbols.isdisjoint(_varying(scope)) for leaf in inner for memlet in _streams(leaf))
    if shares_all and not stores and not is_short(scope.extent) and cost * tuning.JAM_FACTOR_FOR_READS <= budget:
        return tuning.JAM_FACTOR_FOR_READS
    return factor


def _streams(leaf: Counted) -> set[Memlet]:
    """The array accesses that move with the leaf."""
    return {access.memlet for access in accesses_in(leaf.body) if leaf.symbol in access.memlet.symbols}


def _rows_walked(leaf: Counted) -> int:
    """The number of distinct rows among the leaf's streams."""
    return len({(x.container, *(i for i in x.subset if leaf.symbol not in i.symbols)) for x in _streams(leaf)})


def _shares_traffic(leaf: Counted, scope: Counted, private: frozenset[str]) -> bool:
    """Whether the copies of a leaf would save enough loads or stores by running together."""
    found, streams, is_deep = accesses_in(leaf.body), _streams(leaf), leaf not in scope.body
    shared = {x for x in streams if x.symbols.isdisjoint(_varying(scope)) and x.container not in private}
    written = streams & {access.memlet for access in found if access.is_write}
    is_reduction = any(access.wcr for access in found)
    if is_short(leaf.extent):
        # A short accumulator is in registers anyway. Independent ones are what keeps the multipliers busy.
        return is_reduction and is_deep and bool(shared) and shared.isdisjoint(written)
    if shared & written:
        return True
    accumulates = is_reduction or (is_deep and any(not a.is_write and a.memlet in written for a in found))
    return accumulates and bool(shared) and len(streams) <= tuning.JAM_STREAMS_PER_SHARED * len(shared)


def _varying(scope: Counted) -> set[str]:
    """The symbols whose values may differ between the copies."""
    return {scope.symbol, *assigned_symbols(scope.body)}


def _jammable_leaves(body: Body, scope: Counted) -> Iterator[Counted]:
    """The leaves whose copies can run together. A leaf's own ends may move by one with the scope, as in a triangle."""
    for inner in (node for node in body if isinstance(node, Counted)):
        slopes = {index.coefficient(scope.symbol) for index in (inner.start, inner.stop)}
        allowed = {ZERO, ONE, -ONE} if inner.is_innermost else {ZERO}
        if slopes <= allowed and inner.range_symbols & _varying(scope) <= {scope.symbol}:
            yield from [inner] if inner.is_innermost else _jammable_leaves(inner.body, scope)


def _aligned(scope: Counted) -> Counted:
    """The scope with leaves shifted where that lets the copies share more: `a[i + j]` from 0 becomes `a[j]` from i."""

    def shared(leaf: Counted) -> int:
        return sum(scope.symbol not in x.symbols and x.container not in scope.writes for x in _streams(leaf))

    def rewrite(leaf: Map) -> Body:
        shrinks = leaf.stop.coefficient(scope.symbol) is -ONE and leaf.is_innermost
        return (max(leaf, shift(leaf, symbol(scope.symbol)), key=shared) if shrinks else leaf,)

    return scope.with_bodies(lambda body: rewrite_kind(body, Map, rewrite))


def _jammed(copies: Sequence[Body], in_order: bool) -> Iterator[Node]:
    """The copies merged node by node, with one scope for each set of twins. `in_order` keeps its bodies whole."""
    for twins in zip(*copies, strict=True):
        scopes = [each for each in twins if isinstance(each, Counted)]
        if len({(each.start.terms, each.stop.terms) for each in scopes}) != 1:
            yield from twins
            continue
        start = max((each.start for each in scopes), key=lambda index: index.offset)
        stop = min((each.stop for each in scopes), key=lambda index: index.offset)
        position, bodies = symbol(scopes[0].symbol), [each.body for each in scopes]
        # In a triangle, each copy has a few iterations before or after the common range.
        for each in scopes:
            if each.start is not start:
                yield replace(each, stop=start, body=(Branch(at_most(position + 1, each.stop), each.body),))
        body = tuple(chain(*bodies) if in_order else _jammed(bodies, in_order))
        yield replace(scopes[0], start=start, stop=stop, body=body)
        for each in scopes:
            if each.stop is not stop:
                yield replace(each, start=stop, body=(Branch(at_most(start, position), each.body),))
