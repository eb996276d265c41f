"""Layer normalisation and a GELU in single precision: row reductions between element-wise steps."""

import numpy as np

PRESETS = {"S": {"rows": 128, "width": 256}, "M": {"rows": 8192, "width": 768}, "L": {"rows": 65_536, "width": 1024}}
JAX_TRACEABLE = True


def make_arguments(rows: int, width: int) -> tuple:
    rng = np.random.default_rng(4)
    return tuple(rng.standard_normal(shape, dtype=np.float32) for shape in ((rows, width), width, width))


def kernel(x: np.ndarray, gain: np.ndarray, shift: np.ndarray) -> np.ndarray:
    rows, width = x.shape
    centred = x - np.sum(x, axis=1).reshape(rows, 1) / width
    variance = np.sum(centred * centred, axis=1).reshape(rows, 1) / width
    y = centred / np.sqrt(variance + 1e-5) * gain + shift
    return 0.5 * y * (1.0 + np.tanh(0.7978846 * (y + 0.044715 * y * y * y)))
