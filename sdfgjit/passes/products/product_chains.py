"""ProductChains: a chain of products takes the cheaper order, and the scale of a matrix may become `alpha`.

    Gemm(a=x, b=y, out=tmp)      ->    if it takes fewer multiplications:
    Gemv(a=tmp, b=z, out=out)            Gemv(a=y, b=z, out=product)
                                         Gemv(a=x, b=product, out=out)
                                       if not, or if that has left the dtype's range:
                                         the products as written

Either can overflow or underflow where the written order does not. A reordered chain is therefore checked. A check of a
scale would cost as much as the scaling, so only `fastmath` moves one.
"""

from collections.abc import Callable
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.propagation import by_position, whole_walk
from sdfgjit.analysis.uses import Temporary
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import map_nest, perfect_nest
from sdfgjit.ir.expr import BOOL, Expr, Operation, Read, all_of, at_most, negation, operation
from sdfgjit.ir.float_range import is_clear_of_underflow, is_finite, magnitude, shrinkage
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.products import Gemm, Gemv, Product, is_one, is_product
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.rewriter import Rewriter, whole
from sdfgjit.passes.primitives.scopes import Outside


def fold_into_products(context: PassContext, may_reorder: bool = True) -> SDFG:
    """The pass ProductChains. A target that would have to build both orders of a chain turns `may_reorder` off."""

    def folded(product: Product, side: str, body: Body, outside: Outside) -> tuple[Temporary, Body]:
        """The temporary that is the operand "a" or "b", and what replaces both its producer and the product."""
        operand = movable_temporary(getattr(product, side).container, body, outside, context)
        require(operand.consumer is product and product.a.container != product.b.container, "it is both operands")
        if isinstance(operand.producer, Map):
            require(context.fastmath, "moving a scale into a product needs fastmath")
            return operand, (_unscaled(product, side, operand.producer, operand.allocation.data.shape),)
        require(may_reorder, "the target keeps the written order")
        return operand, _reordered(product, side, operand, context)

    def rewrite(body: Body, outside: Outside) -> Body:
        for product in [node for node in body if is_product(node, Gemm, Gemv) and node.dtype.kind in "fc"]:
            for side in ("a", "b"):
                with context.attempt(product):
                    operand, better = folded(product, side, body, outside)
                    body = merged_with_producer(body, operand, better)
                    if not isinstance(better[0], Product):
                        break
                    product = better[0]
        return body

    return context.rewrite_bodies(rewrite, holding=Product)


def movable_temporary(name: str, body: Body, outside: Outside, context: PassContext) -> Temporary:
    """An array that only passes between two nodes of the body, and may as well be computed where it is consumed."""
    uses = context.uses(body)
    if name in outside or not (temporary := uses.temporary(name)):
        raise Refused(f"`{name}` is not a temporary with a single use")
    first, last = uses.positions(name)
    is_steady = context.dependences.keeps_inputs(temporary.producer, body[first + 1 : last + 1])
    require(is_steady, f"what `{name}` is computed from may change before it is used")
    return temporary


def merged_with_producer(body: Body, temporary: Temporary, merged: Body) -> Body:
    """The body without a temporary's allocation and producer, and with `merged` in the place of its consumer."""
    changes = {temporary.allocation: (), temporary.producer: (), temporary.consumer: merged}
    return tuple(new for node in body for new in changes.get(node, (node,)))


def _unscaled(product: Product, side: str, producer: Map, shape: tuple[Index, ...]) -> Product:
    """`(alpha * x) @ y` as `alpha * (x @ y)`. The producer fills a temporary of this shape."""
    require(is_product(product, Gemm), "a scale is fused into a product with a vector anyway")
    operand: Memlet = getattr(product, side)
    match perfect_nest(producer, Map):
        case [_, _] as maps, (Tasklet(wcr=None, value=Operation(name="multiply", operands=factors)) as store,):
            walks = whole_walk(maps, store.output, shape)
            for scale, element in (factors, factors[::-1]):
                is_scalar = scale.symbols.isdisjoint(producer.defines) and not any(m.subset for m in scale.reads)
                if walks and is_scalar and isinstance(element, Read) and _is_strided(element.memlet, producer):
                    unscaled = by_position(element.memlet, walks, shape)
                    source = unscaled.view(operand.subset, operand.shape)
                    a, b = (source, product.b) if side == "a" else (product.a, source)
                    if not is_one(product.alpha):
                        scale = operation("multiply", product.dtype, product.alpha, scale)
                    return replace(product, a=a, b=b, alpha=scale)
    raise Refused("its operand is not a matrix times a scalar")


