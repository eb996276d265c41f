"""Printed indices have the value that `Index.evaluate` gives."""

import ctypes
import itertools
from pathlib import Path

import pytest

from sdfgjit.cxx.expressions import index_text
from sdfgjit.ir.index import as_index, maximum, minimum, symbol
from tests.cxx.compilers import SANITIZE, build, check_with_nvrtc

a, b = symbol("a"), symbol("b")
INDICES = [
    *map(as_index, (0, -1, 2**40, -(2**63))),
    *(a, -a, a - b, 3 - a, -a * b - 2 * b, 2**40 * a + 2**33, a * a * b + 1, maximum(a, 0) - 2**63),
    *(a // 2, (a - b) // 8, (a + 1) // 3, a // -3, a // b, -(a // 4), a % 5, a % b, (a // 3) // (b // 2)),
    *(as_index(7) // b, minimum(a, 2), maximum(a - 1, -b), 2 * minimum(a // 2, maximum(b, 0)) * b),
]


def source(qualifier: str) -> str:
    stores = "\n".join(f"*out++ = exactly<long long>({index_text(index, str)});" for index in INDICES)
    return f'extern "C" {qualifier} void evaluate(long long* out, long long a, long long b) {{ {stores} }}'


def test_values(tmp_path: Path, capfd: pytest.CaptureFixture[str]) -> None:
    library, out = build(source(""), tmp_path, *SANITIZE), (ctypes.c_longlong * len(INDICES))()
    for x, y in itertools.product([*range(-9, 10), 10**6, -(10**6)], repeat=2):
        library.evaluate(out, ctypes.c_longlong(x), ctypes.c_longlong(y))
        assert list(out) == [index.evaluate({"a": x, "b": y}) for index in INDICES]
    assert not capfd.readouterr().err


def test_indices_compile_for_the_gpu() -> None:
    check_with_nvrtc(source("__global__"))


def test_indices_are_readable() -> None:
    assert index_text(a, str.upper) == "A"
    assert index_text(2 * a * b - a + 1, str.upper) == "(2 * A * B - A + 1)"
    assert index_text((a + 1) // 4, str.upper) == "((A + 1) >> 2)"
