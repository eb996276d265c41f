"""The emulator's BLAS and LAPACK, which are SciPy's."""

import ctypes
from collections.abc import Sequence

import numpy as np

from sdfgjit_cuda.devices.checks import PRECISIONS, RoutineArgument
from sdfgjit_cuda.devices.emulator.memory import Heap, host_address
from sdfgjit_cuda.devices.interface import Pointer


def call_routine(address: int, name: str, letters: str, arguments: Sequence[RoutineArgument], heap: Heap) -> None:
    """Call the Fortran routine at `address`, and check that it has stayed inside its arrays."""
    types = {"f": "S1", "i": "int32", "s": PRECISIONS[name[0]]}
    values, pointers, regions = [], [], []
    for i, (letter, argument) in enumerate(zip(letters, arguments, strict=True)):
        if isinstance(argument, Pointer):
            pointers.append(host_address(argument.address, f"argument {i} of {name}"))
            regions.append(heap.region(argument.address))
        else:
            values.append(np.array(argument, types[letter]))  # Kept until the call is over.
            pointers.append(values[-1].ctypes.data)
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(pointers))(address)(*pointers)
    for region in filter(None, regions):
        region.check_guards(name)
