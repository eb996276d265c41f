"""Each fault is reported with its state and its node."""

from random import Random

import numpy as np
import pytest
from building import builder, mapped

from sdfgjit import InterstateEdge, InvalidSDFG, Memlet, SDFGBuilder


def started():
    b = builder(A="N", B="N", tmp="N")
    b.add_scalar("s", np.float64, transient=True)
    b.add_scalar("alpha", np.float64)
    return b, b.add_state("main")


@pytest.mark.parametrize(
    ("ranges", "code", "source", "target", "message"),
    [
        ("i=0:N", "b = a", "A[i + 1]", "B[i]", r"tasklet `step`: the subset A\[i \+ 1\] is out of range"),
        ("i=0:N", "b = a", "A[i]", "B[i - 1]", "tasklet `step`: .* is out of range"),
        ("i=0:N", "b = a[0]", "A[0:N + 1]", "B[i]", "tasklet `step`: .* is out of range"),
        ("i=0:N", "b = a", "A[i, 0]", "B[i]", "tasklet `step`: `A` has 1 dimensions"),
        ("i=0:N", "b = a", "A[i]", "B[0]", r"map `step`: its iterations race: .*B\[0\].*WCR"),
        ("i=0:N", "b = a", "A[i]", "B[i // 2]", "map `step`: its iterations race"),
        ("i=0:N, j=0:N", "b = a", "A[j]", "B[i]", "map `step`: its iterations race"),
        ("i=1:N", "b = a", "A[i - 1]", "A[i]", "map `step`: its iterations race: .*another container"),
        ("i=0:N", "b = a", "A[i]", "s", "map `step`: .*the scalar `s`"),
        ("i=0:K", "b = a", "A[i]", "B[i]", "map `step`: the symbol `K` is unknown"),
        ("i=0:N", "b = a", "A[k]", "B[i]", "tasklet `step`: the symbol `k` is unknown"),
        ("i=0:N", "b = a", "A[alpha]", "B[i]", "tasklet `step`: `alpha` is in an index, but is not an integer"),
        ("i=0:N", "b = a * k", "A[i]", "B[i]", "tasklet `step`: the name `k` is unknown"),
        ("i=0:N", "b = a", "C[i]", "B[i]", "access node `C`: no container"),
        ("", "b = a", "A[0]", "alpha", "tasklet `step`: the scalar argument `alpha`"),
        ("i=0:N", "c = a", "A[i]", "B[i]", "tasklet `step`: it never assigns its output `b`"),
        ("i=0:N", "if a: b = a", "A[i]", "B[i]", "tasklet `step`: .*dynamic=True"),
        ("", "for b in a: pass", "A", Memlet("B[0]", dynamic=True), "tasklet `step`: .*needs an assignment"),
        ("", "b[a > 0] = 1", "A", Memlet("B", wcr="add"), "tasklet `step`: .*not by arrays"),
        ("i=0:N", "b = a +", "A[i]", "B[i]", "tasklet `step`: cannot read"),
        ("i=0:N", "return a", "A[i]", "B[i]", "tasklet `step`: .*no `return`"),
        ("i=0:N", "b = a; print(a)", "A[i]", "B[i]", "tasklet `step`: .*print"),
        ("i=0:N", "b = a; i = 0", "A[i]", "B[i]", "tasklet `step`: it assigns the symbol `i`"),
        ("i=0:N", "b = a[0] = 1", "A[:]", "B[i]", "tasklet `step`: .*read-only"),
        (
            "i=0:N",
            "b = a",
            "A[i]",
            Memlet("B[0]", wcr="lambda a, b: a + b + a * b"),
            "tasklet `step`: .*needs an identity",
        ),
        ("i=0:N", "b = a", "A[i]", Memlet("B[0]", wcr="bitwise_or"), "tasklet `step`: .*does not combine"),
    ],
)
def test_a_faulty_mapped_tasklet(ranges, code, source, target, message):
    b, state = started()
    mapped(state, ranges, code, {"a": source}, {"b": target})
    with pytest.raises(InvalidSDFG, match=f"^state `main`, {message}"):
        b.build()


def copying(state, name="copy"):
    return state.add_tasklet(name, ["a"], ["b"], "b = a")


def dangling_input(state):
    state.add_edge(copying(state), "b", state.add_write("B"), None, Memlet("B[0]"))


def unknown_connector(state):
    state.add_edge(state.add_read("A"), None, copying(state), "x", Memlet("A[0]"))


def dangling_entry(state):
    (entry, leave), tasklet = state.add_map("each", {"i": "0:N"}), copying(state)
    state.add_edge(entry, "OUT_a", tasklet, "a", Memlet("A[i]"))
    state.add_memlet_path(tasklet, leave, state.add_write("B"), memlet=Memlet("B[i]"), src_conn="b")


def cycle(state):
    a, tasklet = state.add_access("A"), copying(state)
    state.add_edge(a, None, tasklet, "a", Memlet("A[0]"))
    state.add_edge(tasklet, "b", a, None, Memlet("A[0]"))


def unordered_writes(state):
    for name in ("one", "other"):
        state.add_edge(state.add_tasklet(name, [], ["b"], "b = 1"), "b", state.add_write("B"), None, Memlet("B[0]"))


def past_the_exit(state):
    (entry, _), tasklet = state.add_map("each", {"i": "0:N"}), copying(state)
    state.add_memlet_path(state.add_read("A"), entry, tasklet, memlet=Memlet("A[i]"), dst_conn="a")
    state.add_edge(tasklet, "b", state.add_write("B"), None, Memlet("B[i]"))


