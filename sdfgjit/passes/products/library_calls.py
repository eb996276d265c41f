"""LibraryCalls: each library call either stays a call of its routine, or is expanded into maps.

Where only the sizes or the strides of a call can tell, both forms are kept:

    Gemm(a=a, b=b, out=c)    ->    if 512 <= n*n*n and BLAS can address the operands:
                                     Gemm(a=a, b=b, out=c)
                                   else:
                                     map i, k, j:
                                       c[i, j] <add>= a[i, k] * b[k, j]
"""

from collections.abc import Mapping
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.cost import is_short, why_expanded
from sdfgjit.ir.data import Data, axis_order, dense_strides
from sdfgjit.ir.expr import TRUE, all_of, at_most, compare
from sdfgjit.ir.index import ONE
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Body, Branch
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.fortran import PREFIXES
from sdfgjit.ops.products import Gemm, Product, Syrk, is_product
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.rewriter import Rewriter, whole


def choose_implementations(context: PassContext) -> SDFG:
    """The pass LibraryCalls."""
    return context.rewrite_nodes(LibraryCall, lambda call: implementation(call, context.data, context))


def implementation(call: LibraryCall, data: Mapping[str, Data], context: PassContext) -> Body:
    """The nodes that do a call's work. `data` has the descriptors of its operands."""
    if (body := call.expand(context.names)) is None:
        return (call,)
    if reason := why_expanded(call):
        context.refuse(call, reason)
        return body
    rewriter = Rewriter(context.names, data, call.line)
    if is_product(call, Gemm, Syrk):
        if call.dtype.name not in PREFIXES:
            context.refuse(call, f"it has no products of {call.dtype}")
        if call.accumulate and not call.is_symmetric:
            body = _added_afterwards(call, rewriter)
        if not (_is_plain(call.a, data) and _is_plain(call.b, data)):
            body = _call_or(body, *_packed(call, rewriter), rewriter.data)
    return _call_or(body, (), call, data)


def _added_afterwards(product: Product, rewriter: Rewriter) -> Body:
    """An expansion that sums each element apart. Added to a large old value one by one, terms would be rounded away."""
    i, j, (k,), total = rewriter.symbol("i"), rewriter.symbol("i"), axes(1), rewriter.scalar("total", product.dtype)
    row, column = product.a.view([i, k], product.a.shape[1:]), product.b.view([k, j], product.b.shape[:1])
    dot = Product(row, column, total, product.alpha, line=product.line).expand(rewriter.names)
    each_element = rewriter.map(j, product.out.shape[1], *dot, rewriter.store(product.out.at([i, j]), total, "add"))
    return (rewriter.map(i, product.out.shape[0], each_element),)


def _call_or(otherwise: Body, preparation: Body, call: LibraryCall, data: Mapping[str, Data]) -> Body:
    """The call after its preparation, where its routine is valid and worthwhile, and `otherwise` elsewhere."""
    if (routine := call.routine(data)) is None:
        return otherwise
    condition = all_of(at_most(tuning.BLAS_MIN_MULTIPLICATIONS, call.work), routine[0])
    if isinstance(call, Product):
        # With a zero `alpha`, BLAS does not read the operands, and would lose their NaNs.
        condition = all_of(condition, compare("not_equal", call.alpha, 0))
    then = (*preparation, call)
    return then if condition is TRUE else (Branch(condition, then, otherwise, line=call.line),)


def _is_plain(matrix: Memlet, data: Mapping[str, Data]) -> bool:
    """Whether BLAS can address the matrix whatever the sizes are."""
    container = data[matrix.container]
    dense, strides = dense_strides(container.shape, axis_order(container)), matrix.strides(container.strides)
    # Rows of adjacent elements that do not overlap, as in a slice of constant width.
    for step, lead, length in ((strides[1], strides[0], matrix.shape[1]), (strides[0], strides[1], matrix.shape[0])):
        if step is ONE and lead.is_constant and is_short(length, lead.offset) and 0 < lead.offset < 2**31:
            return True
    return container.strides == dense and ONE in strides and len(set(strides).intersection(dense)) == 2


def _packed(product: Product, rewriter: Rewriter) -> tuple[Body, Product]:
    """Dense copies of the operands that BLAS may not be able to address, and the product of those."""

    def plain(matrix: Memlet) -> Memlet:
        if _is_plain(matrix, rewriter.data):
            return matrix
        copy = rewriter.array("packed", product.dtype, matrix.shape)
        rewriter.preamble += copy, rewriter.fill(whole(copy), matrix)
        return whole(copy)

    a = plain(product.a)
    b = a.transposed if product.is_symmetric else plain(product.b)
    return tuple(rewriter.preamble), replace(product, a=a, b=b)
