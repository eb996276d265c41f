"""`try` and `with` around and inside compiled code."""

import contextlib
import math
import signal
import sys
import threading

import numpy as np
import pytest
from agreement import agree

import sdfgjit


def signed(rng):
    return (rng.random(40) - 0.2,)


def positive(rng):
    return (rng.random(40) + 0.1,)


def settle(x):
    total = 0.0
    for value in x:
        total += math.sqrt(value)
    return total


def around_a_helper(x):
    total = 0.0
    for _ in range(3):
        try:
            total += settle(x)
        except ValueError:
            return -1.0
    return total


def in_a_loop(x):
    total, misses = 0.0, 0
    for i in range(len(x)):
        try:
            total += 1.0
            root = math.sqrt(x[i])
        except ZeroDivisionError:
            break
        except ValueError:
            misses += 1
            continue
        else:
            total += root
        x[i] = total
    return total, misses


def handler_with_the_exception(x):
    total, log = 0.0, []
    for i in range(len(x)):
        try:
            total += 1.0
            if x[i] < 0:
                raise KeyError(f"at {i}")
        except KeyError as error:
            log.append((error.args, total, sys.exc_info()[0]))
    return total, log, sys.exc_info()[0]


def parsed(text):
    return getattr(sys.modules["builtins"], "fl" + "oat")(text)


def callback_that_raises(x):
    total = 0.0
    for i in range(len(x)):
        try:
            total += 1
            total += parsed(str(i) * int(x[i] > 0))
        except ValueError:
            total *= 0.5
    return total


def context_is_kept(x):
    try:
        try:
            total = settle(x)
        except ValueError:
            total = x[len(x) + int(x[0])]
    except IndexError as error:
        return type(error.__context__)
    return total


def raised_again(x):
    try:
        x[0] = 7.0
        x[1] = settle(x)
    except ValueError:
        x[2] = 8.0
        raise
    return x


def with_finally(x):
    total, count = 0, 0
    try:
        for i in range(len(x)):
            count += 1
            total = total + math.sqrt(x[i])
            if total > 12:
                return total
    finally:
        x[0], x[1] = count, total
    return -total


def jumps_through_finally(x):
    total = 0.0
    for k in range(4):
        try:
            for value in x:
                total += value
            if k == 0:
                continue
            if k == 2:
                break
            total += 100
        finally:
            total *= 2
    return total, k


def finally_on_every_trip(x):
    total = 0.0
    for i in range(len(x)):
        try:
            total += 1 / int(x[i] * 2 + 0.5)
            total += math.sqrt(x[i] + 0.15)
        except ZeroDivisionError as unused:  # noqa: F841
            total += math.sqrt(x[i] + 0.1)
        finally:
            x[i] = total = total * 0.5
    return total


def swallowed(x):
    total, y = 0.0, x
    with contextlib.suppress(ValueError):
        for i in range(len(x)):
            y = y + 1
            total += math.sqrt(x[i])
    return total, i, y


LOCK = threading.Lock()


def locked(x):
    with LOCK:
        total = 0.0
        for value in x:
            total += math.sqrt(value)
    return total, LOCK.locked()


def raising_errors(x):
    try:
        with np.errstate(invalid="raise"):
            for _ in range(2):
                x = np.sqrt(x)
    except FloatingPointError:
        return None
    return x


def wide(n, x):
    for _ in range(5):
        n *= 10**6
    return math.sqrt(x[0] - x[0] + x.min()) + n


def exception_after_an_exit(x):
    x[0] += 1
    try:
        return wide(len(x), x)
    except ValueError:
        return "caught"


def out_of_memory(x):
    size = 1
    try:
        size = 2 if x.min() > 0 else 2**58
        return np.ones(size)
    except MemoryError:
        return size


@pytest.mark.parametrize(
    "function",
    [
        *(around_a_helper, in_a_loop, handler_with_the_exception, callback_that_raises, context_is_kept),
        *(raised_again, with_finally, jumps_through_finally, swallowed, locked, raising_errors),
        *(exception_after_an_exit, out_of_memory, finally_on_every_trip),
    ],
)
def test_the_state_after_an_exception_is_pythons(function):
    agree(function, positive, signed, signed, positive)


@pytest.mark.parametrize("function", [around_a_helper, in_a_loop])
def test_a_plain_handler_needs_no_python(function):
    assert "callback" not in str(sdfgjit.jit(function).to_sdfg(np.ones(3)))


def interrupt(i):
    if i == 3:
        signal.raise_signal(signal.SIGINT)


def until_interrupted(x):
    try:
        for i in range(10):
            x = x + 1
            interrupt(i)
    except KeyboardInterrupt:
        pass
    return x, i


def test_ctrl_c_leaves_the_variables_for_the_handler():
    agree(until_interrupted, positive, positive)


def until_the_alarm(x, seconds):
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        while x[0] >= 0:
            x[0] = (x[0] + 1) % 7
    except TimeoutError:
        return "stopped"


@pytest.mark.skipif(not hasattr(signal, "SIGVTALRM"), reason="needs interval timers")
def test_an_exception_from_a_signals_handler_is_caught():
    def alarm(*_):
        raise TimeoutError

    compiled, old = sdfgjit.jit(until_the_alarm, strict=True), signal.signal(signal.SIGVTALRM, alarm)
    try:
        assert compiled(-np.ones(1), 0.0) is None  # This compiles it, with no alarm.
        assert compiled(np.zeros(1), 0.02) == "stopped"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, old)


def counted(x, counts, items):
    misses = 0
    for value in x:
        try:
            counts[int(value * 9)] += items[int(value * 20)]
        except KeyError:
            counts[int(value * 9)] = 0
        except IndexError:
            misses += 1
    return misses


def test_an_operation_on_a_real_object_gets_to_its_handler():
    agree(counted, *[lambda rng: (rng.random(200), {-1: 0}, list(range(15)))] * 3)
