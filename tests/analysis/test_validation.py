"""The validator says which rule is broken, and by which node."""

import pytest
from ir.graphs import N, at, graph, i, j, looped, mapped, number, read, store

from sdfgjit.analysis.validation import validate
from sdfgjit.errors import InvalidSDFG, SourceLine
from sdfgjit.ir.expr import FLOAT64, INT64, Operation, Read, constant
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Assign, Block, Branch, Break, State, Tasklet
from sdfgjit.ir.printer import format_node

FAULTS = {
    "the symbol j is not defined": store(at("x", j)),
    "the container t is not allocated": store(at("x", 0), read("t", 0)),
    "does not have 2 dimensions": store(at("A", 0)),
    "is out of range": store(at("x", N + 1)),
    "a tasklet stores one element": store(Memlet.whole("x", (N,))),
    "a int64 is stored into float64": store(at("x", 0), constant(1, INT64)),
    "subtract does not resolve write conflicts": store(at("x", 0), wcr="subtract"),
    "the operation twirl is unknown": store(at("x", 0), Operation(FLOAT64, "twirl", (read("y", 0),))),
    "is not one int64": Assign("k", Read(INT64, at("x", 0))),
    "a symbol is an int64": Assign("k", number(1)),
    "a condition is a bool": Branch(read("x", 0), ()),
    "no block out encloses this": Break("out"),
    "a state holds only dataflow nodes": State((looped(j, 0, N),)),
    "a map can neither be left early": mapped(j, 0, N, Break("around")),
    "all iterations write": mapped(j, 0, N, store(at("x", i), read("y", j))),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_an_error_names_the_rule_and_the_node(reason):
    with pytest.raises(InvalidSDFG, match=reason) as raised:
        validate(graph(Block("around", (looped(i, 0, N, store(at("y", i)), FAULTS[reason]),))))
    assert f"`{format_node(FAULTS[reason])}`" in str(raised.value)


def test_an_error_gives_the_source_line():
    with pytest.raises(InvalidSDFG, match=r"from model\.py:12"):
        validate(graph(Tasklet(at("x", j), number(1), line=SourceLine("model.py", 12))))


def test_a_symbol_ends_with_its_scope():
    with pytest.raises(InvalidSDFG, match=r"the symbol i is not defined, in `y\[i\]"):
        validate(graph(looped(i, 0, N, store(at("x", i))), store(at("y", i))))


@pytest.mark.parametrize(
    "harmless",
    [
        mapped(i, 0, N, store(at("x", 0), read("y", i), "add")),
        mapped(i, 0, 1, store(at("x", 0))),
        mapped(i, 0, N, store(at("s"), read("y", i)), store(at("x", i), read("s"))),
    ],
    ids=["resolved", "one iteration", "private"],
)
def test_only_the_map_that_races_is_blamed(harmless):
    with pytest.raises(InvalidSDFG, match=r"all iterations write y\[0\], in `map j"):
        validate(graph(harmless, mapped(j, 0, N, store(at("y", 0)))))
