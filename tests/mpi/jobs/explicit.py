"""Functions with mpi4py calls give what they give undecorated."""

import threading

import numpy as np
import pytest
from mpi4py import MPI

import sdfgjit
from tests.agreement import assert_same, observe

world = MPI.COMM_WORLD
RANK, SIZE = world.rank, world.size


def same(function, make=lambda: (), callbacks=(), reference=None, rtol=0.0):
    """Compiled on all ranks, and then on every other one, which shows that the messages match mpi4py's."""
    compiled, reference = sdfgjit.jit(strict=True)(function), reference or function
    expected = observe(reference, lambda _: make())
    assert expected["error"] is None
    for each in (compiled, compiled if RANK % 2 else reference):
        assert_same(expected, observe(each, lambda _: make()), rtol)
    if callbacks is not None:
        assert (found := compiled.explain(*make()).callbacks) == callbacks, found
    return compiled


def own(*shape, dtype=float):
    return (np.random.default_rng(RANK).random(shape) * 100).astype(dtype)


def check_a_ring_with_statuses():
    def ring(comm, a):
        rank, size = comm.Get_rank(), comm.size
        got, status = np.zeros(a.size + 2), MPI.Status()
        comm.Sendrecv(a * 2, (rank + 1) % size, 7, got, MPI.ANY_SOURCE, 7, status)
        comm.Sendrecv_replace(a, dest=(rank - 1) % size, source=(rank + 1) % size)
        return got, status.source, status.Get_tag(), status.Get_count(MPI.DOUBLE), status.count

    same(ring, lambda: (world, own(5)))


def check_a_pipeline_with_null_ends():
    def pipeline(a):
        before = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
        after = world.rank + 1 if world.rank < world.size - 1 else MPI.PROC_NULL
        got = np.ones_like(a)
        for tag in range(3):
            world.Recv([got, MPI.INT], source=before, tag=tag)
            a += got
            world.Ssend([a, 4, MPI.INT], dest=after, tag=tag)
            world.Send(None, MPI.PROC_NULL)
        world.Barrier()
        return got

    same(pipeline, lambda: (own(6, dtype=np.int32),))


def check_fortran_arrays_travel_in_memory_order():
    def exchange(a):
        got, turned = np.empty(a.size, a.dtype), np.empty_like(a)
        world.Sendrecv(a, (world.rank + 1) % world.size, recvbuf=got)
        world.Allreduce(a, turned)
        return got, turned

    same(exchange, lambda: (own(3, 4, dtype=np.int64).T,))


def check_a_halo_solver():
    def solve(comm, u, steps):
        up, down = comm.Shift(0, 1)
        new, total = u.copy(), np.zeros(1)
        for _ in range(steps):
            requests = [comm.Irecv(u[0], up), comm.Irecv(u[-1], down), comm.Isend(u[1], up), comm.Isend(u[-2], down)]
            new[2:-2, 1:-1] = 0.25 * (u[1:-3, 1:-1] + u[3:-1, 1:-1] + u[2:-2, :-2] + u[2:-2, 2:])
            MPI.Request.Waitall(requests)
            new[1, 1:-1] = 0.5 * (u[0, 1:-1] + u[2, 1:-1])
            new[-2, 1:-1] = 0.5 * (u[-1, 1:-1] + u[-3, 1:-1])
            total[0] = np.abs(new - u).max()
            comm.Allreduce(MPI.IN_PLACE, total, op=MPI.MAX)
            u, new = new, u
            if total[0] < 1:
                break
        return u, total

    line = world.Create_cart([SIZE])
    same(solve, lambda: (line, own(9, 3000), 5))


def check_requests_are_python_objects():
    def start(a, got):
        requests = []
        if world.rank > 0:
            requests.append(world.Irecv(got, world.rank - 1))
        if world.rank < world.size - 1:
            requests.append(world.Isend(a + 1, world.rank + 1))
        MPI.Request.Waitall(requests)
        first = got.copy()
        late = world.Irecv(got, world.rank, 3)
        return first, isinstance(late, MPI.Request), bool(late), late

    def finish(request, a, got):
        sent, statuses = world.Issend(a, world.rank, 3), [MPI.Status(), MPI.Status()]
        MPI.Request.Waitall((request, sent), statuses)
        return got * 2, statuses[0].tag, bool(sent), sent.Wait()

    def both(start, finish):
        a, got = own(20000), np.zeros(20000)
        *results, request = start(a, got)
        return results, finish(request, a, got)

    assert_same(both(start, finish), both(sdfgjit.jit(strict=True)(start), sdfgjit.jit(strict=True)(finish)))


