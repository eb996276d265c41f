"""Tasklets, maps, memlets and nested SDFGs."""

import numpy as np
import pytest
from building import builder, loop, mapped, run

import sdfgjit
from sdfgjit import Memlet, SDFGBuilder, symbol

N, M = symbol("N"), symbol("M")
X = np.arange(1.0, 13.0)


def test_a_mapped_tasklet_takes_its_size_from_the_arrays():
    b = builder(dtype=np.float32, A="N", B="N")
    mapped(b.add_state(), "i=0:N", "b = 5 * a", {"a": "A[i]"}, {"b": "B[i]"})
    compiled = b.build().compile()
    for size in (0, 7, 300_000):
        x, y = np.arange(size, dtype=np.float32), np.zeros(size, np.float32)
        compiled(x, B=y)
        assert np.array_equal(y, 5 * x)


@pytest.mark.parametrize("through", [None, "between"])
def test_two_tasklets_are_chained_inside_a_map(through):
    b = builder(A="N", B="N")
    b.add_scalar("between", np.float64, transient=True)
    state = b.add_state()
    entry, leave = state.add_map("each", {"i": range(12)})
    first, second = (
        state.add_tasklet("first", {"a"}, {"t"}, "t = a + i"),
        state.add_tasklet("second", ["t"], ["b"], "b = t * t"),
    )
    state.add_edge(state.add_read("A"), None, entry, "IN_a", Memlet("A[0:N]"))
    state.add_edge(entry, "OUT_a", first, "a", Memlet("A[i]"))
    state.add_edge(first, "t", second, "t", Memlet(through))
    state.add_edge(second, "b", leave, "IN_b", Memlet("B[i]"))
    state.add_edge(leave, "OUT_b", state.add_write("B"), None, Memlet("B"))
    assert np.array_equal(run(b, A=X, B=0 * X, N=12)["B"], (X + np.arange(12)) ** 2)


def test_a_modular_index_is_checked_only_for_an_empty_array():
    b = builder(A="N", B="M")
    mapped(b.add_state(), "i=0:M", "b = a", {"a": "A[i % N]"}, {"b": "B[i]"})
    assert np.array_equal(run(b, A=X[:5], B=0 * X, N=5, M=12)["B"], np.resize(X[:5], 12))
    with pytest.raises(IndexError, match="axis 0 of `A`"):
        b.build().compile()(A=X[:0], B=0 * X)


def test_a_flattened_index_needs_no_check():
    b = builder(A="N * M", B="N, M")
    mapped(b.add_state(), "i=0:N, j=0:M", "b = a", {"a": "A[i * M + j]"}, {"b": "B[i, j]"})
    assert "check" not in str(b.build())
    assert np.array_equal(run(b, A=X, B=np.zeros((3, 4)), N=3, M=4)["B"], X.reshape(3, 4))


def test_a_tasklet_indexes_a_whole_array_by_data():
    b = builder(A="N", B="M")
    b.add_array("index", [M], np.int32)
    mapped(b.add_state(), "i=0:M", "b = table[k]", {"table": "A", "k": "index[i]"}, {"b": "B[i]"})
    index = np.array([3, -1, 0], np.int32)
    assert list(run(b, A=X, B=np.zeros(3), index=index, N=12, M=3)["B"]) == [4, 12, 1]
    with pytest.raises(IndexError, match="index 15"):
        b.build().compile()(A=X, B=np.zeros(3), index=index * 5)


def test_a_dynamic_memlet_stores_only_what_is_assigned():
    b = builder(A="N", B="N")
    code = "if a % 3 == 0 and i + 1 < N:\n    b = -a"
    mapped(b.add_state(), "i=0:N", code, {"a": "A[i]"}, {"b": Memlet("B[i + 1]", dynamic=True)})
    assert list(run(b, A=X, B=0 * X, N=12)["B"]) == [0, 0, 0, -3, 0, 0, -6, 0, 0, -9, 0, 0]
    assert b.build().writes()["B"].dynamic


def test_a_tasklet_has_loops_and_stores_into_a_row():
    b = builder(A="N, M", B="N, M")
    code = """
        total = 0
        for j in range(M):
            total += sqrt(row[j])
            out[j] = total
    """
    mapped(b.add_state(), "i=0:N", code, {"row": "A[i, :]"}, {"out": "B[i, 0:M]"})
    a = X.reshape(3, 4)
    assert np.allclose(run(b, A=a, B=0 * a, N=3, M=4)["B"], np.sqrt(a).cumsum(1))


