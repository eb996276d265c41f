"""Gray-Scott reaction and diffusion on a torus: coupled stencils written with `np.roll` and a helper."""

import numpy as np

PRESETS = {"S": {"n": 64, "steps": 10}, "M": {"n": 384, "steps": 40}, "L": {"n": 1536, "steps": 40}}


def make_arguments(n: int, steps: int) -> tuple:
    seed = 0.25 * np.random.default_rng(2).random((n, n))
    return 1.0 - seed, seed, 0.035, 0.06, steps


def laplacian(field: np.ndarray) -> np.ndarray:
    vertical = np.roll(field, 1, axis=0) + np.roll(field, -1, axis=0)
    horizontal = np.roll(field, 1, axis=1) + np.roll(field, -1, axis=1)
    return vertical + horizontal - 4.0 * field


def kernel(u: np.ndarray, v: np.ndarray, feed: float, decay: float, steps: int) -> None:
    for _ in range(steps):
        reaction = u * v * v
        u += 0.16 * laplacian(u) - reaction + feed * (1.0 - u)
        v += 0.08 * laplacian(v) + reaction - (feed + decay) * v
