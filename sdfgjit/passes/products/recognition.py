"""Contractions and LoopProducts: a sum of products over three maps becomes one matrix product.

Contractions takes a perfect nest, as in `(a[:, :, None] * b).sum(axis=1)`:

    map i in 0:n:                             ->    Gemm(a=a, b=b, out=c, accumulate=True)
      map k in 0:n:
        map j in 0:n:
          c[i, j] <add>= a[i, k] * b[k, j]

LoopProducts first makes such a nest out of the user's own loops. It expands a scalar that holds the sum into a matrix,
and distributes the maps around the update:

    map i in 0:n:                             ->    map i, j:  sums[i, j] = 0.0
      map j in 0:n:                                 Gemm(a=a, b=b, out=sums, accumulate=True)
        total = 0.0                                 map i, j:  c[i, j] = sums[i, j]
        map k in 0:n:
          total <add>= a[i, k] * b[k, j]
        c[i, j] = total

BLAS fuses each multiplication with its addition. That is allowed for the operation `product`, which stands for what
NumPy sends to BLAS itself. The user's own `multiply` needs `fastmath`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import touched
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import nested_in, perfect_nest
from sdfgjit.ir.expr import Expr, Operation, Read, constant, operation
from sdfgjit.ir.index import maximum, symbol
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Alloc, Assign, Body, Counted, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ir.summation import unmarked
from sdfgjit.ops.fortran import PREFIXES
from sdfgjit.ops.products import Product
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.loops.loop_order import without_scalars
from sdfgjit.passes.primitives.expansion import expand
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.reordering import distribute
from sdfgjit.passes.primitives.scopes import Outside, inside_maps
from sdfgjit.passes.products.library_calls import implementation

_USERS_OWN = "multiply", "negative"


def recognize_contractions(context: PassContext) -> SDFG:
    """The pass Contractions."""
    operations = ("product", *_USERS_OWN) if context.fastmath else ("product",)

    def rewrite(nest: Map) -> Body:
        match perfect_nest(nest, Map):
            case [_, _, _] as maps, (Tasklet(wcr="add") as update,):
                return (_as_gemm(maps, update, operations, context),)
        return (nest,)

    return context.rewrite_nodes(Map, rewrite)


def recognize_loop_products(context: PassContext) -> SDFG:
    """The pass LoopProducts."""
    if not context.fastmath:
        return context.sdfg
    stacked = inside_maps(context.sdfg)

    def rewrite(outer: Map, outside: Outside) -> Body:
        for first, child, last in _maps_in(outer.body):
            beyond = outside | touched(first + last)
            middle = without_scalars(child, beyond, context)
            for _, inner, _ in _maps_in(middle.body):
                match inner.body:
                    case (Tasklet(wcr="add"),):
                        with context.attempt(outer):
                            require(outer not in stacked, "a stack of products is better left to the threads")
                            return _lifted(replace(outer, body=(*first, middle, *last)), middle, inner, beyond, context)
        return (outer,)

    return context.rewrite_scopes(Map, rewrite)


def _maps_in(body: Body) -> Iterator[tuple[Body, Map, Body]]:
    """Each map directly in the body, with what precedes and follows it."""
    return ((body[:k], node, body[k + 1 :]) for k, node in enumerate(body) if isinstance(node, Map))


def _lifted(outer: Map, middle: Counted, inner: Node, outside: Outside, context: PassContext) -> Body:
    """The nodes that replace a nest of three maps: a product, and copies of the outer two around all else in them."""
    require_plain(outer, Alloc, Assign, LibraryCall)
    private, data, allocations = context.private_to(outer.body), dict(context.data), []
    body, position, (total,) = middle.body, middle.body.index(inner), inner.bodies[0][0].outputs
    if not total.subset:
        require(total.container not in outside, f"`{total.container}` is not the sum for one element")
        element = [symbol(scope.symbol) - scope.start for scope in (outer, middle)]
        shape = [maximum(scope.extent, 0) for scope in (outer, middle)]
        sums, body = expand(body, total.container, data[total.container], context.names.fresh("sums"), element, shape)
        data[sums.container] = sums.data
        allocations.append(sums)

    def around(scope: Counted, nodes: Body, k: int) -> list[Body]:
        return distribute(scope, [nodes[:k], nodes[k : k + 1], nodes[k + 1 :]], private, context.dependences)

    first, _, last = around(outer, outer.body, outer.body.index(middle))
    before, nest, after = (nested_in([outer], part) if part else () for part in around(middle, body, position))
    maps, (update,) = perfect_nest(nest[0], Map)
    assert isinstance(update, Tasklet)
    product = _as_gemm(maps, update, _USERS_OWN, context)
    return (*allocations, *first, *before, *implementation(product, data, context), *after, *last)


def _as_gemm(maps: Sequence[Counted], update: Tasklet, operations: Sequence[str], context: PassContext) -> Product:
    """The product that a perfect nest of three maps computes, if its term is made of the `operations` alone."""
    dtype, symbols = update.value.dtype, {scope.symbol for scope in maps}
    require(dtype.name in PREFIXES, f"BLAS has no products of {dtype}")
    require(not any(is_short(scope.extent) for scope in maps), "with a short extent, the maps are faster than a call")
    require(all(symbols.isdisjoint(scope.range_symbols) for scope in maps), "its ranges are not a box")
    require(update.reads.isdisjoint(context.aliases.sharing(update.writes)), "the result may overlap an operand")
    factors = list(_factors(unmarked(update.value), operations))
    scales = [each for each in factors if symbols.isdisjoint(each.symbols)]
    match [each for each in factors if each not in scales]:
        case [Read(memlet=a), Read(memlet=b)] if all(each.dtype == dtype for each in factors):
            require(context.fastmath or not scales, "moving a scale out of the sum needs fastmath")
        case _:
            raise Refused("its term is not a product of two elements that BLAS may round")
    alpha = reduce(partial(operation, "multiply", dtype), [constant(1, dtype), *scales])
    require(not any(memlet.subset for memlet in alpha.reads), "its scale is an element that exists only if it runs")
    # The rows' symbol is missing from `b`, the columns' from `a`, and the terms' from the result.
    match [[scope for scope in maps if scope.symbol not in memlet.symbols] for memlet in (b, a, update.output)]:
        case [[i], [j], [k]] if len({i, j, k}) == 3 and all(len(x.symbols & symbols) < 2 for x in update.output.subset):
            operands = _matrix(a, i, k), _matrix(b, k, j), _matrix(update.output, i, j)
            return Product(*operands, alpha, accumulate=True, line=update.line)
    raise Refused("its indices are not those of a matrix product")


def _factors(value: Expr, operations: Sequence[str]) -> Iterator[Expr]:
    """The factors of a term, as far as it is made of the `operations`. A negation is the factor -1."""
    if isinstance(value, Operation) and value.name in operations:
        for operand in value.operands:
            yield from _factors(operand, operations)
        if value.name == "negative":
            yield constant(-1, value.dtype)
    else:
        yield value


def _matrix(element: Memlet, rows: Counted, columns: Counted) -> Memlet:
    """The matrix that an element ranges over in two scopes."""
    symbols = {rows.symbol, columns.symbol}
    slopes = (index.coefficient(name) for index in element.subset for name in symbols)
    require(all(slope and slope.symbols.isdisjoint(symbols) for slope in slopes), f"{element} is not evenly strided")
    row, column = axes(2)
    subset = element.substitute({rows.symbol: rows.start + row, columns.symbol: columns.start + column}).subset
    return Memlet(element.container, subset, (rows.extent, columns.extent))
