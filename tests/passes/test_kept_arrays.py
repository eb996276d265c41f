"""An array that Python may hold on to is never overwritten, swapped or shrunk."""

from dataclasses import replace

import numpy as np
import pytest
from agreement import agree

from sdfgjit.cpu.machine import host


def snapshots(u, kept):
    for _ in range(len(u) // 50):
        old = u.copy()
        u[1:-1] = 0.5 * (old[2:] + old[:-2])
        kept.append(old)


def trajectory(u, kept):
    for _ in range(len(u) // 50):
        u = u * 0.5 + 1
        kept.append(u)
    return u


def first_and_last(u, kept):
    u = u + 1
    kept.append(u)
    for _ in range(len(u) // 50):
        u = u * 0.5 + 1
    kept.append(u)
    for _ in range(len(u) // 50):
        u = u * u
    return u


def leapfrog(u, kept):
    new, old = u + 1, u * 2
    kept.append(new)
    for _ in range(len(u) // 50):
        new[1:-1] = old[2:] + old[:-2]
        new, old = old, new
    kept.append(new)


def shifts(u, kept):
    up, down = np.roll(u, 1, 0), np.roll(u, -1, 0)
    kept.append(up)
    u += up + down


def views(u, kept):
    doubled = u * 2
    flat = doubled.reshape(-1)
    kept.append(doubled)
    flat[::3] = 0
    return np.abs(doubled) + 1


def rows(u, kept):
    for i in range(len(u) // 50):
        kept.append(u[i : i + 2].ravel())
        u[i] += 1


def changed_by_python(u, kept):
    doubled = u * 2
    kept.append(doubled)
    up, down = np.roll(doubled, 1, 0), np.roll(doubled, -1, 0)
    list(map(np.ndarray.sort, kept))
    return up + down, doubled.reshape(-1) + 1


@pytest.mark.parametrize(
    "function", [snapshots, trajectory, first_and_last, leapfrog, shifts, views, rows, changed_by_python]
)
def test_an_array_in_a_list_keeps_its_values(function, monkeypatch):
    monkeypatch.setattr("sdfgjit.cpu.backend.host", lambda: replace(host(), l2_bytes=64))
    agree(function, lambda rng: (rng.random((250, 70)), []))
