"""MPI and NCCL on the emulator's memory, against the same functions undecorated and against serial NumPy."""

import functools
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

import sdfgjit
from sdfgjit import Memlet, SDFGBuilder
from sdfgjit_cuda.devices import current_device
from sdfgjit_cuda.devices.interface import Window
from sdfgjit_mpi import nccl, process_grid

world, device = MPI.COMM_WORLD, current_device()
RANK, SIZE = world.rank, world.size
BEFORE, AFTER = (RANK - 1) % SIZE, (RANK + 1) % SIZE
for_cuda = sdfgjit.jit(target="cuda", strict=True)


def of(rank, *shape, dtype=float):
    return np.random.default_rng(rank).integers(0, 3, shape).astype(dtype)


def on_device(host):
    memory = device.allocate(host.nbytes + 8)
    device.upload(memory.ptr, host.reshape(-1).view(np.uint8))
    return device.array(Window(memory, memory.ptr, host.dtype, host.shape, host.strides))


def on_host(array):
    return array.get() if hasattr(array, "get") else array


@contextmanager
def transfers():
    """Gives the sizes of the copies in both directions."""
    sizes, upload, download = [], device.upload, device.download
    with (
        mock.patch.object(device, "upload", lambda to, data: (sizes.append(data.size), upload(to, data))),
        mock.patch.object(device, "download", lambda data, at: (sizes.append(data.size), download(data, at))),
    ):
        yield sizes


def same(function, *arrays, reference=None, calls=1):
    """With NumPy's arrays and with the device's. The function gives a tuple of arrays."""
    compiled, expected = for_cuda(function), [each.copy() for each in arrays]
    expected += (reference or function)(world, *expected)
    for place in (np.copy, on_device) * calls:
        found = [place(each) for each in arrays]
        found += compiled(world, *found)
        for ours, theirs in zip(found, expected, strict=True):
            assert_array_equal(on_host(ours), theirs, strict=True)
    return compiled


def check_blocking_calls_and_grids():
    def function(comm, a, only_for_mpi):
        total, gathered = np.empty_like(a), np.zeros(comm.size * a.shape[1])
        comm.Allreduce(a * 2, total)
        comm.Allgatherv(total[1] + a[0], gathered)
        comm.Bcast(a[2], root=comm.size - 1)
        comm.Allreduce(MPI.IN_PLACE, only_for_mpi)
        comm.Sendrecv([total[0, :1], 3, MPI.DOUBLE], comm.rank, recvbuf=[a[1, 1:2], 3, MPI.DOUBLE])
        layout = process_grid((0, 0), comm).subarray(a.shape, a.dtype)
        return total + a, gathered, layout.gather(layout.scatter(a + 1) * 2, None)

    same(function, of(RANK, 3, 5), of(RANK, 4))


def check_only_halos_are_staged():
    def solve(comm, u):
        before, after = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
        for _ in range(3):
            requests = [comm.Irecv(u[0], before), comm.Isend([u[-2], MPI.DOUBLE], after)]
            u[1:-2] += 1
            MPI.Request.Waitall(requests)
            comm.Sendrecv(u[1], before, 1, u[-1], after, 1)
            u[1:-1] = u[:-2] + u[2:]
        return ()

    compiled, u = same(solve, of(RANK, 9, 6)), on_device(of(RANK, 9, 6))
    with transfers() as sizes:
        compiled(world, u)
    assert max(sizes) == 6 * 8, sizes
    if SIZE == 1:
        report = compiled.explain(world, u)
        assert report.callbacks == () and "stages the buffers of MPI_Irecv through the host" in str(report)


def check_kernels_store_between_the_elements_in_flight():
    def columns(comm, u):
        receive = comm.Irecv(u[:, 0], (comm.rank - 1) % comm.size)
        u[:, 1:-1] += 5
        comm.Isend(u[:, -1], (comm.rank + 1) % comm.size).Wait()
        u[:, 1:-1] *= 2
        receive.Wait()
        return (u.sum(axis=1),)

    def reference(comm, u):
        u[:, 0], u[:, 1:-1] = of(BEFORE, 6, 4)[:, -1], (u[:, 1:-1] + 5) * 2
        return (u.sum(axis=1),)

    same(columns, of(RANK, 6, 4), reference=reference)


