"""Cuts an innermost map where its indices jump or stop at a clamp, so that each part is linear and vectorizes."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.piecewise import clamp_sides, step, step_argument
from sdfgjit.ir.bodies import leaves, redirect, rewrite_nodes
from sdfgjit.ir.expr import INT64, Read, at_most, index_value, select
from sdfgjit.ir.index import ONE, ZERO, Function, Index, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Assign, Body, Loop, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Definitions


def split_ranges(sdfg: SDFG) -> SDFG:
    def at_steps(node: Node) -> Iterable[Node]:
        return _in_segments(node, sdfg.names) if isinstance(node, Map) and is_worthwhile(node) else (node,)

    def at_clamps(node: Node) -> Iterable[Node]:
        return _without_clamps(node) if isinstance(node, Map) and is_worthwhile(node) else (node,)

    return sdfg.with_body(rewrite_nodes(rewrite_nodes(sdfg.body, at_steps), at_clamps))


def is_worthwhile(node: Map) -> bool:
    if node.parallel or is_short(node.extent) or leaves((node,)) != [node]:
        return False
    return any(index.coefficient(node.symbol) is None for access in accesses(node) for index in access.memlet.subset)


def is_legal(node: Map, cut: Index) -> bool:
    """Any cut of a map will do, if it is known before the map starts."""
    return cut.symbols.isdisjoint(node.defines)


def _in_segments(node: Map, names: Names) -> Body:
    """One copy of the body serves all segments, since within each a step is as at its start."""
    cuts: dict[Index, None] = {}
    first = symbol(names.fresh("first"))

    def level(function: Function) -> Index | None:
        argument = step_argument(function)
        if argument is None or (slope := argument.coefficient(node.symbol)) not in (ONE, -ONE):
            return None
        rest = argument.substitute({node.symbol: ZERO})
        if not is_legal(node, rest):
            return None
        cuts[1 - rest if slope is ONE else rest] = None
        return step(argument.substitute({node.symbol: first}))

    body = _with_functions(node, level)
    if not cuts:
        return (node,)
    line, inside, progress = node.line, Definitions(names, node.line), Memlet.element(names.fresh("progress"))
    ends = [inside.define("cut", select(at_most(cut, first), index_value(node.stop), index_value(cut))) for cut in cuts]
    end = inside.define("end", reduce(minimum, ends, node.stop))
    segment = (
        Assign(str(first), Read(INT64, progress), line=line),
        *inside.nodes,
        Tasklet(progress, index_value(end), line=line),
        replace(node, start=first, stop=end, body=body),
    )
    segments = Loop(names.fresh("segment"), ZERO, minimum(len(cuts) + 1, node.extent), segment, line=line)
    return Tasklet(progress, index_value(node.start), line=line), segments


def _without_clamps(node: Map) -> Body:
    start, stop = node.start, node.stop

    def unclamped(function: Function) -> Index | None:
        nonlocal start, stop
        if (sides := clamp_sides(function, node.symbol)) is None:
            return None
        moving, limit = sides
        slack = limit - moving if function.name == "min" else moving - limit
        if not is_legal(node, rest := slack.substitute({node.symbol: ZERO})):
            return None
        if slack.coefficient(node.symbol) is ONE:
            start = maximum(start, -rest)
        else:
            stop = minimum(stop, rest + 1)
        return moving

    body = _with_functions(node, unclamped)
    before = () if start is node.start else (replace(node, stop=minimum(start, node.stop)),)
    after = () if stop is node.stop else (replace(node, start=maximum(start, stop)),)
    return (*before, replace(node, start=start, stop=stop, body=body), *after)


def _with_functions(node: Map, rewrite: Callable[[Function], Index | None]) -> Body:
    def memlet(old: Memlet) -> Memlet:
        return Memlet(old.container, tuple(index.with_functions(rewrite) for index in old.subset), old.shape)

    body = node.body
    for container in sorted(node.reads | node.writes):
        body = redirect(body, container, memlet)
    return body
