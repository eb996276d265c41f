"""Random expressions on integers of one and more words, against Python's own."""

import random
import runpy
import sys

import numpy as np
import pytest

import sdfgjit
from sdfgjit.frontend.wide import division
from sdfgjit.frontend.wide.words import Words, word

EDGES = sorted({2**bits + step for bits in (0, 31, 32, 53, 62, 63, 64) for step in (-2, -1, 0, 1)} - {-1})
LEAVES = ["s", "t", "u", "w", "(s & 255)", "(u | w << 64)"]
# Each keeps its result near 128 bits, and none has a check that could fail.
FORMS = [
    "(({x} * {y}) & {mask})", "(({x} * {y} + {z}) % {modulus})", "(({x} * {y}) >> {long})", "({x} >> {count})",
    "((u + {x} + {y}) // 4)", "((w - {x} - {y}) >> 2)", "({x} ^ {y})", "({x} | {y})", "({x} & {y})", "(~{x})",
    "(({x} ^ u) // {modulus})", "(-({x} ^ w) >> 1)", "abs({x} >> 1)", "(({x} << {count}) % 2**{width})",
    "({x} if {y} {relation} {z} else {constant})", "min({x}, {y})", "({x} ** 2 % {modulus})", "pow({x}, w, (u | 1))",
]  # fmt: skip


def number(rng):
    return rng.choice(EDGES) if rng.random() < 0.4 else rng.getrandbits(rng.choice([8, 33, 62, 64, 64]))


def expression(rng, depth):
    if not depth:
        return rng.choice(LEAVES)
    x, y, z = (expression(rng, rng.randrange(depth)) for _ in range(3))
    return rng.choice(FORMS).format(
        x=x,
        y=y if rng.random() < 0.7 else number(rng),
        z=z,
        constant=number(rng) * rng.choice([1, -1]),
        mask=2 ** rng.choice([32, 63, 64, 100]) - 1,
        modulus=rng.choice(["(t | 1)", "(w | 1)", number(rng) % 2**64 or 2**64, -(number(rng) % 2**64) or -1]),
        long=rng.choice([129, 140, 192]),
        count=rng.choice(["(w & 63)", "(u % 65)", "(s & 127)", 0, 13, 64, 70]),
        width=rng.choice([48, 64, 128]),
        relation=rng.choice(["<", "<=", ">", ">=", "==", "!="]),
    )


def program(rng):
    lines = ["def run(signed, unsigned, words, floats):", "    for i in range(len(signed)):"]
    lines += ["        s, t, u, w = int(signed[i, 0]), int(signed[i, 1]), int(unsigned[i, 0]), int(unsigned[i, 1])"]
    for k in range(4):
        lines += [
            f"        x = {expression(rng, 2)}",
            f"        floats[i, {k}] = float(x), (x % 2**64 - u) / (w | 1) + (u - w) / (t | 1)",
        ]
        lines += [f"        words[i, {k}] = x % 2**64, (x >> 64) % 2**64, (x >> 128) % 2**64"]
    return "\n".join(lines) + "\n"


def lines_run_by_python(file, call):
    """Python would give the right answers too, and so hide that compiled code did not."""
    lines, earlier = set(), sys.gettrace()

    def note(frame, event, argument):
        if frame.f_code.co_filename == file:
            lines.add(frame.f_lineno)
            return note

    sys.settrace(note)
    try:
        call()
    finally:
        sys.settrace(earlier)
    return lines - {1}


@pytest.mark.parametrize("seed", range(12))
def test_random_expressions(seed, tmp_path):
    rng = random.Random(seed)
    (path := tmp_path / "program.py").write_text(program(rng))
    run = runpy.run_path(str(path))["run"]
    bits = np.array([[number(rng) * rng.choice([1, -1]) % 2**64 for _ in range(4)] for _ in range(400)], np.uint64)
    inputs = bits[:, :2].astype(np.int64), bits[:, 2:].copy()
    wanted, found = ((np.zeros((len(bits), 4, 3), np.uint64), np.zeros((len(bits), 4, 2))) for _ in range(2))
    run(*inputs, *wanted)
    assert not lines_run_by_python(str(path), lambda: sdfgjit.jit(strict=True)(run)(*inputs, *found)), path.read_text()
    for want, got in zip(wanted, found, strict=True):
        np.testing.assert_array_equal(got, want, err_msg=path.read_text())


def test_division_at_the_edges():
    """On constants each operation folds, so this tests the formulas alone."""
    halves = (0, 1, 2**31, 2**32 - 2, 2**32 - 1)
    divisors = {high << 32 | low for high in halves for low in halves} - {0}
    for divisor in divisors:
        prepared = division.Divisor.of(lambda expr: expr, word(divisor))
        assert int(prepared.reciprocal.value) == (2**128 - 1) // int(prepared.normal.value) - 2**64
        for dividend in (2**128 - 1, divisor * (2**64 - 1), divisor * 2**64 - 1, 2**127):
            quotient, rest = division.long_division(lambda expr: expr, Words.of(dividend), prepared)
            joined = sum(int(part.value) << 64 * k for k, part in enumerate(quotient.parts))
            assert (joined, int(rest.value)) == divmod(dividend, divisor)
