"""Compares a framework's results with NumPy's. Each check returns why they differ, or None if they agree."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.harness.case import Tolerance

_CHUNK = 1 << 16


@dataclass(frozen=True)
class Outputs:
    """What a call returned, and its array arguments afterwards."""

    returned: list[Any]
    arrays: dict[str, Any]

    def labelled(self, names: Iterable[str]) -> list[tuple[str, Any]]:
        """The returned values, then the arrays among `names`."""
        returned = [(f"result {position}", value) for position, value in enumerate(self.returned)]
        return returned + [(name, self.arrays[name]) for name in names if name in self.arrays]

    def only(self, names: Collection[str]) -> "Outputs":
        """The same outputs, with only the arrays among `names`."""
        return Outputs(self.returned, {name: array for name, array in self.arrays.items() if name in names})


def as_list(result: Any) -> list[Any]:
    """The values that a call returned: none, one or several."""
    if result is None:
        return []
    return list(result) if isinstance(result, tuple | list) else [result]


def compare(expected: Any, actual: Any, tolerance: Tolerance) -> str | None:
    """Compares two values by NPBench's rule: all elements are close, or the relative error in the 2-norm is small."""
    expected, actual = np.atleast_1d(expected, actual)  # DaCe returns a scalar as an array of one element
    if expected.shape != actual.shape:
        return f"shape {actual.shape}, expected {expected.shape}"
    if all(
        np.array_equal(want, got) or np.allclose(want, got, tolerance.rtol, tolerance.atol, equal_nan=True)
        for want, got in _chunks(expected, actual)
    ):
        return None
    error = _relative_error(expected, actual)
    return None if error < tolerance.norm_error else f"relative error {error:.2g}"


def check_drop_in(reference: Outputs, actual: Outputs, tolerance: Tolerance) -> str | None:
    """Checks that every returned value and every array argument has NumPy's shape, dtype and values."""
    if len(actual.returned) != len(reference.returned):
        return f"returned {len(actual.returned)} values, expected {len(reference.returned)}"
    pairs = zip(reference.labelled(reference.arrays), actual.labelled(reference.arrays), strict=True)
    for (label, expected), (_, value) in pairs:
        want, got = np.asarray(expected), np.asarray(value)
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"{label}: {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
        if reason := compare(want, got, tolerance):
            return f"{label}: {reason}"
    return None


def check_listed(reference: Outputs, actual: Outputs, listed: Iterable[str], tolerance: Tolerance) -> str | None:
    """Checks the returned values and then the listed arguments, in order. A port need not return an argument."""
    pairs = zip(reference.labelled(listed), actual.labelled(listed), strict=False)
    for (label, expected), (_, value) in pairs:
        if reason := compare(expected, value, tolerance):
            return f"{label}: {reason}"
    return "returned nothing" if reference.returned and not actual.labelled(listed) else None


def check_functional(reference: Outputs, actual: Outputs, updated: Iterable[str], tolerance: Tolerance) -> str | None:
    """Checks a port with immutable arrays, which returns what the kernel updates: in any order, and among others."""
    if reference.returned:
        return check_listed(reference, actual, (), tolerance)
    for name in updated:
        if all(compare(reference.arrays[name], value, tolerance) for value in actual.returned):
            return f"{name}: no returned value matches"
    return None


def _chunks(expected: np.ndarray, actual: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Both arrays in cache-sized pieces, since the temporaries of a whole gigabyte take longer than the kernel."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    yield from np.nditer((expected, actual), flags, buffersize=_CHUNK)


def _relative_error(expected: np.ndarray, actual: np.ndarray) -> float:
    error = size = 0.0
    wide = np.result_type(expected, actual, np.float64)
    with np.errstate(all="ignore"):
        for want, got in _chunks(expected, actual):
            differs = (want != got) & ~(np.isnan(want) & np.isnan(got))
            # Not np.linalg.norm: it would wake BLAS threads, which then compete with the timed calls.
            error += np.sum(np.abs(want.astype(wide) - got) ** 2, where=differs)
            size += np.sum(np.abs(want.astype(wide)) ** 2, where=np.isfinite(want))
    return math.sqrt(error / size) if size else math.inf
