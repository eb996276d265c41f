"""NCCL through CuPy: messages between the GPUs of an MPI job, from device memory and on the current stream."""

from sdfgjit_mpi.nccl.communicators import Communicator, communicator
from sdfgjit_mpi.nccl.nodes import AllReduce, Broadcast, GroupEnd, GroupStart, Recv, Reduce, Send

__all__ = ["AllReduce", "Broadcast", "Communicator", "GroupEnd", "GroupStart", "Recv", "Reduce", "Send", "communicator"]
