"""Imported models beside ONNX Runtime, and what the importer refuses."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest
from onnxruntime import InferenceSession

import sdfgjit
from benchmarks.suites.onnx import resnet
from sdfgjit.onnx.layers import repeated_layers
from sdfgjit.onnx.reading import read

rng = np.random.default_rng(0)


def parsed(text, opset=17, **shapes):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "other": 1]> {text}')
    for name, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(reals(*shape), name))
    return model


def reals(*shape):
    return rng.standard_normal(shape, np.float32)


def agreeing(proto, *calls, path=None):
    model, peer = sdfgjit.onnx.load(path or proto, strict=True), InferenceSession(proto.SerializeToString())
    for inputs in calls:
        for ours, theirs in zip(model(**inputs), peer.run(None, inputs), strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5, strict=True)
    return model


def test_a_resnet_with_external_weights_compiles_once(tmp_path):
    shape = {"widths": (4,), "side": 16, "classes": 5}
    onnx.save(
        resnet(**shape), path := tmp_path / "net.onnx", save_as_external_data=True, size_threshold=0, location="w"
    )
    model = agreeing(resnet(**shape), *({"image": reals(n, 3, 16, 16)} for n in (1, 3)), path=path)
    (signature,) = model.signatures
    assert "float32[batch, 3, 16, 16]" in signature
    traced = str(model.to_sdfg(reals(1, 3, 16, 16), optimize=False))
    assert traced.count("Conv_11(") == 5 and "BatchNormalization" not in traced
    assert sdfgjit.onnx.load(next(x for x in list(os.scandir(tmp_path)) if x.name == path.name)).inputs == ("image",)
    (tmp_path / "w").unlink()
    with pytest.raises(sdfgjit.onnx.ModelError, match="external weights"):
        sdfgjit.onnx.load(path)


def test_an_encoder_with_arithmetic_on_shapes_compiles_once():
    text = """encoder (int64[batch, tokens] ids) => (float[batch, tokens, 8] y, int64[4] heads)
        <int64 one = {1}, int64[1] zero = {0}, int64[1] first = {1}, int64[1] any = {-1}, int64[1] two = {2}> {
        words = Gather(table, ids)
        size = Shape(words)
        count = Gather(size, one)
        end = Unsqueeze(count, zero)
        places = Slice(table, zero, end)
        wanted = Concat <axis = 0> (first, any, first)
        rank = Shape(wanted)
        ones = ConstantOfShape <value = int64[1] {1}> (rank)
        free = Equal(size, any)
        full = Where(free, ones, size)
        spread = Expand(places, full)
        x = Add(words, spread)
        front = Slice(size, zero, two)
        width = Gather(size, two)
        half = Div(width, two)
        heads = Concat <axis = 0> (front, two, half)
        turned = Transpose(w)
        q = MatMul(x, turned)
        split = Reshape(q, heads)
        left = Transpose <perm = [0, 2, 1, 3]> (split)
        right = Transpose <perm = [0, 2, 3, 1]> (split)
        scores = MatMul(left, right)
        weights = Softmax(scores)
        mixed = MatMul(weights, left)
        back = Transpose <perm = [0, 2, 1, 3]> (mixed)
        joined = Reshape(back, size)
        y = LayerNormalization(joined, scale)
    }"""
    calls = ({"ids": rng.integers(20, size=shape)} for shape in ((1, 5), (3, 7)))
    model = agreeing(parsed(text, table=(20, 8), w=(8, 8), scale=(8,)), *calls)
    assert len(model.signatures) == 1
    with pytest.raises(IndexError):
        model([[1, 20]])


def test_windows_over_images_of_any_size():
    text = """g (float[n, 4, h, w] x) => (float[n, 4, ?, ?] y) {
        a = Conv <group = 4, auto_pad = "SAME_LOWER", strides = [2, 1]> (x, depthwise)
        b = Conv <group = 2, auto_pad = "SAME_UPPER", strides = [1, 2]> (a, grouped, bias)
        y = AveragePool <kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1, count_include_pad = 1> (b)
    }"""
    proto = parsed(text, 19, depthwise=(4, 1, 3, 3), grouped=(4, 2, 2, 2), bias=(4,))
    agreeing(proto, {"x": reals(1, 4, 9, 7)}, {"x": reals(2, 4, 12, 8)})


@pytest.mark.parametrize("is_disabled", "01")
def test_packed_weights_give_the_same_results(is_disabled, monkeypatch):
    monkeypatch.setenv("SDFGJIT_DISABLE", is_disabled)
    text = """g (float[n, 3, h, 9] x) => (float[n, 35, ?, 5] y, float[?, 33] z) {
        y = Conv <strides = [3, 2], pads = [2, 0, 1, 1]> (x, filters, bias)
        rows = Flatten <axis = 3> (y)
        z = Gemm <transB = 1> (rows, w, shift)
    }"""
    proto = parsed(text, filters=(35, 3, 3, 2), bias=(35,), w=(33, 5), shift=(33,))
    model = agreeing(proto, *({"x": reals(n, 3, h, 9)} for n, h in ((1, 4), (9, 14), (0, 4))))
    traced = str(model.to_sdfg(reals(1, 3, 4, 9), optimize=False))
    assert "PackedConv(" in traced and "PackedMatMul(" in traced


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_a_packed_convolution_pads_by_the_size_of_its_image(auto_pad):
    text = f"""g (float[n, 3, h, w] x) => (float[n, 32, ?, ?] y) {{
        y = Conv <strides = [2, 1], auto_pad = "{auto_pad}"> (x, filters)
    }}"""
    model = agreeing(parsed(text, filters=(32, 3, 3, 2)), {"x": reals(1, 3, 8, 5)}, {"x": reals(2, 3, 7, 6)})
    assert "PackedConv(" in str(model.to_sdfg(reals(1, 3, 8, 5), optimize=False))


def test_a_convolution_with_a_stride_of_zero_is_refused_when_it_runs():
    text = "g (float[1, 3, 5, 5] x) => (float[1, 32, ?, ?] y) { y = Conv <strides = [0, 1]> (x, filters) }"
    model = sdfgjit.onnx.load(parsed(text, filters=(32, 3, 3, 2)))
    with pytest.raises(ValueError, match="must be positive"):
        model(reals(1, 3, 5, 5))


def test_packed_products_of_any_rank_and_layout_share_one_function():
    text = """g (float[n, 2, 3, 6, 6] x, float[6] v) => (float[?, ?, ?, ?, 33] y, float[33] u, float[n, 33, 4, 5] z)
        <int64[1] axis = {1}> {
        turned = Transpose <perm = [0, 2, 1, 4, 3]> (x)
        y = MatMul(turned, w)
        u = MatMul(v, w)
        image = ReduceSum <keepdims = 0> (x, axis)
        z = Conv(image, filters)
    }"""
    calls = [{"x": reals(n, 2, 3, 6, 6), "v": reals(6)} for n in (2, 31)]
    model = agreeing(parsed(text, w=(6, 33), filters=(33, 3, 3, 2)), *calls)
    sdfg = model.to_sdfg(**calls[0])
    assert len(sdfg.functions) == 1 and str(sdfg).count("= call ") >= 3


def stacked(layer, count, inputs="float[n, 40] x0", outputs=(), **shapes):
    """A model of equal layers. In `layer`, # stands for its number and @ for the next."""
    lines = "".join(layer.replace("#", str(k)).replace("@", str(k + 1)) for k in range(count))
    results = ", ".join(f"float[] {name}" for name in (f"x{count}", *outputs))
    weights = {f"{name}{k}": shape for name, shape in shapes.items() for k in range(count)}
    return parsed(f"g ({inputs}) => ({results}) {{ {lines} }}", **weights)


