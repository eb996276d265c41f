"""Every lowered function against NumPy. `make sweep` tries many more settings."""

import ast

import numpy as np
import pytest
from sweep_checking import check, drawn_settings, forget_sources, numpy_accepts
from sweep_forms import FORMS
from sweep_operands import Setting

from sdfgjit.frontend.core.registry import Role, lowered
from sdfgjit.frontend.numpy.index_objects import INDEX_OBJECTS
from sdfgjit.frontend.numpy.ufuncs import ALIASES
from sdfgjit.ir.operations import UFUNCS

PLAIN = [Setting(dtype, dtype, shape) for shape in [(4, 3), (6,), ()] for dtype in ("float64", "int64")]


@pytest.fixture(autouse=True)
def _no_sources_left():
    yield
    forget_sources()


def is_numpys(entry):
    return getattr(entry.lowering, "func", entry.lowering).__module__.startswith("sdfgjit.frontend.numpy")


def test_every_lowered_function_has_a_form():
    parts = [node for form in FORMS for node in ast.walk(ast.parse(form)) if isinstance(node, ast.Attribute)]
    paths = {path for path in map(ast.unparse, parts) if path.startswith("np.") and "(" not in path}
    used = {id(eval(path)) for path in paths}
    members = {node.attr for node in parts if ast.unparse(node) not in paths}
    functions = [entry.original for entry in lowered(Role.FUNCTION) if is_numpys(entry)]
    functions = [each for each in functions if not getattr(each, "__module__", "").startswith("sdfgjit")]
    functions += [getattr(np, name) for name in (*UFUNCS, *ALIASES, *INDEX_OBJECTS)]
    assert [each for each in functions if id(each) not in used] == []
    names = (entry.name.partition(".") for entry in (*lowered(Role.METHOD), *lowered(Role.ATTRIBUTE)))
    assert {name for owner, _, name in names if owner == "ndarray"} - members == set()


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_form_is_lowered_and_agrees(form):
    setting = next(each for each in PLAIN if numpy_accepts(form, each))
    assert not check(form, setting, is_brief=True)


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_form_agrees_on_a_drawn_setting(form):
    """Here a callback is allowed: a small integer, for instance, may give a float16."""
    check(form, next(drawn_settings(form, seed=0)))
