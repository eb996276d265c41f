"""What the format calls each node and descriptor, and its fields in order. Files depend on all of it."""

import builtins
from typing import Any

import numpy as np

from sdfgjit.errors import Deadlock
from sdfgjit.ir import data, nodes
from sdfgjit.ops import blas, lapack
from sdfgjit.ops.extension import Extension

VERSION = 2
# Python's own parser and the tracer give up before this.
DEEPEST_BODY = 4000

# A field's kind is the name of the method that writes it, and of the one that reads it.
Fields = dict[str, str]
_COUNTED = {"symbol": "name", "start": "index", "stop": "index", "body": "body"}
_INVOCATION = {"arguments": "values", "results": "results", "shared": "name_set"}
_PRODUCT = {"a": "memlet", "b": "memlet", "out": "memlet", "alpha": "expr", "accumulate": "flag"}
NODES: dict[str, tuple[type[nodes.Node], Fields]] = {
    "tasklet": (nodes.Tasklet, {"output": "memlet", "value": "expr", "wcr": "resolution"}),
    "check": (nodes.Check, {"condition": "expr", "failure": "failure"}),
    "map": (nodes.Map, _COUNTED | {"parallel": "flag"}),
    "state": (nodes.State, {"body": "body"}),
    "loop": (nodes.Loop, _COUNTED | {"regroup": "flag", "is_sum": "flag"}),
    "while": (nodes.While, {"body": "body"}),
    "branch": (nodes.Branch, {"condition": "expr", "then": "body", "otherwise": "body"}),
    "block": (nodes.Block, {"label": "name", "body": "body"}),
    "break": (nodes.Break, {"label": "name"}),
    "return": (nodes.Return, {"exit": "count", "values": "values", "is_for_python": "flag"}),
    "raise": (nodes.Raise, {"failure": "failure"}),
    "assign": (nodes.Assign, {"symbol": "name", "value": "expr"}),
    "alloc": (nodes.Alloc, {"container": "name", "data": "data"}),
    "free": (nodes.Free, {"container": "name"}),
    "bind": (nodes.Bind, {"container": "name", "data": "data", "source": "memlet"}),
    "call": (nodes.NestedSDFG, _INVOCATION | {"callee": "name", "writes_arguments": "flag"}),
    "push": (nodes.Push, _INVOCATION | {"stream": "name"}),
    "pop": (nodes.Pop, _INVOCATION | {"stream": "name"}),
    "concurrent": (nodes.Concurrent, {"body": "body"}),
    "process": (nodes.Process, {"name": "name", "after": "names", "body": "body"}),
    "gemm": (blas.Gemm, _PRODUCT),
    "syrk": (blas.Syrk, _PRODUCT),
    "gemv": (blas.Gemv, _PRODUCT),
    "dot": (blas.Dot, _PRODUCT),
    "axpy": (blas.Axpy, {"alpha": "expr", "x": "memlet", "y": "memlet"}),
    "solve": (lapack.Solve, {"a": "memlet", "b": "memlet", "pivots": "memlet", "info": "memlet"}),
    "cholesky": (lapack.Cholesky, {"a": "memlet", "info": "memlet"}),
    "library": (Extension, {"definition": "definition", "operands": "memlets"}),
}
DESCRIPTORS: dict[str, type[data.Data]] = {
    "scalar": data.Scalar,
    "array": data.Array,
    "reference": data.Reference,
    "stream": data.Stream,
}
DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128".split()
EXCEPTIONS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (*vars(builtins).values(), np.linalg.LinAlgError, np.exceptions.AxisError, Deadlock)
    if isinstance(kind, type) and issubclass(kind, Exception)
}
