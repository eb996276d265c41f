"""Temporaries between stencils that shrink to a window of rows, and those that have to stay whole."""

from dataclasses import replace

import numpy as np
import pytest
from agreement import agree, agree_at_every_step
from inspection import heap_arrays, optimized, reals, whole_numbers

from sdfgjit.cpu.machine import host


@pytest.fixture(autouse=True)
def tiny_cache(monkeypatch):
    """Small arrays then span several bands and strips."""
    monkeypatch.setattr("sdfgjit.cpu.backend.host", lambda: replace(host(), l2_bytes=64))


def windows(function, make):
    return [each for each in heap_arrays(optimized(function, make)) if ".window" in each.container]


def relax(plate, rounds):
    for _ in range(rounds):
        old = plate.copy()
        plate[1:-1, 1:-1] = 0.25 * (old[2:, 1:-1] + old[:-2, 1:-1] + old[1:-1, 2:] + old[1:-1, :-2])
        plate[0] = 1
        change = np.abs(plate - old).max()
        if change < 1e-9:
            break
    return change


def sharpen(image, _):
    image[2:-2] = 3 * image[2:-2] - image[4:] - image[:-4]


def curvature(height, _):
    slope = np.zeros_like(height)
    slope[1:-1] = np.sqrt(height[2:] + height[:-2]) / (1 + height[1:-1])
    bend = np.sqrt(slope[2:] + slope[1:-1] + slope[:-2]) / (1 + slope[1:-1])
    return bend[2:, 1:] + bend[:-2, 1:] + bend[1:-1, :-1] - 3 * bend[1:-1, 1:]


@pytest.mark.parametrize(("function", "count"), [(relax, 1), (sharpen, 1), (curvature, 2)])
def test_a_temporary_rolls_down_the_rows(function, count):
    assert len(windows(function, reals((30, 20), extra=[2]))) == count
    agree_at_every_step(function, reals((75, 5), extra=[2]))
    for threads in (1, 3):
        agree(function, *(reals((rows, 21), extra=[3]) for rows in (6, 49, 100, 1001)), threads=threads)


def test_the_window_follows_the_layout():
    def shear(u):
        u[1:, 1:] += u[:-1, :-1]

    def make(rng):
        return (rng.random((301, 40)).T,)

    assert [each.data.order for each in windows(shear, make)] == [(1, 0)]
    agree(shear, make)


def test_a_sum_is_split_among_the_bands():
    def residual(u):
        old = u.copy()
        u[1:-1] = old[2:] + old[:-2]
        return ((u - old) ** 2).sum()

    assert windows(residual, whole_numbers((30, 20)))
    agree(residual, whole_numbers((500, 20)), threads=3)


def mirrored(u):
    old = u.copy()
    u[1:-1] = old[2:] + old[::-1][2:]


def wrapped(u):
    old = u.copy()
    u[1:-1] = old[2:] + old[:-2]
    u[0] = old[-1]


def compared_across_rows(u):
    old = u.copy()
    u[1:-1] = old[2:] + old[:-2]
    return (u[1:] - u[:-1] + old[1:]).max()


def returned(u):
    old = u.copy()
    u[1:-1] = old[2:] + old[:-2]
    return old


def normalized(u):
    old = u.copy()
    u[1:-1] = old[2:] + old[:-2]
    u[1:] = old[:-1] / u.max()


@pytest.mark.parametrize("function", [mirrored, wrapped, compared_across_rows, returned, normalized])
def test_a_temporary_that_is_needed_from_afar_stays_whole(function):
    assert not windows(function, reals((30, 20)))
    agree(function, reals((500, 20)), threads=3)
