"""Addresses of the BLAS and LAPACK routines that SciPy ships."""

import ctypes
import importlib
import os
import sys
from contextlib import suppress
from functools import cache
from importlib.machinery import ExtensionFileLoader, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType

from sdfgjit.cpu.machine import default_threads, ranks_on_node
from sdfgjit.cpu.runtime.capi import capsule_address
from sdfgjit.errors import UnsupportedError

# OpenBLAS's idle threads spin for 2 ** this many cycles: about as long as ours. The default is a thousand times more.
_SPIN_SETTING, _SPIN_EXPONENT = "OPENBLAS_THREAD_TIMEOUT", "18"


@cache
def routine_address(name: str) -> int:
    """Return the address of a routine such as "dgemm" or "zgesv".

    Every argument is passed by pointer, integers have 32 bits, and strings have no hidden length arguments.
    """
    if _takes_wide_integers():
        raise UnsupportedError("a call to this SciPy's BLAS, which has 64-bit integers", "use SciPy's wheels")
    return _address(name)


@cache
def _takes_wide_integers() -> bool:
    """Return whether BLAS has 64-bit integers.

    It is given a length that is 1 in its low 32 bits, and negative as a whole.
    """
    length, factor, x, step = ctypes.c_int64(1 - 2**32), ctypes.c_double(2), ctypes.c_double(1), ctypes.c_int64(1)
    scale = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(_address("dscal"))
    scale(ctypes.byref(length), ctypes.byref(factor), ctypes.byref(x), ctypes.byref(step))
    return x.value == 1


def _address(name: str) -> int:
    for module in ("scipy.linalg.cython_blas", "scipy.linalg.cython_lapack"):
        capsules = _imported(module).__pyx_capi__
        if name in capsules:
            return capsule_address(capsules[name])
    raise LookupError(f"SciPy has no BLAS or LAPACK routine named {name!r}")


@cache
def _imported(module: str) -> ModuleType:
    """Import a module of SciPy's with our settings for OpenBLAS, which reads them when it is loaded.

    Left to spin, its threads would take the cores of the next map.
    """
    wanted = {_SPIN_SETTING: _SPIN_EXPONENT}
    if ranks_on_node() > 1:
        wanted["OPENBLAS_NUM_THREADS"] = str(default_threads())
    added = {name: value for name, value in wanted.items() if name not in os.environ}
    os.environ.update(added)
    try:
        return _without_package(module) or importlib.import_module(module)
    finally:
        for name in added:
            del os.environ[name]


def _without_package(name: str) -> ModuleType | None:
    """Return an extension module without running its package's `__init__`, or None if that cannot or need not be done.

    That of `scipy.linalg` imports some 170 modules, which takes longer than all the rest of a warm start.
    """
    package = name.rpartition(".")[0]
    with suppress(ImportError):
        found = None if package in sys.modules else find_spec(package)
        spec = found and PathFinder.find_spec(name, found.submodule_search_locations)
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            try:
                spec.loader.exec_module(module := module_from_spec(spec))
                return module
            finally:
                if package not in sys.modules:
                    # Cython has entered it, and so a later import would not make it an attribute of the package.
                    sys.modules.pop(name, None)
    return None
