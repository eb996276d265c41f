"""Compiling and loading LLVM IR, and the description of the machine that it is compiled for."""

import ctypes
import gc
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from forking import in_children_while

from sdfgjit.cpu import loader, machine
from sdfgjit.cpu.machine import default_threads, host

DOUBLE_ALL = """
define void @double_all(ptr noalias %data, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [ 0, %entry ], [ %next, %loop ]
  %element = getelementptr double, ptr %data, i64 %i
  %x = load double, ptr %element
  %y = fadd double %x, %x
  store double %y, ptr %element
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}
"""
CALLS_OUT = """
declare double @outside(double)
declare double @cbrt(double)
define double @f(double %x) {
  %y = call double @outside(double %x)
  %z = call double @cbrt(double %y)
  %result = fadd double %z, 0.25
  ret double %result
}
"""
UNARY = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)


def compiled(llvm_ir: str) -> bytes:
    return loader.emit_object(loader.optimize(llvm_ir, host()), host())


def constant_library(value: int) -> loader.Library:
    return loader.load(compiled(f"define i64 @f() {{ ret i64 {value} }}"), {}, ["f"])


def call(library: loader.Library) -> int:
    return int(ctypes.CFUNCTYPE(ctypes.c_int64)(library["f"])())


def test_loops_are_vectorized_and_still_right() -> None:
    module = loader.optimize(DOUBLE_ALL, host())
    text = str(module)
    assert " x double>" in text
    assert "double_all" in loader.assembly(module, host())
    library = loader.load(loader.emit_object(module, host()), {}, ["double_all"])
    data = (ctypes.c_double * 101)(*range(101))
    ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(library["double_all"])(data, 101)
    assert list(data) == list(range(0, 202, 2))


def test_omitted_alignments_follow_the_target() -> None:
    module = loader.optimize("define i64 @f(ptr %p) {\n %x = load i64, ptr %p\n ret i64 %x\n}", host())
    assert "align 8" in str(module)


def test_one_object_links_against_different_imports_and_the_process() -> None:
    object_code = compiled(CALLS_OUT)
    for function, expected in ((UNARY(lambda x: x + 5), 2.25), (UNARY(lambda x: x * 9), 3.25)):
        address = ctypes.cast(function, ctypes.c_void_p).value
        assert address is not None
        library = loader.load(object_code, {"outside": address}, ["f"])
        assert math.isclose(UNARY(library["f"])(3.0), expected)


def test_missing_symbols_are_errors() -> None:
    with pytest.raises(RuntimeError):
        loader.load(compiled(CALLS_OUT), {}, ["f"])
    with pytest.raises(RuntimeError, match="absent"):
        loader.load(compiled(DOUBLE_ALL), {}, ["absent"])


@pytest.mark.parametrize("llvm_ir", ["nonsense", "define i64 @f() {\n %x = add i64 %x, 1\n ret i64 %x\n}"])
def test_invalid_ir_is_an_error(llvm_ir: str) -> None:
    with pytest.raises(RuntimeError):
        loader.optimize(llvm_ir, host())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_code_is_mapped_exactly_while_its_library_lives() -> None:
    def is_executable(address: int) -> bool:
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            start, end = (int(bound, 16) for bound in span.split("-"))
            if start <= address < end:
                return "x" in permissions
        return False

    kept, dropped = constant_library(1), constant_library(2)
    address = dropped["f"]
    assert is_executable(address)
    del dropped
    gc.collect()
    assert not is_executable(address)
    assert call(kept) == 1


def test_threads_compile_at_once() -> None:
    with ThreadPoolExecutor(4) as pool:
        libraries = list(pool.map(constant_library, range(16)))
    assert [call(library) for library in libraries] == list(range(16))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_while_another_thread_compiles() -> None:
    inherited = constant_library(1)

    def child() -> None:
        assert (call(inherited), call(constant_library(2))) == (1, 2)

    in_children_while(lambda: compiled(DOUBLE_ALL), child, forks=3)


def test_host_is_plausible() -> None:
    assert host().vector_bits in (128, 256, 512)
    assert 4096 <= host().l1_bytes <= host().l2_bytes
    assert host().l3_bytes > 0


@pytest.mark.parametrize(("ours", "openmp", "expected"), [("3", "5", 3), ("", "5", 5), ("", "7,2", 7)])
def test_thread_settings(monkeypatch: pytest.MonkeyPatch, ours: str, openmp: str, expected: int) -> None:
    monkeypatch.setenv("SDFGJIT_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    assert default_threads() == expected


@pytest.mark.parametrize("setting", ["0", "-2", "1.5", "many"])
def test_bad_thread_settings(monkeypatch: pytest.MonkeyPatch, setting: str) -> None:
    monkeypatch.setenv("SDFGJIT_NUM_THREADS", setting)
    with pytest.raises(ValueError, match="SDFGJIT_NUM_THREADS must be a positive integer"):
        default_threads()
    monkeypatch.delenv("SDFGJIT_NUM_THREADS")
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert default_threads() >= 1


@pytest.mark.parametrize(("quota", "expected"), [(None, 6), (4, 4), (9, 6)])
def test_affinity_is_capped_by_the_quota(monkeypatch: pytest.MonkeyPatch, quota: int | None, expected: int) -> None:
    monkeypatch.delenv("SDFGJIT_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    monkeypatch.setattr(machine, "_cgroup_cpus", lambda *_: quota)
    assert default_threads() == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"self": "0::/", "cpu.max": "max 100000"}, None),
        ({"self": "0::/a/b", "a/cpu.max": "250000 100000", "a/b/cpu.max": "800000 100000"}, 3),
        ({"self": "2:cpu,cpuacct:/a", "cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"self": "2:cpu:/", "cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_cgroup_quota(tmp_path: Path, files: dict[str, str], expected: int | None) -> None:
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine._cgroup_cpus(tmp_path / "self", tmp_path) == expected
