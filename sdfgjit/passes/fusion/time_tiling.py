"""TimeTiling: several steps of a stencil loop run on one band of rows while it is in the cache, and on one thread.

Each statement of the loop is a stage that lags the earlier ones by as many rows as its dependences reach. Threads first
take trapezoids that shrink with the lag, then the triangles between those, so a tile of steps costs two joins. Within
either, all stages move down the rows together in waves, which is the sweeps' fusion with a shift.

    loop t in 0:steps:          ->    loop tile:                     # Of steps.
      map i: b[i] = f(a)                loop phase in 0:2:           # Trapezoids, then triangles.
      map i: a[i] = f(b)                  map band on threads:
                                            loop wave:               # A few rows at a time.
                                              loop step:
                                                map row in the wave, less this stage's lag: b[row] = f(a)
                                                map row in the wave, less this stage's lag: a[row] = f(b)
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses, stores_in
from sdfgjit.analysis.cost import work
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.expr import equal, select_index
from sdfgjit.ir.index import ONE, Index, as_index, ceil_div, maximum, minimum, symbol
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Alloc, Bind, Body, Loop, Map, Node, State, Tasklet, While
from sdfgjit.ir.sdfg import SDFG, THREADS
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.fusion.stages import as_stage, bytes_per_row, on_rows, reach, row_of
from sdfgjit.passes.primitives.ranges import split
from sdfgjit.passes.primitives.refusals import require, require_plain
from sdfgjit.passes.primitives.scopes import Outside


class _Plan(NamedTuple):
    """One step of a loop that can be tiled."""

    body: Body  # The stages, and scalars that depend only on the step.
    lags: Mapping[Map, int]  # For each stage, the rows by which it lags the first.
    period: int  # The rows by which each step lags the one before.


def tile_time(context: PassContext) -> SDFG:
    """The pass TimeTiling."""

    def rewrite(loop: Loop, outside: Outside) -> Body:
        sweeps = [node for node in loop.body if isinstance(node, Map)]
        require(1 < len(sweeps) <= tuning.TIME_TILE_MAX_SWEEPS, "it has fewer than two sweeps, or too many")
        is_steady = all(loop.symbol not in store.memlet.symbols for store in stores_in(sweeps))
        require(is_steady, "its trips store to different places")
        require(not work(State(loop.body)).is_constant, "its arrays are of a fixed, small size")
        require_plain(loop, LibraryCall, Bind, While)
        require(not loop.uses_threads, "it is on threads")
        allocations = [node for node in loop.body if isinstance(node, Alloc)]
        outside |= context.addressed
        can_hoist = not any(node.container in outside or loop.symbol in node.symbols for node in allocations)
        require(can_hoist, "it allocates an array that all steps cannot share")
        private = loop.writes - outside - {node.container for node in allocations}
        return (*allocations, *_tiled(loop, _plan(loop, private, context), context))

    return context.rewrite_scopes(Loop, rewrite)


def _plan(loop: Loop, private: frozenset[str], context: PassContext) -> _Plan:
    """The loop's step as stages with their lags. Each node must be a stage, or a scalar of the step alone."""
    changing, row, uses = context.aliases.sharing(loop.writes), context.names.fresh("row"), context.uses(loop.body)
    body: list[Node] = []
    for node in (each for each in loop.body if not isinstance(each, Alloc)):
        if isinstance(node, Tasklet) and node.writes <= private and not node.wcr and changing.isdisjoint(node.reads):
            if uses.writers(node.output.container) == [node]:
                changing -= node.writes
            body.append(node)
            continue
        written = [store.memlet for store in stores_in((node,)) if store.memlet.container not in private]
        require(all(memlet.subset for memlet in written), "it changes a scalar that outlives a step")
        stage = as_stage(node, row_of(node, written, context.data), row)
        require(loop.symbol not in stage.range_symbols, "its rows change from step to step")
        body.append(stage)
    # Such a scalar would have to be kept for each step.
    require(all(len(uses.users(name)) <= 1 for name in private & changing), "a scalar passes between its sweeps")
    return _Plan(tuple(body), *_lags([node for node in body if isinstance(node, Map)], private, context.dependences))


