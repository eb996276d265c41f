"""The optimizer's passes by name, in the order in which they run on the CPU. Other targets choose from them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sdfgjit.errors import InvalidSDFG, UnsupportedError
from sdfgjit.ir.sdfg import FINISHED, SDFG, S
from sdfgjit.passes.checks import check_first, invariant_checks
from sdfgjit.passes.fusion import map_fusion, producer_inlining, row_buffers, shrinking, time_tiling
from sdfgjit.passes.loops import (
    cache_tiling,
    loop_distribution,
    loop_order,
    loop_to_map,
    map_sinking,
    packing,
    range_splitting,
    recurrence_blocking,
    unroll_and_jam,
    wavefronts,
)
from sdfgjit.passes.machine import MachineModel
from sdfgjit.passes.manager import Pass, Pipeline
from sdfgjit.passes.memory import border_filling, buffer_reuse, carried_arrays, early_release, storage
from sdfgjit.passes.products import batching, library_calls, output_forwarding, product_chains, recognition
from sdfgjit.passes.simplify import control_flow, dead_code, if_conversion, known_extents, piece_merging, views
from sdfgjit.passes.sums import short_sums
from sdfgjit.passes.threads import accumulators, parallelization, scatter_ownership

# The passes that run more than once.
_CONTROL_FLOW = Pass("ControlFlow", control_flow.simplify_control_flow)
_DEAD_CODE = Pass("DeadCode", dead_code.remove_dead_code)
_VIEW_RESOLUTION = Pass("ViewResolution", views.resolve_views)
_LOOP_TO_MAP = Pass("LoopToMap", loop_to_map.loops_to_maps)
_SHRINKING = Pass("Shrinking", shrinking.shrink_transients)
_FUSION = Pass("LoopOrder", loop_order.order_loops), Pass("MapFusion", map_fusion.fuse_maps), _SHRINKING
_INLINING = Pass("ProducerInlining", producer_inlining.inline_producers), _DEAD_CODE
_RECOMPUTATION = Pass("Recomputation", partial(producer_inlining.inline_producers, recompute=True)), _DEAD_CODE

# The passes that serve any target. They may run in any order, and again, and do not read the machine model.
PREPARATION = Pipeline(
    # Tidy what the tracer has left, and open up the library nodes that are better fused than called.
    Pass("KnownExtents", known_extents.fix_known_extents),
    _CONTROL_FLOW,
    _DEAD_CODE,
    Pass("BufferRotation", carried_arrays.unroll_rotations),
    Pass("Contractions", recognition.recognize_contractions),
    Pass("ProductChains", product_chains.fold_into_products),
    Pass("OutputForwarding", output_forwarding.forward_outputs),
    Pass("Batching", batching.batch_products),
    Pass("LibraryCalls", library_calls.choose_implementations, is_required=True),
    _CONTROL_FLOW,
    Pass("Predication", if_conversion.predicate_stores),
    Pass("IfConversion", if_conversion.convert_branches),
    _VIEW_RESOLUTION,
    Pass("PieceMerging", piece_merging.merge_pieces),
    _SHRINKING,
    *_INLINING,
    Pass("StoreSeparation", producer_inlining.separate_stores),
    _VIEW_RESOLUTION,
    Pass("ViewHoisting", views.hoist_views),
    Pass("CarriedArrays", carried_arrays.keep_carried_arrays),
    # Find the parallelism, and remove temporaries.
    _LOOP_TO_MAP,
    Pass("LoopProducts", recognition.recognize_loop_products),
    *_FUSION,
    *_INLINING,
    Pass("LoopDistribution", loop_distribution.distribute_loops),
    Pass("RecurrenceBlocking", recurrence_blocking.block_recurrences),
    # That exposes more of both. What is left may now be computed twice, along a chain of up to two stencils.
    _LOOP_TO_MAP,
    Pass("CheckFirst", check_first.check_first),
    *_FUSION,
    *_RECOMPUTATION,
    *_RECOMPUTATION,
    Pass("BufferReuse", buffer_reuse.reuse_buffers),
    Pass("ConstantSums", short_sums.order_constant_sums),
)

# The passes that fit the program to the machine. Each leaves forms that earlier ones do not expect.
SCHEDULE = Pipeline(
    Pass("Packing", packing.pack_transposed),
    Pass("TimeTiling", time_tiling.tile_time),
    Pass("RowBuffers", row_buffers.buffer_rows),
    Pass("BorderFilling", border_filling.fill_borders),
    Pass("RaggedFusion", map_fusion.fuse_ragged),
    Pass("ScatterOwnership", scatter_ownership.share_scatters),
    Pass("InvariantChecks", invariant_checks.check_once),
    Pass("OuterSums", short_sums.order_outer_sums),
    Pass("Parallelization", parallelization.parallelize),
    Pass("ShortSums", short_sums.order_short_sums),
    Pass("MapSinking", map_sinking.sink_maps),
    Pass("UnrollAndJam", unroll_and_jam.unroll_and_jam),
    Pass("CacheTiling", cache_tiling.tile_for_cache),
    Pass("Wavefronts", wavefronts.form_wavefronts),
    Pass("RangeSplitting", range_splitting.split_ranges),
    Pass("LocalAccumulators", accumulators.localize_accumulators),
    Pass("StackStorage", storage.place_on_stack),
    Pass("AllocationHoisting", storage.hoist_allocations),
    Pass("EarlyRelease", early_release.release_early),
    Pass("StateFusion", control_flow.fuse_states),
)

PASSES = Pipeline(*PREPARATION, *SCHEDULE)


def optimize(sdfg: S, machine: MachineModel, fastmath: bool = False, *, is_prepared: bool = False) -> S:
    """The SDFG and its functions after the CPU's passes, or after those that their stages leave.

    If it `is_prepared`, the caller has run `PREPARATION` on the SDFG itself.
    """
    _require_for_cpu(sdfg)
    sdfg = (SCHEDULE if is_prepared else passes_after(sdfg.stage)).run(sdfg, machine, fastmath)
    functions = {name: optimize(function, machine, fastmath) for name, function in sdfg.functions.items()}
    return replace(sdfg, functions=functions, stage=FINISHED)


def optimize_for(target: str, sdfg: S, on_entry: Callable[[S], S], on_function: Callable[[SDFG], SDFG]) -> S:
    """The SDFG after a plug-in's passes for itself and for each of its functions, marked as optimized for `target`."""
    if sdfg.scheduled_for == target:
        return sdfg
    if sdfg.stage:
        reason = f"an SDFG that is scheduled for another target, on the target {target!r}"
        raise UnsupportedError(reason, "start from `optimize=False`")
    sdfg = on_entry(sdfg)
    functions = {name: on_function(function) for name, function in sdfg.functions.items()}
    return replace(sdfg, functions=functions, stage=f"for {target}")


