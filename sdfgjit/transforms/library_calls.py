"""Chooses for each library node between its routine and its expansion into maps."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sdfgjit.ir.data import Array, Data
from sdfgjit.ir.expr import TRUE, Read, all_of, at_most
from sdfgjit.ir.index import symbol
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Alloc, Branch, Node, Tasklet, map_nest, rewrite_nodes
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.library.blas import Axpy, Dot, Gemm, Gemv, Syrk

# Below this many multiplications, a call to BLAS costs more than it saves.
_LEAST_WORK_FOR_BLAS = 512
# With so few rows or terms, a matrix product is bound by memory too, and BLAS's packing doubles the traffic.
_FEW_ROWS = 8


def choose_implementations(sdfg: SDFG) -> SDFG:
    def rewrite(node: Node) -> Iterable[Node]:
        if not isinstance(node, LibraryNode) or (expansion := node.expand(sdfg.names)) is None:
            return (node,)
        if not prefers_routine(node):
            return expansion
        packing, call, data = _packed(node, sdfg.data, sdfg.names)
        if (routine := call.routine(data)) is None:
            return expansion
        condition = all_of(at_most(_LEAST_WORK_FOR_BLAS, node.work), routine[0])
        return (
            (*packing, call) if condition is TRUE else (Branch(condition, (*packing, call), expansion, line=node.line),)
        )

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def prefers_routine(node: LibraryNode) -> bool:
    """Products with a vector are bound by memory, so they gain more from fusing with their neighbours."""
    if isinstance(node, Gemv):
        return node.dtype.kind == "c" and not node.work.is_constant
    if isinstance(node, Gemm) and any(extent.is_constant and extent.offset <= _FEW_ROWS for extent in node.a.shape):
        return False
    return not isinstance(node, (Dot, Axpy)) and not (node.work.is_constant and node.work.offset < _LEAST_WORK_FOR_BLAS)


def _packed(
    node: LibraryNode, data: Mapping[str, Data], names: Names
) -> tuple[list[Node], LibraryNode, Mapping[str, Data]]:
    """Dense copies of the matrices that BLAS cannot address, and the node that uses them."""
    packing: list[Node] = []
    data = dict(data)
    if not isinstance(node, (Gemm, Syrk)):
        return packing, node, data
    operands = []
    for memlet in (node.a, node.b)[: 1 if isinstance(node, Syrk) else 2]:
        if not any(
            stride.is_constant and stride.offset == 1 for stride in memlet.strides(data[memlet.container].strides)
        ):
            name, position = names.fresh("packed"), [symbol(names.fresh("i")) for _ in memlet.shape]
            data[name] = dense = Array.dense(node.dtype, memlet.shape)
            copy = Tasklet(Memlet.element(name, position), Read(node.dtype, memlet.at(position)), line=node.line)
            packing += [Alloc(name, dense, line=node.line), map_nest(position, memlet.shape, copy)]
            memlet = Memlet.whole(name, memlet.shape)
        operands.append(memlet)
    right = operands[0].permuted((1, 0)) if isinstance(node, Syrk) else operands[1]
    return packing, replace(node, a=operands[0], b=right), data
