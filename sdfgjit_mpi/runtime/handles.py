"""How compiled code names communicators, datatypes and operations.

A handle's word is the address of its mpi4py object, or a slot in `table`. So code holds no handle, and runs in any
process of the job, although Open MPI's handles are addresses that differ between them.
"""

import ctypes
from collections.abc import Hashable
from functools import cache, partial
from typing import Any

import numpy as np
from mpi4py import MPI

from sdfgjit.ir.data import DType
from sdfgjit.ir.operations import REDUCTIONS
from sdfgjit.plugin import DTYPES

WORLD, SUM, BYTE = "world", "sum", "byte"
SLOTS: dict[Hashable, int] = {
    key: slot for slot, key in enumerate((None, WORLD, SUM, BYTE, *DTYPES, *sorted(REDUCTIONS)))
}
_FOR_NUMBERS = {"add": MPI.SUM, "multiply": MPI.PROD}
_FOR_SIGNED = {"maximum": MPI.MAX, "minimum": MPI.MIN, "bitwise_and": MPI.BAND, "bitwise_or": MPI.BOR}
_FOR_TRUTHS = {"logical_and": MPI.LAND, "logical_or": MPI.LOR}
_NATIVE = _FOR_NUMBERS | _FOR_SIGNED | _FOR_TRUTHS
SLOTS |= {(name, "native"): slot for slot, name in enumerate(_NATIVE, len(SLOTS))}

table: Any = (ctypes.py_object * len(SLOTS))()
table[SLOTS[SUM]], table[SLOTS[BYTE]] = MPI.SUM, MPI.BYTE


def datatype_of(dtype: DType) -> MPI.Datatype:
    return MPI.Datatype.fromcode(dtype.char)


for _dtype in DTYPES:
    table[SLOTS[_dtype]] = datatype_of(_dtype)


def operation_slot(ufunc: str, dtype: DType) -> int:
    """Return the slot of a reduction's operation.

    MPI's own operations serve where they give NumPy's result. Its maximum of floats loses NaNs.
    """
    is_native = ufunc in {"b": _FOR_TRUTHS, "i": _FOR_NUMBERS | _FOR_SIGNED}.get(dtype.kind, _FOR_NUMBERS)
    return SLOTS[(ufunc, "native") if is_native else ufunc]


@cache
def voters() -> MPI.Intracomm:
    """Return the communicator of all ranks for their votes. The first call is collective, and fills the table."""
    table[SLOTS[WORLD]] = MPI.COMM_WORLD.Dup()
    _list_operations()
    return MPI.COMM_WORLD.Dup()


def world() -> MPI.Intracomm:
    """Return the communicator of all ranks for rows and partial results, apart from the program's own messages."""
    voters()
    private: MPI.Intracomm = table[SLOTS[WORLD]]
    return private


def renew_world() -> None:
    """Replace `world`, to leave behind the messages that a failed rank never received.

    The old communicator is not freed, since that could revive them.
    """
    table[SLOTS[WORLD]] = voters().Dup()


def operation(ufunc: str, dtype: DType) -> MPI.Op:
    _list_operations()
    found: MPI.Op = table[operation_slot(ufunc, dtype)]
    return found


@cache
def _list_operations() -> None:
    for name in REDUCTIONS:
        table[SLOTS[name]] = MPI.Op.Create(partial(_combine, getattr(np, name)), commute=True)
    for name, native in _NATIVE.items():
        table[SLOTS[name, "native"]] = native


def _combine(ufunc: np.ufunc, given: Any, result: Any, datatype: MPI.Datatype) -> None:
    """Apply a ufunc as an operation of MPI's."""
    left, right = (np.frombuffer(each, datatype.tocode()) for each in (given, result))
    with np.errstate(all="ignore"):
        right[...] = ufunc(left, right)
