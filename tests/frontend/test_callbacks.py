"""What is not lowered runs in Python, in program order, while the code around it stays compiled."""

import contextlib
import gc
import sys
import textwrap
import traceback
import weakref
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import agree, agree_at_every_step, assert_same, observe
from scipy import special

import sdfgjit

GAIN = 1.0


def vector(n):
    return lambda rng: (rng.normal(size=n),)


def callbacks_of(compiled, make):
    return compiled.explain(*make(np.random.default_rng(0))).callbacks


def chatty(a):
    for step in range(3):
        a *= 2
        print(f"step {step}: {a[0]:.3f}", a.shape)


def test_output_comes_in_order(capsys):
    chatty(np.ones(2))
    expected = capsys.readouterr().out
    compiled = sdfgjit.jit(strict=True)(chatty)
    compiled(np.ones(2))
    assert capsys.readouterr().out == expected
    assert compiled.explain(np.ones(2)).callbacks == ("print",)


def walk(rng, n):
    np.random.seed(3)
    position = np.zeros(4)
    for _ in range(n):
        position += rng.normal(size=4) * np.random.rand()
    return position, rng.random(), np.random.rand()


def spectral(a):
    for _ in range(3):
        a = np.fft.irfft(np.fft.rfft(a) * 0.5, len(a)) + np.sort(special.j0(a))
    return a


def snapshots(a):
    history = []
    while len(history) < 8:
        a = a * 2 + 1
        history.append(a)
        history.append(a[::2])
    a[0] = 7
    return history, np.array(history[::2]).sum(axis=0)


@pytest.mark.parametrize(
    ("function", "make", "names"),
    [
        (walk, lambda rng: (rng, 5), ("np.random.seed", "rng.normal", "np.random.rand", "rng.random")),
        (spectral, vector(16), ("np.fft.rfft", "np.fft.irfft", "special.j0", "np.sort")),
        (snapshots, vector(40_000), ("history[::2]", "np.array")),
    ],
)
def test_libraries_and_growing_lists(function, make, names):
    assert callbacks_of(agree(function, make, make, rtol=1e-13), make) == names


def opaque(function):
    """A callable that the tracer cannot follow."""
    return eval("lambda function: lambda *args: function(*args)")(function)


@opaque
def moody(k):
    return [1, 2.5, np.float32(3), np.arange(3), np.ones((2, 3)), 2**70, 1j][k]


def uses_whatever_arrives(a, count):
    results = []
    for k in range(count):
        a[k] += 1
        results.append(moody(k) * 2)
    return results


def test_a_result_may_have_another_type_each_time():
    makers = [lambda rng, count=count: (np.zeros(7), count) for count in (2, 7, 7, 4)]
    agree(uses_whatever_arrives, *makers)


@opaque
def raise_gain():
    global GAIN
    GAIN += 1


def reads_global_around_callback(a):
    for k in range(len(a)):
        a[k] *= GAIN
        raise_gain()


def test_a_callback_may_change_a_global(monkeypatch):
    def make(rng):
        monkeypatch.setitem(globals(), "GAIN", 1.0)
        return (np.ones(5),)

    agree(reads_global_around_callback, make, make)


@dataclass
class Body:
    x: np.ndarray
    time: float = 0.0

    @property
    def energy(self):
        return (self.x**2).sum()

    def advance(self, dt):
        self.x = self.x * (1 - dt)
        self.time += dt


class Damped(Body):
    def advance(self, dt):
        super().advance(dt / 2)
        self.x[0] = self.time


@opaque
def rewind(body):
    body.time -= 0.125
    return body.time


def simulate(body):
    seen = 0.0
    for _ in range(4):
        body.advance(0.25)
        seen += rewind(body) + body.time
    return seen, body.energy, body.x, body.time


def builder_with(dt):
    def builds_its_own(a):
        body = Damped(a.copy())

        def advance():
            body.advance(dt)
            body.last = body.x[1]

        for _ in range(len(a)):
            advance()
            a[0] += body.last
        return body.x, body.time

    return builds_its_own


def assigns_after_capturing(a):
    def advance():
        body.advance(0.25)

    body = Damped(a.copy())
    for _ in range(len(a)):
        advance()
    return body.x, body.time


def test_a_closure_sees_an_object_that_is_made_after_it():
    agree(assigns_after_capturing, *[vector(5)] * 4)


def test_attributes_are_current_on_both_sides():
    agree(simulate, *[lambda rng: (Damped(rng.normal(size=5)),)] * 2, rtol=1e-14)


def test_an_object_that_is_made_inside_is_not_compiled_for_again(monkeypatch):
    compiled = agree(builds_its_own := builder_with(0.25), *[vector(5)] * 3)
    monkeypatch.delattr("sdfgjit.frontend.tracer.Tracer.run")
    assert_same(observe(builds_its_own, vector(7)), observe(compiled, vector(7)))


@opaque
def refuse(k):
    if k == 2:
        raise KeyError("two")


def interrupted(a):
    for k in range(len(a)):
        a[k] = k + 1
        refuse(k)


def test_an_exception_keeps_its_traceback_and_earlier_stores():
    compiled = sdfgjit.jit(strict=True)(interrupted)
    for _ in range(2):
        with pytest.raises(KeyError, match="two") as caught:
            compiled(a := np.zeros(5))
        assert a.tolist() == [1, 2, 3, 0, 0]
        lines = [frame.line for frame in traceback.extract_tb(caught.value.__traceback__)]
        assert "refuse(k)" in lines and lines[-1] == 'raise KeyError("two")'


