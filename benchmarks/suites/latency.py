"""Time what a user waits for besides the work: a call, a cold and a warm start, and a long compilation."""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

import sdfgjit
from benchmarks.harness.jobs import ROOT
from benchmarks.harness.timing import best_times
from benchmarks.report.tables import print_header, print_row

_CALLS_A_ROUND = 10_000
_SCRIPT = """
import numpy as np
import {package}

@{package}.{decorator}(cache={cache})
def diffuse(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return u.sum()

diffuse(np.ones((50, 50)), 3)
"""
_LONG_SCRIPT = """
import time
import numpy as np
import sdfgjit

def program(u, v):
{body}
    return u, v

sdfgjit.jit(lambda a: a[1:] + 1, cache=False)(np.ones(9))
start = time.perf_counter()
sdfgjit.jit(program, strict=True, cache=False)(np.ones((50, 50)), np.ones((50, 50)))
print(time.perf_counter() - start)
"""
_STAGE = """
    v[1:-1] += 0.{k} * (u[2:] - u[:-2])
    u = np.maximum(u - v / {k}, v.mean())
    for i in range(1, len(u)):
        u[i] += {k} * u[i - 1]
"""


def add_in_place(a: Any, b: Any) -> None:
    for i in range(len(a)):
        a[i] += b[i]


def add(a: Any, b: Any) -> Any:
    return a + b


def call_microseconds(function: Any) -> list[float]:
    """The time of a call on two small arrays, for sdfgjit and for Numba."""
    given = {"a": np.ones(8), "b": np.ones(8)}
    timers = [timeit.Timer("f(a, b)", globals=given | {"f": jit(function)}) for jit in (sdfgjit.jit, numba.njit)]
    times = best_times([partial(timer.timeit, _CALLS_A_ROUND) for timer in timers], rounds=50)
    return [1e6 * seconds / _CALLS_A_ROUND for seconds in times]


def start_seconds(folder: Path, decorator: str, is_warm: bool) -> list[float]:
    """The time of a whole script whose function is in the disk cache if `is_warm`, for sdfgjit and for Numba."""
    runs = []
    for package in ("sdfgjit", "numba"):
        script = folder / f"with_{package}.py"
        script.write_text(_SCRIPT.format(package=package, decorator=decorator, cache=is_warm))
        runs.append(partial(_run, script))
    return best_times(runs, rounds=8 if is_warm else 2)


def compile_seconds(folder: Path, stages: int) -> float:
    """The time to compile a program of four lines a stage, in a process that has loaded the compiler."""
    body = "".join(_STAGE.format(k=k + 1) for k in range(stages))
    script = folder / "long.py"
    script.write_text(_LONG_SCRIPT.format(body=body))
    return min(float(_run(script)) for _ in range(2))


def _run(script: Path) -> str:
    """The output of a script in a new process, with bytecode cached as for an installed package."""
    caches = {
        name: str(script.parent / name) for name in ("SDFGJIT_CACHE_DIR", "NUMBA_CACHE_DIR", "PYTHONPYCACHEPREFIX")
    }
    environment = os.environ | caches | {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run(
        [sys.executable, script], env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds nothing: this subcommand has no options."""


def run(options: argparse.Namespace) -> None:
    print_header("", "sdfgjit", "Numba", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        rows = {
            "A call that updates one small array from another, µs": call_microseconds(add_in_place),
            "A call that returns their sum, µs": call_microseconds(add),
            "A new process that has to compile, s": start_seconds(Path(folder), "jit", is_warm=False),
            "A new process with a warm cache, s": start_seconds(Path(folder), "jit", is_warm=True),
            "The same under `njit`, s": start_seconds(Path(folder), "njit", is_warm=True),
        }
        for name, (ours, theirs) in rows.items():
            print_row(name, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")
        short, long = (compile_seconds(Path(folder), stages) for stages in (3, 30))
    print(f"\nCompiling 12 lines takes {short:.2f} s, and 120 lines {long:.2f} s: {long / short:.1f} times as long.")
