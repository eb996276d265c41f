"""Replacements and library nodes, through the public names."""

import math
import pickle
from unittest import mock

import numpy as np
import pytest
import scipy.special
from agreement import agree
from building import builder, run

import sdfgjit
from sdfgjit import ExtensionError, InvalidSDFG, LibraryNode, Memlet, SDFGBuilder, symbol
from sdfgjit.frontend.core.registry import ENTRIES
from sdfgjit.nodes import Axpy, Dot, Einsum, Gemm, Gemv, Reduce


def only_in_python(x, shift=0):
    try:
        for _ in range(1):
            return x * 2 + shift
    finally:
        pass


@pytest.mark.parametrize(
    ("original", "replacement"),
    [
        (scipy.special.logit, lambda p: np.log(p / (1 - p))),
        (scipy.special.softmax, lambda x: np.exp(x) / np.exp(x).sum()),
        (np.sinc, lambda x: np.sin(np.pi * x) / (np.pi * x)),
        (only_in_python, lambda x: x + x),
    ],
)
def test_a_replacement_takes_the_place_of_a_callback(original, replacement):
    with mock.patch.dict(ENTRIES):
        sdfgjit.replaces(original)(replacement)
        compiled = agree(lambda x: original(x) + 1, lambda rng: (rng.random(9),), rtol=1e-13)
        assert compiled.explain(np.ones(9)).callbacks == ()


def test_a_call_that_does_not_fit_the_replacement_runs_the_original():
    with mock.patch.dict(ENTRIES):
        sdfgjit.replaces(only_in_python)(lambda x: x + x)
        agree(lambda x: only_in_python(x, shift=3), lambda rng: (rng.random(9),))


def in_a_state(node, operands):
    b = SDFGBuilder("one_node")
    state = b.add_state()
    state.add_node(node)
    sizes = {f"n{extent}": extent for each in operands for extent in each.shape}
    for name, array in zip((*node.inputs, *node.outputs), operands, strict=True):
        b.add_array(name, [f"n{extent}" for extent in array.shape], array.dtype)
        if name in node.inputs:
            state.add_edge(state.add_read(name), None, node, name, Memlet(name))
        else:
            state.add_edge(node, name, state.add_write(name), None, Memlet(name))
    return b, dict(zip((*node.inputs, *node.outputs), operands, strict=True)) | sizes


def transposed(x):
    return x.swapaxes(-1, -2)


@pytest.mark.parametrize(
    ("node", "shapes", "expected"),
    [
        (Axpy(2.5), [(7,), (7,)], lambda x, y: y + 2.5 * x),
        (Dot(), [(7,), (7,), ()], lambda x, y, _: x @ y),
        (Dot(implementation="sequential"), [(7,), (7,), (1,)], lambda x, y, _: x @ y),
        (Gemv(2, -1), [(5, 7), (7,), (5,)], lambda a, x, y: 2 * a @ x - y),
        (Gemv(transpose=True), [(5, 7), (5,), (7,)], lambda a, x, y: x @ a),
        (Gemm(), [(12, 9), (9, 11), (12, 11)], lambda a, b, c: a @ b),
        (Gemm(0.5, 2, True, True), [(9, 12), (11, 9), (12, 11)], lambda a, b, c: 0.5 * a.T @ b.T + 2 * c),
        (Gemm(beta=1, transpose_b=True), [(2, 3, 4), (5, 4), (2, 3, 5)], lambda a, b, c: a @ b.T + c),
        (
            Gemm(transpose_a=True, implementation="loops"),
            [(2, 4, 3), (2, 4, 5), (2, 3, 5)],
            lambda a, b, c: transposed(a) @ b,
        ),
        (Einsum("ij,jk,k->i"), [(3, 4), (4, 5), (5,), (3,)], lambda a, b, c, _: a @ b @ c),
        (Reduce(np.maximum, (0, -1), -math.inf), [(3, 4, 5), (4,)], lambda x, _: x.max((0, 2))),
        (Reduce("add"), [(3, 4), ()], lambda x, y: x.sum() + y),
        (Reduce(lambda a, b: a + b + a * b, 1, 0), [(3, 4), (3,)], lambda x, _: (x + 1).prod(1) - 1),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, LibraryNode) else "",
)
def test_each_node_in_a_state_in_a_jitted_function_and_in_python(node, shapes, expected):
    def make(rng):
        return [np.asarray(rng.integers(-4, 5, shape), float) for shape in shapes]

    operands = make(np.random.default_rng(0))
    graph, arguments = in_a_state(node, operands)
    assert np.array_equal(run(graph, **arguments)[node.outputs[0]].squeeze(), expected(*operands))
    assert graph.build().counts().operations.subs({symbol(k): x for k, x in arguments.items() if k[0] == "n"}) > 0
    assert np.array_equal(node(*make(np.random.default_rng(0))).squeeze(), expected(*operands))
    compiled = agree(lambda *given: node(*given), make, rtol=1e-300)
    assert compiled.explain(*operands).callbacks == () and type(node).__name__ in str(
        compiled.to_sdfg(*operands, optimize=False)
    )


def test_nodes_allocate_their_outputs_and_gemm_reaches_blas():
    gemm, total, einsum = Gemm(transpose_b=True), Reduce("add", 0, 0), Einsum("i,i")

    def chained(a, b):
        row = total(gemm(a, b))
        return row, einsum(row, row)

    compiled = agree(chained, lambda rng: (rng.random((30, 20)), rng.random((40, 20))), rtol=1e-13)
    assert "calls BLAS for Gemm" in str(compiled.explain(np.ones((30, 20)), np.ones((40, 20))))


