"""Time imported ONNX models beside ONNX Runtime."""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import sdfgjit.onnx
from benchmarks.harness.errors import UsageError
from benchmarks.report.tables import print_header, print_row

BATCHES = (1, 8)
TOKENS = 128
_ROUNDS, _SECONDS_A_ROUND = 7, 0.4
# Each side's idle threads spin for a while, which must not be charged to the other.
_PAUSE = 0.2


def resnet(widths: tuple[int, ...] = (64, 128, 256, 512), side: int = 224, classes: int = 1000) -> onnx.ModelProto:
    """A residual network with random weights. By default it has the shape of ResNet-18."""
    rng, nodes, weights = np.random.default_rng(0), [], []

    def add(kind: str, *inputs: Any, **attributes: Any) -> str:
        """Appends a node, whose inputs are names or weights, and returns the name of its output."""
        names = [each if isinstance(each, str) else f"w{len(nodes)}_{k}" for k, each in enumerate(inputs)]
        for name, each in zip(names, inputs, strict=True):
            if each is not name:
                weights.append(numpy_helper.from_array(each.astype(np.float32), name))
        nodes.append(helper.make_node(kind, names, [f"{kind}{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def convolved(x: str, depth: int, width: int, size: int, stride: int) -> str:
        w = rng.normal(0, (depth * size * size) ** -0.5, (width, depth, size, size))
        y = add("Conv", x, w, strides=[stride] * 2, pads=[size // 2] * 4)
        (scale, variance), (bias, mean) = rng.uniform(0.5, 1.5, (2, width)), rng.normal(0, 0.1, (2, width))
        return add("BatchNormalization", y, scale, bias, mean, variance)

    depth = widths[0]
    x = add("Relu", convolved("image", 3, depth, 7, 2))
    x = add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for width in np.repeat(widths, 2).tolist():
        stride = 1 if width == depth else 2
        y = convolved(add("Relu", convolved(x, depth, width, 3, stride)), width, width, 3, 1)
        shortcut = x if stride == 1 else convolved(x, depth, width, 1, stride)
        x, depth = add("Relu", add("Add", y, shortcut)), width
    x = add("Flatten", add("GlobalAveragePool", x))
    x = add("Gemm", x, rng.normal(0, depth**-0.5, (classes, depth)), rng.normal(0, 0.1, classes), transB=1)
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, side, side])
    scores = helper.make_tensor_value_info(x, TensorProto.FLOAT, ["batch", classes])
    graph = helper.make_graph(nodes, "resnet", [image], [scores], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def images(batch: int) -> dict[str, Any]:
    return {"image": np.random.default_rng(batch).standard_normal((batch, 3, 224, 224), np.float32)}


def minilm() -> onnx.ModelProto:
    """The ONNX export of all-MiniLM-L6-v2, downloaded at first use."""
    from huggingface_hub import hf_hub_download

    return onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def sentences(batch: int) -> dict[str, Any]:
    rng = np.random.default_rng(batch)
    mask = (np.arange(TOKENS) < rng.integers(TOKENS // 2, TOKENS, (batch, 1))).astype(np.int64)
    return {
        "input_ids": rng.integers(1000, 30000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": 0 * mask,
    }


MODELS = {"resnet": (resnet, images), "minilm": (minilm, sentences)}


def median_times(*calls: Callable[[], Any]) -> list[float]:
    """The median seconds of each call. The calls take turns, so that a change in load falls on all."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for call, own in zip(calls, times, strict=True):
            time.sleep(_PAUSE)
            call()
            end = time.perf_counter() + _SECONDS_A_ROUND
            while (start := time.perf_counter()) < end:
                call()
                own.append(time.perf_counter() - start)
    return list(map(statistics.median, times))


def compare(name: str, threads: int) -> None:
    """Validates and times a model at each batch size, and prints the rows."""
    import onnxruntime

    make, inputs = MODELS[name]
    proto, options = make(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    start = time.perf_counter()
    model = sdfgjit.onnx.load(proto, strict=True, cache=False, threads=threads)
    model(**inputs(BATCHES[0]))
    first_call = time.perf_counter() - start
    for batch in BATCHES:
        given = inputs(batch)
        (ours,), (theirs,) = model(**given), session.run(None, given)
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
        own, peer = median_times(partial(model, **given), partial(session.run, None, given))
        cells = f"{own * 1e3:.1f} ms", f"{peer * 1e3:.1f} ms", f"{own / peer:.2f}", f"{np.abs(ours - theirs).max():.0e}"
        print_row(name, batch, *cells, len(model.signatures), f"{first_call:.1f} s")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="*", help=f"any of {', '.join(MODELS)} (default: all)")
    parser.add_argument("--threads", type=int, default=os.cpu_count(), metavar="N", help="for each side (default: all)")


def run(options: argparse.Namespace) -> None:
    if unknown := set(options.models) - MODELS.keys():
        raise UsageError(f"there is no model {min(unknown)}")
    os.environ["OPENBLAS_NUM_THREADS"] = str(options.threads)  # SciPy's copy is not loaded yet.
    print_header(
        "Model", "Batch", "sdfgjit", "ONNX Runtime", "Ratio", "Largest difference", "Compiles", "Load and first call"
    )
    for name in options.models or MODELS:
        compare(name, options.threads)
