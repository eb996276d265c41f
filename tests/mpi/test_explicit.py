import pytest

from tests.mpi.launching import passes


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_mpi4py_calls_give_what_they_give_undecorated(ranks):
    passes("explicit", ranks)
