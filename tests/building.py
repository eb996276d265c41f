"""Shorthand for graphs that are built by hand, and running one in every way."""

import tempfile
from pathlib import Path

import numpy as np

from sdfgjit import SDFG, InterstateEdge, Memlet, SDFGBuilder
from sdfgjit.ir.interpreter import interpret


def builder(name="graph", dtype=np.float64, **shapes):
    """Shapes are text, as in `A="N, M"`. Names that start with `tmp` are transients."""
    b = SDFGBuilder(name)
    for array, shape in shapes.items():
        b.add_array(array, shape.split(", "), dtype, transient=array.startswith("tmp"))
    return b


def mapped(state, ranges, code, inputs, outputs, name="step"):
    """`ranges` is text, as in "i=0:N, j=0:M", and so may memlets be."""
    parsed = dict(part.split("=") for part in ranges.split(", ") if part)
    ins, outs = ({k: Memlet(m) if isinstance(m, str) else m for k, m in side.items()} for side in (inputs, outputs))
    return state.add_mapped_tasklet(name, parsed, ins, code, outs)


def loop(b, before, first, last, variable, start, condition, step=1):
    """Guard states around those from `first` to `last`. Gives the state after them."""
    guard, after = b.add_state(f"{variable}_guard"), b.add_state(f"{variable}_after")
    b.add_edge(before, guard, InterstateEdge(assignments={variable: start}))
    b.add_edge(guard, first, InterstateEdge(condition))
    b.add_edge(guard, after, InterstateEdge(f"not ({condition})"))
    b.add_edge(last, guard, InterstateEdge(assignments={variable: f"{variable} + {step}"}))
    return after


def reloaded(sdfg):
    with tempfile.TemporaryDirectory() as folder:
        sdfg.save(path := Path(folder, "graph.sdfg"))
        return SDFG.load(path)


def run(graph, **arguments):
    """The arrays after a call. They must be the same optimized, as built, after a save, and in the interpreter.

    Pass every symbol, since the interpreter infers none.
    """
    sdfg = graph.build() if isinstance(graph, SDFGBuilder) else graph
    ways = [sdfg.compile(), reloaded(sdfg).compile(optimize=False), lambda **given: interpret(sdfg, given)]
    results = []
    for way in ways:
        given = {name: x.copy(order="K") if isinstance(x, np.ndarray) else x for name, x in arguments.items()}
        way(**given)
        results.append({name: x for name, x in given.items() if isinstance(x, np.ndarray)})
        for name, array in results[-1].items():
            tolerance = 1e3 * np.finfo(array.dtype).eps if array.dtype.kind in "fc" else 0
            np.testing.assert_allclose(
                array, results[0][name], tolerance, err_msg=f"{name}, way {len(results)}\n{sdfg}"
            )
    return results[0]
