"""The examples of each page run, in order, as one script."""

import re
import runpy
from pathlib import Path
from unittest import mock

import pytest

from sdfgjit import transformations
from sdfgjit.frontend.core.registry import ENTRIES
from sdfgjit.transformations.matching import TRANSFORMATIONS
from tests.mpi.launching import launch

DOCS = Path(__file__).parents[1] / "docs"


def script_of(page, folder):
    blocks = re.findall(r"^```python\n(.*?)^```", next(DOCS.rglob(f"{page}.md")).read_text(), re.DOTALL | re.MULTILINE)
    assert any("assert" in block for block in blocks)
    (script := folder / "examples.py").write_text("\n\n".join(blocks))
    return script


@pytest.mark.parametrize(("page", "ranks"), [("mpi", 2), ("mpi_grids", 1), ("mpi_gpu", 1)])
def test_the_examples_for_mpi_run(page, ranks, tmp_path):
    done = launch(ranks, script_of(page, tmp_path), SDFGJIT_CUDA_EMULATE="1")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "page",
    ["builder", "transformations", "operations", "stencils", "onnx", "inspecting", "cuda", "fpga", "writing_a_target"],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    script = script_of(page, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDFGJIT_CUDA_EMULATE", "1")
    monkeypatch.setenv("SDFGJIT_FPGA_MODE", "sim")
    with mock.patch.dict(ENTRIES):
        runpy.run_path(str(script), run_name="__main__")


def test_every_transformation_is_listed():
    page = (DOCS / "extending" / "transformations.md").read_text()
    ours = (name for name, kind in TRANSFORMATIONS.items() if kind.__module__.startswith("sdfgjit."))
    assert [name for name in ours if f"`{name}`" not in page] == []
    assert "MapFusion" in transformations.names()
