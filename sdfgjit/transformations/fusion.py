"""Fusing maps, whether or not the optimizer would find it worthwhile."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import groupby

from sdfgjit.analysis.dependence import Dependences
from sdfgjit.errors import Refused
from sdfgjit.ir.nodes import Alloc, Body, Map, Node
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.passes.primitives.reordering import fuse
from sdfgjit.transformations.matching import Match, Transformation


class MapFusion(Transformation):
    """Two maps of one extent become one, as far down their dimensions as is legal. What passes between them shrinks."""

    pattern = (Map, Map)
    repeats = True
    _afterwards = ("Shrinking",)

    def rewrite(self, match: Match) -> Iterable[Node]:
        return (reduce(partial(_fused_deeply, dependences=match.dependences), match.nodes),)


class SubgraphFusion(MapFusion):
    """A whole run of maps of one extent becomes one."""

    def _spans(self, body: Body) -> Iterator[Sequence[int]]:
        positions = (k for k, node in enumerate(body) if not isinstance(node, Alloc))
        for extent, run in groupby(positions, lambda k: isinstance(node := body[k], Map) and node.extent):
            if extent and len(span := list(run)) > 1:
                yield span


def _fused_deeply(first: Map, second: Map, dependences: Dependences) -> Map:
    """The fusion of two maps, and in turn of the inner maps that then meet, as far as that is legal."""
    require(first.extent is second.extent, f"their extents differ: {first.extent} and {second.extent}")
    fused = fuse(first, second, dependences)
    match first.body, fused.body[len(first.body) :]:
        case (*before, Map() as last), (Map() as following, *after):
            with suppress(Refused):
                return replace(fused, body=(*before, _fused_deeply(last, following, dependences), *after))
    return fused
