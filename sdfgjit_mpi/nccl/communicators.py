"""The communicator as users see it. It is a named tuple, which a jitted function can make and take apart."""

from __future__ import annotations

from typing import Any, NamedTuple

from mpi4py import MPI

from sdfgjit_mpi.grids.lowering import lower_calls
from sdfgjit_mpi.nccl import operations
from sdfgjit_mpi.nccl.links import connect

lower_calls(connect, gives=lambda count: [int] * 3)


def communicator(comm: MPI.Intracomm = MPI.COMM_WORLD) -> Communicator:
    """Return the communicator for the ranks of `comm`.

    They must all call this, each with a GPU of its own as the current one.
    """
    return Communicator(*connect(comm))


class Communicator(NamedTuple):
    """An NCCL communicator. Its methods queue their work on the current stream, and do not wait for it."""

    rank: int
    size: int
    handle: int

    def send(self, array: Any, peer: int) -> None:
        operations.nccl_send(self.handle, peer, array)

    def recv(self, out: Any, peer: int) -> None:
        operations.nccl_recv(self.handle, peer, out)

    def broadcast(self, array: Any, root: int = 0) -> None:
        operations.nccl_broadcast(self.handle, root, array)

    def reduce(self, array: Any, out: Any, op: str = "add", root: int = 0) -> None:
        """Combine the ranks' arrays into the root's `out`. No other rank's is stored to."""
        operations.nccl_reduce(op, self.handle, root, array, out)

    def all_reduce(self, array: Any, out: Any, op: str = "add") -> None:
        operations.nccl_all_reduce(op, self.handle, array, out)

    def group_start(self) -> None:
        """Start a group, whose calls make progress together. Leave their arrays alone until `group_end`."""
        operations.nccl_group_start(self.handle)

    def group_end(self) -> None:
        operations.nccl_group_end(self.handle)
