"""The optimizer, top to bottom."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TypeVar, cast

from sdfgjit.analysis.validation import validate
from sdfgjit.errors import InvalidSDFG, UnsupportedError
from sdfgjit.ir.sdfg import FINISHED, SDFG
from sdfgjit.passes.checks.check_first import check_first
from sdfgjit.passes.checks.invariant_checks import check_once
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


def steps(target: Target, stage: str | None = None) -> list[Step]:
    """Those that are left at a stage."""
    late = schedule(target)
    if stage is None:
        return [*preparation(target), *late.values()]
    if stage not in late:
        raise InvalidSDFG(f"the stage {stage!r} is unknown")
    return list(late.values())[list(late).index(stage) + 1 :]


def optimize(sdfg: S, target: Target, is_prepared: bool = False) -> S:
    _require_for_cpu(sdfg)
    for step in schedule(target).values() if is_prepared else steps(target, sdfg.stage):
        sdfg = cast(S, step(sdfg))
    validate(sdfg)
    functions = {name: optimize(function, target) for name, function in sdfg.functions.items()}
    return replace(sdfg, functions=functions, stage=FINISHED)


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
