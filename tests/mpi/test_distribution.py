import pytest

from tests.mpi.launching import passes

pytestmark = pytest.mark.parametrize("ranks", [1, 2, 3, 4])


def test_serial_functions_give_numpys_result_on_every_rank(ranks):
    passes("serial", ranks)


def test_distributed_arrays(ranks):
    passes("distributed", ranks)
