"""PieceMerging: the block copies that fill a transient from one array, as in `np.roll`, become one map.

That map can be inlined. Its index jumps where the blocks meet, and RangeSplitting later cuts there again.

    map i in 0:n - 1:  rolled[i + 1] = a[i]       ->    map i in 0:n:
    map i in 0:1:      rolled[i] = a[n - 1]               rolled[i] = a[i - 1 + n*(1 if i < 1 else 0)]
"""

from collections.abc import Sequence
from typing import NamedTuple

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.analysis.piecewise import step
from sdfgjit.analysis.propagation import by_position, walked_axes
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import perfect_nest, spliced
from sdfgjit.ir.expr import Read
from sdfgjit.ir.index import ZERO, Index, symbol
from sdfgjit.ir.memlet import Memlet, axis_name
from sdfgjit.ir.nodes import Alloc, Body, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.scopes import Outside, copy_into


class _Piece(NamedTuple):
    """A box of the transient, with a start and a stop for each axis, and where its elements come from."""

    box: tuple[tuple[Index, Index], ...]
    source: Memlet  # In the axis placeholders, which stand for the position in the transient.


def merge_pieces(context: PassContext) -> SDFG:
    """The pass PieceMerging."""

    def rewrite(body: Body, outside: Outside) -> Body:
        uses, merged = context.uses(body), dict[int, Body]()
        for name, allocation in uses.allocations.items():
            places = [k for k in uses.positions(name) if name in body[k].writes]
            if len(places) > 1:
                with context.attempt(allocation):
                    require(name not in outside and name not in context.addressed, "it has to exist in memory anyway")
                    require(places[-1] - places[0] < len(places), "other nodes stand between its stores")
                    source = _source(allocation, [body[k] for k in places], context.dependences)
                    merged |= dict.fromkeys(places, ()) | {places[0]: (copy_into(allocation, source, context.names),)}
        return spliced(body, merged)

    return context.rewrite_bodies(rewrite, holding=Alloc)


def _source(allocation: Alloc, fills: Sequence[Node], dependences: Dependences) -> Memlet:
    """The memlet that says where each element comes from. The fills must be copies that tile the whole array."""
    merged: list[_Piece] = []
    for fill in fills:
        require(dependences.keeps_inputs(fill, [fill]), "a copy may change its own source")
        piece = _as_piece(fill, allocation)
        while merged and (joined := _joined(merged[-1], piece, allocation) or _joined(piece, merged[-1], allocation)):
            piece = joined
            merged.pop()
        merged.append(piece)
    whole = tuple((ZERO, extent) for extent in allocation.data.shape)
    require([piece.box for piece in merged] == [whole], "the copies do not tile it from one array")
    return merged[0].source


def _as_piece(fill: Node, allocation: Alloc) -> _Piece:
    """The piece that a fill stores. Refuses a fill that is not the copy of a block."""
    match perfect_nest(fill, Map):
        case maps, (Tasklet(wcr=None, value=Read(memlet=source)) as store,):
            if walks := walked_axes(maps, store.output):
                box = tuple((each.start, each.stop) for each in walks)
                return _Piece(box, by_position(source, walks, allocation.data.shape))
    raise Refused("a store to it is not the copy of a block")


def _joined(low: _Piece, high: _Piece, alloc: Alloc) -> _Piece | None:
    """The piece that two make if they span an axis between them. Each stays in bounds, so the cut lies within it."""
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
