"""The printed IR around each pass, and of whole programs, against the files beside this one.

After a change that is meant, run `pytest tests/golden --update-golden`, and read what `git diff` shows.
"""

import inspect
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from golden.examples import EXAMPLES
from golden.programs import PROGRAMS

import sdfgjit
from sdfgjit.ir.names import Names
from sdfgjit.passes.machine import MachineModel
from sdfgjit.passes.manager import recording
from sdfgjit.passes.pipeline import PASSES, optimize

FOLDER = Path(__file__).parent
# The same on every host.
MACHINE = MachineModel(vector_bytes=32, l1_bytes=32 << 10, l2_bytes=1 << 20)
# Words whose digits are not a serial number.
NUMBERED_WORDS = ("float", "int", "uint", "complex", "shape", "stride", "log", "exp", "arctan")


def traced(function, arguments):
    copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    return sdfgjit.jit(function, strict=True).to_sdfg(*copies, optimize=False)


def optimized(sdfg, fastmath=False):
    """The optimized SDFG, and the record of each pass's run."""
    with recording() as runs:
        return optimize(replace(sdfg, names=Names(sdfg.names)), MACHINE, fastmath), runs


def normalized(text):
    """The text with each family of generated names, such as `i`, `i4` and `i9`, numbered by first appearance."""
    families = {}

    def renumber(match):
        name, stem = match.groups()
        if stem in NUMBERED_WORDS:
            return name
        family = families.setdefault(stem, {})
        return f"{stem}{family.setdefault(name, len(family) or '')}"

    return re.sub(r"\b(([A-Za-z_]\w*?)\d*)\b", renumber, text)


@pytest.fixture
def assert_golden(request):
    def compare(path, **sections):
        text = normalized("\n".join(f"# {title}\n{sdfg}\n" for title, sdfg in sections.items()))
        if request.config.getoption("--update-golden"):
            path.write_text(text)
        assert text == path.read_text(), "if this change is meant, run `pytest tests/golden --update-golden`"

    return compare


@pytest.mark.parametrize("name", dict.fromkeys(PASSES.names))
def test_a_pass_changes_its_example_as_recorded(name, assert_golden):
    assert name in EXAMPLES, f"add a program that {name} changes to examples.py"
    function, arguments, fastmath = EXAMPLES[name]
    _, runs = optimized(traced(function, arguments), fastmath)
    changing = [run for run in runs if run.name == name and str(run.before) != str(run.after)]
    assert changing, f"{name} leaves its example as it is"
    before, after = (replace(sdfg, prologue=()) for sdfg in (changing[0].before, changing[0].after))
    assert_golden(FOLDER / "by_pass" / f"{name}.txt", before=before, after=after)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_traced_and_optimized_as_recorded(name, assert_golden):
    sdfg = traced(*PROGRAMS[name])
    final, _ = optimized(sdfg)
    assert_golden(FOLDER / "by_program" / f"{name}.txt", traced=sdfg, optimized=replace(final, prologue=()))


@pytest.mark.parametrize("step", {each.name: each for each in PASSES}.values(), ids=lambda each: each.name)
def test_a_pass_is_shown_in_its_modules_docstring(step):
    text = inspect.getmodule(getattr(step.function, "func", step.function)).__doc__
    assert step.name in text.splitlines()[0] and " -> " in text


def test_no_file_or_example_is_left_over():
    assert {path.stem for path in (FOLDER / "by_pass").iterdir()} == set(PASSES.names) == EXAMPLES.keys()
    assert {path.stem for path in (FOLDER / "by_program").iterdir()} == PROGRAMS.keys()
