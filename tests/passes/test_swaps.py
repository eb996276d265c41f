"""Buffers that a loop swaps never meet, so statements on them fuse. Those that may meet keep their order."""

import re

import numpy as np
import pytest
from agreement import agree, agree_at_every_step
from inspection import optimized, reals, threaded

import sdfgjit


def until_break(u, w, steps):
    for _ in range(steps):
        w[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
        change = np.max(np.abs(w[1:-1, 1:-1] - u[1:-1, 1:-1]))
        u, w = w, u
        if change < 0.01:
            break
    return u


def while_changing(u, w, steps):
    change = np.float64(1)
    while change > 0.01 and steps > 0:
        w[1:-1] = 0.5 * (u[2:] + u[:-2])
        change = np.max(np.abs(w[1:-1] - u[1:-1]))
        u, w, steps = w, u, steps - 1
    return u


def of_three(u, w, steps):
    v = u * 0.5
    while steps > 0:
        w[1:-1] = u[2:] - v[:-2]
        v, u, w, steps = u, w, v, steps - 1
    return u


@pytest.mark.parametrize(("function", "passes"), [(until_break, 1), (while_changing, 1), (of_three, 2)])
def test_a_step_on_swapped_buffers_is_one_pass(function, passes):
    assert len(threaded(optimized(function, reals((90, 80), (90, 80), extra=[5])))) == passes
    agree(function, *(reals((301, 197), (301, 197), extra=[steps]) for steps in (5, 0, 1, 2, 80)))
    agree_at_every_step(function, reals((5, 4), (5, 4), extra=[4]))


def test_the_fused_step_is_vectorized():
    code = sdfgjit.jit(until_break).generate_code(np.ones((90, 80)), np.ones((90, 80)), 5)["program.ll"]
    assert re.search(r"fmul <\d+ x double>", code)


@pytest.mark.parametrize("function", [until_break, while_changing, of_three])
@pytest.mark.parametrize("shift", [0, 1])
def test_swapped_arguments_may_overlap(function, shift):
    def make(rng):
        whole = rng.random((302, 197))
        return whole[:-1], whole[shift:][:301], 5

    agree(function, make)


def both_become_one(u, w, steps):
    while steps > 0:
        w[1:-1] = 0.5 * (u[2:] + u[:-2])
        u, w, steps = w, w, steps - 1
    return u


def meeting_once(u, w, steps):
    while steps > 0:
        w[1:-1] = 0.5 * (u[2:] + u[:-2])
        if steps == 3:
            u = w
        u, w, steps = w, u, steps - 1
    return u


def meeting_between_rounds(u, w, steps):
    for _ in range(steps):
        left = steps
        while left > 0:
            w[1:-1] = 0.5 * (u[2:] + u[:-2])
            u, w, left = w, u, left - 1
        u = w
    return u


def skipping_a_swap(u, w, steps):
    while steps > 0:
        w[1:-1] = 0.5 * (u[2:] + u[:-2])
        old, u, steps = u, w, steps - 1
        if steps == 3:
            continue
        w = old
    return u


@pytest.mark.parametrize("function", [both_become_one, meeting_once, meeting_between_rounds, skipping_a_swap])
def test_buffers_that_may_meet_keep_their_order(function):
    agree(function, reals((301, 197), (301, 197), extra=[5]))
    agree_at_every_step(function, reals((5, 4), (5, 4), extra=[5]))
