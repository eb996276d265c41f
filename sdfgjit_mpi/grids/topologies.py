"""The communicators behind grids. Each is made once, and lives until the one that it was made from is freed."""

from __future__ import annotations

from functools import cache
from itertools import count
from math import prod
from operator import index

from mpi4py import MPI

from sdfgjit_mpi.grids.agreement import agreement, require_intracommunicator

_by_handle: dict[int, Topology] = {}
_handles = count(1)


class Topology:
    """`comm` is the user's, and `private` carries the blocks. Compiled code knows it by its `handle`."""

    def __init__(self, comm: MPI.Cartcomm) -> None:
        self.comm, self.private, self.handle = comm, comm.Dup(), next(_handles)
        self.shape, self.coords = tuple(comm.dims), tuple(comm.coords)
        _by_handle[self.handle] = self

    def sub(self, kept: tuple[int, ...]) -> Topology:
        made = _made_from(self.private)
        if kept not in made:
            made[kept] = Topology(self.private.Sub([dim in kept for dim in range(len(self.shape))]))
        return made[kept]

    def free(self) -> None:
        del _by_handle[self.handle]
        self.private.free()
        self.comm.free()


def topology(handle: int) -> Topology:
    if handle not in _by_handle:
        raise ValueError("this is no process grid, or the communicator that it was made from has been freed")
    return _by_handle[handle]


def communicator(handle: int) -> tuple[MPI.Cartcomm]:
    return (topology(handle).comm,)


def create_grid(comm: MPI.Intracomm, *wanted: int) -> tuple[int, ...]:
    """Gives the handle, the shape and the coordinates."""
    size = require_intracommunicator(comm).size
    with agreement(comm, "process_grid") as terms:
        terms["shape"] = wanted = tuple(map(index, wanted))
        fixed = prod(filter(None, wanted))
        if not wanted or min(wanted) < 0 or size % fixed or (all(wanted) and fixed != size):
            raise ValueError(f"{size} ranks do not make a grid of shape {wanted}")
    made, shape = _made_from(comm), tuple(MPI.Compute_dims(size, wanted))
    if shape not in made:
        made[shape] = Topology(comm.Create_cart(shape))
    return made[shape].handle, *shape, *made[shape].coords


def create_sub_grid(handle: int, *kept: int) -> tuple[int, ...]:
    """Gives the same as `create_grid`."""
    grid = topology(handle)
    with agreement(grid.private, "sub") as terms:
        terms["dims"] = kept = tuple(map(index, kept))
        if not kept or list(kept) != [dim for dim in range(len(grid.shape)) if dim in kept]:
            raise ValueError(f"{kept} are not some dimensions of a grid of shape {grid.shape}, in rising order")
    sub = grid.sub(kept)
    return sub.handle, *sub.shape, *sub.coords


def _made_from(comm: MPI.Comm) -> dict[tuple[int, ...], Topology]:
    if (made := comm.Get_attr(_key())) is None:
        comm.Set_attr(_key(), made := {})
    assert isinstance(made, dict)
    return made


@cache
def _key() -> int:
    return MPI.Comm.Create_keyval(delete_fn=_free_all)


def _free_all(comm: MPI.Comm, key: int, made: dict[tuple[int, ...], Topology]) -> None:
    for each in made.values():
        each.free()
