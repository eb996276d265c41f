"""The runtime as a whole: its platforms, its life in a process, and BLAS."""

import ctypes
import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sdfgjit
from sdfgjit.cpu import loader, runtime
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.runtime import native
from sdfgjit.cpu.runtime.blas import routine_address

EXITS_WHILE_IN_USE = """
import ctypes, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from sdfgjit.cpu import runtime
from sdfgjit.cpu.runtime import blas

with ThreadPoolExecutor(4) as pool:
    first, *others = pool.map(lambda _: dict(runtime.symbols()), range(4))
assert all(other == first for other in others)
assert "scipy" not in sys.modules

allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)(first["sdfgjit_allocate"])
words = lambda n: np.intp(n).tobytes()
prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_int, *[ctypes.c_char_p] * 2)
adopt = prototype(runtime.native.address("sdfgjit_adopt"))
cycle = [adopt(allocate(None, 8 * n), np.dtype(float), 1, words(n), words(8)) for n in (1, 100_000)]
cycle.append(cycle)
sys.kept_to_the_end = cycle
parallel = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(first["sdfgjit_parallel"])
parallel(first["sdfgjit_retain"], 0, 4, 4)  # Retaining null is a task that does nothing.
"""


@pytest.mark.parametrize(
    "triple", ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "x86_64-apple-darwin", "arm64-apple-darwin"]
)
def test_the_runtime_compiles_for_every_platform(triple: str) -> None:
    machine = dataclasses.replace(host(), triple=triple, cpu="", features="")
    try:
        loader.emit_unoptimized("", machine)
    except RuntimeError:
        pytest.skip("this build of LLVM lacks the target")
    assert b"sdfgjit_parallel" in loader.emit_unoptimized(native.source(triple), machine)


def test_other_platforms_are_refused() -> None:
    with pytest.raises(NotImplementedError, match="windows"):
        native.source("x86_64-pc-windows-msvc")


def test_every_declared_symbol_is_exported() -> None:
    assert set(re.findall(r"@(\w+)", runtime.DECLARATIONS)) <= runtime.symbols().keys()
    assert all(runtime.symbols().values())


def test_first_use_from_several_threads_and_a_clean_exit() -> None:
    result = subprocess.run(
        [sys.executable, "-X", "dev", "-c", EXITS_WHILE_IN_USE],
        cwd=Path(sdfgjit.__file__).parent.parent,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_blas_routine() -> None:
    x = np.arange(4.0)
    size, step = ctypes.byref(ctypes.c_int(4)), ctypes.byref(ctypes.c_int(1))
    ddot = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_void_p] * 5)(routine_address("ddot"))
    assert ddot(size, x.ctypes.data, step, x.ctypes.data, step) == 14


def test_lapack_routine() -> None:
    matrix, vector, pivots = np.diag([2j, 4]), np.array([2, 2j]), np.empty(2, np.intc)
    one, two, info = ctypes.byref(ctypes.c_int(1)), ctypes.byref(ctypes.c_int(2)), ctypes.c_int(-1)
    zgesv = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)(routine_address("zgesv"))
    zgesv(two, one, matrix.ctypes.data, two, pivots.ctypes.data, vector.ctypes.data, two, ctypes.byref(info))
    assert info.value == 0
    assert vector.tolist() == [-1j, 0.5j]


def test_unknown_routine() -> None:
    with pytest.raises(LookupError, match="dnothing"):
        routine_address("dnothing")
