"""Arrays that stay distributed between calls."""

import numpy as np
import pytest
from mpi4py import MPI

import sdfgjit
from sdfgjit_mpi import DistributedArray
from sdfgjit_mpi.runtime import memory, transfers
from tests.mpi.jobs.serial import all_bytes, jacobi

RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
# Before the routines are linked, so that these small arrays take the path of huge ones too.
transfers.LONGEST_IN_BYTES = 1000
jit = sdfgjit.jit(strict=True)


def scattered(whole):
    """From blocks of very different sizes."""
    first, stop = (len(whole) * rank**2 // SIZE**2 for rank in (RANK, RANK + 1))
    return DistributedArray(whole[first:stop])


def random(*shape):
    return np.random.default_rng(len(shape) + shape[0]).random(shape)


def resident_bytes():
    with open("/proc/self/statm") as status:
        return int(status.read().split()[1]) * 4096


def check_blocks_are_evened_out():
    for whole in (random(17, 3), random(2), np.zeros((0, 4), np.int8), np.asfortranarray(random(9, 2, 3))):
        array = scattered(whole)
        assert (array.shape, array.dtype, array.ndim, len(array)) == (whole.shape, whole.dtype, whole.ndim, len(whole))
        assert np.array_equal(array.local, whole[array.rows]) and np.array_equal(array.gather(), whole)
        assert abs(len(array.local) - len(whole) / SIZE) < 1


def check_calls_send_only_halos():
    a, b = random(41, 200), random(41, 200) + 1
    compiled, spread = jit(jacobi), (scattered(a), scattered(b))
    for steps in (2, 3):
        jacobi(a, b, steps)
        assert all_bytes(compiled, *spread, steps) == steps * 4 * (SIZE - 1) * a[0].nbytes
    assert np.array_equal(spread[0].gather(), a) and np.array_equal(spread[1].gather(), b)


def check_results_stay_distributed():
    def step(u, weights):
        new = u * weights
        new[1:] += u[:-1]
        return new, u, new.sum(0), new[5, 2]

    whole, weights = random(30, 12), random(12)
    expected, (new, same, columns, element) = step(whole, weights), jit(step)(given := scattered(whole), weights)
    assert same is given and np.array_equal(new.gather(), expected[0]) and element == expected[3]
    assert type(columns) is np.ndarray and np.allclose(columns, expected[2], 1e-13)


def check_products_of_distributed_matrices():
    def products(a, b, x):
        return a @ b, a.T @ (a @ x)

    a, b, x = random(43, 29), random(29, 31), random(29)
    square, vector = jit(products)(scattered(a), scattered(b), scattered(x))
    assert np.allclose(square.gather(), a @ b, 1e-13) and np.allclose(vector, a.T @ (a @ x), 1e-13)


def check_replicated_code_gathers_first():
    def reshaped(a):
        a.reshape(-1)[::7] = 0
        a[:] = np.sort(a, axis=0)

    reshaped(whole := random(20, 10))
    jit(reshaped)(array := scattered(random(20, 10)))
    assert np.array_equal(array.gather(), whole)


def check_a_rank_holds_its_share():
    @jit
    def smooth(u, steps):
        for _ in range(steps):
            u[1:-1] = 0.5 * (u[:-2] + u[2:])
        return u.sum()

    smooth(DistributedArray.zeros((40, 40)), 1)
    before, u = resident_bytes(), DistributedArray.zeros((4000, 4000))
    u.local[:] = 1
    share = 4000 * 4000 * 8 / SIZE
    assert 0.95 * share < resident_bytes() - before < 1.1 * share
    assert smooth(u, 2) == 4000 * 4000
    assert resident_bytes() - before < 2.3 * share  # With the temporary, which the runtime keeps.


def check_arrays_beyond_the_memory():
    huge = DistributedArray.zeros((SIZE * 2**18, 2**18))
    huge.local[0, :5] = RANK
    assert jit(lambda a: a[len(a) - 2**18, 3])(huge) == SIZE - 1

    def twice(u):
        for _ in range(2):
            u = u[:-1] + u[1:]
        return u

    def once(u):
        return u[:-1] + u[1:]

    largest, memory.LARGEST_ALLOCATION = memory.LARGEST_ALLOCATION, 1000
    for whole in (random(300), random(30)):
        assert np.array_equal(jit(once)(jit(once)(scattered(whole))).gather(), twice(whole))
    memory.LARGEST_ALLOCATION = largest


def check_misuse():
    array = scattered(random(20))
    with pytest.raises(TypeError, match="gather"):
        np.sum(array)
    with pytest.raises(sdfgjit.UnsupportedError, match="view of a DistributedArray"):
        jit(lambda a: a[1:])(array)
    with pytest.raises(sdfgjit.UnsupportedError, match="distributed, for the target 'cpu'"):
        sdfgjit.jit(target="cpu", strict=True)(lambda a: a + 1)(array)
    with pytest.raises(ValueError, match="first axis"):
        DistributedArray(np.zeros((2, 2 + RANK)) if SIZE > 1 else 1.0)
    with pytest.raises(TypeError, match="cannot hold"):
        DistributedArray.zeros(3, object)


def check_a_result_that_is_an_array_on_one_path():
    @jit
    def doubled(a, limit):
        result = a * 2 if a.max() < limit else None
        return result, a[:-1] * 3 if a.max() < limit else 0

    whole = random(20)
    assert doubled(scattered(whole), 0.0) == doubled(whole, 0.0) == (None, 0)
    assert np.array_equal(doubled(scattered(whole), 2.0)[0].gather(), whole * 2)
