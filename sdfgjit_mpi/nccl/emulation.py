"""Stands in for `cupy.cuda.nccl` under SDFGJIT_CUDA_EMULATE=1, with MPI over the emulator's memory.

It is as strict as NCCL: a send waits for its receive, and nothing in a group starts before the group's end.
"""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from mpi4py import MPI

from sdfgjit_cuda.devices.emulator.memory import host_address

NCCL_INT8, NCCL_INT32, NCCL_INT64 = MPI.INT8_T, MPI.INT32_T, MPI.INT64_T
NCCL_UINT8, NCCL_UINT32, NCCL_UINT64 = MPI.UINT8_T, MPI.UINT32_T, MPI.UINT64_T
NCCL_FLOAT32, NCCL_FLOAT64 = MPI.FLOAT, MPI.DOUBLE
NCCL_SUM, NCCL_PROD, NCCL_MAX, NCCL_MIN = MPI.SUM, MPI.PROD, MPI.MAX, MPI.MIN

Start = Callable[[], MPI.Request]


class _Queue(threading.local):
    """This thread's depth of groups, and the operations that wait for the outermost one's end."""

    def __init__(self) -> None:
        self.depth, self.starts = 0, list[Start]()


_queue = _Queue()


def groupStart() -> None:
    _queue.depth += 1


def groupEnd() -> None:
    _queue.depth -= 1
    _submit()


def _submit(*starts: Start) -> None:
    _queue.starts += starts
    if not _queue.depth:
        waiting, _queue.starts = _queue.starts, []
        MPI.Request.Waitall([start() for start in waiting])


def _message(address: int, count: int, datatype: MPI.Datatype) -> Any:
    return MPI.buffer.fromaddress(host_address(address, "a buffer of NCCL's"), count * datatype.size), count, datatype


class NcclCommunicator:
    """The methods of CuPy's class of this name that we call."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm

    def send(self, address: int, count: int, datatype: MPI.Datatype, peer: int, stream: int) -> None:
        _submit(partial(self._comm.Issend, _message(address, count, datatype), peer))

    def recv(self, address: int, count: int, datatype: MPI.Datatype, peer: int, stream: int) -> None:
        _submit(partial(self._comm.Irecv, _message(address, count, datatype), peer))

    def broadcast(self, given: int, out: int, count: int, datatype: MPI.Datatype, root: int, stream: int) -> None:
        assert given == out
        _submit(partial(self._comm.Ibcast, _message(out, count, datatype), root))

    def reduce(
        self, given: int, out: int, count: int, datatype: MPI.Datatype, op: MPI.Op, root: int, stream: int
    ) -> None:
        sent = MPI.IN_PLACE if given == out and root == self._comm.rank else _message(given, count, datatype)
        _submit(partial(self._comm.Ireduce, sent, _message(out, count, datatype), op, root))

    def allReduce(self, given: int, out: int, count: int, datatype: MPI.Datatype, op: MPI.Op, stream: int) -> None:
        sent = MPI.IN_PLACE if given == out else _message(given, count, datatype)
        _submit(partial(self._comm.Iallreduce, sent, _message(out, count, datatype), op))

    def destroy(self) -> None:
        self._comm.free()