def _lags(stages: Sequence[Map], private: frozenset[str], dependences: Dependences) -> tuple[dict[Map, int], int]:
    """The least lag of each stage, and of each step, with which every dependence points to a row that is done."""
    pairs = combinations_with_replacement(stages, 2)
    reaches = {pair: rows for pair in pairs if (rows := reach(*pair, private, dependences)) >= 0}
    lags = dict.fromkeys(stages, 0)
    for (first, second), rows in reaches.items():
        if first is not second:
            lags[second] = max(lags[second], lags[first] + rows)
    period = max((rows + abs(lags[second] - lags[first]) for (first, second), rows in reaches.items()), default=0)
    require(period, "its rows are independent of each other")
    for stage in stages:
        # Each step's instances of one stage run together, so they must not depend on each other through a WCR either.
        reduces = any(access.wcr and access.memlet.container not in private for access in accesses(stage))
        require(not reduces or reaches.get((stage, stage), 0) == 0, "a sweep reduces across rows")
    return lags, period


def _tiled(loop: Loop, plan: _Plan, context: PassContext) -> Body:
    """The definitions of the tiles' sizes, and the loop over the tiles."""
    stages, machine = list(plan.lags), context.machine
    outer, inner = context.rewriter(loop.line), context.rewriter(loop.line)
    low = outer.define("low", reduce(minimum, (stage.start for stage in stages)))
    span = outer.define("span", maximum(reduce(maximum, (stage.stop for stage in stages)) - low, 1))
    row_bytes = outer.define("row_bytes", bytes_per_row(stages, context.data))
    depth = max(plan.lags.values()) + plan.period  # The rows that one step reaches.

    # Each band has to be worth a thread, and much taller than a step reaches.
    steps_counted = minimum(loop.extent, tuning.TIME_TILE_STEPS_PER_JOIN)
    worthwhile_threads = work(State(loop.body)) * steps_counted // tuning.WORK_PER_THREAD
    fitting_bands = span // (tuning.TIME_TILE_DEPTHS_PER_BAND * depth)
    bands = outer.define("bands", maximum(minimum(minimum(symbol(THREADS), worthwhile_threads), fitting_bands), 1))
    l1_bytes, l2_bytes = (as_index(n // tuning.TIME_TILE_CACHE_DIVISOR) for n in (machine.l1_bytes, machine.l2_bytes))
    height = outer.define("height", maximum(l1_bytes // row_bytes, 1))
    # Each step of a tile keeps more rows in flight, and widens the triangles between the bands.
    steps_in_cache = (l2_bytes // row_bytes - height) // plan.period
    steps_in_band = span // bands // (tuning.TIME_TILE_DEPTHS_PER_STEP * depth)
    fitting_steps = minimum(steps_in_cache, steps_in_band)
    steps = outer.define("steps", maximum(minimum(fitting_steps, tuning.TIME_TILE_MAX_STEPS), 1))

    tiles, trips = split(loop, steps, context.names.fresh("tile"))
    phase, band, wave, step = map(outer.symbol, ("phase", "band", "wave", "step"))
    count = inner.define("count", minimum(steps, loop.stop - trips.start))
    start, stop = (low + span * k // bands for k in (band, band + 1))

    def by_phase(hint: str, trapezoid: Index, triangle: Index) -> Index:
        return inner.define(hint, select_index(equal(phase, 0), trapezoid, triangle))

    # The two sides of a trapezoid or a triangle, and how each moves with the lag. The array's own ends stand still.
    left, left_slope = by_phase("left", start, stop), by_phase("left_slope", minimum(band, 1), -ONE)
    right, right_slope = inner.define("right", stop), by_phase("right_slope", -minimum(bands - 1 - band, 1), ONE)
    waves = ceil_div(right - left + (right_slope + 1) * (count * plan.period + depth), height)

    def in_wave(stage: Map) -> Node:
        lag = step * plan.period + plan.lags[stage]
        top = left + wave * height - lag
        return on_rows(stage, maximum(top, left + left_slope * lag), minimum(top + height, right + right_slope * lag))

    body = tuple(in_wave(node) if isinstance(node, Map) else node for node in plan.body)
    body = substitute(body, {loop.symbol: trips.start + step})
    sweep = inner.loop(wave, waves, inner.loop(step, count, *body))
    threads = replace(outer.map(band, bands - phase, *inner.preamble, sweep), parallel=True)
    return (*outer.preamble, replace(tiles, body=(outer.loop(phase, 2, threads),)))
