"""The examples of each page run, in order, as one script. Its links and the paths that it names exist."""

import re
import runpy
from pathlib import Path
from unittest import mock

import pytest

import sdfgjit.frontend.tracer  # noqa: F401  (The registry must be full before a test saves and restores it.)
from sdfgjit import transformations
from sdfgjit.frontend.core.registry import ENTRIES
from sdfgjit.transformations.matching import TRANSFORMATIONS
from tests.mpi.launching import launch

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
WITH_EXAMPLES = [
    "guide/containers",
    "guide/inspecting",
    "guide/objects",
    "guide/onnx",
    "guide/stencils",
    "targets/cuda",
    "targets/fpga",
    "extending/builder",
    "extending/operations",
    "extending/transformations",
    "extending/writing_a_target",
    "internals/adding_a_function",
]
for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def script_of(page, folder):
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.DOTALL | re.MULTILINE)
    assert any("assert" in block for block in blocks)
    script = folder / "examples.py"
    script.write_text("\n\n".join(blocks))
    return script


def prose_of(page):
    """The text of a page without its fenced blocks."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each relative link. The anchor may be empty."""
    without_code = re.sub(r"`[^`]*`", "", prose_of(page))
    for target in re.findall(r"\]\(([^)]+)\)", without_code):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize(("page", "ranks"), [("mpi", 2), ("mpi_grids", 1), ("mpi_gpu", 1)])
def test_the_examples_for_mpi_run(page, ranks, tmp_path):
    done = launch(ranks, script_of(f"targets/{page}", tmp_path), SDFGJIT_CUDA_EMULATE="1")
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    script = script_of(page, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDFGJIT_CUDA_EMULATE", "1")
    monkeypatch.setenv("SDFGJIT_FPGA_MODE", "sim")
    with mock.patch.dict(ENTRIES):
        runpy.run_path(str(script), run_name="__main__")


def test_the_test_for_a_wrong_answer_passes(tmp_path):
    runpy.run_path(str(script_of("internals/wrong_answers", tmp_path)))["test_shift_and_add"]()


def test_every_transformation_is_listed():
    page = (DOCS / "extending" / "transformations.md").read_text()
    ours = (name for name, kind in TRANSFORMATIONS.items() if kind.__module__.startswith("sdfgjit."))
    assert [name for name in ours if f"`{name}`" not in page] == []
    assert "MapFusion" in transformations.names()


@for_each_page
def test_links_resolve(page):
    assert [path for path, _ in links_of(page) if not path.exists()] == []
    assert [
        f"{path.name}#{anchor}" for path, anchor in links_of(page) if anchor and anchor not in anchors_of(path)
    ] == []


def test_the_readme_lists_every_page():
    linked = {path for path, _ in links_of(ROOT / "README.md")}
    assert [page for page in DOCS.rglob("*.md") if page.resolve() not in linked] == []


def test_the_source_files_that_pages_name_exist():
    """A page may leave out the leading folders of a path."""
    folders = ("sdfgjit*", "tests", "benchmarks", "examples")
    paths = [f"/{path.relative_to(ROOT).as_posix()}" for folder in folders for path in ROOT.glob(f"{folder}/**/*.py")]
    # The recipes have the reader write these.
    paths += ["/polynomials.py", "/loops/fill_unrolling.py", "/test_fill_unrolling.py"]
    named = {name for page in PAGES for name in re.findall(r"`([\w/]+\.py)`", prose_of(page))}
    assert [name for name in sorted(named) if not any(path.endswith(f"/{name}") for path in paths)] == []
