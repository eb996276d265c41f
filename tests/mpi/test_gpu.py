import pytest

from tests.mpi.launching import passes


@pytest.mark.parametrize("ranks", [1, 3])
def test_mpi_and_nccl_on_the_emulator(ranks):
    passes("gpu", ranks, SDFGJIT_CUDA_EMULATE="1")
