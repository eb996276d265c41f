"""C functions that NumPy code can call, in plain Python and compiled."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from sdfgjit.ir.data import DType
from sdfgjit.ir.library import ExternFunction, Passing
from sdfgjit.markers import Frozen

_ARRAY_MARKS = {"[]": Passing.READ, "[out]": Passing.WRITE}
# By the kind of a parameter's dtype, the kinds of numbers that it takes. They convert as by `astype`.
_ACCEPTED_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf"}
# Every native function, by the number that a trace knows it by. Compiled code holds its address, so none is let go.
BY_TOKEN: dict[int, NativeFunction] = {}


class NativeFunction(Frozen):
    """A C function with declared effects. Compiled code calls it directly, and plain Python through ctypes.

    `function` is a ctypes function or an address. Each of `parameters` is a real dtype, for a number, or a dtype's name
    followed by `[]`, for an array that it reads, or by `[out]`, for one that it may also write. An array is passed as
    the address of its elements in C order. `result` is the real dtype that it returns, if any.

    It must touch nothing else but the `state` that it names. Without one, its calls may be reordered, merged, dropped
    and run on several threads at once. `cost` is the time of one call in multiplications, besides one for each element
    of its arrays; the default is about that of a scalar `exp`.
    """

    def __init__(
        self, function: Any, parameters: Sequence[Any], result: Any = None, *, state: str | None = None, cost: int = 160
    ) -> None:
        address = function if isinstance(function, int) else ctypes.cast(function, ctypes.c_void_p).value
        if not address:
            raise ValueError("a native function's address is null")
        self.address, self._owner = address, function  # A ctypes callback's code lives only as long as its object.
        self.name, self.cost = getattr(function, "__name__", "native"), operator.index(cost)
        parsed = [_parameter(each) for each in parameters]
        self.dtypes, self.passing = tuple(dtype for dtype, _ in parsed), tuple(passing for _, passing in parsed)
        returned = None if result is None else _real(result)
        self.declaration = ExternFunction(self.name, self.passing, returned, state, self)
        c_type = np.ctypeslib.as_ctypes_type
        types = (c_type(dtype) if passing is Passing.VALUE else ctypes.c_void_p for dtype, passing in parsed)
        self.through_ctypes = ctypes.CFUNCTYPE(None if returned is None else c_type(returned), *types)(address)
        self._token = id(self)
        BY_TOKEN[self._token] = self

    def __call__(self, *arguments: Any) -> Any:
        return call(self._token, arguments)

    def check(self, arguments: Sequence[Any]) -> None:
        """Raise `TypeError` unless the arguments have the types that the parameters take."""
        if len(arguments) != len(self.dtypes):
            raise TypeError(f"{self.name} takes {len(self.dtypes)} arguments, not {len(arguments)}")
        for number, (given, dtype, passing) in enumerate(zip(arguments, self.dtypes, self.passing, strict=True), 1):
            if passing is not Passing.VALUE:
                if not isinstance(given, np.ndarray) or given.dtype != dtype:
                    raise TypeError(f"argument {number} of {self.name} must be an array of {dtype}")
            elif not np.isscalar(given) or np.asarray(given).dtype.kind not in _ACCEPTED_KINDS[dtype.kind]:
                raise TypeError(f"argument {number} of {self.name} must be a number that converts to {dtype}")

    def written(self, arguments: Sequence[Any]) -> list[Any]:
        """The arguments that the function may store to."""
        return [each for each, passing in zip(arguments, self.passing, strict=True) if passing is Passing.WRITE]


def call(token: int, arguments: tuple[Any, ...]) -> Any:
    """Call a native function through ctypes. `frontend/numpy/library_calls.py` lowers this to an `ExternCall`."""
    function = BY_TOKEN[token]
    function.check(arguments)
    written = function.written(arguments)
    if not all(array.flags.writeable for array in written):
        raise ValueError("assignment destination is read-only")
    dense = {id(each): np.require(each, None, ["C", "A"]) for each in arguments if isinstance(each, np.ndarray)}
    words = (
        dense[id(each)].ctypes.data if id(each) in dense else np.asarray(each).astype(dtype).item()
        for each, dtype in zip(arguments, function.dtypes, strict=True)
    )
    returned, result = function.through_ctypes(*words), function.declaration.result
    for array in written:
        if dense[id(array)] is not array:
            array[...] = dense[id(array)]
    return None if result is None else result.type(returned)


def _parameter(text: Any) -> tuple[DType, Passing]:
    for mark, passing in _ARRAY_MARKS.items():
        if isinstance(text, str) and text.endswith(mark):
            return np.dtype(text.removesuffix(mark)), passing
    return _real(text), Passing.VALUE


def _real(name: Any) -> DType:
    """The dtype of a number that travels by value. Platforms disagree on how a complex one does."""
    dtype: DType = np.dtype(name)
    if dtype.kind not in "biu" and dtype not in (np.float32, np.float64):
        raise TypeError(f"a native function cannot take or return {dtype} by value; pass an array")
    return dtype