def passes_after(stage: str | None) -> Pipeline:
    """The CPU's passes that are left at an SDFG's stage."""
    if stage is None:
        return PASSES
    if stage not in (*SCHEDULE.names, FINISHED):
        raise InvalidSDFG(f"the stage {stage!r} is unknown")
    return Pipeline() if stage == FINISHED else SCHEDULE.after(stage)


def ready_to_schedule(sdfg: S) -> S:
    """The SDFG after the least preparation that code generation needs."""
    least = PREPARATION.only("ControlFlow", "LibraryCalls")
    return sdfg if sdfg.stage else least.run(sdfg, MachineModel(), validates=False)


def finalize(sdfg: S) -> S:
    """The SDFG and its functions, ready for code generation and closed to the optimizer."""
    _require_for_cpu(sdfg)
    sdfg = SCHEDULE.only("StateFusion").run(ready_to_schedule(sdfg), MachineModel())
    return replace(sdfg, functions={name: finalize(each) for name, each in sdfg.functions.items()}, stage=FINISHED)


def _require_for_cpu(sdfg: SDFG) -> None:
    if other := sdfg.scheduled_for:
        reason = f"an SDFG that is optimized for the target {other!r}, as if for the CPU"
        raise UnsupportedError(reason, "name that target, or start from `optimize=False`")
