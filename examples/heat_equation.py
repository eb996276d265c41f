"""Heat spreads from the hot edge of a plate. Shows what the compiler makes of each line."""

import numpy as np

import sdfgjit


@sdfgjit.jit
def diffuse(u, rate, steps):
    for _ in range(steps):
        neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] += rate * (neighbours - 4.0 * u[1:-1, 1:-1])


if __name__ == "__main__":
    plate = np.zeros((200, 200))
    plate[0] = 100.0
    expected = plate.copy()

    diffuse(plate, 0.2, 500)
    diffuse.py_func(expected, 0.2, 500)

    print(diffuse.explain(plate, 0.2, 500))
    print(f"mean temperature: {plate.mean():.3f}")
    print("same as NumPy:", np.array_equal(plate, expected))
