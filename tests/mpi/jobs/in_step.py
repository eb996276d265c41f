"""The ranks stay in step when their elements differ, when one of them raises, and when Python keeps an array."""

import functools
import signal

import numpy as np
import pytest
from mpi4py import MPI

import sdfgjit
from sdfgjit_mpi import DistributedArray
from tests.mpi.jobs.distributed import jit, random, scattered
from tests.mpi.jobs.serial import RANK, SIZE

world, LAST = MPI.COMM_WORLD, SIZE - 1
for_mpi = sdfgjit.jit(target="mpi", strict=True)
in_python = functools.lru_cache(0)
saved = None


def smooth(u):
    u[1:-1] = 0.5 * (u[:-2] + u[2:])


def smoothed(u, times=1):
    u = u.copy()
    for _ in range(times):
        smooth(u)
    return u


def own(*shape):
    return np.random.default_rng(RANK).random(shape)


def check_different_elements_are_an_error():
    def walled(u):
        u[0] = 1
        smooth(u)

    def stepped(u, parameters):
        t = 0.0
        while t < 1:
            smooth(u)
            t += parameters[0]

    def swapped(u, v):
        for _ in range(len(u)):
            v[:] = np.roll(u, 1, 0)
            u, v = v, u

    one_off, table = random(40, 9), own(9)
    one_off[0, 3] += RANK
    for name, function, arguments in (
        ("u", smooth, [one_off]),
        ("u", walled, [own(40, 9)]),
        ("u", swapped, [own(40, 9), np.zeros((40, 9))]),
        ("parameters", stepped, [random(40, 9), np.array([0.2 * (1 + RANK)])]),
        ("table", lambda u: u * table, [random(40, 9)]),
    ):
        before = arguments[0].copy()
        with pytest.raises(ValueError, match=f"different elements in `[^`]*{name}`\\."):
            for_mpi(function)(*arguments)
        assert np.array_equal(arguments[0], before)


def check_room_for_results_may_come_from_empty():
    def whole(a, out):
        out[:] = 2 * a

    def inside(a, out):
        out[1:-1] = a[2:]
        return out[1:-1].max(0)

    def in_pieces(a, out):
        out[0], out[1:] = 0, a[:-1]
        a += out

    def recurrence(a, out):
        out[0] = a[0]
        for i in range(1, len(a)):
            out[i] = out[i - 1] + a[i]

    def swapped(a, out):
        for _ in range(len(a)):
            out[:] = np.roll(a, 1, 0) + 1
            a, out = out, a

    for function in (whole, inside, in_pieces, recurrence, swapped):
        wanted, found = (random(40, 9), world.bcast(own(40, 9))), (random(40, 9), own(40, 9))
        assert np.array_equal(for_mpi(function)(*found), function(*wanted))
        assert np.array_equal(wanted, found), function.__name__
    assert for_mpi(lambda a, like: a[: len(like)].sum())(np.ones(40), own(30)) == 30


class Unpicklable(KeyError):
    def __reduce__(self):
        raise TypeError("not this one")


def check_an_exception_in_one_ranks_callback_reaches_all():
    raised = {}

    @in_python
    def checkpoint():
        if RANK in raised:
            raise raised[RANK]

    @for_mpi
    def run(u):
        for _ in range(2):
            smooth(u)
            checkpoint()

    for errors, kind, text in (
        ({LAST: OSError(28, "disk full")}, OSError, "disk full"),
        ({0: KeyboardInterrupt("stop")}, KeyboardInterrupt, "stop"),
        ({LAST: Unpicklable("odd")}, KeyError, "odd"),
        ({0: MemoryError("first"), LAST: TypeError("last")}, MemoryError, "first"),
    ):
        raised.clear()
        run(u := random(40, 9))
        assert np.array_equal(u, smoothed(random(40, 9), 2))
        raised.update(errors)
        with pytest.raises(kind, match=text):
            run(u := random(40, 9))
        assert np.array_equal(u, smoothed(random(40, 9)))


def check_an_exception_reaches_ranks_that_are_in_a_further_call():
    inner = for_mpi(smooth)

    @in_python
    def helper():
        if RANK == LAST:
            raise OSError("no file")
        inner(random(40, 9))

    with pytest.raises(OSError, match="no file"):
        for_mpi(lambda u: (smooth(u), helper()))(random(40, 9))
    inner(u := random(40, 9))
    assert np.array_equal(u, smoothed(random(40, 9)))


def check_results_of_different_shapes_are_an_error_on_all():
    ragged = in_python(lambda: np.ones(3 + RANK))
    with pytest.raises(ValueError, match="a callback gave"):
        for_mpi(lambda u: u.sum() + ragged().sum())(random(40, 9))


