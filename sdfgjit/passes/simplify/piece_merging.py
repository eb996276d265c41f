"""Turns the block copies that fill a transient from one array, as in `np.roll`, into one map that can be inlined.

Its index jumps where the blocks meet. `range_splitting` cuts there again, wherever the index ends up.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.analysis.piecewise import step
from sdfgjit.analysis.propagation import walked_axes
from sdfgjit.ir.bodies import perfect_nest
from sdfgjit.ir.expr import Read
from sdfgjit.ir.index import ZERO, Index, symbol
from sdfgjit.ir.memlet import Memlet, axes, axis_name
from sdfgjit.ir.nodes import Alloc, Body, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.primitives.scopes import Outside, addressed, copy_into, rewrite_scopes


@dataclass(frozen=True)
class _Piece:
    box: tuple[tuple[Index, Index], ...]
    source: Memlet  # In the axis placeholders, which stand for the position in the transient.


def merge_pieces(sdfg: SDFG) -> SDFG:
    dependences, pinned = Dependences(sdfg), addressed(sdfg)

    def rewrite(body: Body, outside: Outside) -> Body:
        for alloc in [node for node in body if isinstance(node, Alloc) and node.container not in outside | pinned]:
            fills = [node for node in body if node is not alloc and alloc.container in node.writes]
            if len(fills) > 1 and body[(first := body.index(fills[0])) : first + len(fills)] == tuple(fills):
                if source := legal_source(alloc, fills, dependences):
                    body = (*body[:first], copy_into(alloc, source, sdfg.names), *body[first + len(fills) :])
        return body

    return rewrite_scopes(sdfg, rewrite)


def legal_source(alloc: Alloc, fills: Sequence[Node], dependences: Dependences) -> Memlet | None:
    """Where each element comes from, if the copies tile the whole array."""
    merged: list[_Piece] = []
    for node in fills:
        if not node.reads.isdisjoint(dependences.changes(node)) or (piece := _as_piece(node, alloc)) is None:
            return None
        while merged and (joined := _joined(merged[-1], piece, alloc) or _joined(piece, merged[-1], alloc)):
            piece = joined
            merged.pop()
        merged.append(piece)
    is_whole = len(merged) == 1 and merged[0].box == tuple((ZERO, extent) for extent in alloc.data.shape)
    return merged[0].source if is_whole else None


def _as_piece(node: Node, alloc: Alloc) -> _Piece | None:
    maps, inner = perfect_nest(node, Map)
    match inner:
        case (Tasklet(wcr=None, value=Read(memlet=source)) as store,) if walked := walked_axes(maps, store.output):
            box = [(scope.start + shift, scope.stop + shift) for scope, shift in walked]
            values = {scope.symbol: axis - shift for (scope, shift), axis in zip(walked, axes(len(maps)), strict=True)}
            return _Piece(tuple(box), Memlet(source.container, source.substitute(values).subset, alloc.data.shape))
    return None


def _joined(low: _Piece, high: _Piece, alloc: Alloc) -> _Piece | None:
    """Two pieces that span an axis between them. Each stays in bounds, so the cut lies within it."""
    differing = [k for k, spans in enumerate(zip(low.box, high.box, strict=True)) if spans[0] != spans[1]]
    if len(differing) != 1 or low.source.container != high.source.container:
        return None
    (axis,) = differing
    cut, extent = low.box[axis][1], alloc.data.shape[axis]
    jumps = [one - other for one, other in zip(low.source.subset, high.source.subset, strict=True)]
    if (low.box[axis], high.box[axis]) != ((ZERO, cut), (cut, extent)):
        return None
    if any(axis_name(axis) in jump.symbols for jump in jumps):
        return None
    is_low = step(cut - symbol(axis_name(axis)))
    subset = tuple(index + jump * is_low for index, jump in zip(high.source.subset, jumps, strict=True))
    box = (*low.box[:axis], (ZERO, extent), *low.box[axis + 1 :])
    return _Piece(box, Memlet(low.source.container, subset, low.source.shape))
