"""Grids, scatters, gathers and redistributions against serial NumPy."""

import gc
import itertools
import tempfile
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from numpy.testing import assert_array_equal

import sdfgjit
from sdfgjit import SDFG, Memlet, SDFGBuilder
from sdfgjit_mpi import BlockGather, BlockScatter, Redistribute, process_grid
from sdfgjit_mpi.grids import placements

world = MPI.COMM_WORLD
RANK, SIZE, LAST = world.rank, world.size, world.size - 1


def data(*shape, dtype=float):
    return (np.random.default_rng(0).random(shape) * 100).astype(dtype)


def block(whole, grid, dims):
    for axis, dim in enumerate(dims):
        if dim is not None:
            n, k, parts = whole.shape[axis], grid.coords[dim], grid.shape[dim]
            whole = whole.take(np.arange(n * k // parts, n * (k + 1) // parts), axis)
    return whole


def same(found, expected):
    assert_array_equal(found, expected, strict=True)


def compiled(function, *arguments):
    jitted = sdfgjit.jit(strict=True)(function)
    if SIZE == 1:  # It is slow, and the same for any number of ranks.
        assert (report := jitted.explain(*arguments)).callbacks == (), report
        assert "BlockScatter" in str(jitted.to_sdfg(*arguments, optimize=False))
    return jitted


def check_grids_and_sub_grids():
    grid = process_grid((0, 1, 0))
    assert grid.shape == {1: (1, 1, 1), 2: (2, 1, 1), 3: (3, 1, 1), 4: (2, 1, 2)}[SIZE]
    assert (grid.rank, grid.coords) == (RANK, np.unravel_index(RANK, grid.shape))
    ranks, (i, _, k) = np.arange(SIZE).reshape(grid.shape), grid.coords
    assert grid.sub(0, 1).shape == grid.shape[:2] and grid.sub(0, 1).sub(0).rank == i
    assert grid.sub(0).comm.allgather(RANK) == list(ranks[:, 0, k])
    assert grid.sub(1, 2).comm.allgather(RANK) == list(ranks[i, 0])
    assert process_grid(grid.shape) == grid and grid.sub(0) == grid.sub(0)


def check_scatter_and_gather():
    grid = process_grid((0, 0))
    cases = [((7, 5), (0, 1)), ((5, 7), (1, 0)), ((1, 3), (0, 1)), ((0, 4), (1, 0)), ((3, 2, 5), (None, None, 0))]
    for (shape, dims), root, dtype in zip(cases, itertools.cycle((0, LAST, None)), "dbDf?", strict=False):
        whole, layout, is_root = data(*shape, dtype=dtype), grid.subarray(shape, dtype, dims), root in (None, RANK)
        own = layout.scatter(whole if is_root else None, root)
        same(own, block(whole, grid, dims))
        same(own, whole[layout.slices])
        same(layout.gather(own, root), whole if is_root else np.empty((0,) * len(shape), dtype))


def check_strided_arrays():
    grid = process_grid((0, 0))
    whole, layout = data(12, 14)[::-2, 1::2].T, grid.subarray((7, 6), float)
    rows, columns = layout.local_shape
    padded, result = np.zeros((rows + 2, columns + 2), order="F"), np.zeros((7, 12))
    layout.scatter(whole, LAST, padded[1:-1, 1:-1])
    same(padded, np.pad(block(whole, grid, (0, 1)), 1))
    layout.gather(padded[1:-1, 1:-1], None, out=result[:, ::-2])
    same(result[:, ::-2], whole)
    assert not result[:, ::2].any()
    layout.scatter(whole, out=whole[::-1][:rows, :columns])
    same(whole[::-1][:rows, :columns], padded[1:-1, 1:-1])


def check_gather_reduces_over_unused_dimensions():
    grid = process_grid((0, 0))
    for op, dims, root in (("add", (1, None), LAST), ("maximum", (None, 0), 0), ("multiply", (None, None), None)):
        unused = [dim for dim in (0, 1) if dim not in dims]
        layers = np.floor(data(*(grid.shape[dim] for dim in unused), 5, 3))
        layers[(-1,) * len(unused)][0, 0] = np.nan
        own = block(layers[tuple(grid.coords[dim] for dim in unused)], grid, dims)
        found = grid.subarray((5, 3), float, dims).gather(np.asfortranarray(own), root, op)
        if root in (None, RANK):
            same(found, getattr(np, op).reduce(layers.reshape(-1, 5, 3)))


def check_redistribution():
    square, line, whole = process_grid((0, 0)), process_grid((0,)), data(5, 2, 7, dtype=np.int32)
    cuts = [(square, (0, None, 1)), (square, (None, 1, None)), (line, (None, 0, None)), (line, (None, None, 0))]
    for (grid, dims), (new_grid, new_dims) in itertools.permutations(cuts, 2):
        source, target = (each.subarray(whole.shape, "i", cut) for each, cut in ((grid, dims), (new_grid, new_dims)))
        same(source.redistribute(block(whole, grid, dims), target), block(whole, new_grid, new_dims))


def check_a_datatype_is_a_block():
    whole, grid = data(5, 7), process_grid((0, 0))
    layout = grid.subarray(whole.shape, float, (1, 0))
    datatype, own = layout.datatype(RANK), np.empty(layout.local_shape)
    MPI.COMM_SELF.Sendrecv([whole, 1, datatype], 0, recvbuf=own)
    datatype.Free()
    same(own, block(whole, grid, (1, 0)))


def check_other_communicators_and_freeing():
    half = world.Split(RANK % 2, -RANK)
    grid, whole = process_grid((0, 1), half), data(9 + RANK % 2)
    layout, comms = grid.subarray(whole.shape, float), (grid.comm, grid.sub(0).comm)
    same(layout.scatter(whole), block(whole, grid, (0,)))
    assert grid.rank == half.rank
    half.Free()
    assert comms == (MPI.COMM_NULL,) * 2
    with pytest.raises(ValueError, match="has been freed"):
        layout.scatter(whole)
    placement = placements.Placement((1,), (4,), (0,))
    (datatype,) = placements.parts(placement, placement, 0, whole.dtype, (8,), (8,))[0].message(whole)[-1]
    placements.parts.cache_clear()
    gc.collect()
    assert datatype == MPI.DATATYPE_NULL


def check_everything_inside_a_jitted_function():
    def product(comm, a, x, root):
        grid = process_grid((0, 0), comm)
        blocks, rows = grid.subarray(a.shape, a.dtype), grid.subarray(a.shape, a.dtype, (1, None))
        own = blocks.scatter(a if grid.rank == root else None, root)
        part = grid.subarray(x.shape, x.dtype, (1,)).scatter(x * 2)
        y = grid.subarray(a.shape[:1], a.dtype).gather((own * part).sum(axis=1), None, "add")
        count = np.ones(1)
        grid.sub(1).comm.Allreduce(MPI.IN_PLACE, count)
        return y, blocks.redistribute(own, rows), a[rows.slices], count, grid

    jitted = compiled(product, world, data(2, 2, dtype=int), data(2, dtype=int), 0)
    for comm, n, root in ((world, 7, 0), (world, 1, LAST), (MPI.COMM_SELF, 4, 0)):
        a, x = data(n, 5, dtype=int), data(5, dtype=int)
        y, rows, sliced, count, grid = jitted(comm, a, x, root)
        same(y, a @ (x * 2))
        same(rows, block(a, grid, (1, None)))
        same(sliced, rows)
        assert grid == process_grid((0, 0), comm) and count == grid.shape[1]


def check_layouts_as_arguments_and_errors_in_compiled_code():
    def double(layout, whole, padded):
        layout.scatter(whole, out=padded[1:, ::2])
        padded *= 2
        layout.gather(padded[1:, ::2], None, out=whole)

    whole, layout = data(7, 5), process_grid((0, 0)).subarray((7, 5), float)
    rows, columns = layout.local_shape
    padded = np.zeros((rows + 1, 2 * columns))
    jitted = compiled(double, layout, whole, padded)
    jitted(layout, whole, padded)
    same(whole, 2 * data(7, 5))
    with pytest.raises(ValueError, match=f"scatter, on rank {LAST}: the output has the shape"):
        jitted(layout, whole, padded[RANK == LAST :])


def check_the_builder():
    b = SDFGBuilder("through_rows")
    for name, shape in (("blocks", [6]), ("rows", [6]), ("A", ["N", "M"]), ("B", ["N", "M"])):
        b.add_array(name, shape, np.int64)
    b.add_transient("own", ["n", "m"], np.int64)
    b.add_transient("band", ["k", "M"], np.int64)
    state = None
    for node, ports in (
        (BlockScatter(), ("blocks", "A", "own")),
        (Redistribute(), ("blocks", "rows", "own", "band")),
        (BlockGather("add"), ("rows", "band", "B")),
    ):
        state = b.add_state(after=state)
        added = state.add_node(node)
        for connector, name in zip(node.inputs, ports, strict=False):
            state.add_edge(state.add_read(name), None, added, connector, Memlet(name))
        state.add_edge(added, node.outputs[0], state.add_write(ports[-1]), None, Memlet(ports[-1]))
    with tempfile.TemporaryDirectory() as folder:
        b.build().save(path := Path(folder, "saved.sdfg"))
        sdfg = SDFG.load(path)
    assert "BlockGather" in str(sdfg) and "A" in sdfg.reads() and "B" in sdfg.writes()
    grid, a, result = process_grid((0, 0)), data(7, 5, dtype=np.int64), np.zeros((7, 5), np.int64)
    blocks, rows = grid.subarray(a.shape, a.dtype), grid.subarray(a.shape, a.dtype, (0, None))
    (n, m), (k, _) = blocks.local_shape, rows.local_shape
    sdfg.compile()(blocks=blocks.descriptor(), rows=rows.descriptor(LAST), A=a, B=result, n=n, m=m, k=k)
    same(result, a * grid.shape[1] * (RANK == LAST))


def check_bad_input_raises_on_every_rank():
    grid, whole, is_last = process_grid((0, 0)), data(6, 4), RANK == LAST
    layout = grid.subarray(whole.shape, float)
    own, frozen = whole[layout.slices], np.empty(layout.local_shape)
    frozen.flags.writeable = not is_last
    cases = {
        "do not make a grid": lambda: process_grid((SIZE + is_last, 1)),
        "intracommunicator": lambda: process_grid((0,), MPI.COMM_NULL),
        "not some dimensions": lambda: grid.sub(2 * is_last),
        "only one axis": lambda: grid.subarray((4, 4), float, (1, 1)),
        "dimension of the grid, or None": lambda: grid.subarray((4, 4), float, (-1, 0)),
        "an entry of `dims` for each": lambda: grid.subarray((4, 4), float, (0,)),
        r"rank 0: the input has the shape \(5, 4\), and should have \(6, 4\)": lambda: layout.scatter(whole[1:]),
        "rank 0: the input is of float32": lambda: layout.scatter(whole.astype("f")),
        f"rank {LAST}: the output is read-only": lambda: layout.scatter(whole, out=frozen),
        "the root is not one of": lambda: layout.gather(own, -1 if is_last else 0),
        "not supported": lambda: layout.gather(own.astype(object if is_last else float)),
        "`op` must be": lambda: layout.gather(own, op="mean" if is_last else None),
        "different shapes": lambda: layout.redistribute(own, grid.subarray((4, 6), float)),
    }
    if SIZE > 1:
        alone = process_grid((1,), MPI.COMM_SELF).subarray(whole.shape, float)
        cases["same ranks"] = lambda: layout.redistribute(own, alone)
        cases["disagree.*root=0.*root=1"] = lambda: layout.scatter(whole, int(is_last))
        cases["disagree.*scatter.*gather"] = lambda: layout.gather(own) if is_last else layout.scatter(whole)
    for message, call in cases.items():
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    same(layout.scatter(whole), own)
