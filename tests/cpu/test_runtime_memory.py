"""Buffers, their cache, and the arrays made over them."""

import ctypes
import gc
import pickle
import sys
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from forking import in_children_while
from numpy.typing import NDArray

from sdfgjit.cpu import runtime
from sdfgjit.cpu.runtime import bindings, cached_bytes, live_buffers, native, view

MIB = 1 << 20
FLOAT = np.dtype(np.float64)
ALLOCATE = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int64)
ADOPT = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_int, *[ctypes.c_char_p] * 2)
RETAIN = ctypes.CFUNCTYPE(None, ctypes.c_size_t)


def allocate(size: int, old: int = 0) -> int:
    return int(ALLOCATE(runtime.symbols()["sdfgjit_allocate"])(old, size))


def retain(buffer: int) -> None:
    RETAIN(runtime.symbols()["sdfgjit_retain"])(buffer)


def release(buffer):
    bindings.function("sdfgjit_release")(buffer)


def buffer_size(buffer):
    return ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(native.address("sdfgjit_buffer_size"))(buffer)


def adopt(buffer, dtype, shape, strides):
    """An array that takes over one reference to the buffer."""
    axes = [np.array(each, np.intp).tobytes() for each in (shape, strides)]
    return ADOPT(native.address("sdfgjit_adopt"))(buffer, np.dtype(dtype), len(shape), *axes)


def adopt_copy(source: NDArray[Any]) -> NDArray[Any]:
    buffer = allocate(source.nbytes)
    ctypes.memmove(buffer, source.ctypes.data, source.nbytes)
    array = adopt(buffer, source.dtype, source.shape, source.strides)
    assert array.ctypes.data == buffer
    return array


def churn(seed: int, rounds: int) -> None:
    """Replace buffers at random, checking that nobody else has been given the same memory."""
    random = np.random.default_rng(seed)
    held = [0] * 4
    for size in random.choice([8, 300, 5000, 140_000, 150_000, MIB], rounds).tolist():
        slot = random.integers(len(held))
        if old := held[slot]:
            assert ctypes.string_at(old, 1) == ctypes.string_at(old + buffer_size(old) - 1, 1) == bytes([seed])
        held[slot] = allocate(size, old)
        ctypes.memset(held[slot], seed, size)
    for buffer in held:
        release(buffer)


@pytest.fixture(autouse=True)
def no_leaks() -> Iterator[None]:
    gc.collect()
    before = live_buffers()
    yield
    gc.collect()
    assert live_buffers() == before


@pytest.mark.parametrize("size", [0, 1, 64, 1000, 131_008, 131_009, 131_072, 5 * MIB + 3])
def test_buffers_are_aligned_counted_and_usable(size: int) -> None:
    before = live_buffers()
    buffer = allocate(size)
    assert buffer >= 65536
    assert buffer % 64 == 0
    ctypes.memset(buffer, 0xFF, size)
    assert buffer_size(buffer) == size
    retain(buffer)
    release(buffer)
    assert live_buffers() == before + 1
    release(buffer)


@pytest.mark.parametrize("tag", [0, 1, 65535])
def test_tags_are_not_buffers(tag: int) -> None:
    retain(tag)
    release(tag)
    release(allocate(10, tag))


@pytest.mark.parametrize("size", [-1, -(2**63), 2**61, 2**63 - 1])
def test_impossible_sizes_give_null_and_release_the_old_buffer(size: int) -> None:
    assert allocate(size, allocate(100)) == 0


