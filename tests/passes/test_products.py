"""Contractions: when they reach BLAS, and in which form."""

import numpy as np
import pytest
from agreement import agree, agree_at_every_step
from inspection import found, heap_arrays, optimized, reals, threaded, whole_numbers

from sdfgjit.ir.library import LibraryCall
from sdfgjit.ops.products import Gemm, Syrk, is_one


def test_a_sum_of_products_is_a_matrix_product_under_fastmath():
    def overlap(left, right):
        return np.sum(left[:, None, :] * right[None, :, :], axis=2)

    make = whole_numbers((31, 20), (27, 20))
    assert found(optimized(overlap, make, fastmath=True), Gemm)
    agree(overlap, make, whole_numbers((11, 0), (9, 0)), rtol=1e-15, fastmath=True)


def test_a_sum_of_other_terms_is_not():
    def distances(left, right):
        return np.sum((left[:, None, :] - right[None, :, :]) * left[:, None, :], axis=2)

    make = whole_numbers((31, 20), (27, 20))
    assert not found(optimized(distances, make, fastmath=True), LibraryCall)
    agree(distances, make, rtol=1e-15)


def test_a_scalar_is_folded_into_the_call_under_fastmath():
    def project(basis, data, gain):
        return (gain * basis).T @ data

    make = whole_numbers((31, 20), (31, 27), extra=[0.5])
    sdfg = optimized(project, make, fastmath=True)
    assert not is_one(found(sdfg, Gemm)[0].alpha) and len(heap_arrays(sdfg)) == 1
    agree(project, make, rtol=1e-15, fastmath=True)


def test_a_zero_scale_keeps_nan():
    def scaled(left, right, gain):
        return (gain * left) @ right

    agree(scaled, lambda rng: (np.full((20, 20), np.nan), np.ones((20, 20)), 0.0), fastmath=True)


def test_a_scaled_operand_is_kept_when_its_source_changes():
    def project(basis, data, gain):
        scaled = gain * basis
        basis[0] = 0
        return scaled @ data

    make = whole_numbers((31, 20), (20, 27), extra=[0.5])
    assert is_one(found(optimized(project, make, fastmath=True), Gemm)[0].alpha)
    agree(project, make, rtol=1e-15, fastmath=True)


def test_a_product_is_added_into_its_destination():
    def accumulate(total, left, right, decay):
        total[:] = decay * total + left @ right

    make = whole_numbers((31, 27), (31, 20), (20, 27), extra=[0.5])
    sdfg = optimized(accumulate, make)
    assert found(sdfg, Gemm)[0].accumulate and not heap_arrays(sdfg)
    agree(accumulate, make, rtol=1e-15)


def test_a_product_into_its_own_operand_keeps_a_temporary():
    def square(a):
        a += a @ a

    assert heap_arrays(optimized(square, whole_numbers((31, 31))))
    agree(square, whole_numbers((31, 31)), rtol=1e-15)


def test_reversed_operands_are_packed_for_blas():
    def flipped(left, right):
        return left[::-1] @ right

    make = whole_numbers((31, 20), (20, 27))
    assert any(call.a.container.startswith("packed") for call in found(optimized(flipped, make), Gemm))
    agree(flipped, make, rtol=1e-15)


def test_a_stack_of_small_products_runs_on_threads():
    def compose(left, right):
        return left @ right

    make = whole_numbers((900, 12, 11), (900, 11, 10))
    assert threaded(optimized(compose, make))
    agree(compose, make, rtol=1e-15)


def test_a_chain_takes_the_cheaper_order():
    def low_rank(left, right, probe):
        return left @ right @ probe

    make = whole_numbers((60, 10), (10, 70), (70, 12))
    assert len(found(optimized(low_rank, make), Gemm)) == 4
    agree(
        low_rank, make, whole_numbers((10, 60), (60, 10), (10, 70)), whole_numbers((60, 10), (10, 70), 70), rtol=1e-15
    )
    agree_at_every_step(low_rank, whole_numbers((6, 2), (2, 7), (7, 2)), rtol=1e-15)


def responses(kernels, signals, out):
    for i in range(len(signals)):
        out[i, : i + 1] = kernels[: i + 1] @ signals[i]


def test_vector_products_in_a_loop_are_batched():
    make = whole_numbers((301, 40), (301, 40), (301, 301))
    assert found(optimized(responses, make), Gemm)
    agree(responses, make, rtol=1e-15)
    agree_at_every_step(responses, whole_numbers((5, 3), (5, 3), (5, 5)), rtol=1e-15)


def test_they_are_not_batched_when_the_loop_writes_an_operand():
    def feedback(mixing, states):
        for t in range(1, len(states)):
            states[t] = np.sign(mixing @ states[t - 1])

    make = whole_numbers((40, 40), (50, 40))
    assert not found(optimized(feedback, make), Gemm)
    agree(feedback, make, rtol=1e-15)


def test_a_gram_matrix_is_computed_once_and_mirrored():
    def gram(a):
        return a.T @ a

    assert found(optimized(gram, whole_numbers((31, 20))), Syrk)
    agree(gram, whole_numbers((31, 20)), lambda rng: (whole_numbers((62, 60))(rng)[0][::2, ::-3],), rtol=1e-15)


def test_a_product_with_a_short_fixed_axis_is_inlined():
    def rotate(points, rotation):
        return points @ rotation

    make = whole_numbers((500, 3), (3, 3))
    assert not found(optimized(rotate, make), LibraryCall)
    agree(rotate, make, rtol=1e-15)


def through_a_scalar(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            total = 1.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = max(total, 0.0)


def by_rows(a, b, c):
    for i in range(a.shape[0]):
        c[i] *= 3
        for k in range(a.shape[1]):
            factor = 2 * a[i, k]
            for j in range(b.shape[1]):
                c[i, j] -= factor * b[k, j]


@pytest.mark.parametrize("function", [through_a_scalar, by_rows])
def test_a_loop_nest_is_a_matrix_product_under_fastmath(function):
    make = whole_numbers((30, 40), (40, 50), (30, 50))
    assert found(optimized(function, make, fastmath=True), Gemm) and not found(optimized(function, make), Gemm)
    agree_at_every_step(function, whole_numbers((9, 10), (10, 11), (9, 11)), rtol=1e-15, fastmath=True)
    agree(function, make, whole_numbers((30, 0), (0, 50), (30, 50)), rtol=1e-15, fastmath=True)


def into_an_operand(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                a[i, j] += a[i, k] * b[k, j]


def with_a_running_sum(a, b, c):
    for i in range(a.shape[0]):
        total = 0.0
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
        c[i, 0] = total


def with_the_old_value(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            old = c[i, j]
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]
            c[i, j] *= old


@pytest.mark.parametrize("function", [into_an_operand, with_a_running_sum, with_the_old_value])
def test_a_nest_that_cannot_be_taken_apart_stays(function):
    make = reals((12, 12), (12, 12), (12, 12))
    assert not found(optimized(function, make, fastmath=True), Gemm)
    agree(function, make, rtol=1e-12, fastmath=True)
