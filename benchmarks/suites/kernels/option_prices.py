"""Black-Scholes prices of European calls: element-wise arithmetic and elementary functions."""

import numpy as np

PRESETS = {"S": {"n": 20_000}, "M": {"n": 1_500_000}, "L": {"n": 20_000_000}}
JAX_TRACEABLE = True


def make_arguments(n: int) -> tuple:
    rng = np.random.default_rng(3)
    return rng.uniform(20, 120, n), rng.uniform(20, 120, n), rng.uniform(0.1, 5, n), 0.03, 0.25


def normal_cdf(x: np.ndarray) -> np.ndarray:
    t = 1.0 / (1.0 + 0.33267 * np.abs(x))
    tail = 0.3989423 * np.exp(-0.5 * x * x) * t * (0.4361836 + t * (-0.1201676 + t * 0.9372980))
    return np.where(x > 0.0, 1.0 - tail, tail)


def kernel(spot: np.ndarray, strike: np.ndarray, years: np.ndarray, rate: float, volatility: float) -> np.ndarray:
    spread = volatility * np.sqrt(years)
    upper = (np.log(spot / strike) + rate * years) / spread + 0.5 * spread
    return spot * normal_cdf(upper) - strike * np.exp(-rate * years) * normal_cdf(upper - spread)
