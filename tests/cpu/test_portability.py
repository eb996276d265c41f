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
AVX2 = Machine("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma", 256, *_CACHES)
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
        for module in ("sdfgjit.dispatch.compiler", "sdfgjit.cpu.backend", "sdfgjit.cpu.compilation"):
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


def smooth(u, out):
    lap = 4 * u[1:-1, 1:-1] - (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    out[1:-1, 1:-1] = np.where(lap > 0, u[1:-1, 1:-1] - 0.1 * lap, 0.5 * lap)


@pytest.mark.parametrize(("machine", "lanes", "masked_stores"), [(AVX512, 8, 1), (AVX2, 4, 0)], ids=["avx512", "avx2"])
def test_a_long_body_prefetches_each_array_once_and_masks_only_its_tail(pretend, machine, lanes, masked_stores):
    pretend(machine)
    code = sdfgjit.jit(smooth).generate_code(np.ones((20, 30)), np.ones((20, 30)))["program.ll"]
    stores = code.count(f"store <{lanes} x double>")
    assert stores and code.count("call void @llvm.prefetch") == 2 * stores
    assert bool(code.count("call void @llvm.masked.store")) == masked_stores


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_long_body_is_right_for_rows_of_every_length(dtype, step):
    def walk(u, out):
        smooth(u[:, ::step], out)

    compiled = sdfgjit.jit(walk, strict=True)
    for length in range(70, 1, -1):
        u = (np.random.default_rng(length).random((12, length)) * 99).astype(dtype)
        expected, found = np.full((2, 12, length), 7, dtype)
        walk(u, expected)
        compiled(u, found)
        np.testing.assert_array_equal(found, expected)


def test_x86_code_has_no_gathers(pretend):
    pretend(AVX512)

    def pick(table, indices):
        return 2 * table[indices]

    assert "gather" not in sdfgjit.jit(pick).generate_code(np.ones(99), np.arange(99))["program.s"]
