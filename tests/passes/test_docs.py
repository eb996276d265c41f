"""The page on the optimizer: its example runs, and it and the list of transformations name every pass."""

import re
import runpy
from pathlib import Path

import pytest

from sdfgjit.passes.pipeline import PASSES

DOCS = Path(__file__).parents[2] / "docs"


def text_of(page):
    (path,) = DOCS.rglob(f"{page}.md")
    return path.read_text()


@pytest.mark.parametrize("page", ["optimizer", "transformations"])
def test_every_pass_is_named(page):
    assert [name for name in PASSES.names if f"`{name}`" not in text_of(page)] == []


def test_the_example_of_a_pass_runs(tmp_path):
    (code,) = re.findall(r"^```python\n(.*?)^```", text_of("optimizer"), re.DOTALL | re.MULTILINE)
    (tmp_path / "example.py").write_text(code)
    assert runpy.run_path(str(tmp_path / "example.py"))["runs"][0].name == "UnrollByTwo"
