"""Scatter, gather and redistribution. Once the ranks agree that the input is good, each is one Alltoallw."""

from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from sdfgjit.plugin import DTYPES
from sdfgjit_mpi.grids.agreement import agreement
from sdfgjit_mpi.grids.placements import NONE, Placement, described, parts
from sdfgjit_mpi.grids.topologies import Topology, topology
from sdfgjit_mpi.runtime.handles import operation

Array = NDArray[Any]
OPERATIONS = "add", "multiply", "maximum", "minimum"


def block_scatter(layout: Array, whole: Array, block: Array) -> None:
    """Fill each rank's `block` from the root's `whole`."""
    comm = _grid(layout).private
    with agreement(comm, "scatter") as terms:
        blocks, root = described(layout)
        terms.update(shape=blocks.shape, dims=blocks.dims, root=root, dtype=block.dtype)
        _check(blocks.whole_on(root), whole, blocks, block, comm.rank)
    _move(comm, blocks.whole_on(root), whole, blocks, block)


def block_gather(op: str | None, layout: Array, block: Array, whole: Array) -> None:
    """Fill the root's `whole` from the blocks, after combining the copies of each block with `op` if it is given."""
    grid = _grid(layout)
    comm = grid.private
    with agreement(comm, "gather") as terms:
        blocks, root = described(layout)
        terms.update(shape=blocks.shape, dims=blocks.dims, root=root, dtype=block.dtype, op=op)
        if op not in (None, *OPERATIONS):
            raise ValueError(f"`op` must be None or one of {OPERATIONS}")
        _check(blocks, block, blocks.whole_on(root), whole, comm.rank)
    if op and blocks.unused:
        copies = grid.sub(blocks.unused)  # The ranks that hold the same block.
        given, block = np.ascontiguousarray(block), np.empty(block.shape, block.dtype)
        if root == NONE:
            copies.private.Allreduce(given, block, operation(op, block.dtype))
        else:  # To the layer that the root takes its blocks from.
            leader = copies.private.Get_cart_rank([blocks.coords(root)[dim] for dim in blocks.unused])
            copies.private.Reduce(given, block, operation(op, block.dtype), leader)
    _move(comm, blocks, block, blocks.whole_on(root), whole)


def redistribute(layout: Array, new_layout: Array, block: Array, new_block: Array) -> None:
    """Fill each rank's block of the new layout from the blocks of the old one."""
    comm = _grid(layout).private
    with agreement(comm, "redistribute") as terms:
        (source, _), (target, _) = described(layout), described(new_layout)
        terms.update(shape=source.shape, dims=source.dims, to_grid=target.grid, to_dims=target.dims, dtype=block.dtype)
        if comm.Compare(_grid(new_layout).private) not in (MPI.IDENT, MPI.CONGRUENT):
            raise ValueError("the two grids must have the same ranks, in the same order")
        if source.shape != target.shape:
            raise ValueError(f"the layouts are of arrays of different shapes, {source.shape} and {target.shape}")
        _check(source, block, target, new_block, comm.rank)
    _move(comm, source, block, target, new_block)


def _grid(layout: Array) -> Topology:
    """Return the grid that a layout's descriptor names."""
    if layout.dtype != np.int64 or layout.ndim != 1 or layout.size < 4:
        raise ValueError("a layout is the array that `SubArray.descriptor()` gives")
    return topology(int(layout[0]))


def _check(source: Placement, given: Array, target: Placement, out: Array, rank: int) -> None:
    """Raise unless the input and the output suit their placements. An array on a rank that holds nothing is ignored."""
    for role, box, array in (("input", source.box(rank), given), ("output", target.box(rank), out)):
        if box and array.shape != (shape := tuple(each.stop - each.start for each in box)):
            raise ValueError(f"the {role} has the shape {array.shape}, and should have {shape}")
        if box and array.dtype not in DTYPES:
            raise TypeError(f"the {role} has the dtype {array.dtype}, which is not supported")
    if source.box(rank) and target.box(rank) and given.dtype != out.dtype:
        raise TypeError(f"the input is of {given.dtype}, and the output of {out.dtype}")
    if target.box(rank) and not out.flags.writeable:
        raise ValueError("the output is read-only")


def _move(comm: MPI.Intracomm, source: Placement, given: Array, target: Placement, out: Array) -> None:
    """Fill `out` with this rank's part of the target placement."""
    # MPI refuses one address for both buffers, even if one is empty.
    if np.may_share_memory(given, out) or given.ctypes.data == out.ctypes.data:
        given = given.copy()
    dtype = given.dtype if source.owner in (NONE, comm.rank) else out.dtype
    sent, received = parts(source, target, comm.rank, dtype, given.strides, out.strides)
    comm.Alltoallw(sent.message(given), received.message(out))
