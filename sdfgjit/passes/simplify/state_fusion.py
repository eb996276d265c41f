"""Joins consecutive dataflow nodes into one state."""

from collections.abc import Iterator
from itertools import groupby

from sdfgjit.analysis.validation import DATAFLOW
from sdfgjit.ir.nodes import Body, Node, State
from sdfgjit.ir.sdfg import SDFG


def fuse_states(sdfg: SDFG) -> SDFG:
    return sdfg.with_body(tuple(_fused(sdfg.body)))


def _fused(body: Body) -> Iterator[Node]:
    for is_dataflow, run in groupby(body, lambda node: isinstance(node, (State, *DATAFLOW))):
        if is_dataflow:
            members = tuple(member for node in run for member in (node.body if isinstance(node, State) else (node,)))
            yield State(members, line=members[0].line)
        else:
            yield from (node.with_bodies(_fused) for node in run)
