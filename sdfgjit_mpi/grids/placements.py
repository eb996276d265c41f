"""Which part of an array each rank holds, and the datatypes that carry it from one placement to another."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from sdfgjit.ir.data import DType
from sdfgjit_mpi.grids.topologies import topology
from sdfgjit_mpi.runtime.objects import strided_datatype

# For an axis that is not divided, and for a root that is every rank.
NONE = -1
Box = tuple[slice, ...]


def block_of(shape: Sequence[int], dims: Sequence[int], grid: Sequence[int], coords: Sequence[int]) -> Box:
    """Return the slices of the block at `coords`. Jitted functions trace this, so it keeps to what compiles."""
    parts, places = (*grid, 1), (*coords, 0)  # `NONE` picks the last.
    pairs = zip(shape, dims, strict=True)
    return tuple([slice(n * places[d] // parts[d], n * (places[d] + 1) // parts[d]) for n, d in pairs])


def check_layout(shape: Sequence[int], dims: Sequence[int], grid: Sequence[int]) -> None:
    """Raise ValueError unless `dims` can divide the shape. Jitted functions trace this too."""
    if not shape or len(dims) != len(shape):
        raise ValueError("a sub-array needs at least one axis, and an entry of `dims` for each")
    for axis, (extent, dim) in enumerate(zip(shape, dims, strict=True)):
        if extent < 0:
            raise ValueError("a sub-array's extents cannot be negative")
        if not NONE <= dim < len(grid):
            raise ValueError("an entry of `dims` must be a dimension of the grid, or None")
        for earlier in dims[:axis]:
            if earlier != NONE and earlier == dim:
                raise ValueError("a dimension of the grid can divide only one axis")


class Placement(NamedTuple):
    """Where an array's blocks are.

    `dims` has the grid's dimension for each axis. If there is an `owner`, no other rank holds anything.
    """

    grid: tuple[int, ...]
    shape: tuple[int, ...]
    dims: tuple[int, ...]
    owner: int = NONE

    @property
    def unused(self) -> tuple[int, ...]:
        """The dimensions of the grid that divide no axis. Along them, ranks hold copies of one block."""
        return tuple(dim for dim in range(len(self.grid)) if dim not in self.dims)

    def whole_on(self, owner: int) -> Placement:
        """Return the placement of the whole array on one rank, or on all for `NONE`."""
        return self._replace(dims=(NONE,) * len(self.shape), owner=owner)

    def coords(self, rank: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(rank, self.grid)))

    def box(self, rank: int) -> Box | None:
        """Return the part of the array that a rank holds, if any."""
        return block_of(self.shape, self.dims, self.grid, self.coords(rank)) if self.owner in (NONE, rank) else None

    def serves(self, sender: int, receiver: int) -> bool:
        """Return whether the receiver takes a block from this sender.

        Of the copies of a block, a rank takes that in its own layer, so that the copies share the work.
        """
        ours, theirs = self.coords(sender), self.coords(receiver)
        return self.owner != NONE or all(ours[dim] == theirs[dim] for dim in self.unused)


def described(descriptor: NDArray[Any]) -> tuple[Placement, int]:
    """Return the placement and the root that `SubArray.descriptor` has written down."""
    handle, root, *rest = map(int, descriptor)
    grid = topology(handle)
    placement = Placement(grid.shape, tuple(rest[: len(rest) // 2]), tuple(rest[len(rest) // 2 :]))
    check_layout(placement.shape, placement.dims, grid.shape)
    if not NONE <= root < grid.private.size:
        raise ValueError(f"the root is not one of the grid's {grid.private.size} ranks")
    return placement, root


def box_datatype(dtype: DType, strides: Sequence[int], box: Box) -> MPI.Datatype:
    """Return a datatype of which one entry, at an array's first element, is that part of the array in C's order."""
    pattern = as_strided(np.empty(0, dtype), [each.stop - each.start for each in box], strides)
    offset = sum(each.start * stride for each, stride in zip(box, strides, strict=True))
    return strided_datatype(pattern)[0].Create_hindexed([1], [offset]).Commit()


class Parts:
    """One side of an Alltoallw: the part of a rank's array that it shares with each rank."""

    def __init__(self, own: Box | None, others: Sequence[Box | None], dtype: DType, strides: Sequence[int]) -> None:
        boxes = [own and other and _shared(own, other) for other in others]
        self._counts = [int(bool(box)) for box in boxes]
        self._datatypes = [box_datatype(dtype, strides, box) if box else MPI.BYTE for box in boxes]
        weakref.finalize(self, _free, self._datatypes)

    def message(self, array: NDArray[Any]) -> Any:
        """Return the buffer for Alltoallw. The offsets are in the datatypes, as displacements may have only 32 bits."""
        return MPI.buffer.fromaddress(array.ctypes.data, 0), self._counts, [0] * len(self._counts), self._datatypes


@lru_cache(maxsize=64)
def parts(
    source: Placement, target: Placement, rank: int, dtype: DType, sent: tuple[int, ...], received: tuple[int, ...]
) -> tuple[Parts, Parts]:
    """Return what the rank sends and what it receives, for arrays with those strides."""
    ranks = range(prod(source.grid))
    receivers = [target.box(other) if source.serves(rank, other) else None for other in ranks]
    senders = [source.box(other) if source.serves(other, rank) else None for other in ranks]
    return Parts(source.box(rank), receivers, dtype, sent), Parts(target.box(rank), senders, dtype, received)


def _shared(own: Box, other: Box) -> Box | None:
    """Return the intersection of two boxes, counted from the start of `own`, or None if it is empty."""
    pairs = zip(own, other, strict=True)
    box = tuple(slice(max(a.start, b.start) - a.start, min(a.stop, b.stop) - a.start) for a, b in pairs)
    return box if all(each.start < each.stop for each in box) else None


def _free(datatypes: Sequence[MPI.Datatype]) -> None:
    for each in datatypes:
        if each is not MPI.BYTE:
            each.free()
