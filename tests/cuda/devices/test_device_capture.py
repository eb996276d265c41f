"""Recorded launches on every device."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sdfgjit_cuda.devices.interface import Pointer
from tests.cuda.devices.kernels import get, put


@pytest.fixture
def affine(module):
    launch = module.kernel("affine", "ppqdd")
    return lambda out, x, factor, term: launch(1, 32, 1, out.ptr, x.ptr, 1, float(factor), float(term))


@pytest.mark.parametrize("replays", [0, 1, 5])
def test_replays_come_between_earlier_and_later_work(device, affine, replays):
    x = put(device, np.zeros(1))
    affine(x, x, 1, 3)
    device.begin_capture()
    affine(x, x, 2, 0)
    affine(x, x, 1, -1)
    device.end_capture(replays)
    affine(x, x, 10, 0)
    assert get(device, x, 1) == 10 * (2 * 2**replays + 1)


def test_memory_that_is_dropped_in_a_capture_lasts_for_the_replays(device, affine):
    total, constant = put(device, np.zeros(1)), put(device, np.array([5.0]))
    device.begin_capture()
    affine(total, constant, 1, 0)
    del constant
    temporary = device.allocate(8)
    affine(temporary, total, 3, 0)
    affine(total, temporary, 1, 1)
    del temporary
    device.end_capture(3)
    assert get(device, total, 1) == 16


def test_memory_from_a_capture_outlives_it(device, affine):
    x = put(device, np.ones(1))
    device.begin_capture()
    affine(result := device.allocate(8), x, 2, 0)
    device.end_capture(1)
    other = put(device, np.zeros(1))
    assert (get(device, result, 1), get(device, other, 1)) == (2, 0)


def test_a_capture_refuses_other_work_and_goes_on(device, affine):
    x, host = put(device, np.ones(1)), np.zeros(8, np.uint8)
    device.begin_capture()
    try:
        for action in (
            device.begin_capture,
            lambda: device.upload(x.ptr, host),
            lambda: device.download(host, x.ptr),
            lambda: device.routine("daxpy", (1, 1.0, Pointer(x.ptr), 1, Pointer(x.ptr), 1)),
        ):
            with pytest.raises(RuntimeError, match="being captured"):
                action()
        affine(x, x, 2, 0)
    finally:
        device.end_capture(2)
    assert get(device, x, 1) == 4


def test_a_capture_ends_once(device):
    device.begin_capture()
    device.end_capture(2)
    with pytest.raises(RuntimeError, match="no capture has begun"):
        device.end_capture(1)


def test_other_threads_are_not_captured(device, affine):
    def work():
        affine(x := put(device, np.ones(1)), x, 7, 0)
        return get(device, x, 1)

    device.begin_capture()
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(work).result() == 7
    finally:
        device.end_capture(0)
