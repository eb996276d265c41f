"""Sends a loop nest that multiplies two matrices to BLAS, where `fastmath` allows its sums to be regrouped.

The maps are distributed around the innermost update, and a scalar that holds the sum becomes a matrix.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

from sdfgjit.analysis.dependence import Dependences, private_to, touched
from sdfgjit.ir.bodies import nested_in, redirect
from sdfgjit.ir.data import Array, Scalar
from sdfgjit.ir.expr import Expr, Operation, Read, constant, operation
from sdfgjit.ir.index import maximum, symbol
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Assign, Body, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.blas import PREFIXES, Gemm
from sdfgjit.passes.loops.loop_order import without_scalars
from sdfgjit.passes.primitives.scopes import Outside, inside_maps, rewrite_each
from sdfgjit.passes.products.contractions import as_gemm, is_worthwhile
from sdfgjit.passes.products.library_calls import implementation
from sdfgjit.passes.target import Target


@dataclass(frozen=True)
class _Nest:
    outer: Map
    middle: Map
    inner: Map
    update: Tasklet
    # What precedes and follows the next map, in the bodies of the outer and the middle one.
    around_middle: tuple[Body, Body]
    around_inner: tuple[Body, Body]


def lift_products(sdfg: SDFG, target: Target) -> SDFG:
    if not target.fastmath:
        return sdfg
    # A stack of products is better left to the threads.
    dependences, stacked = Dependences(sdfg), inside_maps(sdfg)

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        if isinstance(node, Map) and node not in stacked:
            for nest in _nests(node, outside, dependences):
                if is_worthwhile((nest.outer, nest.middle, nest.inner)) and is_legal(nest, outside, sdfg):
                    if lifted := _lifted(nest, sdfg, dependences):
                        return lifted
        return (node,)

    return rewrite_each(sdfg, rewrite)


def is_legal(nest: _Nest, outside: Outside, sdfg: SDFG) -> bool:
    """Maps can be distributed freely, unless something private other than the sum passes between the parts."""
    outer, total = nest.outer, nest.update.output
    if outer.raises or outer.contains(Alloc, Assign, LibraryNode):
        return False
    private = private_to(outer.body, [name for name in outer.writes if isinstance(sdfg.data[name], Scalar)])
    if not total.subset:
        if total.container in outside | touched(sum(nest.around_middle, ())):
            return False
        private -= {total.container}
    parts = (*nest.around_middle, *nest.around_inner, (nest.inner,))
    return all(private.isdisjoint(touched(one) & touched(other)) for one, other in combinations(parts, 2))


def _nests(outer: Map, outside: Outside, dependences: Dependences) -> Iterator[_Nest]:
    for child, around_middle in _maps_in(outer):
        middle = without_scalars(child, outside | touched(sum(around_middle, ())), dependences)
        assert isinstance(middle, Map)
        for inner, around_inner in _maps_in(middle):
            match inner.body:
                case (Tasklet(wcr="add") as update,) if update.value.dtype.name in PREFIXES:
                    yield _Nest(outer, middle, inner, update, around_middle, around_inner)


def _maps_in(scope: Map) -> Iterator[tuple[Map, tuple[Body, Body]]]:
    for position, node in enumerate(scope.body):
        if isinstance(node, Map):
            yield node, (scope.body[:position], scope.body[position + 1 :])


def _lifted(nest: _Nest, sdfg: SDFG, dependences: Dependences) -> Body | None:
    maps, update, around_inner = (nest.outer, nest.middle), nest.update, nest.around_inner
    allocations = []
    if not update.output.subset:
        name, scalar = sdfg.names.fresh("sums"), update.output.container
        layout = Array.dense(update.value.dtype, [maximum(scope.extent, 0) for scope in maps])
        allocations.append(Alloc(name, layout, line=update.line))
        update = replace(update, output=Memlet.element(name, [symbol(each.symbol) - each.start for each in maps]))
        before, after = (redirect(part, scalar, lambda _: update.output) for part in around_inner)
        around_inner = before, after
    if (product := _product(nest, update, dependences)) is None:
        return None
    first, last = (nested_in(maps[:1], part) if part else () for part in nest.around_middle)
    before, after = (nested_in(maps, part) if part else () for part in around_inner)
    data = {**sdfg.data, **{each.container: each.data for each in allocations}}
    return (*allocations, *first, *before, *implementation(product, data, sdfg.names), *after, *last)


def _product(nest: _Nest, update: Tasklet, dependences: Dependences) -> Gemm | None:
    if not update.reads.isdisjoint(dependences.aliases.sharing(nest.update.writes)):
        return None
    factors, dtype = list(_factors(update.value)), update.value.dtype
    scales = [each for each in factors if each.symbols.isdisjoint(nest.outer.defines)]
    match [each for each in factors if each not in scales]:
        case [Read() as a, Read() as b] if a.dtype == b.dtype == dtype and all(s.dtype == dtype for s in scales):
            product = as_gemm((nest.outer, nest.middle, nest.inner), a, b, update)
            alpha: Expr = constant(1, dtype)
            for scale in scales:
                alpha = operation("multiply", dtype, alpha, scale)
            # An element of an array is only known to exist if the loops run.
            is_plain = not any(memlet.subset for memlet in alpha.reads)
            return replace(product, alpha=alpha) if product and is_plain else None
    return None


def _factors(value: Expr) -> Iterator[Expr]:
    """Those of the user's own multiplications. A library node's expansion has the operation `product` instead."""
    if isinstance(value, Operation) and value.name in ("multiply", "negative"):
        for operand in value.operands:
            yield from _factors(operand)
        if value.name == "negative":
            yield constant(-1, value.dtype)
    else:
        yield value
