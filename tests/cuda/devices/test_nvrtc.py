"""Real cubins, which need no GPU."""

import struct

import pytest

from sdfgjit_cuda.devices import nvrtc
from sdfgjit_cuda.devices.interface import BuildError
from tests.cuda.devices.kernels import SOURCE, kernel_names

cupy = pytest.importorskip("cupy")

ARITHMETIC = """extern "C" __global__ void arithmetic(float* x, double* y) {
    x[0] = x[1] * x[2] + x[3], x[4] = x[5] / x[6], x[7] = sqrtf(x[8]), y[0] = y[1] * y[2] + y[3];
}"""
HUNGRY = """
extern "C" __global__ void modest(double* x) { *x = 1; }
extern "C" __global__ void __launch_bounds__(1024, 2) hungry(volatile double* x) {
    double kept[40];
    _Pragma("unroll") for (int i = 0; i < 40; ++i) kept[i] = x[i];
    _Pragma("unroll") for (int i = 0; i < 40; ++i) x[i] = kept[39 - i];
}"""


def test_the_test_kernels_and_mma_h_compile_for_sm_90():
    cubin, usage = nvrtc.compile_cubin(SOURCE)
    assert cubin[:4] == b"\x7fELF"
    assert struct.unpack_from("<H", cubin, 18) == (190,)  # EM_CUDA
    assert b"-arch sm_90" in cubin
    assert sorted(usage) == sorted(kernel_names(SOURCE))
    assert {name: kernel.shared_bytes for name, kernel in usage.items() if kernel.shared_bytes} == {"block_sums": 8192}
    assert all(kernel.registers > 0 and kernel.spilled_bytes == 0 for kernel in usage.values())


def test_another_architecture_can_be_chosen():
    assert {"sm_80", "sm_90"} <= set(nvrtc.architectures())
    assert b"-arch sm_80" in nvrtc.compile_cubin(ARITHMETIC, "sm_80").cubin


def test_spills_are_reported_for_each_kernel_every_time():
    usage = nvrtc.compile_cubin(HUNGRY).usage
    assert usage["modest"].spilled_bytes == usage["modest"].stack_bytes == 0
    assert usage["hungry"].registers <= 32
    assert usage["hungry"].spilled_bytes > 0
    assert usage["hungry"].stack_bytes > 0
    assert nvrtc.compile_cubin(HUNGRY).usage == usage


def test_a_build_error_has_the_log():
    with pytest.raises(BuildError, match=r'(?s)for sm_90.*kernels\.cu\(2\).*"missing" is undefined'):
        nvrtc.compile_cubin("__global__ void broken(int* x) {\n *x = missing; }")


def test_arithmetic_is_neither_fused_nor_flushed_nor_approximate(monkeypatch):
    bindings, listings = cupy.cuda.nvrtc, []
    get_cubin = bindings.getCUBIN

    def spy(program):
        listings.append(bindings.getPTX(program).decode())
        return get_cubin(program)

    monkeypatch.setattr(bindings, "getCUBIN", spy)
    nvrtc.compile_cubin(ARITHMETIC)
    (ptx,) = listings
    # With a rounding mode in their names, the assembler may not fuse them either.
    for instruction in ("mul.rn.f32", "add.rn.f32", "mul.rn.f64", "add.rn.f64", "div.rn.f32", "sqrt.rn.f32"):
        assert instruction in ptx
    assert "fma." not in ptx
    assert ".ftz" not in ptx
