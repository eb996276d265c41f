"""Schedules a reduction over any of a nest's maps.

The terms of each result are cut into as many chunks as it takes to fill the device, and a second kernel combines the
chunks. That needs no atomic operation, so the same call gives the same bits.

    map i in 0:M:                     kernel, for each chunk and j:
      map j in 0:N:                     own = the sum of a[i, j] over the chunk's i
        y[j] <add>= a[i, j]     ->      if chunks == 1:  y[j] <add>= own
                                        else:  partials[j, chunk] = own
                                      if 2 <= chunks:
                                        kernel, for each j:  y[j] <add>= the sum of partials[j, 0:chunks]
"""

from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import in_order
from sdfgjit.ir.expr import at_most, equal
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, ceil_div, maximum, minimum, symbol
from sdfgjit.ir.nodes import Body, Node
from sdfgjit.passes.primitives.rewriter import element
from sdfgjit_cuda.nodes import BLOCK_THREADS, WARP
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.nests import Conflicts, Nest, unravelled
from sdfgjit_cuda.passes.rewriter import GpuRewriter
from sdfgjit_cuda.passes.schedules.kernels import grid_kernel, has_lanes
from sdfgjit_cuda.passes.schedules.updates import collectable, with_accumulators, with_atomics, with_plain_updates


def reduced_symbols(nest: Nest, conflicts: Conflicts) -> frozenset[str]:
    """Return the fewest symbols over which some container can be reduced in an accumulator; none if there is none."""
    choices = (symbols for name, symbols in conflicts.items() if name in collectable(nest, conflicts, symbols))
    return min(choices, key=len, default=frozenset())


def reduction_kernels(nest: Nest, conflicts: Conflicts, rewriter: GpuRewriter) -> Body:
    """Return the kernels of a nest with conflicts. The updates that fit no accumulator become atomic."""
    reduced = reduced_symbols(nest, conflicts)
    collected = collectable(nest, conflicts, reduced)
    body = with_atomics(nest.body, conflicts.keys() - collected)
    if not reduced:
        return grid_kernel(nest.with_body(*body), rewriter)
    body, accumulators = with_accumulators(body, collected, rewriter)
    results, terms = nest.with_body(*body).split(reduced)

    rewriter, chunk = rewriter.with_own_preamble(), rewriter.symbol("chunk")
    are_adjacent = nest.maps[-1].symbol in reduced and not has_lanes(nest)
    # A chunk goes to a block if its terms are adjacent in memory, to a warp if each has maps, and else to a thread.
    if are_adjacent:
        threads, fewest_terms = BLOCK_THREADS, BLOCK_THREADS * tuning.MIN_TERMS_PER_THREAD
    else:
        threads, fewest_terms = (WARP, 1) if has_lanes(nest) else (1, tuning.MIN_TERMS_PER_THREAD)
    chunks = ONE
    if not is_short(terms.volume, 2 * fewest_terms - 1):
        to_fill_device = as_index(tuning.RESIDENT_THREADS // threads) // maximum(results.volume, 1)
        chunks = rewriter.define("chunks", maximum(minimum(to_fill_device, terms.volume // fewest_terms), 1))
    over_chunk = _side_by_side if are_adjacent else _interleaved
    work = over_chunk(terms, chunk, chunks, rewriter.at(terms.maps[0].line))

    clear, deliver = [each.clear for each in accumulators], [each.deliver for each in accumulators]
    for_each_chunk = replace(results, maps=(rewriter.map(chunk, chunks), *results.maps))
    if chunks is ONE:
        return *rewriter.preamble, *grid_kernel(for_each_chunk.with_body(*clear, *work, *deliver), rewriter)
    # With one chunk the partial results are not needed, and their arrays are empty.
    shape = [*(each.extent for each in results.maps), chunks * minimum(chunks - 1, 1)]
    position = [*(symbol(each.symbol) - each.start for each in results.maps), chunk]
    keep, merge = list[Node](), list[Node]()
    for each in accumulators:
        here = rewriter.at(each.clear.line)
        partials = here.array("partials", here.read(each.scalar).dtype, shape)
        rewriter.preamble.append(partials)
        keep.append(rewriter.store(element(partials, *position), each.scalar))
        merge.append(here.store(each.scalar, element(partials, *position), each.wcr))
    finish = rewriter.branch(equal(chunks, 1), *deliver, otherwise=tuple(keep))
    first = grid_kernel(for_each_chunk.with_body(*clear, *work, finish), rewriter)
    second = grid_kernel(results.with_body(*clear, rewriter.map(chunk, chunks, *merge), *deliver), rewriter)
    return *rewriter.preamble, *first, rewriter.branch(at_most(2, chunks), *second)


def _side_by_side(terms: Nest, chunk: Index, chunks: Index, rewriter: GpuRewriter) -> Body:
    """Return a map over one chunk, which is a run of whole warps of terms, for a group's lanes to share."""
    term, start, length = rewriter.symbol("term"), ZERO, terms.volume
    if chunks is not ONE:
        length = rewriter.define("length", ceil_div(ceil_div(terms.volume, chunks), WARP) * WARP)
        start = chunk * length
    arrays = {access.memlet.container for access in rewriter.array_accesses(terms.body)}
    body = in_order(with_plain_updates(terms.guarded, arrays))
    before, body = unravelled(terms.maps, start + term, body, rewriter)
    return *before, rewriter.map(term, minimum(length, terms.volume - start), *body)


def _interleaved(terms: Nest, chunk: Index, chunks: Index, rewriter: GpuRewriter) -> Body:
    """Return a loop over every `chunks`-th term, so that threads read side by side even if there are few results."""
    trip, term = rewriter.symbol("trip"), rewriter.symbol("term")
    before, body = unravelled(terms.maps, term, terms.guarded, rewriter)
    position = rewriter.assign(term, chunk + trip * chunks)
    return *before, rewriter.loop(trip, ceil_div(terms.volume - chunk, chunks), position, *body)
