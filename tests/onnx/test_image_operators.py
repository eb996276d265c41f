"""Resize, ConvTranspose and ScatterND: beside ONNX Runtime, and in the corners where that is no guide."""

import numpy as np
import pytest
from onnx.helper import make_node

import sdfgjit
from sdfgjit.onnx import operator
from tests.onnx.drawn_cases import DRAWS, agreeing, check, model_of

rng = np.random.default_rng(0)
resize, linear = operator("Resize")(), operator("Resize")(mode="linear")
scatter, average = operator("ScatterND")(), operator("ScatterND")(reduction="mean")
spread, line, image = operator("ConvTranspose"), np.arange(4.0), np.ones((1, 1, 2, 2))


def reals(*shape):
    return rng.standard_normal(shape, np.float32)


def u_net():
    """It goes up once in each of the ways that exporters write."""
    nodes = [
        make_node("Conv", ["x", "first"], ["top"], pads=[1] * 4),
        make_node("MaxPool", ["top"], ["low"], kernel_shape=[2, 2], strides=[2, 2]),
        make_node("ConvTranspose", ["low", "tiles", "bias"], ["tiled"], strides=[2, 2]),
        make_node("Resize", ["low", "", "twice"], ["doubled"]),
        make_node("ConvTranspose", ["low", "overlapping"], ["spread"], strides=[2, 2], pads=[1] * 4),
        make_node("Concat", ["tiled", "doubled", "spread"], ["joined"], axis=1),
        make_node("Shape", ["joined"], ["front"], end=2),
        make_node("Shape", ["x"], ["back"], start=2),
        make_node("Concat", ["front", "back"], ["sizes"], axis=0),
        make_node("Resize", ["joined", "", "", "sizes"], ["fitted"], mode="linear"),
        make_node("Concat", ["fitted", "top"], ["both"], axis=1),
        make_node("Conv", ["both", "last"], ["y"]),
    ]
    shapes = {"first": (4, 3, 3, 3), "tiles": (4, 9, 2, 2), "bias": (9,), "overlapping": (4, 1, 4, 4)}
    weights = {name: reals(*shape) / 4 for name, shape in (shapes | {"last": (2, 18, 1, 1)}).items()}
    return model_of(nodes, {"x": reals(1, 3, 1, 1)}, weights | {"twice": np.float32([1, 1, 2, 2])})


def test_a_u_net_compiles_once():
    model = agreeing(u_net(), *({"x": reals(n, 3, h, w)} for n, h, w in ((2, 9, 13), (3, 17, 11))))
    assert len(model.signatures) == 1


@pytest.mark.parametrize("draw", DRAWS)
def test_drawn_attributes_agree_with_onnx_runtime(draw, monkeypatch):
    monkeypatch.setenv("SDFGJIT_DISABLE", "1")
    for seed in range(100):
        check(draw, seed)


def test_ties_between_sizes_are_exact():
    node = operator("Resize")(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    for extent, size in (14, 46), (26, 22), (6, 74):
        assert node(np.arange(extent), None, None, (size,)).tolist() == [k * extent // size for k in range(size)]


def test_resizing_does_not_mix_along_other_axes():
    assert linear(np.array([[1.0], [np.inf]]), None, (1, 2))[0].tolist() == [1, 1]


def test_a_region_is_cut_out_of_an_axis_that_keeps_its_extent():
    node = operator("Resize")(mode="linear", coordinate_transformation_mode="tf_crop_and_resize")
    assert node(line, (0, 0.5), None, (4,)).tolist() == [0, 0.5, 1, 1.5]


def test_same_padding_fills_up_after_a_short_kernel():
    y = spread(auto_pad="SAME_LOWER", strides=(2,))(np.ones((1, 1, 2)), np.ones((1, 1, 1)))
    assert y.ravel().tolist() == [1, 0, 1, 0]


def test_a_mean_does_not_overflow():
    for big in np.iinfo(np.int64).max, np.finfo(np.float64).max:
        with np.errstate(over="ignore"):
            assert average(np.array([big]), [[0]], np.array([big])).tolist() == [big]


def test_scattering_checks_its_indices_and_keeps_its_input():
    compiled, x = sdfgjit.jit(lambda *operands: scatter(*operands), strict=True), np.zeros(3)
    assert compiled(x, np.array([[-1]]), np.ones(1)).tolist() == [0, 0, 1] and not x.any()
    with pytest.raises(IndexError):
        compiled(x, np.array([[3]]), np.ones(1))
    assert average(x, np.zeros((2, 0), np.int64), np.full((2, 3), 3.0)).tolist() == [2] * 3


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: resize(line), ValueError, "either scales or sizes"),
        (lambda: resize(line, None, (2,), (8,)), ValueError, "either scales or sizes"),
        (lambda: resize(image, None, (2, 2)), ValueError, "for each axis"),
        (lambda: resize(line, None, (np.nan,)), ValueError, "positive"),
        (lambda: resize(line, None, None, (-1,)), ValueError, "positive"),
        (lambda: linear(np.arange(4), None, (2,)), TypeError, "needs floats"),
        (lambda: operator("Resize")(axes=(0, -1))(line, None, (2, 2)), ValueError, "repeated"),
        (lambda: spread()(image, np.ones((2, 1, 2, 2))), ValueError, "do not fit"),
        (lambda: spread(pads=(2,) * 4)(image, image), ValueError, "empty"),
        (lambda: scatter(image, [[0]], np.ones(1)), ValueError, "updates do not fit"),
    ],
)
def test_operands_that_do_not_fit_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
