"""Loops, branches and the variables that they carry."""

import sys

import numpy as np
import pytest
from agreement import agree

from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Check

TABLE = np.arange(6.0)
OTHER_TABLE = np.arange(6.0) * 2


def vector(n):
    return lambda rng: (rng.normal(size=n),)


def given(*arguments):
    return lambda rng: tuple(a.copy() if isinstance(a, np.ndarray) else a for a in arguments)


def search_with_else(a):
    for i in range(len(a)):
        if a[i] > 1.0:
            break
        if a[i] < 0:
            continue
        a[i] = -a[i]
    else:
        i = None
    return i


def inner_else_continues_outer(a):
    found = -1, -1
    for i in range(len(a)):
        for j in range(i):
            if a[i] * a[j] > 0.5:
                found = i, j
                break
        else:
            continue
        break
    return found


def while_with_else(a):
    k = 0
    while k < len(a):
        if a[k] > 1.0:
            break
        k += 1
    else:
        k = -k - 1
    return k


def sum_starts_as_int(a):
    total = 0
    for x in a:
        total += x
    return total


def best_starts_as_none(a):
    best = None
    for i, x in enumerate(a):
        if best is None or x > best[1]:
            best = i, x
    return best


def bound_only_by_the_loop(a):
    for x in a:
        if x > 0.5:
            last = x
    return last


def types_rotate(a):
    x, y, z = 1, 2.5, True
    for _ in range(len(a)):
        x, y, z = y, z, x
    return x, y, z


def rank_depends_on_the_path(a):
    x = a
    if a.sum() > 0:
        x = a[:, None] * a
    return x + 1


def three_buffers_rotate(a):
    old, now, new = a, a + 1, np.zeros_like(a)
    for _ in range(len(a)):
        new[:] = 2 * now - old
        old, now, new = now, new, old
    return old, now


def array_shrinks(a):
    rounds = 0
    while a.size > 1:
        a = a[1:] - a[:-1]
        rounds += 1
    return a, rounds


def view_lags_one_trip(a):
    previous = current = a[:1]
    for i in range(len(a)):
        previous, current = current, a[i:] * 2
    return previous, current


def alias_appears_on_a_later_trip(a):
    x, y = a.copy(), a.copy()
    for _ in range(3):
        x[1:] = y[:-1] + 1
        y = x
    return x


def range_of_two_integer_types(a):
    stop = 0
    if a.size:
        stop = max(0, np.argmax(a))
    for j in range(stop):
        a[j] = j
    return stop


def members_are_computed_before_the_loop(a):
    total = 0.0
    for part in (a + 1, a * 2):
        a[:] = 0
        for x in part:
            total += x
    return total


def loop_over_a_tuple_by_index(a):
    weights, seen = (1, 0.5, 0.25), []
    for k in range(3):
        a *= weights[k]
        seen.append(a.copy())
    return seen


def assignment_in_a_condition(a):
    k = 0
    while (left := len(a) - k) > 2:
        k += 2
    return k, left


def deleted_on_one_path(a):
    x = 1.0
    if a.size and a[-1] > 0:
        del x
    return x


def chosen_global_overlaps_itself(a):
    x = OTHER_TABLE.copy()
    if a.sum() > -100:
        x = TABLE
    x[1:] = TABLE[:-1]
    result = x.copy()
    TABLE[:] = np.arange(6.0)
    return result


@pytest.mark.parametrize(
    "function",
    [
        search_with_else,
        inner_else_continues_outer,
        while_with_else,
        sum_starts_as_int,
        best_starts_as_none,
        bound_only_by_the_loop,
        types_rotate,
        rank_depends_on_the_path,
        three_buffers_rotate,
        array_shrinks,
        view_lags_one_trip,
        alias_appears_on_a_later_trip,
        range_of_two_integer_types,
        members_are_computed_before_the_loop,
        loop_over_a_tuple_by_index,
        assignment_in_a_condition,
        deleted_on_one_path,
        chosen_global_overlaps_itself,
    ],
)
def test_agrees_for_long_short_and_empty_input(function):
    agree(function, vector(11), vector(5), vector(0))


