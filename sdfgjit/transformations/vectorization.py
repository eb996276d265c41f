"""Explicit vectors of a fixed width. On the CPU, LLVM vectorizes maps without this."""

from collections.abc import Iterable
from dataclasses import replace

from sdfgjit.analysis.dependence import private_to
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import substitute, with_axis
from sdfgjit.ir.data import Array, Scalar, Storage
from sdfgjit.ir.index import ZERO, as_index, maximum
from sdfgjit.ir.nodes import Alloc, Body, Map, Node, Tasklet
from sdfgjit.ir.printer import format_node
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
        for inner in (each for each in node.body if not isinstance(each, Tasklet)):
            raise Refused(f"`{format_node(inner)}` in its body is not a tasklet")
        if node.extent.is_constant and node.extent.offset <= width:
            raise Refused("it is no longer than one vector")
        private = private_to(node.body, (name for name in node.writes if isinstance(data[name], Scalar)))
        vectors = _varying(node, private)
        group, lane = match.new_symbol(node.symbol), match.new_symbol("lane")
        body: Body = substitute(node.body, {node.symbol: node.start + group * width + lane})
        is_uniform = [each.writes <= private - vectors for each in body]
        allocations = []
        for name in sorted(vectors):
            layout = replace(Array.dense(data[name].dtype, [as_index(width)]), storage=Storage.STACK, lanes=width)
            allocations.append(Alloc(match.sdfg.names.fresh(name), layout, line=node.line))
            body = with_axis(body, name, allocations[-1].container, 0, lane)
        steps = (
            each if once else Map(str(lane), ZERO, as_index(width), (each,), line=each.line)
            for each, once in zip(body, is_uniform, strict=True)
        )
        groups = maximum(node.extent, 0) // width
        rest = replace(node, start=node.start + groups * width)
        whole = Map(str(group), ZERO, groups, (*allocations, *steps), line=node.line)
        return (whole,) if rest.extent is ZERO else (whole, rest)


def _varying(node: Map, private: frozenset[str]) -> frozenset[str]:
    """The private scalars that differ between iterations."""
    found: frozenset[str] = frozenset()
    while True:
        shared = found | (node.writes - private)
        more = (each.writes & private for each in node.body if node.symbol in each.symbols or each.reads & shared)
        if (grown := found.union(*more)) == found:
            return found
        found = grown
