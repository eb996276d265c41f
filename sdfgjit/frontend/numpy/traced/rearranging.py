"""Splitting, turning and editing arrays, written as traced NumPy code."""

from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import traces
from sdfgjit.frontend.numpy.tracing_aids import along, one_axis, unsupported


@traces(np.fliplr)
def fliplr(m: Any) -> Any:
    if np.ndim(m) < 2:
        raise ValueError("np.fliplr needs two axes")
    return np.flip(m, 1)


@traces(np.flipud)
def flipud(m: Any) -> Any:
    if np.ndim(m) < 1:
        raise ValueError("np.flipud needs an axis")
    return np.flip(m, 0)


@traces(np.rot90)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    m = np.asarray(m)
    first, second = axes
    if not (-m.ndim <= first < m.ndim and -m.ndim <= second < m.ndim) or (first - second) % m.ndim == 0:
        raise ValueError("np.rot90 needs two different axes of the array")
    if k % 2:
        return np.flip(m, second).swapaxes(first, second) if k % 4 == 1 else np.flip(m, first).swapaxes(first, second)
    return np.flip(m, (first, second)) if k % 4 else m[:]


@traces(np.rollaxis)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    axis, gap = one_axis(axis, a.ndim), a.ndim if start == a.ndim else one_axis(start, a.ndim)
    return np.moveaxis(a, axis, gap - 1 if axis < gap else gap)


@traces(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if not isinstance(ary, np.ndarray):
        unsupported("splitting anything but an array")
    length = ary.shape[axis]
    if np.ndim(indices_or_sections) == 1:
        cuts = (0, *indices_or_sections, length)
    elif indices_or_sections <= 0:
        raise ValueError("number sections must be larger than 0.")
    else:
        sections = int(indices_or_sections)
        least, spare = divmod(length, sections)
        cuts = tuple([k * least + min(k, spare) for k in range(sections + 1)])
    return [ary[along(one_axis(axis, ary.ndim), slice(cuts[k], cuts[k + 1]))] for k in range(len(cuts) - 1)]


@traces(np.split)
def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    if np.ndim(indices_or_sections) == 0 and ary.shape[axis] % indices_or_sections:
        raise ValueError("array split does not result in an equal division")
    return np.array_split(ary, indices_or_sections, axis)


def _split_needing(ndim: int, ary: Any, indices_or_sections: Any, axis: int) -> Any:
    """`np.split`, for an array that must have at least `ndim` axes."""
    if np.ndim(ary) < ndim:
        raise ValueError("the array has too few axes for this split")
    return np.split(ary, indices_or_sections, axis)


@traces(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split_needing(1, ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


@traces(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split_needing(2, ary, indices_or_sections, 0)


@traces(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return _split_needing(3, ary, indices_or_sections, 2)


@traces(np.unstack)
def unstack(x: Any, /, *, axis: Any = 0) -> Any:
    if x.ndim == 0:
        raise ValueError("np.unstack needs an axis")
    return tuple(np.moveaxis(x, axis, 0))


def _editable(arr: Any, place: Any, axis: Any) -> Any:
    """The array and the axis that an insertion or a deletion works on."""
    if isinstance(place, bool) or not isinstance(place, (int, np.integer)):
        unsupported("inserting or deleting at anything but one integer")
    arr = np.asarray(arr)
    if axis is None:
        return arr if arr.ndim == 1 else arr.ravel(), 0
    return arr, one_axis(axis, arr.ndim)


def _spliced(arr: Any, axis: int, place: Any, removed: Any, added: Any) -> Any:
    """A copy in which, at `place`, some elements give way to others that are not set yet."""
    shape = arr.shape[:axis] + (arr.shape[axis] - removed + added,) + arr.shape[axis + 1 :]
    out = np.empty_like(arr, order="A", shape=shape)
    out[along(axis, slice(place))] = arr[along(axis, slice(place))]
    out[along(axis, slice(place + added, None))] = arr[along(axis, slice(place + removed, None))]
    return out


def _from_start(place: Any, length: Any, last: Any) -> Any:
    """A position counted from the start of its axis. It may be at most `last`."""
    if not -length <= place <= last:
        raise IndexError("the index is out of bounds for the axis")
    return int(place) + length if place < 0 else int(place)


@traces(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    arr, axis = _editable(arr, obj, axis)
    return _spliced(arr, axis, _from_start(obj, arr.shape[axis], arr.shape[axis] - 1), 1, 0)


@traces(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    arr, axis = _editable(arr, obj, axis)
    place = _from_start(obj, arr.shape[axis], arr.shape[axis])
    values = np.moveaxis(np.array(values, arr.dtype, copy=None, ndmin=arr.ndim), 0, axis)
    out = _spliced(arr, axis, place, 0, values.shape[axis])
    out[along(axis, slice(place, place + values.shape[axis]))] = values
    return out
