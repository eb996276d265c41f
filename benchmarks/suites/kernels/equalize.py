"""Histogram equalisation of an image: a scattered count, a running sum and a table look-up."""

import numpy as np

PRESETS = {"S": {"height": 60, "width": 80}, "M": {"height": 480, "width": 640}, "L": {"height": 2160, "width": 3840}}


def make_arguments(height: int, width: int) -> tuple:
    return (np.random.default_rng(9).binomial(255, 0.4, (height, width)), 256)


def kernel(image: np.ndarray, levels: int) -> np.ndarray:
    pixels = image.reshape((image.shape[0] * image.shape[1],))
    counts = np.zeros((levels,), dtype=np.int64)
    for i in range(pixels.shape[0]):
        counts[pixels[i]] += 1
    for level in range(1, levels):
        counts[level] += counts[level - 1]
    table = counts * (levels - 1) // pixels.shape[0]
    return table[pixels].reshape(image.shape)
