"""NCCL's operations on device arrays. Each checks its arguments, and makes one call into CuPy."""

from collections.abc import Callable
from functools import wraps
from math import prod
from typing import Any, ParamSpec

import numpy as np

from sdfgjit_cuda.devices.interface import Window
from sdfgjit_cuda.devices.windows import c_strides
from sdfgjit_cuda.nodes import StreamCall
from sdfgjit_mpi.grids.lowering import lower_calls
from sdfgjit_mpi.nccl import groups
from sdfgjit_mpi.nccl.links import Link, link

P = ParamSpec("P")

_OPERATIONS = {"add": "SUM", "multiply": "PROD", "maximum": "MAX", "minimum": "MIN"}
# NumPy's sum of booleans is their maximum.
_ON_BOOLEANS = {"SUM": "MAX", "PROD": "MIN"}


def _operation(stores_last: bool = False) -> Callable[[Callable[P, None]], Callable[P, None]]:
    """Return a decorator that lets compiled code queue a function, and has an error in it drop the open group."""

    def decorate(function: Callable[P, None]) -> Callable[P, None]:
        @wraps(function)
        def dropping(*args: P.args, **kwargs: P.kwargs) -> None:
            try:
                function(*args, **kwargs)
            except BaseException:
                groups.drop()
                raise

        lower_calls(dropping, stores_last, kind=StreamCall, is_confined=False)
        return dropping

    return decorate


@_operation()
def nccl_send(handle: int, peer: int, array: Any) -> None:
    to = link(handle)
    groups.submit(to, to.comm.send, *_as_bytes(to, array), _rank(to, peer))


@_operation(stores_last=True)
def nccl_recv(handle: int, peer: int, out: Any) -> None:
    to = link(handle)
    groups.submit(to, to.comm.recv, *_as_bytes(to, out, is_written=True), _rank(to, peer))


@_operation(stores_last=True)
def nccl_broadcast(handle: int, root: int, array: Any) -> None:
    to = link(handle)
    address, *length = _as_bytes(to, array, is_written=True)
    groups.submit(to, to.comm.broadcast, address, address, *length, _rank(to, root))


@_operation(stores_last=True)
def nccl_reduce(op: str, handle: int, root: int, array: Any, out: Any) -> None:
    to = link(handle)
    groups.submit(to, to.comm.reduce, *_reduction(to, op, array, out), _rank(to, root))


@_operation(stores_last=True)
def nccl_all_reduce(op: str, handle: int, array: Any, out: Any) -> None:
    to = link(handle)
    groups.submit(to, to.comm.allReduce, *_reduction(to, op, array, out))


@_operation()
def nccl_group_start(handle: int) -> None:
    link(handle)
    groups.start()


@_operation()
def nccl_group_end(handle: int) -> None:
    groups.end(link(handle))


def _window(to: Link, array: Any, is_written: bool = False) -> Window:
    """Return the window of a contiguous device array, which is held until the operation is queued."""
    if isinstance(array, np.ndarray):
        raise TypeError('NCCL needs arrays on the GPU: pass CuPy\'s, or compile the function with target="cuda"')
    window = to.device.window(array)
    axes = zip(window.shape, window.strides, c_strides(window.shape, window.dtype.itemsize), strict=True)
    if 0 not in window.shape and any(extent > 1 and own != dense for extent, own, dense in axes):
        raise ValueError("NCCL needs arrays that are contiguous, in C's order")
    groups.hold(array, window, is_written)
    return window


def _rank(to: Link, rank: int) -> int:
    if not 0 <= rank < to.size:
        raise ValueError(f"{rank} is not one of the NCCL communicator's {to.size} ranks")
    return rank


def _as_bytes(to: Link, array: Any, is_written: bool = False) -> tuple[int, int, int]:
    """Return an array's address, count and datatype as bytes, so that dtypes which NCCL lacks can travel too."""
    window = _window(to, array, is_written)
    return window.address, prod(window.shape) * window.dtype.itemsize, to.library.NCCL_UINT8


def _reduction(to: Link, op: str, array: Any, out: Any) -> tuple[int, int, int, int, int]:
    """Return a reduction's two addresses, its count, its datatype and its operation."""
    given, wanted = _window(to, array), _window(to, out, is_written=True)
    if op not in _OPERATIONS:
        raise ValueError(f"`op` must be one of {tuple(_OPERATIONS)}, not {op!r}")
    if (given.shape, given.dtype) != (wanted.shape, wanted.dtype):
        raise ValueError(f"cannot reduce {given.dtype}{list(given.shape)} into {wanted.dtype}{list(wanted.shape)}")
    count, dtype, name = prod(given.shape), given.dtype, _OPERATIONS[op]
    if 0 < abs(given.address - wanted.address) < count * dtype.itemsize:
        raise ValueError("the input and the output of a reduction must be the same array, or not overlap")
    if dtype.kind == "b":
        dtype, name = np.dtype(np.uint8), _ON_BOOLEANS.get(name, name)
    elif dtype.kind == "c" and op == "add":
        count, dtype = 2 * count, np.finfo(dtype).dtype
    if (datatype := getattr(to.library, f"NCCL_{dtype.name.upper()}", None)) is None:
        raise TypeError(f"NCCL cannot reduce {dtype} with {op!r}")
    return given.address, wanted.address, count, datatype, getattr(to.library, f"NCCL_{name}")