def check_a_buffer_outlives_a_dropped_request():
    def forget(a):
        sent = a + 1
        world.Isend(sent, (world.rank + 1) % world.size).Free()
        other = np.cumsum(a)
        got = np.empty_like(a)
        world.Recv(got)
        world.Barrier()
        return got, other

    same(forget, lambda: (own(100_000),), None)


def check_strided_slices():
    def strided(u):
        right, left = (world.rank + 1) % world.size, (world.rank - 1) % world.size
        world.Sendrecv(u[:, -2], right, recvbuf=u[:, 0], source=left)
        for _ in range(2):
            arriving = world.Irecv([u[::-1, -1], MPI.DOUBLE], right)
            world.Isend(u[:, 1], left).Wait()
            arriving.Wait()
        world.Allreduce(MPI.IN_PLACE, u[1::2, 2:4], MPI.MIN)

    def packed(u):
        right, left = (world.rank + 1) % world.size, (world.rank - 1) % world.size
        got = np.empty(len(u))
        world.Sendrecv(u[:, -2].copy(), right, recvbuf=got, source=left)
        u[:, 0] = got
        for _ in range(2):
            world.Sendrecv(u[:, 1].copy(), left, recvbuf=got, source=right)
            u[::-1, -1] = got
        world.Allreduce(MPI.IN_PLACE, block := u[1::2, 2:4].copy(), MPI.MIN)
        u[1::2, 2:4] = block

    same(strided, lambda: (own(7, 6),), reference=packed)


def check_rooted_collectives():
    def rooted(comm, root, a):
        whole = np.arange(3.0 * comm.size) if comm.rank == root else None
        part, total = np.empty(3), np.zeros_like(a) if comm.rank == root else None
        comm.Scatter(whole, part, root)
        comm.Gather(part + comm.rank, whole, root=root)
        comm.Reduce([a, MPI.DOUBLE], [total, MPI.DOUBLE], MPI.MAX, root)
        comm.Bcast(a[1:], root)
        comm.Reduce(MPI.IN_PLACE if comm.rank == root else part, part, root=root)
        return whole, part, total

    same(rooted, lambda: (world, SIZE - 1, own(4)))


def check_collectives_for_all():
    def everyone(a, flags):
        table, turned, total = np.empty((world.size, 2), a.dtype), np.empty_like(a), np.empty_like(a)
        world.Allgather(a[0], table)
        world.Alltoall(a, turned)
        world.Scan(a, total)
        world.Allreduce(MPI.IN_PLACE, flags, MPI.LOR)
        world.Allgather(MPI.IN_PLACE, a)
        return table, turned, total

    same(everyone, lambda: (own(SIZE, 2, dtype=np.int16).astype(np.complex64), own(9) > 70))