def another_container(state):
    tasklet = copying(state)
    state.add_edge(state.add_read("A"), None, tasklet, "a", Memlet("tmp[0]"))
    state.add_edge(tasklet, "b", state.add_write("B"), None, Memlet("B[0]"))


def unequal_copy(state):
    state.add_edge(state.add_read("A"), None, state.add_write("B"), None, Memlet("A[0:3]", other_subset="0:4"))


def unconnected_argument(state):
    inner = builder("inner", x="K", y="K")
    inner.add_state()
    state.add_edge(state.add_read("A"), None, state.add_nested_sdfg(inner, ["x"], []), "x", Memlet("A"))


def aliased_nesting(state):
    inner = builder("inner", x="K", y="K")
    mapped(inner.add_state(), "i=0:K", "b = a", {"a": "x[K - 1 - i]"}, {"b": "y[i]"})
    nested = state.add_nested_sdfg(inner, ["x"], ["y"])
    state.add_edge(state.add_read("A"), None, nested, "x", Memlet("A"))
    state.add_edge(nested, "y", state.add_write("A"), None, Memlet("A"))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (dangling_input, "tasklet `copy`: its input connector `a` dangles"),
        (unknown_connector, "tasklet `copy`: it has no input connector `x`"),
        (dangling_entry, "map `each`: the connector OUT_a dangles"),
        (cycle, "access node `A`: it is on a cycle, through tasklet `copy`"),
        (unordered_writes, r"tasklet `other`: it races with tasklet `one` for B\[0\]"),
        (past_the_exit, "tasklet `copy`: it is inside map `each`, but no path"),
        (another_container, "tasklet `copy`: .*ends at access node `A`"),
        (unequal_copy, "the copy .*different shapes"),
        (unconnected_argument, "nested SDFG `inner`: nothing is given for its argument `y`"),
        (aliased_nesting, "nested SDFG `inner`: its iterations race"),
    ],
)
def test_a_faulty_drawing(draw, message):
    b, state = started()
    draw(state)
    with pytest.raises(InvalidSDFG, match=f"^state `main`, {message}"):
        b.build()


@pytest.mark.parametrize(
    ("edge", "message"),
    [
        (None, "state `next`: no edge leads to it"),
        (InterstateEdge("k < 3"), "the edge from `main` to `next`: the symbol `k` is unknown"),
        (InterstateEdge("k < 3", {"k": 0}), "the edge from `main` to `next`: .*before an edge assigns it"),
        (InterstateEdge(None, {"k": "0.5"}), "the edge from `main` to `next`: .*integer"),
    ],
)
def test_a_faulty_machine(edge, message):
    b, state = started()
    following = b.add_state("next")
    if edge:
        b.add_edge(state, following, edge)
    with pytest.raises(InvalidSDFG, match=message):
        b.build()


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "options", "message"),
    [
        ("A", [3], float, {}, "already taken"),
        ("a b", [3], float, {}, "identifier"),
        ("C", [-1], float, {}, "negative"),
        ("C", ["N / 2"], float, {}, "//"),
        ("C", [3], np.float16, {}, "float32/64"),
        ("C", [3, 4], float, {"order": (0, 0)}, "each axis once"),
        ("C", ["N"], float, {"transient": True, "storage": "stack"}, "constant size"),
        ("C", [3], float, {"transient": True, "lifetime": "long"}, "persistent"),
    ],
)
def test_a_faulty_declaration(name, shape, dtype, options, message):
    b = SDFGBuilder("faulty")
    b.add_array("A", [3], float)
    with pytest.raises(InvalidSDFG, match=f"array `{name}`: .*{message}"):
        b.add_array(name, shape, dtype, **options)


def test_memlets_are_parsed_and_never_run(tmp_path):
    marker = tmp_path / "ran"
    for text in (f"A[open({str(marker)!r}, 'w')]", "A[i][j]", "A[1.5]", "A[0:N:0]", "A[9**9**9]", "A[" + "(" * 400):
        with pytest.raises(ValueError, match=r"not|zero|cannot read"):
            Memlet(text)
    with pytest.raises(ValueError, match="only computes"):
        Memlet("A[0]", wcr=f"lambda a, b: open({str(marker)!r}, 'w')")
    assert not marker.exists()


def random_index(random, depth):
    if not depth:
        return random.choice(["i", "N", "0", "1", "2", "7"])
    left, right = random_index(random, depth - 1), random_index(random, random.randrange(depth))
    forms = [
        "({} + {})",
        "({} - {})",
        "{} * {}",
        "({}) // 3 + {}",
        "({}) % ({} * 0 + N)",
        "min({}, {})",
        "max({}, -{})",
    ]
    return random.choice(forms).format(left, right)


def test_random_memlets_mean_what_python_says_or_are_refused():
    random, accepted = Random(0), 0
    for _ in range(3000):
        text = f"A[{random_index(random, 3)}]"
        (index,) = Memlet(text).subset
        assert index.evaluate({"i": 5, "N": 11}) == eval(text[2:-1], {"i": 5, "N": 11}), text
        letters = list(text)
        for _ in range(random.randint(1, 3)):
            letters[random.randrange(len(letters))] = random.choice(
                [*"[](),:*/-%'\"\\\n\0 .é_0", "**", "...", "lambda:"]
            )
        try:
            memlet = Memlet("".join(letters))
        except ValueError:
            continue
        accepted += 1
        assert repr(memlet).startswith("Memlet(")
    assert 20 < accepted < 2000
