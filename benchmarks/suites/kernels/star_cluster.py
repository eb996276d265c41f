"""Gravitational n-body steps: all pairs by broadcasting, with a three-dimensional temporary."""

import numpy as np

PRESETS = {"S": {"n": 48, "steps": 3}, "M": {"n": 600, "steps": 5}, "L": {"n": 3000, "steps": 5}}


def make_arguments(n: int, steps: int) -> tuple:
    rng = np.random.default_rng(7)
    return rng.standard_normal((n, 3)), 0.1 * rng.standard_normal((n, 3)), rng.uniform(0.5, 1.5, n) / n, 0.01, steps


def kernel(position: np.ndarray, velocity: np.ndarray, mass: np.ndarray, dt: float, steps: int) -> None:
    for _ in range(steps):
        offset = position[None, :, :] - position[:, None, :]
        squared = np.sum(offset * offset, axis=2) + 0.01
        pull = mass / (squared * np.sqrt(squared))
        velocity += dt * np.sum(offset * pull[:, :, None], axis=1)
        position += dt * velocity
