"""Programs and arrays at and beyond the stated limits."""

import runpy

import numpy as np
import pytest
from agreement import agree

import sdfgjit


def defined(tmp_path, *lines):
    (path := tmp_path / "program.py").write_text("\n".join(["import numpy as np", *lines, ""]))
    return runpy.run_path(str(path))["f"]


def vector(rng):
    return (rng.random(5),)


def test_too_large_a_program_falls_back(tmp_path, monkeypatch):
    monkeypatch.setattr("sdfgjit.frontend.core.graph._MOST_NODES", 50)
    function = defined(tmp_path, "def f(a):", *["    a = a * 0.5 + 1"] * 60, "    return a")
    with pytest.warns(sdfgjit.FallbackWarning, match="a program of over 50 operations"):
        assert np.array_equal(sdfgjit.jit(function)(np.ones(3)), function(np.ones(3)))


def test_loops_nest_as_deeply_as_python_allows(tmp_path):
    loops = [f"{'    ' * depth}for i{depth} in range(len(a) - {3 + depth % 2}):" for depth in range(1, 19)]
    agree(defined(tmp_path, "def f(a):", *loops, "    " * 19 + "a[i18] += a[i2]"), vector)


def test_a_long_expression_compiles(tmp_path):
    agree(defined(tmp_path, "def f(a):", "    return a" + " * 0.5 + a" * 300), vector)


def test_helpers_beyond_the_deepest_inlining_are_called(tmp_path):
    helpers = [f"def g{k}(a): return g{k + 1}(a) + 1" for k in range(60)]
    agree(defined(tmp_path, *helpers, "def g60(a): return a * 2", "def f(a): return g0(a)"), vector)


def test_an_array_may_have_more_elements_than_32_bits_count():
    @sdfgjit.jit(strict=True)
    def last_mark(flags):
        flags[-2] += 3
        return flags.argmax(), flags.sum(), flags.reshape(2, -1)[1, -2]

    # Its pages are only read, so it takes hardly any memory.
    assert last_mark(np.zeros(2**31 + 10, np.int8)) == (2**31 + 8, 3, 3)
