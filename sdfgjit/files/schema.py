"""What the format calls each node and descriptor. Files depend on these names, and on those of the nodes' fields.

A node is saved as its dataclass's fields, so a new field is saved as soon as it exists. Older files lack it, so give it
a default. `tests/files` lists the fields of each format, and fails if one is renamed or dropped.
"""

import builtins
from dataclasses import Field, fields
from typing import Any

import numpy as np

from sdfgjit.errors import Deadlock
from sdfgjit.ir import data, nodes
from sdfgjit.ops.definition import Extension
from sdfgjit.ops.lapack import ROUTINES
from sdfgjit.ops.products import Product

VERSION = 2
# Python's own parser and the tracer give up before this.
DEEPEST_BODY = 4000

# A node or descriptor goes by the name of its class, in lower case, except for two.
_DATAFLOW = nodes.Tasklet, nodes.Check, nodes.Map, nodes.State, nodes.Assign, nodes.Alloc, nodes.Free, nodes.Bind
_CONTROL = nodes.Loop, nodes.While, nodes.Branch, nodes.Block, nodes.Break, nodes.Return, nodes.Raise
_STREAMS = nodes.Push, nodes.Pop, nodes.Concurrent, nodes.Process
NODES: dict[str, type[nodes.Node]] = {kind.__name__.lower(): kind for kind in (*_DATAFLOW, *_CONTROL, *_STREAMS)}
NODES |= {"call": nodes.NestedSDFG, "library": Extension}
_CONTAINERS = data.Scalar, data.Array, data.Reference, data.Stream
DESCRIPTORS: dict[str, type[data.Data]] = {kind.__name__.lower(): kind for kind in _CONTAINERS}
# Our own library calls are saved under the names of what they apply. A factorization has a field for each operand.
PRODUCTS = "gemm", "syrk", "gemv", "dot"
FACTORIZATIONS = {name.lower(): name for name in ROUTINES}
# By a field's annotation, its kind: the name of the method that writes it, and of the one that reads it.
_KINDS = {
    "str": "name",
    "bool": "flag",
    "int": "count",
    "Index": "index",
    "Expr": "expr",
    "Memlet": "memlet",
    "Body": "body",
    "Failure": "failure",
    "Array": "data",
    "Reference": "data",
    "Resolution | None": "resolution",
    "tuple[str, ...]": "names",
    "frozenset[str]": "name_set",
    "tuple[Memlet, ...]": "memlets",
    "tuple[Expr | Memlet, ...]": "values",
    "tuple[tuple[str, Data], ...]": "results",
    "Any": "definition",
}
DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128".split()
EXCEPTIONS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (*vars(builtins).values(), np.linalg.LinAlgError, np.exceptions.AxisError, Deadlock)
    if isinstance(kind, type) and issubclass(kind, Exception)
}


def saved_fields(kind: type[nodes.Node]) -> dict[Field[Any], str]:
    """The fields of a node that a file holds besides its line, each with its kind."""
    implied = ("line", "is_symmetric") if kind is Product else ("line",)
    return {each: _KINDS[str(each.type)] for each in fields(kind) if each.name not in implied}
