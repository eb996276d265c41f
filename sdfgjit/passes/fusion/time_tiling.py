"""Runs several steps of a stencil loop on one band of rows while it is in the cache, and on one thread.

Each statement of the loop is a stage that lags the earlier ones by as many rows as its dependences reach. Threads first
take trapezoids that shrink with the lag, then the triangles between those, so a tile of steps costs two joins. Within
either, all stages move down the rows together, which is the sweeps' fusion with a shift.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import work
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import substitute, walk
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import at_most, equal, index_value, select
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum, symbol
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Alloc, Body, Loop, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG, THREADS
from sdfgjit.passes.fusion.stages import LONGEST_REACH, as_stage, bytes_per_row
from sdfgjit.passes.primitives.scopes import Definitions, Outside, addressed, rewrite_each
from sdfgjit.passes.target import Target
from sdfgjit.passes.threads.parallelization import WORK_PER_THREAD

_MOST_STAGES = 16
_MOST_STEPS = 32


@dataclass(frozen=True)
class _Plan:
    allocations: Sequence[Node]
    # Scalars that depend only on the step, and the stages, as maps over the rows that they write.
    body: Body
    lags: Mapping[Node, int]
    period: int  # How much further each step lags.

    @property
    def stages(self) -> list[Map]:
        return [node for node in self.body if isinstance(node, Map)]


def tile_time(sdfg: SDFG, target: Target) -> SDFG:
    dependences, pinned = Dependences(sdfg), addressed(sdfg)

    def rewrite(node: Node, outside: Outside) -> Iterable[Node]:
        if (
            isinstance(node, Loop)
            and is_worthwhile(node)
            and (plan := legal_plan(node, outside | pinned, sdfg, dependences))
        ):
            return _tiled(node, plan, sdfg, target)
        return (node,)

    return rewrite_each(sdfg, rewrite)


def is_worthwhile(loop: Loop) -> bool:
    """A loop over time sweeps the same arrays on each trip, and they are not tiny."""
    sweeps = [node for node in loop.body if isinstance(node, Map)]
    written = (a.memlet for node in sweeps for a in accesses(node) if a.is_write)
    is_steady = all(loop.symbol not in memlet.symbols for memlet in written)
    return 1 < len(sweeps) <= _MOST_STAGES and is_steady and not work(nodes.State(loop.body)).is_constant


def legal_plan(loop: Loop, outside: Outside, sdfg: SDFG, dependences: Dependences) -> _Plan | None:
    if loop.raises or loop.jumps or loop.contains(LibraryNode, nodes.Bind, nodes.While):
        return None
    if any(isinstance(node, Map) and node.parallel for node in walk(loop.body)):
        return None
    allocations = [node for node in loop.body if isinstance(node, Alloc)]
    if any(node.container in outside or loop.symbol in node.symbols for node in allocations):
        return None
    changing = dependences.aliases.sharing(loop.writes)
    private = loop.writes - outside - {node.container for node in allocations}
    row = sdfg.names.fresh("row")
    body: list[Node] = []
    for node in (each for each in loop.body if each not in allocations):
        if isinstance(node, Tasklet) and node.writes <= private and not node.wcr and changing.isdisjoint(node.reads):
            changing -= node.writes if sum(each.writes >= node.writes for each in loop.body) == 1 else frozenset()
            body.append(node)
        elif (stage := _as_stage(node, row, private, sdfg.data)) and loop.symbol not in stage.range_symbols:
            body.append(stage)
        else:
            return None
    stages = [node for node in body if isinstance(node, Map)]
    # A scalar that passes from one stage to another would have to be kept for each step.
    if any(sum(name in node.reads | node.writes for node in body) > 1 for name in private & changing):
        return None
    reaches = {}
    for position, first in enumerate(stages):
        for second in stages[position:]:
            if (reach := dependences.reach(first, second, private, LONGEST_REACH)) is None:
                return None
            if reach >= 0:
                reaches[first, second] = reach
    lags: dict[Node, int] = {}
    for stage in stages:
        lags[stage] = max(
            (lags[a] + reach for (a, b), reach in reaches.items() if b is stage and a is not b), default=0
        )
    period = max((reach + abs(lags[b] - lags[a]) for (a, b), reach in reaches.items()), default=0)
    # Each step's instances of one stage run together, so they must not depend on each other through a WCR either.
    if not period or any(
        dependences.reach(stage, stage, private, 0) is None for stage in stages if _updates(stage, private)
    ):
        return None
    return _Plan(allocations, tuple(body), lags, period)


def _updates(stage: Node, private: frozenset[str]) -> bool:
    return any(access.wcr and access.memlet.container not in private for access in accesses(stage))


def _as_stage(node: Node, row: str, private: frozenset[str], data: Mapping[str, Data]) -> Map | None:
    written = [a.memlet for a in accesses(node) if a.is_write and a.memlet.container not in private]
    return as_stage(node, written[0], row, data) if written and all(memlet.subset for memlet in written) else None


def _tiled(loop: Loop, plan: _Plan, sdfg: SDFG, target: Target) -> Body:
    names, line, stages = sdfg.names, loop.line, plan.stages
    outer = Definitions(names, line)
    low = outer.define("low", reduce(minimum, (stage.start for stage in stages)))
    span = outer.define("span", maximum(reduce(maximum, (stage.stop for stage in stages)) - low, 1))
    row_bytes = outer.define("row_bytes", maximum(bytes_per_row(stages, sdfg.data), 1))
    depth = max(plan.lags.values()) + plan.period
    cost = work(nodes.State(loop.body)) * minimum(loop.extent, 2)
    bands = minimum(minimum(symbol(THREADS), cost // WORK_PER_THREAD), span // (4 * depth))
    bands = outer.define("bands", maximum(bands, 1))
    height = outer.define("height", maximum(as_index(target.l1_bytes // 2) // row_bytes, 1))
    # The rows in flight must fit the cache, and the triangles must stay small beside the trapezoids.
    in_cache = (as_index(target.l2_bytes // 2) // row_bytes - height) // plan.period
    steps = outer.define("steps", maximum(minimum(minimum(in_cache, span // bands // (6 * depth)), _MOST_STEPS), 1))
    tile, phase, band, wave, step = (symbol(names.fresh(hint)) for hint in ("tile", "phase", "band", "wave", "step"))

    inner = Definitions(names, line)
    count = inner.define("count", minimum(steps, loop.extent - tile * steps))
    start, stop = (low + span * k // bands for k in (band, band + 1))

    def by_phase(hint: str, trapezoid: Index, triangle: Index) -> Index:
        return inner.define(hint, select(equal(phase, 0), index_value(trapezoid), index_value(triangle)))

    left, left_slope = by_phase("left", start, stop), by_phase("left_slope", minimum(band, 1), -ONE)
    right, right_slope = inner.define("right", stop), by_phase("right_slope", -minimum(bands - 1 - band, 1), ONE)
    waves = (right - left + (right_slope + 1) * (count * plan.period + depth) + height - 1) // height
    body: list[Node] = []
    for node in substitute(plan.body, {loop.symbol: loop.start + tile * steps + step}):
        original = plan.body[len(body)]
        if isinstance(node, Map):
            lag = step * plan.period + plan.lags[original]
            top = left + wave * height - lag
            first = maximum(maximum(top, left + left_slope * lag), node.start)
            end = minimum(minimum(top + height, right + right_slope * lag), node.stop)
            if any(node.symbol in each.symbols for each in node.body):
                node = replace(node, start=first, stop=end)
            else:  # A border, which stands at one row.
                node = nodes.Branch(at_most(first + 1, end), node.body, line=node.line)
        body.append(node)
    sweep = Loop(str(wave), ZERO, waves, (Loop(str(step), ZERO, count, tuple(body), line=line),), line=line)
    threads = Map(str(band), ZERO, bands - phase, (*inner.nodes, sweep), True, line=line)
    phases = Loop(str(phase), ZERO, as_index(2), (threads,), line=line)
    tiles = Loop(str(tile), ZERO, (loop.extent + steps - 1) // steps, (phases,), line=line)
    return (*plan.allocations, *outer.nodes, tiles)
