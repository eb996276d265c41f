"""A damped 2-D wave, stepped by leapfrog: a stencil in a time loop that rotates its buffers."""

import numpy as np

PRESETS = {"S": {"n": 96, "steps": 20}, "M": {"n": 600, "steps": 60}, "L": {"n": 2400, "steps": 60}}


def make_arguments(n: int, steps: int) -> tuple:
    axis = np.linspace(-1.0, 1.0, n)
    pulse = np.exp(-40.0 * (axis[:, None] ** 2 + axis**2))
    return pulse, np.random.default_rng(1).uniform(0.1, 0.4, (n, n)), 0.998, steps


def kernel(pulse: np.ndarray, stiffness: np.ndarray, damping: float, steps: int) -> np.ndarray:
    before = pulse.copy()
    now = pulse.copy()
    for _ in range(steps):
        centre = now[1:-1, 1:-1]
        curvature = now[:-2, 1:-1] + now[2:, 1:-1] + now[1:-1, :-2] + now[1:-1, 2:] - 4.0 * centre
        before[1:-1, 1:-1] = centre + damping * (centre - before[1:-1, 1:-1]) + stiffness[1:-1, 1:-1] * curvature
        before, now = now, before
    return now
