"""Fourth-order diffusion on a torus: three stencil nodes, which fuse into one sweep."""

import numpy as np

import sdfgjit
from sdfgjit.stencils import Stencil

laplacian = Stencil(["u"], ["lap"], "lap = u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1] - 4 * u[0, 0]", boundary="periodic")
damp = Stencil(["u", "d", "rate"], ["new"], "new = u[0, 0] - rate[0] * d[0, 0]", axes={"rate": [0]})


@sdfgjit.jit
def diffuse(u, rate, steps):
    for _ in range(steps):
        u = damp(u, laplacian(laplacian(u)), rate)
    return u


def rolled_laplacian(u):
    return np.roll(u, -1, 0) + np.roll(u, 1, 0) + np.roll(u, -1, 1) + np.roll(u, 1, 1) - 4 * u


if __name__ == "__main__":
    expected = noise = np.random.default_rng(0).random((120, 200))
    rate = np.linspace(0.005, 0.02, 120)
    for _ in range(50):
        expected = expected - rate[:, None] * rolled_laplacian(rolled_laplacian(expected))

    result = diffuse(noise, rate, 50)
    print(f"standard deviation: {noise.std():.3f} before, {result.std():.3f} after")
    print("same as NumPy:", np.array_equal(result, expected))
