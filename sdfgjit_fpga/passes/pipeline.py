"""The optimizer for an FPGA, top to bottom."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.validation import validate
from sdfgjit.dispatch import compiler
from sdfgjit.errors import UnsupportedError
from sdfgjit.ir.bodies import perfect_nest, rewrite_nodes
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Counted, Map, Node, State
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.ops.blas import Gemm, Syrk
from sdfgjit.passes.fusion.map_fusion import fuse_maps
from sdfgjit.passes.loops.loop_distribution import distribute_loops
from sdfgjit.passes.loops.recurrence_blocking import block_recurrences
from sdfgjit.passes.memory.buffer_reuse import reuse_buffers
from sdfgjit.passes.pipeline import Step, preparation
from sdfgjit.passes.products.batching import batch_products
from sdfgjit.passes.products.library_calls import choose_implementations, prefers_routine
from sdfgjit.passes.products.loop_products import lift_products
from sdfgjit.passes.products.product_chains import fold_into_products
from sdfgjit.passes.simplify.predication import predicate_stores
from sdfgjit.passes.sums.short_sums import order_outer_sums, order_short_sums
from sdfgjit_fpga.passes.kernels import form_kernels
from sdfgjit_fpga.settings import Settings

S = TypeVar("S", bound=SDFG)
STAGE = "for fpga"
# These would reshape arrays on the host, call BLAS, or store in place what could have been a stream.
_UNSUITED = {batch_products, predicate_stores, lift_products, block_recurrences, distribute_loops, reuse_buffers}


def steps(settings: Settings, fastmath: bool) -> Iterator[Step]:
    changed: dict[Step, Step] = {
        fold_into_products: partial(fold_into_products, fastmath=fastmath, may_reorder=False),  # Both would be built.
        choose_implementations: _expand_products,
        fuse_maps: partial(fuse_maps, suits=_still_streams),
    }
    for step in preparation(compiler.host_target(fastmath)):
        # A stencil's input comes from a line buffer, which costs less than computing it again.
        function = getattr(step, "func", step)
        if function not in _UNSUITED and "recompute" not in getattr(step, "keywords", ()):
            yield changed.get(function, step)
    yield from (_validated, partial(form_kernels, settings=settings), order_outer_sums, order_short_sums)


def optimize(sdfg: S, settings: Settings, fastmath: bool) -> S:
    if sdfg.stage == STAGE:
        return sdfg
    if sdfg.stage:
        raise UnsupportedError(
            "an SDFG that is scheduled for another target, on an FPGA", "start from `optimize=False`"
        )
    for step in steps(settings, fastmath):
        sdfg = cast(S, step(sdfg))
    functions = {name: compiler.optimized(function, fastmath) for name, function in sdfg.functions.items()}
    return replace(sdfg, functions=functions, stage=STAGE)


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


def _validated(sdfg: SDFG) -> SDFG:
    validate(sdfg)
    return sdfg
