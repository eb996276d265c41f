"""A callback with a shortcut: native code that does the same on the real objects, where its checks allow.

The callback's function still says what the operation means. It runs whenever the shortcut misses, and raises every
error. One of its arguments is the *outcome*: 0 if the operation has yet to be done, a list of the result if the
shortcut has done it but cannot go on, or a tuple of the exception.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto

import numpy as np

from sdfgjit.ir.data import DType
from sdfgjit.ir.nodes import Callback


class Word(IntEnum):
    """The words at the `address` of the callback's function. The addresses of its constants follow them."""

    READY = 0  # Whether the shortcut may be taken.
    CLASSES = auto()  # A table of `ClassRecord`s for the attribute, by the low bits of a class's version tag.
    RESULT_CLASSES = auto()  # Likewise, for the classes of results.
    ARRAY = auto()  # The class `ndarray`.
    LIST_ITERATOR = auto()  # The class of a list's iterator.
    ITERATORS = auto()  # A tuple of the classes of iterators that only read a container.
    BEFORE_HOOK = auto()  # What to call before an operation runs Python code.


class Shape(Enum):
    """The ways in which compiled code holds a value."""

    CONSTANT = auto()
    NUMBER = auto()  # One with its bytes right after the object's header: any but Python's `int` and the bools.
    INTEGER = auto()
    BOOL = auto()  # Its constants are the true and the false object.
    OBJECT = auto()
    INSTANCE = auto()  # As a result: an object with attributes, none of which may hide a method.
    ARRAY = auto()
    TUPLE = auto()
    LIST = auto()
    SLICE = auto()
    CHOICE = auto()


@dataclass(frozen=True)
class Form:
    """How an operand's object is made of the callback's arguments, or how a result is taken apart into its results."""

    shape: Shape
    # The places among the arguments or the results. A choice has its conditions there, or as a result its tag.
    places: tuple[int, ...] = ()
    # The words that hold the constant, the class or the dtype.
    words: tuple[int, ...] = ()
    parts: tuple[Form, ...] = ()
    dtype: DType = field(default=np.dtype(object))
    # For an array as a result, which is dense and in C order.
    is_writeable: bool = True
    is_fresh: bool = False
    ones: tuple[int, ...] = ()


class Step(Enum):
    """What a shortcut does with its operands. Each but `CALL` has code of its own for the usual case."""

    CALL = auto()
    SAME = auto()  # Gives its one operand.
    IS = auto()
    IS_NOT = auto()
    SIZE = auto()
    TRUTH = auto()
    GET_ITEM = auto()
    SET_ITEM = auto()
    APPEND = auto()
    POP = auto()
    ITERATE = auto()
    NEXT = auto()
    UNPACK = auto()
    GET_ATTRIBUTE = auto()
    SET_ATTRIBUTE = auto()
    LOOK_UP = auto()  # An item of a `defaultdict`, which may call its factory.


@dataclass(frozen=True)
class Nesting:
    """What an iterator is probably made of: an `enumerate` or a `zip` of others, or without any, one over a list."""

    inner: tuple[Nesting, ...] = ()
    counts: bool = False


@dataclass(frozen=True)
class Shortcut:
    """The native code for a callback. `function` is the word with the C function that does the operation in general."""

    step: Step
    function: int
    operands: tuple[Form, ...]
    outcome: int  # Its place among the arguments, where 0 stands.
    # If the result `is_checked`, the first two results are whether it has this form, and the whole object.
    result: Form | None
    is_checked: bool
    # A tuple of the objects that the trace has read, which the first operand must not be.
    watched: Form | None = None
    # If Python code that the function runs has to be noticed: the arguments for `Word.BEFORE_HOOK`.
    witness: tuple[Form, ...] = ()
    # The operands whose sizes say how long the function takes.
    measured: tuple[int, ...] = ()
    # For `Step.NEXT`.
    nesting: Nesting = Nesting()
    # A function of the C API that does what `function` does, for less.
    api: str = ""
    # The place of an integer result that only the function sets, for an exception. The shortcut gives it 0.
    status: int | None = None


@dataclass(frozen=True, eq=False)
class ObjectOperation(Callback):
    """A callback that seldom goes to Python. It has no `shortcut` if it is not meant to be compiled."""

    shortcut: Shortcut | None = field(default=None, kw_only=True)
