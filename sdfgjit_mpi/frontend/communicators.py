"""Ranks, sizes and Cartesian topologies."""

from mpi4py import MPI

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import check_extents_equal, everywhere, fill
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.scalars import to_index, truth
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir.expr import INT64, cast
from sdfgjit.ir.index import Index
from sdfgjit.ir.memlet import Memlet
from sdfgjit_mpi.frontend.calls import call, handle, made, member, query
from sdfgjit_mpi.frontend.messages import INT32, integers
from sdfgjit_mpi.runtime import objects

# Beyond any machine, and small enough for products of ranks and extents to need no check for overflow.
MOST_RANKS = 2**28


def rank_in(b: Builder, comm: Value) -> Index:
    """The rank of the running process in a communicator."""
    return query(b, "Comm_rank", handle(comm, MPI.Comm), bounds=(0, MOST_RANKS - 1))[0]


def size_of(b: Builder, comm: Value) -> Index:
    """The number of ranks in a communicator."""
    return query(b, "Comm_size", handle(comm, MPI.Comm), bounds=(1, MOST_RANKS))[0]


@member(MPI.Comm, "Get_rank", "rank")
def _rank(b: Builder, comm: Value, /) -> Value:
    return v.integer(rank_in(b, comm))


@member(MPI.Comm, "Get_size", "size")
def _size(b: Builder, comm: Value, /) -> Value:
    return v.integer(size_of(b, comm))


@member(MPI.Intracomm, "Create_cart")
def _create(b: Builder, comm: Value, /, dims: Value, periods: Value = None, reorder: Value = False) -> Value:
    extents = integers(b, dims)
    if periods is None or v.class_of(periods) is bool:
        flags = b.allocate(INT32, extents.shape)
        fill(b, flags, everywhere(truth(b, periods)))
    else:
        flags = integers(b, periods)
    layout = extents.size, extents.stored[0], _with_length(b, flags, extents.size), cast(truth(b, reorder), INT64)
    result = made(b, MPI.Cartcomm, objects.new_cartesian)
    call(b, "Cart_create", handle(comm, MPI.Intracomm), *layout, handle(result, MPI.Cartcomm))
    return result


@member(MPI.Cartcomm, "Shift")
def _shift(b: Builder, comm: Value, /, direction: Value, disp: Value) -> Value:
    ranks = query(b, "Cart_shift", handle(comm, MPI.Cartcomm), to_index(b, direction), to_index(b, disp))
    return tuple(map(v.integer, ranks))


@member(MPI.Cartcomm, "Sub")
def _sub(b: Builder, comm: Value, /, remain_dims: Value) -> Value:
    kept, result = _per_dimension(b, comm, remain_dims), made(b, MPI.Cartcomm, objects.new_cartesian)
    call(b, "Cart_sub", handle(comm, MPI.Cartcomm), kept, handle(result, MPI.Cartcomm))
    return result


@member(MPI.Cartcomm, "Get_cart_rank")
def _rank_at(b: Builder, comm: Value, /, coords: Value) -> Value:
    return v.integer(*query(b, "Cart_rank", handle(comm, MPI.Cartcomm), _per_dimension(b, comm, coords)))


def _per_dimension(b: Builder, comm: Value, given: Value) -> Memlet:
    """A C array of the given integers, checked to have one for each dimension of the topology."""
    return _with_length(b, integers(b, given), *query(b, "Cartdim_get", handle(comm, MPI.Cartcomm)))


def _with_length(b: Builder, listed: ArrayValue, length: Index) -> Memlet:
    """The memory of a C array, checked to have this length."""
    check_extents_equal(b, length, listed.size, "expecting {} items, got {}")
    return listed.stored[0]
