"""A just-in-time compiler for unmodified NumPy code."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from sdfgjit.api.decorator import jit, njit
from sdfgjit.api.sdfg import SDFG
from sdfgjit.errors import (
    Deadlock,
    DeviceUnavailable,
    ExtensionError,
    FallbackWarning,
    InvalidSDFG,
    PerformanceWarning,
    UnsupportedError,
)
from sdfgjit.extension.replacements import replaces
from sdfgjit.markers import prange

__all__ = [
    "SDFG",
    "Deadlock",
    "DeviceUnavailable",
    "ExtensionError",
    "FallbackWarning",
    "InterstateEdge",
    "InvalidSDFG",
    "LibraryNode",
    "Memlet",
    "NativeCode",
    "PerformanceWarning",
    "SDFGBuilder",
    "UnsupportedError",
    "guvectorize",
    "jit",
    "njit",
    "nodes",
    "prange",
    "replaces",
    "stencils",
    "symbol",
    "transformations",
    "vectorize",
]

# Imported at first use, since SymPy alone would double the time to start.
_HOMES = {
    "InterstateEdge": "handbuilt.program",
    "LibraryNode": "ops.definition",
    "Memlet": "handbuilt.memlets",
    "NativeCode": "ir.devices",
    "SDFGBuilder": "handbuilt.program",
    "guvectorize": "api.ufuncs",
    "symbol": "ir.symbolic",
    "vectorize": "api.ufuncs",
}
# Numba's own, which are served so that `import sdfgjit as numba` is the only change that its users make.
_NUMBAS_MODULES = "config core cuda experimental extending np typed types".split()
_NUMBAS_NAMES = """
    b1 bool_ boolean byte c8 c16 char complex64 complex128 double f4 f8 float32 float64 i1 i2 i4 i8 int8 int16 int32
    int64 int_ intc intp long_ longlong none optional short size_t ssize_t u1 u2 u4 u8 uchar uint uint8 uint16 uint32
    uint64 uintc uintp ulong ulonglong ushort void
    carray cfunc deferred_type farray from_dtype literal_unroll literally objmode pndindex stencil typeof
    get_num_threads get_parallel_chunksize get_thread_id parallel_chunksize set_num_threads set_parallel_chunksize
    threading_layer NumbaDeprecationWarning NumbaError NumbaPendingDeprecationWarning NumbaPerformanceWarning
    NumbaWarning TypingError
""".split()

if _TYPE_CHECKING:
    from sdfgjit import nodes, stencils, transformations
    from sdfgjit import onnx as onnx
    from sdfgjit.api.ufuncs import guvectorize, vectorize
    from sdfgjit.handbuilt.memlets import Memlet
    from sdfgjit.handbuilt.program import InterstateEdge, SDFGBuilder
    from sdfgjit.ir.devices import NativeCode
    from sdfgjit.ir.symbolic import symbol
    from sdfgjit.ops.definition import LibraryNode
else:  # A type checker would take this to mean that every name exists.

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(_import_module(f"sdfgjit.{_HOMES[name]}"), name)
        if name in __all__ or name == "onnx":  # It needs an extra, so `import *` must leave it out.
            return _import_module(f"sdfgjit.{name}")
        if name in _NUMBAS_MODULES:
            return _import_module("numba.core.config" if name == "config" else f"numba.{name}")
        if name in _NUMBAS_NAMES:
            return getattr(_import_module("numba"), name)
        raise AttributeError(f"module 'sdfgjit' has no attribute {name!r}")