def shares(a, watch, fails):
    for k in range(3):
        watch(np.sort(a * k))
        watch(a + k)
    if fails[0]:
        raise ValueError


@pytest.mark.parametrize("fails", [False, True])
def test_nothing_is_kept_after_the_call(fails):
    seen, a, compiled = [], np.ones(9), sdfgjit.jit(strict=True)(shares)
    watch = opaque(lambda array: seen.append(weakref.ref(array)))
    for _ in range(3):
        count = sys.getrefcount(a)
        with contextlib.suppress(ValueError):
            compiled(a, watch, np.array([fails]))
        gc.collect()
    assert sys.getrefcount(a) == count
    assert len(seen) == 18 and not any(reference() is not None for reference in seen)


def guarded(matrices):
    total, failures = np.zeros(matrices.shape[1:]), 0
    for matrix in matrices:
        try:
            inverse = np.linalg.inv(matrix)
            if inverse[0, 0] == 0.25:
                break
            if inverse[0, 0] == 0.125:
                return "eighth", failures
        except np.linalg.LinAlgError:
            failures += 1
            continue
        finally:
            total[0, 1] += 1
        total += inverse
    return total, failures, inverse


def suppressed(a):
    found = -1.0
    with contextlib.suppress(IndexError):
        found = a[3]
    return a * found


@pytest.mark.parametrize("scales", [[1, 0, 2], [2, 4, 1], [0, 8, 1]])
def test_try_runs_in_python_and_its_jumps_are_taken(scales):
    def make(rng):
        return (np.multiply.outer(scales, np.eye(2)),)

    assert callbacks_of(agree(guarded, make, make), make) == ("try",)


def test_a_variable_that_try_never_sets_stays_unbound():
    agree(guarded, *[lambda rng: (np.zeros((2, 2, 2)),)] * 2)


def test_with_may_swallow_an_exception():
    agree(suppressed, vector(2), vector(5), vector(2))


def guards_a_loop(a):
    try:
        for k in range(9):
            a[k] = k
    except IndexError:
        pass


def test_a_loop_under_a_try_is_compiled():
    assert "callback" not in str(sdfgjit.jit(guards_a_loop).to_sdfg(np.zeros(3)))
    agree(guards_a_loop, vector(3), vector(9))


def bookkeeping(keys, a):
    groups = {}
    for key in keys:
        for step in range(3):
            groups.setdefault(int(key), []).append(step)
            if len(groups[int(key)]) > 7:
                return key, groups
            if key == step:
                break
        else:
            continue
        groups.pop(-1, None)
    return a * key, groups


def described(a):
    lines = []
    for value in a:
        lines.append(textwrap.shorten(textwrap.indent(textwrap.dedent(f"  {value}"), "> "), 20))
    return lines


def test_a_loop_of_mere_callbacks_is_left_to_python():
    (name,) = callbacks_of(agree(described, vector(3), vector(4)), vector(3))
    assert name.startswith("the loop around textwrap.dedent")


def test_a_loop_over_pythons_containers_is_compiled():
    makers = [lambda rng, keys=keys: (np.array(keys), np.ones(3)) for keys in ([1, 5, 0], [5, 5, 5, 2], [1, 5, 0])]
    assert not callbacks_of(agree(bookkeeping, *makers), makers[0])


def labelled(a, options):
    text = ""
    for value in a:
        text += "+" if value > options.level else "-"
    return text


def test_text_is_built_in_a_loop():
    agree(labelled, *[lambda rng: (rng.normal(size=30), SimpleNamespace(level=0.1))] * 2)


def test_the_interpreter_makes_callbacks_too():
    agree_at_every_step(snapshots, vector(5), rtol=1e-14)


def generates(a):
    def values():
        for value in a:
            yield value
            a[-1] += 1

    total = 0
    for value in values():
        total += value + a[-1]
        shifted = partial(np.add, a * total)
    return shifted(1)


def updates_what_it_has_kept(a):
    kept, u, w = [a.copy()], a.copy(), a * 0
    for step in range(len(a)):
        old = a.copy()
        kept.append(old)
        a[1:-1] = 0.5 * (old[2:] + old[:-2])
        w[1:] = u[:-1] + kept[-1][0]
        u, w = w, u
        kept[0][1] += step
        if step % 4 == 0:
            kept.append(u)
    return kept


@pytest.mark.parametrize("function", [generates, updates_what_it_has_kept])
def test_python_and_compiled_code_see_the_same_arrays(function):
    agree(function, vector(7), vector(70), vector(7))


def surprised_twice(a):
    first = moody(int(a[0] > 9))
    return first, sum(moody(k % 3) for k in range(len(a)) if a[k] != 0)


def test_a_comprehension_in_a_continuation_has_a_continuation_of_its_own():
    agree(surprised_twice, vector(40), vector(41))


def appended_to_in_a_continuation(a):
    kept = [a]
    kept.append(moody(int(a[0] > 9)))
    return len(kept), kept[-1]


def changed_through(method, items):
    method(5)
    return len(items), items[-1]


def test_a_bound_method_may_change_a_list_that_was_read():
    agree(appended_to_in_a_continuation, vector(3), vector(3))
    makers = [
        lambda rng: ("abc".center, [1]),
        lambda rng: ((items := [1]).append, items),
        lambda rng: ((items := [1]).__imul__, items),
    ]
    agree(changed_through, *makers, *makers)
