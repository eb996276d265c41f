"""Operators as library nodes: called in jitted code, placed by the builder, validated and saved."""

import pickle
from unittest import mock

import numpy as np
import pytest
import scipy.signal
import scipy.special

import sdfgjit
from sdfgjit.onnx import operator

conv, relu, reshape = operator("Conv")(pads=(1, 1, 1, 1)), operator("Relu")(), operator("Reshape")()
normalize, clip = operator("LayerNormalization")(results=2), operator("Clip")()
total, concat = operator("ReduceSum")(axes=(1,), keepdims=0), operator("Concat")(axis=0)
rng = np.random.default_rng(0)


def test_calls_in_jitted_code_fit_any_size():
    @sdfgjit.jit(strict=True)
    def block(x, w, scale):
        y, centre = normalize(reshape(relu(conv(x, w)), (0, -1)), scale)
        return total(clip(concat(y, y, y), None, np.float64(0.5))), centre

    for side in (3, 4):
        x, w, scale = rng.random((1, 2, side, side)), rng.normal(size=(2, 2, 3, 3)), rng.random(2 * side * side)
        padded = np.pad(x[0], ((0, 0), (1, 1), (1, 1)))
        y = np.maximum([scipy.signal.correlate(padded, each, "valid") for each in w], 0).ravel()
        sums, centre = block(x, w, scale)
        expected = np.minimum((y - y.mean()) / np.sqrt(y.var() + 1e-5) * scale, 0.5).sum()
        np.testing.assert_allclose(sums, [expected] * 3, 1e-4)
        np.testing.assert_allclose(centre, [[y.mean()]], 1e-6)
    traced = str(block.to_sdfg(x, w, scale, optimize=False))
    assert "Conv_22(" in traced and "LayerNormalization_17(" in traced


def test_the_builder_connects_optional_and_variadic_inputs(tmp_path):
    upper, joined = operator("Clip")(connected=("input", "max")), operator("Concat")(axis=0, connected=2)
    assert (upper.inputs, joined.inputs, joined.outputs) == (
        ("input", "max"),
        ("inputs0", "inputs1"),
        ("concat_result",),
    )
    b, n = sdfgjit.SDFGBuilder("capped"), sdfgjit.symbol("N")
    for name, shape in {"x": [n], "top": [1], "y": [n], "z": [2 * n]}.items():
        b.add_array(name, shape, np.float32)
    state = b.add_state()
    x, top, y, z = map(state.add_access, ("x", "top", "y", "z"))
    first, second = state.add_node(upper), state.add_node(joined)
    state.add_edge(x, None, first, "input", sdfgjit.Memlet("x"))
    state.add_edge(top, None, first, "max", sdfgjit.Memlet("top"))
    state.add_edge(first, "output", y, None, sdfgjit.Memlet("y"))
    state.add_edge(x, None, second, "inputs0", sdfgjit.Memlet("x"))
    state.add_edge(y, None, second, "inputs1", sdfgjit.Memlet("y"))
    state.add_edge(second, "concat_result", z, None, sdfgjit.Memlet("z"))
    b.build().save(tmp_path / "capped.sdfg")
    x, z = np.float32([1, 5]), np.empty(4, np.float32)
    sdfgjit.SDFG.load(tmp_path / "capped.sdfg").compile()(x=x, top=np.float32([2]), y=np.empty_like(x), z=z)
    assert z.tolist() == [1, 5, 1, 2]
    assert pickle.loads(pickle.dumps(conv)) == conv


def test_an_operator_takes_further_expansions():
    kind = operator("Softmax")
    with mock.patch.dict(kind._expansions):

        @kind.expansion("uniform")
        def uniform(node, x, y):
            y[...] = 1 / x.shape[node.axis]

        node = kind(implementation="uniform")
        assert sdfgjit.jit(lambda x: node(x), strict=True)(np.arange(4.0)).tolist() == [0.25] * 4


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: operator("LSTM"), LookupError, "'LSTM' is not supported"),
        (lambda: operator("Add", 6), LookupError, "in opset 6"),
        (lambda: operator("Add", 99), LookupError, "opset 99"),
        (lambda: operator("Concat")(), ValueError, "needs the attribute axis"),
        (lambda: operator("Concat")(axis=0.5), TypeError, "INT"),
        (lambda: operator("Relu")(alpha=1), TypeError, "alpha"),
        (lambda: operator("Pad")(mode="mirror"), ValueError, "'mirror'"),
        (lambda: operator("Cast")(to=10), ValueError, "float16"),
        (lambda: operator("BatchNormalization", 9)(results=5), ValueError, "5 outputs"),
        (lambda: operator("Conv")(connected=("X", "B")), ValueError, "needs"),
        (lambda: operator("Sqrt")()(np.arange(3)), TypeError, "int64"),
        (lambda: operator("Add")()(np.ones(3), np.ones(3, np.float32)), TypeError, "float32, but .* float64"),
        (lambda: normalize(np.ones(3), None, np.ones(3)), TypeError, "needs the input Scale"),
        (lambda: conv(np.ones((1, 1, 3, 3))), TypeError, "needs the input W"),
        (lambda: relu(np.ones(3), np.ones(3)), TypeError, "only 1"),
        (lambda: total(np.ones((2, 2)), (0,)), TypeError, "already has axes"),
        (lambda: sdfgjit.jit(lambda x: conv(x, x[:, :1]), strict=True)(np.ones((2,) * 4)), ValueError, "do not fit"),
    ],
)
def test_what_is_not_handled_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize("name", ["LayerNormalization", "RMSNormalization", "GroupNormalization"])
def test_normalizations_keep_double_precision(name):
    node, x = operator(name)(**{"num_groups": 1} if "Group" in name else {}), 100 + rng.random((2, 8))
    operands = (np.ones(8),) if "RMS" in name else (np.ones(8), np.zeros(8))
    centred = x if "RMS" in name else x - x.mean(1, keepdims=True)
    expected = centred / np.sqrt((centred**2).mean(1, keepdims=True) + node.epsilon)
    np.testing.assert_allclose(sdfgjit.jit(lambda x: node(x, *operands), strict=True)(x), expected, 0, 1e-12)


def test_erf_and_gelu_are_accurate():
    erf, gelu = operator("Erf")(), operator("Gelu")()
    both = sdfgjit.jit(lambda x: (erf(x), gelu(x)), strict=True)
    for dtype, erf_error, gelu_error in (np.float32, 5e-7, 2e-5), (np.float64, 1e-15, 1e-13):
        x = np.r_[np.linspace(-12, 12, 100_001), 1e-20, np.nan, np.inf].astype(dtype)
        found, exact = both(x), x.astype(np.float64)
        np.testing.assert_allclose(found[0], scipy.special.erf(exact), erf_error)
        np.testing.assert_allclose(found[1], exact * scipy.special.ndtr(exact), gelu_error)
