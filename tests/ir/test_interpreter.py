"""The reference interpreter, on graphs built by hand."""

import numpy as np
import pytest
from ir.graphs import N, add, at, graph, i, j, looped, mapped, number, read, store

from sdfgjit.errors import InvalidSDFG
from sdfgjit.ir.data import Array, Reference
from sdfgjit.ir.expr import FLOAT64, INT64, at_most, cast, compare, index_value
from sdfgjit.ir.index import symbol
from sdfgjit.ir.interpreter import interpret
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Alloc, Assign, Bind, Block, Branch, Break, Check, Failure, Return, While

X = np.array([3.0, 1.0, 2.0, 0.0])
MATRIX = np.arange(16.0).reshape(4, 4)
TEMPORARY = Alloc("t", Array.dense(FLOAT64, (N,)))


@pytest.fixture
def arrays():
    return {"x": X.copy(), "y": np.zeros(4), "A": MATRIX.copy()}


def running_sum(scope):
    return graph(scope(i, 1, N, store(at("x", i), add(read("x", i - 1), read("x", i)))))


def test_a_loop_runs_in_order(arrays):
    interpret(running_sum(looped), arrays)
    assert arrays["x"].tolist() == X.cumsum().tolist()


def test_a_map_that_carries_a_dependence_gives_itself_away(arrays):
    interpret(running_sum(mapped), arrays)
    assert arrays["x"].tolist() != X.cumsum().tolist()


@pytest.mark.parametrize(("wcr", "reduce"), [("add", np.sum), ("maximum", np.max)])
def test_write_conflicts_are_resolved_over_a_triangle(arrays, wcr, reduce):
    interpret(graph(mapped(i, 0, N, mapped(j, 0, i, store(at("y", i), read("A", i, j), wcr)))), arrays)
    assert arrays["y"].tolist() == reduce(np.tril(MATRIX, -1), axis=1).tolist()


def test_a_symbol_may_come_from_data(arrays):
    gather = mapped(i, 0, N, Assign("k", cast(read("x", i), INT64)), store(at("y", i), read("A", symbol("k"), i)))
    interpret(graph(gather), arrays)
    assert arrays["y"].tolist() == MATRIX[X.astype(int), range(4)].tolist()


def test_a_break_leaves_the_block_that_it_names(arrays):
    leave = Branch(compare("greater", read("s"), 100), (Break("outer"),), (store(at("s"), add(read("s"), read("s"))),))
    loop = While((Block("inner", (leave,)), store(at("y", 0), wcr="add")))
    returned = interpret(graph(store(at("s")), Block("outer", (loop,)), Return(7, (read("s"),))), arrays)
    assert (returned.exit, returned.values, arrays["y"][0]) == (7, (128.0,), 7)


def test_a_failed_check_raises_and_keeps_earlier_stores(arrays):
    check = Check(at_most(i, 1), Failure(IndexError, "{} is too far", (index_value(i),)))
    with pytest.raises(IndexError, match="2 is too far"):
        interpret(graph(looped(i, 0, N, check, store(at("y", i)))), arrays)
    assert arrays["y"].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("node", [store(at("y", N)), store(at("y", 0), read("x", -1)), store(at("A", 0, N))])
def test_an_access_out_of_bounds_is_refused(arrays, node):
    with pytest.raises(InvalidSDFG, match="outside the shape"):
        interpret(graph(node), arrays)


def test_a_returned_memlet_is_a_view(arrays):
    (column,) = interpret(graph(Return(0, (Memlet("A", (N - 1 - axes(1)[0], N - 2), (N,)),))), arrays).values
    assert column.tolist() == MATRIX[::-1, 2].tolist()
    assert np.shares_memory(column, arrays["A"])


def test_a_reference_has_its_own_shape_and_strides(arrays):
    diagonal = Bind("r", Reference(FLOAT64, (N - 1,), (N + 1,)), at("A", 0, 1))
    interpret(graph(diagonal, mapped(i, 0, N - 1, store(at("r", i), number(-1)))), arrays)
    assert np.array_equal(arrays["A"], np.where(np.eye(4, k=1), -1, MATRIX))


def test_a_reference_outlives_a_new_allocation(arrays):
    keep = Bind("r", Reference(FLOAT64, (N,), TEMPORARY.data.strides), at("t", 0))
    body = (TEMPORARY, store(at("t", 1)), keep, TEMPORARY, store(at("t", 1), number(2)))
    assert interpret(graph(*body, Return(0, (read("r", 1), read("t", 1)))), arrays).values == (1, 2)


def test_uninitialized_memory_shows(arrays):
    assert interpret(graph(TEMPORARY, Return(0, (read("t", 0),))), arrays).values[0] > 1e100
