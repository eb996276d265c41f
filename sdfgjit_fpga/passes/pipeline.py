"""The optimizer for an FPGA, top to bottom."""

from collections.abc import Iterable
from typing import TypeVar

from sdfgjit.analysis.accesses import accesses
from sdfgjit.ir.bodies import perfect_nest, rewrite_nodes
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Counted, Map, Node, State
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.blas import Gemm, Syrk
from sdfgjit.passes.manager import Pass, Pipeline
from sdfgjit.passes.pipeline import PASSES, PREPARATION, optimize_for
from sdfgjit.passes.products.library_calls import prefers_routine
from sdfgjit.plugin import CpuBackend, host_target
from sdfgjit_fpga.passes.kernels import form_kernels
from sdfgjit_fpga.settings import Settings

S = TypeVar("S", bound=SDFG)


def optimize(sdfg: S, settings: Settings, fastmath: bool) -> S:
    # These would reshape arrays on the host, call BLAS, or store in place what could have been a stream.
    unsuited = "Batching", "Predication", "LoopProducts", "RecurrenceBlocking", "LoopDistribution", "BufferReuse"
    shared = (
        PREPARATION.without(*unsuited, "Recomputation")
        .configured("ProductChains", may_reorder=False)
        .configured("MapFusion", suits=_still_streams)
        .replacing("LibraryCalls", lambda context: _expand_products(context.sdfg))
    )
    kernels = Pass("Kernels", lambda context: form_kernels(context.sdfg, settings), is_required=True)
    device, host = Pipeline(kernels, *PASSES.only("OuterSums", "ShortSums")), host_target(fastmath)

    def run(each: S) -> S:
        return device.run(shared.run(each, host, fastmath), host, fastmath, validates=False)

    return optimize_for("fpga", sdfg, run, lambda function: CpuBackend().optimize(function, fastmath).sdfg)


def _expand_products(sdfg: SDFG) -> SDFG:
    """All but those for a systolic array become maps, which fuse and stream like any others."""

    def rewrite(node: Node) -> Iterable[Node]:
        if isinstance(node, (Gemm, Syrk)) and node.dtype.kind in "fc" and prefers_routine(node):
            return (node,)
        return (node.expand(sdfg.names) if isinstance(node, LibraryNode) else None) or (node,)

    return sdfg.with_body(rewrite_nodes(sdfg.body, rewrite))


def _still_streams(fused: Map) -> bool:
    """Nests that fuse only in part are better joined by a stream, unless a row's reduction lies between them."""
    is_perfect = not State(perfect_nest(fused)[1]).contains(Counted)
    return is_perfect or any(access.wcr for access in accesses(fused))
