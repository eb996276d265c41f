"""Saves a small network as an ONNX file, loads it, and runs it at two batch sizes with one compilation.

pip install '.[onnx]'
python examples/onnx_model.py
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import sdfgjit

NETWORK = """<ir_version: 9, opset_import: ["": 17]>
classifier (float[batch, 1, 8, 8] image) => (float[batch, 10] probabilities) {
    pixels = Flatten(image)
    product = Gemm(pixels, first, bias)
    hidden = Relu(product)
    scores = MatMul(hidden, second)
    probabilities = Softmax(scores)
}"""


def in_numpy(image, first, bias, second):
    powers = np.exp(np.maximum(image.reshape(len(image), -1) @ first + bias, 0) @ second)
    return powers / powers.sum(axis=1, keepdims=True)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    shapes = {"first": (64, 32), "bias": (32,), "second": (32, 10)}
    weights = {name: rng.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()}
    network = onnx.parser.parse_model(NETWORK)
    network.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(network, path := Path(folder, "classifier.onnx"))
        model = sdfgjit.onnx.load(path)

    batches = [rng.random((size, 1, 8, 8), np.float32) for size in (1, 100)]
    agrees = all(np.allclose(model(image=image)[0], in_numpy(image, **weights)) for image in batches)

    print(model.explain(batches[0]))
    print("compilations:", len(model.signatures))
    print("same as NumPy:", agrees)