def test_dot_accumulates_in_its_own_type():
    x, wide, narrow = np.full(100, 100, np.int8), Dot(np.int32), Dot()
    assert sdfgjit.jit(lambda x: (wide(x, x), narrow(x, x)), strict=True)(x) == (1_000_000, np.int8(64))


def test_a_zero_beta_does_not_read_the_output():
    gemm, a = Gemm(), np.ones((3, 3))
    assert (sdfgjit.jit(lambda c: gemm(a, a, c), strict=True)(np.full((3, 3), np.nan)) == 3).all()


def test_an_input_may_be_the_output():
    gemm, running = Gemm(), Reduce("add", 0, 0)
    agree(lambda a: (gemm(a, a, a), running(a, a[1])), lambda rng: (rng.integers(0, 5, (9, 9)),))


def test_validation_fails_at_build_if_it_can_and_otherwise_at_the_call():
    with pytest.raises(InvalidSDFG, match="library node `Gemm`: it raises ValueError: Gemm needs matrices"):
        in_a_state(Gemm(), [np.ones(3), np.ones((3, 3)), np.ones((3, 3))])[0].build()
    graph, arguments = in_a_state(Gemm(), [np.ones((2, 3)), np.ones((4, 5)), np.ones((2, 5))])
    with pytest.raises(ValueError, match="inner extents"):
        graph.build().compile()(**arguments)


SCALE = 2


class Stretch(LibraryNode):
    inputs = ("x",)
    outputs = ("y",)
    shift: float = 0.0

    def allocate(self, x):
        return np.empty_like(x)

    def cost(self, x, y):
        return 2 * x[0]


Stretch.expansion("elsewhere", target="fpga")(lambda node, x, y: y.fill(-1))
Stretch.expansion("anywhere")(lambda node, x, y: y.fill(-2))
Stretch.expansion("printing")(lambda node, x, y: print(x))


@Stretch.expansion("here", target="cpu")
def here(node, x, y):
    y[:] = SCALE * x + node.shift


def test_each_of_many_nodes_that_are_passed_in_is_compiled():
    compiled = sdfgjit.jit(lambda node, x: node(x)[0] if x[0] else 0.0, strict=True)
    assert [compiled(Stretch(float(k)), np.ones(3)) for k in range(10)] == [2 + k for k in range(10)]
    assert len(compiled.signatures) == 10


def test_an_expansion_is_chosen_by_name_or_by_target():
    compiled = sdfgjit.jit(lambda node, x: node(x)[0], strict=True)
    assert [compiled(node, np.ones(3)) for node in (Stretch(), Stretch(0.5), Stretch(implementation="anywhere"))] == [
        2,
        2.5,
        -2,
    ]
    graph, arguments = in_a_state(Stretch(), [np.ones(3), np.zeros(3)])
    assert graph.build().counts().operations == 2 * symbol("n3")
    assert (run(graph.build().apply("LibraryExpansion", implementation="anywhere"), **arguments)["y"] == -2).all()
    for name, message in (
        ("elsewhere", "no expansion named 'elsewhere' for the target 'cpu'"),
        ("printing", "callback.*print"),
    ):
        with pytest.raises(ExtensionError, match=message):
            compiled(Stretch(implementation=name), np.ones(3))


@pytest.mark.parametrize(
    "transform", [None, sdfgjit.SDFG.finalize, sdfgjit.SDFG.optimize, lambda sdfg: sdfg.apply("LibraryExpansion")]
)
def test_a_global_that_an_expansion_reads_is_never_stale(monkeypatch, transform):
    node = Stretch()
    compiled = sdfgjit.jit(lambda x: node(x)[0], strict=True, transform=transform)
    assert [compiled(np.ones(3)) for _ in range(6)] == [2] * 6
    monkeypatch.setitem(globals(), "SCALE", 5)
    assert compiled(np.ones(3)) == 5


def test_a_node_is_a_value():
    assert pickle.loads(pickle.dumps(Gemm(2.0, implementation="loops")))(np.ones((1, 2)), np.ones((2, 1))) == 4
    assert Dot(np.float32) == Dot(np.dtype("f4")) != Dot()
    with pytest.raises(TypeError, match=r"Axpy\.alpha must be a number"):
        Axpy(np.ones(3))


def test_a_node_inside_a_map_reduces_into_a_scalar():
    b = builder(A="N, M", x="M", out="1")
    b.add_scalar("row", np.float64, transient=True)
    state = b.add_state()
    (entry, leave), dot, row = state.add_map("rows", {"i": "0:N"}), state.add_node(Dot()), state.add_access("row")
    state.add_memlet_path(state.add_read("A"), entry, dot, memlet=Memlet("A[i, :]"), dst_conn="x")
    state.add_memlet_path(state.add_read("x"), entry, dot, memlet=Memlet("x"), dst_conn="y")
    state.add_edge(dot, "result", row, None, Memlet("row"))
    state.add_memlet_path(row, leave, state.add_write("out"), memlet=Memlet("out[0]", wcr="max"))
    assert run(b, A=np.arange(12.0).reshape(3, 4), x=np.ones(4), out=np.zeros(1), N=3, M=4)["out"] == 38


def test_a_nodes_fields_are_constants_where_it_is_called():
    class Repeat(sdfgjit.LibraryNode):
        inputs, outputs = ("x",), ("y",)
        times: int

        def allocate(self, x):
            return np.empty((self.times, len(x)))

    @Repeat.expansion("broadcast")
    def broadcast(node, x, y):
        y[...] = x

    thrice = Repeat(3)
    function = sdfgjit.jit(lambda x: thrice(x), strict=True)
    assert function(np.arange(2.0)).tolist() == [[0, 1]] * 3
    assert list(function.to_sdfg(np.arange(2.0)).arguments) == ["x"]
