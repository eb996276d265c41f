"""The tests' own watch for data races sees those that give the right answer on the emulator."""

import numpy as np
import pytest

import sdfgjit
from sdfgjit_cuda.devices.interface import KernelError

pytestmark = pytest.mark.parametrize("cuda", ["emulator"], indirect=True)


def test_a_missing_atomic_shows(cuda, monkeypatch):
    monkeypatch.setattr("sdfgjit_cuda.passes.schedules.reductions.with_atomics", lambda body, _: body)
    compiled = sdfgjit.jit(lambda k: np.bincount(k), target="cuda", strict=True, cache=False)
    with pytest.raises(KernelError, match="a data race"):
        compiled(np.arange(9000) % 7)


def test_a_missing_barrier_shows(cuda, monkeypatch):
    def function(a, b):
        for _ in range(3):
            b[1:] = a[:-1] + b[0]
            a[:] = b[::-1]

    monkeypatch.setattr("sdfgjit_cuda.passes.schedules.lanes._Lanes.barrier", lambda _: ())
    with pytest.raises(KernelError, match="a data race"):
        sdfgjit.jit(function, target="cuda", strict=True, cache=False)(np.zeros(99), np.zeros(99))
