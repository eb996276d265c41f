"""The printed IR around each of the FPGA's passes, and HLS source. `--update-golden` rewrites the files in golden/."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from sdfgjit.passes.manager import recording
from sdfgjit_fpga.backend import FpgaBackend
from sdfgjit_fpga.code.program import Program
from tests.golden.test_golden import assert_golden, traced  # noqa: F401

FOLDER = Path(__file__).with_name("golden")
VECTOR, MATRIX = np.ones(900), np.ones((90, 90))
OPTIONS = {"vector_width": 2, "systolic_elements": 2}
# By the name of a pass, which may be followed by a dot and the name of one of its cases.
EXAMPLES = {}


def example(name, *arguments):
    return lambda function: EXAMPLES.setdefault(name, (function, arguments))[0]


@example("Kernels", VECTOR)
def scale_and_report(x):
    x *= 2
    print(x[0])


@example("Kernels.stencil", MATRIX, MATRIX)
def difference(u, out):
    out[1:, 1:] = u[1:, 1:] - u[:-1, :-1]


@example("Kernels.chain", VECTOR, VECTOR)
def two_steps(x, out):
    middle = x[1:] + x[:-1]
    out[2:] = middle[1:] - middle[:-1] + x[2:]


@example("Kernels.rows", MATRIX, MATRIX[0])
def matrix_times_vector(a, x):
    return a @ x


@example("Kernels.systolic", MATRIX, MATRIX)
def matrix_product(a, b):
    return a @ b


@example("Kernels.failure", VECTOR, np.ones(900, int))
def gather(x, k):
    return x[k]


@example("Kernels.reduction", VECTOR)
def total(x):
    return x.sum()


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_pass_changes_its_example_as_recorded(name, assert_golden):  # noqa: F811
    with recording() as runs:
        traced(*EXAMPLES[name]).optimize(target="fpga", target_options=OPTIONS)
    (run,) = (run for run in runs if run.name == name.partition(".")[0])
    assert str(run.before) != str(run.after)
    assert_golden(
        FOLDER / f"{name}.txt", before=replace(run.before, prologue=()), after=replace(run.after, prologue=())
    )


@pytest.mark.parametrize("function", [difference, total])
def test_the_source_that_is_built_is_as_recorded(function, request):
    """Bitstreams are cached by this very text, so a change in it, if only of a name, costs users hours of building."""
    backend = FpgaBackend(OPTIONS)
    sdfg = backend.before_build(traced(*next(each for each in EXAMPLES.values() if each[0] is function)))
    text = Program(backend.optimize(sdfg, False).sdfg, backend.settings).hardware.design.sources["kernel1.cpp"]
    path = FOLDER / f"{function.__name__}.cpp"
    if request.config.getoption("--update-golden"):
        path.write_text(text)
    assert text == path.read_text()


def test_no_file_is_left_over():
    assert {path.stem for path in FOLDER.glob("*.txt")} == EXAMPLES.keys()
