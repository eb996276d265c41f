"""`explain` gives the passes' own reasons, for the code that the call's sizes run. It needs no device."""

import ctypes
from ctypes.util import find_library

import numpy as np
import pytest

import sdfgjit
from sdfgjit.extension import NativeFunction

LARGE, SMALL = np.ones(100_000), np.ones(100)


def explained(function, *arguments, **options):
    return str(sdfgjit.jit(function, target="cuda", strict=True, **options).explain(*arguments))


def until_small(u, steps):
    for _ in range(steps):
        u[1:-1] = (u[2:] + u[:-2]) / 4
        if u[1] < 0.1:
            break


def shrinking(u, steps):
    for k in range(steps):
        u[k + 1 :] = u[k:-1] / 2


def running_total(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i]
        x[i] = total


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (until_small, "the host waits for the device on each trip"),
        (shrinking, "a launch or a size depends on the trip"),
    ],
)
def test_a_loop_that_is_launched_trip_by_trip_says_why(function, reason):
    assert f"is not replayed as a CUDA graph: {reason}" in explained(function, LARGE, 50)


def test_a_reason_is_not_given_for_an_arm_that_does_not_run():
    text = explained(until_small, SMALL, 50)
    assert "runs in kernel 1" in text and "CUDA graph" not in text


def test_a_total_that_keeps_its_order_says_why():
    assert "is not parallel: its total keeps its rounding without `fastmath`" in explained(running_total, LARGE)
    assert "is not parallel" not in explained(running_total, LARGE, fastmath=True)


def test_an_optional_pass_can_be_switched_off(monkeypatch):
    def halve(u, steps):
        for _ in range(steps):
            u[1:] = u[:-1] / 2

    assert "are replayed as a CUDA graph" in explained(halve, LARGE, 50)
    monkeypatch.setenv("SDFGJIT_SKIP_PASSES", "Graphs")
    assert "CUDA graph" not in explained(halve, LARGE, 50)


def test_a_native_function_of_the_hosts_is_refused():
    gamma = NativeFunction(ctypes.CDLL(find_library("m")).tgamma, [float], float)

    def function(x):
        for i in range(len(x)):
            x[i] = gamma(x[i])

    with pytest.raises(sdfgjit.UnsupportedError, match="the native function tgamma on a GPU"):
        sdfgjit.jit(function, target="cuda", strict=True).to_sdfg(LARGE)
