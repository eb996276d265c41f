"""Where compiled code cannot go on, Python goes on from that operation. Nothing is done twice."""

import io
import signal
import sys
import threading
import time
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from agreement import agree

import sdfgjit
from sdfgjit.cpu.backend import CpuBackend
from sdfgjit.frontend.tracer import trace
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Alloc

STOP = False


def factorials(out, n):
    product = 1
    for k in range(len(out)):
        out[k] += 1
        product *= n + k
        out[k] += product % 7
    return product


def power_after_a_store(out, n):
    out += 1
    return (out * 2 + n**n % 11).sum()


def root_after_a_store(out, n):
    for k in range(len(out)):
        out[k] += 1
        root = float(20 - n * k) ** 0.5
    return root


def bump(out):
    out += 1
    return len(out)


def operands_with_effects(out, n):
    return bump(out) + (0 < bump(out) < n**n < bump(out) * n**n) + (bump(out) > 0 and bump(out) * n**n) + bump(out)


def scaled(out, n):
    out[0] += 1
    return n**n


def in_a_helper_in_a_loop(out, n):
    total, k = 0, 0
    while k * n**n < 3 * n**n:
        for row in (out[1:], out[2:]):
            total += scaled(row, n) + 1
        k += 1
    return total


def in_comprehensions(out, n):
    stack = [n, n + 1]
    out += 1
    return [scaled(out, n + k) for k in range(2)], [stack.pop() ** n for _ in range(2)], [n**n for _ in range(2)]


def in_generators(out, n):
    total = sum(scaled(out, n) for _ in range(len(out)))
    for member in (scaled(out, n + k) for k in range(len(out))):
        total += member
    return total, list(map(scaled, [out, out], [n, n]))


def in_library_code(out, n):
    out += 1
    return sum([n**12, n**12] * 3), int(out[0] * float(n) ** 20), np.bincount(np.zeros(max(5 - n, 0), int))


def in_a_range(out, n):
    out += 1
    for k in range(-(2**62) * (n > 5), 2**62):
        return k


def permutations(out, n):
    if n == 0:
        return 1
    out[0] += 1
    below = permutations(out, n - 1)
    out[1] += below % 5
    return below * n


def in_a_recursion(out, n):
    return permutations(out, int(out[2]) + n) + bump(out)


def ping(out, n):
    out[0] += 1
    return 1 if n <= 0 else pong(out, n - 1) * 1000


def pong(out, n):
    result = ping(out, n) * 3
    out[1] += 1
    return result


def in_a_mutual_recursion(out, n):
    return ping(out, int(out[2]) + n)


@pytest.mark.parametrize(
    "function",
    [
        factorials,
        power_after_a_store,
        root_after_a_store,
        operands_with_effects,
        in_a_helper_in_a_loop,
        in_comprehensions,
        in_generators,
        in_library_code,
        in_a_range,
        in_a_recursion,
        in_a_mutual_recursion,
    ],
)
def test_python_goes_on_after_a_store(function):
    agree(function, *(lambda rng, n=n: (np.zeros(14), n) for n in (1, 35, 2, 36, 1, 35, 1, 37)))


def moves_records(particles, n):
    x = particles["x"]
    x += 1.0
    return particles["x"].sum(), n**n % 11


def reads_a_file(file, n):
    return len(list(file)) * n**n


def overwrites_a_matrix(a, n):
    return scipy.linalg.inv(a, overwrite_a=True) * (n**n % 11)


def writes_an_output_by_position(a, n):
    np.cumsum(a, 0, None, a)
    return n**n


def draws(rng, n):
    return rng.random(), n**n, rng.random()


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (moves_records, lambda rng: np.zeros(3, [("x", "f8"), ("v", "f8")])),
        (reads_a_file, lambda rng: io.StringIO("row\n" * 3)),
        (overwrites_a_matrix, lambda rng: np.asfortranarray(rng.random((3, 3)) + 3 * np.eye(3))),
        (writes_an_output_by_position, lambda rng: np.ones(3)),
        (draws, lambda rng: rng),
    ],
)
def test_python_goes_on_after_a_callback(function, make):
    compiled = sdfgjit.jit(strict=True)(function)
    for n in 25, 2, 25:
        ours, theirs = make(np.random.default_rng(0)), make(np.random.default_rng(0))
        np.testing.assert_equal(compiled(ours, n), function(theirs, n))
        if isinstance(ours, np.ndarray):
            np.testing.assert_equal(ours, theirs)


