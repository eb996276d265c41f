"""The optimizer for an FPGA, top to bottom."""

from functools import partial

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import why_expanded
from sdfgjit.ir.bodies import perfect_nest
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Body, Map
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.products import Gemm, Syrk, is_product
from sdfgjit.passes import pipeline as core
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.manager import Pass, Pipeline
from sdfgjit.plugin import host_model
from sdfgjit_fpga.passes.kernels import form_kernels
from sdfgjit_fpga.settings import Settings


def _expand_products(context: PassContext) -> SDFG:
    """Turn the library calls into maps, which fuse and stream like any others, but for a systolic array's products."""

    def rewrite(call: LibraryCall) -> Body:
        is_systolic = is_product(call, Gemm, Syrk) and call.dtype.kind in "fc" and not why_expanded(call)
        return (call,) if is_systolic else call.expand(context.names) or (call,)

    return context.rewrite_nodes(LibraryCall, rewrite)


def _still_streams(fused: Map) -> bool:
    """Whether to keep a fusion. Nests that fuse only in part do better with a stream, unless a reduction joins them."""
    innermost = perfect_nest(fused)[0][-1]
    return not innermost.is_nest or any(access.wcr for access in accesses(fused))


SHARED = (
    # These would reshape arrays on the host, call BLAS, or store in place what could have been a stream.
    core.PREPARATION.without("Batching", "Predication", "LoopProducts", "RecurrenceBlocking", "LoopDistribution")
    .without("BufferReuse")
    # A stencil's input comes from a line buffer, which costs less than computing it again.
    .without("Recomputation")
    # Both orders of a chain would have to be built.
    .configured("ProductChains", may_reorder=False)
    .configured("MapFusion", suits=_still_streams)
    .replacing("LibraryCalls", _expand_products)
)


def optimize(sdfg: SDFG, settings: Settings, fastmath: bool) -> SDFG:
    """Return the SDFG with kernels. Its functions stay on the host, and so do sums that keep NumPy's order."""
    host = host_model()
    kernels = Pass("Kernels", partial(form_kernels, settings=settings), is_required=True)
    device = Pipeline(kernels, *core.PASSES.only("OuterSums", "ShortSums"))

    def on_entry(entry: SDFG) -> SDFG:
        return device.run(SHARED.run(entry, host, fastmath), host, fastmath, validates=False)

    return core.optimize_for("fpga", sdfg, on_entry, partial(core.optimize, machine=host, fastmath=fastmath))
