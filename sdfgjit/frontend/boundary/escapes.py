"""The arrays and containers that have escaped to Python during one call.

Each has to be the same object whenever Python sees it again. And compiled code has its own copy of an array's header,
so it must notice if a callback changes the real one.
"""

import ctypes
import sys
import weakref
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

# NumPy's ABI puts these words after an array's object header: data, rank, shape, strides, base, dtype and flags.
_DATA, _SHAPE = object.__basicsize__, object.__basicsize__ + 16
_Fields = ctypes.c_char * 52
_pointer_at = ctypes.c_size_t.from_address
# The data pointer, shape and strides, which are the array's window; then the dtype, and whether it is writeable.
Header = tuple[int, tuple[int, ...], tuple[int, ...], Any, bool]
Window = tuple[int, tuple[int, ...], tuple[int, ...]]
# Recording raw memory takes as long as a few plain comparisons.
_CHECKS_BEFORE_RAW = 3
_MOST_LINGERING = 32


class _Forgetting(partial[Any]):
    """The callback of a weak reference to a view, which only removes that reference from its table."""


def is_quiet(reference: weakref.ref[Any]) -> bool:
    """Whether nothing that a program could notice is run when the reference's object dies."""
    return reference.__callback__ is None or type(reference.__callback__) is _Forgetting


class Escapes:
    """The latest array for each place in the program that hands one to Python, or receives one.

    An earlier array *lingers* while both Python and compiled code may still hold it.
    """

    __slots__ = "_arrays _before _checks _containers _given _headers _lingering _moved _raw _views".split()

    def __init__(self, arguments: tuple[Any, ...] = ()) -> None:
        self._arrays: dict[Hashable, Any] = {}
        self._lingering: list[weakref.ref[Any]] = []
        # The views that are still alive, by the number of their identity and the window that they were made for.
        self._views: dict[tuple[int, Window], weakref.ref[Any]] = {}
        self._containers: dict[Hashable, Any] = {}
        # What the watched arrays had at the last callback, by their `id`.
        self._headers: dict[int, Header] = {}
        self._moved: dict[Window, Any] = {}
        self._given: list[tuple[Any, Header]] | None = None
        self._raw: _RawHeaders | None = None
        self._checks = 0

    def first(self, key: Hashable, container: Any) -> Any:
        """The first copy that has been made of a traced list or dict."""
        return self._containers.setdefault(key, container)

    def watch(self, key: Hashable, array: Any) -> Any:
        """Watch the array's header from now on, and return the array."""
        if type(array) is np.ndarray:
            self._headers.pop(id(array), None)  # That may be of a dead array, which had the same address.
            earlier, self._arrays[key] = self._arrays.get(key, array), array
            if earlier is not array and not self.is_crowded():
                self._lingering.append(weakref.ref(earlier))
                del earlier
                if self.is_crowded():
                    self._prune()
        return array

    def watch_result(self, key: Hashable, result: Any) -> None:
        """Watch the arrays in a callback's result."""
        if isinstance(result, tuple):
            for position, member in enumerate(result):
                self.watch_result((key, position), member)
        else:
            self.watch(key, result)

    def view(self, key: Hashable, number: int, array: Any, is_new: bool) -> Any:
        """The one object for the view with this number, given any array with its window.

        The number 0 stands for an array that is no view, and which is watched under `key`.
        """
        if type(array) is not np.ndarray or not number:
            return self.watch(key, self.current(array))
        identity = number, _header(array)[:3]
        view = None if is_new or identity not in self._views else self._views[identity]()
        if view is None:
            view = array.view()
            self._views[identity] = weakref.ref(view, _Forgetting(self._views.pop, identity))
        return self.watch(("view", key), view)

    def current(self, array: Any) -> Any:
        """The object that had this array's window until a callback changed its header, or else the array."""
        return self._moved.get(_header(array)[:3], array) if self._moved and type(array) is np.ndarray else array

    def record_headers(self, given: Sequence[Any]) -> None:
        """Note the headers before a callback. `given` are the arrays that came from outside."""
        if self._given is None:
            self._given = [(array, _header(array)) for array in given if type(array) is np.ndarray]
        self._before = []
        if not self._arrays:
            return
        arrays = {id(array): array for array in self._arrays.values()}
        if self._lingering and not self.is_crowded():
            self._lingering = [each for each in self._lingering if id(each()) not in arrays]
            self._prune()
        for each in self._lingering:
            if (array := each()) is not None:
                arrays[id(array)] = array
        self._headers = {key: self._headers.get(key) or _header(array) for key, array in arrays.items()}
        self._before = list(zip(arrays.values(), self._headers.values()))  # noqa: B905  (A keyword is slow.)

    def have_changed(self) -> bool:
        """Whether the callback may have changed the data pointer, shape, strides, dtype or flags of an array."""
        assert self._given is not None
        suspects = self._before if self._raw and self._raw.are_same() else self._before + self._given
        has_changed = bool(self._lingering) and self.is_crowded()
        for array, header in suspects:
            if _header(array) != header:
                has_changed = True
                if not self._is_view(array):
                    self._moved[header[:3]] = array
        self._checks += 1
        if self._checks == _CHECKS_BEFORE_RAW:
            self._raw = _RawHeaders([array for array, _ in self._given])
        self._before = []
        return has_changed

    def is_crowded(self) -> bool:
        """Whether too many arrays linger. A continuation then starts afresh, from those that compiled code holds."""
        return len(self._lingering) > _MOST_LINGERING

    def _prune(self) -> None:
        """Forget the lingering arrays that Python or compiled code has let go of."""
        self._lingering = [each for each in self._lingering if self._has_two_holders(each)]

    def _has_two_holders(self, reference: weakref.ref[Any]) -> bool:
        if reference() is None:
            return False
        # Compiled code has one reference to an array that it holds, and for a view, one to its base.
        return sys.getrefcount(reference()) > 2 or self._is_view(reference())

    def _is_view(self, array: Any) -> bool:
        """Whether `view` has made the array."""
        callbacks = (each.__callback__ for each in weakref.getweakrefs(array) if type(each) is weakref.ref)
        return any(type(each) is _Forgetting and each.func == self._views.pop for each in callbacks)


class _RawHeaders:
    """The memory of some arrays' headers. Comparing it in one step is far quicker than asking each array."""

    def __init__(self, arrays: Sequence[Any]) -> None:
        self._fields = [_Fields.from_address(id(array) + _DATA) for array in arrays]
        self._axes = [_axes(array) for array in arrays if array.ndim]
        self._field_bytes, self._axis_bytes = b"".join(self._fields), b"".join(self._axes)

    def are_same(self) -> bool:
        # The memory of the axes is still there only if the fields are the same.
        return b"".join(self._fields) == self._field_bytes and b"".join(self._axes) == self._axis_bytes


def _header(array: Any) -> Header:
    """An array's data pointer, shape, strides, dtype and writeable flag."""
    return _pointer_at(id(array) + _DATA).value, array.shape, array.strides, array.dtype, array.flags.writeable


def _axes(array: Any) -> Any:
    """The memory of an array's shape, which its strides follow."""
    return (ctypes.c_ssize_t * (2 * array.ndim)).from_address(_pointer_at(id(array) + _SHAPE).value)
