"""The same call on the same thread count gives the same bits, whatever was called in between."""

import numpy as np
import pytest

import sdfgjit

EXPONENT = 3.0


def energy(points, weights):
    waves = np.sin(points) ** EXPONENT
    return waves.sum(), waves.sum(axis=0), points @ weights, np.linalg.norm(waves, axis=1), points.T @ points @ weights


def arguments(rows, columns, offset=0):
    rng = np.random.default_rng(0)
    points = np.empty(rows * columns + offset)[offset:].reshape(rows, columns)
    points[...] = rng.normal(size=points.shape)
    return points, rng.normal(size=columns)


@pytest.mark.parametrize("columns", [6, 37])
def test_the_first_run_and_later_ones_agree(columns, monkeypatch):
    compiled = sdfgjit.jit(strict=True, threads=2)(energy)

    def bits(offset=0):
        return [each.tobytes() for each in compiled(*arguments(30_001, columns, offset))]

    first = bits()
    assert bits() == first and bits(offset=1) == first
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "EXPONENT", 2.0)
        compiled(*arguments(500, 5))
    assert bits() == first
