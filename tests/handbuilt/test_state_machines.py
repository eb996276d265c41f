"""States and the edges between them."""

from random import Random

import numpy as np
import pytest
from building import builder, loop, mapped, run

from sdfgjit import InterstateEdge
from sdfgjit.ir.interpreter import interpret


@pytest.mark.parametrize(
    ("start", "condition", "step", "visited", "final"),
    [
        (0, "i < N", 1, range(7), 7),
        (1, "N - 1 >= i", 3, [1, 4], 7),
        ("N - 1", "i > 0", -2, [6, 4, 2], 0),
        (9, "i < N", 1, [], 9),
    ],
)
def test_guard_states_become_a_counted_loop(start, condition, step, visited, final):
    b = builder(dtype=np.int64, A="N", last="1")
    before, body = b.add_state(), b.add_state()
    mapped(body, "", "a = i + 10", {}, {"a": "A[i]"})
    mapped(loop(b, before, body, body, "i", start, condition, step), "", "out = i", {}, {"out": "last[0]"})
    text = str(b.build())
    assert "loop i" in text and not any(word in text for word in ("while", "block", "check"))
    result = run(b, A=np.zeros(7, int), last=np.zeros(1, int), N=7)
    assert list(result["A"]) == [10 + i if i in visited else 0 for i in range(7)] and result["last"] == final


def test_nested_guards_with_independent_trips_run_on_threads():
    b = builder(A="N, N")
    first, row, body = b.add_state(), b.add_state(), b.add_state()
    mapped(body, "", "a = i - j", {}, {"a": "A[i, j]"})
    loop(b, first, row, loop(b, row, body, body, "j", 0, "j <= i"), "i", 0, "i < N")
    assert "on threads" in str(b.build().optimize())
    assert np.array_equal(run(b, A=np.zeros((5, 5)), N=5)["A"], np.tril(np.subtract.outer(range(5), range(5))))


def test_a_loop_is_left_early_on_data():
    b = builder(A="N", found="1")
    first, test, onward, hit = (b.add_state() for _ in range(4))
    b.add_edge(test, hit, InterstateEdge("A[i] < 0"))
    b.add_edge(test, onward)
    b.add_edge(loop(b, first, test, onward, "i", 0, "i < N"), hit)
    mapped(hit, "", "out = i", {}, {"out": "found[0]"})
    for a, expected in (([1, 2, -3, -4], 2), ([1, 2, 3, 4], 4)):
        assert run(b, A=np.array(a, float), found=np.zeros(1), N=4)["found"] == expected


def test_a_float_symbol_converges():
    b = builder(root="1", steps="1")
    b.add_symbol("x", np.float64)
    b.add_scalar("square", np.float64)
    first, guard, done = b.add_state(), b.add_state(), b.add_state()
    b.add_edge(first, guard, InterstateEdge(assignments={"n": 0}))
    b.add_edge(guard, guard, InterstateEdge("abs(x * x - square) > 1e-12", {"x": "(x + square / x) / 2", "n": "n + 1"}))
    b.add_edge(guard, done)
    mapped(done, "", "r = x; s = n", {}, {"r": "root[0]", "s": "steps[0]"})
    result = run(b, root=np.zeros(1), steps=np.zeros(1), x=1.0, square=2.0)
    assert np.isclose(result["root"], 2**0.5) and result["steps"] == 5


def random_machine(random):
    """Each state logs itself. The edges are arbitrary, so loops overlap and have several ways in."""
    count = random.randint(2, 7)
    tests = ["p % 2 == 0", "q < p", "p < 4", "log[0] % 3 == 1", "q != 2", "not q < p", None]
    changes = [{}, {"p": "p + 1"}, {"p": "q", "q": "p"}, {"q": "(q + p) % 5"}, {"p": 0}]
    edges = [(k, k + 1) for k in range(count - 1)]
    edges += [(random.randrange(count), random.randrange(count)) for _ in range(random.randint(1, 2 * count))]
    random.shuffle(edges)
    return count, [(*edge, random.choice(tests), random.choice(changes)) for edge in edges]


def simulated(edges):
    state, values = 0, {"p": 0, "q": 1, "log": [0, 0]}
    while state is not None:
        log = values["log"]
        values["log"] = [(7 * log[0] + state + values["p"]) % 1000003, log[1] + 1]
        ways = (edge for edge in edges if edge[0] == state and eval(edge[2] or "True", values))
        _, state, _, changes = next(ways, (0, None, 0, {})) if log[1] < 39 else (0, None, 0, {})
        values |= {name: eval(str(text), values) for name, text in changes.items()}
    return values["log"]


@pytest.mark.parametrize("seed", range(40))
def test_any_machine_visits_its_states_in_order(seed):
    count, edges = random_machine(Random(seed))
    b = builder(dtype=np.int64, log="2")
    first, *states, end = (b.add_state() for _ in range(count + 2))
    b.add_edge(first, states[0], InterstateEdge(assignments={"p": 0, "q": 1}))
    for number, state in enumerate(states):
        code = f"new[0] = (7 * old[0] + {number} + p) % 1000003; new[1] = old[1] + 1"
        mapped(state, "", code, {"old": "log"}, {"new": "log"})
        b.add_edge(state, end, InterstateEdge("log[1] >= 40"))
    for source, target, test, changes in edges:
        b.add_edge(states[source], states[target], InterstateEdge(test, changes))
    sdfg, log = b.build(), np.zeros(2, int)
    sdfg.compile()(log) if seed % 2 else interpret(sdfg, {"log": log})
    assert list(log) == simulated(edges)
