"""A translation on disk spares Numba's inference and its import, and is never stale."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import sdfgjit
from sdfgjit.frontend.numba import forms, inference, kinds, saved

MODULE = """
import math
import numpy as np
from {} import njit, prange

GAIN = 3
TABLE = np.arange(4, dtype=np.int8)

@njit
def helper(x, by=2):
    return x * GAIN + by

@njit
def f(a, k):
    total = 0
    for i in prange(len(a)):
        total += helper(a[i]) + helper(k, by=TABLE[i])
    return total // k, math.floor(np.sum(a) / 2), a[a[0] - 97]
"""
ARGUMENTS = np.full(4, 100, np.int8), 3


@pytest.fixture
def inferences(monkeypatch):
    names, infer = [], inference.infer
    monkeypatch.setattr(inference, "infer", lambda tree, *rest: names.append(tree.name) or infer(tree, *rest))
    # Other tests may have given Numba overloads, which it keeps for good.
    monkeypatch.setattr(saved, "_is_numba_extended", lambda: False)
    return names


@pytest.fixture
def load(tmp_path):
    def load(text=MODULE, package="sdfgjit"):
        path = tmp_path / f"module{len(list(tmp_path.iterdir()))}.py"
        path.write_text(text.format(package))
        return runpy.run_path(str(path))["f"].py_func.__globals__

    return load


def test_a_new_process_does_not_import_numba(tmp_path):
    call = "import sys; print(f(np.full(4, 100, np.int8), 3), 'numba' in sys.modules)"
    (tmp_path / "script.py").write_text(MODULE.format("sdfgjit") + call)
    environment = os.environ | {"PYTHONPATH": str(Path(sdfgjit.__file__).parents[1])}
    outputs = [subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment) for _ in range(2)]
    assert outputs == [b"(416, 200, 100) True\n", b"(416, 200, 100) False\n"]


def test_a_function_that_has_moved_is_not_inferred_again_and_names_its_new_lines(load, inferences):
    expected = load()["f"](*ARGUMENTS)
    inferences.clear()
    moved = load("# One.\n# Two.\n" + MODULE.replace("arange(4", "arange(1, 5"))["f"]
    assert moved(*ARGUMENTS) == (418, *expected[1:])
    with pytest.raises(IndexError) as caught:
        moved(ARGUMENTS[0] + 9, 3)
    assert ".py:20: return total" in caught.value.__notes__[0] and not inferences


@pytest.mark.parametrize(
    "old, new",
    [
        ("GAIN = 3", "GAIN = 4"),
        ("x * GAIN + by", "x * GAIN + by / 8"),
        ("by=2", "by=2.5"),
        ("dtype=np.int8", "dtype=np.float32"),
        ("import math", "import numpy as math"),
        ("@njit\ndef helper", "@njit('float64(int64, int64)')\ndef helper"),
    ],
)
def test_an_edit_to_anything_that_it_depends_on_is_seen(old, new, load, inferences):
    text = MODULE.replace("helper(a[i])", "helper(a[i], 2)") if "float64" in new else MODULE
    load(text)["f"](*ARGUMENTS)
    edited = text.replace(old, new)
    expected = repr(load(edited, "numba")["f"](*ARGUMENTS))
    assert repr(load(edited)["f"](*ARGUMENTS)) == expected
    inferences.clear()
    assert repr(load(edited)["f"](*ARGUMENTS)) == expected and not inferences


def test_a_saved_translation_freezes_its_helpers_globals(load, inferences):
    load()["f"](*ARGUMENTS)
    module = load()
    module["f"](*ARGUMENTS)
    module["GAIN"] = 10
    assert module["helper"](np.int8(1), 2) == 5 and module["helper"](1.0, 2) == 12


def test_a_kind_stands_for_the_type_that_numba_gives_a_value():
    matrix = np.ones((4, 4), np.float32)
    arrays = matrix, matrix.T, matrix[::2], matrix[:1].T, np.broadcast_to(True, 3), np.array(1)
    for value in (*arrays, 1, 1.0, 1j, True, np.uint8(1), None, "a", (), (1, 2), (1, (2.0, matrix))):
        assert forms.from_kind(kinds.of_value(value)) == numba.typeof(value)
        assert forms.to_kind(numba.typeof(value)) == kinds.of_value(value)
    for value in (2**63, [1], np.ones(1, ">f8"), np.ones(1, "M8[s]"), sys.version_info):
        with pytest.raises(kinds.NoKind):
            kinds.of_value(value)


def test_nothing_is_saved_without_the_cache(load, inferences, cache_folder):
    load(MODULE.replace("@njit", "@njit(cache=False)"))["f"](*ARGUMENTS)
    assert not cache_folder.exists()


def test_only_an_overload_of_a_librarys_function_counts_as_an_extension(monkeypatch):
    registry = numba.core.typing.templates.builtin_registry
    for name in ("functions", "attributes", "globals"):
        monkeypatch.setattr(registry, name, [])
    numba.extending.overload(lambda x: x)(lambda x: None)
    assert not saved._is_numba_extended()
    numba.extending.overload(np.sum)(lambda x: None)
    assert saved._is_numba_extended()
