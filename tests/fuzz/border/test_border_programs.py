"""The quick mode at the border, and tests that its comparison notices what it should."""

import contextlib
import random

import numpy as np
import pytest

import sdfgjit
from sdfgjit.errors import CompilerBug

from .. import __main__ as long_mode
from ..shrinking import shrink
from .checking import COMPILED, WHOLLY, Disagreement, check
from .programs import BorderProgram, generate

PROGRAM = BorderProgram(
    (
        "def kernel(n, a):",
        "    return a[:], xs, [o.x, len(d), mode.price]",
        "def prepare(k):",
        "    pass",
        "def arguments(k):",
        "    return k, a",
    )
)


@pytest.mark.parametrize("seed", range(30))
def test_a_random_program_at_the_border_agrees_with_python(seed, tmp_path):
    program = generate(seed)
    print(program.source)
    assert check(program, tmp_path) != WHOLLY


def test_a_seed_fixes_the_program(capsys):
    assert long_mode.main(["--border", "--show", "--seed", "7"]) == 0
    assert capsys.readouterr().out == generate(7).source + "\n"
    assert len({generate(seed).source for seed in range(100)}) == 100


def plant(monkeypatch, fault):
    """In place of `jit`, run the kernel in Python. In the last call, `fault` gets its globals and its result."""

    def jit(kernel, **_):
        def faulty(n, *arguments):
            result = kernel(n, *arguments)
            changed = fault(kernel.__globals__, result) if n == 5 else None
            return changed if isinstance(changed, tuple) else result

        faulty.signatures = ["planted"]
        return faulty

    monkeypatch.setattr(sdfgjit, "jit", jit)


def test_without_a_fault_the_copies_agree(monkeypatch, tmp_path):
    plant(monkeypatch, lambda scope, result: None)
    assert check(PROGRAM, tmp_path) == COMPILED
    for seed in range(100):
        check(generate(seed), tmp_path)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("raises KeyError, Python raises None", lambda scope, result: scope["missing"]),
        ("wrong output", lambda scope, result: print()),
        ("wrong result", lambda scope, result: result[2].append(1)),
        ("wrong globals", lambda scope, result: scope["o"].items.reverse()),
        ("wrong globals", lambda scope, result: scope["d"].update(x=scope["d"].pop("x"))),
        ("wrong globals", lambda scope, result: setattr(scope["Box"], "scale", 3)),
        ("wrong globals", lambda scope, result: setattr(scope["mode"], "price", 4)),
        ("wrong next random number", lambda scope, result: np.random.random()),
        ("wrong next random number", lambda scope, result: random.random()),
        ("wrong library", lambda scope, result: np.seterr(divide="raise")),
        ("wrong library", lambda scope, result: setattr(np, "square", np.negative)),
        ("wrong identity", lambda scope, result: (result[0], list(result[1]), result[2])),
        ("wrong identity", lambda scope, result: (scope["a"], *result[1:])),
        ("wrong layout or flags", lambda scope, result: scope["a"].setflags(write=False)),
        ("wrong sharing of memory", lambda scope, result: (result[0].copy(), *result[1:])),
    ],
)
def test_a_planted_difference_is_noticed(kind, fault, monkeypatch, tmp_path):
    plant(monkeypatch, fault)
    with pytest.raises(Disagreement) as caught:
        check(PROGRAM, tmp_path)
    assert caught.value.args[0] == kind


def test_a_suppressed_compiler_bug_is_noticed(monkeypatch, tmp_path):
    def fault(scope, result):
        with contextlib.suppress(CompilerBug):
            raise CompilerBug("planted")

    plant(monkeypatch, fault)
    with pytest.raises(CompilerBug, match="planted"):
        check(PROGRAM, tmp_path)


def test_a_fallback_is_reported_and_is_no_failure(tmp_path):
    without_source = BorderProgram(("kernel = eval('lambda n, a: a + n')", *PROGRAM.lines[2:]))
    assert check(without_source, tmp_path) == WHOLLY


def test_shrinking_drops_the_state_that_is_no_longer_used():
    shrunk = shrink(PROGRAM, lambda program: "def prepare" in program.source)
    assert shrunk.source.strip() == "def prepare(k):\n    pass"
