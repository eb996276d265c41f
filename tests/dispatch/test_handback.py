"""Python gets the calls for which it is quicker, if it gives the same bits; and the user hears of what stays slow."""

import collections
import copy
import math
import random
import warnings

import numpy as np
import pytest

import sdfgjit
from sdfgjit.dispatch.compiling import compiling
from sdfgjit.dispatch.handback import budget, contests, referee
from sdfgjit.dispatch.handback.border import Crossing, Spent
from sdfgjit.dispatch.handback.exactness import inexact_lines
from sdfgjit.errors import SourceLine
from sdfgjit.frontend.tracer import trace


@pytest.fixture(autouse=True)
def no_replacements(monkeypatch):
    monkeypatch.setattr("sdfgjit.extension.replacements._replaced", [])


@pytest.fixture
def python_always_wins(monkeypatch):
    monkeypatch.setattr(referee.Referee, "_may_be_slower", lambda *_: True)
    monkeypatch.setattr(contests, "SHORT_CALL", -math.inf)
    monkeypatch.setattr(contests, "_MARGIN", math.inf)
    monkeypatch.setattr(referee, "_SLOW_ENTRY", 0)


def enters_program(compiled, *arguments, **keywords):
    """Whether a call runs compiled code. A stub is told to time it."""
    meter = compiled.stats.meter
    meter.untimed_bits, before = 0, meter.nanoseconds
    compiled(*arguments, **keywords)
    return meter.nanoseconds > before


def turns(compiled_seconds, python_seconds, count):
    contest, found = contests.Contest(), ""
    for _ in range(count):
        is_python = contest.is_pythons_turn()
        found += "P" if is_python else "c"
        contest.note_python(python_seconds) if is_python else contest.note_compiled(compiled_seconds)
        contest.patience = 1
    return found


def test_the_quicker_side_gets_the_calls():
    assert turns(2.0, 1.0, 20) == "c" + "P" * 15 + "cPPP"
    assert turns(1.0, 2.0, 20) == "cP" + "c" * 18
    assert turns(2e-5, 1e-5, 12) == "c" * 8 + "PPPP"


@pytest.mark.parametrize(
    ("function", "is_exact"),
    [
        (lambda a: np.sqrt(a * a + 1) / 3, True),
        (lambda a: (a > 0).sum() ** 2, True),
        (lambda a: a.sum(), False),
        (lambda a: a.cumsum(), False),
        (lambda a: a @ a, False),
        (lambda a: np.outer(a, a) @ np.outer(a, a), False),
        (lambda a: math.exp(a[0]), False),
        (lambda a: (a + 1j) * (a - 2j), False),
    ],
)
def test_exactness_is_read_from_the_graph(function, is_exact):
    with compiling():
        assert bool(inexact_lines(trace(function, {"a": np.ones(20)}).sdfg)) != is_exact


def counted(a, counts):
    counts[0] += 1
    return a * 2


def test_a_loser_leaves_calls_of_that_size_to_python_and_each_runs_once(python_always_wins):
    compiled, a, counts = sdfgjit.jit(counted), np.ones(10), np.zeros(1, int)
    assert [enters_program(compiled, a, counts) for _ in range(8)] == [True] + [False] * 7
    assert enters_program(compiled, np.ones(1000), counts)
    assert counts[0] == compiled.stats.calls == 9


@pytest.mark.parametrize(("function", "options"), [(lambda a: np.exp(a), {}), (lambda a: a * 2, {"strict": True})])
def test_other_programs_keep_all_calls(function, options, python_always_wins):
    compiled = sdfgjit.jit(function, **options)
    assert all(enters_program(compiled, np.ones(10)) for _ in range(6))


def test_a_continuation_does_not_round_what_python_has_run(python_always_wins):
    def sometimes_logs(a):
        return np.log(copy.copy(a)) if a[0] > 1 else a + 1

    compiled, large = sdfgjit.jit(sometimes_logs), np.random.default_rng(0).random(2000) + 1
    compiled(large - 1)
    assert all(np.array_equal(compiled(large), np.log(large)) for _ in range(20))


def test_a_program_with_real_work_gets_no_trial():
    def fills(a):
        for k in range(len(a)):
            a[k] = k * k % 7

    compiled = sdfgjit.jit(fills)
    assert all(enters_program(compiled, np.ones(1000)) for _ in range(30))


