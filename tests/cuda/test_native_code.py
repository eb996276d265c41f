"""Expansions that are CUDA C++."""

import numpy as np
import pytest

import sdfgjit
from examples import tensor_cores
from sdfgjit.nodes import Reduce
from tests.cuda.running import floats, integers


def test_each_warp_makes_a_tile_on_tensor_cores(cuda):
    cuda.agree(tensor_cores.product, floats((40, 16), (16, 24)), rtol=1e-13)
    (kernel,) = cuda.kernels
    assert str(kernel.lanes) == "32" and not kernel.groups.is_constant


@pytest.mark.parametrize("axes", [None, 1, (0, 2)])
@pytest.mark.parametrize("implementation", [None, "block"])
def test_a_reduce_node_in_a_block_or_on_the_grid(cuda, axes, implementation):
    node = Reduce("add", axes, identity=0, implementation=implementation)
    compiled = sdfgjit.jit(lambda x: node(x), target="cuda", strict=True)
    (x,) = integers((9, 30, 11))(np.random.default_rng(0))
    assert np.array_equal(compiled(x), x.sum(axis=axes))
    source = compiled.generate_code(x)["kernels.cu"]
    assert ("lane_group{}.combine" in source) == bool(implementation)
    cuda.check_cubin(source)


def test_a_block_reduces_each_row_with_the_users_operation(cuda):
    node = Reduce(lambda a, b: a if abs(a) > abs(b) else b, identity=0, implementation="block")

    @sdfgjit.jit(target="cuda", strict=True)
    def scaled(x):
        for i in range(len(x)):
            x[i] /= node(x[i])

    (x,) = floats((20, 700))(np.random.default_rng(0))
    expected = x / np.take_along_axis(x, abs(x).argmax(axis=1)[:, None], 1)
    scaled(x)
    assert np.array_equal(x, expected) and cuda.counts["launches"] == 1


class CountBits(sdfgjit.LibraryNode):
    inputs = ("x",)
    outputs = ("y",)


@CountBits.expansion("native", target="cuda", builds=True)
def _count_bits(node, x, y):
    return sdfgjit.NativeCode("y() = y() + __popcll(x());")


def test_native_code_takes_and_gives_scalars_in_a_built_graph(cuda):
    b = sdfgjit.SDFGBuilder("bits")
    b.add_scalar("n", np.int64)
    b.add_array("out", [1], np.int64)
    b.add_scalar("count", np.int64, transient=True)
    first = b.add_state()
    tasklet = first.add_tasklet("start", [], ["c"], "c = 100")
    first.add_edge(tasklet, "c", first.add_write("count"), None, sdfgjit.Memlet("count"))
    state = b.add_state()
    b.add_edge(first, state, sdfgjit.InterstateEdge())
    node, count = state.add_node(CountBits()), state.add_access("count")
    state.add_edge(state.add_read("n"), None, node, "x", sdfgjit.Memlet("n"))
    state.add_edge(node, "y", count, None, sdfgjit.Memlet("count"))
    state.add_edge(count, None, state.add_write("out"), None, sdfgjit.Memlet("out[0]"))
    b.build().compile(target="cuda")(n=0b10110, out=(out := np.zeros(1, np.int64)))
    assert out[0] == 103


def test_a_group_has_a_power_of_two_of_threads():
    with pytest.raises(ValueError, match="power of two"):
        sdfgjit.NativeCode("", threads=48)
