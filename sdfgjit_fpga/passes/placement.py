"""What a kernel can hold, and where its arrays live: in the host's buffers, in scratch memory, or on the chip."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sdfgjit.analysis.accesses import Range
from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir import nodes
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.data import Array, Data, Scalar, Storage, Stream, dense_strides
from sdfgjit.ir.index import ONE, Index, maximum, product
from sdfgjit.ir.library import LibraryNode
from sdfgjit.ir.nodes import Alloc, Body, Concurrent, Counted, Node, State
from sdfgjit.ir.sdfg import THREADS
from sdfgjit.ops.blas import Gemm, Syrk

_KINDS = frozenset(
    (nodes.Tasklet, nodes.Check, nodes.Raise, nodes.Assign, Alloc, nodes.Map, nodes.Loop, nodes.While, nodes.Branch)
) | {nodes.Block, nodes.Break, Gemm, Syrk, Concurrent, nodes.Process, nodes.Push, nodes.Pop}
_REASONS: dict[type[Node], str] = {
    nodes.Callback: "it calls Python",
    nodes.NestedSDFG: "it is recursive",
    nodes.Bind: "it gives an array another name or shape",
    nodes.Return: "it returns",
}
_LARGEST_ON_CHIP, _MOST_REGISTERS = 1024, 16


def obstacle(node: Node, data: Mapping[str, Data], streams: Mapping[str, Stream]) -> str | None:
    """Why no kernel can hold all of the node."""
    if foreign := node.kinds - _KINDS:
        known = (reason for kind, reason in _REASONS.items() if kind in node.kinds)
        calls = sorted(kind.__name__ for kind in foreign if issubclass(kind, LibraryNode))
        return next(known, f"there is no hardware for {calls[0]}" if calls else "the host has to decide on a launch")
    if node.open_labels or THREADS in node.symbols:
        return "it leaves a loop of the host's"
    if any(size is None for _, size in largest_sizes((node,), (), node.defines)):
        return "the size of one of its arrays depends on data"
    return next(_faults_of_streams((node,), data, streams), None)


def largest_sizes(body: Body, ranges: Sequence[Range], unknown: frozenset[str]) -> Iterator[tuple[str, Index | None]]:
    for node in body:
        if isinstance(node, Alloc):
            extents = [bound(extent, ranges, True, unknown) for extent in node.data.shape]
            yield node.container, None if None in extents else product(maximum(x, 0) for x in extents if x)
        inner = [*ranges, Range(node.symbol, node.start, node.stop)] if isinstance(node, Counted) else ranges
        for nested in node.bodies:
            yield from largest_sizes(nested, inner, unknown)


def in_global_memory(data: Data) -> Array:
    """Dense, whatever it is on the host."""
    ndim = len(data.shape)
    is_fortran = ndim > 1 and data.strides[0] is ONE and data.strides[-1] is not ONE
    order = getattr(data, "order", None) or tuple(range(ndim))[:: -1 if is_fortran else 1]
    layout = data.dtype, data.shape, dense_strides(data.shape, order)
    return Array(*layout, storage=Storage.DEVICE, order=order, location=data.location)


def placed(allocation: Alloc, is_operand: bool) -> Alloc:
    """A transient that only the kernel uses. One that was built with a storage keeps it, unless it is in a product."""
    data, size = in_global_memory(allocation.data), product(allocation.data.shape)
    if is_operand:  # A systolic array is fed in bursts.
        return replace(allocation, data=data)
    if allocation.data.storage in (Storage.STACK, Storage.REGISTER):
        data = replace(data, storage=allocation.data.storage)
    elif allocation.data.storage is Storage.HEAP and is_short(size, _LARGEST_ON_CHIP):
        data = replace(data, storage=Storage.REGISTER if is_short(size, _MOST_REGISTERS) else Storage.STACK)
    return replace(allocation, data=data)


def _faults_of_streams(body: Body, data: Mapping[str, Data], streams: Mapping[str, Stream]) -> Iterator[str]:
    """Hand-built processes have to obey the rules of a dataflow region."""
    for node in body:
        if isinstance(node, nodes.StreamAccess):
            yield f"the stream `{node.stream}` is not between two processes"
        elif not isinstance(node, Concurrent):
            yield from _faults_of_streams(sum(node.bodies, ()), data, streams)
        elif any(process.after or State(process.body).contains(Concurrent, Gemm, Syrk) for process in node.processes):
            yield "a process waits for another to end, or holds processes of its own"
        else:
            accesses = (
                (type(x), x.stream, p)
                for p in node.processes
                for x in walk(p.body)
                if isinstance(x, nodes.StreamAccess)
            )
            ends = dict.fromkeys(accesses)
            for name in dict.fromkeys(stream for _, stream, _ in ends):
                own = [(kind, process) for kind, stream, process in ends if stream == name]
                if len(own) != 2 or own[0][0] is own[1][0] or own[0][1] is own[1][1]:
                    yield f"the stream `{name}` does not have one producer and one consumer"
                elif not streams[name].shape[0].is_constant:
                    yield f"the capacity of the stream `{name}` is not a constant"
            users = Counter(name for process in node.processes for name in process.reads | process.writes)
            for name in sorted(node.writes - {nodes.PYTHON}):
                if users[name] > 1 and isinstance(data[name], Scalar):
                    yield f"several processes use the scalar `{name}`"
