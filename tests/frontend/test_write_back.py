"""Attributes, globals and closure cells that a loop updates."""

import math
import signal
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.frontend.callbacks import write_back

CLOCK, FIELD = 0.0, None


def opaque(function):
    """A callable that the tracer cannot follow."""
    return eval("lambda function: lambda *args: function(*args)")(function)


def simulation(n):
    return lambda rng: (SimpleNamespace(t=0.0, dt=0.5, steps=0, u=rng.random(4)), n)


@pytest.fixture
def write_backs(monkeypatch):
    """The number of rows in each write-back."""
    seen, write = [], write_back._write_dirty
    monkeypatch.setattr(write_back, "_write_dirty", lambda *given: (seen.append(len(given) - 1), write(*given)))
    return seen


def advance(state, n):
    for _ in range(n):
        state.t += state.dt
        state.steps += 1
        state.u = state.u * 0.5 + state.t
        state.last = state.t
    return state.u


def test_a_time_loop_writes_back_seldom(write_backs):
    agree(advance, simulation(3000), simulation(0), simulation(1))
    assert set(write_backs) == {4} and len(write_backs) < 1000


def test_an_exception_finds_the_latest_values(write_backs):
    def run(state, n):
        for i in range(n):
            state.t += 1
            state.dt = math.sqrt(5 - i)
            state.u = state.u + 1

    agree(run, simulation(9))
    assert write_backs


@pytest.mark.parametrize("start", [0, 2**55])
def test_an_exit_finds_the_latest_values(start):
    def grow(state, n):
        while True:
            state.t += 1
            state.steps = state.steps * 3 + start + 1
            if state.t > n:
                return 1

    agree(lambda state, n: grow(state, n) + state.t, simulation(9))


def test_a_callback_sees_and_changes_the_values():
    @opaque
    def look(state):
        state.seen.append(state.t)
        state.t *= 2

    def run(state, n):
        for i in range(n):
            if i % 3 == 2:
                look(state)
            state.t += state.dt

    agree(run, *[lambda rng: (SimpleNamespace(t=0.0, dt=0.5, seen=[]), 10)] * 2)


def test_a_loop_that_also_stores_to_an_array_writes_through(write_backs):
    def run(state, n):
        for _ in range(n):
            state.u += 1
            state.t += 1

    agree(run, simulation(5))
    assert not write_backs


def test_new_attributes_come_in_order():
    def run(state, n):
        for i in range(n):
            if i % 2:
                state.odd = i
            else:
                state.even = i

    agree(run, simulation(3))


class Slotted:
    __slots__ = ("t",)

    def __init__(self):
        self.t = 0


def test_a_store_that_raises_does_so_at_once():
    def run(state, n):
        for i in range(n):
            state.t += 1
            state.unknown = i

    state = Slotted()
    with pytest.raises(AttributeError):
        sdfgjit.jit(run, strict=True)(state, 5)
    assert state.t == 1


def count_up(state):
    while state.t < 1e13:
        state.t += 1
        state.dt = state.t * 2


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
def test_a_signal_finds_a_state_that_the_loop_has_been_in():
    compiled, state = sdfgjit.jit(count_up, strict=True), SimpleNamespace(t=1.0, dt=2.0)
    compiled(SimpleNamespace(t=1e13 - 2, dt=2.0))

    def interrupt(*_):
        if state.t > 1:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
            compiled(state)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert state.dt == 2 * state.t


def test_a_thread_sees_progress_and_stops_the_loop():
    def run(state):
        while not state.stop:
            state.t += 1

    state = SimpleNamespace(t=0.0, stop=False)
    worker = threading.Thread(target=sdfgjit.jit(run, strict=True), args=[state], daemon=True)
    worker.start()
    while worker.is_alive():
        state.stop = state.stop or state.t > 10_000
        worker.join(0.01)
    assert state.t > 10_000


def tick():
    global CLOCK
    CLOCK += 0.25


def evolve(n):
    global FIELD
    for _ in range(n):
        FIELD = FIELD + CLOCK
        tick()
    return FIELD.copy(), CLOCK


def reset(n):
    global CLOCK, FIELD
    CLOCK, FIELD = 0.5 * n, np.ones(3)
    return (n,)


def test_globals_need_no_callback():
    compiled = agree(evolve, lambda rng: reset(4), lambda rng: reset(0))
    assert not compiled.explain(4).callbacks
    compiled(*reset(2))
    assert (CLOCK, FIELD[0]) == (1.5, 3.25)


def test_a_global_that_is_also_read_from_its_module():
    module = sys.modules.get(__name__) or pytest.skip("the module is not registered")

    def run(n):
        total = 0.0
        for _ in range(n):
            total += module.CLOCK
            tick()
        return total

    agree(run, lambda rng: reset(4))


def test_a_global_that_is_assigned_before_it_is_read():
    def run(n):
        global CLOCK
        if n > 2:
            CLOCK = 7.0
        return CLOCK

    agree(run, lambda rng: reset(4), lambda rng: reset(1))


def counter():
    count = 0

    def add(k):
        nonlocal count
        count += k

    return add, lambda: count


def test_a_cell_that_two_outside_functions_share():
    def run(add, get, n):
        total = 0
        for i in range(n):
            total += get()
            add(i)
        return total

    def only_adds(add, get, n):
        for i in range(n):
            add(i)

    for function in run, only_adds:
        agree(function, *[lambda rng: (*counter(), 5)] * 2)


def test_a_cell_of_the_function_itself():
    def run(a, factor):
        total = 1

        def add(k):
            nonlocal total
            total = total * factor + k

        for i in range(len(a)):
            a[i] = 1
            if i % 2:
                add(i)
        return total

    compiled = agree(run, lambda rng: (np.zeros(9), 2), lambda rng: (np.zeros(9), 2**29))
    assert not compiled.explain(np.zeros(9), 2).callbacks
