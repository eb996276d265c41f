"""Explicit vectors of a fixed width. On the CPU, LLVM vectorizes maps without this."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.data import Storage
from sdfgjit.ir.index import ZERO, Index, as_index
from sdfgjit.ir.nodes import Map, Node, Tasklet
from sdfgjit.ir.printer import format_node
from sdfgjit.passes.primitives.expansion import expand
from sdfgjit.passes.primitives.ranges import in_whole_groups
from sdfgjit.passes.primitives.refusals import require
from sdfgjit.transformations.matching import Match, Transformation

_WIDEST = 1024


class Vectorization(Transformation):
    """An innermost map takes `width` iterations at a time, and leaves the rest to a copy of itself.

    A private scalar becomes a vector if it depends on the map's parameter, and is otherwise computed only once.
    """

    pattern = (Map,)

    def __init__(self, width: int = 4) -> None:
        if not isinstance(width, int) or not 2 <= width <= _WIDEST:
            raise ValueError(f"width is an integer from 2 to {_WIDEST}, not {width!r}")
        self.width = width

    def rewrite(self, match: Match) -> Iterable[Node]:
        (node,), data, width = match.nodes, match.sdfg.data, self.width
        for inner in node.body:
            require(isinstance(inner, Tasklet), f"`{format_node(inner)}` in its body is not a tasklet")
        require(not is_short(node.extent, width), "it is no longer than one vector")
        private, lane, lanes = match._context.private_to(node.body), match.new_symbol("lane"), as_index(width)
        vectors = _varying(node, private)

        def one_vector(first: Index) -> Iterator[Node]:
            body = substitute(node.body, {node.symbol: first + lane})
            for name in sorted(vectors):
                vector, body = expand(body, name, data[name], match.sdfg.names.fresh(name), [lane], [lanes])
                yield replace(vector, data=replace(vector.data, storage=Storage.STACK, lanes=width))
            for each in body:
                is_uniform = each.writes <= private
                yield each if is_uniform else Map(str(lane), ZERO, lanes, (each,), line=each.line)

        return in_whole_groups(node, width, match.sdfg.names.fresh(node.symbol), one_vector)


def _varying(node: Map, private: frozenset[str]) -> frozenset[str]:
    """The private scalars that differ between iterations."""
    found: frozenset[str] = frozenset()
    while True:
        shared = found | (node.writes - private)
        more = (each.writes & private for each in node.body if node.symbol in each.symbols or each.reads & shared)
        if (grown := found.union(*more)) == found:
            return found
        found = grown
