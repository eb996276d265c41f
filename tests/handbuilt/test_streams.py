"""Producers and consumers."""

import itertools

import numpy as np
import pytest
from building import builder, loop, mapped, run

from sdfgjit import Deadlock, InvalidSDFG, Memlet
from sdfgjit.ir.interpreter import interpret

X = np.arange(1.0, 41.0)


@pytest.mark.parametrize("capacity", [1, 3, "N"])
def test_a_pipeline_of_bounded_streams(capacity):
    b = builder(A="N", B="N")
    for name in ("first", "second"):
        b.add_stream(name, np.float64, capacity)
    state = b.add_state()
    # Against the order of the data, which streams do not depend on.
    state.add_edge(state.add_access("second"), None, state.add_write("B"), None, Memlet("B[0:N]"))
    mapped(state, "i=0:N", "y = x * i", {"x": "first"}, {"y": "second"})
    state.add_edge(state.add_read("A"), None, state.add_access("first"), None, Memlet("A[::-1]"))
    assert np.array_equal(run(b, A=X, B=0 * X, N=40)["B"], X[::-1] * np.arange(40))


def test_guard_states_read_their_bound_from_a_stream():
    b = builder(dtype=np.int64, counts="2", A="N")
    b.add_stream("bounds", np.int64, 2)
    b.add_scalar("n", np.int64, transient=True)
    fill, read, body = b.add_state(), b.add_state(), b.add_state()
    fill.add_edge(fill.add_read("counts"), None, fill.add_write("bounds"), None, Memlet("counts"))
    read.add_edge(read.add_read("bounds"), None, read.add_write("n"), None, Memlet("bounds"))
    mapped(body, "", "new = old + 1", {"old": "A[i]"}, {"new": "A[i]"})
    loop(b, fill, read, loop(b, read, body, body, "i", 0, "i < n"), "k", 0, "k < 2")
    assert "while" not in str(b.build())
    assert list(run(b, counts=np.array([2, 4]), A=np.zeros(5, int), N=5)["A"]) == [2, 2, 1, 1, 0]
    with pytest.raises(IndexError, match="index 5"):
        b.build().compile()(counts=np.array([2, 6]), A=np.zeros(5, int))


def test_feedback_and_explicit_pops():
    b = builder(A="N", B="N")
    for name in ("there", "back"):
        b.add_stream(name, np.float64)
    state = b.add_state()
    code = "out.push(a + (echo.pop() if i else 0))"
    mapped(state, "i=0:N", code, {"a": "A[i]", "echo": Memlet("back", dynamic=True)}, {"out": "there"})
    mapped(
        state,
        "i=0:N",
        "b = x\nif i < N - 1: echo = x",
        {"x": "there"},
        {"b": "B[i]", "echo": Memlet("back", dynamic=True)},
    )
    assert np.array_equal(run(b, A=X, B=0 * X, N=40)["B"], X.cumsum())


def reconverging(capacity):
    """The consumer takes four of `slow` only after the producer has put four into `fast`."""
    b = builder(A="4", B="1")
    b.add_stream("fast", np.float64, capacity)
    b.add_stream("slow", np.float64)
    state = b.add_state()
    mapped(state, "", "for x in a: f.push(x)\ns.push(10)", {"a": "A"}, {"f": "fast", "s": "slow"})
    code = "b = s.pop()\nfor _ in range(4): b += f.pop()"
    mapped(state, "", code, {"f": "fast", "s": "slow"}, {"b": "B[0]"})
    return b.build()


def test_too_small_a_capacity_is_a_deadlock():
    assert run(reconverging(4), A=X[:4], B=np.zeros(1))["B"] == 20
    with pytest.raises(Deadlock, match="fast holds 3 of 3, slow holds 0 of 1"):
        reconverging(3).compile()(A=X[:4], B=np.zeros(1))
    with pytest.raises(Deadlock, match="fast holds 3"):
        interpret(reconverging(3), {"A": X[:4], "B": np.zeros(1)})


def test_processes_wait_for_the_arrays_that_they_share():
    b = builder(A="N", tmp="N", B="N")
    b.add_stream("pipe", np.float64, 2)
    state = b.add_state()
    mapped(state, "i=0:N", "t = a * a", {"a": "A[i]"}, {"t": "tmp[i]"})
    mapped(state, "i=0:N", "p = t", {"t": "tmp[N - 1 - i]"}, {"p": "pipe"})
    mapped(state, "i=0:N", "b = p - t", {"p": "pipe", "t": "tmp[i]"}, {"b": "B[i]"})
    assert np.array_equal(run(b, A=X, B=0 * X, N=40)["B"], X[::-1] ** 2 - X**2)


def doubling():
    """Itself a pipeline, of vectors."""
    inner = builder("doubling")
    inner.add_symbol("N")
    for name in ("source", "middle", "sink"):
        inner.add_stream(name, (np.float64, 2), transient=name == "middle")
    state = inner.add_state()
    mapped(state, "i=0:N", "y = x[::-1]", {"x": "source"}, {"y": "middle"})
    mapped(state, "i=0:N", "y = 2 * x", {"x": "middle"}, {"y": "sink"})
    return inner


def test_nested_processes_share_streams_with_those_around_them():
    b = builder(dtype=(np.float64, 2), A="N", B="N")
    state, streams = b.add_state(), ["s0", "s1", "s2"]
    for name in streams:
        b.add_stream(name, (np.float64, 2))
    mapped(state, "i=0:N", "y = a", {"a": "A[i]"}, {"y": "s0"})
    for source, sink in itertools.pairwise(streams):
        nested = state.add_nested_sdfg(doubling(), ["source"], ["sink"])
        state.add_edge(state.add_read(source), None, nested, "source", Memlet(source))
        state.add_edge(nested, "sink", state.add_write(sink), None, Memlet(sink))
    mapped(state, "i=0:N", "b = x", {"x": "s2"}, {"b": "B[i]"})
    a = X.reshape(20, 2)
    assert np.array_equal(run(b, A=a, B=0 * a, N=20)["B"], 4 * a)
    with pytest.raises(InvalidSDFG, match="`source` is a connector"):
        doubling().build().compile()