def test_strided_and_reversed_ranges():
    b = builder(A="N", B="N")
    mapped(b.add_state(), "i=N-1:-1:-2", "b = a[0] + i", {"a": "A[::-1]"}, {"b": "B[i]"})
    assert list(run(b, A=X, B=0 * X, N=12)["B"]) == [0, 13, 0, 15, 0, 17, 0, 19, 0, 21, 0, 23]


@pytest.mark.parametrize(
    ("wcr", "identity", "expected"),
    [
        (lambda a, b: a if abs(a) > abs(b) else b, 0, lambda x: x[np.abs(x).argmax()]),
        ("lambda a, b: np.hypot(a, b)", 0, np.linalg.norm),
        ("lambda x, y: x + y", None, np.sum),
        ("lambda x, y: max(y, x)", None, np.max),
        (np.minimum, None, np.min),
    ],
)
def test_resolutions_give_the_same_on_threads(wcr, identity, expected):
    b = builder(A="N", out="1")
    mapped(b.add_state(), "i=0:N", "o = a", {"a": "A[i]"}, {"o": Memlet("out[0]", wcr=wcr, identity=identity)})
    x, out = np.random.default_rng(0).normal(size=400_000), np.zeros(1)
    assert np.isclose(run(b, A=x[:50], out=out, N=50)["out"][0], expected(x[:50]))
    assert "on threads" in str(b.build().optimize())
    b.build().compile(threads=3)(x, out)
    assert np.isclose(out[0], expected(x))


def test_a_histogram_resolves_writes_to_a_whole_array():
    b = builder(dtype=np.int64, A="N", counts="M")
    mapped(b.add_state(), "i=0:N", "h[a % M] = 1", {"a": "A[i]"}, {"h": Memlet("counts", wcr="sum")})
    assert list(run(b, A=np.arange(11), counts=np.zeros(4, int), N=11, M=4)["counts"]) == [3, 3, 3, 2]


def test_a_sub_range_is_copied_through_a_transient():
    b = builder(A="N, M", tmp="4", B="10")
    state = b.add_state()
    a, tmp, out = map(state.add_access, ("A", "tmp", "B"))
    state.add_edge(a, None, tmp, None, Memlet("A[1, 2:6]"))
    state.add_edge(tmp, None, out, None, Memlet("tmp[1:4]", other_subset="2:8:2"))
    assert list(run(b, A=X.reshape(2, 6), B=np.zeros(10), N=2, M=6)["B"]) == [0, 0, 10, 0, 11, 0, 12, 0, 0, 0]
    with pytest.raises(IndexError, match="axis 1 of `A`"):
        b.build().compile()(A=X.reshape(3, 4), B=np.zeros(10))


def test_a_transient_inside_a_map_is_private():
    b = builder(A="N, M", tmp="M", B="N")
    state = b.add_state()
    (entry, leave), row = state.add_map("rows", {"i": "0:N"}), state.add_access("tmp")
    ends = state.add_tasklet("ends", ["r"], ["b"], "b = r[0] * r[-1]")
    state.add_memlet_path(state.add_read("A"), entry, row, memlet=Memlet("A[i, 0:M]"))
    state.add_edge(row, None, ends, "r", Memlet("tmp"))
    state.add_memlet_path(ends, leave, state.add_write("B"), memlet=Memlet("B[i]"), src_conn="b")
    assert list(run(b, A=X.reshape(3, 4), B=np.zeros(3), N=3, M=4)["B"]) == [4, 40, 108]


def test_mapped_tasklets_run_in_the_order_of_their_calls():
    b = builder(A="N", tmp="N")
    state = b.add_state()
    mapped(state, "i=0:N", "t = a", {"a": "A[N - 1 - i]"}, {"t": "tmp[i]"})
    mapped(state, "i=0:N", "a = 0", {}, {"a": "A[i]"})
    mapped(state, "i=0:N:2", "b = a + t", {"a": "A[i]", "t": "tmp[i]"}, {"b": "A[i]"})
    assert list(run(b, A=X[:4], N=4)["A"]) == [4, 0, 2, 0]


def scaling():
    """x[k] = factor * x[k] + shift, for k below K - skip."""
    inner = builder("scaling", x="K")
    inner.add_symbol("factor", np.float64)
    inner.add_symbol("skip")
    inner.add_scalar("shift", np.float64)
    before, body = inner.add_state(), inner.add_state()
    loop(inner, before, body, body, "i", 0, "i < K - skip")
    mapped(body, "", "new = factor * old + s", {"old": "x[i]", "s": "shift"}, {"new": "x[i]"})
    return inner


