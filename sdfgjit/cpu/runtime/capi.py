"""Addresses in the C APIs of Python and NumPy."""

import ctypes
import importlib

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

# Prototypes of our own, since the attributes of ctypes.pythonapi are shared with every other library.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule_address(capsule: object) -> int:
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


def python_address(name: str) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name))


def imports() -> dict[str, int]:
    """The addresses of what the runtime declares of these APIs."""
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = ctypes.cast(capsule_address(capsule), ctypes.POINTER(ctypes.c_size_t))
    numpy = {name: table[slot] for name, slot in _NUMPY_SLOTS.items()}
    return numpy | {name: python_address(name) for name in _PYTHON_SYMBOLS}
