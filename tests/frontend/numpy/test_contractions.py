import numpy as np
import pytest

import sdfgjit


def test_products_of_every_rank_and_dtype(like_numpy):
    def products(x, rows, rotated, index, mask, waves, no_rows, square):
        vectors = x @ x, index @ index, mask @ mask, waves @ x, waves.real @ x, x[:3] @ rows
        return vectors, rotated @ rows.T, no_rows.T @ no_rows, square @ square.T, np.dot(square, square, out=square)

    like_numpy(products, rtol=1e-13)


def test_tensordot_inner_and_dot(like_numpy):
    def products(cube, rotated, rows, columns, square, x):
        tensors = np.tensordot(cube, rows), np.tensordot(rows, columns), np.tensordot(rotated, square, (1, 0))
        return tensors, np.tensordot(x, x, 0), np.inner(x, x), np.inner(rows, columns), np.dot(square, cube)

    like_numpy(products, rtol=1e-13)


def test_einsum_of_one_operand(like_numpy):
    def forms(square, rows, rotated, signed):
        views = np.einsum("ii->i", square), np.einsum("ba", rows)
        return views, np.einsum("ii", square), np.einsum("ijk->ki", rotated), np.einsum("i->", signed)

    like_numpy(forms, rtol=1e-13)


def test_einsum_as_sums_of_products(like_numpy):
    def forms(x, rows, row, cube, index, mask, single, s):
        broadcast = (
            np.einsum("ij,ij->i", rows, row),
            np.einsum("...j,...j->...", cube, rows),
            np.einsum(",i", s, single),
        )
        return broadcast, np.einsum("i,j", x, index), np.einsum("i,i", mask, mask), np.einsum("i,i,i->i", x, x, index)

    like_numpy(forms, rtol=1e-13)


def test_einsum_as_matrix_products(like_numpy):
    def forms(square, rows, columns, cube, rotated, x):
        pairs = np.einsum("ij,kj", columns, columns), np.einsum("ij,jk->ki", square, rows)
        stacks = np.einsum("...ij,...kj->...ik", cube, rotated), np.einsum("ijk,ljk->il", cube, rotated)
        chains = np.einsum("ij,jk,lk->il", square, rows, columns), np.einsum("i,ij,j", x[:3], rows, x[:4])
        return pairs, stacks, chains

    like_numpy(forms, rtol=1e-13)


def test_a_chain_of_matrices_is_multiplied_in_pairs():
    def chain(a):
        return np.einsum("ij,jk,kl->il", a, a, a)

    assert str(sdfgjit.jit(chain).to_sdfg(np.ones((20, 20)), optimize=False)).lower().count("gemm") == 2


def test_factorizations(like_numpy):
    def factor(square, x, pairs, single, no_rows):
        solutions = np.linalg.solve(square, x[:3]), np.linalg.solve(pairs, single[:2]), np.linalg.inv(no_rows[:, :0])
        return solutions, np.linalg.inv(square), np.linalg.cholesky(square @ square.T)

    like_numpy(factor, rtol=1e-13)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda rows: rows @ rows, ValueError),
        (lambda rows: np.einsum("ii", rows), ValueError),
        (lambda x: np.einsum("i,i", x, x[:2]), ValueError),
        (lambda x: np.einsum("i,j->k", x, x), ValueError),
        (lambda rows, square: np.tensordot(rows, square, 1), ValueError),
        (lambda square, rows, columns: np.dot(square, rows, columns), ValueError),
        (lambda square: np.linalg.inv(square * 0), np.linalg.LinAlgError),
        (lambda square: np.linalg.cholesky(-square), np.linalg.LinAlgError),
    ],
)
def test_errors(raises_in_compiled_code, function, error):
    raises_in_compiled_code(function, error)