def check_nonblocking_callbacks():
    def function(comm, a, total):
        request = comm.Iallreduce(a, total[1:])
        total[0] = 7
        doubled = a * 2
        while not request.Test():
            pass
        return (doubled + total[1:],)

    def persistent(a):
        return world.Send_init(a, 0)

    same(function, of(RANK, 5), np.zeros(6), calls=2)  # The first call leaves compiled code to see a result's type.
    with pytest.raises(NotImplementedError, match="not persistent"):
        for_cuda(persistent)(on_device(np.ones(3)))


def check_requests_that_outlive_the_call():
    @for_cuda
    def start(a, got):
        got += 1
        return world.Irecv(got, MPI.ANY_SOURCE), world.Isend(a * 3, (world.rank + 1) % world.size)

    got = on_device(np.zeros(50_000))
    MPI.Request.Waitall(start(on_device(of(RANK, 50_000)), got))
    assert_array_equal(got.get(), of(BEFORE, 50_000) * 3)


def check_nccl_in_python():
    comm = nccl.communicator(world)
    assert comm == nccl.communicator(world) and comm[:2] == (RANK, SIZE)
    cases = ("add", "D"), ("add", "?"), ("multiply", "?"), ("multiply", "i"), ("maximum", "f"), ("minimum", "B")
    for op, dtype in cases:
        everyone = np.array([of(rank, 2, 3, dtype=dtype) for rank in range(SIZE)])
        expected, own = getattr(np, op).reduce(everyone, dtype=dtype), on_device(everyone[RANK])
        comm.reduce(own, out := on_device(np.zeros_like(expected)), op, SIZE - 1)
        assert_array_equal(out.get(), expected * (RANK == SIZE - 1))
        comm.all_reduce(own, own, op)
        assert_array_equal(own.get(), expected, strict=True)
    comm.broadcast(short := on_device(of(RANK, 5, dtype="h")), SIZE - 1)
    assert_array_equal(short.get(), of(SIZE - 1, 5))


def check_nccl_in_compiled_code():
    def function(ranks, a):
        comm, got, total = nccl.communicator(ranks), np.empty((ranks.size, a.size)), np.zeros_like(a)
        comm.group_start()
        for peer in range(comm.size):
            comm.send(a + peer, peer)
            comm.recv(got[peer], peer)
        comm.group_end()
        comm.reduce(a * 2, total, "maximum")
        comm.broadcast(total)
        comm.all_reduce(a, a)
        return got + 1, total

    def reference(ranks, a):
        everyone = np.array([of(rank, 7) for rank in range(SIZE)])
        a[...] = everyone.sum(axis=0)
        return everyone + RANK + 1, 2 * everyone.max(axis=0)

    compiled, a = same(function, of(RANK, 7), reference=reference), on_device(of(RANK, 7))
    with transfers() as sizes:
        compiled(world, a)
    assert sizes == []
    if SIZE == 1:
        report = compiled.explain(world, a)
        assert report.callbacks == () and "queues nccl_send on the device" in str(report)


def check_nccl_in_the_builder():
    b, state = SDFGBuilder("ring"), None
    for name in ("handle", "before", "after", "root"):
        b.add_scalar(name, np.int64)
    for name in ("own", "got", "largest", "total"):
        b.add_array(name, ["N"], np.float64)
    for node, *ports in (
        (nccl.GroupStart(),),
        (nccl.Send(), "after", "own"),
        (nccl.Recv(), "before", "got"),
        (nccl.GroupEnd(),),
        (nccl.Reduce("maximum"), "root", "got", "largest"),
        (nccl.Broadcast(), "root", "largest"),
        (nccl.AllReduce(), "got", "total"),
    ):
        added = (state := b.add_state(after=state)).add_node(node)
        for connector, name in zip(node.inputs, ("handle", *ports), strict=False):
            state.add_edge(state.add_read(name), None, added, connector, Memlet(name))
        for connector in node.outputs:
            state.add_edge(added, connector, state.add_write(ports[-1]), None, Memlet(ports[-1]))
    program, everyone = b.build().compile(target="cuda"), np.array([of(rank, 6) for rank in range(SIZE)])
    arrays = {name: everyone[RANK].copy() for name in ("own", "got", "largest", "total")}
    with transfers() as sizes:
        program(handle=nccl.communicator().handle, before=BEFORE, after=AFTER, root=SIZE - 1, **arrays)
    assert sizes == [6 * 8] * 7  # Each argument goes in once, and those that are stored to come back.
    expected = everyone[RANK], everyone[BEFORE], everyone.max(axis=0), everyone.sum(axis=0)
    assert_array_equal(list(arrays.values()), expected)


