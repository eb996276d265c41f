import pytest

from tests.mpi.launching import passes

on_all_sizes = pytest.mark.parametrize("ranks", [1, 2, 3, 4])


@on_all_sizes
def test_serial_functions_give_numpys_result_on_every_rank(ranks):
    passes("serial", ranks)


@on_all_sizes
def test_distributed_arrays(ranks):
    passes("distributed", ranks)


def test_irregular_programs():
    passes("irregular", 2)


def test_random_programs():
    passes("random_programs", 2)


def test_transfers_of_rows():
    passes("transfers", 4)
