"""Memlets name the same elements as NumPy's views."""

import numpy as np
import pytest
from ir.graphs import N, at, i

from sdfgjit.ir.data import dense_strides
from sdfgjit.ir.index import ONE, ZERO, as_index
from sdfgjit.ir.memlet import Memlet, axes

p, q = axes(2)
CUBE = np.arange(4 * 5 * 6).reshape(4, 5, 6)
SHAPE = tuple(map(as_index, CUBE.shape))
STRIDES = dense_strides(SHAPE, range(3))
WHOLE = Memlet.whole("A", SHAPE)


def view(memlet, position, *shape):
    return memlet.view(position, [as_index(extent) for extent in shape])


@pytest.mark.parametrize(
    ("memlet", "expected"),
    [
        (WHOLE, CUBE),
        (WHOLE.permuted((1, 2, 0)), CUBE.transpose(1, 2, 0)),
        (view(WHOLE, [ONE, p + 1, 5 - 2 * q], 3, 3), CUBE[1, 1:4, ::-2]),
        (view(WHOLE, [p, p, ZERO], 4), CUBE[:, :, 0].diagonal()),
        (view(WHOLE, [q, ONE, ONE], 2, 4), np.broadcast_to(CUBE[:, 1, 1], (2, 4))),
        (view(WHOLE.permuted((2, 0, 1)), [q + 1, ONE, 2 * p], 3, 4), CUBE[1, ::2, 1:5]),
    ],
    ids=["whole", "permuted", "sliced", "diagonal", "broadcast", "composed"],
)
def test_elements_strides_and_volume(memlet, expected):
    for position in np.ndindex(expected.shape):
        element = memlet.at([as_index(k) for k in position])
        assert element.address(STRIDES) is as_index(expected[position])
    assert [stride.offset * CUBE.itemsize for stride in memlet.strides(STRIDES)] == list(expected.strides)
    assert memlet.volume is as_index(expected.size)
    assert memlet.first().address(STRIDES) is as_index(expected.flat[0])


def test_an_uneven_subset_has_no_strides():
    with pytest.raises(ValueError, match="not evenly strided"):
        Memlet("x", (p // 2,), (N,)).strides((ONE,))


def test_placeholders_are_not_symbols():
    row = Memlet("A", (i, p + 1), (N - 1,))
    assert row.symbols == {"i", "N"}
    assert row.substitute({"i": N - 1, "N": i}) is Memlet("A", (N - 1, p + 1), (i - 1,))


@pytest.mark.parametrize(
    ("memlet", "text"),
    [
        (at("s"), "s"),
        (at("A", i, 0), "A[i, 0]"),
        (Memlet("A", (i, p + 1), (N - 1,)), "A[i, 1:N]"),
        (Memlet("x", (2 * p,), (N,)), "x[0:2*N:2]"),
        (Memlet.whole("A", (N, i)).permuted((1, 0)), "A[0:N, 0:i] as [i, N]_1_0"),
    ],
)
def test_text(memlet, text):
    assert str(memlet) == text