def check_bad_input_to_nccl():
    copy = world.Dup()
    comm, a, pairs = nccl.communicator(copy), on_device(np.ones(4)), on_device(np.ones(4, complex))
    window = device.window(a)
    first, last = (device.array(window._replace(shape=(3,), address=window.address + k)) for k in (0, 8))
    for message, call in {
        "needs arrays on the GPU": lambda: comm.send(np.ones(4), 0),
        "contiguous": lambda: comm.send(device.array(window._replace(shape=(2,), strides=(16,))), 0),
        "is not one of": lambda: comm.recv(a, SIZE),
        "`op` must be": lambda: comm.all_reduce(a, a, "mean"),
        "cannot reduce float64.4. into complex128": lambda: comm.all_reduce(a, pairs),
        "cannot reduce complex128 with 'maximum'": lambda: comm.all_reduce(pairs, pairs, "maximum"),
        "not overlap": lambda: comm.all_reduce(first, last),
        "no NCCL group": comm.group_end,
        "has been freed": lambda: (copy.Free(), comm.broadcast(a)),
    }.items():
        with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
            call()


def check_a_callback_that_completes_a_receive():
    @functools.lru_cache(0)  # So that it is not followed.
    def wait_and_sum(got, request):
        request.Wait()
        return float(on_host(got).sum())

    def function(comm, a, got):
        request = comm.Irecv(got, BEFORE)
        comm.Send(a + 1, AFTER)
        return (a * wait_and_sum(got, request),)

    same(function, of(RANK, 5), np.zeros(5), calls=2)

    @functools.lru_cache(0)
    def send_and_wait(got):
        world.Send(np.ones(5), RANK)
        held.pop().Wait()

    @for_cuda
    def hidden(got):
        got += 1
        held.append(world.Irecv(got, RANK))
        send_and_wait(got)

    held = []
    with pytest.raises(NotImplementedError, match="pass it the request"):
        hidden(np.zeros(5))


def check_a_callback_that_reaches_the_array_by_another_route():
    @functools.lru_cache(0)  # So that it is not followed.
    def exchange_and_sum(*requests):
        world.Send(np.ones(5), RANK)
        MPI.Request.Waitall([*requests] or [held["request"]])
        held["sum"] = on_host(held["array"]).sum()

    def passes_nothing(got):
        got += 2
        held["request"] = world.Irecv(got, RANK)
        exchange_and_sum()

    def passes_the_request(got):
        got += 2
        exchange_and_sum(world.Irecv(got, RANK))

    for function in (passes_nothing, passes_the_request):
        for place in (np.copy, on_device):
            held = {"array": place(np.zeros(5))}
            with pytest.raises(NotImplementedError, match="that it can reach"):
                for_cuda(function)(held["array"])


def check_waits_that_are_callbacks():
    def function(comm, a, got):
        requests = []
        for k in range(got.size):
            requests.append(comm.Irecv(got[k : k + 1], BEFORE, k))
        for k in range(got.size):
            comm.Send(a[k : k + 1] + 1, AFTER, k)
        MPI.Request.Waitall(requests)
        return (got * 2,)

    same(function, of(RANK, 5), np.zeros(5), calls=2)


def check_an_active_request_is_not_freed():
    @for_cuda
    def forget(a):
        requests.append(world.Issend(a * 2, RANK))
        requests[0].Free()

    requests = []
    with pytest.raises(NotImplementedError, match="active request"):
        forget(np.ones(5))
    world.Recv(got := np.zeros(5), RANK)
    assert requests[0].Wait() and (got == 2).all()
