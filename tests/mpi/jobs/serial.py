"""Serial functions under the target "mpi" give NumPy's result on every rank."""

import numpy as np
import pytest
from mpi4py import MPI

import sdfgjit
from sdfgjit_mpi.runtime.transfers import bytes_sent
from tests.agreement import agree

RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size


def floats(*shapes, extra=()):
    return lambda rng: (*(rng.random(shape) for shape in shapes), *extra)


def spread(function, *makers, rtol=0.0, replicated=()):
    """`replicated` are the reasons that `explain` may give."""
    compiled = agree(function, *makers, rtol=rtol, target="mpi")
    text = str(compiled.explain(*makers[0](np.random.default_rng(0))))
    reasons = {line.partition("runs replicated: ")[2] for line in text.splitlines()} - {""}
    assert "is split over the ranks" in text, text
    assert all(any(allowed in reason for allowed in replicated) for reason in reasons), text
    return compiled, text


def all_bytes(function, *arguments):
    before = bytes_sent()
    function(*arguments)
    return MPI.COMM_WORLD.allreduce(bytes_sent() - before)


def jacobi(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.25 * (b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


def check_a_stencil_sends_its_halo_and_nothing_else():
    compiled, text = spread(jacobi, *(floats((n, 20), (n, 20), extra=[3]) for n in (41, 3, 5)))
    a, b = np.ones((41, 20)), np.ones((41, 20))
    per_step = all_bytes(compiled, a, b, 8) - all_bytes(compiled, a, b, 7)
    assert per_step == 2 * 2 * (SIZE - 1) * 20 * 8
    assert "while the halo travels" in text and "halo of `a`: 16*a.shape1*steps*(P - 1) bytes" in text, text


def check_fortran_arrays_are_split_by_columns():
    spread(jacobi, lambda rng: (rng.random((20, 31)).T, rng.random((20, 31)).T, 2))


def check_fields_of_different_lengths_and_boundaries():
    def waves(e, h, source):
        for t in range(len(source)):
            e[0] = source[t]
            e[1:-1] -= 0.5 * (h[1:] - h[:-1])
            e[-1] = e[-2]
            h -= 0.7 * (e[1:] - e[:-1])

    spread(waves, floats((30, 11), (29, 11), 4), floats((3, 11), (2, 11), 4), replicated=["row by row"])


def check_periodic_and_clamped_neighbours():
    def drift(u, steps):
        for _ in range(steps):
            u = 0.5 * (np.roll(u, 1, 0) + np.roll(u, -2, 0)) + np.pad(u, 1, mode="edge")[2:, 1:-1]
        return u

    compiled, _ = spread(drift, floats((400, 10), extra=[3]), floats((2, 10), extra=[2]), replicated=["row by row"])
    u = np.ones((400, 10))
    assert all_bytes(compiled, u, 4) - all_bytes(compiled, u, 3) <= 8 * SIZE * u[0].nbytes


def check_swapped_buffers_until_convergence():
    def relax(u, tolerance):
        v, count = u.copy(), 0
        while True:
            v[1:-1] = 0.5 * (u[2:] + u[:-2])
            change = np.abs(v - u).max()
            u, v, count = v, u, count + 1
            if change < tolerance:
                return u, count

    compiled, _ = spread(relax, floats(50, extra=[0.3]), floats(50, extra=[2.0]))
    u = np.sin(np.arange(1000.0))
    assert all_bytes(compiled, u, 0.01) < 3 * (SIZE - 1) * u.nbytes + 1


def check_restriction_and_prolongation():
    def transfer(fine):
        coarse = fine[:-2:2] + 2 * fine[1:-1:2] + fine[2::2]
        fine[1:-1:2] = coarse
        return coarse[::-1] * coarse

    spread(transfer, floats((33, 9)), floats((5, 9)), replicated=["row by row"])


def check_outputs_that_are_not_aligned():
    def shifted(a, b, c):
        for i in range(1, len(a) - 3):
            b[i + 3, 1:] = a[i, 1:] * 2
            c[i - 1, 0] = a[i + 1].sum()

    spread(shifted, floats((23, 12), (23, 12), (40, 12)), rtol=1e-13, replicated=["row by row"])


def check_reductions():
    def reduce(a, k):
        return a.sum(), a.max(), np.fmin.reduce(a, 0), (a > 0.5).any(0), k.prod(), k.min(), a.mean(1), (a < 2).all()

    def make(rng, poison=False):
        a = rng.random((37, 10))
        a[30, 3] = np.nan if poison else 1
        return a, rng.integers(1, 255, 37, np.uint8)

    spread(reduce, make, lambda rng: make(rng, True), rtol=1e-13, replicated=["anyway"])


def check_products_with_vectors():
    def products(a, x, y, u):
        a += np.outer(y, u)
        x += y @ a
        return (a @ x) @ a, a @ u + y

    spread(products, floats((37, 23), 23, 37, 23), floats((2, 23), 23, 2, 23), rtol=1e-13, replicated=["anyway"])


def check_matrix_products():
    def products(a, b, c):
        c[:] = 1.5 * a @ b + 0.5 * c
        return c @ b.T @ a.T, a.T @ a, c.T @ a

    sizes = (floats((m, 30), (30, n), (m, n)) for m, n in ((41, 35), (9, 200)))
    _, text = spread(products, *sizes, rtol=1e-12, replicated=["anyway", "would need all"])
    assert "with an Allreduce" in text


def check_what_cannot_be_split_is_replicated():
    def mixed(a, order, strided):
        a *= 2
        for i in range(1, len(a)):
            a[i] += a[i - 1]
        strided[:] = a[order] + np.sort(a)
        a += strided
        return np.linalg.solve(np.outer(a, a) + np.eye(len(a)), a)

    def make(rng):
        return rng.random(30), rng.permutation(30), np.zeros(60)[::2]

    _, text = spread(mixed, make, rtol=1e-6, replicated=[""])
    assert "trips depend on each other" in text and "on every rank" in text, text


def check_aliased_arguments():
    def make(rng):
        return (a := rng.random((20, 9))), a, 2

    agree(jacobi, make, target="mpi")


def check_earlier_stores_are_kept_when_it_raises():
    def fail(a, positions):
        a[1:] = a[1:] * 2
        return a[positions[0], 0]

    spread(fail, lambda rng: (rng.random((20, 9)), np.array([3])), lambda rng: (rng.random((20, 9)), np.array([20])))


def check_python_sees_whole_arrays():
    seen = []

    def watched(a):
        b = a + 1
        seen.append(b)
        for _ in range(2):
            a += b
            b *= 2
            seen.append(np.median(a))

    watched(np.arange(30.0))
    expected, seen[:] = list(seen), []
    sdfgjit.jit(target="mpi", strict=True)(watched)(np.arange(30.0))
    assert all(np.array_equal(want, got) for want, got in zip(expected, seen, strict=True))


def check_a_function_with_its_own_messages_is_left_alone():
    @sdfgjit.jit(target="mpi", strict=True)
    def own(a):
        return a + MPI.COMM_WORLD.rank

    assert np.array_equal(own(np.zeros(30)), np.full(30, RANK))
    assert "not distributed" in str(own.explain(np.zeros(30)))


def check_a_built_graph():
    builder, n = sdfgjit.SDFGBuilder("scale"), sdfgjit.symbol("N")
    builder.add_array("A", [n], np.float64)
    memlet = sdfgjit.Memlet("A[i]")
    builder.add_state().add_mapped_tasklet("scale", {"i": "0:N"}, {"a": memlet}, "b = 5 * a", {"b": memlet})
    a = np.arange(30.0)
    assert all_bytes(builder.build().compile(target="mpi"), a) == (SIZE - 1) * a.nbytes
    assert a == pytest.approx(5 * np.arange(30))


def check_all_ranks_get_the_first_ones_random_numbers():
    @sdfgjit.jit(target="mpi", strict=True)
    def noisy(a):
        for _ in range(np.random.randint(2, 9)):
            a += np.random.rand(len(a)) * np.random.rand()
        return a.sum()

    for _ in range(3):
        np.random.seed(0)
        expected = noisy.py_func(want := np.zeros(30))
        np.random.seed(RANK)
        assert noisy(got := np.zeros(30)) == pytest.approx(expected, 1e-14) and np.array_equal(got, want)


def check_differing_arguments_are_an_error():
    compiled = sdfgjit.jit(target="mpi", strict=True)(jacobi)
    for rows, steps in ((20 + RANK, 1), (20, RANK + 1)) if SIZE > 1 else ():
        with pytest.raises(ValueError, match="same numbers and shapes"):
            compiled(np.ones((rows, 20)), np.ones((rows, 20)), steps)
    if SIZE > 1:
        with pytest.raises(ValueError, match="in globals too"):
            sdfgjit.jit(target="mpi", strict=True)(lambda a: a + RANK)(np.ones(20))


def check_side_walls_in_an_inner_loop_cost_no_gather():
    def pressure(p, steps, sweeps):
        for _ in range(steps):
            for _ in range(sweeps):
                p[1:-1, 1:-1] = 0.5 * (p[2:, 1:-1] + p[:-2, 2:])
                p[:, -1] = p[:, -2]
            p *= 0.5

    compiled, _ = spread(pressure, floats((200, 12), extra=[2, 3]))
    p = np.ones((200, 12))
    assert all_bytes(compiled, p, 1, 3) - all_bytes(compiled, p, 1, 2) <= 4 * (SIZE - 1) * p[0].nbytes


def check_a_short_sum_keeps_numpys_order():
    def sums(a):
        a *= 3
        return a.sum(0), a[:, 0].sum()

    agree(sums, lambda rng: (rng.normal(size=(7, 50)) * 10.0 ** rng.integers(-8, 8, (7, 50)),), rtol=0.0, target="mpi")
