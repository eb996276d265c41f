"""A just-in-time compiler for unmodified NumPy code."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from sdfgjit.api.decorator import jit, njit
from sdfgjit.api.sdfg import SDFG
from sdfgjit.errors import Deadlock, DeviceUnavailable, ExtensionError, FallbackWarning, InvalidSDFG, UnsupportedError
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
    "SDFGBuilder",
    "UnsupportedError",
    "jit",
    "njit",
    "nodes",
    "prange",
    "replaces",
    "stencils",
    "symbol",
    "transformations",
]

# Imported at first use, since SymPy alone would double the time to start.
_HOMES = {
    "InterstateEdge": "handbuilt.program",
    "LibraryNode": "ops.definition",
    "Memlet": "handbuilt.memlets",
    "NativeCode": "ir.devices",
    "SDFGBuilder": "handbuilt.program",
    "symbol": "ir.symbolic",
}

if _TYPE_CHECKING:
    from sdfgjit import nodes, stencils, transformations
    from sdfgjit import onnx as onnx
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
        raise AttributeError(
            f"module 'sdfgjit' has no attribute {name!r}; of Numba's names it has jit, njit and prange, "
            "and the others are imported from numba"
        )
