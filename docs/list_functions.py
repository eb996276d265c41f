"""Writes guide/functions.md, the list of lowered functions, from the tracer's registry. Run it with `make docs`."""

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

Each is [tested against NumPy](../internals/testing.md#the-sweep), and the benchmarks
[time single calls](benchmarks.md#single-calls). `make docs` writes this page from the tracer's registry.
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
    return "\n".join([_INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(page())
