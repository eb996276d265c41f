"""What the transformations make of NumPy code, and that it gives NumPy's result."""

import numpy as np
import pytest

import sdfgjit
from sdfgjit_fpga.devices.simulator.device import latest_statistics
from sdfgjit_fpga.passes.dataflow.regions import Region
from tests.fpga.running import bytes_moved, floats, simulate
from tests.fuzz import checking, language, programs


def laplacian(u, out):
    out[1:-1, 1:-1] = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def diffusion(u):
    lap = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    flux = (lap[1:, 1:-1] - lap[:-1, 1:-1]) * (u[2:-1, 2:-2] - u[1:-2, 2:-2])
    return u[2:-2, 2:-2] - (flux[1:] - flux[:-1]) + lap[1:-1, 2:]


@pytest.mark.parametrize("width", [1, 4, 16])
def test_a_stencil_reads_each_element_once(width):
    sizes = (floats(shape, shape) for shape in ((3, 3), (20, 9), (33, 43), (24, 40)))
    text = simulate(laplacian, *sizes, vector_width=width)
    assert bytes_moved()[0] == (24 * 40 * 8, 0)
    assert "window_u" in text and "initiation interval 1" in text


def test_a_chain_reads_each_element_once_and_stores_only_its_result():
    text = simulate(diffusion, floats((13, 64)), floats((28, 36)), longest_row=64)
    assert sorted(bytes_moved()) == [(0, 24 * 32 * 8), (28 * 36 * 8, 0)]
    assert text.count("streams through") == 1 and "fork_u" in text


def test_paths_that_meet_again_need_the_depths_that_they_are_given(monkeypatch):
    simulate(diffusion, floats((28, 256)), longest_row=256)
    highest, depth = max(latest_statistics().streams.values(), key=lambda pair: pair[1])
    assert 64 < highest <= depth <= 4 * 64

    monkeypatch.setattr(Region, "_slack", lambda *_: 0)
    with pytest.raises(sdfgjit.Deadlock, match="branch"):
        sdfgjit.jit(target="fpga", cache=False)(diffusion)(np.ones((28, 256)))


def test_a_time_loop_in_place_is_one_launch_without_a_temporary():
    def relax(u, steps):
        for _ in range(steps):
            u[1:-1, 1:-1, 1:-1] = (u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, :-2, 2:] + u[1:-1, 2:, :-2]) / 4

    text = simulate(relax, floats((9, 10, 11), extra=[3]))
    assert len(bytes_moved()) == 1 and text.count("streams through") == 1


def test_a_store_that_would_overtake_its_reader_waits_for_another_region():
    def shift(u):
        u[12:] = u[:-12] * 2

    assert simulate(shift, floats((40, 30))).count("streams through") == 2


def test_products_with_vectors_share_one_pass_over_the_matrix():
    def normal(a, x):
        return (a @ x) @ a

    text = simulate(normal, floats((11, 200), 200), floats((40, 24), 24), rtol=1e-13, longest_row=200)
    assert (40 * 24 * 8, 0) in bytes_moved()
    assert "fork_a" in text and "interval 8" not in text


def test_float_reductions_keep_their_pipelines_full_and_their_digits():
    def statistics(a, b):
        return a.sum(), np.dot(a, b), np.abs(a - b).max()

    text = simulate(statistics, floats(1, 1, dtype=np.float32), floats(100_001, 100_001, dtype=np.float32), rtol=1e-6)
    assert "interval 1" in text and "interval 8" not in text


def test_a_loop_keeps_the_order_of_its_own_sum():
    def total(a):
        result = 0.0
        for i in range(len(a)):
            result += a[i]
        return result

    assert "interval 8" in simulate(total, floats(1000))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_systolic_product_of_any_size(dtype):
    def product(a, b, c):
        c += 2 * a @ b
        return a.T @ c

    sizes = (floats((m, k), (k, n), (m, n), dtype=dtype) for m, k, n in ((19, 10, 37), (9, 21, 16), (12, 9, 50)))
    text = simulate(product, *sizes, rtol=1e-5, systolic_elements=4, systolic_columns=16)
    assert "multiply3" in text


def test_layouts_and_scalars_of_every_kind():
    def mixed(a, strided, flags, small, large, single, z, on):
        strided[::-1] += a.T * single + small
        return np.where(flags & on, a * z, large)

    def make(rng):
        numbers = np.int8(-3), np.uint64(2**63 + 2**11), np.float32(0.1), 1 + 2j, True
        return rng.random((20, 13)), rng.random((26, 60))[::2, ::3], rng.random(13) > 0.5, *numbers

    simulate(mixed, make)


def test_a_failed_check_raises_and_keeps_earlier_stores():
    def gather(a, positions):
        a += 1
        for i in range(len(positions)):
            a[i] = a[positions[i]]

    simulate(gather, lambda rng: (rng.random(30), np.array([3, 2, 1])), lambda rng: (rng.random(30), np.array([3, 30])))


def test_the_host_stands_in_for_empty_loops_and_overlapping_arrays():
    def scale(a, b):
        b[:] = a * 2
        return a.sum(1)

    simulate(scale, floats((0, 20), (0, 20)), lambda rng: ((a := rng.random((9, 20))), a), rtol=1e-13, launches=0)


def test_what_has_no_hardware_stays_on_the_host_with_its_reason():
    def solve(a, b):
        for _ in range(2):
            a += np.eye(len(a))
            b[:] = np.sort(np.linalg.solve(a, b))

    text = simulate(solve, floats((20, 20), 20), rtol=1e-9, launches=None)
    assert "there is no hardware for Solve" in text and "launches on each trip, since it calls Python" in text


def test_a_size_past_a_buffer_gets_a_clear_error():
    compiled = sdfgjit.jit(target="fpga", target_options={"longest_row": 32})(laplacian)
    with pytest.raises(ValueError, match=r"at most 32 elements here, and needs 33; raise the option `longest_row`"):
        compiled(np.ones((20, 33)), out := np.zeros((20, 33)))
    assert not out.any()


def test_the_estimates_follow_the_schedule():
    text = simulate(laplacian, floats((100, 400), (100, 400)), longest_row=512)
    cycles, on_chip, traffic = (
        int(word.replace(",", "")) for word in text.split("Estimates")[1].split() if "," in word[:-1]
    )
    assert 100 * 400 / 4 <= cycles < 1.5 * 100 * 400 / 4 and 2 * 512 * 8 <= on_chip < 4 * 512 * 8
    assert traffic == pytest.approx(sum(map(sum, bytes_moved())), rel=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_a_random_program_agrees_with_numpy(seed, tmp_path):
    print((program := (programs if seed else language).generate(seed)).source)
    assert checking.check_on_fpga(program, seed, tmp_path) >= 2


def test_the_host_reads_no_element_before_its_check():
    def follow(a, positions, where):
        a *= 2
        return a[positions[where[0]]]

    makers = (lambda rng, k=k: (rng.random(30), np.arange(5), np.array([k])) for k in (2, 2**40))
    simulate(follow, *makers)


def test_small_transients_feed_a_systolic_array():
    def product(a):
        return (np.eye(12) + 1) @ a

    simulate(product, floats((12, 40)), rtol=1e-13)
