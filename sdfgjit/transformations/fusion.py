"""Fusing maps, whether or not the optimizer would find it worthwhile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.index import symbol
from sdfgjit.ir.nodes import Alloc, Body, Map, Node
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.passes.fusion import map_fusion
from sdfgjit.passes.fusion.shrinking import shrink_transients
from sdfgjit.transformations.matching import Match, Transformation


class MapFusion(Transformation):
    """Two maps of one extent become one, as far down their dimensions as is legal. What passes between them shrinks."""

    pattern = (Map, Map)
    repeats = True

    def rewrite(self, match: Match) -> Iterable[Node]:
        result, *others = match.nodes
        for other in others:
            result = _fused(result, other, match.dependences)
        return (result,)

    def _tidied(self, sdfg: SDFG) -> SDFG:
        return shrink_transients(sdfg)


class SubgraphFusion(MapFusion):
    """A whole run of maps of one extent becomes one."""

    def _spans(self, body: Body) -> Iterator[Sequence[int]]:
        positions = (k for k, node in enumerate(body) if not isinstance(node, Alloc))
        for extent, run in groupby(positions, lambda k: isinstance(node := body[k], Map) and node.extent):
            if extent and len(span := list(run)) > 1:
                yield span


def _fused(first: Map, second: Map, dependences: Dependences) -> Map:
    if first.extent is not second.extent:
        raise Refused(f"their extents differ: {first.extent} and {second.extent}")
    aligned = substitute(second.body, {second.symbol: symbol(first.symbol) - first.start + second.start})
    if not map_fusion.is_legal(first, aligned, dependences):
        for one, other in dependences.conflicts(first.body, aligned, [(first, "!=")]):
            raise Refused(f"the first touches {one.memlet} and the second {other.memlet}, in different iterations")
        raise Refused("one of them may raise, and the order of the stores before that would change")
    match first.body, aligned:
        case (*before, Map() as last), (Map() as following, *after):
            try:
                return replace(first, body=(*before, _fused(last, following, dependences), *after))
            except Refused:
                pass
    return replace(first, body=first.body + aligned)
