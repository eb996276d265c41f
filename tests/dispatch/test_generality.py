"""An input that keeps changing, or that the function only stores, does not keep it compiling."""

from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import agree

import sdfgjit


def compilations(function, values):
    """The specializations after a call with each value."""
    compiled = sdfgjit.jit(strict=True)(function)
    for value in values:
        np.testing.assert_equal(compiled(np.ones(3), value), function(np.ones(3), value))
    return len(compiled.signatures)


def fresh_function(k):
    return eval(f"lambda x: x + {k}")


def fresh_instance(k):
    return type("Options", (), {"scale": k})()


VARIANTS = [str, lambda k: [0.5] * k, lambda k: {k: 1.0}, lambda k: ("a", str(k)), fresh_function, fresh_instance]


@pytest.mark.parametrize("make", VARIANTS)
def test_what_is_passed_along_is_general_from_its_third_variant(make):
    values = list(map(make, range(12)))
    assert compilations(lambda a, label: (label, a.sum()), values) == 3
    holders = [SimpleNamespace(label=value) for value in values]
    assert compilations(lambda a, holder: (holder.label, a.sum()), holders) == 3


def test_a_label_that_is_only_printed_is_passed_along():
    assert compilations(lambda a, label: print(f"{label}: done") or a.sum(), map(str, range(12))) == 3


def test_a_few_options_keep_code_of_their_own():
    def scaled(a, mode):
        return a * 2 if mode == "3" else a

    compiled = agree(scaled, *(lambda rng, k=k: (np.ones(3), str(k)) for k in range(6)))
    assert not any("callback" in str(each.trace.sdfg) for each in compiled.specializations_for(np.ones(3), "5"))
    assert len(compiled.signatures) == 6
    assert compilations(scaled, map(str, range(20, -1, -1))) <= 10


def test_a_list_that_grows_becomes_general():
    assert compilations(lambda a, rows: np.stack(rows).sum(axis=0) + a, ([np.ones(3)] * k for k in range(1, 12))) <= 6


def test_an_instance_of_a_class_made_anew_becomes_general():
    assert compilations(lambda a, options: a * options.scale, map(fresh_instance, range(9))) <= 4


class Tracker:
    def __init__(self, fields="low high"):
        self.Span = namedtuple("Span", fields)
        self.limits = namedtuple("Limits", "low high")(-1.0, 2.0)

    def span(self, a):
        found = self.Span(a.min() + self.limits.low, a.max())
        return found, self.limits._replace(low=found[1])

    def kinds(self, other):
        return isinstance(other, self.Span), self.Span is type(other), {self.Span(1, 2): 0}


def test_a_named_tuple_made_for_each_instance_compiles_once():
    compiled = sdfgjit.jit(strict=True)(Tracker.span)
    for tracker in [Tracker() for _ in range(6)]:
        span, limits = compiled(tracker, np.ones(3))
        assert (type(span), type(limits), span, limits) == (tracker.Span, type(tracker.limits), (0, 1), (1, 2))
    assert len(compiled.stats.compilations) == 1
    assert compiled(Tracker("start stop"), np.ones(3))[0].stop == 1


def test_a_named_tuple_made_for_each_instance_keeps_its_identity():
    compiled, first, second = sdfgjit.jit(Tracker.kinds), Tracker(), Tracker()
    for tracker in (first, second):
        is_instance, is_same, table = compiled(tracker, first.Span(1, 2))
        assert is_instance == is_same == (tracker is first)
        assert type(next(iter(table))) is tracker.Span


def test_an_attribute_that_is_stored_before_it_is_read_has_no_guard():
    def fit(model, a):
        model.mean = a.mean()
        for _ in range(len(a)):
            model.residual = a - model.mean
            a = a + model.residual
        return a

    firsts = [{}, {"mean": None, "residual": "none"}, {"mean": 1, "residual": np.ones(2)}]
    compiled = agree(fit, *(lambda rng, first=first: (SimpleNamespace(**first), rng.random(3)) for first in firsts))
    assert len(compiled.signatures) == 1


def test_an_attribute_that_is_stored_on_some_paths_keeps_its_first_value():
    def best(model, a):
        for each in a:
            if each > 0.9:
                model.best = each
        return model.best

    agree(best, *(lambda rng, k=k, n=n: (SimpleNamespace(best=k), rng.random(n)) for k in (1, 2.5) for n in (1, 50)))


def test_a_loop_ends_however_many_types_its_items_have_had():
    def last(a, items):
        found = None
        for item in items:
            found = item * a[0]
        return found

    members = [1, 2.5, 1j, True, np.float32(1), np.int8(2)]
    compilations(last, ([member] * length for length, member in enumerate(members * 2, 1)))
