"""Computes an update in place into one temporary, where its terms would each need their own.

In `u += np.roll(u, 1) + np.roll(u, -1)`, the store keeps both terms from being inlined. They can be inlined into a sum
that is only stored afterwards.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sdfgjit.ir.bodies import nested_in, perfect_nest
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import Read
from sdfgjit.ir.index import ZERO, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Counted, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.fusion.producer_inlining import inline_producers
from sdfgjit.passes.primitives.scopes import Outside, rewrite_scopes


def separate_stores(sdfg: SDFG) -> SDFG:
    def rewrite(body: Body, outside: Outside) -> Iterator[Node]:
        for node in body:
            match perfect_nest(node, Map):
                case [[_, *_] as maps, (Tasklet() as store,)] if is_legal(maps, store) and is_worthwhile(node, body):
                    yield from _separated(maps, store, sdfg.names)
                case _:
                    yield node

    separated = rewrite_scopes(sdfg, rewrite)
    return sdfg if separated is sdfg else inline_producers(separated)


def is_legal(maps: Sequence[Counted], store: Tasklet) -> bool:
    """No iteration of a map reads what another stores, so only the range has to suit an array."""
    is_box = all(scope.start is ZERO and scope.range_symbols.isdisjoint(maps[0].defines) for scope in maps)
    return is_box and not store.wcr and bool(store.output.subset)


def is_worthwhile(update: Node, body: Body) -> bool:
    """Several temporaries are computed from the target, and serve nothing else."""
    terms = 0
    for allocation in (node for node in body if isinstance(node, Alloc) and node.container in update.reads):
        match [node for node in body if allocation.container in node.reads | node.writes]:
            case [_, Map() as producer, user] if user is update:
                terms += not producer.reads.isdisjoint(update.writes)
    return terms > 1


def _separated(maps: Sequence[Counted], store: Tasklet, names: Names) -> Body:
    dtype, element = store.value.dtype, Memlet.element(names.fresh("update"), [symbol(each.symbol) for each in maps])
    return (
        Alloc(element.container, Array.dense(dtype, [each.stop for each in maps]), line=store.line),
        *nested_in(maps, (replace(store, output=element),)),
        *nested_in(maps, (replace(store, value=Read(dtype, element)),)),
    )
