"""Lets a matrix product write, or add, straight into the array that its result is only copied or added to."""

from dataclasses import replace

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import nested_in, perfect_nest
from sdfgjit.ir.expr import Expr, Operation, Read
from sdfgjit.ir.index import ONE, ZERO
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Alloc, Body, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.blas import Gemm
from sdfgjit.passes.primitives.scopes import Outside, rewrite_scopes
from sdfgjit.passes.products.library_calls import prefers_routine


def forward_outputs(sdfg: SDFG) -> SDFG:
    dependences = Dependences(sdfg)

    def rewrite(body: Body, outside: Outside) -> Body:
        for product in [node for node in body if isinstance(node, Gemm) and not node.accumulate]:
            name = product.out.container
            users = [node for node in body if name in node.reads | node.writes]
            if name in outside or len(users) != 3 or not isinstance(users[0], Alloc) or users[1] is not product:
                continue
            stretch = body[body.index(product) + 1 : body.index(users[2]) + 1]
            if is_legal(product, stretch, dependences) and (direct := _direct(product, users[2], sdfg)):
                body = tuple(new for n in body if n not in users[:2] for new in (direct if n is users[2] else (n,)))
        return body

    return rewrite_scopes(sdfg, rewrite)


def is_legal(product: Gemm, stretch: Body, dependences: Dependences) -> bool:
    """The product moves down to its consumer, so nothing up to and including that may change its operands."""
    return all(product.reads.isdisjoint(dependences.changes(node)) for node in stretch)


def _direct(product: Gemm, consumer: Node, sdfg: SDFG) -> Body | None:
    maps, inner = perfect_nest(consumer, Map)
    name, shape = product.out.container, product.out.shape
    if len(maps) != 2 or len(inner) != 1 or not isinstance(store := inner[0], Tasklet) or store.wcr:
        return None
    elements = [memlet for memlet in store.inputs if memlet.container == name]
    ranges = {scope.symbol: (scope.start, scope.stop) for scope in maps}
    if product.out is not Memlet.whole(name, shape) or len(elements) != 1:
        return None
    position = [index.name or "" for index in elements[0].subset]
    if len(set(position)) != 2 or [ranges.get(each) for each in position] != [(ZERO, extent) for extent in shape]:
        return None
    slopes = [store.output.address(sdfg.data[store.output.container].strides).coefficient(each) for each in position]
    if None in slopes or ONE not in slopes:
        return None
    placeholders = dict(zip(position, axes(2), strict=True))
    out = Memlet(store.output.container, store.output.substitute(placeholders).subset, shape)
    element = Read(product.dtype, elements[0])
    if store.value is element:
        return (replace(product, out=out),)
    # An expansion would add the terms to the old value one by one.
    if not prefers_routine(product) or (rest := _other_term(store.value, element)) is None:
        return None
    update = replace(product, out=out, accumulate=True)
    is_old_value = rest is Read(product.dtype, store.output)
    return (update,) if is_old_value else (*nested_in(maps, (replace(store, value=rest),)), update)


def _other_term(value: Expr, element: Read) -> Expr | None:
    """What is added to the product, if that is a whole matrix. A broadcast row is better fused with what follows."""
    if isinstance(value, Operation) and value.name == "add" and element in value.operands:
        rest = value.operands[value.operands[0] is element]
        if element.memlet not in rest.reads and any(memlet.symbols >= element.symbols for memlet in rest.reads):
            return rest
    return None
