"""What a user waits for besides the work: a call, a new process with a warm cache, and compiling a longer program."""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

import numba
import numpy as np

import sdfgjit

_ROOT = Path(__file__).parents[1]
_SCRIPT = """
import numpy as np
import {package}

@{package}.{decorator}(cache=True)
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
    given = {"a": np.ones(8), "b": np.ones(8)}
    timers = [timeit.Timer("f(a, b)", globals=given | {"f": jit(function)}) for jit in (sdfgjit.jit, numba.njit)]
    rounds = [[timer.timeit(10_000) * 100 for timer in timers] for _ in range(50)]
    return list(np.min(rounds, axis=0))


def warm_start_seconds(folder: Path, decorator: str) -> list[float]:
    def seconds(package: str) -> float:
        start = time.perf_counter()
        _run(folder / f"with_{package}.py")
        return time.perf_counter() - start

    for package in (packages := ("sdfgjit", "numba")):
        (folder / f"with_{package}.py").write_text(_SCRIPT.format(package=package, decorator=decorator))
    return list(np.min([list(map(seconds, packages)) for _ in range(8)], axis=0))


def compile_seconds(folder: Path, stages: int) -> float:
    body = "".join(_STAGE.format(k=k + 1) for k in range(stages))
    (script := folder / "long.py").write_text(_LONG_SCRIPT.format(body=body))
    return min(float(_run(script)) for _ in range(2))


def _run(script: Path) -> str:
    """With bytecode cached, as for an installed package."""
    caches = {
        name: str(script.parent / name) for name in ("SDFGJIT_CACHE_DIR", "NUMBA_CACHE_DIR", "PYTHONPYCACHEPREFIX")
    }
    environment = os.environ | caches | {"PYTHONPATH": str(_ROOT), "PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run(
        [sys.executable, script], env=environment, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def main() -> None:
    print("| | sdfgjit | Numba | ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        rows = {
            "A call that updates one small array from another, µs": call_microseconds(add_in_place),
            "A call that returns their sum, µs": call_microseconds(add),
            "A new process with a warm cache, s": warm_start_seconds(Path(folder), "jit"),
            "The same under `njit`, which imports Numba, s": warm_start_seconds(Path(folder), "njit"),
        }
        for name, (ours, theirs) in rows.items():
            print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |")
        short, long = (compile_seconds(Path(folder), stages) for stages in (3, 30))
    print(f"\nCompiling 12 lines takes {short:.2f} s, and 120 lines {long:.2f} s: {long / short:.1f} times as long.")


if __name__ == "__main__":
    main()
