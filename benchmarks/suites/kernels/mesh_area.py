"""The area of a plane triangle mesh: gathers through integer arrays that feed one sum."""

import numpy as np

PRESETS = {"S": {"n": 10_000}, "M": {"n": 2_000_000}, "L": {"n": 20_000_000}}
JAX_TRACEABLE = True


def make_arguments(n: int) -> tuple:
    rng = np.random.default_rng(11)
    # As in a well-numbered mesh, the corners of a triangle are near each other in memory.
    corners = (np.arange(2 * n) // 2 + rng.integers(0, 64, (3, 2 * n))) % n
    return rng.random(n), rng.random(n), corners


def kernel(x: np.ndarray, y: np.ndarray, corners: np.ndarray) -> float:
    a, b, c = corners[0], corners[1], corners[2]
    return 0.5 * np.abs((x[b] - x[a]) * (y[c] - y[a]) - (x[c] - x[a]) * (y[b] - y[a])).sum()
