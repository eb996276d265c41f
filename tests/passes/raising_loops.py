"""Seeded random loops that store to their arguments and may raise, with data that makes a few of their trips do so."""

import importlib.util
from random import Random

import numpy as np

COLUMNS = 5
PARAMETERS = "out, counts, grid, x, y, index, starts"
# Each gives a float. The results of elementary functions only decide whether to raise, so the bits can be compared.
VALUES = [
    "x[i]",
    "y[index[i]]",
    "y[index[index[i]]]",
    "out[i]",
    "math.sqrt(x[i])",
    "math.sqrt(out[i] + y[i])",
    "1.0 / float(y[i])",
    "float(math.exp(x[i]) > -1.0)",
    "float(math.log(y[i]) > -99.0)",
    "float(math.exp(math.cos(y[i]) + x[i]) > -1.0)",
    "float(math.acos(x[i] / 9) > -1.0)",
    "float(7 // int(index[i] - 1))",
]
STATEMENTS = [
    "out[i] = {a}",
    "out[i] += {a} * {b}",
    "own[i] = {a}",
    "counts[index[i]] += 1",
    "counts[i] = int({a} > 1.0)",
    "if x[i] > 2.0:\n    out[i] = {a}",
    "if y[i] < 0.0:\n    raise KeyError('y')",
    "if x[i] < 500.0:\n    grid[i, 0] = {a}\nelse:\n    out[i] = -1.0\n    raise LookupError('x')",
    "if x[i] < 1.5:\n    continue",
    "assert {a} < 500.0",
    "grid[i] *= {a}",
    "grid[index[i]] += {a}",
    "for j in range(grid.shape[1]):\n    grid[i, j] = math.sqrt(grid[i, j]) + {a}",
    "total = 0.0\nfor j in range(starts[i], starts[i + 1]):\n    total += y[index[j]]\nout[i] = total",
    "left = {a}\nwhile 1.0 < left < 99.0:\n    left = math.sqrt(left) - 0.5\ngrid[i, 1] = left",
]
# By array, values that make some of the above raise.
FAULTS = {
    "x": [-1.0, 1000.0],
    "y": [0.0, -3.0, np.inf],
    "index": [1, 10**7, -(10**7)],
    "grid": [-9.0],
    "starts": [10**7],
}


def random_function(seed, folder):
    random = Random(seed)
    statements = [
        template.format(a=random.choice(VALUES), b=random.choice(VALUES))
        for template in random.choices(STATEMENTS, k=random.randint(1, 3))
    ]
    body = "for i in range(len(x)):\n" + _indented("\n".join(statements))
    if random.random() < 0.3:
        between = random.choice(["out *= 0.5", "x -= 0.25", "counts += 1"])
        body = "for _ in range(3):\n" + _indented(f"{body}\n{between}")
    body = f"own = np.zeros(len(x))\ngrid += 1.0\n{body}\nout += own"
    path = folder / f"raising{seed}.py"
    path.write_text(f"import math\nimport numpy as np\n\ndef program({PARAMETERS}):\n{_indented(body)}\n")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.program


def arguments(size, seed, faults):
    """A maker of arguments with this many faults, in random arrays and places."""

    def make(_):
        rng, random = np.random.default_rng(seed), Random(seed)
        arrays = {
            "out": rng.uniform(1, 3, size),
            "counts": np.zeros(size, np.int64),
            "grid": rng.uniform(1, 3, (size, COLUMNS)),
            "x": rng.uniform(1, 3, size),
            "y": rng.uniform(1, 3, size),
            "index": rng.integers(2, size, size),
            "starts": np.sort(rng.integers(0, size, size + 1)),
        }
        for name in random.choices(list(FAULTS), k=faults):
            value = random.choice(FAULTS[name])
            arrays[name].flat[random.randrange(arrays[name].size)] = value
        return tuple(arrays.values())

    return make


def _indented(text):
    return "\n".join("    " + line for line in text.split("\n"))
