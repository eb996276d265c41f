"""Arrays of different memory orders in one variable, and results whose order follows a rule of their own."""

import numpy as np
import pytest
from agreement import agree, layouts

import sdfgjit
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Alloc


def agree_in_layout(function, *makers):
    compiled = agree(function, *makers, rtol=1e-13)
    for make in makers:
        want, got = (each(*make(np.random.default_rng(0))) for each in (function, compiled))
        assert layouts(got) == layouts(want)
    return compiled


def both_orders(last):
    return lambda rng: (rng.random((3, 4)), rng.random((4, 3)).T, last)


def test_the_path_decides_whether_ravel_is_a_view():
    def poke(c, f, t):
        chosen = c if t[0] < 0.5 else f
        doubled = chosen * 2
        doubled.ravel()[0] = -1.0
        doubled.reshape(-1)[1] = -2.0
        return doubled, doubled.ravel("K"), doubled.flatten("A"), np.zeros_like(chosen), doubled.flags.c_contiguous

    agree_in_layout(poke, both_orders(np.zeros(1)), both_orders(np.ones(1)))


def test_a_broadcast_axis_has_no_say():
    def combine(c, f, t):
        chosen = np.broadcast_to(c[0] if t[0] < 0.5 else c, c.shape)
        return chosen + f, chosen.astype(np.float32)

    agree_in_layout(combine, both_orders(np.zeros(1)), both_orders(np.ones(1)))


def test_orders_that_turn_out_alike():
    def choose(c, f, t):
        wide = c[:1] + np.zeros((1, 1))
        chosen = c[: len(t)] if t[0] < 0.5 else f[: len(t)]
        for _ in range(len(c)):
            wide = wide + chosen + f
            chosen = chosen if t[0] < 2 else -chosen
        return wide, chosen

    agree(choose, both_orders(np.zeros(1)), both_orders(np.ones(1)), both_orders(np.full(1, 3.0)))


def swapping(c, f, n):
    for _ in range(n):
        c, f = 0.5 * f + f * f, c - 1
        c.ravel()[0] = 0
    return c, f


def first_trip_differs(c, f, n):
    while n > 0:
        f, n = 0.5 * f + c * f, n - 1
    return f * 2


def transposing(c, f, n):
    for k in range(n):
        if k == 3:
            break
        c = c.T + 1
    return -c


@pytest.mark.parametrize("function", [swapping, first_trip_differs, transposing])
def test_loops(function):
    agree_in_layout(function, *map(both_orders, (2, 0, 1, 5)))


def test_each_version_of_a_loop_body_fuses():
    sdfg = sdfgjit.jit(swapping).to_sdfg(*both_orders(2)(np.random.default_rng(0)), optimize=False)
    # Two versions, each with its two results. One of the two also has a copy for `ravel`.
    assert sum(isinstance(node, Alloc) for node in walk(sdfg.body)) == 5


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.round(a, 1),
        lambda a: np.einsum("ijk,klm->ijlm", a, a, optimize=True),
        lambda a: np.einsum("ij,jk,kl->il", a[0], a[1], a[:, 0], optimize=True),
        lambda a: (a[np.array([0, 1])], a[:, np.array([0, 1])], a[..., np.array([1, 0])]),
    ],
)
def test_rules_of_their_own(function):
    makers = [
        lambda rng, axes=axes: (rng.random((3, 3, 3)).transpose(axes),) for axes in ((0, 1, 2), (2, 1, 0), (1, 2, 0))
    ]
    agree_in_layout(function, *makers)
    agree_in_layout(function, lambda rng: (np.broadcast_to(rng.random((3, 1, 3)), (3, 3, 3)),))


@pytest.mark.parametrize("axes", [(2, 0, 1), (2, 1, 0)])
def test_the_axis_that_vecdot_sums_has_no_say_in_the_order(axes):
    def make(rng):
        return (np.broadcast_to(rng.random((3, 1, 5)).transpose(axes).copy().transpose(np.argsort(axes)), (3, 4, 5)),)

    agree_in_layout(lambda a: (np.vecdot(a, a), np.vecdot(a, a[0, 0]), np.vecdot(a, a, axis=0)), make)
