import numpy as np
import pytest

from benchmarks.harness.case import Tolerance
from benchmarks.harness.validation import Outputs, check_drop_in, check_functional, check_listed, compare

TOLERANCE = Tolerance()
X = np.arange(1.0, 7.0)


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (X, X * (1 + 1e-7)),
        ([1e6, 0.0], [1e6, 1e-3]),  # not close in every element, but close in the norm
        ([np.nan, np.inf, 1e6, 0.0], [np.nan, np.inf, 1e6, 1e-3]),
        (X.reshape(2, 3), np.asfortranarray(X.reshape(2, 3))),
        (3, np.array([3])),
        ([], []),
    ],
)
def test_agreement(expected, actual):
    assert compare(expected, actual, TOLERANCE) is None


@pytest.mark.parametrize(
    ("expected", "actual"),
    [
        (X, X * 1.001),
        (X, X[:1]),
        ([1.0, 2.0], [1.0, np.nan]),
        ([np.inf, 1.0], [np.inf, 2.0]),
        ([0.0], [1.0]),
        ([True, False], [True, True]),
        ([1j], [2j]),
        (np.ones(200_000), np.append(np.ones(199_999), 2.0)),
    ],
)
def test_disagreement(expected, actual):
    assert compare(expected, actual, TOLERANCE)


def test_a_drop_in_is_checked_on_what_the_suite_does_not_list():
    reference, actual = Outputs([X], {"a": X, "b": X}), Outputs([X], {"a": X, "b": -X})
    assert check_listed(reference, actual, ["a"], TOLERANCE) is None
    assert check_drop_in(reference, actual, TOLERANCE).startswith("b: relative error")


def test_a_drop_in_keeps_dtypes_and_the_number_of_results():
    assert "float32" in check_drop_in(Outputs([X], {}), Outputs([X.astype(np.float32)], {}), TOLERANCE)
    assert "returned 0" in check_drop_in(Outputs([X], {}), Outputs([], {}), TOLERANCE)


def test_a_functional_port_returns_its_updates_in_any_order():
    reference = Outputs([], {"a": X, "b": -X})
    assert check_functional(reference, Outputs([-X, X[:2], X], {}), ["a", "b"], TOLERANCE) is None
    assert check_functional(reference, Outputs([X, X], {}), ["a", "b"], TOLERANCE).startswith("b:")
