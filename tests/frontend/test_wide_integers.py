"""Hashes and generators on Python's integers: exact, and without help from Python."""

import math
import random

import numpy as np
import pytest
from agreement import agree, agree_at_every_step

import sdfgjit
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.expr import Operation
from sdfgjit.ir.nodes import Callback, Check, Outcome, Return, Tasklet

MASK = 0xFFFFFFFFFFFFFFFF
MASK32 = 0xFFFFFFFF
DATA = np.random.default_rng(1).integers(0, 256, 40).astype(np.uint8)


def given(*arguments):
    return lambda rng: tuple(each.copy() if isinstance(each, np.ndarray) else each for each in arguments)


def traced_nodes(function, *arguments):
    return list(walk(sdfgjit.jit(function).to_sdfg(*arguments, optimize=False).body))


def stays_native(function, *cases):
    """The interpreter has no Python to fall back on, and `ways_out` counts what could hand over to it."""
    agree(function, *(given(*case) for case in cases))
    agree_at_every_step(function, given(*cases[0]))
    for case in cases:
        assert not ways_out(traced_nodes(function, *case))


def ways_out(nodes):
    reruns = [node for node in nodes if isinstance(node, Check) and node.failure.outcome is Outcome.RERUN]
    returns = [node for node in nodes if isinstance(node, Return)]
    return reruns + returns[1:] + [node for node in nodes if isinstance(node, Callback)]


def java_lcg(state, n):
    out = np.empty(n)
    for i in range(n):
        state = (state * 25214903917 + 11) % 2**48
        out[i] = state / 2**48
    return state, out


def mmix(state, n):
    out = np.empty(n, np.uint64)
    for i in range(n):
        state = (6364136223846793005 * state + 1442695040888963407) % 2**64
        out[i] = state
    return state, out, state / MASK, state / 2**64, float(state), state > 2**63, -state


def xorshift(x, n):
    total = 0.0
    for _ in range(n):
        x ^= x << 13
        x &= MASK
        x ^= x >> 7
        x ^= (x << 17) & MASK
        total += (x >> 11) * 2.0**-53
    return x, total


