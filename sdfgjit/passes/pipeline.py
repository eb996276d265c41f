"""The optimizer, top to bottom."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar, cast

from sdfgjit.analysis.validation import validate
from sdfgjit.errors import InvalidSDFG, UnsupportedError
from sdfgjit.ir.sdfg import FINISHED, SDFG
from sdfgjit.passes.checks.check_first import check_first
from sdfgjit.passes.checks.invariant_checks import check_once
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.fusion.map_fusion import fuse_maps
from sdfgjit.passes.fusion.producer_inlining import inline_producers
from sdfgjit.passes.fusion.ragged_fusion import fuse_ragged
from sdfgjit.passes.fusion.row_buffers import buffer_rows
from sdfgjit.passes.fusion.shrinking import shrink_transients
from sdfgjit.passes.fusion.store_separation import separate_stores
from sdfgjit.passes.fusion.time_tiling import tile_time
from sdfgjit.passes.loops.cache_tiling import tile_for_cache
from sdfgjit.passes.loops.loop_distribution import distribute_loops
from sdfgjit.passes.loops.loop_order import order_loops
from sdfgjit.passes.loops.loop_to_map import loops_to_maps
from sdfgjit.passes.loops.map_sinking import sink_maps
from sdfgjit.passes.loops.packing import pack_transposed
from sdfgjit.passes.loops.range_splitting import split_ranges
from sdfgjit.passes.loops.recurrence_blocking import block_recurrences
from sdfgjit.passes.loops.unroll_and_jam import unroll_and_jam
from sdfgjit.passes.loops.wavefronts import form_wavefronts
from sdfgjit.passes.machine import MachineModel
from sdfgjit.passes.manager import Pass, Pipeline
from sdfgjit.passes.memory.border_filling import fill_borders
from sdfgjit.passes.memory.buffer_reuse import reuse_buffers
from sdfgjit.passes.memory.buffer_rotation import unroll_rotations
from sdfgjit.passes.memory.carried_arrays import keep_carried_arrays
from sdfgjit.passes.memory.early_release import release_early
from sdfgjit.passes.memory.storage import hoist_allocations, place_on_stack
from sdfgjit.passes.products.batching import batch_products
from sdfgjit.passes.products.contractions import recognize_contractions
from sdfgjit.passes.products.library_calls import choose_implementations
from sdfgjit.passes.products.loop_products import lift_products
from sdfgjit.passes.products.output_forwarding import forward_outputs
from sdfgjit.passes.products.product_chains import fold_into_products
from sdfgjit.passes.simplify.control_flow import simplify_control_flow
from sdfgjit.passes.simplify.dead_code import remove_dead_code
from sdfgjit.passes.simplify.if_conversion import convert_branches
from sdfgjit.passes.simplify.known_extents import fix_known_extents
from sdfgjit.passes.simplify.piece_merging import merge_pieces
from sdfgjit.passes.simplify.predication import predicate_stores
from sdfgjit.passes.simplify.state_fusion import fuse_states
from sdfgjit.passes.simplify.view_hoisting import hoist_views
from sdfgjit.passes.simplify.view_resolution import resolve_views
from sdfgjit.passes.sums.short_sums import order_constant_sums, order_outer_sums, order_short_sums
from sdfgjit.passes.target import Target
from sdfgjit.passes.threads.accumulators import localize_accumulators
from sdfgjit.passes.threads.parallelization import parallelize
from sdfgjit.passes.threads.scatter_ownership import share_scatters

S = TypeVar("S", bound=SDFG)
Step = Callable[[SDFG], SDFG]


def preparation(target: Target) -> Iterator[Step]:
    """The steps that may be taken in any order, and again."""
    # Tidy what the tracer left, and open up the library nodes that are better fused than called.
    yield from (fix_known_extents, simplify_control_flow, remove_dead_code, unroll_rotations)
    yield from (partial(step, fastmath=target.fastmath) for step in (recognize_contractions, fold_into_products))
    yield from (forward_outputs, batch_products)
    yield from (choose_implementations, simplify_control_flow, predicate_stores, convert_branches)
    yield from (resolve_views, merge_pieces, shrink_transients, inline_producers, remove_dead_code)
    yield from (separate_stores, resolve_views, hoist_views, keep_carried_arrays)

    # Find the parallelism, and remove temporaries.
    to_maps, fuse = partial(loops_to_maps, target=target), (order_loops, fuse_maps, shrink_transients)
    yield from (to_maps, partial(lift_products, target=target))
    yield from (*fuse, inline_producers, remove_dead_code, distribute_loops, block_recurrences)

    # That exposes more of both. What is left may now be computed twice, along a chain of up to two stencils.
    recompute = (partial(inline_producers, recompute=True), remove_dead_code)
    yield from (to_maps, partial(check_first, target=target), *fuse, *recompute, *recompute, reuse_buffers)
    yield partial(order_constant_sums, fastmath=target.fastmath)


def preparing() -> dict[str, Step]:
    """Those of them that have public names."""
    return {
        "KnownExtents": fix_known_extents,
        "BufferRotation": unroll_rotations,
        "Contractions": partial(recognize_contractions, fastmath=True),
        "ProductChains": partial(fold_into_products, fastmath=True),
        "OutputForwarding": forward_outputs,
        "Batching": batch_products,
        "LibraryCalls": choose_implementations,
        "Predication": predicate_stores,
        "IfConversion": convert_branches,
        "ViewResolution": resolve_views,
        "PieceMerging": merge_pieces,
        "Shrinking": shrink_transients,
        "ProducerInlining": partial(inline_producers, recompute=True),
        "StoreSeparation": separate_stores,
        "ViewHoisting": hoist_views,
        "CarriedArrays": keep_carried_arrays,
        "LoopOrder": order_loops,
        "LoopDistribution": distribute_loops,
        "RecurrenceBlocking": block_recurrences,
        "BufferReuse": reuse_buffers,
    }


def schedule(target: Target) -> dict[str, Step]:
    """The steps that leave something which the earlier ones do not expect, by their public names."""
    return {
        "Packing": pack_transposed,
        "TimeTiling": partial(tile_time, target=target),
        "RowBuffers": partial(buffer_rows, target=target),
        "BorderFilling": fill_borders,
        "RaggedFusion": fuse_ragged,
        "ScatterOwnership": share_scatters,
        "InvariantChecks": check_once,
        "OuterSums": order_outer_sums,
        "Parallelization": parallelize,
        "ShortSums": order_short_sums,
        "MapSinking": partial(sink_maps, target=target),
        "UnrollAndJam": partial(unroll_and_jam, target=target),
        "CacheTiling": partial(tile_for_cache, target=target),
        "Wavefronts": form_wavefronts,
        "RangeSplitting": split_ranges,
        "LocalAccumulators": partial(localize_accumulators, target=target),
        "StackStorage": place_on_stack,
        "AllocationHoisting": hoist_allocations,
        "EarlyRelease": release_early,
        FINISHED: fuse_states,
    }


def _named(name: str, function: Callable[..., SDFG], wants: str = "") -> Pass:
    def run(context: PassContext, **options: Any) -> SDFG:
        machine = context.machine
        target = Target(machine.vector_bytes, machine.l1_bytes, machine.l2_bytes, context.fastmath)
        given = {"target": target, "fastmath": context.fastmath}
        return function(context.sdfg, **options, **({wants: given[wants]} if wants else {}))

    return Pass(name, run, is_required=name == "LibraryCalls")


_recompute = partial(inline_producers, recompute=True)
PREPARATION = Pipeline(
    _named("KnownExtents", fix_known_extents),
    _named("ControlFlow", simplify_control_flow),
    _named("DeadCode", remove_dead_code),
    _named("BufferRotation", unroll_rotations),
    _named("Contractions", recognize_contractions, "fastmath"),
    _named("ProductChains", fold_into_products, "fastmath"),
    _named("OutputForwarding", forward_outputs),
    _named("Batching", batch_products),
    _named("LibraryCalls", choose_implementations),
    _named("ControlFlow", simplify_control_flow),
    _named("Predication", predicate_stores),
    _named("IfConversion", convert_branches),
    _named("ViewResolution", resolve_views),
    _named("PieceMerging", merge_pieces),
    _named("Shrinking", shrink_transients),
    _named("ProducerInlining", inline_producers),
    _named("DeadCode", remove_dead_code),
    _named("StoreSeparation", separate_stores),
    _named("ViewResolution", resolve_views),
    _named("ViewHoisting", hoist_views),
    _named("CarriedArrays", keep_carried_arrays),
    _named("LoopToMap", loops_to_maps, "target"),
    _named("LoopProducts", lift_products, "target"),
    _named("LoopOrder", order_loops),
    _named("MapFusion", fuse_maps),
    _named("Shrinking", shrink_transients),
    _named("ProducerInlining", inline_producers),
    _named("DeadCode", remove_dead_code),
    _named("LoopDistribution", distribute_loops),
    _named("RecurrenceBlocking", block_recurrences),
    _named("LoopToMap", loops_to_maps, "target"),
    _named("CheckFirst", check_first, "target"),
    _named("LoopOrder", order_loops),
    _named("MapFusion", fuse_maps),
    _named("Shrinking", shrink_transients),
    _named("Recomputation", _recompute),
    _named("DeadCode", remove_dead_code),
    _named("Recomputation", _recompute),
    _named("DeadCode", remove_dead_code),
    _named("BufferReuse", reuse_buffers),
    _named("ConstantSums", order_constant_sums, "fastmath"),
)
SCHEDULE = Pipeline(
    _named("Packing", pack_transposed),
    _named("TimeTiling", tile_time, "target"),
    _named("RowBuffers", buffer_rows, "target"),
    _named("BorderFilling", fill_borders),
    _named("RaggedFusion", fuse_ragged),
    _named("ScatterOwnership", share_scatters),
    _named("InvariantChecks", check_once),
    _named("OuterSums", order_outer_sums),
    _named("Parallelization", parallelize),
    _named("ShortSums", order_short_sums),
    _named("MapSinking", sink_maps, "target"),
    _named("UnrollAndJam", unroll_and_jam, "target"),
    _named("CacheTiling", tile_for_cache, "target"),
    _named("Wavefronts", form_wavefronts),
    _named("RangeSplitting", split_ranges),
    _named("LocalAccumulators", localize_accumulators, "target"),
    _named("StackStorage", place_on_stack),
    _named("AllocationHoisting", hoist_allocations),
    _named("EarlyRelease", release_early),
    _named("StateFusion", fuse_states),
)
PASSES = Pipeline(*PREPARATION, *SCHEDULE)


def optimize(sdfg: S, machine: MachineModel, fastmath: bool = False, *, is_prepared: bool = False) -> S:
    """The SDFG and its functions after the passes that their stages leave."""
    _require_for_cpu(sdfg)
    fastmath = fastmath or getattr(machine, "fastmath", False)
    sdfg = (SCHEDULE if is_prepared else _passes_after(sdfg.stage)).run(sdfg, machine, fastmath)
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


def _passes_after(stage: str | None) -> Pipeline:
    if stage is None:
        return PASSES
    if stage == FINISHED:
        return Pipeline()
    if stage not in SCHEDULE.names:
        raise InvalidSDFG(f"the stage {stage!r} is unknown")
    return SCHEDULE.after(stage)


def ready_to_schedule(sdfg: SDFG) -> SDFG:
    """With only what code generation cannot do without."""
    return sdfg if sdfg.stage else choose_implementations(simplify_control_flow(sdfg))


def _require_for_cpu(sdfg: SDFG) -> None:
    if other := sdfg.scheduled_for:
        reason = f"an SDFG that is optimized for the target {other!r}, as if for the CPU"
        raise UnsupportedError(reason, "name that target, or start from `optimize=False`")


def finalize(sdfg: S) -> S:
    _require_for_cpu(sdfg)
    validate(sdfg := cast(S, fuse_states(ready_to_schedule(sdfg))))
    return replace(sdfg, functions={name: finalize(each) for name, each in sdfg.functions.items()}, stage=FINISHED)
