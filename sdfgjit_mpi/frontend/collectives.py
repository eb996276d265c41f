"""Collective calls. Those on an intercommunicator follow other rules, and are left to mpi4py."""

from dataclasses import replace
from functools import partial

from mpi4py import MPI

from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.scalars import to_index
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir.expr import FALSE, TRUE, Expr, any_of, compare, equal, negation
from sdfgjit.ir.index import Index
from sdfgjit_mpi.frontend import messages
from sdfgjit_mpi.frontend.calls import call, handle, member, unsupported
from sdfgjit_mpi.frontend.communicators import rank_in, size_of
from sdfgjit_mpi.frontend.messages import IN_PLACE, Message, is_in_place, send_or_receive, simple, with_messages
from sdfgjit_mpi.nodes import Word
from sdfgjit_mpi.runtime.handles import SLOTS, SUM
from sdfgjit_mpi.runtime.routines import count_dtype, handle_value


@member(MPI.Comm, "Barrier")
def _barrier(b: Builder, comm: Value, /) -> None:
    call(b, "Barrier", handle(comm, MPI.Comm))


@member(MPI.Comm, "Bcast")
@with_messages
def _broadcast(b: Builder, comm: Value, /, buf: Value, root: Value = 0) -> None:
    first = buf[0] if isinstance(buf, tuple) and buf else buf
    if isinstance(first, ArrayValue) and not first.writeable:  # The root may send it.
        raise unsupported(first, "a read-only buffer")
    send_or_receive(b, "Bcast", [simple(b, buf, True)], to_index(b, root), handle(comm, MPI.Intracomm))


def _reduction(b: Builder, name: str, comm: Value, sendbuf: Value, recvbuf: Value, op: Value, *root: Index) -> None:
    """Emit a reduction, whose result goes to the root if there is one, and otherwise to every rank."""
    operation = SLOTS[SUM] if op is None else handle(op, MPI.Op)
    receives = equal(rank_in(b, comm), *root) if root else TRUE
    received = simple(b, recvbuf, True, receives)
    if is_in_place(sendbuf):
        b.check(receives, TypeError, "only the root can reduce in place")
        address, (count, datatype) = IN_PLACE.words[0], received.words[1:]
    else:
        address, count, datatype = simple(b, sendbuf, False).words
        _require_alike(b, receives, (count, datatype), received.words[1:])
    message = replace(received, words=(address, received.words[0], count, datatype))
    send_or_receive(b, name, [message], operation, *root, handle(comm, MPI.Intracomm))


def _require_alike(b: Builder, receives: Expr, sent: tuple[Word, ...], received: tuple[Word, ...]) -> None:
    """Have a receiving rank raise, as mpi4py does, unless both buffers have the same count and datatype."""
    (count, datatype), (room, wanted) = sent, received
    assert isinstance(count, Index) and isinstance(room, Index)
    if datatype == wanted or (isinstance(datatype, int) and isinstance(wanted, int)):
        are_same: Expr = TRUE if datatype == wanted else FALSE
    else:
        are_same = compare("equal", *(call(b, handle_value(), each)[0] for each in (datatype, wanted)))
    b.check(any_of(negation(receives), are_same), ValueError, "mismatch in send and receive MPI datatypes")
    message = "mismatch in send count {} and receive count {}"
    b.check(any_of(negation(receives), equal(count, room)), ValueError, message, count, room)


@member(MPI.Comm, "Reduce")
@with_messages
def _reduce(b: Builder, comm: Value, /, sendbuf: Value, recvbuf: Value, op: Value = None, root: Value = 0) -> None:
    _reduction(b, "Reduce", comm, sendbuf, recvbuf, op, to_index(b, root))


def _reduce_for_all(name: str, b: Builder, comm: Value, /, sendbuf: Value, recvbuf: Value, op: Value = None) -> None:
    _reduction(b, name, comm, sendbuf, recvbuf, op)


def _blocks(b: Builder, name: str, comm: Value, given: Value, is_written: bool, is_used: Expr = TRUE) -> Message:
    """The message for a buffer that has a block for each rank."""
    if name.endswith("v"):
        return messages.vector(b, given, is_written, is_used, size_of(b, comm), count_dtype(name))
    return simple(b, given, is_written, is_used, size_of(b, comm))


def _rooted(name: str, b: Builder, comm: Value, /, sendbuf: Value, recvbuf: Value, root: Value = 0) -> None:
    """Lower a gather or a scatter. Only the root has the whole, and each rank has a part."""
    leader, gathers = to_index(b, root), name.startswith("Gather")
    is_root = equal(rank_in(b, comm), leader)
    whole, part = (recvbuf, sendbuf) if gathers else (sendbuf, recvbuf)
    if is_in_place(part):
        b.check(is_root, TypeError, "only the root can pass IN_PLACE")
    own = IN_PLACE if is_in_place(part) else simple(b, part, not gathers)
    blocks = _blocks(b, name, comm, whole, gathers, is_root)
    send_or_receive(b, name, (own, blocks) if gathers else (blocks, own), leader, handle(comm, MPI.Intracomm))


def _for_all(name: str, b: Builder, comm: Value, /, sendbuf: Value, recvbuf: Value) -> None:
    """Lower an exchange in which each rank receives a block from every rank."""
    if is_in_place(sendbuf):
        sent = Message((IN_PLACE.words[0], 0, *IN_PLACE.words[1:])) if name == "Alltoallv" else IN_PLACE
    else:
        sent = simple(b, sendbuf, False) if name.startswith("Allgather") else _blocks(b, name, comm, sendbuf, False)
    send_or_receive(b, name, (sent, _blocks(b, name, comm, recvbuf, True)), handle(comm, MPI.Intracomm))


for _lowering, _names in (
    (_reduce_for_all, "Allreduce Scan Exscan"),
    (_rooted, "Scatter Scatterv Gather Gatherv"),
    (_for_all, "Allgather Allgatherv Alltoall Alltoallv"),
):
    for _name in _names.split():
        member(MPI.Intracomm, _name)(with_messages(partial(_lowering, _name)))
