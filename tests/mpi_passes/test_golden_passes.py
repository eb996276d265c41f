"""The printed IR before and after distribution. `--update-golden` rewrites the files in golden/."""

import json
import re
from pathlib import Path

import pytest

from tests.golden.test_golden import assert_golden  # noqa: F401
from tests.mpi.launching import launch
from tests.mpi_passes.examples import EXAMPLES

FOLDER = Path(__file__).with_name("golden")


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """The passes need MPI, which must not start in pytest's own process. So a job of one rank runs them."""
    path = tmp_path_factory.mktemp("printed") / "examples.json"
    done = launch(1, "-m", "tests.mpi_passes.examples", path)
    assert done.returncode == 0, done.stdout
    return json.loads(path.read_text())


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_program_is_distributed_as_recorded(name, printed, assert_golden):  # noqa: F811
    assert "MPI_Comm_rank" in printed[name]["after"]
    assert_golden(FOLDER / f"{name}.txt", before=printed[name]["before"], after=printed[name]["after"])


def test_a_program_that_uses_a_native_state_is_not_distributed(printed):
    assert "It is not distributed" in printed["noisy"]


def test_a_sequential_loop_has_the_recorded_reason(printed):
    assert re.search(r"runs replicated: its trips depend on each other \(.*x\[", printed["recurrence"])


def test_no_file_is_left_over():
    assert {path.stem for path in FOLDER.iterdir()} == EXAMPLES.keys()
