"""Layouts, vectors, lifetimes, and the checks at a call."""

import numpy as np
import pytest
from building import builder, loop, mapped, reloaded, run

import sdfgjit
from sdfgjit import InterstateEdge, Memlet, SDFGBuilder, symbol

N, M = symbol("N"), symbol("M")


def test_vector_elements():
    b = SDFGBuilder("vectors")
    for name in "AB":
        b.add_array(name, [N // 4], (np.float32, 4))
    b.add_array("sums", [N // 4], np.float32)
    state = b.add_state()
    entry, leave = state.add_map("each", {"i": (0, N // 4)})
    first = state.add_tasklet("first", ["a"], ["v", "s"], "v = 2 * a[::-1]; s = a.sum()")
    second = state.add_tasklet("second", ["v"], ["b"], "b = v + 1")
    state.add_memlet_path(state.add_read("A"), entry, first, memlet=Memlet("A[i]"), dst_conn="a")
    state.add_edge(first, "v", second, "v", Memlet())
    state.add_memlet_path(first, leave, state.add_write("sums"), memlet=Memlet("sums[i]"), src_conn="s")
    state.add_memlet_path(second, leave, state.add_write("B"), memlet=Memlet("B[i]"), src_conn="b")
    a, sums = np.arange(12, dtype=np.float32).reshape(3, 4), np.zeros(3, np.float32)
    result = run(b, A=a, B=0 * a, sums=sums, N=12)
    assert np.array_equal(result["B"], 2 * a[:, ::-1] + 1) and np.array_equal(result["sums"], a.sum(1))
    b.build().compile()(A=a.ravel(), B=(flat := np.zeros(12, np.float32)), sums=sums, N=12)
    assert np.array_equal(flat, result["B"].ravel())


def test_strides_from_an_order_and_an_alignment():
    b = SDFGBuilder("layouts")
    b.add_array("A", [N, M, 3], np.float64, order=(2, 0, 1), alignment=8)
    b.add_transient("T", [N, M, 3], np.float64, order="F", alignment=4)
    b.add_array("B", [N, M, 3], np.float64, strides=["S", 3, 1])
    state, ranges = b.add_state(), "i=0:N, j=0:M, k=0:3"
    mapped(state, ranges, "t = a + 1", {"a": "A[i, j, k]"}, {"t": "T[i, j, k]"})
    mapped(state, ranges, "b = t", {"t": "T[N - 1 - i, j, k]"}, {"b": "B[i, j, k]"})
    for compiled in (b.build().compile(), b.build().compile(optimize=False)):
        a, whole = compiled.zeros("A", N=5, M=9), np.zeros((5, 11, 3))
        assert a.strides == (16 * 8, 8, 5 * 16 * 8)
        a[...] = np.random.default_rng(0).random(a.shape)
        compiled(A=a, B=whole[:, :9])
        assert np.array_equal(whole[:, :9], a[::-1] + 1) and not whole[:, 9:].any()
    with pytest.raises(ValueError, match=r"`A` must have the strides \(128, 8, 640\).*zeros"):
        compiled(A=np.zeros((5, 9, 3)), B=whole[:, :9])


def test_storage_lifetime_and_location():
    b = builder(A="4")
    b.add_transient("near", [4], np.float64, storage="register", lifetime="state")
    b.add_transient("far", [4], np.float64, storage="device", location={"bank": 2})
    b.add_transient("calls", [4], np.float64, lifetime="persistent")
    state = b.add_state()
    mapped(state, "i=0:4", "n = c + 1", {"c": "calls[i]"}, {"n": "near[i]"})
    mapped(state, "i=0:4", "c = n; f = n * i", {"n": "near[i]"}, {"c": "calls[i]", "f": "far[i]"})
    mapped(b.add_state(after=state), "i=0:4", "a = f", {"f": "far[i]"}, {"a": "A[i]"})
    sdfg = reloaded(b.build())
    assert all(text in str(sdfg) for text in ("on the stack", "on the device, bank 2", "persistent"))
    compiled, a = sdfg.compile(), np.zeros(4)
    for call in (1, 2, 3):
        compiled(a)
        assert list(a) == [0, call, 2 * call, 3 * call]


def test_a_transient_may_change_its_size_from_trip_to_trip():
    b = builder(A="N", tmp="k + 1")
    before, body = b.add_state(), b.add_state()
    loop(b, before, body, body, "k", 0, "k < N")
    mapped(body, "i=0:k+1", "t = i", {}, {"t": "tmp[i]"})
    mapped(body, "", "a = t.sum() if k else -1", {"t": "tmp[:]"}, {"a": "A[k]"})
    assert list(run(b, A=np.zeros(5), N=5)["A"]) == [-1, 1, 3, 6, 10]


def scaled():
    b = builder(A="N", B="N + 2")
    b.add_symbol("alpha", np.float32)
    mapped(b.add_state(), "i=0:N", "b = alpha * a", {"a": "A[i]"}, {"b": "B[i + 1]"})
    return b.build()


def test_specialize_makes_constants():
    fixed = scaled().specialize(N=20, alpha=0.5)
    assert list(fixed.arguments) == ["A", "B"] and "0:20" in str(fixed) and "N" in scaled().arguments
    assert list(run(fixed, A=np.ones(20), B=np.zeros(22))["B"]) == [0, *[0.5] * 20, 0]
    with pytest.raises(ValueError, match=r"`A` must have the shape \[20\]"):
        fixed.compile()(np.ones(19), np.zeros(21))
    with pytest.raises(ValueError, match="no symbol `K`"):
        scaled().specialize(K=1)
    with pytest.raises(ValueError, match="does not hold"):
        scaled().specialize(N=-1)


SHARED = np.zeros(9)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"B": np.zeros(4)}, ValueError, r"`B` must have the shape \[N \+ 2\], which is \(5,\)"),
        ({"N": 4}, ValueError, "`A` must have the shape"),
        ({"N": 3.0}, TypeError, "`N` must be a number that converts to int64"),
        ({"A": np.ones((3, 1))}, ValueError, "`A` must have the shape"),
        ({"A": np.ones(3, np.float32)}, TypeError, "of float64, not an array of float32"),
        ({"A": [1.0, 2.0, 3.0]}, TypeError, "not list"),
        ({"A": np.ones(6)[::2]}, ValueError, "strides"),
        ({"B": np.frombuffer(bytes(40))}, ValueError, "read-only"),
        ({"A": SHARED[:3], "B": SHARED[2:7]}, ValueError, "overlaps"),
        ({"alpha": None}, TypeError, "needs the argument `alpha`"),
        ({"beta": 1}, TypeError, "argument beta"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(changes, error, message):
    arguments = {"A": np.ones(3), "B": np.zeros(5), "alpha": 2} | changes
    with pytest.raises(error, match=message):
        scaled().compile()(**{name: value for name, value in arguments.items() if value is not None})


def test_a_symbol_that_no_shape_gives_is_asked_for():
    b = builder(A="N // 2")
    b.add_edge(b.add_state(), b.add_state(), InterstateEdge("N > 0"))
    with pytest.raises(TypeError, match="needs the symbol `N`"):
        b.build().compile()(A=np.ones(2))


def spread(a, width):
    return a[width:] - a[:-width], a.sum()


def test_a_traced_sdfg_is_called_within_its_guards():
    compiled = sdfgjit.jit(spread).to_sdfg(np.ones(9), 2).compile()
    differences, total = compiled(np.arange(20.0), width=3)
    assert np.array_equal(differences, np.full(17, 3.0)) and total == 190 and type(total) is np.float64
    for width in (0, 2**62):
        with pytest.raises(ValueError, match="it assumes"):
            compiled(np.arange(20.0), width)


def test_a_traced_extent_may_be_computed():
    compiled = sdfgjit.jit(lambda a, k: a.reshape(3, 2**k)[1]).to_sdfg(np.ones(24), 3).compile()
    assert list(compiled(np.arange(12.0), 2)) == [4, 5, 6, 7]
    with pytest.raises(ValueError, match="`a` must have the shape"):
        compiled(np.ones(5), 2)
