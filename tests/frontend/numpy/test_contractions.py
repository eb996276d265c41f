import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.ir.bodies import walk
from sdfgjit.ops.products import Gemm, is_product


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


def test_einsum_options_and_numbered_axes(like_numpy):
    def forms(rows, square, signed, cube):
        numbered = np.einsum(square, [0, 1], rows, [1, 30], [30, 0]), np.einsum(cube, [..., 1], rows[0], [1])
        ordered = np.einsum("ij,jk", square, rows, order="F"), np.einsum("ijk->ki", cube, order="C")
        return numbered, ordered, np.einsum("i,i", signed, signed, dtype=np.int64), np.einsum("ij,kl->ik", rows, square)

    like_numpy(forms, rtol=1e-13)


def change_of_basis(tensor, basis, keep):
    few = basis[:, : np.count_nonzero(keep)]
    return np.einsum("pi,qa,pqrs,rj,sb->iajb", few, basis, tensor, few, basis, optimize=True, order="C")


def test_einsum_takes_the_order_of_least_work():
    def make(rng):
        return rng.normal(size=(5, 5, 5, 5)), rng.normal(size=(5, 5)), np.array([1, 0, 1])

    compiled, arguments = agree(change_of_basis, make, rtol=1e-12), make(np.random.default_rng(0))
    assert not compiled.explain(*arguments).callbacks
    products = [node for node in walk(compiled.to_sdfg(*arguments, optimize=False).body) if is_product(node, Gemm)]
    assert [node.a.shape[1].offset for node in products] == [5] * 4, "each sums over one axis"


def test_einsum_of_more_operands_than_are_searched(like_numpy):
    like_numpy(lambda square: np.einsum("ab,cd,ef,gh,bc,de,fg,hi,ia", *[square] * 9, optimize=True), rtol=1e-12)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_einsum_broadcasts_extents_that_the_data_decides(count):
    def forms(square, keep):
        some = square[: np.count_nonzero(keep)]
        return np.einsum("ij,ik->jk", some, square), np.einsum("ij,ij->j", square, some)

    def make(rng):
        return rng.normal(size=(3, 3)), np.arange(3) < count

    assert not agree(forms, make, rtol=1e-13).explain(*make(np.random.default_rng(0))).callbacks


def test_a_path_through_narrow_dtypes_is_left_to_numpy(like_numpy):
    def wraps(signed, x):
        return np.einsum("i,i,j->", signed, signed, x, optimize=True)

    like_numpy(wraps, rtol=1e-13, callbacks=("np.einsum",))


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
