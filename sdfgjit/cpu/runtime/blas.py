"""Addresses of the BLAS and LAPACK routines that SciPy ships."""

import importlib
from functools import cache

from sdfgjit.cpu.runtime.capi import capsule_address


@cache
def routine_address(name: str) -> int:
    """The address of a routine such as "dgemm" or "zgesv".

    Every argument is passed by pointer, integers have 32 bits, and strings have no hidden length arguments.
    """
    for module in ("scipy.linalg.cython_blas", "scipy.linalg.cython_lapack"):
        # Imported only now, since it takes a quarter of a second.
        capsules = importlib.import_module(module).__pyx_capi__
        if name in capsules:
            return capsule_address(capsules[name])
    raise LookupError(f"SciPy has no BLAS or LAPACK routine named {name!r}")
