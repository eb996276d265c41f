"""Lists of any length that are made at once and only read."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from agreement import agree, assert_same, observe

import sdfgjit


def vector(length):
    return lambda rng: (rng.standard_normal(length),)


def matrix(length):
    return lambda rng: (rng.standard_normal((length, 3)),)


def natively(function, *makers, rtol=0.0):
    """The function agrees with Python, and compiles without a callback."""
    compiled = agree(function, *makers, rtol=rtol)
    assert not compiled.explain(*makers[0](np.random.default_rng(0))).callbacks


def anyhow(function, *makers):
    """The function agrees with Python, whichever parts of it Python runs."""
    compiled = sdfgjit.jit(function)
    for make in makers:
        assert_same(observe(function, make), observe(compiled, make), 1e-12)


def numbers(x):
    values = [2.0 * float(t) for t in x]
    return values, len(values), values[3], values[-2], values[5:30:4], sum(values), max(values), min(values)


def computed_length(x):
    values = [x[k] + 1.0 for k in range(int((x > 0).sum()))]
    top = np.max(values)
    return np.exp(values - top).sum(), np.mean(values), any(t > 2 for t in values), bool(values)


def pairs(x):
    found = [(k, (t, t > 0), "name", None) for k, t in enumerate(x)]
    return found, [k * t for k, (t, _), _, _ in reversed(found)], max([(t > 0, k) for k, t in enumerate(x)])


def with_a_condition(x):
    kept = [k for k in range(len(x)) if x[k] > 0 if k % 3]
    return kept, x[kept], x[[k for k in range(len(x)) if x[k] > 99]], 7 in kept, kept.count(4), kept.index(kept[2])


def mixed_types(x):
    clipped = [max(t, 0) for t in x]
    return clipped, np.array(clipped), np.array([[k, t] for k, t in enumerate(x)]), np.array(clipped, np.int8)


def windows(x):
    found = [x[k : k + 4] for k in range(len(x) - 3)]
    x[5] = 9.0
    found[1][0] = 7.0
    return np.array(found), np.stack(found), [window.sum() for window in found]


def conversions(x):
    return x.tolist(), list(x), list(range(len(x))), list(zip(x, x[1:])), [0] + x.tolist(), list(map(abs, x))  # noqa


def repeats(x):
    return [x] * len(x), [0.5] * len(x), sum(t * y[0] for t, y in zip(x, [x] * len(x), strict=True))


def carried(x):
    row = x.tolist()
    for _ in range(len(x) // 8):
        row = [row[k] + row[k + 1] for k in range(len(row) - 1)]
    return sum(row)


def sorts(x):
    by_size = sorted(range(len(x)), key=lambda k: round(abs(x[k])), reverse=True)
    return sorted(x), by_size, sorted([(t > 0, k) for k, t in enumerate(x)])


def iterators(x):
    total = 0.0
    for low, high in itertools.pairwise(range(len(x))):
        total += x[high] * low
    for t, step in zip(itertools.chain(x, range(3), x[::2]), itertools.repeat(2, 70), strict=False):
        total += t * step
    return total


@pytest.mark.parametrize(
    "function",
    [numbers, computed_length, pairs, with_a_condition, mixed_types, windows, conversions, repeats, carried, sorts]
    + [iterators],
)
def test_lists_over_a_vector(function):
    natively(function, vector(40), vector(700), rtol=1e-12)


def nested(x):
    table = [[np.sum((p - q) ** 2) for p in x] for q in x]
    return np.array(table), table[2][3], [max(row) for row in table]


def new_arrays(x):
    rows = [row * k for k, row in enumerate(x)]
    return rows, np.array(rows), np.vstack(rows), np.concatenate(rows), np.stack([np.outer(t, t) for t in x])


def changed_members(x):
    rows = [row + 1 for row in x]
    for row in rows:
        row *= 2
    for row in list(x):
        row += 1
    return sum(rows), np.mean(rows, axis=0)


def nested_returned(x):
    return x.tolist(), [[k, row[0]] for k, row in enumerate(x)]


@pytest.mark.parametrize("function", [nested, new_arrays, changed_members, nested_returned])
def test_lists_over_rows(function):
    natively(function, matrix(50), rtol=1e-12)


def perhaps_empty(x):
    count = int(x[0])
    return np.array([k for k in range(count)]), np.array([x * k for k in range(count)])  # noqa: C416


def narrow_dtype(x):
    return np.array([max(t, 0) for t in -abs(x)])


def ragged(x):
    return np.array([x[:k] for k in range(len(x))])


def raises_midway(x):
    x[0] = 1.0
    return [math.sqrt(t) for t in x]


def outgrows_64_bits(x):
    x[0] += 1.0
    return [3**k for k in range(len(x))]


def appended_later(x):
    values, copies = [t + 1 for t in x], [0.0] * len(x)
    values.append(2.0)
    copies[3] = values[4]
    return values, copies


def grown_in_place(x):
    values, zeros = [1.0], [0]
    same = values, zeros
    values += x.tolist()
    zeros *= len(x)
    return same


def rows_changed_later(x):
    table = [[0] * len(x) for _ in x]
    table[3][4] = 1
    return table


def aliases_after_a_loop(x):
    old = new = x.tolist()
    for _ in range(len(x) // 20):
        old = new = [t / 2 for t in new]
    return old, new


def a_member_and_its_list(x):
    rows = [x * t for t in x]
    return rows, rows[0], [(y := x + 1, y) for _ in x][:1], y


def with_effects(x):
    def bump(k):
        x[k] += x[k - 1]
        return x[k]

    return [bump(k) for k in range(len(x))]


def sorts_a_nan(x):
    x[3] = np.nan
    values = x.tolist()
    return sorted(values), values[3] in values


def left_in_mid_loop(x):
    values, total = [int(t * 9) for t in x], 1
    x[0] = 0.0
    for value in reversed(values):
        total = total * 1000 + value
    return total, values


@pytest.mark.filterwarnings("ignore::sdfgjit.errors.FallbackWarning")
@pytest.mark.parametrize(
    "function",
    [narrow_dtype, ragged, raises_midway, outgrows_64_bits, appended_later, rows_changed_later, aliases_after_a_loop]
    + [a_member_and_its_list, with_effects, sorts_a_nan, left_in_mid_loop, grown_in_place],
)
def test_corners_agree_with_python(function):
    anyhow(function, vector(60))


@pytest.mark.filterwarnings("ignore::sdfgjit.errors.FallbackWarning")
def test_an_empty_list_makes_a_vector_of_floats():
    anyhow(perhaps_empty, lambda rng: (np.array([30.0]),), lambda rng: (np.array([0.0]),))


def test_memory_stays_flat():
    compiled, x = sdfgjit.jit(numbers), np.ones(1000)
    for _ in range(10):
        compiled(x)
    tracemalloc.start()
    for _ in range(300):
        compiled(x)
    grown, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown < 300_000


def test_a_list_can_be_a_shape():
    anyhow(lambda x: np.ones((abs(x[:3]) + 1).astype(int).tolist()), vector(9))


def closest_pair(x):
    distances = [abs(x[i] - x[j]) for i, j in itertools.combinations(range(len(x)), 2)]
    return distances, list(itertools.combinations(x.tolist(), 2))


def test_combinations_come_in_order():
    natively(closest_pair, vector(50), vector(130), vector(1), vector(0), vector(2))


def test_groups_that_a_loop_keeps_are_real_lists():
    def regroup(x):
        for shift in range(3):
            groups = [[] for _ in range(4)]
            for k, t in enumerate(x):
                groups[int(t + shift) % 4].append(k)
        return groups

    anyhow(regroup, vector(30))