RESIDUAL = "p# = MatMul(x#, w#) q# = Add(p#, b#) r# = Tanh(q#) x@ = Add(r#, x#) "


def loops_of(proto):
    return [(each.trips, len(each.carried)) for each in repeated_layers(read(proto))]


def test_equal_layers_run_as_a_loop():
    proto = stacked(RESIDUAL, 5, w=(40, 40), b=(40,))
    model = agreeing(proto, {"x0": reals(3, 40) / 40}, {"x0": reals(1, 40) / 40})
    assert loops_of(proto) == [(5, 1)] and len(model.signatures) == 1 and "[5, " in model.signatures[0]
    assert str(model.to_sdfg(reals(3, 40), optimize=False)).count("PackedMatMul(") == 5


def test_layers_that_swap_their_results_keep_both():
    layer = "p# = MatMul(x#, w#) q# = Tanh(p#) x@ = Add(q#, y#) y@ = Identity(x#) "
    proto = stacked(layer, 4, "float[n, 3] x0, float[n, 3] y0", ["y4"], w=(3, 3))
    assert loops_of(proto) == [(4, 2)]
    agreeing(proto, {"x0": reals(2, 3), "y0": reals(2, 3)})


def test_layers_that_change_the_shape_are_compiled_one_by_one():
    layer = "p# = MatMul(x#, w#) q# = Tanh(p#) r# = Neg(q#) x@ = Concat <axis = 0> (q#, r#) "
    proto = stacked(layer, 4, "float[2, 3] x0", w=(3, 3))
    assert loops_of(proto) == [(4, 1)]
    agreeing(proto, {"x0": reals(2, 3)}, {"x0": reals(2, 3)})


