"""`f.stats` and the log say how often a function has compiled, why, and where the time went."""

import copy
import logging

import numpy as np
import pytest

import sdfgjit

SCALE = 2


def scaled(a):
    return a * SCALE


def reasons(function):
    return [each.reason for each in function.stats.compilations]


def test_each_compilation_has_its_reason(monkeypatch):
    compiled = sdfgjit.jit(scaled, cache=False)
    assert repr(compiled.stats) == "calls: 0; 0 s native, 0 s in Python\ncompilations: 0; 0 s"
    for a in np.ones(3), np.ones(9), np.ones(3, int):
        compiled(a)
    monkeypatch.setitem(globals(), "SCALE", 3)
    compiled(np.ones(3))
    assert reasons(compiled) == ["first call", "new argument types", "failed guard: SCALE"]
    assert list(compiled.stats.seconds) == ["trace", "expand", "optimize", "generate", "load", "kernels"]
    assert compiled.stats.seconds["trace"] == sum(each.seconds["trace"] for each in compiled.stats.compilations)


def test_a_guard_on_sizes_is_shown_as_a_condition():
    compiled = sdfgjit.jit(lambda a, b: a + b)
    compiled(np.ones(3), np.ones(3))
    compiled(np.ones(3), np.ones(1))
    assert "a.shape0" in reasons(compiled)[1]


def test_continuations_count_towards_their_function():
    compiled = sdfgjit.jit(lambda a: copy.copy(a) + 1)
    compiled(np.ones(3))
    line = compiled.py_func.__code__.co_firstlineno
    assert reasons(compiled) == [
        "first call",
        f"continuation after the first result of `copy.copy` at {__file__}:{line}",
    ]


def test_the_outcome_tells_a_cache_hit_and_a_refusal(tmp_path, monkeypatch):
    monkeypatch.setenv("SDFGJIT_CACHE_DIR", str(tmp_path))
    cold, warm, refused = sdfgjit.jit(scaled), sdfgjit.jit(scaled), sdfgjit.jit(lambda a: locals(), strict=True)
    cold(np.ones(3))
    warm(np.ones(3))
    with pytest.raises(sdfgjit.UnsupportedError):
        refused(np.ones(3))
    outcomes = [function.stats.compilations[0].outcome for function in (cold, warm, refused)]
    assert outcomes == ["compiled", "cached", "not compiled"]


def test_each_compilation_is_logged(caplog):
    compiled = sdfgjit.jit(scaled)
    with caplog.at_level(logging.INFO, "sdfgjit.compiles"):
        compiled(np.ones(3))
        compiled(np.ones(3))
    assert caplog.messages == [str(compiled.stats.compilations[0])]