def check_vectors():
    def vectors(counts):
        rank, size = world.rank, world.size
        starts = np.cumsum(counts) - counts
        whole = np.arange(counts.sum(), dtype=np.float64) if rank == 0 else None
        part, everything, spread = np.empty(counts[rank]), np.zeros(counts.sum()), np.zeros(5 * size)
        world.Scatterv([whole, counts, starts, MPI.DOUBLE], part)
        part *= rank + 2
        world.Gatherv(part, [whole, counts])
        world.Allgatherv(part, [everything, (counts, starts)])
        world.Allgatherv(np.full(2, rank + 1.0), [spread, 2, 5, MPI.DOUBLE])
        uneven = np.zeros(7 // size + (rank < 7 % size))
        world.Scatterv(np.arange(7.0), uneven)
        world.Alltoallv(spread[:size].copy(), spread[:size])
        return whole, everything, spread, uneven

    same(vectors, lambda: (np.arange(SIZE) * 2,))


def check_derived_datatypes_and_user_operations():
    def columns(u, column, largest):
        flat = u.ravel()
        world.Sendrecv([flat[1:], 1, column], (world.rank + 1) % world.size, recvbuf=[flat, 1, column])
        world.Allreduce(MPI.IN_PLACE, u[2], largest)

    def combine(left, right, _):
        np.maximum(np.frombuffer(left), np.frombuffer(right), out=np.frombuffer(right))

    column, largest = MPI.DOUBLE.Create_vector(4, 1, 3).Commit(), MPI.Op.Create(combine)
    same(columns, lambda: (own(4, 3), column, largest))


def check_cartesian_communicators():
    def grid(rows, a):
        cart = world.Create_cart([rows, world.size // rows], periods=[True, False])
        row = cart.Sub([False, True])
        total = np.empty_like(a)
        row.Allreduce(a, total, MPI.BXOR)
        return cart.Shift(0, 1), cart.Shift(1, -1), row.rank, row.size, cart.Get_cart_rank((rows - 1, 0)), total

    def created():
        cart = world.Create_cart(MPI.Compute_dims(world.size, 2))
        return cart.Get_coords(cart.rank), cart.Shift(0, 1)

    same(grid, lambda: (2 - SIZE % 2, own(3, dtype=np.uint8)))
    same(created, callbacks=None)


def check_pickling_calls_are_callbacks():
    def pickled(a):
        scale = world.bcast(2.5 if world.rank == 0 else None)
        return world.allreduce((a * scale).max(), op=MPI.MAX), world.allgather(world.rank)

    same(pickled, lambda: (own(5),), ("world.bcast", "world.allreduce", "world.allgather"))


def check_a_communicator_in_an_object():
    class Domain:
        def __init__(self, comm):
            self.comm, self.field = comm, own(4, dtype=int)

        def total(self):
            out = np.zeros(1, int)
            self.comm.Allreduce(np.array([self.field.sum()]), out)
            return out[0]

    compiled = sdfgjit.jit(strict=True)(Domain.total)
    for comm in (world, MPI.COMM_SELF, world.Split(RANK % 2)) * 3:
        assert compiled(Domain(comm)) == Domain(comm).total()
    assert len(compiled.signatures) == 1


def check_errors():
    @sdfgjit.jit(strict=True)
    def send(a, dest):
        a[0] = 5
        world.Send(a, dest)

    @sdfgjit.jit(strict=True)
    def reduce(a, out):
        world.Allreduce(a, out)

    @sdfgjit.jit(strict=True)
    def overflow(a):
        world.Bcast([a, world.size + 9])

    with pytest.raises(MPI.Exception) as caught:
        send(a := np.zeros(2), SIZE)
    assert caught.value.Get_error_class() == MPI.ERR_RANK and a[0] == 5
    with pytest.raises(ValueError, match="mismatch in send count 2 and receive count 3"):
        reduce(np.zeros(2), np.zeros(3))
    with pytest.raises(ValueError, match="datatypes"):
        reduce(np.zeros(2), np.zeros(2, int))
    with pytest.raises(ValueError, match="do not fit"):
        overflow(np.zeros(2))


def check_a_count_that_is_certain_to_be_too_large_is_not_left_to_mpi4py():
    @sdfgjit.jit(strict=True)
    def given(a):
        world.Bcast([a, 9])

    @sdfgjit.jit(strict=True)
    def constant():
        world.Bcast([np.ones(4), 9])

    whole = np.full(12, float(RANK))
    for call in (lambda: given(whole[:4]), constant):
        with pytest.raises(ValueError, match="9 entries do not fit in a buffer of 4"):
            call()
    assert (whole == RANK).all()
    given(whole[:10])
    assert whole.tolist() == [0] * 9 + [RANK] * 3


def check_a_waiting_rank_lets_its_other_threads_run():
    @sdfgjit.jit(strict=True)
    def receive(a):
        MPI.COMM_SELF.Recv(a)

    timer = threading.Timer(0.5, MPI.COMM_SELF.Send, (np.arange(3.0), 0))
    timer.start()
    receive(got := np.zeros(3))
    timer.join()
    assert got.tolist() == [0, 1, 2]
