"""Runs in parallel the stores at positions that may repeat, as in `y[k] = x`, where the last store wins.

Each position first learns which iteration is its last. Then all those winners store at once:

    loop i in 0:N:            map i in 0:N:  winners[k[i]] = -1
      y[k[i]] = x[i]    ->    map i in 0:N:  winners[k[i]] <maximum>= i
                              map i in 0:N:  if winners[k[i]] == i:  y[k[i]] = x[i]
"""

from collections.abc import Sequence

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.extents import trip_count, volume
from sdfgjit.ir.bodies import nested_in
from sdfgjit.ir.expr import INT64, Expr, all_of, at_most, compare
from sdfgjit.ir.index import Index, flattened, symbol
from sdfgjit.ir.nodes import Body, Counted, Loop, Map, Node, State, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_cuda.nodes import FastPath
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.scalars import are_temporaries, live_in


def parallelize_scatters(context: PassContext) -> SDFG:
    rewriter = GpuRewriter(context)

    def rewrite(node: Node) -> Body | None:
        if isinstance(node, Loop):
            return _with_winners(node, rewriter.at(node.line))
        return (node,) if isinstance(node, Map) else None

    return rewriter.apply(rewrite)


def is_brief(scopes: Sequence[Counted]) -> bool:
    """Whether a nest is known to have too few iterations for a parallel scatter."""
    return is_short(trip_count(scopes), tuning.MIN_SCATTERED_STORES - 1)


def is_dense(scopes: Sequence[Counted], shape: Sequence[Index]) -> Expr:
    """Return the condition that a nest's stores are worth several kernels, and tables of their target's shape."""
    stores = trip_count(scopes)
    fewest_for_tables = volume(shape) // tuning.MAX_ELEMENTS_PER_STORE
    return all_of(at_most(tuning.MIN_SCATTERED_STORES, stores), at_most(fewest_for_tables, stores))


def ordinal(scopes: Sequence[Counted]) -> Index:
    """Return the number of the present iteration of a rectangular nest, in program order."""
    return flattened([symbol(each.symbol) - each.start for each in scopes], [each.extent for each in scopes])


def _with_winners(loop: Loop, rewriter: GpuRewriter) -> Body | None:
    """Return the parallel form of a rectangular nest that ends in one store at a position from data; or None."""
    scopes: list[Counted] = []
    values: Body = ()
    store: Node = loop
    while isinstance(store, Counted) and store.body and store.range_symbols.isdisjoint(loop.defines):
        scopes.append(store)
        values += store.body[:-1]
        store = store.body[-1]
    if not isinstance(store, Tasklet) or store.wcr or not all(map(rewriter.is_value, values)):
        return None
    if store.output.symbols.isdisjoint(State(values).defines) or is_brief(scopes):
        return None
    require(rewriter.memory(store.writes).isdisjoint(rewriter.memory(loop.reads)), "it reads the array that it fills")
    # Each iteration is to compute all the values by itself, so none may come from the one before.
    is_carried = any(live_in(scope.body) & scope.writes for scope in scopes)
    require(not is_carried and are_temporaries((*values, store), rewriter.reads), "a variable outlives its trip")

    shape = rewriter.data[store.output.container].shape
    winners = rewriter.array("winners", INT64, shape)
    winner = element(winners, *store.output.subset)
    steps = (
        rewriter.store(winner, -1),
        rewriter.store(winner, ordinal(scopes), "maximum"),
        rewriter.branch(compare("equal", rewriter.read(winner), ordinal(scopes)), store),
    )
    maps = [Map(each.symbol, each.start, each.stop, (), line=loop.line) for each in scopes]
    sweeps = (nested_in(maps, rewriter.copy((*values, step)))[0] for step in steps)
    return (FastPath(is_dense(scopes, shape), (winners, *sweeps), (loop,), line=loop.line),)
