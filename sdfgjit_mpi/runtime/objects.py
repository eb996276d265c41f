"""Makes the mpi4py objects that native calls fill in, so that Python can be handed them at any time."""

from functools import lru_cache
from typing import Any

from mpi4py import MPI
from numpy.typing import NDArray

from sdfgjit.ir.data import DType
from sdfgjit_mpi.runtime.handles import datatype_of


class Request(MPI.Request):
    """A request that keeps its buffer alive, as mpi4py's own do."""

    __slots__ = ("buffer",)
    buffer: NDArray[Any]


def new_request(buffer: NDArray[Any] | None = None) -> tuple[Request]:
    request = Request()
    if buffer is not None:
        request.buffer = buffer
    return (request,)


def new_status() -> tuple[MPI.Status]:
    return (MPI.Status(),)


def new_cartesian() -> tuple[MPI.Cartcomm]:
    return (MPI.Cartcomm(),)


def strided_datatype(array: NDArray[Any], element: MPI.Datatype | None = None) -> tuple[MPI.Datatype]:
    """Return, in a tuple, a datatype of which one entry is the array's elements in C's order."""
    if element is not None and element.extent != array.itemsize:
        raise ValueError(f"a strided buffer of {array.dtype} needs a datatype of {array.itemsize} bytes")
    return (_strided(array.dtype if element is None else element.handle, array.shape, array.strides).datatype,)


class _Committed:
    """Frees the datatype once the cache drops it. MPI completes the messages that still use it."""

    def __init__(self, datatype: MPI.Datatype) -> None:
        self.datatype = datatype.Commit()

    def __del__(self) -> None:
        self.datatype.free()


@lru_cache(maxsize=1024)
def _strided(element: DType | int, shape: tuple[int, ...], strides: tuple[int, ...]) -> _Committed:
    datatype = (MPI.Datatype.fromhandle(element) if isinstance(element, int) else datatype_of(element)).Dup()
    for extent, stride in zip(shape[::-1], strides[::-1], strict=True):
        inner, datatype = datatype, datatype.Create_hvector(extent, 1, stride)
        inner.Free()
    return _Committed(datatype)
