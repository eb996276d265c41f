"""What a kernel can hold, and where its arrays live: in the host's buffers, in scratch memory, or on the chip."""

from collections import Counter, defaultdict
from dataclasses import replace

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.extents import allocation_shapes
from sdfgjit.errors import Refused
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import find
from sdfgjit.ir.data import Array, Data, Storage
from sdfgjit.ir.index import ONE, product
from sdfgjit.ir.library import LibraryCall
from sdfgjit.ir.nodes import Alloc, Body, Concurrent, Node, Process, State, StreamAccess
from sdfgjit.ir.sdfg import THREADS
from sdfgjit.ops.products import Product
from sdfgjit.passes.context import PassContext
from sdfgjit.passes.primitives.refusals import require
from sdfgjit_fpga import tuning

# The kinds of node that there is hardware for.
_DATAFLOW = {nodes.Tasklet, nodes.Check, nodes.Assign, Alloc, nodes.Map, Product}
_CONTROL = {nodes.Loop, nodes.While, nodes.Branch, nodes.Block, nodes.Break, nodes.Raise}
_KINDS = _DATAFLOW | _CONTROL | {Concurrent, Process, nodes.Push, nodes.Pop}
_REASONS: dict[type[Node], str] = {
    nodes.Callback: "it calls Python",
    nodes.NestedSDFG: "it is recursive",
    nodes.Bind: "it gives an array another name or shape",
    nodes.Return: "it returns",
}


def require_hardware(node: Node, context: PassContext) -> None:
    """Raise `Refused` unless a kernel can hold all of the node."""
    if foreign := node.kinds - _KINDS:
        for kind, reason in _REASONS.items():
            require(kind not in foreign, reason)
        calls = [each.title for each in find(LibraryCall, (node,)) if type(each) in foreign]
        raise Refused(f"there is no hardware for {calls[0]}" if calls else "the host has to decide on a launch")
    require(not node.open_labels and THREADS not in node.symbols, "it leaves a loop of the host's")
    require(allocation_shapes((node,)) is not None, "the size of one of its arrays depends on data")
    _require_regions((node,), context)


def in_global_memory(data: Data) -> Array:
    """Return an array's descriptor on the device, where it is dense whatever it is on the host."""
    axes = tuple(range(len(data.shape)))
    is_fortran = len(axes) > 1 and data.strides[0] is ONE and data.strides[-1] is not ONE
    order = getattr(data, "order", None) or (axes[::-1] if is_fortran else axes)
    return replace(Array.dense(data.dtype, data.shape, order), storage=Storage.DEVICE, location=data.location)


def placed(allocation: Alloc, is_operand: bool) -> Alloc:
    """Return the allocation of a transient that only the kernel uses, with its storage there.

    An operand of a product is in global memory, since a systolic array is fed in bursts. Any other array that was built
    with a storage keeps it.
    """
    storage, size = Storage.DEVICE if is_operand else allocation.data.storage, product(allocation.data.shape)
    if storage is Storage.HEAP:
        on_chip = Storage.REGISTER if is_short(size, tuning.MAX_REGISTER_ELEMENTS) else Storage.STACK
        storage = on_chip if is_short(size, tuning.MAX_ON_CHIP_ELEMENTS) else Storage.DEVICE
    return replace(allocation, data=replace(in_global_memory(allocation.data), storage=storage))


def _require_regions(body: Body, context: PassContext) -> None:
    """Raise `Refused` unless the body's hand-built processes and streams obey the rules of a dataflow region."""
    for node in body:
        if isinstance(node, StreamAccess):
            raise Refused(f"the stream `{node.stream}` is not between two processes")
        if not isinstance(node, Concurrent):
            _require_regions(sum(node.bodies, ()), context)
            continue
        ends: defaultdict[str, set[tuple[type[Node], Process]]] = defaultdict(set)
        for process in node.processes:
            is_plain = not process.after and not State(process.body).contains(Concurrent, Product)
            require(is_plain, "a process waits for another to end, or holds processes of its own")
            for access in find(StreamAccess, process.body):
                ends[access.stream].add((type(access), process))
        for name, pairs in ends.items():
            kinds, processes = map(set, zip(*pairs, strict=True))
            is_link = len(pairs) == len(kinds) == len(processes) == 2
            require(is_link, f"the stream `{name}` does not have one producer and one consumer")
            (capacity,) = context.sdfg.streams[name].shape
            require(capacity.is_constant, f"the capacity of the stream `{name}` is not a constant")
        users = Counter(name for process in node.processes for name in process.touches)
        for name in sorted(node.writes & context.scalars):
            require(users[name] == 1, f"several processes use the scalar `{name}`")