def test_layers_that_are_wired_differently_or_seen_from_outside_are_no_loop():
    assert not loops_of(stacked(RESIDUAL, 4, outputs=["r2"], w=(40, 40), b=(40,)))
    proto = stacked(RESIDUAL, 4, w=(40, 40), b=(40,))
    proto.graph.node[11].input[1] = "x0"
    assert not loops_of(proto)


def test_old_opsets_keep_their_meaning(monkeypatch):
    monkeypatch.setenv("SDFGJIT_DISABLE", "1")
    text = """g (float[2, 3, 4] x) => (float[2, 3] y, float[2, 1, 3] z) {
        a = Softmax(x)
        b = Clip <max = 0.1> (a)
        c = Pad <pads = [0, 0, 1, 0, 0, -1], value = 2.0> (b)
        d, e = Split <axis = 2, split = [3, 1]> (c)
        y = Squeeze <axes = [2]> (e)
        f = Slice <starts = [1], ends = [9], axes = [1]> (d)
        z = ReduceSum <axes = [1]> (f)
    }"""
    agreeing(parsed(text, 9), {"x": reals(2, 3, 4)})


def test_normalization_is_not_folded_into_a_result_that_is_needed(monkeypatch):
    monkeypatch.setenv("SDFGJIT_DISABLE", "1")
    text = """g (float[1, 2, 4] x) => (float[1, 3, 3] a, float[1, 3, 3] y, float[1, 3, 3] z) {
        variance = Abs(v)
        a = Conv(x, w, v)
        y = BatchNormalization(a, s, v, s, variance)
        b = Conv(x, w, v)
        z = BatchNormalization(b, s, v, s, variance)
    }"""
    agreeing(parsed(text, w=(3, 2, 2), s=(3,), v=(3,)), {"x": reals(1, 2, 4)})


@pytest.mark.parametrize("dimension", ["np", "v0", "lambda", "n): raise SystemExit #", "größe"])
def test_names_stay_text(dimension):
    names = "x\nraise SystemExit", "self", "y'\"\r\nraise SystemExit #\\"
    values = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [dimension]) for name in names]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Sub", names[:2], names[2:])], "'", values[:2], values[2:])
    proto = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=9)
    assert agreeing(proto, {names[0]: reals(3), "self": reals(3)}).outputs == names[2:]


def test_inputs_are_checked_and_outputs_are_the_callers():
    model = sdfgjit.onnx.load(parsed("g (float[n] a, float[n] b) => (float[n] a, float[2] w) {}", w=(2,)), strict=True)
    a = reals(3)
    same, weights = model(a, b=[1, 2, 3])
    expected, weights[:] = weights.copy(), 0
    assert np.array_equal(same, a) and not np.shares_memory(same, a) and np.array_equal(model(a, a)[1], expected)
    with pytest.raises(TypeError, match="takes the inputs"):
        model(a, a=a)
    with pytest.raises(TypeError, match="'b' must be of float32, not float64"):
        model(a, np.ones(3))
    with pytest.raises(ValueError, match="with n = 3, not"):
        model(a, a[:1])


def test_graphs_need_no_order_and_no_declared_shapes():
    proto = parsed("g (float[n] x) => (float[n] y) { y = Add(a, b) b = Neg(a) a = Softmax(x) }")
    proto.graph.input[0].type.tensor_type.ClearField("shape")
    proto.graph.output[0].ClearField("type")
    proto.graph.node[1].op_type, proto.graph.node[1].domain = "Exp", "ai.onnx"
    agreeing(proto, {"x": reals(3)}, {"x": reals(2, 3)})


