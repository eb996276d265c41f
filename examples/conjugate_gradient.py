"""Solves a linear system with a loop that ends when the data say so. Shows the optimized SDFG."""

import numpy as np

import sdfgjit


@sdfgjit.jit(strict=True)
def solve(matrix, b, tolerance=1e-10):
    x = np.zeros_like(b)
    residual, direction = b.copy(), b.copy()
    error = residual @ residual
    while error > tolerance**2:
        image = matrix @ direction
        step = error / (direction @ image)
        x += step * direction
        residual -= step * image
        previous, error = error, residual @ residual
        direction[:] = residual + error / previous * direction
    return x


if __name__ == "__main__":
    random = np.random.default_rng(0)
    factor, b = random.normal(size=(300, 300)), random.normal(size=300)
    matrix = factor @ factor.T + 300 * np.eye(300)

    print(solve.to_sdfg(matrix, b))
    print("same as NumPy:", np.allclose(solve(matrix, b), solve.py_func(matrix, b)))
