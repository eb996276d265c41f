"""RangeSplitting: an innermost map is cut where its indices jump or stop at a clamp, so that each part vectorizes.

    map i in 0:n:                     ->    map i in 0:1:  b[i] = a[max(i - 1, 0)]
      b[i] = a[max(i - 1, 0)]               map i in 1:n:  b[i] = a[i - 1]

Where an index jumps, as for `np.roll`, the parts become the trips of a loop over segments. Any cut of a map is legal.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.piecewise import clamp_sides, step, step_argument
from sdfgjit.ir.bodies import redirect
from sdfgjit.ir.expr import INT64, at_most, select_index
from sdfgjit.ir.index import ONE, ZERO, Function, Index, maximum, minimum
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Body, Map
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require


def split_ranges(context: PassContext) -> SDFG:
    """The pass RangeSplitting."""
    at_steps = context.rewrite_nodes(Map, lambda x: _in_segments(x, context) if _is_piecewise(x) else (x,))
    return context.at(at_steps).rewrite_nodes(Map, lambda x: _without_clamps(x) if _is_piecewise(x) else (x,))


def _is_piecewise(scope: Map) -> bool:
    """Whether a map is innermost, may be long, and has an index that is not linear in its symbol."""
    if scope.parallel or is_short(scope.extent) or not scope.is_innermost:
        return False
    return any(index.coefficient(scope.symbol) is None for access in accesses(scope) for index in access.memlet.subset)


def _in_segments(node: Map, context: PassContext) -> Body:
    """The map as a loop over the segments between its jumps. Within one, each step is as at the segment's start."""
    cuts: dict[Index, None] = {}
    rewriter = context.rewriter(node.line)
    first = rewriter.symbol("first")

    def level(function: Function) -> Index | None:
        argument = step_argument(function)
        if argument is None or (slope := argument.coefficient(node.symbol)) not in (ONE, -ONE):
            return None
        rest = argument.substitute({node.symbol: ZERO})
        if not rest.symbols.isdisjoint(node.defines):  # A cut has to be known before the map starts.
            return None
        cuts[1 - rest if slope is ONE else rest] = None
        return step(argument.substitute({node.symbol: first}))

    body = _with_functions(node, level)
    if not cuts:
        return (node,)
    progress = rewriter.scalar("progress", INT64)
    ends = [rewriter.define("cut", select_index(at_most(cut, first), node.stop, cut)) for cut in cuts]
    end = rewriter.define("end", reduce(minimum, ends, node.stop))
    bounds = rewriter.assign(first, rewriter.read(progress)), *rewriter.preamble, rewriter.store(progress, end)
    segment = replace(node, start=first, stop=end, body=body)
    segments = rewriter.loop(rewriter.symbol("segment"), minimum(len(cuts) + 1, node.extent), *bounds, segment)
    return rewriter.store(progress, node.start), segments


def _without_clamps(node: Map) -> Body:
    """The map in up to three parts, of which the middle one is clear of all clamps."""
    start, stop = node.start, node.stop

    def unclamped(function: Function) -> Index | None:
        nonlocal start, stop
        if (sides := clamp_sides(function, node.symbol)) is None:
            return None
        moving, limit = sides
        slack = limit - moving if function.name == "min" else moving - limit
        rest = slack.substitute({node.symbol: ZERO})
        if not rest.symbols.isdisjoint(node.defines):
            return None
        if slack.coefficient(node.symbol) is ONE:
            start = maximum(start, -rest)
        else:
            stop = minimum(stop, rest + 1)
        return moving

    body = _with_functions(node, unclamped)
    require(body != node.body, "no index stops at a clamp that is known before the map starts")
    before = () if start is node.start else (replace(node, stop=minimum(start, node.stop)),)
    after = () if stop is node.stop else (replace(node, start=maximum(start, stop)),)
    return (*before, replace(node, start=start, stop=stop, body=body), *after)


def _with_functions(node: Map, rewrite: Callable[[Function], Index | None]) -> Body:
    """The map's body with the minima, maxima and divisions in its subsets replaced where `rewrite` has a value."""

    def memlet(old: Memlet) -> Memlet:
        return Memlet(old.container, tuple(index.with_functions(rewrite) for index in old.subset), old.shape)

    body = node.body
    for container in sorted(node.touches):
        body = redirect(body, container, memlet)
    return body
