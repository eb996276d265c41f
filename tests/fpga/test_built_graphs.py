"""Library nodes and hand-built processes."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

import sdfgjit
from sdfgjit import Memlet, SDFGBuilder, nodes, symbol
from tests.fpga.running import floats, simulate

N = symbol("N")


def test_library_nodes_stream_at_the_vector_width():
    axpy, dot, turned, total = nodes.Axpy(2.0), nodes.Dot(), nodes.Gemv(transpose=True), nodes.Reduce("add", (1,), 0)

    def chain(a, x, y):
        axpy(x, y)
        return dot(x, y), turned(a, y), total(a)

    text = simulate(chain, floats((37, 21), 37, 37), rtol=1e-13, vector_width=8)
    assert "without streams" not in text and "interval 8" not in text
    compiled = sdfgjit.jit(target="fpga", target_options={"vector_width": 8})(chain)
    assert (
        "sj::stream<double, 8>& a_in"
        in compiled.generate_code(np.ones((37, 21)), np.ones(37), np.ones(37))["kernel1.cpp"]
    )


def detour(capacity):
    """The consumer takes nothing from `early` until the producer has given all."""
    b = SDFGBuilder("detour")
    b.add_array("A", [N], np.float64)
    b.add_array("B", [N], np.float64)
    b.add_stream("early", np.float64, capacity)
    b.add_stream("late", np.float64)
    state, dynamic = b.add_state(), {"values": Memlet("early", dynamic=True), "total": Memlet("late", dynamic=True)}
    produce = "s = 0.0\nfor i in range(N):\n    values.push(a[i])\n    s += a[i]\ntotal.push(s)"
    consume = "s = total.pop()\nfor i in range(N):\n    b[i] = values.pop() / s"
    state.add_mapped_tasklet("consume", {}, dynamic, consume, {"b": Memlet("B")})
    state.add_mapped_tasklet("produce", {}, {"a": Memlet("A")}, produce, dynamic)
    return b.build()


def test_a_stream_that_is_too_shallow_is_named_in_a_deadlock():
    compiled = detour(8).compile(target="fpga")
    compiled(A=np.ones(8), B=(out := np.empty(8)))
    assert (out == 1 / 8).all()
    with pytest.raises(sdfgjit.Deadlock, match="early"):
        compiled(A=np.ones(9), B=np.empty(9))


def test_the_sparse_product_has_six_processes_and_checks_its_indices():
    sdfg = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "fpga_sparse_product.py"))["build"]()
    assert sdfg.generate_code(target="fpga")["kernel1.cpp"].count("SJ_PROCESS(") == 6
    matrix = scipy.sparse.random(30, 20, 0.2, "csr", rng=0)
    matrix.indices[7] = 10**6
    with pytest.raises(IndexError):
        sdfg.compile(target="fpga")(matrix.indptr, matrix.indices, matrix.data, np.ones(20), np.empty(30))


def test_an_array_goes_to_the_bank_that_it_names():
    b = SDFGBuilder("scale")
    b.add_array("A", [N], np.float32, location={"bank": 1})
    b.add_state().add_mapped_tasklet("scale", {"i": "0:N"}, {"a": Memlet("A[i]")}, "b = 5 * a", {"b": Memlet("A[i]")})
    configuration = b.build().generate_code(target="fpga", target_options={"banks": ["DDR[0]", "HBM[3]"]})["link.cfg"]
    assert "A_:HBM[3]" in configuration and "DDR" not in configuration
    with pytest.raises(sdfgjit.UnsupportedError, match="bank 1 of 1"):
        b.build().generate_code(target="fpga")
