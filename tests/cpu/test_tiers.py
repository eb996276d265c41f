"""The parts of a program compile once each and when they are needed, and give the same bits at either tier."""

import gc
import os
import runpy
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from forking import in_child

import sdfgjit
from sdfgjit.cpu import runtime
from sdfgjit.cpu.codegen.direct import NeedsOptimizer
from sdfgjit.cpu.outlining import kernels, placement
from sdfgjit.cpu.tiers import codes, schedule, table, workers

jit = sdfgjit.jit(strict=True, threads=2)


@pytest.fixture
def tables(monkeypatch):
    """The tables of the programs that are loaded."""
    found, load = [], table.Table.__init__

    def recording(self, image):
        load(self, image)
        found.append(self)

    monkeypatch.setattr(table.Table, "__init__", recording)
    return found


@pytest.fixture
def compiled_kernels(monkeypatch):
    """The symbol of each kernel that is given to LLVM."""
    found, compile_ = [], codes.Code._compile

    def recording(self, source, is_optimized):
        if source.symbol.startswith("kernel."):
            found.append(source.symbol)
        compile_(self, source, is_optimized)

    monkeypatch.setattr(codes.Code, "_compile", recording)
    return found


@pytest.fixture
def unoptimized(monkeypatch):
    """Makes every part start unoptimized if it may, and move up only when its credit is spent."""

    def refuse(_):
        raise NeedsOptimizer

    monkeypatch.setattr(kernels, "DirectTranslator", refuse)
    monkeypatch.setattr(placement, "_MAX_SMALL_GLUE", 0)
    monkeypatch.setattr(schedule.Schedule, "starts_optimized", lambda self, index: False)
    monkeypatch.setattr(table, "_REVIEWED_CALLS", 0)


def unoptimized_parts(loaded):
    return [index for index in loaded._credited if not loaded.is_optimized(index)]


def bits(results):
    """LLVM promises neither the sign nor the payload of a NaN, so all count as one."""
    parts = (part for each in results for part in (np.real(each), np.imag(each)))
    return [np.where(np.isnan(part), np.nan, part).tobytes() for part in parts]


def elementary(a, b):
    return np.exp(a) + np.log(b * b), np.sin(a[1:]), np.tanh(b[2:]) ** 1.5, np.cos(a[3]) * np.exp(b[3]), a[4:] ** 3


def sums(a, b):
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total, a.sum(), (a[:7] * b[:7]).sum(), np.cumsum(b), a[:20].prod()


def complex_products(a, b):
    z, w = a + 1j * b, b[::-1] - 1j * a
    return z * w, (z[1:] / w[1:]) + z[0] * w[0], z[3] * w[4] * z[5], np.abs(z[2:])


def extremes(a, b):
    c = np.where(a > 1, np.nan, np.where(a < -1, -0.0, np.maximum(a, 0.0)))
    return np.maximum(c, b), np.fmin(c[1:], 0.0), c.max(), np.nanmin(c), c[:5].min(), np.argmax(c), min(c[0], b[0])


@pytest.mark.parametrize("fastmath", [False, True])
@pytest.mark.parametrize("function", [elementary, sums, complex_products, extremes])
def test_a_call_gives_the_same_bits_at_either_tier(function, fastmath, tables, unoptimized):
    compiled = sdfgjit.jit(strict=True, fastmath=fastmath)(function)
    arguments = np.random.default_rng(0).normal(size=(2, 203))
    before, (loaded,) = compiled(*arguments), tables
    assert unoptimized_parts(loaded)
    for index in unoptimized_parts(loaded):
        loaded._provide(index, must_be_optimized=True)
    assert not unoptimized_parts(loaded)
    assert bits(compiled(*arguments)) == bits(before)


def test_a_kernel_moves_up_before_a_long_run(tables, unoptimized):
    compiled = jit(lambda a: a * a + 1)
    compiled(np.ones(10))
    (loaded,) = tables
    assert unoptimized_parts(loaded) == [0, 1]
    assert (compiled(np.full(10**6, 3.0)) == 10).all()
    assert loaded.is_optimized(1)


def stepping(a, steps):
    total = 0
    for step in range(steps):
        a = a[::-1] * 0.5 + step
        total += step * step
    return a, total


def test_a_loop_goes_on_where_it_was_after_each_credit(tables, unoptimized, monkeypatch):
    monkeypatch.setattr(table, "_CREDIT", 500)
    monkeypatch.setattr(table, "_GLUE_SHARE", 1e9)  # So that only the number of its credits moves the loop up.
    a, buffers = np.arange(50.0), runtime.live_buffers()
    assert bits(jit(stepping)(a, 5000)) == bits(stepping(a, 5000))
    assert runtime.live_buffers() <= buffers
    (loaded,) = tables
    ((region, _),) = loaded._spent_credits.most_common(1)
    loaded._promotions[region].result()
    assert loaded.is_optimized(region)


