"""When a call reuses compiled code, and when it must not."""

import sys
import types
from dataclasses import dataclass

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.cpu.runtime import live_buffers
from sdfgjit.dispatch import overloads, specializer

strict = sdfgjit.jit(strict=True)
GAIN = 2.0
WEIGHTS = [1.0, 2.0]
settings = types.ModuleType("settings")


def given(*arguments):
    return lambda rng: tuple(a.copy() if isinstance(a, np.ndarray) else a for a in arguments)


def test_a_new_size_or_value_does_not_recompile():
    def smooth(u, steps, rate):
        for _ in range(steps):
            u[1:-1, 1:-1] += rate * (u[2:, 1:-1] + u[1:-1, :-2])

    cases = [((12, 20), 2, 0.1), ((31, 9), 5, 0.3), ((100, 101), 1, -1.0)]
    compiled = agree(smooth, *(lambda rng, c=c: (rng.random(c[0]), *c[1:]) for c in cases))
    assert len(compiled.signatures) == 1


def test_each_dtype_and_layout_has_its_own_code():
    a = np.arange(12.0).reshape(3, 4)
    compiled = agree(lambda x: x * 2, given(a), given(a.astype("f4")), lambda _: (a.T,), lambda _: (a[::-1, ::2],))
    assert len(compiled.signatures) == 4


def test_a_short_axis_is_constant_only_until_it_varies():
    compiled = agree(lambda x: x + 1, *(given(np.ones((200, k))) for k in (3, 2, 5, 8, 3)))
    assert len(compiled.signatures) == 2


def test_broken_guards_converge():
    def window(a, i, j):
        return a[i:j] * 2

    a = np.arange(6.0)
    bounds = [-9, -2, 0, 4, 9]
    compiled = agree(window, *(given(a, i, j) for i in bounds for j in bounds))
    assert len(compiled.signatures) <= 12


def test_equal_extents_may_later_broadcast_or_clash():
    agree(lambda a, b: a + b, *(given(np.arange(m), np.arange(n)) for m, n in [(3, 3), (3, 1), (1, 3), (2, 3), (4, 4)]))


def test_arguments_that_overlap_only_later():
    def shift(out, a):
        out[:] = a + 1

    def overlapping(rng):
        a = rng.random(9)
        return a[1:], a[:-1]

    agree(shift, lambda rng: (rng.random(8), rng.random(8)), overlapping, lambda rng: (rng.random(8),) * 2)


def test_an_argument_that_is_also_a_global(monkeypatch):
    def shift(a, b):
        x = a if b[0] > 0 else b
        x[1:] = WEIGHTS[:-1]

    monkeypatch.setitem(globals(), "WEIGHTS", a := np.arange(4.0))
    strict(shift)(a, np.ones(4))
    assert a.tolist() == [0, 0, 1, 2]


def test_a_changed_global_is_seen_and_stops_being_a_constant(monkeypatch):
    scaled = strict(lambda x: x * GAIN)
    for gain in (0.0, -0.0, 3.0, 4.0, 5.0):
        monkeypatch.setitem(globals(), "GAIN", gain)
        assert repr(scaled(1.0)) == repr(gain)
    assert len(scaled.signatures) == 2
    monkeypatch.setitem(globals(), "GAIN", 7)
    assert repr(scaled(2)) == "14"
    monkeypatch.delitem(globals(), "GAIN")
    with pytest.raises(NameError):
        scaled(1.0)


def test_a_global_that_has_to_be_known_compiles_again(monkeypatch):
    kept = strict(lambda x: [x * k for k in (1, 2, 3) if k < GAIN])
    assert kept(1) == [1]
    monkeypatch.setitem(globals(), "GAIN", 2.5)
    assert kept(1) == [1, 2]


