"""Compiles a piece of the runtime for the MPI library that mpi4py has loaded, and links it to that library."""

import ctypes
import re
from string import Template

from mpi4py import MPI

from sdfgjit.plugin import Library, load_unoptimized
from sdfgjit_mpi.runtime import handles

# A search from mpi4py's extension reaches its MPI library, whatever that is called.
_LIBRARY = ctypes.CDLL(MPI.__file__)
HANDLE = "i32" if MPI._sizeof(MPI.Comm) == 4 else "i64"

_COMMON = """
@table = external global ptr

; Where the mpi4py object that a word names keeps its handle, or its status.
define internal ptr @place(i64 %word) nounwind {
  %is_slot = icmp ult i64 %word, $slots
  %position = select i1 %is_slot, i64 %word, i64 0
  %slot = getelementptr ptr, ptr @table, i64 %position
  %listed = load ptr, ptr %slot
  %given = inttoptr i64 %word to ptr
  %object = select i1 %is_slot, ptr %listed, ptr %given
  %place = getelementptr i8, ptr %object, i64 $offset
  ret ptr %place
}

define internal $handle @handle(i64 %word) nounwind {
  %place = call ptr @place(i64 %word)
  %handle = load $handle, ptr %place
  ret $handle %handle
}
"""


def has(name: str) -> bool:
    """Return whether the MPI library has a function."""
    return hasattr(_LIBRARY, name)


def link(code: str, *exports: str, **values: object) -> Library:
    """Compile and load a template of LLVM IR, which may use `$handle`, `@place`, `@handle` and the `values`."""
    samples = MPI.COMM_WORLD, MPI.SUM, MPI.BYTE, MPI.REQUEST_NULL, MPI.Status()
    (offset,) = {MPI._addressof(each) - id(each) for each in samples}
    text = Template(code + _COMMON).substitute(values, handle=HANDLE, slots=len(handles.SLOTS), offset=offset)
    imports = {name: _address(name) for name in re.findall(r"declare i32 @(MPI_\w+)", text)}
    imports["table"] = ctypes.addressof(handles.table)
    return load_unoptimized(text, imports, exports)


def _address(name: str) -> int:
    return ctypes.cast(getattr(_LIBRARY, name), ctypes.c_void_p).value or 0
