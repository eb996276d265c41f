"""Turns the words that a program leaves in its outputs into Python values."""

import ctypes
import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from sdfgjit.cpu import abi
from sdfgjit.cpu.runtime import bindings
from sdfgjit.cpu.runtime.capi import python_function
from sdfgjit.ir.data import Data, Object
from sdfgjit.ir.expr import Expr
from sdfgjit.ir.memlet import Memlet
from sdfgjit.ir.nodes import Failure, Outcome

_decrement = python_function("Py_DecRef", None, ctypes.py_object)


class OutputReader:
    """Makes Python's numbers, arrays and objects of the values of one `Return`."""

    def __init__(self, values: Sequence[Expr | Memlet], data: Mapping[str, Data]) -> None:
        self._count = len(values)
        self._box, self._release = bindings.function("sdfgjit_box_array"), bindings.function("sdfgjit_release")
        # For each number: its slot, its byte offset, what unpacks it, and whether it is complex.
        self._numbers: list[tuple[int, int, Any, bool]] = []
        # For each array or object: its slot, its first word, its descriptor and its rank.
        self._windows: list[tuple[int, int, Data, int]] = []
        for slot, position in boxing_order(values, data):
            value = values[slot]
            if isinstance(value, Expr):
                is_complex = value.dtype.kind == "c"
                unpack = struct.Struct(2 * value.dtype.char.lower() if is_complex else value.dtype.char).unpack_from
                self._numbers.append((slot, 8 * position, unpack, is_complex))
            else:
                self._windows.append((slot, position, data[value.container], len(value.shape)))

    def __call__(self, outputs: Any, arguments: Sequence[Any]) -> list[Any]:
        """Return the values, and drop the references to buffers that the outputs hold."""
        values: list[Any] = [None] * self._count
        for slot, offset, unpack, is_complex in self._numbers:
            parts = unpack(outputs, offset)
            values[slot] = complex(*parts) if is_complex else parts[0]
        for slot, position, data, rank in self._windows:
            owner, address = outputs[position], outputs[position + 1]
            if isinstance(data, Object):
                values[slot] = _object_at(address) if address else None
            else:
                argument = arguments[owner - 1] if 0 < owner < abi.FIRST_BUFFER else None
                extents = ctypes.addressof(outputs) + 8 * (position + 2)
                values[slot] = self._box(owner, argument, address, data.dtype, data.dtype.itemsize, rank, extents)
            if owner >= abi.FIRST_BUFFER:
                self._release(owner)
        return values


def boxing_order(values: Sequence[Expr | Memlet], data: Mapping[str, Data]) -> list[tuple[int, int]]:
    """Return each value's slot and first word, in the order in which to box them.

    A buffer belongs to the first array that is made for it, so whole arrays go first.
    """
    whole = [isinstance(x, Memlet) and x is Memlet.whole(x.container, data[x.container].shape) for x in values]
    positions = accumulate(map(abi.words, values), initial=1)
    return sorted(zip(range(len(values)), positions, strict=False), key=lambda pair: not whole[pair[0]])


def failure_values(failure: Failure, outputs: Any) -> list[Any]:
    """Return the numbers for a failure's message, or the exception that a callback raised."""
    if failure.outcome is Outcome.PROPAGATE:
        error = _object_at(outputs[1])
        _decrement(error)  # The program has passed its reference on to us.
        return [error]
    places = enumerate(failure.values)
    return [np.frombuffer(outputs, value.dtype, 1, 8 + 8 * abi.SCALAR_WORDS * k)[0] for k, value in places]


def _object_at(address: int) -> Any:
    return ctypes.cast(address, ctypes.py_object).value