def seeds_then_works(a, n):
    a += n**n % 11
    for k in range(len(a)):
        a[k] *= 2


def test_the_code_after_a_wide_integer_is_compiled_again():
    compiled = agree(seeds_then_works, *(lambda rng, n=n: (np.zeros(3), n) for n in range(30, 36)))
    lines = []

    def count_lines(frame, *_):
        lines.append(frame.f_code.co_name)
        return count_lines

    sys.settrace(count_lines)
    try:
        compiled(np.zeros(10_000), 40)
    finally:
        sys.settrace(None)
    assert lines.count("seeds_then_works") < 100


def successor(n):
    return n + 1


def test_wide_arguments_do_not_each_compile():
    compiled = agree(successor, *(lambda rng, k=k: (2**70 + k,) for k in range(8)))
    assert len(compiled.signatures) <= 2


def depth(n, memo):
    if n not in memo:
        memo[n] = 1 + depth(n - 1, memo)
    return memo[n]


def chain(n):
    memo = {0: 0}
    for k in range(n, n + 1):
        depth(k, memo)
    return memo[n]


def test_recursion_through_a_dict_goes_as_deep_as_in_python():
    agree(chain, *[lambda rng: (sys.getrecursionlimit() - 200,)] * 3)


# Floating-point errors


def reciprocal(a):
    a += 0
    return 1 / a


@pytest.mark.parametrize("calls_before", [0, 6])
def test_the_callers_error_settings_are_obeyed(calls_before):
    compiled, a, heard = sdfgjit.jit(strict=True)(reciprocal), np.array([1.0, 0.0]), []
    for _ in range(calls_before):
        compiled(a)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        compiled(a)
    with np.errstate(all="call", call=lambda *report: heard.append(report)):
        compiled(a)
    for message in "", "divide by zero":
        with warnings.catch_warnings(), pytest.raises(RuntimeWarning):
            warnings.filterwarnings("error", message)
            compiled(a)
    assert len(heard) == 1


def test_other_settings_leave_the_function_compiled():
    compiled = sdfgjit.jit(strict=True)(reciprocal)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", DeprecationWarning)
        warnings.filterwarnings("error", "something else")
        compiled(np.zeros(2))
    assert compiled.signatures


def asks_for_errors(a):
    old = np.seterr(divide="raise")
    b = 1 / a
    np.seterr(**old)
    return b


def test_the_function_may_ask_for_errors_itself():
    compiled = sdfgjit.jit(strict=True)(asks_for_errors)
    for _ in range(6):
        assert compiled(np.ones(2)).tolist() == [1, 1]
        with np.errstate(), pytest.raises(FloatingPointError):
            compiled(np.zeros(2))


def asks_inside_a_block(a):
    with np.errstate(over="ignore"):
        np.seterr(divide="raise")
        return 1 / a


def test_a_setting_lasts_until_its_block_ends():
    with pytest.warns(sdfgjit.FallbackWarning, match="seterr"), pytest.raises(FloatingPointError):
        sdfgjit.jit(asks_inside_a_block)(np.zeros(2))


# Stop flags. Each loop has a limit, which it reaches only if it does not see the flag.


def sleeps(job, a, limit):
    steps = 0
    while not job.stop and steps < limit // 100_000:
        time.sleep(0.001)
        steps += 1
    return steps < limit // 100_000


def reads_a_global(job, a, limit):
    for _ in range(limit):
        a[0] = np.sin(a[0])
        if STOP:
            return True
    return False


def sets_its_own_flag(job, a, limit):
    job.stop, steps = False, 0
    while steps < limit and not job.stop:
        a[0] = np.sin(a[0])
        steps += 1
    return steps < limit


def copies_an_item(job, a, limit):
    state, steps = "run", 0
    while steps < limit and state == "run":
        a[0] = np.sin(a[0])
        steps += 1
        state = job.table["state"]
    return steps < limit


