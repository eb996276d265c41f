"""Reductions over any of a nest's maps.

The terms of each result are cut into as many chunks as it takes to fill the device, and a second kernel combines the
chunks. That needs no atomic operation, so the same call gives the same bits.
"""

from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import touched
from sdfgjit.errors import SourceLine
from sdfgjit.ir.expr import Read, at_most, equal, index_value
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Body, Branch, Loop, Map, Node, Tasklet
from sdfgjit.passes.primitives.scopes import Definitions
from sdfgjit_cuda.nodes import BLOCK_THREADS, WARP
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.nests import Conflicts, Nest, unravelled
from sdfgjit_cuda.passes.schedules.kernels import grid_kernel, has_lanes
from sdfgjit_cuda.passes.schedules.lanes import in_order
from sdfgjit_cuda.passes.schedules.scratch import RESIDENT_THREADS
from sdfgjit_cuda.passes.schedules.updates import (
    Accumulator,
    collectable,
    with_accumulators,
    with_atomics,
    with_plain_updates,
)

_LEAST_TERMS_PER_THREAD = 16


def reduced_symbols(nest: Nest, conflicts: Conflicts) -> list[frozenset[str]]:
    """The distinct sets of symbols that some container is reduced over."""
    return list(dict.fromkeys(each for name, each in conflicts.items() if name in collectable(nest, conflicts, each)))


def reduction_kernels(nest: Nest, conflicts: Conflicts, context: Context, line: SourceLine | None) -> Body:
    if not (choices := reduced_symbols(nest, conflicts)):
        return grid_kernel(replace(nest, body=with_atomics(nest.body, conflicts)), context, line)
    reduced = min(choices, key=len)
    collected = collectable(nest, conflicts, reduced)
    body, owns = with_accumulators(with_atomics(nest.body, conflicts.keys() - collected), collected, context)
    kept, inner = replace(nest, body=body).split(reduced)

    host, chunk = Definitions(context.names, line), context.symbol("chunk")
    terms, results = inner.volume, kept.volume
    are_adjacent = nest.maps[-1].symbol in reduced and not has_lanes(nest)
    if are_adjacent:
        room, least = RESIDENT_THREADS // BLOCK_THREADS, BLOCK_THREADS * _LEAST_TERMS_PER_THREAD
    else:
        room, least = (RESIDENT_THREADS // WARP, 1) if has_lanes(nest) else (RESIDENT_THREADS, _LEAST_TERMS_PER_THREAD)
    chunks = ONE
    if not is_short(terms, 2 * least - 1):
        chunks = host.define("chunks", maximum(minimum(as_index(room) // maximum(results, 1), terms // least), 1))
    if are_adjacent:
        arrays = {name for name in touched(body) if not context.is_scalar(name)}
        work = _side_by_side(replace(inner, body=with_plain_updates(body, arrays)), chunk, chunks, host, context)
    else:
        work = _in_turn(inner, chunk, chunks, context)

    clear, deliver = tuple(each.clear for each in owns), tuple(each.deliver(context) for each in owns)
    first = replace(kept, maps=(Map(str(chunk), ZERO, chunks, ()), *kept.maps))
    if chunks is ONE:
        return (*host.nodes, *grid_kernel(replace(first, body=(*clear, *work, *deliver)), context, line))
    parts = [_partials(each, kept, chunk, chunks, host, context) for each in owns]
    keep = tuple(Tasklet(part, each.value, line=line) for each, part in zip(owns, parts, strict=True))
    merge = tuple(each.collect(Read(each.value.dtype, part)) for each, part in zip(owns, parts, strict=True))
    first = replace(first, body=(*clear, *work, Branch(equal(chunks, 1), deliver, keep, line=line)))
    second = replace(kept, body=(*clear, Map(str(chunk), ZERO, chunks, merge, line=line), *deliver))
    kernels = (
        *grid_kernel(first, context, line),
        Branch(at_most(2, chunks), grid_kernel(second, context, line), line=line),
    )
    return (*host.nodes, *kernels)


def _side_by_side(inner: Nest, chunk: Index, chunks: Index, host: Definitions, context: Context) -> Body:
    """A chunk is a run of terms, which a group's lanes share."""
    term, length = context.symbol("term"), inner.volume
    if chunks is not ONE:
        whole_warps = ((inner.volume + chunks - 1) // chunks + WARP - 1) // WARP
        length = host.define("length", whole_warps * WARP)
    start = ZERO if chunks is ONE else chunk * length
    before, body = unravelled(inner.maps, start + term, in_order(inner.guarded), context)
    return (*before, Map(str(term), ZERO, minimum(length, inner.volume - start), body, line=inner.maps[0].line))


def _in_turn(inner: Nest, chunk: Index, chunks: Index, context: Context) -> Body:
    """The chunks are interleaved, so that their threads read side by side even if there are few results."""
    trip, term, line = context.symbol("trip"), context.symbol("term"), inner.maps[0].line
    before, body = unravelled(inner.maps, term, inner.guarded, context)
    trips = (inner.volume - chunk + chunks - 1) // chunks
    position: Node = Assign(str(term), index_value(chunk + trip * chunks), line=line)
    return (*before, Loop(str(trip), ZERO, trips, (position, *body), line=line))


def _partials(own: Accumulator, kept: Nest, chunk: Index, chunks: Index, host: Definitions, context: Context) -> Memlet:
    """A chunk's element of an array for them all, which is empty if there is one chunk."""
    shape = [*(each.extent for each in kept.maps), chunks * minimum(chunks - 1, 1)]
    host.nodes.append(buffer := context.allocate("partials", own.value.dtype, shape, own.update.line))
    return Memlet.element(buffer.container, [*(symbol(each.symbol) - each.start for each in kept.maps), chunk])
