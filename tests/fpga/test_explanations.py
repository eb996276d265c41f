"""`explain` gives the reasons that the passes have recorded."""

import ctypes
from ctypes.util import find_library

import numpy as np

import sdfgjit
from sdfgjit.extension import NativeFunction
from sdfgjit.passes.manager import recording

VECTOR, MATRIX = np.ones(900), np.eye(30)


def explained(function, *arguments):
    return str(sdfgjit.jit(function, target="fpga", strict=True).explain(*arguments))


def test_a_loop_without_streams_says_why():
    assert "a pipelined loop without streams, since it may raise" in explained(
        lambda x, k: x[k], VECTOR, np.ones(9, int)
    )


def test_what_stays_on_the_host_says_why():
    def function(x, a, steps):
        for _ in range(steps):
            x *= 2
            print(x[0])
        return np.linalg.cholesky(a)

    text = explained(function, VECTOR, MATRIX, 3)
    assert "host: runs this loop and launches on each trip, since it calls Python" in text
    assert "host: there is no hardware for Cholesky" in text


def test_a_nest_that_joins_no_region_is_remarked_on():
    def function(x, y):
        x *= 2
        y += 1

    with recording() as runs:
        sdfgjit.jit(function, target="fpga", strict=True).to_sdfg(VECTOR, np.ones(500))
    remarks = [remark.text for run in runs if run.name == "Streaming" for remark in run.remarks]
    assert remarks == ["starts a region of its own, since it shares no stream with the region before it"]


def test_a_native_function_stays_on_the_host():
    gamma = NativeFunction(ctypes.CDLL(find_library("m")).tgamma, [float], float)

    def function(x):
        for i in range(len(x)):
            x[i] = gamma(x[i])

    assert "host: there is no hardware for tgamma" in explained(function, VECTOR)
    sdfgjit.jit(function, target="fpga", strict=True)(x := np.arange(1.0, 6.0))
    assert list(x) == [1, 1, 2, 6, 24]
