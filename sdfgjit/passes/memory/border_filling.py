"""Fills only the border of a new array whose interior is stored next, as in `new = u.copy(); new[1:-1] = ...`.

With `u = new` after it, a step of a time loop then swaps buffers and copies almost nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sdfgjit.analysis.propagation import walked_axes
from sdfgjit.ir.bodies import nested_in, perfect_nest, rewrite_bodies
from sdfgjit.ir.expr import all_of, at_most
from sdfgjit.ir.index import maximum, minimum, symbol
from sdfgjit.ir.nodes import Alloc, Body, Branch, Counted, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG

_WIDEST_BORDER = 8

# By the symbol of each of the fill's maps: how many iterations at its start and at its end are not overwritten.
_Margins = Mapping[str, tuple[int, int]]


def fill_borders(sdfg: SDFG) -> SDFG:
    def rewrite(body: Body) -> Body:
        for allocation in [node for node in body if isinstance(node, Alloc)]:
            # Until its second use, nothing else can see a new buffer.
            match [node for node in body if allocation.container in node.reads or allocation.container in node.writes]:
                case [first, Map() as fill, Map() as store, *_] if first is allocation:
                    maps, inner = perfect_nest(fill, Map)
                    if (margins := legal_margins(allocation.container, fill, store)) and is_worthwhile(maps, margins):
                        position = body.index(fill)
                        body = (*body[:position], *_border(maps, inner, margins), *body[position + 1 :])
        return body

    return sdfg.with_body(rewrite_bodies(sdfg.body, rewrite))


def legal_margins(container: str, fill: Map, store: Map) -> _Margins | None:
    """The fill must do nothing else, and the store must overwrite a box without reading the array."""
    (maps, inner), (later_maps, later) = perfect_nest(fill, Map), perfect_nest(store, Map)
    stores = [node for node in later if isinstance(node, Tasklet) and not node.wcr and container in node.writes]
    if container in fill.reads | store.reads or not stores:
        return None
    match inner:
        case (Tasklet(wcr=None) as only,):
            outer_box, inner_box = walked_axes(maps, only.output), walked_axes(later_maps, stores[0].output)
        case _:
            return None
    if not outer_box or not inner_box:
        return None
    margins = {}
    for (scope, shift), (other, other_shift) in zip(outer_box, inner_box, strict=True):
        low, high = other.start + other_shift - scope.start - shift, scope.stop + shift - other.stop - other_shift
        if not (low.is_constant and high.is_constant):
            return None
        margins[scope.symbol] = max(low.offset, 0), max(high.offset, 0)
    return margins


def is_worthwhile(maps: Sequence[Counted], margins: _Margins) -> bool:
    cut = [scope for scope in maps if any(margins[scope.symbol])]
    return all(not scope.extent.is_constant and max(margins[scope.symbol]) <= _WIDEST_BORDER for scope in cut)


def _border(maps: Sequence[Counted], body: Body, margins: _Margins) -> Body:
    """In a short array the two margins may overlap, which only stores some elements twice."""
    if not maps:
        return ()
    scope, (low, high) = maps[0], margins[maps[0].symbol]
    whole, sides = nested_in(maps[1:], body), _border(maps[1:], body, margins)
    if sides:
        position = symbol(scope.symbol)
        is_inside = all_of(at_most(scope.start + low, position), at_most(position + high + 1, scope.stop))
        return (replace(scope, body=(Branch(is_inside, sides, whole, line=scope.line),) if low or high else sides),)
    ends: list[Node] = []
    if low:
        ends.append(replace(scope, stop=minimum(scope.start + low, scope.stop), body=whole))
    if high:
        ends.append(replace(scope, start=maximum(scope.stop - high, scope.start), body=whole))
    return tuple(ends)
