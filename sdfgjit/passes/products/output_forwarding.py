"""OutputForwarding: a matrix product writes, or adds, straight into the array that its result only goes to.

alloc tmp: float64[n, n]                 ->    Gemm(a=a, b=b, out=c, accumulate=True)
Gemm(a=a, b=b, out=tmp)
map i, j:
  c[i, j] = c[i, j] + tmp[i, j]
"""

from dataclasses import replace

from sdfgjit.analysis.cost import why_expanded
from sdfgjit.analysis.propagation import by_position, whole_walk
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import nested_in
from sdfgjit.ir.expr import Expr, Operation, Read
from sdfgjit.ir.index import ONE
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.products import Gemm, Product, is_product
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import plain_store, require
from sdfgjit.passes.primitives.scopes import Outside
from sdfgjit.passes.products.product_chains import merged_with_producer, movable_temporary


def forward_outputs(context: PassContext) -> SDFG:
    """The pass OutputForwarding."""

    def rewrite(body: Body, outside: Outside) -> Body:
        for product in [node for node in body if is_product(node, Gemm) and not node.accumulate]:
            with context.attempt(product):
                result = movable_temporary(product.out.container, body, outside, context)
                require(result.producer is product, "its result overwrites another")
                body = merged_with_producer(body, result, _direct(product, result.consumer, context))
        return body

    return context.rewrite_bodies(rewrite, holding=Product)


def _direct(product: Product, consumer: Node, context: PassContext) -> Body:
    """The nodes that do the work of both the product and the one reader of its result."""
    name, shape = product.out.container, product.out.shape
    maps, store = plain_store(consumer, "its result does not go to a plain store")
    require(product.out is Memlet.whole(name, shape), "it stores only to a part of its result")
    elements = [memlet for memlet in store.inputs if memlet.container == name]
    if len(elements) != 1 or (walks := whole_walk(maps, elements[0], shape)) is None:
        raise Refused("its result is not read once for each element")
    address = store.output.address(context.data[store.output.container].strides)
    slopes = [address.coefficient(scope.symbol) for scope in maps]
    require(None not in slopes and ONE in slopes, "BLAS cannot address the destination")
    out, element = by_position(store.output, walks, shape), Read(product.dtype, elements[0])
    if store.value is element:
        return (replace(product, out=out),)
    require(not why_expanded(product), "its expansion would add the terms to the old value one by one")
    rest, update = _other_term(store.value, element), replace(product, out=out, accumulate=True)
    is_old_value = rest is Read(product.dtype, store.output)
    return (update,) if is_old_value else (*nested_in(maps, (replace(store, value=rest),)), update)


def _other_term(value: Expr, element: Read) -> Expr:
    """The element of a whole matrix that is added to the product's. A broadcast row is better fused with its reader."""
    if isinstance(value, Operation) and value.name == "add" and element in value.operands:
        rest = value.operands[1 if value.operands[0] is element else 0]
        if element.memlet not in rest.reads and any(memlet.symbols >= element.symbols for memlet in rest.reads):
            return rest
    raise Refused("its result is neither copied nor added to a whole matrix")
