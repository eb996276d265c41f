"""Rewrites products of temporaries: a chain takes the cheaper order, and a matrix's scale may become `alpha`.

Either can overflow or underflow where the written order does not. A reordered chain is therefore checked, and redone as
written if need be. A check of a scale would cost as much as the scaling, so only `fastmath` moves one.
"""

from collections.abc import Callable
from dataclasses import replace

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import map_nest, perfect_nest
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import BOOL, FALSE, Expr, Operation, Read, all_of, at_most, constant, negation, operation
from sdfgjit.ir.float_range import is_clear_of_underflow, is_finite, magnitude, shrinkage
from sdfgjit.ir.index import ZERO, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Branch, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.blas import Gemm, Gemv, Product, is_one
from sdfgjit.passes.primitives.scopes import Outside, rewrite_scopes


def fold_into_products(sdfg: SDFG, fastmath: bool = False, may_reorder: bool = True) -> SDFG:
    dependences = Dependences(sdfg)

    def rewrite(body: Body, outside: Outside) -> Body:
        for original in [node for node in body if isinstance(node, (Gemm, Gemv)) and node.dtype.kind in "fc"]:
            position = body.index(original)
            for side in ("a", "b"):
                if isinstance(user := body[position], Product) and (
                    found := sole_producer(body, position, side, outside, dependences)
                ):
                    allocation, producer = found
                    better: Body = _unscaled(user, side, producer) if fastmath else ()
                    if may_reorder and not better:
                        better = _reordered(user, side, allocation, producer, sdfg.names, fastmath)
                    if better:
                        earlier = tuple(node for node in body[:position] if node not in (allocation, producer))
                        body = (*earlier, *better, *body[position + 1 :])
                        position = len(earlier)
        return body

    return rewrite_scopes(sdfg, rewrite)


def sole_producer(
    body: Body, position: int, side: str, outside: Outside, dependences: Dependences
) -> tuple[Alloc, Node] | None:
    """What allocates and computes an operand, if nothing else uses it and it may as well be computed at the product."""
    user = body[position]
    assert isinstance(user, Product)
    name = getattr(user, side).container
    touching = [node for node in body if name in node.reads | node.writes]
    if name in outside or dependences.aliases.is_shared(name) or user.a.container == user.b.container:
        return None
    if len(touching) != 3 or not isinstance(touching[0], Alloc) or touching[2] is not user:
        return None
    inputs = touching[1].reads
    between = body[body.index(touching[1]) + 1 : position + 1]
    return (touching[0], touching[1]) if all(inputs.isdisjoint(dependences.changes(node)) for node in between) else None


def _unscaled(user: Product, side: str, producer: Node) -> Body:
    """`(alpha * x) @ y` as `alpha * (x @ y)`. For a vector product, fusion does as well."""
    maps, inner = perfect_nest(producer, Map)
    operand: Memlet = getattr(user, side)
    match inner:
        case (Tasklet(wcr=None, value=Operation(name="multiply", operands=factors)) as store,) if isinstance(
            user, Gemm
        ):
            for scale, element in (factors, factors[::-1]):
                is_scalar = scale.symbols.isdisjoint(producer.defines) and not any(m.subset for m in scale.reads)
                covers = len(maps) == 2 and {symbol(m.symbol) for m in maps if m.start is ZERO} == set(
                    store.output.subset
                )
                if is_scalar and covers and isinstance(element, Read) and _is_strided(element.memlet, producer):
                    values = dict(zip(map(str, store.output.subset), operand.subset, strict=True))
                    source = Memlet(element.memlet.container, element.memlet.substitute(values).subset, operand.shape)
                    alpha = scale if is_one(user.alpha) else operation("multiply", user.dtype, user.alpha, scale)
                    a, b = (source, user.b) if side == "a" else (user.a, source)
                    return (replace(user, alpha=alpha, a=a, b=b),)
    return ()


def _is_strided(memlet: Memlet, producer: Node) -> bool:
    slopes = [index.coefficient(name) for index in memlet.subset for name in producer.defines]
    return producer.defines <= memlet.symbols and all(slope is not None and slope.is_constant for slope in slopes)


def _reordered(user: Product, side: str, allocation: Alloc, first: Node, names: Names, fastmath: bool) -> Body:
    """`(x @ y) @ z` as `x @ (y @ z)`, where the sizes make that much cheaper."""
    if not isinstance(first, Gemm) or first.accumulate or user.accumulate:
        return ()
    operand: Memlet = getattr(user, side)
    if operand not in (first.out, first.out.transposed):
        return ()
    x, y = (first.a, first.b) if operand is first.out else (first.b.transposed, first.a.transposed)
    z, out = user.b, user.out
    if side == "b":  # The transpose of the whole has the temporary on its left.
        x, y, z, out = y.transposed, x.transposed, user.a.transposed, user.out.transposed
    name, shape = names.fresh("product"), (y.shape[0], *z.shape[1:])
    inner = replace(user, a=y, b=z, out=Memlet.whole(name, shape), alpha=first.alpha)
    outer = replace(user, a=x, b=inner.out, out=out)
    other = (Alloc(name, Array.dense(user.dtype, shape), line=user.line), inner, outer)
    is_cheaper = at_most(5 * (inner.work + outer.work) + 1, 4 * (first.work + user.work))
    written, line = (allocation, first, user), user.line
    if fastmath:
        return (Branch(is_cheaper, other, written, line=line),)
    is_done = Read(BOOL, Memlet.element(names.fresh("in_range")))
    return (
        Tasklet(is_done.memlet, FALSE, line=line),
        Branch(is_cheaper, (*other, *_range_check(inner, outer, is_done.memlet, names)), line=line),
        Branch(negation(is_done), written, line=line),
    )


def _range_check(inner: Product, outer: Product, verdict: Memlet, names: Names) -> Body:
    """Stores whether neither product has left the range of the dtype."""
    line = outer.line

    def reduced(operand: Memlet, wcr: str, measure: Callable[[Expr], Expr]) -> tuple[Expr, Body]:
        """The reduction of the elements' measures, starting from 1, and the nodes that compute it."""
        position = [symbol(names.fresh("i")) for _ in operand.shape]
        value, result = measure(Read(outer.dtype, operand.at(position))), Memlet.element(names.fresh("bound"))
        scan = map_nest(position, operand.shape, Tasklet(result, value, wcr, line=line))
        return Read(value.dtype, result), (Tasklet(result, constant(1, value.dtype), line=line), scan)

    are_finite, scan_result = reduced(outer.out, "logical_and", is_finite)
    smallest, scan_temporary = reduced(inner.out, "minimum", magnitude)
    # A tiny element of the temporary may be an exact zero. Only then are its factors, which are larger, scanned.
    (left, scan_left), (right, scan_right) = (reduced(each, "minimum", shrinkage) for each in (inner.a, inner.b))
    by_factors = Tasklet(verdict, all_of(are_finite, is_clear_of_underflow(left, right)), line=line)
    by_temporary = Tasklet(verdict, are_finite, line=line)
    choice = Branch(is_clear_of_underflow(smallest), (by_temporary,), (*scan_left, *scan_right, by_factors), line=line)
    return *scan_result, *scan_temporary, choice