def nesting(mapping):
    b = builder(A="N, M", shifts="N")
    b.add_symbol("alpha", np.float64)
    state = b.add_state()
    entry, leave = state.add_map("rows", {"i": "0:N"})
    nested = state.add_nested_sdfg(scaling(), {"x", "shift"}, {"x"}, mapping)
    state.add_memlet_path(state.add_read("A"), entry, nested, memlet=Memlet("A[i, :]"), dst_conn="x")
    state.add_memlet_path(state.add_read("shifts"), entry, nested, memlet=Memlet("shifts[i]"), dst_conn="shift")
    state.add_memlet_path(nested, leave, state.add_write("A"), memlet=Memlet("A[i, :]"), src_conn="x")
    return b


def test_a_nested_sdfg_gets_mapped_symbols_and_a_float():
    a, shifts = X.reshape(3, 4), np.array([0.5, 0.25, 0.125])
    expected = a.copy()
    for i in range(3):
        expected[i, : 4 - i] = (1.5 + i) * a[i, : 4 - i] + shifts[i]
    b = nesting({"factor": "alpha + i", "skip": symbol("i")})
    assert np.array_equal(run(b, A=a, shifts=shifts, alpha=1.5, N=3, M=4)["A"], expected)


def test_subsets_and_volumes_propagate_through_maps_nested_sdfgs_and_loops():
    sdfg = nesting({"factor": 2.0, "skip": 1, "K": M}).build()
    assert sdfg.writes()["A"] == (((0, N), (0, M - 1)), N * M - N, None, False)
    assert sdfg.reads()["shifts"][:2] == (((0, N),), N)
    (rows,) = sdfg.maps()
    assert sdfg.reads(rows.body[-1])["A"].subset[0] == (symbol(rows.symbol), symbol(rows.symbol) + 1)


def test_a_nested_sdfgs_output_may_have_a_resolution():
    inner = builder("twice", x="K", y="K")
    mapped(inner.add_state(), "i=0:K", "b = 2 * a", {"a": "x[i]"}, {"b": "y[i]"})
    b = builder(A="N, M", B="M")
    state = b.add_state()
    (entry, leave), nested = state.add_map("rows", {"i": "0:N"}), state.add_nested_sdfg(inner, ["x"], ["y"])
    state.add_memlet_path(state.add_read("A"), entry, nested, memlet=Memlet("A[i, :]"), dst_conn="x")
    state.add_memlet_path(nested, leave, state.add_write("B"), memlet=Memlet("B", wcr="add"), src_conn="y")
    assert np.array_equal(run(b, A=X.reshape(3, 4), B=np.ones(4), N=3, M=4)["B"], 1 + 2 * X.reshape(3, 4).sum(0))


def centre(x, y):
    y[:] = x - x.mean()


def test_a_traced_function_can_be_nested():
    b = builder(A="N, M", B="M")
    state = b.add_state()
    nested = state.add_nested_sdfg(sdfgjit.jit(centre).to_sdfg(X, 0 * X, optimize=False), ["x"], ["y"])
    state.add_edge(state.add_read("A"), None, nested, "x", Memlet("A[1, :]"))
    state.add_edge(nested, "y", state.add_write("B"), None, Memlet("B"))
    assert list(run(b, A=X.reshape(3, 4), B=np.zeros(4), N=3, M=4)["B"]) == [-1.5, -0.5, 0.5, 1.5]


def test_names_may_clash_with_the_compilers_own():
    b = SDFGBuilder("names")
    for name in ("i", "value", "chunk"):
        b.add_array(name, [symbol("end")], np.float64, transient=name == "value")
    state = b.add_state()
    mapped(state, "_0=0:end", "_out = _in + _0", {"_in": "i[_0]"}, {"_out": "value[_0]"})
    mapped(state, "k=0:end", "np = exp", {"exp": "value[k]"}, {"np": "chunk[k]"})
    assert np.array_equal(run(b, i=X, chunk=0 * X, end=12)["chunk"], X + np.arange(12))


def test_outputs_get_the_values_that_the_inputs_had():
    b = builder(A="N, M")
    code = "step: int = 1\nfirst = lower[::step]\nsecond = upper"
    mapped(b.add_state(), "", code, {"upper": "A[0, :]", "lower": "A[1, :]"}, {"first": "A[0, :]", "second": "A[1, :]"})
    assert np.array_equal(run(b, A=X.reshape(2, 6), N=2, M=6)["A"], X.reshape(2, 6)[::-1])
