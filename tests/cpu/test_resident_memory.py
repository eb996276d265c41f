"""Memory that a program does not use is the system's."""

import ctypes
import mmap
import sys
import time

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.cpu import machine, runtime

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux which pages are mapped")


def mapped_share(array):
    start = array.ctypes.data // mmap.PAGESIZE * mmap.PAGESIZE
    states = np.zeros(array.nbytes // mmap.PAGESIZE, np.uint8)
    length = ctypes.c_size_t(len(states) * mmap.PAGESIZE)
    assert ctypes.CDLL(None).mincore(ctypes.c_void_p(start), length, ctypes.c_void_p(states.ctypes.data)) == 0
    return (states & 1).mean()


def first_row(n):
    z = np.zeros((n, n))
    z[0] = 1
    return z


def scattered(n):
    counts = np.zeros(n * n, np.int64)
    for k in range(10):
        counts[k * k % n] += 1
    return counts


def untouched(n):
    return np.zeros_like(np.empty((n, n), np.complex64, "F"))


@on_linux
@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("function", [first_row, scattered, untouched])
def test_zeros_leave_untouched_pages_unmapped(function, threads):
    compiled = sdfgjit.jit(function, strict=True, threads=threads)
    for _ in range(3):  # The later calls find the last result's buffer in the cache.
        result = compiled(4001)
        assert mapped_share(result) < 0.1
        np.testing.assert_array_equal(result.ravel("K")[:9000], function(4001).ravel("K")[:9000], strict=True)
        del result


@pytest.mark.parametrize("n", [30, 200, 1100])
def test_a_buffer_that_was_used_is_reused_and_filled(n):
    compiled = sdfgjit.jit(first_row, strict=True)
    addresses = []
    for _ in range(3):
        result = compiled(n)
        np.testing.assert_array_equal(result, first_row(n))
        result[:] = 7
        addresses.append(result.ctypes.data)
        del result
    assert n == 30 or len(set(addresses)) == 1


def zeroed_later(a):
    z = np.empty_like(a)
    z[:] = a
    total = z[::-1] * z
    z[:] = 0
    return z, total


def zeroed_in_each_trip(a):
    total = np.zeros_like(a)
    for k in range(3):
        z = np.zeros_like(a)
        z[k::5] = a[k::5]
        total += z[::-1]
    return total


def zeroed_under_another_name(a):
    z = np.empty_like(a)
    flat = z.reshape(-1)
    flat[:] = 3
    first = flat[int(a[0, 0])]
    z[1:] = 0
    return z, first


def negative_zeros(a):
    z = np.full(a.shape, -0.0)
    z[0] = a[0]
    return np.signbit(z), z


@pytest.mark.parametrize("function", [zeroed_later, zeroed_in_each_trip, zeroed_under_another_name, negative_zeros])
def test_a_fill_that_matters_is_made(function):
    agree(function, *(lambda rng, n=n: (rng.random((n, 700)),) for n in (90, 300)))


def test_dead_buffers_go_back_to_the_system():
    compiled = sdfgjit.jit(lambda a: a * 2, strict=True)
    for _ in range(2):  # The thread that frees them ends, and has to start again.
        compiled(np.ones(1 << 20))
        assert runtime.cached_bytes() >= 8 << 20
        deadline = time.monotonic() + 60
        while runtime.cached_bytes() and time.monotonic() < deadline:
            time.sleep(0.5)
        assert runtime.cached_bytes() == 0


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "5000000", "memory.max": "9000000"}),
        ("0::/", {"memory.max": "max", "memory.high": "5000000"}),
        ("4:memory:/job\n3:cpu:/other", {"memory/job/memory.limit_in_bytes": "5000000"}),
    ],
)
def test_a_control_group_limits_the_memory(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"self": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", (tmp_path / "self", tmp_path))
    assert machine.memory_bytes() == 5_000_000