@pytest.mark.parametrize("name", ["?", "*", "-1", "None"])
def test_placeholders_do_not_make_dimensions_equal(name):
    agreeing(parsed(f'g (float["{name}", "{name}"] x) => (float[?, ?] y) {{ y = Relu(x) }}'), {"x": reals(2, 3)})


def test_lists_take_the_declared_dtype():
    model = sdfgjit.onnx.load(parsed("g (uint8[n] a, int32[k] b) => (uint8[n] a, int32[k] b) {}"))
    assert [(x.dtype, x.tolist()) for x in model([1, 255], [])] == [(np.uint8, [1, 255]), (np.int32, [])]
    with pytest.raises(OverflowError):
        model([-1], [])
    with pytest.raises(TypeError, match="not float64"):
        model([1], [0.5])


@pytest.mark.parametrize("filters", [2, 32])
def test_an_image_smaller_than_the_window_is_refused(filters):
    model = sdfgjit.onnx.load(
        parsed("g (float[1, 1, h, 3] x) => (float[?] y) { y = Conv(x, w) }", w=(filters, 1, 3, 3))
    )
    with pytest.raises(ValueError, match="larger than"):
        model(reals(1, 1, 2, 3))


def test_reports_name_the_operators():
    model = sdfgjit.onnx.load(parsed("g (float[n] x) => (float energy) { energy = MatMul(x, x) }"))
    assert "'energy'" in str(model.explain(reals(9))) and "'energy'" in str(model.profile(x=reals(9999)))


def test_one_error_lists_all_that_is_missing():
    text = """g (float16[2, 2] x) => (float[2, 2] y) {
        a = Det(x)
        b = other.Relu(a)
        c = Pad <mode = "mirror"> (b, b)
        y = Cast <to = 8> (c)
    }"""
    with pytest.raises(sdfgjit.onnx.ModelError) as raised:
        sdfgjit.onnx.load(parsed(text, 99))
    for part in "opset 99", "float16", "'Det'", "domain 'other'", "'mirror'", "dtype string":
        assert part in str(raised.value)


@pytest.mark.parametrize(
    "damage", [lambda x: x[: len(x) // 2], lambda x: b"", lambda x: x.replace(b"image", b"other", 1)]
)
def test_a_damaged_file_is_called_so(damage, tmp_path):
    (path := tmp_path / "net.onnx").write_bytes(damage(resnet((4,), 16, 5).SerializeToString()))
    with pytest.raises(sdfgjit.onnx.ModelError, match="damaged"):
        sdfgjit.onnx.load(path)


def test_one_error_lists_all_the_damage():
    text = """g (float[2] x) => (float[2] y, float[2] lost) {
        a = Relu <alpha = 1.0> (x)
        a = Add(x)
        b = Neg(y)
        y = Neg(b)
    }"""
    proto = parsed(text, short=(2,))
    proto.graph.initializer[0].dims[0] = 3
    with pytest.raises(sdfgjit.onnx.ModelError) as raised:
        sdfgjit.onnx.load(proto)
    lines = str(raised.value).splitlines()[1:]
    parts = "'short'", "'lost' has 0", "'a' has 2", "cycle", "alpha", "Add"
    assert all(part in line and "damaged" in line for part, line in zip(parts, lines, strict=True))


@pytest.mark.parametrize("name", ["Upsample", "Unheard"])
def test_an_unknown_or_deprecated_operator_is_no_damage(name):
    with pytest.raises(sdfgjit.onnx.ModelError, match=f"model:\n- the operator '{name}' is not supported$"):
        sdfgjit.onnx.load(parsed(f"g (float[2] x) => (float[2] y) {{ y = {name}(x, x) }}"))


def test_a_constant_that_cannot_be_computed_is_damage():
    with pytest.raises(sdfgjit.onnx.ModelError, match="damaged: Range"):
        sdfgjit.onnx.load(parsed("g () => (float[?] y) <float zero = {0}> { y = Range(zero, zero, zero) }"))


def test_the_bytes_of_a_model_are_not_taken_for_a_path():
    with pytest.raises(TypeError, match="ModelProto, not bytes"):
        sdfgjit.onnx.load(parsed("g (float x) => (float x) {}").SerializeToString())


def test_without_the_extra_the_error_names_it():
    code = "import sys; sys.modules['onnx'] = None; import sdfgjit; sdfgjit.onnx"
    assert "sdfgjit[onnx]" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
