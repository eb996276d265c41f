"""Functions that Numba runs for us: its containers, and calls that are as direct as under its own decorator."""

import sys

import numpy as np
import pytest
from agreement import assert_same

import sdfgjit as nb

NUMBERS = np.arange(5.0)


def functions_entered(call):
    """The names of the Python functions that a repeated call goes through."""
    call()
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
    return names[1:]


def middle(a, scale=1.0):
    return [x * scale for x in a][len(a) // 2]


def test_typed_containers_go_in_and_come_out():
    @nb.njit(strict=True)
    def running_counts(keys):
        counts, found = {0: 0}, nb.typed.List.empty_list(nb.int64)
        for key in keys:
            counts[key] = counts.get(key, 0) + 1
            found.append(counts[key])
        return found, counts

    found, counts = running_counts(running_counts(np.array([7, 8, 7]))[0])
    assert (found[1], counts[1], counts[2]) == (2, 2, 1)


@pytest.mark.parametrize("signature", [None, "f8(f8[:], f8)"])
def test_a_repeated_call_goes_straight_to_numbas_code(signature):
    compiled = nb.njit(signature)(middle)
    assert functions_entered(lambda: compiled(NUMBERS, scale=2)) == ["call", "middle"]
    assert_same(4.0, compiled(NUMBERS, scale=2))


def test_other_arguments_still_get_pythons_meaning():
    compiled = nb.njit(lambda a: [x for x in a if x])
    assert compiled(NUMBERS) == compiled(NUMBERS) == [1, 2, 3, 4]
    assert [compiled([]), compiled([2, 1.5]), compiled({"a": 1})] == [[], [2, 1.5], ["a"]]


def test_a_helper_keeps_its_checks_outside_a_caller_without_them():
    item = nb.njit(lambda a, i: a[i] + len([i]))

    @nb.njit(parallel=True, boundscheck=False)
    def total(a):
        result = 0.0
        for i in nb.prange(len(a)):
            result += item(a, i)
        return result

    assert total(NUMBERS) == 15
    with pytest.raises(IndexError):
        item(NUMBERS, 5)


def test_prange_is_a_range_in_what_only_numba_compiles():
    @nb.cfunc("i8(i8)")
    def triangle(n):
        total = 0
        for i in nb.prange(n):
            total += i
        return total

    assert triangle.ctypes(5) == 10


def test_numbas_cache_sees_what_a_helper_has_frozen(tmp_path, monkeypatch):
    def run(offset):
        helper = nb.njit(lambda x: x + offset)
        compiled = nb.njit(lambda x: [helper(x)], cache=True)
        return compiled(1), len(compiled.numba_function.dispatcher.stats.cache_hits)

    monkeypatch.setattr(nb.config, "CACHE_DIR", str(tmp_path))
    assert [run(1), run(1), run(2)] == [([2], 0), ([2], 1), ([3], 0)]


def test_recompiling_takes_new_globals():
    offset = 1
    compiled = nb.njit(lambda x: [x + offset], fastmath=True)
    assert compiled(1) == compiled(1) == [2]
    offset = 2
    compiled.targetoptions["fastmath"] = False
    compiled.recompile()
    assert compiled(1) == [3]


def test_numbas_compile_results_can_be_asked_for():
    compiled = nb.njit(lambda x: x / 2)
    compiled.compile((nb.int64,))
    assert compiled.overloads[nb.int64,].signature == compiled.nopython_signatures[0] == nb.float64(nb.int64)
    assert not hasattr(nb.jit(middle), "overloads")


def test_a_helper_that_numba_inlines_sees_its_own_helpers():
    inner = nb.njit(lambda x: x * 2**62, inline="always")
    outer = nb.njit(lambda x: inner(x) + np.int64(1), inline="always")
    assert nb.njit(lambda x: [outer(x)])(4) == [1]
