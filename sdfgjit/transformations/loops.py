"""Changing the iteration space of loops and maps."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.sequential import why_sequential
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import nested_in, perfect_nest, walk
from sdfgjit.ir.data import Scalar
from sdfgjit.ir.index import ZERO, minimum
from sdfgjit.ir.nodes import Counted, Loop, Map, Node
from sdfgjit.passes.fusion.producer_inlining import inline_producers
from sdfgjit.passes.loops import loop_order, loop_to_map
from sdfgjit.passes.simplify.dead_code import remove_dead_code
from sdfgjit.transformations.matching import Match, Transformation


class LoopToMap(Transformation):
    """A loop whose trips are independent becomes a map. With `regroup`, its floating-point sums may be regrouped."""

    pattern = (Loop,)

    def __init__(self, regroup: bool = False) -> None:
        self.regroup = regroup

    def rewrite(self, match: Match) -> Iterable[Node]:
        loop, outside = _plain(match), match.used_elsewhere
        if not (result := loop_to_map.as_map(loop, outside, match.dependences, self.regroup)):
            raise Refused(why_sequential(loop, outside, match.dependences))
        return (result,)


def _plain(match: Match) -> Loop:
    """The loop without the scalars that tracing leaves, which hide that a statement is a reduction."""
    loop: Loop = match.nodes[0]
    own = {name for name in loop.writes - match.used_elsewhere if isinstance(match.sdfg.data[name], Scalar)}
    tidied = remove_dead_code(inline_producers(match.sdfg, keeping=frozenset(match.sdfg.data.keys() - own)))
    before, after = (
        [each for each in walk(x.body) if isinstance(each, Loop) and each.symbol == loop.symbol]
        for x in (match.sdfg, tidied)
    )
    return after[0] if len(before) == len(after) == 1 else loop


class MapInterchange(Transformation):
    """Swaps a map or loop with the one that is its whole body."""

    pattern = (Counted,)

    def rewrite(self, match: Match) -> Iterable[Node]:
        (outer,) = match.nodes
        if len(outer.body) != 1 or not isinstance(inner := outer.body[0], Counted):
            raise Refused("its body is not a single map or loop")
        private = outer.writes - match.used_elsewhere
        if outer.symbol in inner.range_symbols:
            raise Refused(f"the inner range depends on {outer.symbol}")
        if not loop_order.is_legal(outer, inner, inner.body, private, match.dependences):
            raise Refused("that would reverse a dependence, or move an exception or a jump")
        return nested_in([inner, outer], inner.body)


class MapTiling(Transformation):
    """Tiles a nest of maps. `sizes` is for its dimensions, outermost first, with None for one that is left whole."""

    pattern = (Map,)

    def __init__(self, sizes: int | Sequence[int | None] = 32) -> None:
        listed = [sizes] if isinstance(sizes, int) else list(sizes)
        if not any(listed) or not all(size is None or (isinstance(size, int) and size > 0) for size in listed):
            raise ValueError(f"sizes is a positive integer, or one or None for each dimension; not {sizes!r}")
        self.sizes = sizes

    def rewrite(self, match: Match) -> Iterable[Node]:
        if match.parents and isinstance(parent := match.parents[-1], Map) and len(parent.body) == 1:
            raise Refused("it is an inner dimension of a nest, which is tiled as a whole")
        maps, body = perfect_nest(match.nodes[0], Map)
        sizes = [self.sizes] * len(maps) if isinstance(self.sizes, int) else list(self.sizes)
        if len(sizes) > len(maps):
            raise Refused(f"it has {len(maps)} dimensions, fewer than the sizes")
        grid = []
        for depth, (scope, size) in enumerate(zip(maps, sizes, strict=False)):
            if size is None or is_short(scope.extent, size):
                continue
            if not scope.range_symbols.isdisjoint(each.symbol for each in maps):
                raise Refused(f"the range of {scope.symbol} depends on an outer dimension")
            if depth and maps[0].raises:
                raise Refused(f"tiling {scope.symbol} could change which exception comes first")
            tile = match.new_symbol(f"{scope.symbol}.tile")
            grid.append(Map(str(tile), ZERO, (scope.extent + (size - 1)) // size, (), line=scope.line))
            start = scope.start + tile * size
            maps[depth] = replace(scope, start=start, stop=minimum(start + size, scope.stop))
        if not grid:
            raise Refused("it is no larger than one tile")
        return nested_in(grid + maps, body)
