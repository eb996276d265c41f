"""Grids and sub-arrays as users see them. They are named tuples, which a jitted function can make and take apart."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import DTypeLike, NDArray

from sdfgjit.frontend.core.registry import replaces
from sdfgjit_mpi.grids.lowering import lower_calls
from sdfgjit_mpi.grids.nodes import BlockGather, BlockScatter, Redistribute
from sdfgjit_mpi.grids.placements import NONE, block_of, box_datatype, check_layout
from sdfgjit_mpi.grids.topologies import communicator, create_grid, create_sub_grid
from sdfgjit_mpi.grids.transfers import OPERATIONS

Array = NDArray[Any]

_scatter, _redistribute = BlockScatter(), Redistribute()
_GATHERS = {op: BlockGather(op) for op in (None, *OPERATIONS)}
_UNKNOWN_GATHER = BlockGather("unknown")  # It raises on every rank, even if only one has a wrong `op`.

lower_calls(communicator, gives=lambda count: [MPI.Cartcomm])
for _function in (create_grid, create_sub_grid):
    lower_calls(_function, gives=lambda count: [int] * (2 * count - 1))


def process_grid(shape: Sequence[int], comm: MPI.Intracomm = MPI.COMM_WORLD) -> ProcessGrid:
    """Return a grid of the ranks of `comm`, row by row. All of them must call this.

    MPI chooses the extents that are 0.
    """
    return _grid(create_grid(comm, *shape))


def _grid(numbers: tuple[int, ...]) -> ProcessGrid:
    ndim = len(numbers) // 2
    return ProcessGrid(numbers[1 : 1 + ndim], numbers[1 + ndim :], numbers[0])


class ProcessGrid(NamedTuple):
    """A Cartesian arrangement of ranks, made by `process_grid`. `coords` are this rank's."""

    shape: tuple[int, ...]
    coords: tuple[int, ...]
    handle: int

    @property
    def rank(self) -> int:
        rank = 0
        for extent, place in zip(self.shape, self.coords, strict=True):
            rank = rank * extent + place
        return rank

    @property
    def comm(self) -> MPI.Cartcomm:
        """The grid's communicator, for messages of your own. The grid owns it."""
        return communicator(self.handle)[0]

    def sub(self, *dims: int) -> ProcessGrid:
        """Return the grid of the ranks that differ from this one only in these dimensions. All ranks must call it."""
        return _grid(create_sub_grid(self.handle, *dims))

    def subarray(self, shape: Sequence[int], dtype: DTypeLike, dims: Sequence[int | None] | None = None) -> SubArray:
        """Return the layout of an array's blocks on this grid.

        `dims` has the dimension that divides each axis, or None. By default, axis k goes with dimension k.
        """
        if dims is None:
            dims = [axis if axis < len(self.shape) else None for axis in range(len(shape))]
        for dim in dims:
            if dim is not None and dim < 0:
                raise ValueError("an entry of `dims` must be a dimension of the grid, or None")
        check_layout(shape, _numbered(dims), self.shape)
        return SubArray(self, tuple(shape), np.dtype(dtype), tuple(dims))


class SubArray(NamedTuple):
    """How an array of `shape` is cut into blocks. Made by `ProcessGrid.subarray`.

    A `root` is a rank of the grid, or None for all of them.
    """

    grid: ProcessGrid
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    dims: tuple[int | None, ...]

    @property
    def slices(self) -> tuple[slice, ...]:
        """Where this rank's block lies in the whole array."""
        return block_of(self.shape, _numbered(self.dims), self.grid.shape, self.grid.coords)

    @property
    def local_shape(self) -> tuple[int, ...]:
        return tuple([each.stop - each.start for each in self.slices])

    def descriptor(self, root: int | None = 0) -> NDArray[np.int64]:
        """Return the layout as the library nodes take it: an array with two entries, and two more for each axis."""
        # A negative root must not pass for None.
        owner = NONE if root is None else root if root >= 0 else root + NONE
        return np.array([self.grid.handle, owner, *self.shape, *_numbered(self.dims)], np.int64)

    def datatype(self, rank: int) -> MPI.Datatype:
        """Return a new, committed datatype for that rank's block within the whole C array. The caller frees it."""
        box = block_of(self.shape, _numbered(self.dims), self.grid.shape, self.grid.comm.Get_coords(rank))
        strides = [self.dtype.itemsize * prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return box_datatype(self.dtype, strides, box)

    def scatter(self, whole: Array | None, root: int | None = 0, out: Array | None = None) -> Array:
        """Return this rank's block of the root's array. On other ranks `whole` is not looked at."""
        given = _unless_none(whole, np.empty((0,) * len(self.shape), self.dtype))
        block: Array = _scatter(self.descriptor(root), given, self._block(out))
        return block

    def gather(self, block: Array, root: int | None = 0, op: str | None = None, out: Array | None = None) -> Array:
        """Return the whole array on the root, and one without elements elsewhere."""
        if out is None:
            is_root = 1 if root is None or root == self.grid.rank else 0
            out = np.empty(tuple([extent * is_root for extent in self.shape]), self.dtype)
        whole: Array = _GATHERS.get(op, _UNKNOWN_GATHER)(self.descriptor(root), block, out)
        return whole

    def redistribute(self, block: Array, to: SubArray, out: Array | None = None) -> Array:
        """Return this rank's block in another layout, whose grid has the same ranks."""
        moved: Array = _redistribute(self.descriptor(), to.descriptor(), block, to._block(out))
        return moved

    def _block(self, out: Array | None) -> Array:
        return np.empty(self.local_shape, self.dtype) if out is None else out


def _numbered(dims: Sequence[int | None]) -> tuple[int, ...]:
    return tuple([NONE if dim is None else dim for dim in dims])


def _unless_none(given: Array | None, default: Array) -> Array:
    return default if given is None else given


# A replacement is called once for each type of `given`, while a traced test for None would not narrow it.
replaces(_unless_none)(lambda b, given, default: _unless_none(given, default))
