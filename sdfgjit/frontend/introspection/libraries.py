"""Tells a library's functions, classes and modules from the user's.

The answer decides only what the tracer follows. What a callback may do is in `callbacks/known.py`.
"""

import inspect
import linecache
import math
import operator
import os
import sys
from collections.abc import Mapping
from functools import lru_cache
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_PACKAGES = {"matplotlib", "mpi4py", "numpy", "numba", "pandas", "scipy"}
_STANDARD_FOLDER = os.path.dirname(inspect.__file__)
# NumPy's functions do not see a patch of these modules, so neither may the code that stands in for them.
_UNPATCHED = {module: dict(vars(module)) for module in (math, operator, np, np.linalg)}


def is_library(thing: Any) -> bool:
    """Whether a function, class or module belongs to Python or a large scientific package.

    So does a wrapper that says so, if its code is generated or installed. One that the user has written does not.
    """
    if isinstance(thing, FunctionType) and _is_library_scope(_scope_named(thing.__module__)):
        file = thing.__code__.co_filename
        if "-packages" in file or (file.startswith("<") and file not in linecache.cache):
            return True
    return _is_defined_by_library(thing)


def _is_defined_by_library(thing: Any) -> bool:
    """Whether the code of a function, class or module is a library's, whatever its `__module__` says."""
    if isinstance(getattr(thing, "__objclass__", None), type):
        thing = thing.__objclass__
    if isinstance(thing, np.ufunc):
        return has_native_loops(thing)
    if inspect.isbuiltin(thing) and not isinstance(thing.__self__, (ModuleType, type(None))):
        thing = thing.__self__ if isinstance(thing.__self__, type) else type(thing.__self__)
    return _is_library_scope(_scope_of(thing))


def _is_library_scope(scope: dict[str, Any]) -> bool:
    """Whether these are the globals of a library's module."""
    package = _package_in(scope)
    if package in sys.stdlib_module_names:  # A user's `wave.py` has such a name too, but lies elsewhere.
        return str(scope.get("__file__") or _STANDARD_FOLDER).startswith(_STANDARD_FOLDER)
    return package in _PACKAGES


@lru_cache(maxsize=64)
def is_installed(kind: Any) -> bool:
    """Whether a class belongs to Python or to any installed package."""
    return is_library(kind) or "-packages" in str(_scope_of(kind).get("__file__"))


def is_genuine(function: Any) -> bool:
    """Whether what was found under a library's name is the library's own, or ours, and not a user's patch."""
    package = package_of(function)
    return package.startswith("sdfgjit") or (_is_defined_by_library(function) and package != "unittest")


def is_made_anew(definition: type | FunctionType) -> bool:
    """Whether a class or a function is not a member of its module, so that code may make any number like it."""
    scope = _scope_named(definition.__module__)
    outermost, _, inner = definition.__qualname__.partition(".")
    if inner:
        return "<" in definition.__qualname__ or outermost not in scope
    return scope.get(outermost) is not definition and not any(each is definition for each in list(scope.values()))


def package_of(thing: Any) -> str:
    """The name of the top-level package that defines a function, class or module."""
    return _package_in(_scope_of(thing))


def has_native_loops(ufunc: np.ufunc) -> bool:
    """Whether the ufunc is not one that `np.frompyfunc` has made of a Python function."""
    return not ufunc.__name__.endswith("(vectorized)")


def unpatched_scope(owner: Any) -> Mapping[str, Any]:
    """The members of a module or a class. Those that the tracer's own code uses are as they were before any patch."""
    return _UNPATCHED.get(owner) or vars(owner)


def unpatched(module: ModuleType, name: str) -> Any:
    """An attribute of a module, as it was before the user could patch it."""
    originals = unpatched_scope(module)
    return originals[name] if name in originals else getattr(module, name)


def _scope_of(thing: Any) -> dict[str, Any]:
    """The globals of the module that defines a function, class or module."""
    if isinstance(thing, ModuleType):
        return vars(thing)
    if isinstance(thing, FunctionType):  # `functools.wraps` copies `__module__`.
        return thing.__globals__
    return _scope_named(getattr(thing, "__module__", None))


def _scope_named(module: object) -> dict[str, Any]:
    return getattr(sys.modules.get(str(module)), "__dict__", None) or {"__name__": module}


def _package_in(scope: dict[str, Any]) -> str:
    return str(scope.get("__name__") or "").partition(".")[0]
