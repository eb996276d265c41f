"""Turns masked stores of complex numbers into selects, since vectorizers have no masked form for interleaved pairs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sdfgjit.analysis.aliasing import Aliases
from sdfgjit.ir.bodies import nested_in, perfect_nest
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import Read, select
from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Branch, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG


def predicate_stores(sdfg: SDFG) -> SDFG:
    def visit(body: Iterable[Node]) -> Iterable[Node]:
        for node in body:
            maps, inner = perfect_nest(node, Map)
            match inner:
                case (Branch(then=(Tasklet(wcr=None) as store,), otherwise=()) as branch,) if maps:
                    extents = {scope.symbol: scope.stop for scope in maps if scope.start is ZERO}
                    # It stores the unmasked elements too, which a message may be arriving in.
                    is_safe = store.value.dtype.kind == "c" and store.writes.isdisjoint(Aliases(sdfg).in_flight())
                    if is_safe and is_legal(store, extents, sdfg.data):
                        value = select(branch.condition, store.value, Read(store.value.dtype, store.output))
                        yield from nested_in(maps, (replace(store, value=value),))
                        continue
            yield node.with_bodies(visit)

    return sdfg.with_body(tuple(visit(sdfg.body)))


def is_legal(store: Tasklet, extents: Mapping[str, Index], data: Mapping[str, Data]) -> bool:
    """Each iteration needs an element of its own, and every access must be in bounds whatever the mask says."""

    def is_in_bounds(memlet: Memlet) -> bool:
        pairs = zip(memlet.subset, data[memlet.container].shape, strict=True)
        return all(extents.get(index.name or "") is extent for index, extent in pairs)

    return store.output.symbols == extents.keys() and all(map(is_in_bounds, (store.output, *store.inputs)))
