"""Stores at positions that may repeat, as in `y[k] = x`, where the last one wins.

Each position first learns which iteration is its last. Then all the winners store at once.
"""

from collections.abc import Iterable, Sequence

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import nested_in
from sdfgjit.ir.expr import INT64, Expr, Read, all_of, at_most, compare, index_value
from sdfgjit.ir.index import ZERO, Index, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Branch, Counted, Loop, Map, Node, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_cuda.nodes import Shortcut
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.extents import volume
from sdfgjit_cuda.passes.nests import is_value
from sdfgjit_cuda.passes.scalars import are_temporaries, exposed, read_counts

LEAST_STORES = 256
# The winners take an array of the target's shape, which a few stores do not justify.
_MOST_ELEMENTS_PER_STORE = 4096


def share_scatters(sdfg: SDFG) -> SDFG:
    context, reads = Context(sdfg), read_counts(sdfg.body)

    def visit(body: Body) -> Iterable[Node]:
        for node in body:
            if isinstance(node, Loop) and (found := _scatter(node, context)) and are_temporaries(found[1], reads):
                yield _with_winners(node, *found, context)
            else:
                yield node if isinstance(node, Map) else node.with_bodies(visit)

    return sdfg.with_body(tuple(visit(sdfg.body)))


def _scatter(loop: Loop, context: Context) -> tuple[list[Counted], Body] | None:
    """The scopes of a box, and its body: values, and then one store to an array that nothing in it reads."""
    scopes: list[Counted] = []
    values: list[Node] = []
    last: Node = loop
    while isinstance(last, Counted) and last.body and last.range_symbols.isdisjoint(loop.defines):
        scopes.append(last)
        *before, last = last.body
        values += before
    if not isinstance(last, Tasklet) or last.wcr or not all(is_value(each, context) for each in values):
        return None
    # Each iteration is to compute all the values by itself, so none may come from the one before.
    if any(exposed(each.body) & each.writes for each in scopes):
        return None
    target = context.memory(last.writes)
    is_indirect = not last.output.symbols.isdisjoint(State(tuple(values)).defines)
    is_long = not is_short(volume(each.extent for each in scopes), LEAST_STORES - 1)
    return (
        (scopes, (*values, last)) if is_indirect and is_long and target.isdisjoint(context.memory(loop.reads)) else None
    )


def _with_winners(loop: Loop, scopes: list[Counted], body: Body, context: Context) -> Node:
    values, store, line = body[:-1], body[-1], loop.line
    (target,) = store.outputs
    shape, stores, ordinal = context.data[target.container].shape, volume(each.extent for each in scopes), ZERO
    for scope in scopes:
        ordinal = ordinal * scope.extent + symbol(scope.symbol) - scope.start
    winners = context.allocate("winners", INT64, shape, line)
    winner = Memlet.element(winners.container, target.subset)
    steps = (
        Tasklet(winner, index_value(-1), line=line),
        Tasklet(winner, index_value(ordinal), "maximum", line=line),
        Branch(compare("equal", Read(INT64, winner), ordinal), (store,), line=line),
    )
    maps = [Map(each.symbol, each.start, each.stop, (), line=line) for each in scopes]
    passes = (nested_in(maps, context.copy((*values, step)))[0] for step in steps)
    return Shortcut(is_dense(stores, shape), (winners, *passes), (loop,), line=line)


def is_dense(stores: Index, shape: Sequence[Index]) -> Expr:
    """The condition that the stores are worth several kernels, and tables of their target's shape."""
    return all_of(at_most(LEAST_STORES, stores), at_most(volume(shape) // _MOST_ELEMENTS_PER_STORE, stores))
