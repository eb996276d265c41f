"""The communicators behind grids."""

from __future__ import annotations

from math import prod
from operator import index

from mpi4py import MPI

from sdfgjit_mpi.grids.agreement import agreement, require_intracommunicator
from sdfgjit_mpi.grids.ownership import Owned, made_from


class Topology(Owned):
    """The two communicators of a grid: `comm` is for the user, and `private` carries the blocks."""

    def __init__(self, comm: MPI.Cartcomm) -> None:
        super().__init__()
        self.comm, self.private = comm, comm.Dup()
        self.shape, self.coords = tuple(comm.dims), tuple(comm.coords)

    def sub(self, kept: tuple[int, ...]) -> Topology:
        flags = [dim in kept for dim in range(len(self.shape))]
        return made_from(self.private, kept, lambda: Topology(self.private.Sub(flags)))

    def free(self) -> None:
        self.private.free()
        self.comm.free()


def topology(handle: int) -> Topology:
    return Topology.find(handle, "process grid")


def communicator(handle: int) -> tuple[MPI.Cartcomm]:
    return (topology(handle).comm,)


def create_grid(comm: MPI.Intracomm, *wanted: int) -> tuple[int, ...]:
    """Return the handle, the shape and this rank's coordinates of a grid, in one flat tuple."""
    size = require_intracommunicator(comm).size
    with agreement(comm, "process_grid") as terms:
        terms["shape"] = wanted = tuple(map(index, wanted))
        fixed = prod(filter(None, wanted))
        if not wanted or min(wanted) < 0 or size % fixed or (all(wanted) and fixed != size):
            raise ValueError(f"{size} ranks do not make a grid of shape {wanted}")
    shape = tuple(MPI.Compute_dims(size, wanted))
    grid = made_from(comm, shape, lambda: Topology(comm.Create_cart(shape)))
    return grid.handle, *shape, *grid.coords


def create_sub_grid(handle: int, *kept: int) -> tuple[int, ...]:
    """Return the same as `create_grid`, for the grid that has only the `kept` dimensions of another."""
    grid = topology(handle)
    with agreement(grid.private, "sub") as terms:
        terms["dims"] = kept = tuple(map(index, kept))
        if not kept or list(kept) != [dim for dim in range(len(grid.shape)) if dim in kept]:
            raise ValueError(f"{kept} are not some dimensions of a grid of shape {grid.shape}, in rising order")
    sub = grid.sub(kept)
    return sub.handle, *sub.shape, *sub.coords
