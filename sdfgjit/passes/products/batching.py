"""Computes the matrix-vector products of many iterations of a loop as one matrix product."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import map_nest, rewrite_nodes
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import Read
from sdfgjit.ir.index import ZERO, Index, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Loop, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.blas import PREFIXES, Gemm, Gemv
from sdfgjit.passes.primitives.scopes import Definitions

# Enough vectors for BLAS to reach its peak, and few enough to waste little at the edge of a triangle.
_BATCH = 128


def batch_products(sdfg: SDFG) -> SDFG:
    dependences = Dependences(sdfg)

    def rewrite(node: Node) -> Iterable[Node]:
        if isinstance(node, Loop):
            for product in (inner for inner in node.body if isinstance(inner, Gemv)):
                if is_worthwhile(node, product) and (shift := legal_shift(node, product, dependences)) is not None:
                    return (_batched(node, product, shift, sdfg.names),)
        return (node,)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def is_worthwhile(loop: Loop, product: Gemv) -> bool:
    is_tiny = any(is_short(extent) for extent in (loop.extent, *product.a.shape))
    return not is_tiny and product.dtype.name in PREFIXES and loop.symbol in product.b.first().symbols


def legal_shift(loop: Loop, product: Gemv, dependences: Dependences) -> Index | None:
    """The first row that an iteration takes of one fixed matrix, if all the operands can be read ahead."""
    if (
        loop.raises
        or loop.jumps
        or product.accumulate
        or not product.reads.isdisjoint(dependences.aliases.sharing(loop.writes))
    ):
        return None
    counter, (rows, terms) = symbol(loop.symbol), product.a.shape
    slopes = [index.coefficient(loop.symbol) for index in (*product.b.subset, rows)]
    if product.symbols & loop.defines != {loop.symbol} or loop.symbol in terms.symbols | product.alpha.symbols:
        return None
    if not all(slope is not None and slope.is_constant for slope in slopes):
        return None
    # One end of the rows stays where it is, so that neighbouring iterations need nearly the same ones.
    for shift in (ZERO, counter, -counter):
        is_anchored = shift is ZERO or loop.symbol not in (shift + rows).symbols
        if is_anchored and loop.symbol not in _rows_from(product.a, -shift, ZERO).symbols:
            return shift
    return None


def _rows_from(matrix: Memlet, first: Index, count: Index) -> Memlet:
    row, column = axes(2)
    return matrix.view([row + first, column], [count, matrix.shape[1]])


def _batched(loop: Loop, product: Gemv, shift: Index, names: Names) -> Loop:
    line, batch, definitions = product.line, symbol(names.fresh("batch")), Definitions(names, product.line)
    start = loop.start + batch * _BATCH
    count = definitions.define("count", minimum(_BATCH, loop.stop - start))
    ends = [{loop.symbol: start}, {loop.symbol: start + count - 1}]
    rows, terms = product.a.shape
    low = definitions.define("low", minimum(*(shift.substitute(end) for end in ends)))
    width = definitions.define("width", maximum(*((shift + rows).substitute(end) for end in ends)) - low)
    vector, term = axes(2)
    subset = product.b.view([term], [ZERO, terms]).subset
    vectors = Memlet(
        product.b.container, tuple(i.substitute({loop.symbol: start + vector}) for i in subset), (count, terms)
    )
    results = Memlet.whole(names.fresh("products"), (count, width))
    matrix = _rows_from(product.a, low - shift, width).transposed
    k = symbol(names.fresh("i"))
    element = Read(product.dtype, results.at([symbol(loop.symbol) - start, k + shift - low]))
    copy = map_nest([k], [rows], Tasklet(product.out.at([k]), element, line=line))
    rest = replace(loop, start=start, stop=start + count, body=tuple(copy if n is product else n for n in loop.body))
    allocation = Alloc(results.container, Array.dense(product.dtype, results.shape), line=line)
    body = (*definitions.nodes, allocation, Gemm(vectors, matrix, results, product.alpha, line=line), rest)
    return Loop(str(batch), ZERO, (loop.extent + (_BATCH - 1)) // _BATCH, body, line=loop.line)
