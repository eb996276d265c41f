"""Stages: statements shifted so that one symbol counts the rows of all, which can then move down the rows together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import accesses
from sdfgjit.analysis.dependence import Dependences
from sdfgjit.errors import Refused
from sdfgjit.ir.data import Data, axis_order
from sdfgjit.ir.expr import at_most
from sdfgjit.ir.index import ZERO, Index, maximum, minimum, product, symbol
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Branch, Map, Node, State, Tasklet
from sdfgjit.ir.printer import format_node
from sdfgjit.passes.primitives.ranges import shift


def row_axis(data: Data) -> int:
    """The array's slowest axis."""
    return axis_order(data)[0]


def row_of(node: Node, anchors: Sequence[Memlet], data: Mapping[str, Data]) -> Index:
    """The row of the first anchor, an access of the node's own. It must stand still, or move in step with the map."""
    if isinstance(node, (Map, Tasklet)) and anchors and anchors[0].subset:
        index = anchors[0].subset[row_axis(data[anchors[0].container])]
        if index.symbols.isdisjoint(node.defines):
            return index
        if isinstance(node, Map) and (index - symbol(node.symbol)).symbols.isdisjoint(node.defines):
            return index
    raise Refused(f"`{format_node(node)}` does not move down the rows of an array")


def as_stage(node: Node, index: Index, row: str) -> Map:
    """The node as a map in which `row` stands for the `index` that `row_of` has found. A border has one row."""
    if isinstance(node, Map) and node.symbol in index.symbols:
        return replace(shift(node, index - symbol(node.symbol), row), parallel=False)
    return Map(row, index, index + 1, (node,), line=node.line)


def on_rows(stage: Map, start: Index, stop: Index) -> Node:
    """The part of a stage that lies within a range of rows. For a border, that is a branch."""
    start, stop = maximum(start, stage.start), minimum(stop, stage.stop)
    if stage.symbol in State(stage.body).symbols:
        return replace(stage, start=start, stop=stop)
    return Branch(at_most(start + 1, stop), stage.body, line=stage.line)


def reach(first: Map, second: Map, ignored: frozenset[str], dependences: Dependences) -> int:
    """The most rows that a dependence between two stages spans, or -1 if there is none. Refuses a long one."""
    rows = dependences.reach(first, second, ignored, tuning.MAX_REACH)
    if rows is None:
        raise Refused("a dependence between its statements may span many rows")
    return rows


def bytes_per_row(stages: Sequence[Map], data: Mapping[str, Data]) -> Index:
    """The bytes in one row of all the arrays that the stages walk, and at least 1."""
    walked = {
        access.memlet.container: axis
        for stage in stages
        for access in accesses(stage)
        for axis, index in enumerate(access.memlet.subset)
        if stage.symbol in index.symbols
    }
    total = ZERO
    for name, axis in walked.items():
        total += product(data[name].shape[:axis] + data[name].shape[axis + 1 :]) * data[name].dtype.itemsize
    return maximum(total, 1)