def _is_strided(memlet: Memlet, producer: Node) -> bool:
    """Whether the element moves by a constant step with each of the producer's symbols."""
    slopes = [index.coefficient(name) for index in memlet.subset for name in producer.defines]
    return producer.defines <= memlet.symbols and all(slope and slope.is_constant for slope in slopes)


def _reordered(second: Product, side: str, temporary: Temporary, context: PassContext) -> Body:
    """`(x @ y) @ z` as `x @ (y @ z)`, where the sizes make that much cheaper."""
    first, operand, rewriter = temporary.producer, getattr(second, side), context.rewriter(second.line)
    if not is_product(first, Gemm) or first.accumulate or second.accumulate:
        raise Refused("it is not the end of a chain of plain products")
    require(operand in (first.out, first.out.transposed), "it takes only a part of the first product")
    x, y = (first.a, first.b) if operand is first.out else (first.b.transposed, first.a.transposed)
    z, out = second.b, second.out
    if side == "b":  # The transpose of the whole has the temporary on its left.
        x, y, z, out = y.transposed, x.transposed, second.a.transposed, second.out.transposed
    between = rewriter.array("product", second.dtype, (y.shape[0], *z.shape[1:]))
    inner = replace(second, a=y, b=z, out=whole(between), alpha=first.alpha)
    outer = replace(second, a=x, b=inner.out, out=out)
    numerator, denominator = tuning.CHAIN_MAX_WORK_RATIO
    is_cheaper = at_most(denominator * (inner.work + outer.work) + 1, numerator * (first.work + second.work))
    written = (temporary.allocation, first, second)
    if context.fastmath:
        return (rewriter.branch(is_cheaper, between, inner, outer, otherwise=written),)
    is_done = rewriter.scalar("in_range", BOOL)
    trial = rewriter.branch(is_cheaper, between, inner, outer, *_range_check(inner, outer, is_done, rewriter))
    return rewriter.store(is_done, False), trial, rewriter.branch(negation(rewriter.read(is_done)), *written)


def _range_check(inner: Product, outer: Product, verdict: Memlet, rewriter: Rewriter) -> Body:
    """The nodes that store in `verdict` whether neither product has left the range of the dtype."""

    def reduced(operand: Memlet, wcr: str, measure: Callable[[Expr], Expr]) -> tuple[Expr, Body]:
        """The reduction of the elements' measures, starting from 1, and the nodes that compute it."""
        position = [rewriter.symbol("i") for _ in operand.shape]
        value = measure(Read(outer.dtype, operand.at(position)))
        result = rewriter.scalar("bound", value.dtype)
        scan = map_nest(position, operand.shape, rewriter.store(result, value, wcr))
        return rewriter.read(result), (rewriter.store(result, 1), scan)

    are_finite, scan_result = reduced(outer.out, "logical_and", is_finite)
    smallest, scan_temporary = reduced(inner.out, "minimum", magnitude)
    # A tiny element of the temporary may be an exact zero. Only then are its factors, which are larger, scanned.
    (left, scan_left), (right, scan_right) = (reduced(each, "minimum", shrinkage) for each in (inner.a, inner.b))
    by_factors = rewriter.store(verdict, all_of(are_finite, is_clear_of_underflow(left, right)))
    by_temporary = rewriter.store(verdict, are_finite)
    if_tiny = *scan_left, *scan_right, by_factors
    choice = rewriter.branch(is_clear_of_underflow(smallest), by_temporary, otherwise=if_tiny)
    return *scan_result, *scan_temporary, choice
