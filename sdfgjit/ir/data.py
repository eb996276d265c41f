"""Data descriptors: what a container holds and how it is laid out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, Self

import numpy as np

from sdfgjit.ir.index import ONE, Index, product, symbols_of
from sdfgjit.ir.interning import derived

DType = np.dtype[Any]
Location = tuple[tuple[str, str | int], ...]


class Storage(Enum):
    """The kind of memory that holds a container."""

    HEAP = "heap"
    STACK = "stack"
    REGISTER = "register"
    DEVICE = "device"  # An accelerator's memory. On the CPU it is the heap.


class Lifetime(Enum):
    """The lifetime that a hand-built transient was declared with. Its `Alloc` stands accordingly."""

    SCOPE = "scope"
    STATE = "state"
    SDFG = "sdfg"
    PERSISTENT = "persistent"  # An argument that the compiled SDFG supplies itself, and keeps between calls.


@dataclass(frozen=True)
class Data:
    """The base class of descriptors. Strides count elements. A container that is not transient is an argument."""

    dtype: DType
    shape: tuple[Index, ...] = ()
    strides: tuple[Index, ...] = ()
    transient: bool = True
    storage: Storage = Storage.HEAP
    lifetime: Lifetime = field(default=Lifetime.SCOPE, kw_only=True)
    # For targets, such as (("bank", 2),).
    location: Location = field(default=(), kw_only=True)
    # If it is more than 1, the last axis holds the lanes of one vector.
    lanes: int = field(default=1, kw_only=True)

    @derived
    def symbols(self) -> frozenset[str]:
        return symbols_of(self.shape + self.strides)

    @property
    def is_array(self) -> bool:
        """Whether it holds or points to elements in memory, and not one number or a Python object."""
        return not isinstance(self, (Scalar, Object))

    @property
    def size_in_bytes(self) -> Index:
        return product(self.shape) * self.dtype.itemsize

    def substitute(self, values: Mapping[str, Index]) -> Self:
        if values.keys().isdisjoint(self.symbols):
            return self
        shape, strides = (tuple(index.substitute(values) for index in part) for part in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)


@dataclass(frozen=True)
class Scalar(Data):
    """One value, which needs no `Alloc` and has no address."""

    storage: Storage = Storage.REGISTER

    def number(self, value: Any, name: str) -> Any:
        """A user's value for the argument `name`, converted to the dtype. Raises TypeError if it is of a wider kind."""
        kind = np.asarray(value).dtype.kind if isinstance(value, (int, float, complex, np.generic)) else "O"
        if kind not in {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}[self.dtype.kind]:
            raise TypeError(f"`{name}` must be a number that converts to {self.dtype}, not {value!r:.60}")
        return self.dtype.type(int(value) if kind in "iu" else value)


@dataclass(frozen=True)
class Array(Data):
    """A buffer. A transient one is dense, its axes laid out in `order`, slowest first."""

    order: tuple[int, ...] = ()

    @staticmethod
    def dense(dtype: DType, shape: Sequence[Index], order: Sequence[int] | None = None) -> Array:
        """A transient without gaps, by default in C order."""
        order = tuple(range(len(shape)) if order is None else order)
        return Array(dtype, tuple(shape), dense_strides(shape, order), order=order)


@dataclass(frozen=True)
class Reference(Data):
    """A pointer into another container's buffer, set by `Bind`, which it keeps alive."""


@dataclass(frozen=True)
class Object(Reference):
    """A reference to a Python object, which only a callback can look into."""

    dtype: DType = field(default=np.dtype(object))


@dataclass(frozen=True)
class Stream(Data):
    """A first-in, first-out queue. Its one extent is how many numbers it can hold."""


def axis_order(data: Data) -> tuple[int, ...]:
    """The container's axes, slowest first. Where its layout does not say, they are taken to be in C order."""
    return getattr(data, "order", ()) or tuple(range(len(data.shape)))


def dense_strides(shape: Sequence[Index], order: Sequence[int]) -> tuple[Index, ...]:
    """The strides of an array without gaps, whose axes lie in `order`, slowest first."""
    strides, step = [ONE] * len(shape), ONE
    for axis in reversed(order):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)
