"""Statements seen as maps over the rows of their arrays, so that several can move down the rows together."""

from collections.abc import Mapping, Sequence

from sdfgjit.analysis.accesses import accesses
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.data import Data
from sdfgjit.ir.index import ZERO, Index, product, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Map, Node, Tasklet

# The most rows that a dependence may span.
LONGEST_REACH = 4


def row_axis(data: Data) -> int:
    return getattr(data, "order", (0,))[0]


def as_stage(node: Node, anchor: Memlet, row: str, data: Mapping[str, Data]) -> Map | None:
    """The node as a map in which `row` is the row of one of its accesses. A border stands at a single row."""
    if not isinstance(node, (Map, Tasklet)):
        return None
    index = anchor.subset[row_axis(data[anchor.container])]
    if index.symbols.isdisjoint(node.defines):
        return Map(row, index, index + 1, (node,), line=node.line)
    if not isinstance(node, Map) or not (shift := index - symbol(node.symbol)).symbols.isdisjoint(node.defines):
        return None
    body = substitute(node.body, {node.symbol: symbol(row) - shift})
    return Map(row, node.start + shift, node.stop + shift, body, line=node.line)


def bytes_per_row(stages: Sequence[Map], data: Mapping[str, Data]) -> Index:
    walked = {
        access.memlet.container: axis
        for stage in stages
        for access in accesses(stage)
        for axis, index in enumerate(access.memlet.subset)
        if stage.symbol in index.symbols
    }
    rows = (
        product(data[name].shape[:k] + data[name].shape[k + 1 :]) * data[name].dtype.itemsize
        for name, k in walked.items()
    )
    return sum(rows, ZERO)
