"""Rejects outliers from a signal, round by round: boolean masks that select and that assign."""

import numpy as np

PRESETS = {"S": {"n": 20_000}, "M": {"n": 2_000_000}, "L": {"n": 30_000_000}}


def make_arguments(n: int) -> tuple:
    return np.random.default_rng(5).standard_t(3, n), 3.0, 6


def kernel(signal: np.ndarray, sigmas: float, rounds: int) -> tuple[float, float]:
    centre = signal.mean()
    spread = np.sqrt(((signal - centre) ** 2).mean())
    for _ in range(rounds):
        kept = signal[np.abs(signal - centre) < sigmas * spread]
        centre = kept.mean()
        spread = np.sqrt(((kept - centre) ** 2).mean())
    signal[np.abs(signal - centre) >= sigmas * spread] = centre
    return centre, spread
