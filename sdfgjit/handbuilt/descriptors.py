"""Containers as users declare them. Their shapes and strides are in the user's names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, TypedDict, TypeVar, Unpack

import numpy as np

from sdfgjit.errors import Fault
from sdfgjit.frontend.core.values import DTYPES
from sdfgjit.handbuilt.parsing import to_index
from sdfgjit.ir.data import Array, Data, DType, Lifetime, Scalar, Storage, Stream, dense_strides
from sdfgjit.ir.index import ONE, Index, as_index, product

E = TypeVar("E", bound=Enum)

_LARGEST_ON_STACK = 1 << 18


class Placement(TypedDict, total=False):
    storage: str
    lifetime: str
    location: Mapping[str, str | int]


@dataclass(frozen=True)
class Container:
    """`shape` is what memlets index. The descriptor's may have padding, and an axis of lanes."""

    data: Data
    shape: tuple[Index, ...]

    def substitute(self, values: Mapping[str, Index]) -> Container:
        return Container(self.data.substitute(values), tuple(extent.substitute(values) for extent in self.shape))


def array(
    shape: Any,
    dtype: Any,
    transient: bool,
    strides: Sequence[Any] | None,
    order: str | Sequence[int] | None,
    alignment: int | None,
    **placement: Unpack[Placement],
) -> Container:
    extents = tuple(map(to_index, shape if isinstance(shape, (tuple, list)) else [shape]))
    if any(extent.is_constant and extent.offset < 0 for extent in extents):
        raise Fault(f"its shape {list(extents)} has a negative extent")
    element, lanes = _element(dtype)
    lane_axis = (as_index(lanes),) * (lanes > 1)
    if strides is not None:
        if transient or order is not None or alignment is not None or len(strides) != len(extents):
            raise Fault("`strides` has one for each axis of an argument, and excludes `order` and `alignment`")
        given = tuple(to_index(stride) * lanes for stride in strides) + (ONE,) * len(lane_axis)
        axes = tuple(sorted(range(len(given)), key=lambda axis: given[axis] is ONE))
        return Container(
            _placed(Array(element, extents + lane_axis, given, False, order=axes), lanes, placement), extents
        )
    axes, padded = _axis_order(order, len(extents)), list(extents)
    if alignment is not None:
        if not isinstance(alignment, int) or alignment < 1 or not extents:
            raise Fault(f"`alignment` is a positive number of elements, not {alignment!r}")
        padded[axes[-1]] = (padded[axes[-1]] + (alignment - 1)) // alignment * alignment
    axes += (len(extents),) * len(lane_axis)
    layout = dense_strides((*padded, *lane_axis), axes)
    data = Array(element, (*(padded if transient else extents), *lane_axis), layout, transient, order=axes)
    return Container(_placed(data, lanes, placement), extents)


def scalar(dtype: Any, transient: bool, **placement: Unpack[Placement]) -> Container:
    element, lanes = _element(dtype)
    if lanes > 1 or placement.get("lifetime") == Lifetime.PERSISTENT.value:
        return array((), dtype, transient, None, None, None, **placement)
    return Container(_placed(Scalar(element, transient=transient), 1, placement), ())


def stream(dtype: Any, capacity: Any, transient: bool, location: Mapping[str, str | int] | None) -> Container:
    (element, lanes), length = _element(dtype), to_index(capacity)
    if length.is_constant and length.offset < 1:
        raise Fault("a stream holds at least one element")
    data = Stream(element, (length * lanes,), (ONE,), transient)
    return Container(_placed(data, lanes, {"location": location or {}}), ())


def _element(dtype: Any) -> tuple[DType, int]:
    """A vector is written as NumPy's sub-array type: `(np.float32, 4)`."""
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError):
        raise Fault(f"{dtype!r} is not a dtype") from None
    if dtype is None or found.base not in DTYPES or found.ndim > 1 or found.shape in ((0,), (1,)):
        raise Fault(f"{dtype} is not bool, an integer, float32/64, complex64/128, or a vector of at least two of these")
    return DTYPES[found.base], found.shape[0] if found.shape else 1


def _axis_order(order: str | Sequence[int] | None, count: int) -> tuple[int, ...]:
    axes = tuple(range(count))
    if order is None or order in ("C", "F"):
        return axes[::-1] if order == "F" else axes
    if isinstance(order, str) or sorted(order) != list(axes):
        raise Fault(f"`order` is 'C', 'F' or each axis once, slowest first; not {order!r}")
    return tuple(order)


def _placed(data: Data, lanes: int, placement: Placement) -> Data:
    if unknown := placement.keys() - Placement.__annotations__.keys():
        raise TypeError(f"a container has no option {min(unknown)!r}")
    storage = _member(Storage, placement.get("storage", data.storage.value))
    lifetime = _member(Lifetime, placement.get("lifetime", data.lifetime.value))
    location = tuple(sorted(placement.get("location", {}).items()))
    if not all(isinstance(key, str) and isinstance(value, (str, int)) for key, value in location):
        raise Fault("`location` maps strings to strings or integers")
    if not data.transient and (lifetime is not Lifetime.SCOPE or storage not in (data.storage, Storage.DEVICE)):
        raise Fault("the caller decides the storage and lifetime of an argument")
    if isinstance(data, Scalar):
        storage = Storage.REGISTER
    elif storage in (Storage.STACK, Storage.REGISTER):
        size, storage = product(data.shape) * data.dtype.itemsize, Storage.STACK
        if not size.is_constant or size.offset > _LARGEST_ON_STACK or lifetime is Lifetime.PERSISTENT:
            raise Fault(
                f"an array on the stack has a constant size of at most {_LARGEST_ON_STACK} bytes, and does not persist"
            )
    is_transient = data.transient and lifetime is not Lifetime.PERSISTENT
    return replace(data, transient=is_transient, storage=storage, lifetime=lifetime, location=location, lanes=lanes)


def _member(kind: type[E], value: str) -> E:
    try:
        return kind(value)
    except ValueError:
        raise Fault(f"the {kind.__name__.lower()} is one of {[each.value for each in kind]}, not {value!r}") from None
