"""MPI for sdfgjit: mpi4py inside compiled code, process grids, and serial NumPy spread over ranks."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__all__ = [
    "BlockGather",
    "BlockScatter",
    "DistributedArray",
    "ProcessGrid",
    "Redistribute",
    "SubArray",
    "nccl",
    "process_grid",
]

# Imported at first use, since every program that uses mpi4py imports this package.
_HOMES = {
    "DistributedArray": "distributed",
    **dict.fromkeys(("BlockGather", "BlockScatter", "Redistribute"), "grids.nodes"),
    **dict.fromkeys(("ProcessGrid", "SubArray", "process_grid"), "grids.layouts"),
}

if _TYPE_CHECKING:
    from sdfgjit_mpi import nccl
    from sdfgjit_mpi.distributed import DistributedArray
    from sdfgjit_mpi.grids.layouts import ProcessGrid, SubArray, process_grid
    from sdfgjit_mpi.grids.nodes import BlockGather, BlockScatter, Redistribute
else:  # A type checker would take this to mean that every name exists.

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from sdfgjit_mpi.backend import MpiBackend

        MpiBackend().check()
        if name in _HOMES:  # It is kept, since compiled code looks it up again at each call.
            return globals().setdefault(name, getattr(_import_module(f"{__name__}.{_HOMES[name]}"), name))
        return _import_module(f"{__name__}.{name}")
