"""The mistakes that the emulator shows, and a GPU might hide."""

from functools import partial

import numpy as np
import pytest

from sdfgjit.errors import DeviceUnavailable
from sdfgjit_cuda.devices.emulator.device import Emulator
from sdfgjit_cuda.devices.interface import BuildError, KernelError, Pointer, Window
from tests.cuda.devices import kernels
from tests.cuda.devices.kernels import get, put

SOURCE = r"""#include <mma.h>
#define KERNEL extern "C" __global__ void
KERNEL half_wait() { if (threadIdx.x < 32) __syncthreads(); }
KERNEL two_barriers() {
    if (threadIdx.x < 32) __syncthreads();
    else __syncthreads();
}
KERNEL outside_own_mask() { __syncwarp(1); }
KERNEL read_outside_mask() { if (threadIdx.x < 8) __shfl_down_sync(0xFF, 1, 4); }
KERNEL read_exited_lane() { if (threadIdx.x < 8) __shfl_down_sync(~0u, 1, 4); }
KERNEL mixed_operations() { if (threadIdx.x % 2) __any_sync(~0u, 1); else __ballot_sync(~0u, 1); }
KERNEL odd_width() { __shfl_sync(~0u, 1, 0, 6); }
KERNEL trap() { if (threadIdx.x == 40) __trap(); __syncthreads(); }
KERNEL misaligned_atomic() { __shared__ int x[2]; atomicAdd((int*)((char*)x + 1), 1); }
__device__ void load_tile(int offset) {
    __shared__ __align__(32) double tile[256];
    nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 8, 8, 4, double> part;
    load_matrix_sync(part, tile + offset, 8, nvcuda::wmma::mem_row_major);
}
KERNEL misaligned_tile() { load_tile(1); }
KERNEL different_tiles() { load_tile(threadIdx.x % 2 * 64); }

KERNEL broadcast(double* out, long long writer, long long wait) {
    __shared__ double value;
    if (threadIdx.x == writer) value = 7;
    if (wait) __syncthreads();
    out[threadIdx.x] = value;
}
KERNEL inherit(double* out) {
    __shared__ double value;
    out[blockIdx.x] = value;
    value = 7;
}
KERNEL last_block(double* out) { *out = blockIdx.x; }
KERNEL copy(double* x, long long to, long long from) { x[to] = x[from]; }
KERNEL increment(double* x, long long i) { x[i] += 1; }
"""


@pytest.fixture
def module(emulator):
    return emulator.load(kernels.emulated_binary(SOURCE))


@pytest.fixture
def run(emulator, module):
    return partial(kernels.run, emulator, module)


@pytest.mark.parametrize("order", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("half_wait", "divergent barrier: 32 threads wait at line 3, and 32 have exited"),
        ("two_barriers", "divergent barrier: thread .* waits at line [56], and others at line [56]"),
        ("outside_own_mask", "line 8: its own lane is outside the mask 0x00000001"),
        ("read_outside_mask", "reads lane 8, which is outside the mask 0x000000ff"),
        ("read_exited_lane", "reads lane 8, which is not running"),
        ("mixed_operations", "deadlock: thread 0 waits at line 11"),
        ("odd_width", "invalid width"),
        ("trap", "thread 40, line 13: it called __trap"),
        ("misaligned_atomic", "atomic is misaligned"),
        ("misaligned_tile", "32-byte alignment"),
        ("different_tiles", "different wmma tiles"),
    ],
)
def test_undefined_behaviour_is_reported_and_the_next_launch_works(emulator, run, order, kernel, message):
    emulator.order = order
    with pytest.raises(KernelError, match=f"kernel `{kernel}`, block 0: .*{message}"):
        run(kernel, (1, 64, 1))
    run("broadcast", (1, 64, 1), out := np.zeros(64), 20, 1)
    assert (out == 7).all()


