"""The walk-through shows what the compiler prints. `pytest tests/test_walkthrough.py --update-golden` refreshes it."""

import re
import runpy
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[1] / "docs" / "internals" / "walkthrough.md"
# Printed after each block of Python, to tell their outputs apart.
SEPARATOR = "\f"


def block_of(language):
    """The pattern of the text in a fenced block."""
    return re.compile(rf"(?<=^```{language}\n)(?:(?!```).*\n)*", re.MULTILINE)


@pytest.fixture
def variables(tmp_path, capsys):
    """The globals after the page's blocks have run, and under "outputs" the text of each that has printed."""
    script = tmp_path / "walkthrough.py"
    script.write_text(f"print(end={SEPARATOR!r})\n".join(block_of("python").findall(PAGE.read_text())))
    found = runpy.run_path(str(script))
    return found | {"outputs": [text for text in capsys.readouterr().out.split(SEPARATOR) if text]}


def test_the_outputs_are_those_shown(variables, request):
    if request.config.getoption("--update-golden"):
        remaining = iter(variables["outputs"])
        PAGE.write_text(block_of("text").sub(lambda _: next(remaining), PAGE.read_text()))
    assert block_of("text").findall(PAGE.read_text()) == variables["outputs"]


def test_the_llvm_ir_has_the_functions_and_metadata_shown(variables):
    """The rest of the excerpts depends on the host and on LLVM's version."""
    excerpts = "".join(block_of("llvm").findall(PAGE.read_text()))
    names = set(re.findall(r"@\w+|!tbaa|!llvm[.\w]+|\bf(?:add|sub|mul)\b", excerpts))
    assert "@program" in names
    assert [name for name in names if name not in variables["files"]["program.ll"]] == []
