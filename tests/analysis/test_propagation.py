"""Memlet propagation."""

from random import Random

import pytest
from ir.graphs import N, add, at, graph, i, j, looped, mapped, read, store

from sdfgjit.analysis.accesses import Range
from sdfgjit.analysis.propagation import bound, propagate
from sdfgjit.ir.expr import INT64, cast, compare
from sdfgjit.ir.index import ZERO, as_index, maximum, minimum, symbol
from sdfgjit.ir.nodes import Assign, Branch


def movement(node, container, is_write=False):
    return propagate(node, graph(node).data, is_write)[container]


def test_a_stencil_reads_its_halo():
    node = mapped(i, 1, N - 1, store(at("y", i), add(read("x", i - 1), read("x", i + 1))))
    reading, writing = movement(node, "x"), movement(node, "y", True)
    assert (str(reading.memlet), reading.volume, reading.dynamic) == ("x[0:N]", 2 * (N - 2), False)
    assert (str(writing.memlet), writing.volume, writing.wcr) == ("y[1:N - 1]", N - 2, None)


def test_a_reduction_moves_more_than_it_covers():
    inner = mapped(j, 0, N, store(at("y", i), read("A", i, N - 1 - j), "add"))
    assert str(movement(inner, "A").memlet) == "A[i:i + 1, 0:N]"
    written = movement(mapped(i, 0, N, inner), "y", True)
    assert (str(written.memlet), written.volume, written.wcr) == ("y[0:N]", N * N, "add")


def test_a_plain_store_cancels_the_resolution():
    assert movement(looped(i, 0, N, store(at("y", i), wcr="add"), store(at("y", 0))), "y", True).wcr is None


def test_a_gather_may_read_anything():
    node = mapped(i, 2, 5, Assign("k", cast(read("x", i), INT64)), store(at("y", i), read("A", symbol("k"), i)))
    assert (str(movement(node, "A").memlet), movement(node, "A").volume) == ("A[0:N, 2:5]", as_index(3))


def test_an_access_under_a_branch_is_dynamic():
    node = looped(i, 0, N, Branch(compare("less", read("x", i), 0), (store(at("y", i)),)))
    assert (movement(node, "x").dynamic, movement(node, "y", True).dynamic) == (False, True)


def test_a_tile_is_bounded_by_its_size():
    assert bound(minimum(i + 8, N) - i, [Range("i", ZERO, N)], upper=True) is as_index(8)


@pytest.mark.parametrize("size", [5, 8])
def test_boxes_and_volumes_cover_an_enumeration(size):
    for seed in range(400):
        random = Random(seed)
        start, stop = random.choice([(ZERO, N), (ZERO, i), (i, N), (i // 2, minimum(i + 2, N)), (N - 1 - i, N)])
        shapes = [i, j, N - 1 - j, (i + j) // 2, maximum(i - j, 0), minimum(i, j), i * j // N, j % 3, (N - 1 - i) // 2]
        subsets = {(random.choice(shapes), random.choice(shapes)) for _ in range(2)}
        node = looped(i, 0, N, looped(j, start, stop, *(store(at("A", *subset)) for subset in subsets)))
        found, sizes = movement(node, "A", True), {"N": size}
        rows = [sizes | {"i": row} for row in range(size)]
        points = [row | {"j": k} for row in rows for k in range(start.evaluate(row), stop.evaluate(row))]
        for axis, (low, extent) in enumerate(zip(found.memlet.first().subset, found.memlet.shape, strict=True)):
            covered = range(low.evaluate(sizes), (low + extent).evaluate(sizes))
            assert all(subset[axis].evaluate(point) in covered for subset in subsets for point in points), graph(node)
        assert found.dynamic or found.volume.evaluate(sizes) >= len(points) * len(subsets), graph(node)