@pytest.mark.parametrize(("writer", "lucky_order"), [(0, "forward"), (63, "reverse")])
def test_a_missing_barrier_shows_in_one_order(emulator, run, writer, lucky_order):
    for order in ("forward", "reverse"):
        emulator.order = order
        run("broadcast", (1, 64, 1), out := np.zeros(64), writer, 0)
        assert (out == 7).all() == (order == lucky_order)


def test_the_order_can_alternate(emulator, run):
    emulator.order = "alternate"
    for expected in (4, 0, 4):
        run("last_block", (5, 1, 1), out := np.zeros(1))
        assert out[0] == expected
    with pytest.raises(ValueError, match="must be one of"):
        emulator.order = "random"


def test_each_block_starts_with_poisoned_shared_memory(run):
    run("inherit", (3, 1, 1), out := np.zeros(3))
    assert np.isnan(out).all()


def test_new_memory_is_poisoned(emulator):
    assert np.isnan(get(emulator, emulator.allocate(80), 10)).all()


@pytest.mark.parametrize(("index", "side"), [(-1, "before"), (4, "after")])
def test_guards_show_an_access_outside_an_allocation(emulator, module, index, side):
    x, copy = put(emulator, np.zeros(4)), module.kernel("copy", "pqq")
    with pytest.raises(KernelError, match=f"`copy` wrote {side} an allocation of 32 bytes"):
        copy(1, 1, 1, x.ptr, index, 0)
    with pytest.raises(KernelError, match=f"`increment` wrote {side}"):
        module.kernel("increment", "pq")(1, 1, 1, x.ptr, index)
    copy(1, 1, 1, x.ptr, 0, index)
    assert np.isnan(get(emulator, x, 1))


def test_guards_watch_routines_too(emulator):
    x, y = put(emulator, np.ones(5)), put(emulator, np.ones(4))
    with pytest.raises(KernelError, match="daxpy wrote after"):
        emulator.routine("daxpy", (5, 1.0, Pointer(x.ptr), 1, Pointer(y.ptr), 1))


def test_a_host_address_is_refused(emulator, module):
    host = np.zeros(8, np.uint8)
    address = host.ctypes.data
    for action in (
        lambda: module.kernel("last_block", "p")(1, 1, 1, address),
        lambda: emulator.upload(address, host),
        lambda: emulator.download(host, address),
        lambda: emulator.routine("daxpy", (1, 1.0, Pointer(address), 1, Pointer(address), 1)),
    ):
        with pytest.raises(ValueError, match="is a copy from the host missing"):
            action()


def test_a_copy_must_be_inside_a_live_allocation(emulator):
    memory, host = emulator.allocate(8), np.zeros(8, np.uint8)
    with pytest.raises(ValueError, match="8 bytes at offset 1 of an allocation of 8"):
        emulator.upload(memory.ptr + 1, host)
    address = memory.ptr
    del memory
    with pytest.raises(ValueError, match="in no allocation"):
        emulator.download(host, address)


def test_an_array_does_not_reach_the_host_unasked(emulator):
    memory = emulator.allocate(8)
    with pytest.raises(TypeError, match="not converted to NumPy implicitly"):
        np.asarray(emulator.array(Window(memory, memory.ptr, np.dtype(float), (1,), (8,))))


def test_a_signature_must_be_that_of_the_source(module):
    with pytest.raises(TypeError, match="has the signature 'pqq', not 'pqd'"):
        module.kernel("copy", "pqd")


@pytest.mark.parametrize(
    ("source", "message"),
    [("#include <cstdint>", "cstdint"), ("void f(long long* x) { atomicAdd(x, 1LL); }", "atomicAdd")],
)
def test_what_nvrtc_lacks_does_not_compile(emulator, source, message):
    with pytest.raises(BuildError, match=message):
        emulator.build(source, [])


def test_a_missing_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    with pytest.raises(DeviceUnavailable, match=r"needs a C\+\+ compiler.*absent"):
        Emulator()
