"""Moves traced values through a tasklet's connectors."""

from dataclasses import dataclass

import numpy as np

from sdfgjit.errors import Fault
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import is_numeric
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.values import ArrayValue, Value, alternatives
from sdfgjit.frontend.numpy.conversion import as_array
from sdfgjit.frontend.numpy.indexing import set_item
from sdfgjit.frontend.snippets import array_at
from sdfgjit.handbuilt.ports import Port
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Array, Scalar
from sdfgjit.ir.expr import Expr, Read, cast
from sdfgjit.ir.memlet import Memlet


@dataclass
class Wire:
    """An edge from one tasklet straight to another. Its type is that of the value."""

    port: Port | None = None
    allocation: nodes.Alloc | None = None


Sink = Port | Wire


def load(port: Port, b: Builder) -> Value:
    """The traced value that a port gives: a number, a read-only view, or what is popped from a stream."""
    b.draft.extend(port.checks)
    dtype, view = port.data.dtype, port.view
    if not port.is_stream:
        return array_at(view, port.data, False) if view.shape else v.Number(dtype.type, b.load(Read(dtype, view)))
    item = Read(dtype, Memlet.element(b.names.fresh("item")))
    if not view.shape:
        b.emit(pop(view.container, item))
        return v.Number(dtype.type, item)
    vector = b.allocate(dtype, view.shape, hint="vector")
    with b.nest(view.shape, kind=nodes.Loop) as lane:
        b.emit(pop(view.container, item))
        arrays.store_element(b, vector, lane, item)
    return vector


def pop(stream: str, target: Read) -> nodes.Pop:
    """The node that takes an element from a stream into a scalar."""
    return nodes.Pop((), ((target.memlet.container, Scalar(target.dtype)),), frozenset(), stream)


def push(stream: str, value: Expr) -> nodes.Push:
    """The node that puts an element into a stream."""
    return nodes.Push((value,), (), frozenset(), stream)


def write(b: Builder, port: Port, value: Value, part: ArrayValue | None) -> None:
    """Store a value through a port. `part` is the piece of an array output that is assigned."""
    if not port.is_stream and not port.wcr:
        set_item(b, array_at(port.view, port.data), ..., value)
        return
    if part and (not part.memlet or part.memlet.container != port.view.container):
        raise Fault("an output with a WCR is indexed by integers and slices, not by arrays")
    target = None if port.is_stream else part or array_at(port.view, port.data)
    shape, dtype = (target or port.view).shape, port.data.dtype
    source = as_array(b, value, dtype)
    arrays.check_broadcasts_to(b, source.shape, shape)
    element = arrays.broadcast_reader(b, source, shape)
    if target:
        arrays.prepare_write(b, target)
    with b.nest(shape, kind=nodes.Map if target else nodes.Loop) as position:
        if target:
            arrays.store_element(b, target, position, element(position), port.wcr)
        else:
            b.emit(push(port.view.container, cast(element(position), dtype)))


def connect(b: Builder, wire: Wire, name: str, value: Value) -> None:
    """Give a wire a container that suits the value, and store the value there."""
    container = b.names.fresh(name)
    if is_numeric(value):
        dtype = np.result_type(*(v.dtype_of(member) for _, member in alternatives(value)))
        wire.port = Port(Memlet.element(container), Scalar(dtype))
    else:
        source = as_array(b, value)
        if not all(extent.is_constant for extent in source.shape):
            raise Fault(f"`{name}` is an array of no constant size; pass it through a transient")
        wire.allocation = nodes.Alloc(container, Array.dense(source.dtype, source.shape), line=b.line)
        wire.port = Port(Memlet.whole(container, source.shape), wire.allocation.data)
    write(b, wire.port, value, None)
