"""The pages on the optimizer name every pass, and the recipe's pass runs."""

import re
import runpy
from pathlib import Path

import pytest

from sdfgjit.analysis import tuning
from sdfgjit.passes.pipeline import PASSES

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["internals/optimizer.md", "extending/transformations.md"])
def test_every_pass_is_named(page):
    text = (DOCS / page).read_text()
    assert [name for name in PASSES.names if f"`{name}`" not in text] == []


def test_the_example_of_a_pass_runs(tmp_path, monkeypatch):
    text = (DOCS / "internals" / "adding_a_pass.md").read_text()
    ((constant, value),) = re.findall(r"^\+([A-Z_]+) = (\d+)", text, re.MULTILINE)
    monkeypatch.setattr(tuning, constant, int(value), raising=False)
    script = tmp_path / "example.py"
    script.write_text("\n\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)))
    (run,) = runpy.run_path(str(script))["runs"]
    assert run.name == "FillUnrolling" and run.after is not run.before
