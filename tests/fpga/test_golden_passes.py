"""The printed IR around each of the FPGA's passes, and HLS source. `--update-golden` rewrites the files in golden/."""

from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

import sdfgjit
from sdfgjit.passes.manager import recording
from sdfgjit_fpga.backend import FpgaBackend
from sdfgjit_fpga.code.program import Program
from sdfgjit_fpga.passes.kernels import KERNEL_PASSES
from tests.fpga.running import simulate
from tests.golden.test_golden import assert_golden, traced  # noqa: F401

FOLDER = Path(__file__).with_name("golden")
VECTOR, MATRIX = np.ones(900), np.ones((90, 90))
OPTIONS = {"vector_width": 2, "systolic_elements": 2}
HEADERS = {"dataflow.h": "9a5a237b31d2", "operations.h": "8dd742f1bb9f"}
# By the name of a pass, which may be followed by a dot and the name of one of its cases.
EXAMPLES = {}


def example(name, *arguments):
    return lambda function: EXAMPLES.setdefault(name, (function, arguments))[0]


@example("Kernels", VECTOR)
def scale_and_report(x):
    x *= 2
    print(x[0])


@example("Streaming.stencil", MATRIX, MATRIX)
def difference(u, out):
    out[1:, 1:] = u[1:, 1:] - u[:-1, :-1]


@example("Streaming.chain", VECTOR, VECTOR)
def two_steps(x, out):
    middle = x[1:] + x[:-1]
    out[2:] = middle[1:] - middle[:-1] + x[2:]


@example("Streaming.rows", MATRIX, MATRIX[0])
def matrix_times_vector(a, x):
    return a @ x


@example("Streaming.systolic", MATRIX, MATRIX)
def matrix_product(a, b):
    return a @ b


@example("FailureFlags", VECTOR, np.ones(900, int))
def gather(x, k):
    return x[k]


@example("Pipelining", VECTOR)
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


def test_the_headers_that_are_built_are_as_recorded():
    """Every design includes them, so an edit to one, even to a comment, rebuilds every bitstream."""
    sources = Program(traced(total, [VECTOR]), FpgaBackend().settings).hardware.design.sources
    assert {name: sha256(text.encode()).hexdigest()[:12] for name, text in sources.items()} == HEADERS


def test_a_design_with_wide_integers_gets_the_header_for_them():
    def hashed(x, out):
        for i in range(len(x)):
            out[i] = int(x[i]) * 6364136223846793005 % (2**61 - 1)

    simulate(hashed, lambda rng: (rng.integers(0, 2**62, 40), np.zeros(40, int)))
    project = sdfgjit.jit(hashed, target="fpga").generate_code(np.ones(40, int), np.ones(40, int))
    assert "multiply_high(" in project["kernel1.cpp"] and "multiply_high(" in project["operations.h"]


def test_each_pass_has_an_example_and_no_file_is_left_over():
    assert {name.partition(".")[0] for name in EXAMPLES} == {"Kernels", *KERNEL_PASSES}
    assert {path.stem for path in FOLDER.glob("*.txt")} == EXAMPLES.keys()