def test_the_old_buffer_is_reused_only_if_unshared_and_snug() -> None:
    first = allocate(MIB)
    assert allocate(MIB - 1000, first) == first
    assert buffer_size(first) == MIB - 1000
    retain(first)
    second = allocate(MIB, first)
    assert second != first
    for old, size in ((first, MIB // 2), (second, 2 * MIB)):
        new = allocate(size, old)
        assert new != old
        release(new)


def test_large_buffers_come_back_from_the_cache() -> None:
    first = allocate(3 * MIB)
    release(first)
    cached = cached_bytes()
    assert allocate(3 * MIB) == first
    assert cached_bytes() <= cached - 3 * MIB
    release(first)


def test_large_buffers_start_at_different_page_offsets() -> None:
    buffers = [allocate(11 * MIB) for _ in range(8)]
    assert len({buffer % 4096 for buffer in buffers}) > 4
    for buffer in buffers:
        release(buffer)


def test_a_miss_makes_room_first() -> None:
    for buffer in [allocate(20 * MIB) for _ in range(4)]:
        release(buffer)
    before = cached_bytes()
    buffer = allocate(41 * MIB)
    assert cached_bytes() <= max(before - 41 * MIB, MIB)
    release(buffer)


def test_the_cache_is_bounded() -> None:
    for buffer in [allocate(100 * MIB) for _ in range(12)]:
        release(buffer)
    assert cached_bytes() <= 1024 * MIB
    for buffer in [allocate(MIB // 4) for _ in range(200)]:
        release(buffer)
    assert cached_bytes() < 100 * MIB // 4


def test_threads_allocate_at_once() -> None:
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(1, 5), [2000] * 4))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_while_another_thread_allocates() -> None:

    def child() -> None:
        churn(1, 100)
        assert cached_bytes() > 0

    in_children_while(lambda: release(allocate(MIB)), child, forks=5)


@pytest.mark.parametrize(
    "source",
    [
        np.arange(6.0).reshape(2, 3),
        np.arange(6, dtype=np.complex64).reshape(2, 3).T,
        np.arange(24, dtype=np.int16).reshape(2, 3, 4).transpose(1, 2, 0),
        np.arange(100_000),
        np.array(2.5),
        np.array(["ab", "c"]),
        np.empty((3, 0, 2)),
    ],
    ids=["c", "fortran", "permuted", "large", "0-d", "zero-initialized", "empty"],
)
def test_adopted_arrays_are_ordinary(source: NDArray[Any]) -> None:
    array = adopt_copy(source)
    np.testing.assert_array_equal(array, source, strict=True)
    assert array.strides == source.strides
    assert array.base is None
    assert array.flags.owndata
    for flag in ("c_contiguous", "f_contiguous", "writeable", "aligned"):
        assert getattr(array.flags, flag) == getattr(source.flags, flag)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(array)), source)


def test_adopted_arrays_resize_and_take_new_state() -> None:
    array = adopt_copy(np.arange(4.0))
    array.resize(100_000, refcheck=False)
    assert array[:4].tolist() == [0, 1, 2, 3]
    assert not array[4:].any()
    array.resize(2, refcheck=False)
    assert array.tolist() == [0, 1]
    array.__setstate__(np.arange(3.0).__reduce__()[2])  # type: ignore[arg-type]
    assert array.tolist() == [0, 1, 2]
    array.resize(0, refcheck=False)


def test_adopt_takes_exactly_one_reference() -> None:
    before = live_buffers()
    buffer = allocate(8)
    retain(buffer)
    adopt(buffer, FLOAT, (1,), (8,))
    assert live_buffers() == before + 1
    release(buffer)


def test_adopt_leaves_numpy_its_own_allocator_even_when_it_fails() -> None:
    before = live_buffers()
    adopt_copy(np.ones(3))
    with pytest.raises(ValueError, match="negative"):
        adopt(allocate(8), FLOAT, (-1,), (8,))
    unrelated = np.ones(1000)
    assert live_buffers() == before
    assert unrelated.all()


def test_python_references_are_balanced() -> None:
    dtype = np.dtype([("x", np.float64)])
    base = np.zeros(1)
    before = sys.getrefcount(dtype), sys.getrefcount(base)
    for _ in range(10):
        adopt(allocate(8), dtype, (1,), (8,))
        view(base, base.ctypes.data, dtype, (1,), (8,), True)
    assert (sys.getrefcount(dtype), sys.getrefcount(base)) == before


def test_a_view_shares_memory_and_keeps_its_base_alive() -> None:
    base = adopt_copy(np.arange(6.0))
    backwards = view(base, base.ctypes.data + 40, FLOAT, (3,), (-16,), True)
    assert backwards.base is base
    assert not backwards.flags.owndata
    backwards[0] = 9
    assert base[5] == 9
    watcher = weakref.ref(base)
    del base
    assert backwards.tolist() == [9, 3, 1]
    assert watcher() is not None
    del backwards
    assert watcher() is None


@pytest.mark.parametrize(("shape", "strides"), [((), ()), ((0, 2), (16, 8)), ((4, 2), (0, 8))])
def test_read_only_views(shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
    base = np.ones(2)
    array = view(base, base.ctypes.data, FLOAT, shape, strides, False)
    np.testing.assert_array_equal(array, np.ones(shape), strict=True)
    assert not array.flags.writeable
