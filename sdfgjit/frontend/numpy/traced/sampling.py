"""Sample points, windows and frequencies, written as traced NumPy code."""

from typing import Any

import numpy as np

from sdfgjit.frontend.core.registry import traces
from sdfgjit.frontend.numpy.tracing_aids import unsupported


@traces(np.logspace)
def logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0, dtype: Any = None) -> Any:
    if not np.isscalar(base):
        unsupported("np.logspace with several bases")
    powers = np.power(base, np.linspace(start, stop, num, endpoint))
    if dtype is not None and np.dtype(dtype).kind != "f":
        unsupported("np.logspace of integers, which depend on the last bit of each power")
    return powers if dtype is None else powers.astype(dtype)


@traces(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    if np.ndim(start) or np.ndim(stop) or np.iscomplexobj(start) or np.iscomplexobj(stop):
        unsupported("np.geomspace between arrays or complex numbers")
    if start == 0 or stop == 0:
        raise ValueError("a geometric sequence cannot include zero")
    sign = np.sign(np.float64(start))
    first, last = np.float64(start) / sign, np.float64(stop) / sign
    points = np.logspace(np.log10(first), np.log10(last), num, endpoint)
    if endpoint:
        points[-1:] = last
    points[:1] = first
    return points * sign


def _centred(M: Any) -> Any:
    """Every second integer from 1 - M to M - 1, as floats."""
    if not isinstance(M, (int, np.integer)):
        unsupported("a window whose length is not an integer")
    return np.arange(1 - int(M), int(M), 2).astype(np.float64)


def _cosine(M: Any, turns: float) -> Any:
    """A cosine over a window of M points, which makes `turns` whole turns and peaks in the middle."""
    return np.cos(turns * np.pi * _centred(M) / (M - 1.0))


@traces(np.hanning)
def hanning(M: Any) -> Any:
    return np.where(M == 1, 1.0, 0.5 + 0.5 * _cosine(M, 1.0))


@traces(np.hamming)
def hamming(M: Any) -> Any:
    return np.where(M == 1, 1.0, 0.54 + 0.46 * _cosine(M, 1.0))


@traces(np.blackman)
def blackman(M: Any) -> Any:
    return np.where(M == 1, 1.0, 0.42 + 0.5 * _cosine(M, 1.0) + 0.08 * _cosine(M, 2.0))


@traces(np.bartlett)
def bartlett(M: Any) -> Any:
    return np.where(M == 1, 1.0, 1 - np.abs(_centred(M)) / (M - 1.0))


def _resolution(n: Any, d: Any) -> Any:
    """The step between the frequencies of n samples that are d apart."""
    if not isinstance(n, (int, np.integer)):
        raise ValueError("the number of samples must be an integer")
    return 1.0 / (n * d)


@traces(np.fft.fftfreq)
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    resolution = _resolution(n, d)
    if n < 0:
        raise ValueError("negative dimensions are not allowed")
    cycles = np.arange(int(n))
    return np.where(2 * cycles < int(n), cycles, cycles - int(n)) * resolution


@traces(np.fft.rfftfreq)
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    resolution = _resolution(n, d)
    return np.arange(int(n) // 2 + 1) * resolution


def _half_turn(x: Any, axes: Any, direction: int) -> Any:
    """The array rolled by half of each axis, forwards or backwards."""
    x = np.asarray(x)
    if x.ndim == 0:
        unsupported("shifting a spectrum without axes")
    listed = tuple(range(x.ndim)) if axes is None else axes if isinstance(axes, (tuple, list)) else (axes,)
    return np.roll(x, [direction * (x.shape[axis] // 2) for axis in listed], listed)


@traces(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    return _half_turn(x, axes, 1)


@traces(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _half_turn(x, axes, -1)


@traces(np.fromfunction)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float) -> Any:
    return function(*np.indices(shape, dtype))
