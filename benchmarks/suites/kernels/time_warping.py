"""The dynamic-time-warping distance of two series: scalar loops with branches and a carried dependence."""

import numpy as np

PRESETS = {"S": {"n": 60}, "M": {"n": 350}, "L": {"n": 1400}}


def make_arguments(n: int) -> tuple:
    rng = np.random.default_rng(6)
    return rng.standard_normal(n).cumsum(), rng.standard_normal(n + n // 4).cumsum(), n // 2


def kernel(a: np.ndarray, b: np.ndarray, window: int) -> float:
    cost = np.full((a.shape[0] + 1, b.shape[0] + 1), 1e300)
    cost[0, 0] = 0.0
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            if abs(i - j) > window:
                continue
            cheapest = min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
            cost[i + 1, j + 1] = cheapest + abs(a[i] - b[j])
    return cost[-1, -1]
