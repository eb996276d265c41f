"""Addresses in the C APIs of Python and NumPy."""

import ctypes
import importlib
from collections.abc import Callable
from typing import Any

_PYTHON_SYMBOLS = (
    "Py_IncRef Py_DecRef PyErr_Fetch PyErr_Restore PyErr_NormalizeException PyException_SetTraceback PyCapsule_New "
    "PyGILState_Ensure PyGILState_Release PyObject_Vectorcall PyErr_CheckSignals _Py_NoneStruct "
    "PyGILState_GetThisThreadState"
).split()

# Positions in NumPy's table, which are part of its ABI.
_NUMPY_SLOTS = {
    "PyArray_Type": 2,
    "PyArray_NewFromDescr": 94,
    "PyArray_SetBaseObject": 282,
    "PyDataMem_SetHandler": 304,
}


def python_function(name: str, *prototype: Any) -> Callable[..., Any]:
    """Return a function of Python's C API or of libc, given the C types of its result and its parameters.

    It is a new object, since the attributes of `ctypes.pythonapi` are shared with every other library.
    """
    return ctypes.PYFUNCTYPE(*prototype)((name, ctypes.pythonapi))


_capsule_name = python_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_capsule_pointer = python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)


def capsule_address(capsule: object) -> int:
    """Return the pointer that a `PyCapsule` holds."""
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


def python_address(name: str) -> int:
    """Return the address of a function or variable of Python's C API."""
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name))


def imports() -> dict[str, int]:
    """Return the addresses of what the runtime declares of these APIs."""
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = ctypes.cast(capsule_address(capsule), ctypes.POINTER(ctypes.c_size_t))
    numpy = {name: table[slot] for name, slot in _NUMPY_SLOTS.items()}
    return numpy | {name: python_address(name) for name in _PYTHON_SYMBOLS}