def test_changes_inside_lists_and_modules_are_seen(monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", weights := [1.0])
    monkeypatch.setattr(settings, "offset", 1, raising=False)
    total = strict(lambda: WEIGHTS[-1] + settings.offset)
    assert total() == 2
    weights.append(5.0)
    assert total() == 6
    settings.offset = 10
    assert total() == 15


def test_a_shadowed_builtin_is_seen(monkeypatch):
    size = strict(lambda x: abs(x))
    assert size(-2.0) == 2
    monkeypatch.setitem(globals(), "abs", lambda x: x * 10)
    assert size(-2.0) == -20


def test_cells_defaults_and_code_of_helpers_are_seen():
    def helper(x, k=1, *, m=0):
        return x * k + m + shift

    @strict
    def outer(x, y=0):
        return helper(x) + y

    shift = 0
    assert outer(2) == 2
    shift, helper.__defaults__, helper.__kwdefaults__, outer.py_func.__defaults__ = 100, (5,), {"m": 20}, (1,)
    assert outer(2) == 131
    helper.__code__ = (lambda x, k, *, m: -shift).__code__
    assert outer(2) == -99
    outer.py_func.__code__ = (lambda z, y: helper(z) * 2).__code__
    assert outer(2) == -200


def test_closures_of_one_definition_keep_their_own_cells():
    def times(k):
        return lambda x: x * k

    def make(k):
        def apply(apply, other):
            return apply(k) + other(k)

        return strict(apply)

    assert make(2)(times(10), times(100)) == 220


@dataclass
class Spring:
    stiffness: float
    rest: np.ndarray

    @property
    def compliance(self):
        return 1 / self.stiffness

    def __call__(self, x):
        return (x - self.rest) * self.compliance

    @strict
    def relax(self, x):
        self.rest += self(x)


def test_attributes_are_read_at_each_call():
    first, second = Spring(2.0, np.zeros(2)), Spring(4.0, np.zeros(3))
    first.relax(8.0)
    second.relax(x=8.0)
    first.stiffness = 1.0
    first.relax(5.0)
    assert (first.rest.tolist(), second.rest.tolist()) == ([5, 5], [2, 2, 2])
    assert len(Spring.relax.signatures) == 1


def test_every_way_to_pass_arguments():
    @strict
    def f(a, /, b=2, *rest, c, **more):
        return a, b, rest, c, more

    assert f(1, c=3) == (1, 2, (), 3, {})
    assert f(1, 2.5, "x", c=None, a=4) == (1, 2.5, ("x",), None, {"a": 4})
    with pytest.raises(TypeError, match="required keyword-only"):
        f(1)


def test_arguments_need_no_hash():
    class Unhashable(type):
        __hash__ = None

    kind = Unhashable("Odd", (), {"size": 3})
    size = strict(lambda x, _: x.size)
    assert size(kind, {1, 2}) == size(kind, np.poly1d([1])) == 3


def test_a_predicted_exception_is_traced_once(monkeypatch):
    element = strict(lambda a, i: a[i])
    with pytest.raises(IndexError, match="for axis 0 with size 3"):
        element(np.ones(3), 5)
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(specializer, "Tracer", None)
        element(np.ones(4), 7)
    assert element(np.ones(9), 5) == 1
    assert len(element.signatures) == 1


def test_specializations_are_limited(monkeypatch):
    for module in (overloads, specializer):
        monkeypatch.setattr(module, "MOST_SPECIALIZATIONS", 2)
    length = sdfgjit.jit(lambda text: len(text))
    with pytest.warns(sdfgjit.FallbackWarning, match="more than 2 specializations"):
        assert [length("x" * n) for n in range(5)] == list(range(5))


def test_no_buffer_or_reference_leaks():
    @strict
    def iterate(a, limit):
        x, y = a + 1, a
        for k in range(4):
            x, y = y * 2, x[::-1]
            if x[0] > limit:
                raise ValueError("diverged")
            if k == limit:
                return y
        return x, x[1:], a

    a = np.ones(5000)
    iterate(a, 100)
    buffers, references = live_buffers(), sys.getrefcount(a)
    for limit in (100, 9, 3):
        try:
            iterate(a, limit)
            iterate(-a, 2)
        except ValueError:
            pass
    assert (live_buffers(), sys.getrefcount(a)) == (buffers, references)


def stepped(a, step=3):
    return a[::step] * 2


def test_a_default_is_a_constant_until_another_value_is_passed():
    compiled, a = sdfgjit.jit(strict=True)(stepped), np.arange(12.0)
    assert not any("step" in node.symbols for node in compiled.to_sdfg(a).body)
    for arguments in [(), (2,), (3,), (4,), (5,)]:
        np.testing.assert_array_equal(compiled(a, *arguments), stepped(a, *arguments))
    assert len(compiled.signatures) == 2
