"""An error drops the open NCCL group, so that later calls do their work."""

import functools

import numpy as np
import pytest

from sdfgjit_mpi import nccl
from tests.mpi.jobs.gpu import AFTER, BEFORE, RANK, SIZE, for_cuda, on_device

comm = nccl.communicator()


def assert_nccl_works():
    comm.all_reduce(ones := on_device(np.ones(3)), ones)
    assert (ones.get() == SIZE).all()


def check_errors_in_compiled_code():
    @functools.lru_cache(0)  # So that it is not followed.
    def fail():
        raise OSError

    @for_cuda
    def half(comm, x, positions, peer, is_failing):
        comm.group_start()
        comm.group_start()
        comm.send(x, (comm.rank + 1) % comm.size)
        comm.send(x[positions], peer)
        if is_failing:
            fail()

    for kind, position, peer in ((ValueError, 0, SIZE), (IndexError, 9, 0), (OSError, 0, 0)):
        with pytest.raises(kind):
            half(comm, np.ones(3), np.array([position]), peer, kind is OSError)
        assert_nccl_works()


def check_an_error_in_python():
    comm.group_start()
    comm.send(x := on_device(np.ones(3)), AFTER)
    with pytest.raises(ValueError, match="is not one of"):
        comm.recv(x, SIZE)
    assert_nccl_works()
    with pytest.raises(RuntimeError, match="an error has dropped it"):
        comm.group_end()


def check_a_group_that_outlives_the_call():
    @for_cuda
    def start(comm, x, got):
        comm.group_start()
        comm.send(x + 1, AFTER)
        comm.recv(got, BEFORE)

    start(comm, on_device(np.full(3, float(RANK))), got := on_device(np.zeros(3)))
    comm.group_end()
    assert (got.get() == BEFORE + 1).all()
    with pytest.raises(RuntimeError, match="would never reach NumPy"):
        start(comm, np.ones(3), np.zeros(3))
    assert_nccl_works()
