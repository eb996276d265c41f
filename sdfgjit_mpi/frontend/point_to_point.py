"""Messages between two ranks, with their requests and statuses."""

from dataclasses import replace
from functools import partial

from mpi4py import MPI

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import distribute
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import to_index
from sdfgjit.frontend.core.values import Value
from sdfgjit.ir.expr import Expr, equal, negation
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit_mpi.frontend import messages
from sdfgjit_mpi.frontend.calls import C_INT, call, handle, made, member, query, unsupported
from sdfgjit_mpi.frontend.messages import Message, send_or_receive, with_messages
from sdfgjit_mpi.nodes import Word
from sdfgjit_mpi.runtime import objects
from sdfgjit_mpi.runtime.handles import BYTE, SLOTS
from sdfgjit_mpi.runtime.routines import status_field

ANY_SOURCE, ANY_TAG = MPI.ANY_SOURCE, MPI.ANY_TAG


def _is_real(rank: Index) -> Expr:
    """The condition that a rank is not `PROC_NULL`."""
    return negation(equal(rank, MPI.PROC_NULL))


def _status(status: Value) -> Word:
    return 0 if status is None else handle(status, MPI.Status)


def _addressed(b: Builder, buffer: Value, is_written: bool, rank: Value, tag: Value) -> Message:
    """The message for a buffer, followed by the other rank and the tag."""
    peer = to_index(b, rank)
    message = messages.simple(b, buffer, is_written, _is_real(peer))
    return replace(message, words=(*message.words, peer, to_index(b, tag)))


def _send(name: str, b: Builder, comm: Value, /, buf: Value, dest: Value, tag: Value = 0) -> None:
    send_or_receive(b, name, [_addressed(b, buf, False, dest, tag)], handle(comm, MPI.Comm))


@member(MPI.Comm, "Recv")
@with_messages
def _receive(
    b: Builder, comm: Value, /, buf: Value, source: Value = ANY_SOURCE, tag: Value = ANY_TAG, status: Value = None
) -> None:
    send_or_receive(b, "Recv", [_addressed(b, buf, True, source, tag)], handle(comm, MPI.Comm), _status(status))


@member(MPI.Comm, "Sendrecv")
@with_messages
def _send_and_receive(
    b: Builder,
    comm: Value,
    /,
    sendbuf: Value,
    dest: Value,
    sendtag: Value = 0,
    recvbuf: Value = None,
    source: Value = ANY_SOURCE,
    recvtag: Value = ANY_TAG,
    status: Value = None,
) -> None:
    both = _addressed(b, sendbuf, False, dest, sendtag), _addressed(b, recvbuf, True, source, recvtag)
    send_or_receive(b, "Sendrecv", both, handle(comm, MPI.Comm), _status(status))


@member(MPI.Comm, "Sendrecv_replace")
@with_messages
def _replace(
    b: Builder,
    comm: Value,
    /,
    buf: Value,
    dest: Value,
    sendtag: Value = 0,
    source: Value = ANY_SOURCE,
    recvtag: Value = ANY_TAG,
    status: Value = None,
) -> None:
    envelopes = (to_index(b, each) for each in (dest, sendtag, source, recvtag))
    rest = *envelopes, handle(comm, MPI.Comm), _status(status)
    send_or_receive(b, "Sendrecv_replace", [messages.simple(b, buf, True)], *rest)


def _start(name: str, b: Builder, comm: Value, /, buf: Value, dest: Value, tag: Value = 0) -> Value:
    """The request for a transfer that is started to or from the rank `dest`."""
    peer = to_index(b, dest)
    message = messages.in_flight(b, buf, name == "Irecv", _is_real(peer))
    request = made(b, MPI.Request, objects.new_request, *(x for x in message.words[:1] if isinstance(x, Memlet)))
    rest = peer, to_index(b, tag), handle(comm, MPI.Comm), handle(request, MPI.Request)
    call(b, name, *message.words, *rest, stores=message.stores, is_blocking=False)
    return request


@member(MPI.Comm, "Irecv")
@with_messages
def _start_receiving(b: Builder, comm: Value, /, buf: Value, source: Value = ANY_SOURCE, tag: Value = ANY_TAG) -> Value:
    return _start("Irecv", b, comm, buf, source, tag)


@member(MPI.Request, "Wait")
def _wait(b: Builder, request: Value, /, status: Value = None) -> bool:
    call(b, "Wait", handle(request, MPI.Request), _status(status), is_blocking=False)
    return True


@member(MPI.Request, "Waitall")
def _wait_for_all(b: Builder, _: Value, /, requests: Value, statuses: Value = None) -> bool:
    """Lower `Waitall` as one wait after another. Each makes progress on all requests, so the order does not matter."""
    if not isinstance(requests, (list, tuple)):
        raise unsupported(requests, "a list of requests")
    if statuses is not None and not (isinstance(statuses, (list, tuple)) and len(statuses) >= len(requests)):
        raise unsupported(statuses, "a status for each request")
    for position, request in enumerate(requests):
        distribute(b, partial(_wait, b), request, statuses and statuses[position])
    return True


@replaces(MPI.Status)
def _new_status(b: Builder) -> Value:
    return made(b, MPI.Status, objects.new_status)


def _field(name: str, b: Builder, status: Value, /) -> Value:
    return v.integer(*query(b, status_field(name), handle(status, MPI.Status)))


@member(MPI.Status, "Get_count", "count")
def _count(b: Builder, status: Value, /, datatype: Value = None) -> Value:
    unit = SLOTS[BYTE] if datatype is None else handle(datatype, MPI.Datatype)
    return v.integer(*query(b, "Get_count", handle(status, MPI.Status), unit, bounds=(C_INT[0], 2**62)))


for _name in ("Send", "Ssend"):
    member(MPI.Comm, _name)(with_messages(partial(_send, _name)))
for _name in ("Isend", "Issend"):
    member(MPI.Comm, _name)(with_messages(partial(_start, _name)))
for _name in ("source", "tag", "error"):
    member(MPI.Status, _name, f"Get_{_name}")(partial(_field, _name))
