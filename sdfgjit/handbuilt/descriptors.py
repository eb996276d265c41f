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
    """The options that say where and how long a container lives."""

    storage: str
    lifetime: str
    location: Mapping[str, str | int]


@dataclass(frozen=True)
class Container:
    """A declared container. `shape` is what memlets index; the descriptor's may have padding, and an axis of lanes."""

    data: Data
    shape: tuple[Index, ...]

    @property
    def is_global(self) -> bool:
        """Whether it exists from the start, as an argument or a stream does, and is not allocated."""
        return not self.data.transient or isinstance(self.data, Stream)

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
    """The container for `SDFGBuilder.add_array`."""
    extents = tuple(map(to_index, shape if isinstance(shape, (tuple, list)) else [shape]))
    if any(extent.is_constant and extent.offset < 0 for extent in extents):
        raise Fault(f"its shape {list(extents)} has a negative extent")
    element, lanes = _element(dtype)
    lane_axis = (as_index(lanes),) if lanes > 1 else ()
    if strides is not None:
        if transient or order is not None or alignment is not None or len(strides) != len(extents):
            raise Fault("`strides` has one for each axis of an argument, and excludes `order` and `alignment`")
        given = tuple(to_index(stride) * lanes for stride in strides) + (ONE,) * len(lane_axis)
        axes = tuple(sorted(range(len(given)), key=lambda axis: given[axis] is ONE))
        data = Array(element, extents + lane_axis, given, False, order=axes)
        return Container(_placed(data, lanes, placement), extents)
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
    """The container for `add_scalar`. A vector, or a scalar that persists, is an array without axes."""
    element, lanes = _element(dtype)
    if lanes > 1 or placement.get("lifetime") == Lifetime.PERSISTENT.value:
        return array((), dtype, transient, None, None, None, **placement)
    return Container(_placed(Scalar(element, transient=transient), 1, placement), ())


def stream(dtype: Any, capacity: Any, transient: bool, location: Mapping[str, str | int] | None) -> Container:
    """The container for `add_stream`."""
    (element, lanes), length = _element(dtype), to_index(capacity)
    if length.is_constant and length.offset < 1:
        raise Fault("a stream holds at least one element")
    data = Stream(element, (length * lanes,), (ONE,), transient)
    return Container(_placed(data, lanes, {"location": location or {}}), ())


def _element(dtype: Any) -> tuple[DType, int]:
    """The dtype of the elements, and the number of lanes. A vector is NumPy's sub-array type: `(np.float32, 4)`."""
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError):
        raise Fault(f"{dtype!r} is not a dtype") from None
    if dtype is None or found.base not in DTYPES or found.ndim > 1 or found.shape in ((0,), (1,)):
        raise Fault(f"{dtype} is not bool, an integer, float32/64, complex64/128, or a vector of at least two of these")
    return DTYPES[found.base], found.shape[0] if found.shape else 1


def _axis_order(order: str | Sequence[int] | None, count: int) -> tuple[int, ...]:
    """The axes that an `order` argument names, slowest first."""
    axes = tuple(range(count))
    if order is None or order in ("C", "F"):
        return axes[::-1] if order == "F" else axes
    if isinstance(order, str) or sorted(order) != list(axes):
        raise Fault(f"`order` is 'C', 'F' or each axis once, slowest first; not {order!r}")
    return tuple(order)


def _placed(data: Data, lanes: int, placement: Placement) -> Data:
    """The descriptor, with its lanes and its checked storage, lifetime and location."""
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
            limit = f"a constant size of at most {_LARGEST_ON_STACK} bytes"
            raise Fault(f"an array on the stack has {limit}, and does not persist")
    is_transient = data.transient and lifetime is not Lifetime.PERSISTENT
    return replace(data, transient=is_transient, storage=storage, lifetime=lifetime, location=location, lanes=lanes)


def _member(kind: type[E], value: str) -> E:
    """The member of an enumeration that has this value."""
    try:
        return kind(value)
    except ValueError:
        raise Fault(f"the {kind.__name__.lower()} is one of {[each.value for each in kind]}, not {value!r}") from None
