"""Gradient descent for logistic regression: two matrix-vector products over one matrix in each step."""

import numpy as np

PRESETS = {
    "S": {"samples": 500, "features": 32, "steps": 5},
    "M": {"samples": 40_000, "features": 200, "steps": 15},
    "L": {"samples": 400_000, "features": 200, "steps": 15},
}
JAX_TRACEABLE = True


def make_arguments(samples: int, features: int, steps: int) -> tuple:
    rng = np.random.default_rng(8)
    x = rng.standard_normal((samples, features))
    return x, (x[:, 0] + rng.standard_normal(samples) > 0).astype(np.float64), 0.5, steps


def kernel(x: np.ndarray, labels: np.ndarray, rate: float, steps: int) -> np.ndarray:
    weights = np.zeros(x.shape[1])
    for _ in range(steps):
        error = 1.0 / (1.0 + np.exp(-(x @ weights))) - labels
        weights -= rate / x.shape[0] * (error @ x)
    return weights
