"""What `explain` and `profile` compile is the code that runs."""

import re

import numpy as np
import pytest

import sdfgjit
from sdfgjit.cpu.codegen.module import lower
from sdfgjit.cpu.machine import host
from sdfgjit.cpu.vector_report import vector_lanes
from sdfgjit.ir.bodies import walk


def long_body(a, b):
    counts = np.zeros(len(a))
    counts[3] = 1
    return np.exp(a) * b + np.sqrt(b) / a, counts


def many_trips(n):
    total = 0
    for i in range(n):
        total ^= i
    return total


ONES = np.ones(1000)


def without_marks(text):
    return re.sub(r'(, )?!\{!"sdfgjit\.loop", i64 \d+\}', "", text)


@pytest.mark.parametrize(("function", "arguments"), [(long_body, (ONES, ONES)), (many_trips, (9,))])
def test_marks_change_nothing_else_and_name_the_graphs_own_loops(function, arguments):
    sdfg = sdfgjit.jit(function).to_sdfg(*arguments)
    plain, marked = (lower(sdfg, host(), False, marks_loops=marks) for marks in (False, True))
    assert without_marks(marked.module.text()) == plain.module.text()
    assert set(marked.marked_loops) & set(walk(sdfg.body))


@pytest.mark.skipif(host().vector_bits < 256, reason="narrower vectors are left to LLVM")
def test_a_prefetching_loop_is_reported_with_its_width():
    sdfg = sdfgjit.jit(long_body).to_sdfg(ONES, ONES)
    assert "llvm.prefetch" in lower(sdfg, host(), False).module.text()
    widths = [lanes for loop, lanes in vector_lanes(sdfg, False).items() if "a" in loop.reads]
    assert max(widths) == host().vector_bits // 64


def test_a_profile_times_a_fill_that_may_be_skipped():
    assert "np.zeros" in str(sdfgjit.jit(long_body).profile(ONES, ONES))
