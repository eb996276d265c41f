"""`is` between known objects, and `isinstance` with classes that have hooks."""

import abc
import collections.abc
import enum
import logging
import math
import numbers

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Callback


class Mode(enum.Enum):
    FAST = 1
    SAFE = 2


def has_callback(function, *arguments):
    return any(isinstance(node, Callback) for node in walk(sdfgjit.jit(function).to_sdfg(*arguments).body))


def test_known_objects_are_told_apart_while_tracing():
    def compare(mode, a, library, function):
        return mode is Mode.FAST, a.dtype is np.dtype("f4"), library is math, function is np.sin, function is not np.sum

    cases = [(Mode.FAST, np.ones(2), np, np.sin), (Mode.SAFE, np.ones(2, "f4"), math, np.sum)]
    agree(compare, *(lambda rng, case=case: case for case in cases))
    assert not any(has_callback(compare, *case) for case in cases)


def test_standard_classes_need_no_callback():
    def classify(x):
        return isinstance(x, numbers.Integral), isinstance(x, (str, (int | float,))), isinstance(x, numbers.Real)

    cases = [(1,), (1.5,), (np.int8(1),), (np.ones(2),)]
    agree(classify, *(lambda rng, case=case: case for case in cases))
    assert not any(has_callback(classify, *case) for case in cases)


def test_a_hook_runs_as_often_as_in_python():
    asked = []

    class Positives(type):
        def __instancecheck__(cls, value):
            asked.append(value)
            return value > 0

        def __subclasscheck__(cls, other):
            asked.append(other)
            return False

    class Positive(metaclass=Positives):
        pass

    @sdfgjit.jit
    def is_positive(x):
        return isinstance(x, Positive)

    assert [is_positive(x) for x in (1.0, -1.0, 2.0)] == [True, False, True]
    assert asked == [1.0, -1.0, 2.0]


def test_a_class_that_is_registered_later():
    class Thing:
        pass

    class Shape(abc.ABC):  # noqa: B024
        pass

    @sdfgjit.jit
    def classify(x):
        return isinstance(x, Shape), isinstance(x, collections.abc.Sized)

    assert classify(Thing()) == (False, False)
    Shape.register(Thing)
    assert classify(Thing()) == (True, False)


def test_an_object_that_poses_as_another():
    class Proxy:
        __class__ = property(lambda self: float)

    assert sdfgjit.jit(lambda x: isinstance(x, float))(Proxy()) is True


class Saturating(np.float64):
    def __add__(self, other):
        return min(float(self) + other, 1.0)


HALF = Saturating(0.5)


def test_a_subclass_of_a_numpy_scalar_keeps_its_own_operators():
    compiled = sdfgjit.jit(lambda x, y: (x + y, HALF + y), strict=True)
    for _ in range(6):  # The later calls go through dispatch stubs.
        assert compiled(np.float64(0.5), 2.0) == (2.5, 1.0)
        assert compiled(Saturating(0.5), 2.0) == (1.0, 1.0)


@pytest.mark.parametrize("kind", [np.longlong, np.ulonglong])
def test_a_twin_of_an_integer_class_keeps_its_class(kind):
    def arithmetic(a, x):
        return (
            (a * a)[1],
            a[0] + a[1],
            -a[:0].sum(),
            x * x,
            np.sort(a)[1] * 2,
            np.ones(2, x.dtype)[0],
            np.ones(2, kind)[0],
        )

    agree(
        arithmetic,
        *(lambda rng, k=k: (np.arange(3, dtype=k), k(2)) for k in (np.dtype(np.dtype(kind).name).type, kind)),
    )


CONSTANTS = [3, 1, 2]


def compares_an_object_with_a_list_of_constants(items):
    logging.getLogger("identity").debug("%s", items)  # Python may keep it, so it is an object, unlike the global.
    return items is CONSTANTS, CONSTANTS is not items


def test_a_list_of_constants_may_be_an_object_that_the_program_has():
    compiled = sdfgjit.jit(compares_an_object_with_a_list_of_constants, strict=True)
    assert compiled(CONSTANTS) == (True, False)
    assert compiled([3, 1, 2]) == (False, True)
