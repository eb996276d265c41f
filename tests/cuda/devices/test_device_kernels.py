"""Correct kernels give the same results on every device."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sdfgjit_cuda.devices.interface import BuildError
from tests.cuda.devices.kernels import get, put


def test_arguments_of_each_type_arrive(run):
    out, x, wide = np.zeros(100), np.arange(100.0), np.zeros(1, np.int64)
    run("affine", (4, 32, 1), out, x, 99, 0.1, -3.0)
    run("bounded", (1, 1, 1), wide, -(2**63) + 1)
    assert_array_equal(out, [*(x[:99] * 0.1 - 3), 0])
    assert wide[0] == -(2**63) + 1


def test_a_product_is_rounded_before_it_is_added(run):
    out, x = np.ones(1), 1 + 2.0**-30
    run("affine", (1, 1, 1), out, np.array([x]), 1, x, -(x * x))
    assert out[0] == 0


def test_denormals_are_kept(run):
    x = np.array([2.0**-126, 2.0**-140], np.float32)
    run("halve", (1, 2, 1), x)
    assert x.tolist() == [2.0**-127, 2.0**-141]


def test_a_block_of_two_dimensions_fills_its_warps_along_x(run):
    out = np.zeros((3, 8, 12, 7), np.int64)
    run("coordinates", (3, 12, 8), out)
    assert_array_equal(np.moveaxis(out[..., :3], -1, 0), np.indices((3, 8, 12)))
    assert (out[..., 3:6] == (3, 8, 12)).all()
    assert_array_equal(out[..., 6].ravel(), np.arange(288) // 32 * 32)


@pytest.mark.parametrize("threads", [1, 16, 128, 1024])
def test_barriers_order_shared_memory(run, threads):
    out, x = np.zeros(3), np.arange(3.0 * threads).reshape(3, threads)
    run("block_sums", (3, threads, 1), out, x)
    assert_array_equal(out, x.sum(axis=1))


def test_barriers_count_votes(run):
    for below, expected in [(0, (0, 0, 0)), (37, (37, 1, 0)), (70, (70, 1, 1))]:
        run("barrier_votes", (2, 70, 1), out := np.zeros((140, 3), np.int32), below)
        assert (out == expected).all()


@pytest.mark.parametrize("width", [8, 32])
def test_shuffles_stay_in_their_segment(run, width):
    run("shuffles", (1, 64, 1), out := np.zeros((64, 4)), width)
    thread = np.arange(64)
    place = thread % width
    sources = [thread - place + 3, thread - 3 * (place >= 3), thread + 3 * (place + 3 < width), thread ^ 5]
    assert_array_equal(out.T, np.array(sources) + 0.1)


def test_parts_of_a_warp_vote_and_shuffle_apart(run):
    x = np.random.default_rng(0).integers(0, 2, (8, 8)) * (2**40 + 1)
    x[1], x[6] = 0, 7
    run("groups_of_eight", (1, 64, 1), out := np.zeros((8, 8, 4), np.int64), x)
    ballots = ((x != 0) << np.arange(64).reshape(8, 8) % 32).sum(axis=1)
    expected = np.stack([ballots, x.any(axis=1), x.all(axis=1), x.sum(axis=1)], axis=1)
    assert_array_equal(out, np.broadcast_to(expected[:, None], out.shape))


def test_a_vote_does_not_wait_for_lanes_that_have_exited_or_do_not_exist(run):
    run("survivors", (1, 40, 1), out := np.zeros(40, np.uint32), 4, 38)
    assert out.tolist() == [0] * 4 + [0xFFFFFFF0] * 28 + [0x3F] * 6 + [0] * 2


def test_atomics_return_the_old_value(run):
    run("atomics", (3, 50, 1), total := np.zeros(1), out := np.zeros(156, np.int32))
    assert total[0] == sum(range(150))
    assert out[:6].tolist() == [149, -149, 511, 1, 1, 150]
    assert sorted(out[6:]) == list(range(150))


def test_tensor_core_fragments_multiply(run):
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-9, 9, shape).astype(float) for shape in [(8, 12), (8, 12), (8, 8)])
    expected = (c + a @ b.T).T
    run("tile_product", (1, 32, 1), c, a, b)
    assert_array_equal(c, expected)


def test_a_bad_launch_is_refused_and_does_nothing(device, module):
    launch, out = module.kernel("bounded", "pq"), put(device, np.zeros(128, np.int64))
    for shape in [(0, 1, 1), (2**31, 1, 1), (1, 0, 1), (1, 1, 0), (1, -1, -1), (1, 65, 1), (1, 32, 3)]:
        with pytest.raises(ValueError, match="1 to 64 threads"):
            launch(*shape, out.ptr, 1)
    with pytest.raises(TypeError, match="launch shape"):
        launch(1.0, 1, 1, out.ptr, 1)
    for value in [1.0, True, np.int32(1), None]:
        with pytest.raises(TypeError, match="argument 1 of kernel `bounded` must be a Python int"):
            launch(1, 1, 1, out.ptr, value)
    with pytest.raises(TypeError, match="takes 2 arguments, not 1"):
        launch(1, 1, 1, out.ptr)
    with pytest.raises(OverflowError):
        launch(1, 1, 1, out.ptr, 2**64)
    assert not get(device, out, 128, np.int64).any()


def test_an_unknown_kernel_or_signature_is_refused(module):
    with pytest.raises(LookupError, match="no kernel `absent`"):
        module.kernel("absent", "p")
    with pytest.raises(ValueError, match="letters other than"):
        module.kernel("halve", "f")


def test_a_build_error_has_the_log(device):
    with pytest.raises(BuildError, match=r"kernels\.cu.2.*undeclared_name"):
        device.build('extern "C" __global__ void broken(int* x) {\n *x = undeclared_name; }', ["broken"])
