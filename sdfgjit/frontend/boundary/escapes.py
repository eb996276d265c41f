"""The arrays and containers that have escaped to Python during one call.

Each has to be the same object whenever Python sees it again. And compiled code has its own copy of an array's header,
so it must notice if a callback changes the real one.
"""

import ctypes
from collections.abc import Hashable, Sequence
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


class Escapes:
    """The latest array for each place in the program that hands one to Python, or receives one."""

    __slots__ = ("_arrays", "_before", "_checks", "_containers", "_given", "_moved", "_raw", "_views")

    def __init__(self, arguments: tuple[Any, ...] = ()) -> None:
        self._arrays: dict[Hashable, Any] = {}
        # By the number of its identity, each view with the window that it was made for.
        self._views: dict[int, tuple[Any, Window]] = {}
        self._containers: dict[Hashable, Any] = {}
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
            self._arrays[key] = array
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
        window = _header(array)[:3]
        if is_new or number not in self._views or self._views[number][1] != window:
            self._views[number] = self.watch(number, array.view()), window
        return self._views[number][0]

    def current(self, array: Any) -> Any:
        """The object that had this array's window until a callback changed its header, or else the array."""
        return self._moved.get(_header(array)[:3], array) if self._moved and type(array) is np.ndarray else array

    def record_headers(self, given: Sequence[Any]) -> None:
        """Note the headers before a callback. `given` are the arrays that came from outside."""
        if self._given is None:
            self._given = [(array, _header(array)) for array in given if type(array) is np.ndarray]
        self._before = [(array, _header(array)) for array in self._arrays.values()] if self._arrays else []

    def have_changed(self) -> bool:
        """Whether the callback has changed the data pointer, shape, strides, dtype or flags of an array."""
        assert self._given is not None
        suspects = self._before if self._raw and self._raw.are_same() else self._before + self._given
        has_changed = False
        for array, header in suspects:
            if _header(array) != header:
                has_changed = True
                if not any(array is view for view, _ in self._views.values()):
                    self._moved[header[:3]] = array
        self._checks += 1
        if self._checks == _CHECKS_BEFORE_RAW:
            self._raw = _RawHeaders([array for array, _ in self._given])
        return has_changed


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
