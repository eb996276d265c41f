"""Data descriptors: what a container holds and how it is laid out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import numpy as np

from sdfgjit.ir.index import ONE, Index, symbols_of

DType = np.dtype[Any]


class Storage(Enum):
    HEAP = "heap"
    STACK = "stack"
    REGISTER = "register"


@dataclass(frozen=True)
class Data:
    """Strides count elements. A container that is not transient is an argument."""

    dtype: DType
    shape: tuple[Index, ...] = ()
    strides: tuple[Index, ...] = ()
    transient: bool = True
    storage: Storage = Storage.HEAP

    @property
    def symbols(self) -> frozenset[str]:
        return symbols_of(self.shape + self.strides)

    def substitute(self, values: Mapping[str, Index]) -> Data:
        shape, strides = (tuple(index.substitute(values) for index in part) for part in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)


@dataclass(frozen=True)
class Scalar(Data):
    """One value, which needs no `Alloc` and has no address."""

    storage: Storage = Storage.REGISTER


@dataclass(frozen=True)
class Array(Data):
    """A buffer. A transient one is dense, its axes laid out in `order`, slowest first."""

    order: tuple[int, ...] = ()

    @staticmethod
    def dense(dtype: DType, shape: Sequence[Index], order: Sequence[int] | None = None) -> Array:
        order = tuple(range(len(shape)) if order is None else order)
        return Array(dtype, tuple(shape), dense_strides(shape, order), order=order)


@dataclass(frozen=True)
class Reference(Data):
    """A pointer into another container's buffer, set by `Bind`, which it keeps alive."""


@dataclass(frozen=True)
class Object(Reference):
    """A reference to a Python object, which only a callback can look into."""

    dtype: DType = field(default=np.dtype(object))


def dense_strides(shape: Sequence[Index], order: Sequence[int]) -> tuple[Index, ...]:
    strides, step = [ONE] * len(shape), ONE
    for axis in reversed(order):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)
