"""Loop nests that are written as direct code give NumPy's results at every length, and others are left to LLVM."""

import random
import runpy
from dataclasses import replace

import numpy as np
import pytest
from agreement import agree

from sdfgjit.cpu.codegen.direct import DirectTranslator, NeedsOptimizer, translator

LENGTHS = (0, 1, 2, 3, 7, 8, 9, 31, 32, 33, 47, 100)


@pytest.fixture
def outcomes(monkeypatch):
    """Whether each innermost loop that was tried has become direct code."""
    found, counted = [], DirectTranslator.counted

    def recording(self, node):
        try:
            counted(self, node)
        except NeedsOptimizer:
            found.append(False)
            raise
        found.append(True)

    monkeypatch.setattr(DirectTranslator, "counted", recording)
    return found


def pairs(dtype):
    """A maker of two vectors for each length. Their elements are small whole numbers, so that sums are exact."""

    def vector(random, length):
        parts = random.integers(-9, 10, (2, length))
        if np.dtype(dtype).kind == "c":
            return (parts[0] + 1j * parts[1]).astype(dtype)
        return parts[0] > 0 if dtype == "?" else parts[0].astype(dtype)

    return [lambda random, n=n: (vector(random, n), vector(random, n)) for n in LENGTHS[::-1]]


def arithmetic(a, b):
    return a * b + a, a > b


def backward(a, b):
    b[::-1] = a * a
    return a[::-1] + a


def neighbours(a, b):
    b[1:-1] = a[:-2] + a[1:-1] * a[2:] - b[1:-1]


def positions(a, b):
    for i in range(len(a)):
        b[i] = a[i] + (3 * i - len(a))


def branches(a, b):
    for i in range(len(a)):
        x = a[i]
        if x > 0:
            if b[i] > 2:
                x = b[i] * 2
            else:
                b[i] = x
        elif i > 4:
            b[i] -= 1
        a[i] = x + b[i]


def long_body(a, b):
    b[:] = ((a * 3 + b) * (a - b * 2) + (a - 5) * (b + 7)) * a - (a + b) * (a - 1) + b / 4


def integer_reductions(a, b):
    return (a * b).sum(), np.bitwise_xor.reduce(a), a.max(initial=1), b.min(initial=0), (a > b).any(), (a != 0).all()


def extremes(a, b):
    return (a - b).max(initial=-99), np.fmin.reduce(a, initial=99)


def fills_and_copies(a, b):
    a[1:] = b[:-1]
    return np.zeros_like(a), np.full_like(a, 3)


CASES = [
    *((arithmetic, dtype) for dtype in ("?", "i1", "u2", "i8", "f4", "f8", "c8", "c16")),
    *((backward, dtype) for dtype in ("?", "f4", "c16")),
    *((branches, dtype) for dtype in ("i4", "f8")),
    *((integer_reductions, dtype) for dtype in ("i1", "i8")),
    *((function, "f8") for function in (neighbours, positions, long_body, extremes, fills_and_copies)),
]


@pytest.mark.parametrize("function, dtype", CASES)
def test_a_map_gives_numpys_bits_at_every_length(function, dtype, outcomes):
    agree(function, *pairs(dtype))
    assert any(outcomes)


@pytest.mark.parametrize("bits, features", [(128, ""), (512, ",+avx512vl,+avx512bw")])
@pytest.mark.parametrize("function, dtype", [(long_body, "f4"), (arithmetic, "i1"), (extremes, "f4"), (backward, "f8")])
def test_the_plans_for_other_processors_hold_here_too(function, dtype, bits, features, outcomes, monkeypatch):
    planned = translator.planned

    def for_another(loop, unit):
        own = unit.machine
        unit.machine = replace(own, vector_bits=bits, features=own.features + features)
        try:
            return planned(loop, unit)
        finally:
            unit.machine = own

    monkeypatch.setattr(translator, "planned", for_another)
    agree(function, *pairs(dtype))
    assert any(outcomes)


def columns(m, v):
    for j in range(m.shape[1]):
        v[j] = np.sum(m[:, j] * m[:, 0])
    return np.sqrt(np.abs(m.T)) / 3 + m


def tile(x, w):
    out = np.empty((len(x), 16), x.dtype)
    for i in range(len(x)):
        total = np.zeros(16, x.dtype)
        for k in range(x.shape[1]):
            total += x[i, k] * w[k, :16]
        out[i] = total
    return out


