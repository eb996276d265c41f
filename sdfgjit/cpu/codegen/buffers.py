"""The nodes for storage: allocating, binding and freeing reference-counted buffers."""

import math

from sdfgjit.cpu.codegen.function import Function
from sdfgjit.cpu.codegen.objects import references
from sdfgjit.cpu.codegen.values import Storage as Slots
from sdfgjit.cpu.codegen.zeros import AllocForZeros
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Data, Object, Storage
from sdfgjit.ir.index import product

_LARGEST = 2**63 - 1
OUT_OF_MEMORY = nodes.Failure(MemoryError, "unable to allocate an array")


def allocate(function: Function, node: nodes.Alloc) -> None:
    """Give a transient array a buffer: a stack slot, or one from the runtime."""
    is_on_stack = node.data.storage is Storage.STACK
    storage = function.declare(node.container, node.data, owns=not is_on_stack)
    if is_on_stack:
        size = product(node.data.shape).offset * node.data.dtype.itemsize
        function.out.module.stack_array_bytes += size
        buffer = function.out.slot(f"[{size} x i8]", align=64)
    else:
        buffer = _on_heap(function, node, storage.owner)
    function.out.do(f"store ptr {buffer}, ptr {storage.slots[0]}")


def _on_heap(function: Function, node: nodes.Alloc, owner: str) -> str:
    """A new buffer for the slot `owner`. The runtime gets an old one, which it reuses if nothing else holds it."""
    out, values = function.out, function.values
    size = _size_in_bytes(function, node.data)
    old = out.read("ptr", owner)
    if node.container in function.unit.carried:
        # A reference still holds the last buffer, but is done with the one before.
        spare = out.slot("ptr", "null")
        function.owners.append(spare)
        old, last = out.read("ptr", spare), old
        out.do(f"store ptr {last}, ptr {spare}")
    if isinstance(node, AllocForZeros):
        answer = out.slot("i64")
        buffer = out.value(f"call ptr @sdfgjit_allocate_for_zeros(ptr {old}, i64 {size}, ptr {answer})")
        values.symbols[node.needs_filling] = out.read("i64", answer)
    else:
        buffer = out.value(f"call ptr @sdfgjit_allocate(ptr {old}, i64 {size})")
    out.do(f"store ptr {buffer}, ptr {owner}")
    function.require(out.value(f"icmp ne ptr {buffer}, null"), OUT_OF_MEMORY, node)
    return buffer


def _size_in_bytes(function: Function, data: Data) -> str:
    """The size of an array, or the largest integer if it is more. A negative extent counts as 0."""
    known = math.prod(max(extent.offset, 0) for extent in data.shape if extent.is_constant) * data.dtype.itemsize
    size = str(min(known, _LARGEST))
    for extent in data.shape:
        if not extent.is_constant:
            size = function.out.value(f"call i64 @sdfgjit_size_times(i64 {size}, i64 {function.values.index(extent)})")
    return size


def _storage(function: Function, name: str) -> Slots:
    """A container's slots, which are new if it is bound only later in a loop, or on another path."""
    return function.values.storage.get(name) or function.declare(name, function.unit.sdfg.data[name], owns=True)


def bind(function: Function, node: nodes.Bind) -> None:
    """Point a reference into another container's buffer, and hold that."""
    _storage(function, node.source.container)
    address, owner = function.pointers(node.source)
    if function.gil and isinstance(node.data, Object):
        return references.share(function, node.container, address, owner)
    function.out.do(f"call void @sdfgjit_retain(ptr {owner})")
    function.point(node.container, node.data, address, owner)


def free(function: Function, node: nodes.Free) -> None:
    """Let go of a container's buffer before the exit does."""
    storage = _storage(function, node.container)
    if function.gil and isinstance(storage.data, Object):
        return references.free(function, node.container)
    owner = storage.owner
    function.release(owner)
    function.out.do(f"store ptr null, ptr {owner}")
