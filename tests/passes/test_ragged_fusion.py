"""Statements over nearly the same rows share one pass, unless a row needs another's result."""

import pytest
from agreement import agree, agree_at_every_step
from inspection import optimized, reals, threaded


def laplacian(p):
    result = 4 * p
    result[1:] -= p[:-1]
    result[:-1] -= p[1:]
    result[:, 1:] -= p[:, :-1]
    result[2:-1] += p[3:]
    return result


def test_updates_of_overlapping_rows_are_one_pass():
    assert len(threaded(optimized(laplacian, reals((20, 30))))) == 1
    agree_at_every_step(laplacian, reals((6, 5)))


@pytest.mark.parametrize("rows", [0, 1, 2, 3, 4, 5, 403])
def test_each_statement_keeps_its_own_rows(rows):
    agree(laplacian, reals((rows, 307)))


def test_a_statement_that_reads_two_rows_of_the_last_stays_apart():
    def divergence(u, flux, change):
        flux[1:] = u[1:] - u[:-1]
        change[1:-1] = flux[2:] - flux[1:-1]

    assert len(threaded(optimized(divergence, reals(*[(20, 30)] * 3)))) >= 2
    agree(divergence, reals(*[(403, 307)] * 3))
