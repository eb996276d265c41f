"""Array expressions, masks and matrix-vector chains: what is fused, and what must not be."""

import numpy as np
from agreement import agree, agree_at_every_step
from inspection import found, heap_arrays, optimized, passes_over, reals, threaded, whole_numbers

from sdfgjit.ir import nodes


def sharpen(image, out):
    along = image[:, 2:] - 2.0 * image[:, 1:-1] + image[:, :-2]
    out[1:-1, 1:-1] = image[1:-1, 1:-1] - 0.25 * (along[2:] + along[:-2])


def test_a_stencil_chain_allocates_no_temporary():
    sdfg = optimized(sharpen, reals((40, 50), (40, 50)))
    assert not found(sdfg, nodes.Alloc)
    assert len(threaded(sdfg)) == 1
    agree(sharpen, reals((40, 50), (40, 50)), reals((501, 403), (501, 403)))
    agree_at_every_step(sharpen, reals((5, 6), (5, 6)))


def test_a_stencil_into_its_own_input_keeps_a_temporary():
    def same_twice(rng):
        return (rng.random((300, 200)),) * 2

    assert heap_arrays(optimized(sharpen, same_twice), ndim=2)
    agree(sharpen, same_twice)


def test_a_producer_is_fused_into_a_reduction():
    def distance(p, q):
        gap = p - q
        return np.sum(np.abs(gap))

    assert not heap_arrays(optimized(distance, reals(50, 50)))
    agree(distance, whole_numbers(50, 50), whole_numbers(300_001, 300_001))


def test_a_redundant_copy_is_removed():
    def doubled(a):
        kept = a.copy()
        return kept * 2

    assert len(heap_arrays(optimized(doubled, reals(20)))) == 1


def test_a_copy_that_outlives_a_store_is_kept():
    def drift(a):
        kept = a.copy()
        a[1:] = 0
        return kept[::-1] - a

    agree_at_every_step(drift, reals(7))
    assert len(heap_arrays(optimized(drift, reals(20)))) == 2


def test_a_value_is_not_recomputed_after_a_store_through_a_reshape():
    def stale(a):
        shifted = a + 1
        doubled = shifted * 2
        shifted.reshape(-1)[0] = 50
        return doubled[::-1] + 1

    agree(stale, reals((3, 4)))


def test_the_input_of_argmax_is_computed_once():
    def strongest(phases):
        return np.sin(phases).argmax(axis=1)

    assert str(optimized(strongest, reals((30, 41)))).count("sin(") <= 2  # Once, and once for the rows left over.
    agree(strongest, reals((301, 41)))


def test_dead_code_is_removed_but_its_checks_stay():
    def wasteful(a, index):
        np.exp(a) @ np.sin(a)
        a[index]
        return 1

    def make(last):
        return lambda rng: (rng.random(9), np.array([0, last]))

    sdfg = optimized(wasteful, make(3))
    assert all(each.value.dtype == bool for each in found(sdfg, nodes.Tasklet)), "only the check's flag is computed"
    agree(wasteful, make(3), make(9))


def test_row_temporaries_shrink_to_a_row():
    def standardize(x):
        centred = x - x.max(axis=1, keepdims=True)
        weights = np.exp(centred)
        return weights / weights.sum(axis=1, keepdims=True)

    sdfg = optimized(standardize, reals((30, 40)))
    assert len(threaded(sdfg)) == len(heap_arrays(sdfg, ndim=2)) == 1
    agree(standardize, reals((300, 401)), rtol=1e-13)


def test_sibling_reductions_share_one_pass():
    def summary(samples):
        return samples.min(), samples.max(), samples.sum()

    assert passes_over(optimized(summary, reals(99)), "samples") == 1
    agree(summary, whole_numbers(200_003))


def test_consecutive_dataflow_becomes_one_state():
    def pair(a, b):
        a[0] = 1.0
        b[0] = 2.0

    (state,) = found(optimized(pair, reals(3, 3)), nodes.State)
    assert len(state.body) == 2


def residual_and_gradient(design, weights, observed, rate):
    error = design @ weights - observed
    return rate * (error @ design)


def test_a_matrix_is_read_once_for_two_products():
    make = whole_numbers((403, 301), 301, 403, extra=[0.5])
    assert passes_over(optimized(residual_and_gradient, make), "design") == 1
    agree(residual_and_gradient, make)
    agree_at_every_step(residual_and_gradient, whole_numbers((11, 10), 10, 11, extra=[0.5]))


def test_a_product_that_needs_the_whole_of_another_gets_its_own_pass():
    def twice(operator, state):
        return operator @ (operator @ state)

    make = whole_numbers((301, 301), 301)
    assert passes_over(optimized(twice, make), "operator") == 2
    agree(twice, make)


def decay(amount, rate, floor, steps):
    for _ in range(steps):
        active = amount > floor
        amount[active] = amount[active] * rate[active]
    return amount[amount > floor].sum()


def test_masks_become_predicates_and_the_iteration_moves_inside():
    make = reals(50_001, 50_001, extra=(0.1, 6))
    sdfg = optimized(decay, make)
    assert all(not node.data.shape[0].symbols for node in found(sdfg, nodes.Alloc))
    (everything,) = threaded(sdfg)
    assert everything.contains(nodes.Loop)
    agree(decay, make, rtol=1e-13)


def test_a_selection_that_is_indexed_is_compacted():
    def every_other_positive(a):
        return a[a > 0][::2].sum()

    assert heap_arrays(optimized(every_other_positive, whole_numbers(30)))
    agree(every_other_positive, whole_numbers(30), whole_numbers(100_001))


def test_a_masked_complex_store_becomes_a_select():
    def rotate(z, limit):
        inside = z.real < limit
        z[inside] = z[inside] * 1j

    def make(rng):
        return rng.integers(-5, 5, 99) + 1j, 0.0

    assert not found(optimized(rotate, make), nodes.Branch)
    agree(rotate, make)


def band_means(values, depth, bands):
    means = np.zeros(bands)
    for band in range(bands):
        inside = (band <= depth * bands) & (depth * bands < band + 1)
        chosen = values[inside]
        means[band] = chosen.mean()
    return means


def test_a_named_selection_that_is_only_reduced_is_neither_stored_nor_packed():
    make = reals(3000, 3000, extra=(5,))
    assert [node.container for node in heap_arrays(optimized(band_means, make))] == ["means"]
    agree(band_means, make, rtol=1e-13)
