"""Types and constants have NumPy's bytes."""

import ctypes
from pathlib import Path

import numpy as np

from sdfgjit.cxx.expressions import literal, type_name
from sdfgjit.ir.data import DType
from tests.cpu.test_scalar import COMPLEX128, DTYPES, FLOAT32, FLOAT64, INT64, Array, special_values
from tests.cxx.compilers import build, check_with_nvrtc


def constants(dtype: DType) -> Array:
    if dtype.kind == "b":
        return special_values(dtype)
    noise = np.frombuffer(np.random.default_rng(0).bytes(40 * dtype.itemsize), dtype)
    signalling = {"f": np.array([0xFF800001] * 2, "u4"), "d": np.array([0x7FF0000000000001] * 2, "u8")}
    nans = signalling.get(dtype.char.lower(), noise[:0]).view(dtype)
    return np.concatenate([special_values(dtype), noise, nans])


def source(qualifier: str) -> str:
    lines = []
    for dtype in DTYPES:
        name = type_name(dtype)
        lines += [
            f"static_assert(sizeof({name}) == {dtype.itemsize} && alignof({name}) == {dtype.alignment});",
            f"static_assert(__is_trivially_copyable({name}));",
            f'extern "C" {qualifier} void fill_{dtype}({name}* out) {{',
            *(f"*out++ = exactly<{name}>({literal(value, dtype)});" for value in constants(dtype)),
            "}",
        ]
    return "\n".join(lines)


def test_literals_keep_their_bits(tmp_path: Path) -> None:
    library = build(source(""), tmp_path, "-O1")
    for dtype in DTYPES:
        want = constants(dtype)
        got = np.zeros_like(want)
        library[f"fill_{dtype}"](ctypes.c_void_p(got.ctypes.data))
        assert got.tobytes() == want.tobytes(), dtype


def test_literals_compile_for_the_gpu() -> None:
    check_with_nvrtc(source("__global__"))


def test_literals_are_readable() -> None:
    assert [literal(x, FLOAT64) for x in (2, -0.0, 0.1, 1e300)] == ["2.0", "(-0.0)", "0.1", "1.0e+300"]
    assert [literal(x, FLOAT32) for x in (0.1, 1e300)] == ["0.1f", "sj::infinity<float>()"]
    assert [literal(x, INT64) for x in (True, -3, 2**64 - 1)] == ["1LL", "(-3LL)", "(-1LL)"]
    assert literal(1 - 2j, COMPLEX128) == "sj::make_complex(1.0, (-2.0))"