def test_code_that_cannot_be_optimized_runs_on_as_it_is(tables, unoptimized, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(table, "_CREDIT", 500)
    compiled, a = jit(stepping), np.arange(50.0)
    monkeypatch.setattr(codes.loader, "optimize", fail)
    assert bits(compiled(a, 5000)) == bits(stepping(a, 5000))
    assert len(unoptimized_parts(*tables)) > 2


def test_equal_kernels_compile_once(compiled_kernels):
    def layers(first, second, third):
        first *= first + 3
        print(end="")
        second *= second + 3
        print(end="")
        third *= third + 3

    def elsewhere(n, other):
        other *= other + 3
        return n + 1

    arrays = np.ones(5), np.ones(6), np.ones(7)
    jit(layers)(*arrays)
    jit(elsewhere)(1, arrays[0])
    assert [each[0] for each in arrays] == [28, 4, 4]
    assert len(compiled_kernels) == 1


def test_an_edit_compiles_only_the_kernel_that_it_changes(compiled_kernels, tmp_path):
    def run(name, heading, factor):
        (path := tmp_path / name).write_text(f"{heading}def f(a, b, c):\n    a += 1\n    b *= {factor}\n    c -= c * c")
        arrays = np.ones(5), np.ones(6), np.ones(7)
        jit(runpy.run_path(str(path))["f"])(*arrays)
        codes._codes.clear()  # As in a new process.
        return [each[0] for each in arrays]

    assert run("first.py", "", 3) == [2, 3, 0]
    assert len(compiled_kernels) == 3
    assert run("second.py", "\n\n", 5) == [2, 5, 0]
    assert len(compiled_kernels) == 4


def seldom(a, n):
    if n > 0:
        return (a * a).sum()
    return a[0]


def test_a_kernel_compiles_when_its_arm_is_first_taken(compiled_kernels):
    compiled = jit(seldom)
    assert compiled(np.full(4, 3.0), 0) == 3
    assert not compiled_kernels
    assert compiled(np.full(4, 3.0), 1) == 36
    assert compiled_kernels


def test_damaged_kernels_are_compiled_again(compiled_kernels, cache_folder):
    jit(seldom)(np.ones(4), 1)
    count = len(compiled_kernels)
    for path in cache_folder.glob("*optimized-*"):
        path.write_bytes(path.read_bytes()[:-9])
    codes._codes.clear()
    assert jit(seldom)(np.ones(4), 1) == 4
    assert len(compiled_kernels) == 2 * count


def test_threads_that_reach_a_kernel_together_all_run_it():
    compiled, barrier = jit(seldom), threading.Barrier(4)
    compiled(np.ones(4), 0)

    def call(value):
        barrier.wait()
        return compiled(np.full(4, float(value)), 1)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(4))) == [0, 4, 16, 36]


@pytest.fixture
def interrupted(monkeypatch):
    """A function whose call was interrupted while it waited for a kernel. LLVM starts on that once the event is set."""
    compiled, may_go_on, parent = jit(seldom), threading.Event(), os.getpid()
    compiled(np.ones(4), 0)
    compile_ = codes.Code._compile

    def stalling(*arguments):
        if os.getpid() == parent:
            may_go_on.wait()
        compile_(*arguments)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(codes.Code, "_compile", stalling)
    with monkeypatch.context() as waiting, pytest.raises(KeyboardInterrupt):
        waiting.setattr(codes.Job, "wait", interrupt)
        compiled(np.ones(4), 1)
    yield compiled, may_go_on
    may_go_on.set()


def test_a_call_after_an_interrupted_one_gets_its_kernel(interrupted):
    compiled, may_go_on = interrupted
    assert compiled(np.ones(4), 0) == 1
    may_go_on.set()
    assert compiled(np.ones(4), 1) == 4


def test_a_child_compiles_what_its_parent_was_compiling(interrupted):
    def check():
        assert interrupted[0](np.ones(4), 1) == 4

    in_child(check)


def test_code_goes_with_its_function(tables):
    jit(seldom)(np.ones(4), 1)
    (loaded,) = tables
    owned = [weakref.ref(each) for each in (*loaded._libraries, *loaded._schedule.codes)]
    del loaded, tables[0]
    while workers._workers:  # One may still hold its last job.
        time.sleep(0.001)
    gc.collect()
    assert not any(each() for each in owned)
