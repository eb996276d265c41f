"""Batching: the matrix-vector products of many trips of a loop become one matrix product.

    loop i in 0:n:                        ->    loop batch in 0:ceil_div(n, 128):
      Gemv(a=a, b=b[i, :], out=y)                 Gemm(a=b[128*batch:128*batch + count, :], b=a.T, out=products)
      ...                                         loop i in 128*batch:128*batch + count:
                                                    map k: y[k] = products[i - 128*batch, k]
                                                    ...

The trips may take different rows of the matrix, as in a triangle, if one end of those rows stays where it is.
"""

from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import is_short
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import replace_node
from sdfgjit.ir.index import ZERO, Index, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Body, Loop
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.fortran import PREFIXES
from sdfgjit.ops.products import Gemv, Product, is_product
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.ranges import split
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.rewriter import Rewriter, whole


def batch_products(context: PassContext) -> SDFG:
    """The pass Batching."""

    def rewrite(loop: Loop) -> Body:
        for product in (node for node in loop.body if is_product(node, Gemv)):
            with context.attempt(product):
                require(not any(map(is_short, (loop.extent, *product.a.shape))), "an extent is too short")
                require(product.dtype.name in PREFIXES, f"BLAS has no products of {product.dtype}")
                require(loop.symbol in product.b.first().symbols, "every trip takes the same vector")
                require_plain(loop)
                is_known_ahead = product.reads.isdisjoint(context.aliases.sharing(loop.writes))
                require(is_known_ahead and not product.accumulate, "it reads what the loop may change")
                return (_batched(loop, product, _first_row(loop, product), context.rewriter(product.line)),)
        return (loop,)

    return context.rewrite_nodes(Loop, rewrite)


def _first_row(loop: Loop, product: Product) -> Index:
    """The first row that a trip takes of one fixed matrix."""
    counter, (rows, terms) = symbol(loop.symbol), product.a.shape
    require(product.symbols & loop.defines == {loop.symbol}, "its operands depend on data")
    require(loop.symbol not in terms.symbols | product.alpha.symbols, "its length or its scale changes with the trip")
    slopes = [index.coefficient(loop.symbol) for index in (*product.b.subset, rows)]
    require(all(slope and slope.is_constant for slope in slopes), "its operands do not move evenly")
    # One end of the rows has to stay where it is, so that neighbouring trips need nearly the same ones.
    for first in (ZERO, counter, -counter):
        is_anchored = first is ZERO or loop.symbol not in (first + rows).symbols
        if is_anchored and loop.symbol not in _rows_from(product.a, -first, ZERO).symbols:
            return first
    raise Refused("the trips do not share the rows of one matrix")


def _rows_from(matrix: Memlet, first: Index, count: Index) -> Memlet:
    """The matrix of `count` rows that begins at the row `first` of another, and may reach beyond it."""
    row, column = axes(2)
    return matrix.view([row + first, column], [count, matrix.shape[1]])


def _batched(loop: Loop, product: Product, first_row: Index, rewriter: Rewriter) -> Loop:
    """The loop over the batches, each of which makes one product and then runs its trips."""
    rows, terms = product.a.shape
    batches, trips = split(loop, tuning.PRODUCT_BATCH, rewriter.names.fresh("batch"))
    count = rewriter.define("count", minimum(tuning.PRODUCT_BATCH, loop.stop - trips.start))

    # One product covers all the rows that the batch's first trip or its last takes.
    ends = [{loop.symbol: trips.start}, {loop.symbol: trips.start + count - 1}]
    low = rewriter.define("low", minimum(*(first_row.substitute(end) for end in ends)))
    width = rewriter.define("width", maximum(*((first_row + rows).substitute(end) for end in ends)) - low)
    vector, term = axes(2)
    vectors = product.b.view([term], [count, terms]).substitute({loop.symbol: trips.start + vector})
    matrix = _rows_from(product.a, low - first_row, width).transposed
    results = rewriter.array("products", product.dtype, (count, width))
    own = whole(results).view([symbol(loop.symbol) - trips.start, axes(1)[0] + first_row - low], [rows])
    copy = rewriter.fill(product.out, own)
    trips = replace(trips, stop=trips.start + count, body=replace_node(loop.body, product, copy))
    together = Product(vectors, matrix, whole(results), product.alpha, line=product.line)
    return replace(batches, body=(*rewriter.preamble, results, together, trips))
