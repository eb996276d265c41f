"""A sparse matrix in CSR form times a vector, as six processes that are joined by streams.

It is simulated, which needs a C++ compiler, unless SDFGJIT_FPGA_MODE says otherwise.
"""

import os

import numpy as np
import scipy.sparse

from sdfgjit import Memlet, SDFGBuilder, symbol


def build():
    rows, columns, entries = symbol("rows"), symbol("columns"), symbol("entries")
    b = SDFGBuilder("sparse_product")
    b.add_array("starts", [rows + 1], np.int32)
    b.add_array("indices", [entries], np.int32)
    b.add_array("values", [entries], np.float64)
    b.add_array("x", [columns], np.float64)
    b.add_array("y", [rows], np.float64)
    for name, dtype in (
        ("length", np.int32),
        ("column", np.int32),
        ("value", float),
        ("factor", float),
        ("sum", float),
    ):
        b.add_stream(name, dtype, capacity=16)

    state, each_row, each_entry = b.add_state(), {"i": "0:rows"}, {"k": "0:entries"}
    ends = {"first": Memlet("starts[i]"), "stop": Memlet("starts[i + 1]")}
    multiply = """
total = 0.0
for _ in range(n):
    total += a.pop() * factors.pop()
out = total
"""
    streams = {"n": Memlet("length"), "a": Memlet("value", dynamic=True), "factors": Memlet("factor", dynamic=True)}
    for name, ranges, inputs, code, output in (
        ("read_rows", each_row, ends, "out = stop - first", "length"),
        ("read_columns", each_entry, {"j": Memlet("indices[k]")}, "out = j", "column"),
        ("read_values", each_entry, {"a": Memlet("values[k]")}, "out = a", "value"),
        ("read_x", each_entry, {"j": Memlet("column"), "vector": Memlet("x")}, "out = vector[j]", "factor"),
        ("multiply", each_row, streams, multiply, "sum"),
        ("write_y", each_row, {"total": Memlet("sum")}, "out = total", "y[i]"),
    ):
        state.add_mapped_tasklet(name, ranges, inputs, code, {"out": Memlet(output)})
    return b.build()


if __name__ == "__main__":
    os.environ.setdefault("SDFGJIT_FPGA_MODE", "sim")
    matrix, x, y = scipy.sparse.random(300, 200, 0.05, "csr", rng=0), np.linspace(-1, 1, 200), np.empty(300)
    build().compile(target="fpga")(starts=matrix.indptr, indices=matrix.indices, values=matrix.data, x=x, y=y)
    print("same as NumPy:", np.allclose(y, matrix.toarray() @ x, rtol=1e-12))
