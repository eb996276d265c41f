"""Targets are values, plug-ins are found by name or by entry point, and the core runs one sequence for all of them."""

import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import sdfgjit
from sdfgjit.plugin import CpuBackend
from sdfgjit.targets.interface import BACKEND_CLASSES
from sdfgjit.targets.registry import backend_for, is_own_module

TOY_BACKEND = """
from sdfgjit.plugin import CpuBackend

EVENTS = []

class Toy(CpuBackend):
    name = "toy"
    array_place = "in a toy"

    def activate(self):
        EVENTS.append("activated")

    def header(self, array):
        return array.content

    def generate(self, optimized):
        EVENTS.append("generated")
        return super().generate(optimized)

    def load(self, code, request):
        program = super().load(code, request)
        return lambda arguments, threads: program([getattr(each, "content", each) for each in arguments], threads)
"""


def double(a):
    return 2 * a


@pytest.fixture
def run(tmp_path):
    """Runs a script in a new process, in which `twice` is a jitted function and `tmp_path` is on the path."""

    def run(script):
        head = "import sys, numpy as np, sdfgjit\ndef double(a):\n    return 2 * a\ntwice = sdfgjit.jit(double)\n"
        (tmp_path / "script.py").write_text(head + textwrap.dedent(script))
        environment = os.environ | {"PYTHONPATH": str(Path(sdfgjit.__file__).parents[1])}
        subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, check=True, timeout=120)

    return run


@pytest.fixture
def steps():
    """Defines the target "recorded", and gives the list of the steps that it is asked for."""
    taken = []

    class Recorded(CpuBackend):
        name = "recorded"
        option_names = ("level",)

        def __getattribute__(self, name):
            if name in ("optimize", "generate", "load", "before_fallback"):
                taken.append(name)
            return super().__getattribute__(name)

    yield taken
    del BACKEND_CLASSES["recorded"]


def test_a_target_with_its_options_is_a_value():
    wide = backend_for("fpga", {"vector_width": 8, "banks": ["DDR[1]"]})
    assert pickle.loads(pickle.dumps(wide)) == wide
    assert len({wide, backend_for(wide), backend_for("fpga"), backend_for("cpu")}) == 3


@pytest.mark.parametrize(
    ("target", "options", "error", "message"),
    [
        ("tpu", None, ValueError, r"the targets are \['cpu', 'cuda', 'fpga', 'mpi'"),
        ("a.b", None, ValueError, "is not available"),
        (None, {"level": 1}, TypeError, "'cpu' has no options"),
        ("fpga", {"level": 1}, TypeError, "no option 'level'"),
        ("fpga", {"vector_width": 3}, ValueError, "power of two"),
    ],
)
def test_a_wrong_target_is_refused_by_the_decorator(target, options, error, message):
    with pytest.raises(error, match=message):
        sdfgjit.jit(target=target, target_options=options)


def test_a_cached_program_is_only_loaded_and_options_are_in_its_key(steps):
    for level, expected in [
        (1, ["optimize", "generate", "load"]),
        (1, ["load"]),
        (2, ["optimize", "generate", "load"]),
    ]:
        steps.clear()
        assert sdfgjit.jit(double, target="recorded", target_options={"level": level}, strict=True)(2.0) == 4.0
        assert steps == expected


def test_explain_optimizes_once(steps):
    assert "is compiled" in sdfgjit.jit(double, target="recorded").explain(np.ones(3)).text
    assert steps == ["optimize"]


def test_a_target_hears_of_a_call_that_is_left_to_python(steps):
    with pytest.raises(TypeError):
        sdfgjit.jit(double, target="recorded")()
    assert steps == ["before_fallback"]


def test_only_our_packages_count_as_our_own():
    assert is_own_module("sdfgjit.frontend.tracer") and is_own_module("sdfgjit_mpi.grids")
    assert not any(map(is_own_module, ("sdfgjit_notes", "numpy", "")))


def test_a_plain_program_loads_only_the_declarations(run):
    run("""
        twice(np.ones(3))
        loaded = {name.partition(".")[2] for name in sys.modules if name.startswith("sdfgjit_")}
        assert loaded == {"", "declaration"}, loaded
        assert "importlib.metadata" not in sys.modules
    """)


def test_a_package_is_found_by_its_name_and_loaded_by_what_it_declares(run, tmp_path):
    (package := tmp_path / "sdfgjit_toy").mkdir()
    (package / "__init__.py").touch()
    (package / "backend.py").write_text(TOY_BACKEND)
    (package / "declaration.py").write_text("ARRAY_ATTRIBUTES = ('__toy__',)\nACTIVATED_BY = ('wave',)\n")
    run("""
        assert "sdfgjit_toy.backend" not in sys.modules
        import wave
        sdfgjit.jit(double)
        events = sys.modules["sdfgjit_toy.backend"].EVENTS
        assert events == ["activated"]

        class ToyArray:
            __toy__ = True
            content = np.arange(3.0)

        assert list(twice(ToyArray())) == [0, 2, 4] and "generated" in events
        try:
            sdfgjit.jit(double, target="cpu", strict=True)(ToyArray())
        except sdfgjit.UnsupportedError as error:
            assert "which is in a toy" in str(error)
        else:
            sys.exit("the CPU took another target's array")
    """)


def test_a_module_is_found_by_its_entry_point(run, tmp_path):
    (tmp_path / "toys.py").write_text(TOY_BACKEND)
    (metadata := tmp_path / "toys-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: toys\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[sdfgjit.targets]\ntoy = toys\n")
    run("""
        assert sdfgjit.jit(double, target="toy", strict=True)(2.0) == 4.0
        assert sys.modules["toys"].EVENTS == ["generated"]
    """)
