"""An array of which each rank holds one block of rows."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sdfgjit.plugin import DTYPES, view
from sdfgjit_mpi.runtime.handles import world
from sdfgjit_mpi.runtime.memory import reserve
from sdfgjit_mpi.runtime.votes import spread_call

# Every DistributedArray, by the address and shape of its whole, so that a result can be told to be one.
_by_address: weakref.WeakValueDictionary[tuple[int, tuple[int, ...]], DistributedArray] = weakref.WeakValueDictionary()


class DistributedArray:
    """An array that is split along its first axis over all ranks, and stays so in and between jitted calls.

    All ranks make it, and call its methods, together.
    """

    __sdfgjit_target__ = "mpi"
    __slots__ = "__weakref__", "_loans", "_whole"
    # Of its rows, only the own ones are up to date.
    _whole: NDArray[Any]
    # A reshaped array shares these with its original.
    _loans: Loans

    def __init__(self, block: ArrayLike) -> None:
        """Join the ranks' blocks, one after the other. They are copied, and rows move so that the shares are even."""
        block = np.asarray(block, order="C")
        found = world().allgather((block.shape, block.dtype))
        if any(not shape or (shape[1:], dtype) != (block.shape[1:], block.dtype) for shape, dtype in found):
            listed = ", ".join(f"{dtype}{list(shape)}" for shape, dtype in found)
            raise ValueError(f"the blocks need a first axis, and must agree in all else; the ranks have {listed}")
        given = np.cumsum([0, *(shape[0] for shape, _ in found)])
        self._hold(_zeros((given[-1], *block.shape[1:]), block.dtype))
        wanted, rank = _boundaries(given[-1]), world().rank
        sent = np.clip(wanted - given[rank], 0, len(block))
        received = np.clip(given - wanted[rank], 0, len(self.local))
        with _row_datatype(block) as row:
            world().Alltoallv(_message(block, sent, row), _message(self.local, received, row))

    @staticmethod
    def zeros(shape: int | Iterable[int], dtype: DTypeLike = float) -> DistributedArray:
        """Return an array of zeros. Fill it through `local`, and no rank ever has more than its share."""
        made: DistributedArray = adopt(_zeros(shape if isinstance(shape, Iterable) else (shape,), np.dtype(dtype)))[0]
        return made

    @property
    def shape(self) -> tuple[int, ...]:
        return self._whole.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._whole.dtype

    @property
    def ndim(self) -> int:
        return self._whole.ndim

    @property
    def rows(self) -> slice:
        """This rank's part of the first axis."""
        rank, size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
        return slice(len(self) * rank // size, len(self) * (rank + 1) // size)

    @property
    def local(self) -> NDArray[Any]:
        """A view of this rank's rows.

        It is read-only while a NumPy array of the whole is kept, which would miss a store.
        """
        block = self._whole[self.rows]
        if not spread_call.depth and any(loan.is_kept for loan in self._loans):
            block.flags.writeable = False
        return block

    def gather(self) -> NDArray[Any]:
        """Return a copy of the whole array, on every rank."""
        whole = np.empty(self.shape, self.dtype)
        whole[self.rows] = self.local
        complete(whole)
        return whole

    def __len__(self) -> int:
        return len(self._whole)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        # A silent gather could exhaust the memory, hang the ranks that did not ask, or lose a store.
        raise TypeError("a DistributedArray is an array only inside compiled code; elsewhere use .local or .gather()")

    def __reduce__(self) -> Any:
        raise TypeError("a DistributedArray cannot be pickled or copied; use .local or .gather()")

    def __repr__(self) -> str:
        return f"<DistributedArray {self.dtype}{list(self.shape)}, here rows {self.rows.start}:{self.rows.stop}>"

    def _hold(self, whole: NDArray[Any]) -> None:
        if lender := lender_of(whole):  # Holding on to a loan would keep it from ever ending.
            self._whole, self._loans = lender._whole.reshape(whole.shape), lender._loans
        else:
            self._whole, self._loans = whole, Loans()
        _by_address[whole.ctypes.data, whole.shape] = self


class Loan:
    """The base of the NumPy arrays through which one call reaches a DistributedArray. It lives while any of them does.

    It `is_kept` if that call has returned, and Python still has such an array.
    """

    __slots__ = "__weakref__", "is_kept", "lender"

    def __init__(self, lender: DistributedArray) -> None:
        self.lender, self.is_kept = lender, False
        lender._loans.add(self)


class Loans(weakref.WeakSet[Loan]):
    """An array's living loans on this rank. `are_on_any_rank` is as of the end of the latest call."""

    are_on_any_rank = False


def lend(array: DistributedArray) -> NDArray[Any]:
    """Return a NumPy array of the whole, on a new loan."""
    whole = array._whole
    return view(Loan(array), whole.ctypes.data, whole.dtype, whole.shape, whole.strides, True)


def loans_of(array: DistributedArray) -> Loans:
    return array._loans


def lender_of(array: NDArray[Any]) -> DistributedArray | None:
    """Return the DistributedArray that a NumPy array is on loan from, or None."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    return base.lender if isinstance(base, Loan) else None


def whole_of(array: DistributedArray) -> NDArray[Any]:
    """Return the array of the full shape, of which only this rank's rows are up to date."""
    return array._whole


def adopt(whole: NDArray[Any] | None) -> tuple[Any]:
    """Return, in a tuple, the one DistributedArray for an array whose own rows are up to date on each rank."""
    if whole is None:  # It is there only on another path.
        return (None,)
    if (array := _by_address.get((whole.ctypes.data, whole.shape))) is None:
        array = object.__new__(DistributedArray)
        array._hold(whole)
    return (array,)


def recognize(array: NDArray[Any] | None) -> tuple[Any]:
    """Return, in a tuple, the DistributedArray that this is the whole of, or else the array itself."""
    known = None if array is None else _by_address.get((array.ctypes.data, array.shape))
    is_same = array is not None and known is not None and array.flags.c_contiguous and array.dtype == known.dtype
    return (known if is_same else array,)


def recognize_unless_view(array: NDArray[Any] | None) -> tuple[Any]:
    """Like `recognize`, but raise TypeError for a part of a DistributedArray."""
    (found,) = recognize(array)
    if isinstance(found, np.ndarray) and any(np.may_share_memory(found, each._whole) for each in _by_address.values()):
        raise TypeError("a function cannot return a view of a DistributedArray; return a copy")
    return (found,)


def complete(whole: NDArray[Any]) -> None:
    """Give every rank the other ranks' rows of a C array."""
    with _row_datatype(whole) as row:
        world().Allgatherv(MPI.IN_PLACE, _message(whole, _boundaries(len(whole)), row))


def _zeros(shape: Iterable[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    extents = tuple(map(operator.index, shape))
    if not extents or min(extents) < 0:
        raise ValueError(f"a DistributedArray needs at least one axis and no negative extent, not the shape {extents}")
    if dtype not in DTYPES:
        raise TypeError(f"a DistributedArray cannot hold {dtype}; use bool, integers, float32/64 or complex64/128")
    return reserve(dtype, *extents)[0]


def _boundaries(extent: int) -> NDArray[np.int64]:
    """Return the first row of each rank, and then the extent."""
    return np.arange(world().size + 1) * extent // world().size


@contextmanager
def _row_datatype(array: NDArray[Any]) -> Iterator[MPI.Datatype]:
    """Give a datatype for one row of a C array, in which counts stay small."""
    datatype = MPI.BYTE.Create_contiguous(array.itemsize * math.prod(array.shape[1:])).Commit()
    try:
        yield datatype
    finally:
        datatype.Free()


def _message(array: NDArray[Any], boundaries: NDArray[Any], row: MPI.Datatype) -> Any:
    """Return the buffer of a vector collective in which each rank has the rows between two boundaries."""
    return [array, np.diff(boundaries), boundaries[:-1], row]
