"""Jobs share a compilation, divide the cores, and end when a rank fails."""

import os
import subprocess
import sys
import textwrap

import pytest

from sdfgjit.cpu import machine
from tests.mpi.launching import ROOT, launch

COUNTING = """
    import numpy as np
    from mpi4py import MPI
    import sdfgjit
    from sdfgjit.cpu import compilation

    world, compiled, compile_image = MPI.COMM_WORLD, [], compilation.compile_image
    compilation.compile_image = lambda *given: compiled.append(1) or compile_image(*given)

    @sdfgjit.jit(strict=True)
    def shifted(a):
        return np.sin(a) + world.rank if world.rank % 2 else a
"""


@pytest.fixture
def run(tmp_path):
    def run(ranks, *parts, **options):
        (script := tmp_path / "script.py").write_text("".join(map(textwrap.dedent, parts)))
        return launch(ranks, script, **{"SDFGJIT_CACHE_DIR": str(tmp_path / "cache")} | options)

    return run


def test_the_ranks_that_call_a_function_compile_it_once(run):
    rest = """
    world.Barrier()
    if world.rank:
        assert shifted(np.zeros(3))[0] == world.rank % 2 * world.rank
    print(f"[{world.allreduce(len(compiled))} compiled]")
    """
    assert run(4, COUNTING, rest).stdout.count("[1 compiled]") == 4


def test_a_rank_that_dies_while_compiling_holds_up_no_later_job(run):
    dying = """
    import os
    compilation.compile_image = lambda *given: os._exit(3)
    """
    call = "print('result', shifted(np.ones(1)))"
    assert run(1, COUNTING, dying, call).returncode != 0
    assert "result [1.]" in run(1, COUNTING, call, timeout=60).stdout


@pytest.mark.parametrize("call", ["fail(np.zeros(3), world.rank * 5)", "1 / (1 - world.rank)"])
def test_an_uncaught_error_on_one_rank_ends_the_job(run, call):
    script = f"""
    import numpy as np
    from mpi4py import MPI
    import sdfgjit

    world = MPI.COMM_WORLD

    @sdfgjit.jit
    def fail(a, position):
        world.Barrier()
        a[position + world.rank] = 1
        world.Barrier()

    {call}
    world.Barrier()
    """
    done = run(2, script, timeout=100)
    assert done.returncode != 0 and "Traceback" in done.stdout and call in done.stdout
    assert ("IndexError" if "fail" in call else "ZeroDivisionError") in done.stdout


def test_the_ranks_on_a_node_divide_its_cores(run, monkeypatch):
    for name in ("SDFGJIT_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    script = "from sdfgjit.cpu.machine import *; print(f'[{ranks_on_node()} of {default_threads()}]')"
    assert run(2, script).stdout.count(f"[2 of {max(machine.default_threads() // 2, 1)}]") == 2


@pytest.mark.parametrize(
    ("name", "value", "own", "threads"),
    [
        ("OMPI_COMM_WORLD_LOCAL_SIZE", "4", 64, 16),
        ("MPI_LOCALNRANKS", "4", 8, 8),
        ("SLURM_STEP_TASKS_PER_NODE", "3(x2),2", 64, 21),
    ],
)
def test_a_rank_that_is_bound_already_keeps_its_cores(monkeypatch, name, value, own, threads):
    monkeypatch.setattr(os, "environ", {name: value})
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: set(range(64 if process else own)), raising=False)
    monkeypatch.setattr(machine, "_cgroup_cpus", lambda *_: None)
    assert machine.default_threads() == threads


@pytest.mark.parametrize(
    "use",
    ["sdfgjit.jit(target='mpi')(np.polynomial.polyutils.trimseq)(np.ones(3))", "from sdfgjit_mpi import process_grid"],
)
def test_the_target_says_what_is_missing(use):
    script = f"""
    import sys
    sys.modules["mpi4py"] = None
    import numpy as np, sdfgjit
    {use}
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], cwd=ROOT, capture_output=True, text=True)
    assert "DeviceUnavailable: the target 'mpi' needs mpi4py" in done.stderr


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("mpi_*.py")), ids=lambda path: path.stem)
def test_an_example_agrees_with_numpy(path):
    done = launch(3, path)
    assert done.returncode == 0 and done.stdout.count("same as NumPy: True") == 1, done.stdout
