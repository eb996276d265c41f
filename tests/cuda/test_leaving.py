"""Leaving a function for CUDA early, by an exception or a `return`, is safe and leaves what Python would."""

import functools
import traceback

import numpy as np
import pytest

import sdfgjit
from tests.cuda.running import floats


def test_a_traceback_may_show_its_locals(cuda):
    @sdfgjit.jit(target="cuda", strict=True)
    def eigenvalues(a):
        return np.linalg.eigvals(a * 2)

    for place in (np.copy, cuda.array):
        with pytest.raises(np.linalg.LinAlgError) as caught:
            eigenvalues(place(np.full((3, 3), np.nan)))
        shown = "".join(traceback.TracebackException.from_exception(caught.value, capture_locals=True).format())
        assert "a = array([[nan" in shown


def test_so_may_that_of_an_error_of_the_device(cuda, monkeypatch):
    def fail(target, address):
        raise RuntimeError("the device is lost")

    monkeypatch.setattr(cuda.device, "download", fail)
    with pytest.raises(RuntimeError) as caught:
        sdfgjit.jit(lambda a: a * 2, target="cuda", strict=True)(np.ones(3))
    assert "is lost" in "".join(traceback.TracebackException.from_exception(caught.value, capture_locals=True).format())


def test_a_callback_may_show_the_locals_of_its_callers(cuda):
    shown = []

    class Debugger:
        @functools.lru_cache(0)  # noqa: B019  (So that it is not followed.)
        def stop(self):
            frames = traceback.walk_stack(None)
            shown.extend(traceback.StackSummary.extract(frames, limit=12, capture_locals=True).format())

    stop = Debugger().stop
    assert sdfgjit.jit(lambda a: (a * 2, stop())[0], target="cuda")(np.ones(3)).sum() == 6
    assert "may be in device memory" in "".join(shown)


def test_a_return_in_mid_loop(cuda):
    def until(u, out, limit):
        inner = u[1:-1]
        for step in range(40):
            new = 0.5 * (u[:-2] + u[2:])
            if np.abs(new - inner).max() < limit:
                return step, inner, new, new[1:]
            inner[:] = new
        out[:] = u
        return -1, inner, u * 2, u + 1

    cuda.agree(until, *(lambda rng, n=n, x=x: (*floats(n, n)(rng), x) for n in (30, 9000) for x in (9.0, 0.2, 0.0)))


def test_python_goes_on_from_a_wide_integer(cuda):
    def powers(u, steps):
        power, inner = 1, u[1:-1]
        for _ in range(steps):
            doubled = u * 2
            u[1:-1] = 0.5 * (u[:-2] + u[2:])
            power *= 1000
            inner += doubled[2:] * (power % 7)
        return power

    cuda.agree(powers, *(lambda rng, n=n, k=k: (rng.random(n), k) for n in (30, 9000) for k in (3, 40)))


@pytest.mark.parametrize("size", [100, 3000])
def test_the_lowest_failing_iteration_gives_the_exception(cuda, size):
    def inverses(x, positions):
        out = np.empty(len(x))
        for i in range(len(x)):
            out[i] = 1 / float(x[i]) + x[positions[i]]
        return out

    def with_faults(zero, outside):
        x, positions = np.ones(size), np.arange(size)
        x[zero], positions[outside] = 0, size
        return x, positions

    cuda.agree(inverses, lambda _: with_faults(5, -5), lambda _: with_faults(-5, 5), lambda _: with_faults([], []))


def test_looking_ahead_for_an_overflow_leaves_the_loops_numbers_alone(cuda):
    def function(a, steps, divisor):
        last, power = 7, 1
        for step in range(steps):
            a += last
            last = step // (divisor - step) % 3 + 2
            power *= last
        return last, power

    cuda.agree(function, *(lambda rng, n=n, k=k: (rng.random(9000), n, k) for n, k in ((33, 99), (90, 99), (33, 20))))
