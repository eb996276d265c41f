"""The comparison that other tests rely on accepts equal values, and notices each kind of difference."""

import enum
import io
import threading
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np
import pytest
from agreement import assert_same


class Phase(enum.Enum):
    SOLID, LIQUID = 1, 2


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2


class Node:
    def __init__(self, value):
        self.value, self.next = value, self


@dataclass(slots=True)
class Slotted:
    value: int = field(compare=False)


def defined_anew(k):
    class Local:
        scale = k

    return Local()


def with_attribute(k):
    def function():
        pass

    function.calls = k
    return function


def twice(make, is_one_object):
    first = make()
    return first, first if is_one_object else make()


def advanced(k):
    rng = np.random.default_rng(0)
    rng.random(k)
    return rng


# Each makes a new value, which differs between 0 and 1.
MAKERS = {
    "set": lambda k: {5, k},
    "type in a set": lambda k: {1.0 if k else 1},
    "objects in a set": lambda k: {Node(3), Node(4), Node(k)},
    "deque": lambda k: deque([k]),
    "bound of a deque": lambda k: deque([1], 2 + k),
    "bytes": lambda k: bytes([k]),
    "bytearray": lambda k: bytearray([k]),
    "range": lambda k: range(k, k),
    "slice": lambda k: slice(k),
    "enum": lambda k: list(Phase)[k],
    "integer enum": lambda k: list(Level)[k],
    "class": lambda k: (int, float)[k],
    "ufunc": lambda k: (np.sin, np.cos)[k],
    "built-in function": lambda k: (min, max)[k],
    "dict order": lambda k: dict.fromkeys("ab" if k else "ba"),
    "type of a key": lambda k: {1.0 if k else 1: 0},
    "ordered dict": lambda k: OrderedDict(a=k),
    "namespace": lambda k: SimpleNamespace(a=np.full(2, k)),
    "slots": Slotted,
    "cycle": Node,
    "class attribute": defined_anew,
    "cell": lambda k: lambda: k,
    "function attribute": with_attribute,
    "method": lambda k: [k].append,
    "iterator": lambda k: iter([k]),
    "file": lambda k: io.StringIO("a" * k),
    "random generator": advanced,
    "object array": lambda k: np.array([Node(k)]),
    "record": lambda k: np.array([(np.nan, k)], "f8, i8"),
    "mask": lambda k: np.ma.array([1.0], mask=[k]),
    "sign of zero": lambda k: -0.0 if k else 0.0,
    "identity of lists": lambda k: twice(list, k),
    "identity of arrays": lambda k: twice(lambda: np.ones(2), k),
    "identity of objects": lambda k: twice(lambda: Node(1), k),
    "identity of an instance's dict": lambda k: (node := Node(1), dict(vars(node)) if k else vars(node)),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_only_equal_values_agree(make):
    for k in (0, 1):
        assert_same(make(k), make(k))
        with pytest.raises(AssertionError):
            assert_same(make(k), make(1 - k))


@pytest.mark.parametrize("make", [threading.Lock, lambda: (k for k in range(3)), lambda: memoryview(b"a")])
def test_a_type_that_cannot_be_compared_fails(make):
    with pytest.raises(AssertionError, match="cannot compare objects of type"):
        assert_same([make()], [make()])
