"""Gives each region its kernels."""

from collections.abc import Iterable

from sdfgjit.ir.nodes import Body, Map, Node, rewrite_nodes
from sdfgjit.ir.sdfg import SDFG
from sdfgjit_cuda.nodes import Region
from sdfgjit_cuda.transforms.context import Context
from sdfgjit_cuda.transforms.kernels import grid_kernel, sequence_kernel
from sdfgjit_cuda.transforms.nests import conflicts_of, nest_of
from sdfgjit_cuda.transforms.reductions import reduction_kernels


def schedule(sdfg: SDFG) -> SDFG:
    context = Context(sdfg)

    def rewrite(node: Node) -> Iterable[Node]:
        if not isinstance(node, Region):
            return (node,)
        first = node.body[0]
        if node.is_parallel and isinstance(first, Map):
            return _kernels(first, context)
        return sequence_kernel(node.body, context, node.line)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def _kernels(node: Map, context: Context) -> Body:
    nest = nest_of(node, context)
    if conflicts := conflicts_of(nest, context):
        return reduction_kernels(nest, conflicts, context, node.line, True)
    return grid_kernel(nest, context, node.line)