@pytest.mark.parametrize("function, second", [(columns, (37,)), (tile, (37, 16))])
def test_columns_and_tiles(function, second, outcomes):
    agree(function, lambda random: [random.integers(9, size=shape) * 1.0 for shape in ((37, 37), second)])
    assert any(outcomes)


def strides(a, b):
    n = len(a) // 3
    return a[: 3 * n : 3] * a[1 : 3 * n : 3] + a[2 : 3 * n : 3], b[::2] + 1


def gathers(a, b):
    places = np.abs(b).astype(np.int64)
    return np.sqrt(np.abs(a[places] * b)) / 3, a[places], np.bincount(places, b, 10), a[a > 0]


def clamped(a, b):
    for i in range(len(a)):
        b[i] = (a[min(i + 1, len(a) - 1)] / 3 - a[max(i - 1, 0)] / 7) * max(i, 5)


@pytest.mark.parametrize("function", [strides, gathers, clamped])
def test_accesses_that_are_not_adjacent(function, outcomes):
    agree(function, *pairs("f8"))
    assert any(outcomes)


def random_statements(chance, depth):
    """The lines of a loop's body with branches, in which every trip has its own elements."""
    elements = ["a[i]", "b[i]", "c[i, 0]", "c[i, 1]", "d[n - 1 - i]"]

    def operand():
        return chance.choice([*elements, "x", "x", "i", "2.0"])

    for _ in range(chance.randint(1, 3)):
        value = f"{operand()} {chance.choice('+-')} {operand()} * 1.0"
        if depth and chance.random() < 0.5:
            yield f"if {chance.choice(elements)} > {operand()}:"
            yield from ("    " + line for line in random_statements(chance, depth - 1))
            if chance.random() < 0.6:
                yield "else:"
                yield from ("    " + line for line in random_statements(chance, depth - 1))
        else:
            yield f"{chance.choice([*elements, 'x'])} {chance.choice(['=', '=', '+='])} {value}"


@pytest.mark.parametrize("seed", range(4))
def test_random_branches(seed, outcomes, tmp_path):
    chance, lines = random.Random(seed), ["def f(a, b, c, d):", "    n = len(a)"]
    for _ in range(2):
        body = ["x = a[i]", *random_statements(chance, 2), *random_statements(chance, 2), "b[i] += x"]
        lines += ["    for i in range(n):", *("        " + line for line in body)]
    (tmp_path / "program.py").write_text("\n".join(lines))

    def arguments(generator):
        a, b, d, *c = generator.integers(-5, 6, (5, 203)) * 1.0
        return a.copy(), b.copy(), np.array(c).T, d.copy()

    agree(runpy.run_path(str(tmp_path / "program.py"))["f"], arguments)
    assert outcomes


def test_a_buffer_that_a_loop_swaps_is_found_anew(outcomes):
    def swapping(a, b):
        for _ in range(3):
            b[1:] = a[:-1] + 1
            a, b = b, a
        return a

    agree(swapping, *pairs("f8"))
    assert any(outcomes)


def test_a_recurrence_is_left_to_llvm(outcomes):
    def running(a, b):
        for i in range(1, len(a)):
            a[i] = a[i - 1] + b[i]

    agree(running, *pairs("f8"))
    assert False in outcomes


def test_a_body_with_very_many_branches(outcomes, tmp_path):
    tests = "".join(f"        if a[i] > {k / 5 - 5}:\n            s = s * 0.5 + b[i] * {k}\n" for k in range(45))
    path = tmp_path / "steps.py"
    path.write_text(f"def steps(a, b):\n    s = a.sum()\n    for i in range(len(a)):\n{tests}    return s\n")
    agree(runpy.run_path(str(path))["steps"], *pairs("f8"))
    assert outcomes and all(outcomes)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_middle_of_a_stencil_comes_from_its_ends(dtype, outcomes):
    def stencils(a, b):
        return a[:-8] + 2 * a[1:-7] + 3 * a[5:-3] + 5 * a[8:], b[:-9] - 2 * b[4:-5] + 3 * b[9:]

    agree(stencils, *pairs(dtype))
    assert outcomes and all(outcomes)


@pytest.mark.parametrize("trips", [9, 20, 32])
def test_a_short_sum_of_costly_terms_stays_a_loop(trips, outcomes):
    def series(a, b):
        for i in range(len(a)):
            b[i] = np.exp(a[i] / 9 * np.arange(trips) / 50).sum()

    agree(series, *pairs("f8"), rtol=1e-14)
    assert outcomes and all(outcomes)
