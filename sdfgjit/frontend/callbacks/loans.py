"""What Python has been handed during one call: its identity, and for an array, whether its header has changed."""

import ctypes
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

# NumPy's ABI puts these words after an array's object header: data, rank, shape, strides, base, dtype and flags.
_DATA, _SHAPE = object.__basicsize__, object.__basicsize__ + 16
_Fields = ctypes.c_char * 52
_pointer_at = ctypes.c_size_t.from_address
Window = tuple[int, tuple[int, ...], tuple[int, ...]]


class _Loan(NamedTuple):
    array: Any
    # For a view that has an identity of its own: its window when it was made.
    window: Window | None


class Loans:
    """Holds the latest array for each place in the program that lends or receives one."""

    def __init__(self, arguments: tuple[Any, ...] = ()) -> None:
        self._loans: dict[Hashable, _Loan] = {}
        self._moved: dict[Window, Any] = {}
        self._containers: dict[Hashable, Any] = {}
        self._is_stale = True

    def first(self, key: Hashable, container: Any) -> Any:
        """Returns the first copy that has been made of a traced list or dict."""
        return self._containers.setdefault(key, container)

    def lend(self, key: Hashable, array: Any) -> Any:
        """Returns the array, whose header is watched from now on."""
        if type(array) is np.ndarray and (key not in self._loans or self._loans[key].array is not array):
            self._loans[key], self._is_stale = _Loan(array, None), True
        return array

    def receive(self, key: Hashable, result: Any) -> None:
        """Watch the arrays in a callback's result."""
        if isinstance(result, tuple):
            for position, member in enumerate(result):
                self.receive((key, position), member)
        else:
            self.lend(key, result)

    def view(self, key: Hashable, array: Any, is_new: bool) -> Any:
        """Returns the one object for a view that the program has made, given any array with its window."""
        if type(array) is not np.ndarray:
            return array
        window = _window(array)
        if is_new or key not in self._loans or self._loans[key].window != window:
            self._loans[key], self._is_stale = _Loan(array.view(), window), True
        return self._loans[key].array

    def current(self, array: Any) -> Any:
        """Returns the object that had this array's window until a callback changed its header, or else the array."""
        return self._moved.get(_window(array), array) if self._moved and type(array) is np.ndarray else array

    def record_headers(self, given: Iterable[Any]) -> None:
        """Before a callback. `given` are the arrays that came from outside."""
        if not self._is_stale:
            return
        self._is_stale = False
        self._watched = [_Loan(array, None) for array in given if type(array) is np.ndarray]
        self._watched += self._loans.values()
        arrays = [loan.array for loan in self._watched]
        self._headers = list(map(_header, arrays))
        # The raw memory of all the headers is compared in one step, which is far quicker than asking each array.
        self._fields = [_Fields.from_address(id(array) + _DATA) for array in arrays]
        self._axes = [_axes(array) for array in arrays if array.ndim]
        self._bytes = b"".join(self._fields), b"".join(self._axes)

    def have_changed(self) -> bool:
        """Whether a callback has changed the data pointer, shape, strides, dtype or flags of an array."""
        # The memory of the axes is still there only if the fields are the same.
        if b"".join(self._fields) == self._bytes[0] and b"".join(self._axes) == self._bytes[1]:
            return False
        self._is_stale = True
        pairs = zip(self._watched, self._headers, strict=True)
        changed = [(loan, header) for loan, header in pairs if _header(loan.array) != header]
        self._moved |= {window: loan.array for loan, (window, _, _) in changed if loan.window is None}
        return bool(changed)


def _window(array: Any) -> Window:
    return _pointer_at(id(array) + _DATA).value, array.shape, array.strides


def _header(array: Any) -> tuple[Window, Any, bool]:
    return _window(array), array.dtype, array.flags.writeable


def _axes(array: Any) -> Any:
    """The memory of an array's shape, which its strides follow."""
    return (ctypes.c_ssize_t * (2 * array.ndim)).from_address(_pointer_at(id(array) + _SHAPE).value)
