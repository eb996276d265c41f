"""The classification of values, the type lattice, and the base class of traced values."""

import collections
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.graph import Edge
from sdfgjit.frontend.core.joins import join, usable
from sdfgjit.frontend.core.types import ANYTHING, NOTHING, kind_of_traced, only, type_of
from sdfgjit.frontend.introspection.classes import Category, category_of
from sdfgjit.ir.expr import FLOAT64, constant
from sdfgjit.ir.index import as_index

Point = collections.namedtuple("Point", "x y")
VALUES = [None, 1, 2**63, 2**70, 1.0, np.float32(1), np.ones(3), np.ones((2, 3)).T, np.ones(6)[::2], (1, 2.0), [1], "a"]


class Loud(Point):
    def __len__(self):
        return 0


@pytest.mark.parametrize(
    ("value", "category"),
    [
        (True, Category.NUMBER),
        (np.complex64(1), Category.NUMBER),
        (np.ones(1), Category.ARRAY),
        (np.ma.ones(1), Category.OTHER),
        (Point(1, 2), Category.TUPLE),
        (Loud(1, 2), Category.OTHER),
        ({}, Category.CONTAINER),
        (collections.OrderedDict(), Category.OTHER),
        (range(3), Category.BOUNDS),
        (mock.Mock(), Category.PROXY),
    ],
)
def test_categories(value, category):
    assert category_of(type(value)) is category


@pytest.mark.parametrize("one", VALUES, ids=repr)
def test_a_join_covers_both_types(one):
    assert type_of(one).join(type_of(one)) == type_of(one)
    for other in VALUES:
        joined = type_of(one).join(type_of(other))
        for value in (one, other):
            outputs = joined.outputs(value, ())
            assert outputs is not None and len(outputs) == len(joined.blank)


def test_too_many_kinds_become_any_object():
    joined = NOTHING
    for value in (1, 1.0, 1j, True):
        joined = joined.join(type_of(value))
    assert joined == ANYTHING


def test_a_traced_value_has_the_kind_of_a_real_one():
    b = Builder(())
    assert only(kind_of_traced(v.Number(float, b.load(constant(1, FLOAT64))))) == type_of(1.0)
    assert only(kind_of_traced(None)) == NOTHING
    traced = kind_of_traced(b.allocate(FLOAT64, [as_index(3), as_index(2)], (1, 0)))
    (real,) = type_of(np.ones((2, 3)).T).kinds
    assert (traced.key, traced.order) == (real.key, real.order)


@dataclass(frozen=True)
class Handle(v.Traced):
    container: str

    @property
    def names(self):
        return frozenset({self.container})


def test_a_new_kind_of_value_passes_a_join_only_while_it_is_in_scope():
    b = Builder(())
    early = Handle(b.names.fresh("early"))
    mark = b.names.mark()
    variables = {"early": early, "late": Handle(b.names.fresh("late"))}
    joined = join(b, [Edge(b.reserve(), variables) for _ in range(2)], list(variables), mark)
    assert not v.is_known((1, early)) and v.class_of(early) is None
    assert usable(joined["early"], "it") is early
    with pytest.raises(UnsupportedError):
        usable(joined["late"], "it")
