"""BorderFilling: only the border of a new array is filled, if its interior is stored next.

After `new = u.copy(); new[1:-1] = ...; u = new`, a step of a time loop then swaps buffers and copies almost nothing.

    map i in 0:n:      new[i] = u[i]          ->    map i in 0:1:        new[i] = u[i]
    map i in 1:n - 1:  new[i] = f(u)                map i in n - 1:n:    new[i] = u[i]
                                                    map i in 1:n - 1:    new[i] = f(u)
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.propagation import walked_axes
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import nested_in, perfect_nest, rewrite_bodies, spliced
from sdfgjit.ir.expr import all_of, at_most
from sdfgjit.ir.index import maximum, minimum, symbol
from sdfgjit.ir.nodes import Alloc, Body, Branch, Counted, Map, Node, Tasklet
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import plain_store, require

# By the symbol of each of the fill's maps: how many iterations at its start and at its end are not overwritten.
_Margins = Mapping[str, tuple[int, int]]


def fill_borders(context: PassContext) -> SDFG:
    """The pass BorderFilling."""

    def rewrite(body: Body) -> Body:
        uses, borders = context.uses(body), dict[int, Body]()
        for name in uses.allocations:
            # Until its second use, nothing else can see a new buffer.
            match uses.users(name):
                case [Map() as fill, Map() as store, *_] if name not in fill.reads and name not in store.reads:
                    with context.attempt(fill):
                        margins = _margins(name, fill, store)
                        borders[uses.positions(name)[0]] = _border(*perfect_nest(fill, Map), margins)
        return spliced(body, borders)

    return context.sdfg.with_body(rewrite_bodies(context.sdfg.body, rewrite, holding=Alloc))


def _margins(container: str, fill: Map, store: Map) -> _Margins:
    """What the store leaves of the fill. The fill must do nothing else, and the store must overwrite a box."""
    maps, filling = plain_store(fill, "it is not a plain fill")
    later_maps, later = perfect_nest(store, Map)
    stores = [node for node in later if isinstance(node, Tasklet) and not node.wcr and container in node.writes]
    require(stores, "no plain store follows it")
    outer_box, inner_box = walked_axes(maps, filling.output), walked_axes(later_maps, stores[0].output)
    if not outer_box or not inner_box:
        raise Refused("it, or the next store, does not cover a box")
    margins = {}
    for walked, overwritten in zip(outer_box, inner_box, strict=True):
        low, high = overwritten.start - walked.start, walked.stop - overwritten.stop
        require(low.is_constant and high.is_constant, "the width of the border is not known")
        margins[walked.scope.symbol] = own = max(low.offset, 0), max(high.offset, 0)
        is_thin = not walked.scope.extent.is_constant and max(own) <= tuning.BORDER_MAX_WIDTH
        require(is_thin or own == (0, 0), "the border is wide, or the array small")
    return margins


def _border(maps: Sequence[Counted], body: Body, margins: _Margins) -> Body:
    """The nest over its margins alone. In a short array those may overlap, which only stores some elements twice."""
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