def looks_now_and_then(job, a, limit):
    for _ in range(2):
        for step in range(limit):
            a[0] = np.sin(a[0])
            if step % 100 == 0 and job.stop:
                return True
    return False


def may_stop_itself(job, a, limit):
    steps = 0
    while not job.stop:
        a[0] = np.sin(a[0])
        steps += 1
        if steps == limit:
            job.stop = True
    job.stop = False
    return steps < limit


def is_finished(job, steps, limit):
    return job.stop or steps >= limit


def asks_a_helper(job, a, limit):
    steps = 0
    while not is_finished(job, steps, limit):
        a[0] = np.sin(a[0])
        steps += 1
    return steps < limit


def runs_to_a_limit(job, a, limit):
    steps = 0
    while steps < min(job.limit, limit):
        a[0] = np.sin(a[0])
        steps += 1
    return steps < limit


STOPPABLE = [sleeps, reads_a_global, sets_its_own_flag, copies_an_item, looks_now_and_then, may_stop_itself]


@pytest.mark.parametrize("function", [*STOPPABLE, asks_a_helper, runs_to_a_limit])
@pytest.mark.parametrize("by_signal", [False, True])
def test_a_loop_sees_a_stop_flag(function, by_signal, monkeypatch):
    job, compiled = SimpleNamespace(stop=False, limit=10**9, table={"state": "run"}), sdfgjit.jit(strict=True)(function)
    compiled(job, np.ones(1), 10)

    def stop(*_):
        job.stop, job.limit, job.table["state"] = True, 0, "stop"
        monkeypatch.setitem(globals(), "STOP", True)

    previous = signal.signal(signal.SIGUSR1, stop)
    timer = threading.Timer(0.2, *((signal.raise_signal, [signal.SIGUSR1]) if by_signal else [stop]))
    timer.start()
    try:
        assert compiled(job, np.ones(1), 10**9)
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, previous)


HORIZON = np.inf


def waits_in_an_inner_loop(job, a):
    for k in range(len(a)):
        while a[k] < job.limit:
            a[k] += 1


def waits_for_a_global(job, a):
    while a[0] < HORIZON:
        a[0] += 1


@pytest.mark.parametrize("function", [waits_in_an_inner_loop, waits_for_a_global])
def test_a_loop_without_a_limit_sees_one_being_set(function, monkeypatch):
    job, a = SimpleNamespace(limit=np.inf), np.zeros(2)
    compiled = sdfgjit.jit(strict=True)(function)

    def stop():
        while not compiled.signatures:
            time.sleep(0.01)
        time.sleep(0.2)
        job.limit = 0.0
        monkeypatch.setitem(globals(), "HORIZON", 0.0)

    (thread := threading.Thread(target=stop)).start()
    compiled(job, a)
    thread.join()
    assert a[0] > 0


def converges(job, a):
    for k in range(len(a)):
        done, steps = False, 0
        while not done and steps < job.limit:
            a[k] *= 0.5
            steps += 1
            done = a[k] < job.tolerance


def guards_a_pass(job, a):
    for k in range(len(a)):
        if STOP:
            return
        a[k] *= job.tolerance


def halves(job, a):
    while np.pi * a[0] > TOLERANCE:
        a *= 0.5


TOLERANCE = 0.1


@pytest.mark.parametrize("function", [converges, guards_a_pass, halves])
def test_an_ordinary_loop_does_not_poll(function):
    arguments = SimpleNamespace(limit=9, tolerance=0.1), np.ones(3)
    (compiled := sdfgjit.jit(strict=True)(function))(*arguments)
    assert "#watched_state" not in compiled.signatures[0]


def test_a_poll_does_not_keep_a_step_from_fusing():
    def diffuse(job, u):
        time = 0.0
        while time < job.end:
            u = u + 0.1 * (np.roll(u, 1) + np.roll(u, -1) - 2 * u)
            time += 1
        return u

    arguments = {"job": SimpleNamespace(end=3.0), "u": np.arange(9.0)}
    sdfg = CpuBackend().optimize(trace(diffuse, arguments).sdfg, fastmath=False).sdfg
    assert sum(isinstance(node, Alloc) for node in walk(sdfg.body)) == 1
    agree(diffuse, lambda rng: tuple(arguments.values()))
