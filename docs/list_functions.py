"""Writes guide/functions.md, the list of lowered functions, from the tracer's tables. Run it with `make docs`."""

import builtins
import math
import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import sdfgjit.frontend.tracer  # noqa: F401  (It registers the replacements.)
from sdfgjit.frontend.core.registry import Role, lowered
from sdfgjit.frontend.numpy.index_objects import INDEX_OBJECTS
from sdfgjit.frontend.numpy.ufuncs import ALIASES
from sdfgjit.ir.operations import UFUNCS

PAGE = Path(__file__).parent / "guide" / "functions.md"
_HOMES = (np, np.linalg, np.fft, np.lib.stride_tricks, math, builtins)
_INTRODUCTION = """\
# Functions that compile

These functions become loops in the SDFG, so they fuse with the code around them. Some take only their common
arguments. [Using sdfgjit](usage.md) says what happens to another form, and to a function that is not listed.

`make docs` writes this page from the tracer's tables.
"""
_CHECKS = """\
## Agreement with NumPy

`tests/frontend/numpy/sweep_forms.py` has expressions that use each NumPy function, method and attribute above; a test
fails if one is missing. `make test` runs each expression on plain operands, where it may not call back, and on one
drawn mix of dtypes, shape, layouts and special values. It compares values, types, axis orders, shared memory and
exception types. `make sweep SETTINGS=10 SEED=1` draws more, at about 45 seconds a setting, and lists the callbacks.

These are left open, because NumPy's own answer depends on the loop or the BLAS routine that it picks:

- Whether an element of an `einsum` or of a complex matrix product is infinite or NaN, if it is not finite.
- Where a search ends in a table that is not sorted.

## Speed of single calls

```sh
OPENBLAS_NUM_THREADS=1 python -m benchmarks functions [PATTERN]
```

This times 156 calls, each alone and on one thread, against NumPy in the same run: the best CPU time of six. Nothing
fuses, so it is the least that compiling gains. On the machine of the [benchmarks](benchmarks.md), the geometric mean
is 2.4x on a million elements, and 62x on 64 elements in a compiled loop. These calls are under 0.8x on a million:

| Call | Speed-up |
|---|--:|
| A power with a general exponent | 0.5 to 0.7 |
| `count_nonzero` of a mask that is passed in | 0.6 |
| `argmax` along long rows, `take` at random places, a transposed copy | 0.7 |
| Calls that take NumPy microseconds, where entering compiled code dominates | 0.4 |
"""


def lowered_functions() -> dict[str, set[str]]:
    """The names of the lowered functions, by module. Ufuncs are under "ufunc"."""
    found: defaultdict[str, set[str]] = defaultdict(set, ufunc={*UFUNCS, *ALIASES})
    for entry in (*lowered(Role.FUNCTION), *lowered(Role.SPECIAL)):
        function, name = entry.original, entry.name
        home = next((each.__name__ for each in _HOMES if getattr(each, name, None) is function), None)
        home = "ufunc" if isinstance(function, np.ufunc) else home or function.__module__.lstrip("_")
        if not home.startswith("sdfgjit"):
            found[home].add(name)
    return dict(found)


def array_members(role: Role) -> list[str]:
    """The names of the lowered methods or attributes of arrays."""
    return [entry.original.__name__ for entry in lowered(role) if entry.name.startswith("ndarray.")]


def _section(title: str, names: Iterable[str]) -> str:
    listed = ", ".join(f"`{name}`" for name in sorted(names, key=lambda name: (name.lower(), name)))
    return f"## {title}\n\n{textwrap.fill(listed, 120)}\n"


def page() -> str:
    functions = lowered_functions()
    sections = [
        _section("Ufuncs", functions.pop("ufunc")),
        "Element-wise ufuncs take `out`, `where`, `dtype` and `casting`, and have the methods `reduce`, `accumulate`, "
        "`outer`\nand `at`.\n",
        _section("`numpy`", [*functions.pop("numpy"), *INDEX_OBJECTS]),
        *(_section(f"`{home}`", functions.pop(home)) for home in sorted(functions) if home.startswith("numpy.")),
        _section("Methods of arrays and NumPy scalars", array_members(Role.METHOD)),
        _section("Attributes of arrays and NumPy scalars", array_members(Role.ATTRIBUTE)),
        _section("Built-ins", functions.pop("builtins")),
        *(_section(f"`{home}`", names) for home, names in sorted(functions.items())),
    ]
    return "\n".join([_INTRODUCTION, *sections, _CHECKS])


if __name__ == "__main__":
    PAGE.write_text(page())
