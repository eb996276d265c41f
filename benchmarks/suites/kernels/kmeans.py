"""Lloyd's k-means: distances by broadcasting, an `argmin`, and a masked mean for each cluster."""

import numpy as np

PRESETS = {
    "S": {"n": 1000, "clusters": 4, "steps": 2},
    "M": {"n": 40_000, "clusters": 12, "steps": 4},
    "L": {"n": 600_000, "clusters": 12, "steps": 4},
}


def make_arguments(n: int, clusters: int, steps: int) -> tuple:
    points = np.random.default_rng(10).standard_normal((n, 8))
    return points, points[:clusters].copy(), steps


def kernel(points: np.ndarray, centres: np.ndarray, steps: int) -> None:
    for _ in range(steps):
        distances = np.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=2)
        nearest = np.argmin(distances, axis=1)
        for cluster in range(centres.shape[0]):
            members = points[nearest == cluster]
            if members.shape[0] > 0:
                centres[cluster] = np.sum(members, axis=0) / members.shape[0]
