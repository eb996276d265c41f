"""Changing the iteration space of loops and maps: the optimizer's primitives, without a test of whether they pay."""

from collections.abc import Iterable, Sequence

from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import find, perfect_nest
from sdfgjit.ir.nodes import Counted, Loop, Map, Node
from sdfgjit.passes.fusion.producer_inlining import inline_producers
from sdfgjit.passes.primitives.independence import as_map
from sdfgjit.passes.primitives.reordering import interchange, tile
from sdfgjit.passes.simplify.dead_code import remove_dead_code
from sdfgjit.transformations.matching import Match, Transformation


class LoopToMap(Transformation):
    """A loop whose trips are independent becomes a map. With `regroup`, its floating-point sums may be regrouped."""

    pattern = (Loop,)

    def __init__(self, regroup: bool = False) -> None:
        self.regroup = regroup

    def rewrite(self, match: Match) -> Iterable[Node]:
        return (as_map(_without_own_scalars(match), match.used_elsewhere, match.dependences, self.regroup),)


def _without_own_scalars(match: Match) -> Loop:
    """The matched loop without the scalars that tracing leaves, which hide that a statement is a reduction."""
    loop: Loop = match.nodes[0]
    context = match._context
    own = (loop.writes - match.used_elsewhere) & context.scalars
    tidied = remove_dead_code(context.at(inline_producers(context, keeping=frozenset(context.data.keys() - own))))
    before, after = (
        [each for each in find(Loop, sdfg.body) if each.symbol == loop.symbol] for sdfg in (match.sdfg, tidied)
    )
    return after[0] if len(before) == len(after) == 1 else loop


class MapInterchange(Transformation):
    """Swaps a map or loop with the one that is its whole body. The inner range may depend on the outer symbol."""

    pattern = (Counted,)

    def rewrite(self, match: Match) -> Iterable[Node]:
        (outer,) = match.nodes
        if len(outer.body) != 1 or not isinstance(inner := outer.body[0], Counted):
            raise Refused("its body is not a single map or loop")
        return (interchange(outer, inner, outer.writes - match.used_elsewhere, match.dependences),)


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
        (nest,) = match.nodes
        maps, _ = perfect_nest(nest, Map)
        return tile(nest, [self.sizes] * len(maps) if isinstance(self.sizes, int) else self.sizes, match.sdfg.names)
