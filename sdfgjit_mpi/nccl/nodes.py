"""NCCL's library nodes, for the target "cuda". `comm` is a communicator's handle; it, `peer` and `root` are scalars."""

from typing import Any, ClassVar

from sdfgjit.ops.definition import LibraryNode
from sdfgjit_mpi.nccl import operations


class Send(LibraryNode):
    """Sends `x` to the rank `peer`."""

    inputs: ClassVar = ("comm", "peer", "x")


@Send.expansion("nccl")
def _send(node: Send, comm: Any, peer: Any, x: Any) -> None:
    operations.nccl_send(comm.item(), peer.item(), x)


class Recv(LibraryNode):
    """Receives `y` from the rank `peer`."""

    inputs: ClassVar = ("comm", "peer")
    outputs: ClassVar = ("y",)


@Recv.expansion("nccl")
def _recv(node: Recv, comm: Any, peer: Any, y: Any) -> None:
    operations.nccl_recv(comm.item(), peer.item(), y)


class Broadcast(LibraryNode):
    """Gives every rank the root's `y`."""

    inputs: ClassVar = ("comm", "root")
    outputs: ClassVar = ("y",)


@Broadcast.expansion("nccl")
def _broadcast(node: Broadcast, comm: Any, root: Any, y: Any) -> None:
    operations.nccl_broadcast(comm.item(), root.item(), y)


class Reduce(LibraryNode):
    """Combines the ranks' `x` with `op` into the root's `y`."""

    inputs: ClassVar = ("comm", "root", "x")
    outputs: ClassVar = ("y",)
    op: str = "add"


@Reduce.expansion("nccl")
def _reduce(node: Reduce, comm: Any, root: Any, x: Any, y: Any) -> None:
    operations.nccl_reduce(node.op, comm.item(), root.item(), x, y)


class AllReduce(LibraryNode):
    """Combines the ranks' `x` with `op` into every rank's `y`."""

    inputs: ClassVar = ("comm", "x")
    outputs: ClassVar = ("y",)
    op: str = "add"


@AllReduce.expansion("nccl")
def _all_reduce(node: AllReduce, comm: Any, x: Any, y: Any) -> None:
    operations.nccl_all_reduce(node.op, comm.item(), x, y)


class GroupStart(LibraryNode):
    """Starts a group, whose operations make progress together."""

    inputs: ClassVar = ("comm",)


@GroupStart.expansion("nccl")
def _group_start(node: GroupStart, comm: Any) -> None:
    operations.nccl_group_start(comm.item())


class GroupEnd(LibraryNode):
    """Ends a group."""

    inputs: ClassVar = ("comm",)


@GroupEnd.expansion("nccl")
def _group_end(node: GroupEnd, comm: Any) -> None:
    operations.nccl_group_end(comm.item())