def test_a_tiny_function_goes_straight_to_python():
    compiled = sdfgjit.jit(lambda x, by=1: x + by)
    for keywords in {}, {"by": 2}:
        assert [compiled(1.5, **keywords) for _ in range(5)] == [1.5 + keywords.get("by", 1)] * 5
        assert not enters_program(compiled, 2.5, **keywords)
    assert enters_program(compiled, np.ones(3))
    assert not enters_program(compiled, 2.5)
    assert compiled.stats.calls == 14
    compiled.py_func.__code__ = (lambda x, by=1: x - by).__code__
    assert compiled(1.5) == 0.5


IS_BUSY = False


def test_a_function_that_may_have_work_is_not_tiny():
    def maybe(n):
        while IS_BUSY and n > 1:
            n //= 2
        return n

    compiled = sdfgjit.jit(maybe)
    assert all(enters_program(compiled, 8) for _ in range(6))


def spent(name, calls, seconds, is_loop=False, uses_library=False):
    return Spent(Crossing(name, SourceLine("model.py", 7), None, 0.0, is_loop, uses_library), calls, seconds)


def test_only_callbacks_that_could_be_avoided_are_worth_a_warning():
    assert "80% of a long call in callbacks.\nmodel.py:7: `draw`" in referee._advice(5, [spent("draw", 10**7, 4)])
    assert "the loop around f runs in Python" in referee._advice(5, [spent("the loop around f", 1, 4, True)])
    assert referee._advice(0.5, [spent("draw", 10**6, 0.4)]) is None
    assert referee._advice(5, [spent("draw", 10**6, 2), spent("np.fft.fft", 100, 3)]) is None
    assert referee._advice(5, [spent("the loop around np.fft.fft", 1, 5, True, True)]) is None


def test_a_slow_call_warns_once_with_its_line(monkeypatch):
    def shuffles(order):
        for _ in range(2000):
            random.shuffle(order)

    monkeypatch.setattr(referee, "LONG_CALL", 0)
    monkeypatch.setattr(referee, "_MOST_OF_A_CALL", 0)
    monkeypatch.setattr(Spent, "is_avoidable", True)
    compiled = sdfgjit.jit(shuffles, strict=True)
    with pytest.warns(sdfgjit.PerformanceWarning, match=r"(?s)random.shuffle.*Remedy") as caught:
        compiled(collections.UserList([1, 2]))
        compiled(collections.UserList([1, 2]))
    assert [each.filename for each in caught] == [__file__]


STEP = None


def test_a_function_that_keeps_compiling_warns_and_then_stops(monkeypatch):
    monkeypatch.setattr(budget, "_WORRYING", 2)
    monkeypatch.setattr(budget, "_RUINOUS", 3)
    compiled = sdfgjit.jit(lambda a: STEP(a))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for step in np.negative, np.abs, np.sqrt, np.square, np.floor, np.negative:
            monkeypatch.setitem(globals(), "STEP", step)
            assert np.array_equal(compiled(np.full(3, 4.0)), step(np.full(3, 4.0)))
    assert [each.category for each in caught] == [sdfgjit.PerformanceWarning]
    assert "failed guard: STEP" in str(caught[0].message)
    assert compiled.stats.compilation_count == 3
    assert enters_program(compiled, np.ones(3, np.float32))


def test_calls_that_compile_nothing_pay_off_the_debt():
    account = budget.Budget()
    for call in range(1, 1000, 2):
        account.charge(call)
    assert not account.is_worrying


def test_a_thin_loop_is_left_to_python_unless_it_has_work():
    def thin(rng, n):
        x = 0.0
        for _ in range(n):
            x = math.exp(-x) + rng.random()
        return x

    def thick(rng, n):
        x = 0.0
        for _ in range(n):
            x += rng.random()
            for _ in range(n):
                x = math.exp(-x)
        return x

    def callbacks(function, **options):
        return sdfgjit.jit(function, **options).explain(np.random.default_rng(0), 9).callbacks

    assert callbacks(thin) == ("the loop around rng.random",)
    assert callbacks(thin, strict=True) == callbacks(thick) == ("rng.random",)
