"""No rank gets a blend of the ranks' inputs, stale rows or a cut count, and none waits for ever."""

import textwrap

import numpy as np
import pytest

from tests.mpi.launching import launch, passes


@pytest.fixture
def run(tmp_path):
    def run(script):
        (path := tmp_path / "script.py").write_text(textwrap.dedent(script))
        return launch(2, path)

    return run


def test_the_ranks_stay_in_step():
    passes("in_step", 2)


def test_counts_beyond_32_bits():
    passes("large", 2)


def test_an_error_drops_an_nccl_group():
    passes("nccl_groups", 2, SDFGJIT_CUDA_EMULATE="1")


@pytest.mark.parametrize("size", [1000, 300_001])
def test_a_digest_sees_every_change(size):
    from sdfgjit_mpi.runtime.digests import digest_of

    spins = np.resize(np.float64([1, -1]), size)
    variants = [spins, -spins, np.roll(spins[:-1], 1), spins.view(np.uint8)[3:], spins.view(np.uint8)[3:-1]]
    for flipped in ([0], [size - 1], [0, 1], [0, 2], [1, 3], [500, 501]):
        variants.append(spins.copy())
        variants[-1][flipped] *= -1
    assert len(set(map(digest_of, variants))) == len(variants)
    assert digest_of(spins) == digest_of(np.repeat(spins, 2)[::2]) == digest_of(np.broadcast_to(spins, (2**30, size)))


def test_the_job_ends_if_an_exception_cannot_reach_the_others(run):
    done = run("""
    import functools
    import numpy as np
    from mpi4py import MPI
    import sdfgjit
    from sdfgjit_mpi.runtime import votes

    votes.SECONDS_AFTER_CALLBACK = 0.1

    @functools.lru_cache(0)
    def save():
        if MPI.COMM_WORLD.rank:
            raise OSError("disk full")
        MPI.COMM_WORLD.Barrier()

    sdfgjit.jit(lambda u: (u * 2, save()), target="mpi")(np.ones(40))
    """)
    assert done.returncode != 0 and "OSError: disk full" in done.stdout and "Rank 1 ends the job" in done.stdout


def test_with_mpi4py_3_its_calls_are_callbacks(run):
    done = run("""
    import mpi4py
    import numpy as np
    import pytest
    from mpi4py import MPI

    mpi4py.__version__ = "3.1.6"
    import sdfgjit

    @sdfgjit.jit(strict=True)
    def total(comm, a):
        out = np.empty_like(a)
        comm.Allreduce(a + comm.Get_rank(), out)
        return out + 1

    assert list(total(MPI.COMM_WORLD, np.ones(2))) == [4, 4]
    assert "Allreduce" in str(total.explain(MPI.COMM_WORLD, np.ones(2)).callbacks)
    with pytest.raises(sdfgjit.DeviceUnavailable, match="needs mpi4py 4 or later, and this is 3.1.6"):
        sdfgjit.jit(lambda a: a + 1, target="mpi")(np.ones(2))
    """)
    assert done.returncode == 0, done.stdout
