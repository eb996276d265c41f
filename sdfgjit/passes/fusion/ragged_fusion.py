"""Runs statements over nearly the same rows, such as `d[1:] += f` and `d[:-1] -= g`, in one pass over memory.

It comes after time tiling and row buffers, which gain more and want the statements apart.
"""

from collections.abc import Mapping
from dataclasses import replace

from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.cost import step_cost
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.ir.bodies import leaves, rewrite_bodies, substitute, walk
from sdfgjit.ir.data import Data
from sdfgjit.ir.expr import TRUE, all_of, at_most
from sdfgjit.ir.index import Index, symbol
from sdfgjit.ir.nodes import Alloc, Body, Branch, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.fusion.map_fusion import is_legal, is_worthwhile
from sdfgjit.passes.fusion.stages import LONGEST_REACH


def fuse_ragged(sdfg: SDFG) -> SDFG:
    dependences = Dependences(sdfg)

    def rewrite(body: Body) -> Body:
        done: list[Node] = []
        for node in body:
            last = next((k for k in reversed(range(len(done))) if isinstance(done[k], Map)), None)
            if isinstance(node, Map) and last is not None and (fused := _fused(done[last:], node, sdfg, dependences)):
                done[last:] = *done[last + 1 :], fused
            else:
                done.append(node)
        return tuple(done)

    return sdfg.with_body(rewrite_bodies(sdfg.body, rewrite))


def _fused(earlier: list[Node], second: Map, sdfg: SDFG, dependences: Dependences) -> Map | None:
    first, *between = earlier
    assert isinstance(first, Map)
    if not (first.extent - second.extent).is_constant or first.extent.is_constant:
        return None
    if not all(_walks_rows(each, sdfg.data) for each in (first, second)) or not is_worthwhile(first, second):
        return None
    if not all(isinstance(node, (Alloc, Tasklet)) and dependences.commute(first, node) for node in between):
        return None
    for shift in _shifts(first, second):
        start, stop = second.start + shift, second.stop + shift
        if not (start - first.start).is_constant or abs((start - first.start).offset) > LONGEST_REACH:
            continue
        both = replace(first, start=min(first.start, start, key=_offset), stop=max(first.stop, stop, key=_offset))
        padded = replace(both, body=_within(first.start, first.stop, first.body, both))
        aligned = _within(start, stop, substitute(second.body, {second.symbol: symbol(first.symbol) - shift}), both)
        if is_legal(padded, aligned, dependences):
            return replace(both, body=padded.body + aligned)
    return None


def _walks_rows(node: Map, data: Mapping[str, Data]) -> bool:
    """Others are better left to the steps that tile them."""
    inner = leaves(node.body)
    if node.parallel or not inner or not all(isinstance(each, (Map, Branch, Tasklet)) for each in walk(node.body)):
        return False
    if any(access.wcr and access.memlet.subset for access in accesses(node)):
        return False
    return all(step_cost(access.memlet, leaf.symbol, data) <= 1 for leaf in inner for access in accesses(leaf))


def _shifts(first: Map, second: Map) -> list[Index]:
    """What to add to the second's symbol so that both are at one row of an array that either writes."""
    shifts = (
        other - symbol(second.symbol) - own + symbol(first.symbol)
        for one in accesses(first)
        for two in accesses(second)
        if one.memlet.container == two.memlet.container and (one.is_write or two.is_write)
        for own, other in zip(one.memlet.subset, two.memlet.subset, strict=True)
        if first.symbol in own.symbols
    )
    return [shift for shift in dict.fromkeys(shifts) if shift.is_constant][:2]


def _within(start: Index, stop: Index, body: Body, scope: Map) -> Body:
    row = symbol(scope.symbol)
    is_inside = all_of(
        TRUE if start is scope.start else at_most(start, row), TRUE if stop is scope.stop else at_most(row + 1, stop)
    )
    return body if is_inside is TRUE else (Branch(is_inside, body, line=scope.line),)


def _offset(index: Index) -> int:
    return index.offset
