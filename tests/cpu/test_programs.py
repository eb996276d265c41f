"""Compiled programs: vector instructions, threads, memory and accuracy."""

import os
import re
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.cpu import runtime
from sdfgjit.cpu.machine import host


def blur(image, out):
    across = image[:, 2:] + image[:, :-2]
    out[1:-1, 1:-1] = 0.25 * (across[2:] + across[:-2])


def test_a_fused_stencil_has_vector_instructions_and_allocates_nothing():
    code = sdfgjit.jit(blur).generate_code(np.ones((20, 30)), np.ones((20, 30)))
    assert re.search(r"fadd <\d+ x double>", code["program.ll"])
    assert re.search(r"addpd|fadd\s+v\d+\.2d|fadd\.2d", code["program.s"])
    assert "call ptr @sdfgjit_allocate" not in code["program.ll"] and "sdfgjit_allocate" not in code["program.s"]


def test_a_map_is_vectorized_around_a_short_reduction():
    def distances(points, centre):
        return np.sqrt(((points - centre) ** 2).sum(axis=1))

    code = sdfgjit.jit(distances).generate_code(np.ones((99, 3)), np.ones(3))["program.ll"]
    assert re.search(r"llvm\.sqrt\.v\d+f64", code) and "vector.body" in code


def test_reductions_and_elementary_functions_are_vectorized():
    def partition(energies):
        return np.exp(-energies).sum(), energies.max()

    code = sdfgjit.jit(partition).generate_code(np.ones(99))["program.ll"]
    assert re.search(r"fadd reassoc[a-z ]* <\d+ x double>", code)
    assert re.search(r"(fmul|fma\S*)[a-z (]*<\d+ x double>", code)


@pytest.mark.skipif(sys.platform != "linux", reason="reads each thread's time from /proc")
@pytest.mark.parametrize(("threads", "size", "expected"), [(3, 2_000_000, 2), (1, 2_000_000, 0), (3, 100, 0)])
def test_a_large_map_runs_on_several_threads(tmp_path, threads, size, expected):
    script = tmp_path / "workers.py"
    script.write_text(
        textwrap.dedent(f"""
        import os, numpy as np, sdfgjit

        @sdfgjit.jit(strict=True, threads={threads})
        def waves(x):
            return np.sin(x) * np.cos(x)

        def has_worked(thread):
            return int(open(f"/proc/self/task/{{thread}}/stat").read().rsplit(")")[1].split()[11]) > 1

        x, before = np.arange({size}.0), set(os.listdir("/proc/self/task"))
        for call in range(2000):  # On a busy machine, the caller takes over most chunks.
            result = waves(x)
            if call > 60 and sum(map(has_worked, set(os.listdir("/proc/self/task")) - before)) >= {expected}:
                break
        assert np.allclose(result, waves.py_func(x))
        print(sum(map(has_worked, set(os.listdir("/proc/self/task")) - before)))
        """)
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(sdfgjit.__file__).parents[1])}
    assert int(subprocess.check_output([sys.executable, script], env=environment, timeout=120)) == expected


def test_a_threaded_sum_gives_the_same_bits_each_time():
    total = sdfgjit.jit(strict=True, threads=4)(lambda a: a.sum())
    a = np.random.default_rng(0).normal(size=3_000_001)
    assert len({total(a) for _ in range(20)}) == 1


@pytest.mark.parametrize(
    ("cpu", "feature", "bits"), [(None, None, None), ("haswell", "+avx2", 256), ("generic", "", 128)]
)
def test_a_long_single_precision_sum_is_accurate(cpu, feature, bits, monkeypatch):
    if cpu:
        if feature not in host().features:
            pytest.skip(f"this processor cannot run code for {cpu}")
        narrower = replace(host(), cpu=cpu, features="", vector_bits=bits)
        for module in ("dispatch.compiler", "cpu.backend", "cpu.compilation"):
            monkeypatch.setattr(f"sdfgjit.{module}.host", lambda: narrower)
    a = np.full(20_000_000, 0.1, np.float32)
    assert sdfgjit.jit(strict=True)(lambda a: a.sum())(a) == pytest.approx(a.astype(float).sum(), rel=1e-6)


def test_a_result_owns_its_memory_and_gives_it_back():
    def halves(a):
        whole = a * 2
        return whole[:2], whole

    before = runtime.live_buffers()
    part, whole = sdfgjit.jit(strict=True)(halves)(np.arange(5.0))
    assert whole.flags.owndata and part.base is whole
    del part, whole
    assert runtime.live_buffers() == before


def test_a_failure_on_a_thread_is_raised_and_leaks_nothing():
    gather = sdfgjit.jit(strict=True, threads=3)(lambda a, index: (a * 2)[index])
    index, before = np.zeros(900_000, int), runtime.live_buffers()
    index[-5] = 77
    with pytest.raises(IndexError, match="index 77 is out of bounds"):
        gather(np.ones(9), index)
    assert runtime.live_buffers() == before


def test_an_impossible_allocation_raises_memory_error():
    huge = sdfgjit.jit(strict=True)(lambda n: np.ones((n, n, n)))
    with pytest.raises(MemoryError):
        huge(2**24)
    assert huge(2).shape == (2, 2, 2)


def test_explain_tells_what_became_of_each_line():
    report = sdfgjit.jit(blur).explain(np.ones((20, 30)), np.ones((20, 30)))
    assert report.compiled and not report.callbacks
    assert "out[1:-1, 1:-1] = 0.25" in str(report) and "runs on threads" in str(report)


def overwritten_where(a, b, c):
    mask = abs(b) < 0.7
    c[:] -= a * 3
    c[mask] = b[1, -1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("shape", [(8, 8), (200, 2), (200, 3), (60, 40)])
def test_two_stores_to_an_element_keep_their_order_in_strided_vectors(dtype, shape):
    agree(overwritten_where, lambda rng: [rng.random(shape).astype(dtype) for _ in range(3)], rtol=1e-6)
