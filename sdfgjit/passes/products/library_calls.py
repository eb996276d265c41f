"""Chooses for each library node between its routine and its expansion into maps."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import rewrite_nodes
from sdfgjit.ir.data import Array, Data, dense_strides
from sdfgjit.ir.expr import TRUE, Read, all_of, at_most, compare
from sdfgjit.ir.index import ONE, ZERO, symbol
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Body, Branch, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.blas import Axpy, Dot, Gemm, Gemv, Product, Syrk
from sdfgjit.passes.primitives.scopes import copy_into

# Below this many multiplications, a call to BLAS costs more than it saves.
_LEAST_WORK_FOR_BLAS = 512


def choose_implementations(sdfg: SDFG) -> SDFG:
    def rewrite(node: Node) -> Iterable[Node]:
        return implementation(node, sdfg.data, sdfg.names) if isinstance(node, LibraryNode) else (node,)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def implementation(node: LibraryNode, data: Mapping[str, Data], names: Names) -> Body:
    if (body := node.expand(names)) is None:
        return (node,)
    if prefers_routine(node):
        if isinstance(node, Gemm) and node.accumulate:
            body = _added_afterwards(node, names)
        if isinstance(node, (Gemm, Syrk)) and not all(_is_plain(memlet, data) for memlet in (node.a, node.b)):
            body = _call_or(body, *_packed(node, data, names))
        body = _call_or(body, (), node, data)
    return body


def _added_afterwards(node: Gemm, names: Names) -> Body:
    """An expansion that sums each element apart. Added to a large old value one by one, terms would be rounded away."""
    position, total = [symbol(names.fresh("i")) for _ in range(2)], Memlet.element(names.fresh("total"))
    (i, j), (k,) = position, axes(1)
    row, column = (node.a.view([i, k], node.a.shape[1:]), node.b.view([k, j], node.b.shape[:1]))
    dot = Dot(row, column, total, node.alpha, line=node.line).expand(names)
    body = (*dot, Tasklet(node.out.at(position), Read(node.dtype, total), "add", line=node.line))
    columns = Map(str(j), ZERO, node.out.shape[1], body, line=node.line)
    return (Map(str(i), ZERO, node.out.shape[0], (columns,), line=node.line),)


def prefers_routine(node: LibraryNode) -> bool:
    """Products with a vector are bound by memory, so they gain more from fusing with their neighbours."""
    if isinstance(node, Gemv):
        return node.dtype.kind == "c" and not node.work.is_constant
    # With few rows or terms, a matrix product is bound by memory too, and BLAS's packing doubles the traffic.
    if isinstance(node, Gemm) and any(map(is_short, node.a.shape)):
        return False
    return not isinstance(node, (Dot, Axpy)) and not (node.work.is_constant and node.work.offset < _LEAST_WORK_FOR_BLAS)


def _call_or(otherwise: Body, preparation: Body, call: LibraryNode, data: Mapping[str, Data]) -> Body:
    if (routine := call.routine(data)) is None:
        return otherwise
    condition = all_of(at_most(_LEAST_WORK_FOR_BLAS, call.work), routine[0])
    if isinstance(call, Product):
        # With a zero `alpha`, BLAS does not read the operands, and would lose their NaNs.
        condition = all_of(condition, compare("not_equal", call.alpha, 0))
    then = (*preparation, call)
    return then if condition is TRUE else (Branch(condition, then, otherwise, line=call.line),)


def _is_plain(matrix: Memlet, data: Mapping[str, Data]) -> bool:
    """Whether BLAS can address the matrix whatever the sizes are."""
    container = data[matrix.container]
    dense = dense_strides(container.shape, getattr(container, "order", range(len(container.shape))))
    strides = matrix.strides(container.strides)
    return container.strides == dense and ONE in strides and len(set(strides).intersection(dense)) == 2


def _packed(node: Product, data: Mapping[str, Data], names: Names) -> tuple[Body, LibraryNode, Mapping[str, Data]]:
    """Dense copies of the matrices that BLAS may not be able to address, and the node that uses them."""
    packing: list[Node] = []
    data = dict(data)
    operands = []
    for memlet in (node.a,) if isinstance(node, Syrk) else (node.a, node.b):
        if not _is_plain(memlet, data):
            name = names.fresh("packed")
            data[name] = dense = Array.dense(node.dtype, memlet.shape)
            allocation = Alloc(name, dense, line=node.line)
            packing += [allocation, copy_into(allocation, memlet, names)]
            memlet = Memlet.whole(name, memlet.shape)
        operands.append(memlet)
    right = operands[0].transposed if isinstance(node, Syrk) else operands[1]
    return tuple(packing), replace(node, a=operands[0], b=right), data
