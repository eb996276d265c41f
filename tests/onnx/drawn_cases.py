"""Resize, ConvTranspose and ScatterND with drawn attributes, beside ONNX Runtime.

`python -m tests.onnx.drawn_cases [COUNT] [FIRST_SEED]` runs that many of each compiled.
"""

import sys

import numpy as np
import onnx
from onnx import helper
from onnxruntime import InferenceSession

import sdfgjit.onnx


def model_of(nodes, inputs, constants, opset=19, outputs=("y",)):
    """Each dimension is named, but the channels."""
    declared = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(x.dtype),
            [n if k == 1 else f"{name}{k}" for k, n in enumerate(x.shape)],
        )
        for name, x in inputs.items()
    ]
    weights = [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "g", declared, list(map(helper.make_empty_tensor_value_info, outputs)), weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def _pick(rng, *options):
    return options[rng.integers(len(options))]


def resize(rng):
    # ONNX Runtime copies where an extent stays, whatever the scale or the region, so none stays by chance.
    extents, sizes = rng.integers(4, 12, 2), rng.integers(1, 20, 2)
    x, sizes = rng.standard_normal((2, 3, *extents), np.float32), sizes + (sizes == extents)
    mode, opset = _pick(rng, "nearest", "linear", "cubic"), _pick(rng, 10, 11, 19, 19, 19, 19, 19, 19)
    scales = np.float32([1, 1, *rng.choice([0.5, 0.6, 0.7, 1, 1.3, 1.5, 2, 2.7, 3], 2)])
    if opset == 10:
        node = helper.make_node("Resize", ["x", "scales"], ["y"], mode=_pick(rng, "nearest", "linear"))
        return model_of([node], {"x": x}, {"scales": scales}, opset), {"x": x}
    own = ["tf_half_pixel_for_nn"] if opset == 11 else ["half_pixel_symmetric", "tf_crop_and_resize"]
    transformation = _pick(rng, "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", *own)
    attributes = {
        "mode": "nearest" if transformation == "tf_half_pixel_for_nn" else mode,
        "coordinate_transformation_mode": transformation,
        "nearest_mode": _pick(rng, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "cubic_coeff_a": _pick(rng, -0.75, -0.5),
        "extrapolation_value": 7.0,
    }
    antialias = opset == 19 and mode != "nearest" and rng.random() < 0.3
    attributes["exclude_outside"] = int((attributes["mode"] == "cubic" or antialias) and rng.random() < 0.5)
    axes, crops = [0, 1, 2, 3], transformation == "tf_crop_and_resize"
    if opset == 19:
        attributes["antialias"] = int(antialias)
        if rng.random() < 0.5:
            axes = attributes["axes"] = _pick(rng, [2, 3], [3, 2], [3])
    region = np.float32([[0, 0, *rng.uniform(-0.2, 0.4, 2)], [1, 1, *rng.uniform(0.6, 1.2, 2)]])
    constants = {"roi": region[:, axes].ravel() if crops else np.float32([]), "scales": scales[axes]}
    # ONNX Runtime's rounding errors break the ties that this has with scales. Other ties are rare, but do fail a seed.
    is_delicate = transformation == "half_pixel_symmetric" and mode == "nearest"
    if crops or is_delicate or rng.random() < 0.5:
        constants |= {"scales": np.float32([]), "sizes": np.int64([2, 3, *sizes])[axes]}
        if "axes" in attributes and not crops:
            attributes["keep_aspect_ratio_policy"] = _pick(rng, "stretch", "not_larger", "not_smaller")
    node = helper.make_node("Resize", ["x", *constants], ["y"], **attributes)
    return model_of([node], {"x": x}, constants, opset), {"x": x}


def conv_transpose(rng):
    rank, group, depth, width = rng.integers(1, 4, 4).tolist()
    extents, kernel, strides = rng.integers(2, 6, rank), rng.integers(1, 5, rank), rng.integers(1, 4, rank)
    dilations, extras = rng.integers(1, 3, rank), rng.integers(strides)
    if rng.random() < 0.2:
        kernel, dilations, extras = strides, dilations * 0 + 1, extras * 0
    x = rng.standard_normal((2, group * depth, *extents), np.float32)
    constants = {"w": rng.standard_normal((group * depth, width * _pick(rng, 1, 1, 11), *kernel), np.float32)}
    if rng.random() < 0.5:
        constants["bias"] = rng.standard_normal(group * constants["w"].shape[1], np.float32)
    whole = (extents - 1) * strides + (kernel - 1) * dilations + 1 + extras
    same = {"auto_pad": _pick(rng, "SAME_UPPER", "SAME_LOWER")}
    attributes = _pick(
        rng,
        {"auto_pad": "VALID"},
        {"pads": rng.integers(np.tile((whole + 1) // 2, 2)).tolist()},
        {"output_shape": rng.integers(np.maximum(whole - 4, extents), whole + 1).tolist()} | _pick(rng, {}, same),
        same if (whole >= extents * strides).all() else {},
    )
    attributes |= {"strides": strides.tolist(), "dilations": dilations.tolist(), "output_padding": extras.tolist()}
    node = helper.make_node("ConvTranspose", ["x", *constants], ["y"], group=group, **attributes)
    return model_of([node], {"x": x}, constants), {"x": x}


def scatter(rng):
    shape, dtype = rng.integers(2, 5, rng.integers(1, 5)), _pick(rng, np.float32, np.float64, np.int32, np.int64)
    reduction, depth = _pick(rng, "none", "add", "mul", "max", "min"), rng.integers(1, len(shape) + 1)
    batch, front = _pick(rng, (), (2,), (1, 2)) if reduction == "none" else _pick(rng, (), (5,), (2, 3)), shape[:depth]
    places = rng.choice(front.prod(), batch, replace=reduction != "none")
    indices = np.stack(np.unravel_index(places, front), -1) - rng.integers(2, size=(*batch, depth)) * front
    x, updates = (np.array(rng.normal(0, 3, each), dtype) for each in (shape, (*batch, *shape[depth:])))
    inputs = {"x": x, "indices": indices, "updates": updates}
    return model_of([helper.make_node("ScatterND", list(inputs), ["y"], reduction=reduction)], inputs, {}), inputs


DRAWS = resize, conv_transpose, scatter


def agreeing(proto, *calls):
    model, peer = sdfgjit.onnx.load(proto, strict=True), InferenceSession(proto.SerializeToString())
    for inputs in calls:
        for ours, theirs in zip(model(**inputs), peer.run(None, inputs), strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5, strict=True)
    assert not model.signatures or not model.explain(**calls[0]).callbacks
    return model


def check(draw, seed):
    agreeing(*draw(np.random.default_rng(seed)))


def main(count=100, first=0):
    for seed in range(first, first + count):
        for draw in DRAWS:
            print(draw.__name__, seed, flush=True)
            check(draw, seed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
