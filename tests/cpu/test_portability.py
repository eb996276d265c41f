"""Whole programs for processors other than this one."""

import platform
import re
from unittest import mock

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.cpu.machine import Machine

_CACHES = 32 << 10, 1 << 20, 8 << 20
SSE2 = Machine("x86_64-unknown-linux-gnu", "x86-64", "", 128, *_CACHES)
AVX512 = Machine("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx2,+fma,+avx512f,+avx512vl", 512, *_CACHES)
NEON = Machine("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 128, *_CACHES)


def mixed(u, weights, steps):
    for _ in range(steps):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
    waves = np.exp(-u) * np.sin(u) + np.floor(u)
    return (waves @ weights).sum(axis=0), np.abs(u * 1j + 1).max(), u[u > 0.5].mean()


def arguments(rng):
    return rng.random((70, 50)), rng.random((50, 40)), 3


@pytest.fixture
def pretend(monkeypatch):
    def use(machine):
        for module in ("sdfgjit.dispatch.compiler", "sdfgjit.cpu.compilation"):
            monkeypatch.setattr(f"{module}.host", mock.Mock(return_value=machine))

    return use


@pytest.mark.parametrize(
    ("machine", "vector_addition", "foreign"),
    [(SSE2, r"\taddpd\t", "%ymm"), (AVX512, r"\tvaddpd\t.*%zmm", ".2d"), (NEON, r"\tfadd\tv\d+\.2d", "%xmm")],
    ids=["sse2", "avx512", "neon"],
)
def test_vector_code_is_generated(pretend, machine, vector_addition, foreign):
    pretend(machine)
    assembly = sdfgjit.jit(mixed).generate_code(*arguments(np.random.default_rng(0)))["program.s"]
    assert re.search(vector_addition, assembly) and foreign not in assembly


@pytest.mark.skipif((platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="it runs the code")
def test_code_without_avx_or_fma_gives_numpys_answer(pretend):
    pretend(SSE2)
    agree(mixed, arguments, rtol=1e-13)
