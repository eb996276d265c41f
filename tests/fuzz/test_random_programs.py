"""The quick mode, and tests of the fuzzer itself."""

import os
import signal
from functools import partial

import pytest

import sdfgjit

from . import __main__ as long_mode
from . import checking, language
from .programs import Program, generate
from .shrinking import shrink

SETUP = ("A = fill(n, m)", "x = fill(n)")
NEST = ("A[0] = 1", "for i in range(n):", "    A[i] += 1", "    x[i] = 7", "A[1] = 2")


# 1009 tiles a time loop with a boundary element; 1105 makes code that can trip LLVM's SLP vectorizer; 9040
# distributes a loop, interchanges one part and tempts fusion.
@pytest.mark.parametrize("seed", [*range(30), 1009, 1105, 9040])
def test_a_random_program_agrees_with_numpy(seed, tmp_path):
    program = generate(seed)
    print(program.source)
    assert checking.check(program, seed, tmp_path) >= 2


@pytest.mark.parametrize("seed", range(20))
def test_a_random_program_in_the_wider_language_agrees(seed, tmp_path):
    program = language.generate(seed)
    print(program.source)
    assert checking.check(program, seed, tmp_path) == 6


@pytest.mark.parametrize("seed", [*range(100, 111), 10201])
def test_random_transformations_keep_numpys_answer(seed, tmp_path):
    program = generate(seed)
    print(program.source)
    assert checking.check(program, seed, tmp_path, is_scripted=True) >= 2


def test_a_seed_fixes_the_program():
    sources = [generate(seed).source for seed in range(100)]
    assert sources == [generate(seed).source for seed in range(100)]
    assert len(set(sources)) == len(sources)


def test_a_wrong_last_bit_is_noticed(monkeypatch, tmp_path):
    def miscompiled(kernel, x):
        kernel(x)
        x.view(f"i{x.itemsize}")[-1] ^= 1

    monkeypatch.setattr(sdfgjit, "jit", lambda kernel, **_: partial(miscompiled, kernel))
    for seed in range(6):
        with pytest.raises(AssertionError, match="Mismatched elements: 1 "):
            checking.check(Program(("x[:] = 3",), SETUP, False), seed, tmp_path)


def test_shrinking_keeps_only_what_the_failure_needs():
    shrunk = shrink(Program(NEST, SETUP, False), lambda program: "    x[i] = 7" in program.lines)
    assert shrunk.lines == ("for i in range(n):", "    x[i] = 7")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_long_mode_outlives_a_crash_and_prints_its_cause(monkeypatch, capsys):
    def check(program, seed, folder, is_scripted):
        if seed == 5 and "= 7" in program.source:
            os.kill(os.getpid(), signal.SIGKILL)

    monkeypatch.setattr(long_mode, "generate", lambda seed: Program(NEST, SETUP, False))
    monkeypatch.setattr(long_mode, "check", check)
    assert long_mode.main(["--seed", "4", "--count", "3"]) == 1
    printed = capsys.readouterr().out
    assert "seed 5: crash" in printed and "3 programs from seed 4; 1 failed 5" in printed
    assert "x[i] = 7" in printed and "A[" not in printed
