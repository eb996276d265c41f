"""Ten times the program takes at most twelve times the work, counted in calls of Python functions."""

import linecache
import sys

import numpy as np
import pytest

import sdfgjit
from sdfgjit.ir.bodies import find
from sdfgjit.ir.nodes import Assign, Map
from sdfgjit.passes.machine import MachineModel
from sdfgjit.passes.pipeline import optimize

# Each gives the lines for one repetition.
PROGRAMS = {
    "a chain of expressions": lambda k: [f"a = a * 0.5 + b * {k}.5"],
    "sums": lambda k: ["a = a / a.max() + b"],
    "branches that rebind": lambda k: [f"if b[{k}] > 0.5:", f"    a = a * 0.5 + {k}"],
    "nested branches": lambda k: [" " * k + f"if b[{k}] > 0.5:", " " * k + f" s += b[{k}]"],
    "updates of one array": lambda k: [f"a[b > {k}] += {k}"],
}


def traced(lines):
    text = "def f(a, b):\n" + "".join(f"    {line}\n" for line in ["s = 0.0", *lines, "return a, s"])
    file, scope = f"<growth {hash(text)}>", {"__name__": "growth"}
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    exec(compile(text, file, "exec"), scope)
    return sdfgjit.jit(scope["f"]).to_sdfg(np.ones(99), np.ones(99), optimize=False)


def calls_to_optimize(repeated, count):
    sdfg, calls = traced([line for k in range(count) for line in repeated(k)]), 0

    def note(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    sys.setprofile(note)
    try:
        optimize(sdfg, MachineModel())
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_work_is_linear(name):
    assert calls_to_optimize(PROGRAMS[name], 60) <= 12 * calls_to_optimize(PROGRAMS[name], 6)


def test_maps_of_one_extent_share_their_numbers_of_chunks():
    optimized = optimize(traced(["a[1:] += b[:-1]", "b[1:] += a[:-1]"] * 4), MachineModel())
    assert sum(scope.parallel for scope in find(Map, optimized.body)) == 8
    assert sum(node.symbol.startswith("chunks") for node in find(Assign, optimized.body)) == 1
