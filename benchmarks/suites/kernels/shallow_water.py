"""A dam break by the Lax-Friedrichs scheme: ghost cells by `np.concatenate`, and a time step that adapts."""

import numpy as np

PRESETS = {
    "S": {"n": 500, "duration": 2.0},
    "M": {"n": 40_000, "duration": 20.0},
    "L": {"n": 1_000_000, "duration": 20.0},
}
GRAVITY = 9.81


def make_arguments(n: int, duration: float) -> tuple:
    return 1.5 + 0.5 * np.tanh(np.linspace(20.0, -20.0, n)), np.zeros(n), duration


def advance(value: np.ndarray, flux: np.ndarray, dt: float) -> np.ndarray:
    return 0.5 * (value[2:] + value[:-2] - dt * (flux[2:] - flux[:-2]))


def kernel(depth: np.ndarray, discharge: np.ndarray, duration: float) -> float:
    elapsed = 0.0
    while elapsed < duration:
        dt = 0.45 / np.max(np.abs(discharge / depth) + np.sqrt(GRAVITY * depth))
        h = np.concatenate((depth[:1], depth, depth[-1:]))
        q = np.concatenate((-discharge[:1], discharge, -discharge[-1:]))
        depth[:] = advance(h, q, dt)
        discharge[:] = advance(q, q * q / h + 0.5 * GRAVITY * h * h, dt)
        elapsed += dt
    return elapsed
