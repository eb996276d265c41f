"""Functions compile wherever people write them."""

import doctest
import importlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import sdfgjit

ROOT = Path(sdfgjit.__file__).parent.parent
MODULE = """\
import sdfgjit

@sdfgjit.jit(strict=True)
def area(größe):
    if größe > 0:
        return größe * len("é×")
    return 0
"""  # noqa: RUF001
SPELLINGS = {
    "crlf": MODULE.replace("\n", "\r\n").encode(),
    "cr": MODULE.replace("\n", "\r").encode(),
    "tabs": MODULE.replace("    ", "\t").encode(),
    "form_feeds": MODULE.replace("\n\n", "\n\f\n# a\fb\n").encode(),
    "bom": MODULE.encode("utf-8-sig"),
    "latin_1": f"# -*- coding: latin-1 -*-\n{MODULE}".encode("latin-1"),
    "no_last_newline": MODULE.rstrip().encode(),
}


def python(*arguments, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    finished = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120, **options
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.fixture
def load(monkeypatch):
    def load(path):
        monkeypatch.syspath_prepend(path)
        return importlib.import_module("shapes")

    yield load
    sys.modules.pop("shapes", None)


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_any_editor_saves_it(spelling, is_zipped, tmp_path, load):
    if is_zipped:
        with zipfile.ZipFile(tmp_path / "library.zip", "w") as archive:
            archive.writestr("shapes.py", SPELLINGS[spelling])
    else:
        (tmp_path / "shapes.py").write_bytes(SPELLINGS[spelling])
    area = load(tmp_path / "library.zip" if is_zipped else tmp_path).area
    assert area(3) == 6
    assert area.explain(3).compiled and str(area.explain(3))


def test_a_file_that_was_edited_after_its_import(tmp_path, load):
    (file := tmp_path / "shapes.py").write_text(MODULE, encoding="utf-8")
    area = load(tmp_path).area
    file.write_text(MODULE.replace("return 0", "return -1"), encoding="utf-8")
    with pytest.raises(sdfgjit.UnsupportedError, match="does not match the code that was loaded"):
        area(-3)
    file.write_text(f"# Only moved.\n{MODULE}", encoding="utf-8")
    assert area(-3) == 0


def test_a_package_that_is_run_with_dash_m(tmp_path):
    (package := tmp_path / "tool").mkdir()
    (package / "shapes.py").write_text(MODULE, encoding="utf-8")
    (package / "__main__.py").write_text(
        "from .shapes import area, sdfgjit\nprint(sdfgjit.jit(lambda x: area(x) + 1, strict=True)(3))", encoding="utf-8"
    )
    assert python("-m", "tool", cwd=tmp_path) == "7\n"


def test_the_command_line():
    assert python("-c", f"{MODULE}print(area(3))") == "6\n"


@pytest.mark.skipif(sys.version_info < (3, 13), reason="earlier prompts forget what was typed")
def test_pythons_own_prompt():
    again = MODULE.replace("* len", "+ len")
    assert python("-i", input=f"{MODULE}\nprint(area(3))\n{again}\nprint(area(3))\n").split() == ["6", "5"]


def test_source_that_is_gone_is_named_as_the_cause():
    exec(compile(MODULE.replace("return 0", "return 404"), "<generated>", "exec"), scope := {})
    with pytest.raises(sdfgjit.UnsupportedError, match="the source of area"):
        scope["area"](3)


def test_a_doctest():
    text = """
    >>> import sdfgjit
    >>> def half(x):
    ...     return x / 2
    >>> @sdfgjit.jit(strict=True)
    ... def quarter(x):
    ...     return half(half(x))
    >>> quarter(2), len(quarter.signatures)
    (0.5, 1)
    """
    test = doctest.DocTestParser().get_doctest(text, {}, "quarter", None, 0)
    assert tuple(doctest.DocTestRunner().run(test)) == (0, 4)


def test_an_assert_that_pytest_has_rewritten():
    @sdfgjit.jit(strict=True)
    def root(a):
        assert a[0] >= 0, "negative"
        return np.sqrt(a[0])

    assert root(np.array([4.0])) == 2
    with pytest.raises(AssertionError, match="negative"):
        root(np.array([-4.0]))