def splitmix_step(state):
    state = (state + 0x9E3779B97F4A7C15) & MASK
    z = ((state ^ (state >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    z = ((z ^ (z >> 27)) * 0x94D049BB133111EB) & MASK
    return state, z ^ (z >> 31)


def splitmix(state, n):
    counts, best = np.zeros(7, np.int64), 0
    for _ in range(n):
        state, z = splitmix_step(state)
        counts[z % 7] += 1
        best = max(best, z)
    return counts, best, best - 2**64 if best >= 2**63 else best


def pcg32(state, n):
    out = np.empty(n, np.uint32)
    for i in range(n):
        old, state = state, (state * 6364136223846793005 + 1442695040888963407) & MASK
        shifted, turn = (((old >> 18) ^ old) >> 27) & MASK32, old >> 59 & 31
        out[i] = (shifted >> turn) | (shifted << (-turn & 31)) & MASK32
    return out


def rotated(x, k):
    return ((x << k) | (x >> (64 - k))) & MASK


def pcg64(state, n):
    out = np.empty(n, np.uint64)
    for i in range(n):
        state = (state * 0x2360ED051FC65DA44385DF649FCCF645 + 0x5851F42D4C957F2D14057B7EF767814F) % 2**128
        out[i] = rotated(((state >> 64) ^ state) & MASK, 64 - (state >> 122))
    return state, out, state / 2**128


def xoroshiro(seed, n):
    s = np.array([seed & MASK, 0xDF900294D8F554A5], dtype=np.uint64)
    picks = np.empty(n, np.int64)
    for i in range(n):
        first, second = int(s[0]), s[1].item()
        picks[i] = ((rotated(first * 5 & MASK, 7) * 9 & MASK) * 1000) >> 64
        second ^= first
        s[0], s[1] = rotated(first, 24) ^ second ^ (second << 16) & MASK, rotated(second, 37)
    return s, picks, s > second, picks < second


@pytest.mark.parametrize("function", [java_lcg, mmix, xorshift, splitmix, pcg32, pcg64, xoroshiro])
def test_generators(function):
    stays_native(function, (2**62 + 12345, 9), (2**64 - 3, 30), (5, 0))
    agree(function, given(-77, 5))


def fnv1a(data):
    h = 0xCBF29CE484222325
    for byte in data:
        h ^= int(byte)
        h *= 0x100000001B3
        h &= MASK
    return h


def as_word(x):
    return x & MASK32


def murmur(data):
    h = len(data)
    for i in range(len(data)):
        k = as_word(int(data[i]) * 0x01010101 * 0xCC9E2D51)
        h = as_word((h ^ k) * 0x85EBCA6B)
        h *= 0xC2B2AE35
        if k & 1:
            h ^= k
        h %= 2**32
    return h


@pytest.mark.parametrize("function", [fnv1a, murmur])
def test_hashes(function):
    stays_native(function, (DATA,), (DATA[:0],))


@pytest.mark.parametrize("modulus", [1_000_000_007, 2**61 - 1, 2**63 - 25, 2**64 - 59, -(2**62) - 3])
def test_any_modulus(modulus):
    def rolling(data, base, p):
        h = 0
        for c in data:
            h = (h * base + int(c)) % p
        return h

    stays_native(rolling, (DATA, 2**60 + 33, modulus), (DATA, 31, modulus))


def test_moduli_from_data():
    def products(a):
        out = np.empty(len(a), np.int64)
        for i in range(len(a)):
            out[i] = int(a[i, 0]) * int(a[i, 1]) % int(a[i, 2])
        return out

    rng = np.random.default_rng(0)
    table = rng.integers(-(2**63), 2**63, (3000, 3)) >> rng.integers(0, 62, (3000, 3))
    table[table[:, 2] == 0, 2] = -(2**63)
    stays_native(products, (table[:9],), (table,), (table * [1, 1, 0],))


def test_power_with_a_modulus():
    def witnesses(n, exponent):
        total = 0
        for a in range(-2, 5):
            total ^= pow(a, exponent, n) ^ pow(a * n + 3, a + 2, 1009) ^ pow(n, exponent, 2**64)
        return total

    cases = [(2**61 - 1, 2**60), (97, 96), (1, 0), (2**64 - 59, 2**64 - 60), (0, 1), (-7, 3), (101, -1)]
    agree(witnesses, *(given(*case) for case in cases))
    agree_at_every_step(witnesses, given(2**61 - 1, 5))
    assert not any(isinstance(node, Callback) for node in traced_nodes(witnesses, *cases[0]))


def power_by_halves(a, e, m):
    if e == 0:
        return 1
    half = power_by_halves(a, e // 2, m)
    return half * half % m * (a if e % 2 else 1) % m


def test_recursion():
    agree(power_by_halves, given(3, 2**40 + 5, 2**61 - 1), given(3, 2**40 + 5, 2**64 - 59))


def test_a_sum_of_hashes_grows():
    def checksum(state, n):
        total = 0
        for _ in range(n):
            state, z = splitmix_step(state)
            total += z
        return total, float(total), total % 1000003, total // 10**18, math.sqrt(total)

    agree(checksum, given(1, 100), given(1, 0))


class Generator:
    def __init__(self, state):
        self.state = state

    def next(self):
        self.state = (self.state * 6364136223846793005 + 1) & MASK
        return self.state >> 33


def test_state_in_an_attribute():
    def draw(generator, n):
        return sum(generator.next() for _ in range(n))

    compiled, ours, theirs = sdfgjit.jit(strict=True)(draw), Generator(1), Generator(1)
    for _ in range(8):
        assert (compiled(ours, 3), ours.state) == (draw(theirs, 3), theirs.state)


def test_bits_from_a_callback():
    def mix(generator, n):
        h = 0
        for _ in range(n):
            h = ((h ^ generator.getrandbits(64)) * 0x100000001B3) & MASK
        return h

    compiled = sdfgjit.jit(strict=True)(mix)
    for seed in range(5):
        assert compiled(random.Random(seed), 20) == mix(random.Random(seed), 20)


def test_python_goes_on_with_wide_operands():
    def squares(out, x):
        x = x * x & MASK
        for i in range(len(out)):
            out[i] += x % 7
            x = x * x - 2**70
        return x

    agree(squares, given(np.zeros(1), 2**40 + 1), given(np.zeros(6), 2**40 + 1))


@pytest.mark.parametrize(
    "use",
    [
        lambda h: np.array([h]),
        lambda h: np.array([h, 1], np.int64),
        lambda h: np.full(2, h),
        lambda h: np.where(np.arange(2) > 0, h, np.zeros(2, np.uint64)),
        lambda h: (np.arange(3) < h, np.arange(3, dtype=np.uint8) == h - 2**64),
        lambda h: (np.arange(3.0) * h, np.float32(h), np.uint64(3) ^ h, complex(h)),
        lambda h: np.arange(3) + h,
        lambda h: np.arange(5)[h],
        lambda h: (f"{h:x}", h.bit_length(), h.real, isinstance(h, int), round(h), bool(h), h in (1, 2)),
        lambda h: (h == 2.0**64, h < 1e19, h**2, 2 ** (h % 3), divmod(h, -10), abs(-h), ~h, h % (2**127 - 1)),
    ],
)
def test_other_uses_are_pythons(use):
    def function(x):
        return use(x * x & MASK)

    agree(function, given(2**32 - 1), given(1))


def operations_of(nodes):
    values = [node.value for node in nodes if isinstance(node, Tasklet)]
    return {part.name for value in values for part in value.walk() if isinstance(part, Operation)}


def test_arithmetic_that_nothing_reduces_stays_in_int64():
    def ordinary(a, n):
        x = 1
        for i in range(len(a)):
            x = ((x * int(a[i])) >> 16) + (x + i) % n
            if x & (1 << i):
                x += 1
        return x

    agree(ordinary, given(DATA, 5))
    assert "multiply_high" not in operations_of(traced_nodes(ordinary, DATA, 5))


def test_a_value_that_goes_round_unreduced_is_checked():
    def orbit(x, n):
        odd = 0
        for _ in range(n):
            x = x * x + 1
            odd += x & 1
        return x, odd

    agree(orbit, given(1, 4), given(1, 9))
    outputs = {node.output.container for node in traced_nodes(orbit, 1, 4) if isinstance(node, Tasklet)}
    assert sum(name.startswith("x.carried") for name in outputs) == 1


def test_a_uint64_as_a_size_needs_no_callback():
    def ramp(sizes):
        return np.arange(int(sizes[0])) + np.minimum(int(sizes[0]), 2)

    assert not any(isinstance(node, Callback) for node in traced_nodes(ramp, np.array([4], np.uint64)))
    agree(ramp, given(np.array([4], np.uint64)))