def test_ranges_of_any_direction():
    def walk(start, stop, step):
        total, i = 0, "never"
        for i in range(start, stop, step):
            total += i
        return total, i, len(range(start, stop, step))

    cases = [(0, 9, 2), (9, 0, -4), (3, 3, 1), (5, 0, 1), (-4, -9, -1), (0, 5, 0)]
    agree(walk, *(given(*case) for case in cases))


def test_a_range_whose_span_overflows():
    def count(bounds):
        trips = 0
        for _ in range(bounds[0], bounds[1]):
            trips += 1
            if trips == 3:
                break
        return trips

    cases = [(1, 3), (-5, sys.maxsize), (5, -sys.maxsize)]
    agree(count, *(given(np.array(case)) for case in cases))


def test_the_largest_integer_is_out_of_bounds():
    def look_up(a, where, i):
        return a[where[0]] + a[i]

    a, huge = np.arange(3.0), sys.maxsize
    agree(look_up, given(a, np.array([huge]), 0), given(a, np.array([0]), huge), given(a, np.array([-huge - 1]), 0))


def test_an_integer_that_outgrows_64_bits_is_left_to_python():
    def factorial(n):
        product = 1
        for k in range(2, n + 1):
            product *= k
        return product

    agree(factorial, given(20), given(25))


def test_a_tally_needs_no_check_for_sign_or_overflow():
    def keep_positive(a):
        kept = k = 0
        while k < len(a):
            if a[k] > 0:
                a[kept] = a[k]
                kept += 1
            k += 1
        return kept

    sdfg = agree(keep_positive, vector(11), vector(0)).to_sdfg(np.ones(5), optimize=False)
    assert [node.failure.exception for node in walk(sdfg.body) if isinstance(node, Check)] == [IndexError]


def test_integers_that_fall_leap_or_start_high_keep_their_checks():
    def march(a, start):
        down, leap, high, total = 1, 1, start, 0.0
        for _ in range(len(a)):
            total += a[down]
            down, leap, high = down - 1, leap + leap + leap, high + 1
        return total, leap, high

    agree(march, given(np.arange(5.0), 0), given(np.arange(50.0), 0), given(np.arange(5.0), sys.maxsize - 2))


def test_overflow_after_a_store_goes_on_in_python():
    def powers(out):
        x = 1
        for i in range(len(out)):
            out[i] = x % 7
            x *= 1000

    agree(powers, given(np.zeros(3)), given(np.zeros(9)))


def test_stores_before_an_exception_are_kept():
    def fill(a):
        for i in range(len(a)):
            if a[i] > 1.0:
                raise ValueError(f"{a[i]:.2f} at {i} of {a.shape} is {{large}}")
            a[i] = 0

    with pytest.raises(ValueError, match=r"^2\.50 at 1 of \(2,\) is \{large\}"):
        agree(fill, vector(11))(np.array([0.5, 2.5]))


def test_a_branch_protects_its_index():
    def shifted(a, k):
        out = np.zeros(len(a))
        for i in range(len(a)):
            if 0 <= i + k < len(a):
                out[i] = a[i + k]
        return out

    agree(shifted, *(given(np.arange(5.0), k) for k in (1, -2, 0, 9)))


def test_a_loop_that_did_not_run_proves_nothing_about_its_indices():
    def total(a, n):
        s = 0.0
        for i in range(2, n):
            s += a[i + 1] - a[i - 4]
        return s

    agree(total, *(given(np.arange(float(size)) ** 2, n) for size, n in [(1, 0), (8, 7), (8, 8), (1, 3), (5, 4)]))


def test_an_array_from_a_branch_that_a_later_guard_rules_out():
    def joined(x, n):
        doubled = None
        if np.logical_and(x[0] > 0, n == 1):
            doubled = x * 2
        return (1, "two", 3.0)[n], doubled

    agree(joined, given(np.ones(2), 2), given(np.ones(2), 1))