def check_a_signal_on_one_rank_reaches_all():
    def ring(*_):
        raise TimeoutError("out of time")

    @in_python
    def set_alarm():
        if RANK == LAST and is_armed:
            signal.setitimer(signal.ITIMER_REAL, 0.01)

    @for_mpi
    def run(u, trips):
        smooth(u)
        set_alarm()
        x = 0.5
        while trips > 0:
            x, trips = np.cos(x), trips - 1
        return x

    signal.signal(signal.SIGALRM, ring)
    is_armed = False
    for _ in range(2):
        run(random(40, 9), 10)
    is_armed = True
    with pytest.raises(TimeoutError, match="out of time"):
        run(u := random(40, 9), 10_000_000)
    assert np.array_equal(u, smoothed(random(40, 9)))
    for_mpi(smooth)(u)
    assert np.array_equal(u, smoothed(random(40, 9), 2))


class Model:
    def __init__(self, u=None):
        self.u = u

    def clamp(self):
        self.u = np.clip(self.u, 0, 1, out=self.u)


class Slotted:
    __slots__ = "u", "unset"


def check_an_attribute_entry_or_global_gets_the_array_itself():
    @jit
    def store(u, model, slotted, table):
        global saved
        model.u = slotted.u = table["u"] = saved = u
        smooth(u)

    for _ in range(2):
        store(u := scattered(random(40, 9)), model := Model(), slotted := Slotted(), table := {})
        assert model.u is slotted.u is table["u"] is saved is u
        jit(Model.clamp)(model)
        assert model.u is u and jit(lambda u: Model(u))(u).u is u
        u.local[:] *= 2
        assert np.array_equal(u.gather(), 2 * smoothed(random(40, 9)))


def check_what_else_python_keeps_stays_whole():
    kept, seen = [], []
    look = in_python(lambda: seen.append(kept[0].copy()))

    @jit
    def keep(u):
        kept.append(u[1:])

    @jit
    def watched(u):
        smooth(u)
        look()
        smooth(u)

    keep(u := scattered(whole := random(40, 3, 3)))
    jit(smooth)(u)
    assert np.array_equal(kept[0], smoothed(whole)[1:])
    watched(jit(lambda u: u.reshape(len(u), -1))(u))
    assert np.array_equal(seen, [smoothed(whole, 2)[1:]]) and np.array_equal(kept[0], smoothed(whole, 3)[1:])
    with pytest.raises(ValueError, match="read-only"):
        u.local[:] = 0
    if RANK:
        kept.clear()
    jit(smooth)(u)
    assert RANK or np.array_equal(kept.pop(), smoothed(whole, 4)[1:])
    u.local[:] = 0


def check_an_exception_gathers_no_distributed_array():
    @in_python
    def fail():
        raise OSError("no file")

    huge = DistributedArray.zeros((SIZE * 2**18, 2**18))
    with pytest.raises(OSError, match="no file"):
        jit(lambda a: (a[0, 0], fail()))(huge)
    huge.local[0, 0] = 1


def check_a_return_in_mid_loop():
    def until(u, v, limit):
        inner = u[1:-1]
        for step in range(100):
            v[1:-1] = 0.5 * (u[:-2] + u[2:])
            total = v + step
            if np.abs(v - u)[1:-1].max() < limit:
                return step, inner, total
            inner[:] = v[1:-1]
        return -1, inner * 2, u + 1

    whole = lambda each: each.gather() if isinstance(each, DistributedArray) else each  # noqa: E731
    for place in (np.copy, scattered):
        for limit in (2.0, 0.1, 0.0):
            wanted, found = [random(40, 9), np.zeros((40, 9))], [place(random(40, 9)), place(np.zeros((40, 9)))]
            wanted += until(*wanted, limit)
            found += for_mpi(until)(*found, limit)
            assert all(np.array_equal(ours, whole(theirs)) for ours, theirs in zip(wanted, found, strict=True))


def check_python_goes_on_from_a_wide_integer():
    def powers(u, steps):
        power, inner = 1, u[1:-1]
        for _ in range(steps):
            doubled = u * 2
            smooth(u)
            power *= 1000
            inner += doubled[2:] * (power % 7)
        return power

    for place in (np.copy, scattered):
        compiled = for_mpi(powers)
        for steps in (3, 9, 9):
            assert compiled(found := place(random(40, 9)), steps) == powers(wanted := random(40, 9), steps)
            assert np.array_equal(found if place is np.copy else found.gather(), wanted)


def check_a_call_that_is_certain_to_raise_on_one_rank():
    with pytest.raises(ValueError, match="the ranks must all call"):
        for_mpi(lambda a, b: a + b)(np.ones(40), np.ones(40 + RANK))
