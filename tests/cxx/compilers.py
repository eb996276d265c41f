"""Builds C++ text, after the header, with g++ or NVRTC."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest

from sdfgjit.cxx.expressions import header

# `exactly<T>(x)` compiles only if x has type T.
EXACTLY = """
template <class Wanted, class Actual> struct same;
template <class T> struct same<T, T> { using type = T; };
template <class Wanted, class Actual> SJ_FUNCTION typename same<Wanted, Actual>::type exactly(Actual x) { return x; }
"""
# Checks of the tests' own pointers would only take time.
SANITIZE = ("-fsanitize=undefined,float-cast-overflow", "-fno-sanitize=null,alignment,pointer-overflow,object-size")


def build(text: str, folder: Path, *flags: str) -> ctypes.CDLL:
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    source, library = folder / "test.cpp", folder / "test.so"
    source.write_text(header() + EXACTLY + text)
    options = ["-std=c++17", "-ffp-contract=off", "-nostdinc++", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    done = subprocess.run(["g++", *options, *flags, source, "-o", library], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:4000]
    return ctypes.CDLL(str(library))


def check_with_nvrtc(text: str) -> None:
    """It gives a cubin, and no warning."""
    nvrtc = pytest.importorskip("cupy.cuda").nvrtc
    program = nvrtc.createProgram(header() + EXACTLY + text, "test.cu", [], [])
    try:
        try:
            nvrtc.compileProgram(program, ["--gpu-architecture=sm_90", "--std=c++17", "--fmad=false"])
        finally:
            log = nvrtc.getProgramLog(program)
            assert not log, log[:4000]
        assert nvrtc.getCUBIN(program)
    finally:
        nvrtc.destroyProgram(program)
