"""NCCL's operations on device arrays. Each checks its arguments, and makes one call into CuPy."""

from math import prod
from typing import Any

import numpy as np

from sdfgjit_cuda.devices.interface import Window
from sdfgjit_cuda.nodes import StreamCall
from sdfgjit_mpi.grids.lowering import lower_calls
from sdfgjit_mpi.nccl import groups
from sdfgjit_mpi.nccl.links import Link, link

_OPERATIONS = {"add": "SUM", "multiply": "PROD", "maximum": "MAX", "minimum": "MIN"}
# NumPy's sum of booleans is their maximum.
_ON_BOOLEANS = {"SUM": "MAX", "PROD": "MIN"}


@groups.dropping_on_error
def nccl_send(handle: int, peer: int, array: Any) -> None:
    window = _window(to := link(handle), array)
    groups.submit(to, to.comm.send, window.address, *_as_bytes(to, window), _rank(to, peer))


@groups.dropping_on_error
def nccl_recv(handle: int, peer: int, out: Any) -> None:
    window = _window(to := link(handle), out, is_written=True)
    groups.submit(to, to.comm.recv, window.address, *_as_bytes(to, window), _rank(to, peer))


@groups.dropping_on_error
def nccl_broadcast(handle: int, root: int, array: Any) -> None:
    window = _window(to := link(handle), array, is_written=True)
    groups.submit(to, to.comm.broadcast, window.address, window.address, *_as_bytes(to, window), _rank(to, root))


@groups.dropping_on_error
def nccl_reduce(op: str, handle: int, root: int, array: Any, out: Any) -> None:
    to = link(handle)
    groups.submit(to, to.comm.reduce, *_reduction(to, op, array, out), _rank(to, root))


@groups.dropping_on_error
def nccl_all_reduce(op: str, handle: int, array: Any, out: Any) -> None:
    to = link(handle)
    groups.submit(to, to.comm.allReduce, *_reduction(to, op, array, out))


@groups.dropping_on_error
def nccl_group_start(handle: int) -> None:
    link(handle)
    groups.start()


@groups.dropping_on_error
def nccl_group_end(handle: int) -> None:
    groups.end(link(handle))


for _function in (nccl_recv, nccl_broadcast, nccl_reduce, nccl_all_reduce):
    lower_calls(_function, stores_last=True, kind=StreamCall, is_confined=False)
for _reader in (nccl_send, nccl_group_start, nccl_group_end):
    lower_calls(_reader, kind=StreamCall, is_confined=False)


def _window(to: Link, array: Any, is_written: bool = False) -> Window:
    if isinstance(array, np.ndarray):
        raise TypeError('NCCL needs arrays on the GPU: pass CuPy\'s, or compile the function with target="cuda"')
    window = to.device.window(array)
    dense = (window.dtype.itemsize * prod(window.shape[axis + 1 :]) for axis in range(len(window.shape)))
    if 0 not in window.shape and any(
        n > 1 and a != b for n, a, b in zip(window.shape, window.strides, dense, strict=True)
    ):
        raise ValueError("NCCL needs arrays that are contiguous, in C's order")
    groups.hold(array, window, is_written)
    return window


def _rank(to: Link, rank: int) -> int:
    if not 0 <= rank < to.size:
        raise ValueError(f"{rank} is not one of the NCCL communicator's {to.size} ranks")
    return rank


def _as_bytes(to: Link, window: Window) -> tuple[int, int]:
    """So that dtypes which NCCL lacks can travel too."""
    return prod(window.shape) * window.dtype.itemsize, to.library.NCCL_UINT8


def _reduction(to: Link, op: str, array: Any, out: Any) -> tuple[int, int, int, int, int]:
    """The two addresses, the count, the datatype and the operation."""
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
