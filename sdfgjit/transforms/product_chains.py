"""Rewrites products of temporaries: a matrix's scale becomes `alpha`, and a chain takes the cheaper order."""

from dataclasses import replace

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import perfect_nest
from sdfgjit.ir.data import Array
from sdfgjit.ir.expr import Operation, Read, at_most, operation
from sdfgjit.ir.index import ZERO, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Alloc, Body, Branch, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.library.blas import Gemm, Gemv, Product, is_one
from sdfgjit.transforms.scopes import Outside, rewrite_scopes


def fold_into_products(sdfg: SDFG, may_reorder: bool = True) -> SDFG:
    dependences = Dependences(sdfg)

    def rewrite(body: Body, outside: Outside) -> Body:
        for original in [node for node in body if isinstance(node, (Gemm, Gemv)) and node.dtype.kind in "fc"]:
            position = body.index(original)
            for side in ("a", "b"):
                if isinstance(user := body[position], Product) and (
                    found := sole_producer(body, position, side, outside, dependences)
                ):
                    allocation, producer = found
                    better: Node | None = _unscaled(user, side, producer)
                    if may_reorder and not better:
                        better = _reordered(user, side, allocation, producer, sdfg)
                    if better:
                        gone = (allocation, producer)
                        body = tuple(better if node is user else node for node in body if node not in gone)
                        position -= len(gone)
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


def _unscaled(user: Product, side: str, producer: Node) -> Product | None:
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
                    return replace(user, alpha=alpha, a=source) if side == "a" else replace(user, alpha=alpha, b=source)
    return None


def _is_strided(memlet: Memlet, producer: Node) -> bool:
    slopes = [index.coefficient(name) for index in memlet.subset for name in producer.defines]
    return producer.defines <= memlet.symbols and all(slope is not None and slope.is_constant for slope in slopes)


def _reordered(user: Product, side: str, allocation: Alloc, first: Node, sdfg: SDFG) -> Node | None:
    """`(x @ y) @ z` as `x @ (y @ z)`, where the sizes make that much cheaper."""
    if not isinstance(first, Gemm) or first.accumulate or user.accumulate:
        return None
    operand: Memlet = getattr(user, side)
    if operand not in (first.out, first.out.transposed):
        return None
    x, y = (first.a, first.b) if operand is first.out else (first.b.transposed, first.a.transposed)
    z, out = user.b, user.out
    if side == "b":  # The transpose of the whole has the temporary on its left.
        x, y, z, out = y.transposed, x.transposed, user.a.transposed, user.out.transposed
    name, shape = sdfg.names.fresh("product"), (y.shape[0], *z.shape[1:])
    inner = replace(user, a=y, b=z, out=Memlet.whole(name, shape), alpha=first.alpha)
    outer = replace(user, a=x, b=inner.out, out=out)
    other = (Alloc(name, Array.dense(user.dtype, shape), line=user.line), inner, outer)
    is_cheaper = at_most(5 * (inner.work + outer.work) + 1, 4 * (first.work + user.work))
    return Branch(is_cheaper, other, (allocation, first, user), line=user.line)
