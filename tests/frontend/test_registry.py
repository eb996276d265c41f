"""The registry has one entry for a function, which serves both its lowering and its callbacks."""

import copy
import math
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import sdfgjit
import sdfgjit.frontend.tracer
from sdfgjit.frontend.callbacks.known import behaviour_of
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core.registry import (
    ENTRIES,
    FORMULA,
    WRITER,
    Role,
    entry_of,
    lowered,
    lowered_as,
    register,
    replaces,
)
from sdfgjit.ir.expr import constant

# These take a callable or a class, or are of no use to a callback's result type. Their callbacks may do anything.
WITHOUT_BEHAVIOUR = """
    asanyarray astype broadcast_arrays broadcast_shapes diag_indices_from fromfunction isscalar result_type
    sliding_window_view tril_indices_from triu_indices_from
""".split()


@pytest.fixture(autouse=True)
def private_registry():
    with mock.patch.dict(ENTRIES):
        yield


def test_one_entry_has_the_lowering_and_the_effects():
    assert entry_of(np.copyto).lowering and entry_of(np.copyto).writes
    assert entry_of(np.ndarray.fill).role is Role.METHOD and entry_of(np.ndarray.fill).writes
    assert behaviour_of(np.sum) is FORMULA and not entry_of(np.sum).writes
    assert entry_of(math.sqrt).is_foldable and entry_of(math.sqrt).lowering


def test_a_function_without_an_entry_may_do_anything():
    assert behaviour_of(copy.deepcopy) is None
    assert lowered_as(Role.FUNCTION, copy.deepcopy) is None


def test_a_method_is_not_lowered_as_a_function():
    assert lowered_as(Role.METHOD, np.ndarray.sum)
    assert lowered_as(Role.FUNCTION, np.ndarray.sum) is None


def test_entries_go_by_identity():
    class Impostor:
        def __eq__(self, other):
            return True

        def __hash__(self):
            return hash(np.sum)

    assert entry_of(Impostor()).lowering is None
    register(int.from_bytes, behaviour=FORMULA)  # It is a new object each time.
    assert entry_of(int.from_bytes).behaviour is FORMULA


def test_a_users_replacement_keeps_what_is_known_of_the_function():
    sdfgjit.replaces(np.sort)(lambda a: a)
    assert entry_of(np.sort).is_traced and behaviour_of(np.sort) is FORMULA


def test_every_lowered_numpy_function_says_whether_it_writes():
    functions = [each for each in lowered(Role.FUNCTION) if not isinstance(each.original, type)]
    numpys = [each for each in functions if str(getattr(each.original, "__module__", "")).startswith("numpy")]
    unknown = {each.name for each in numpys if behaviour_of(each.original) is None}
    assert len(numpys) > 100
    assert unknown <= set(WITHOUT_BEHAVIOUR), "register these with behaviour=FORMULA or behaviour=WRITER"


def reads_before_a_write(a):
    return (a + 1, np.place(a, True, 0.0))[0]


def test_a_writer_runs_after_the_deferred_arrays_that_it_could_change():
    @replaces(np.place, behaviour=WRITER)
    def place(b, arr, mask, vals):
        arrays.overwrite(b, arr, arrays.everywhere(constant(vals, arr.dtype)))

    def reference(a):
        result = a + 1
        a[:] = 0
        return result

    expected, given = np.arange(4.0), np.arange(4.0)
    compiled = sdfgjit.jit(reads_before_a_write, strict=True, cache=False)
    assert compiled.explain(given).callbacks == ()
    assert (compiled(given).tolist(), given.tolist()) == (reference(expected).tolist(), expected.tolist())


def test_scipy_is_described_again_after_the_registry_is_restored():
    import scipy.linalg

    with mock.patch.dict(ENTRIES):
        assert behaviour_of(scipy.linalg.expm) is FORMULA
    assert behaviour_of(scipy.linalg.expm) is FORMULA


def test_importing_the_compiler_leaves_slow_modules_alone():
    code = "import sys, sdfgjit; print(*{'numpy.random', 'argparse', 'difflib', 'scipy', 'sympy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_a_function_that_is_patched_when_numpy_is_described_is_known_afterwards():
    ENTRIES.pop(id(np), None)
    ENTRIES.pop(id(np.lexsort), None)
    with mock.patch.object(np, "lexsort", lambda keys: None):
        assert behaviour_of(np.lexsort) is None
    assert behaviour_of(np.lexsort) is FORMULA
