"""Resize, one axis after another: each is a gather by a small table of places, with a table of weights."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from sdfgjit.onnx.formulas.table import Flag, Ints, Reals, Tensor, axis_of, defines
from sdfgjit.ops.definition import require

Transformation = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
# With a scale that is a multiple of one over this, the new extent is integer arithmetic, which stays symbolic.
_STEPS = 64


class Zoom(NamedTuple):
    """The change of one axis, from `extent` to `length` places.

    Its scale, `new / old`, is not divided out, so that ties are exact.
    """

    extent: int
    length: int
    new: float
    old: float


@defines("Resize", since=11)
def resize(
    x: Tensor,
    roi: Reals = None,
    scales: Reals = None,
    sizes: Ints = None,
    *,
    coordinate_transformation_mode: Transformation,
    cubic_coeff_a: float,
    exclude_outside: Flag,
    extrapolation_value: float,
    mode: Literal["nearest", "linear", "cubic"],
    nearest_mode: Rounding,
    antialias: Flag = 0,
    axes: tuple[int, ...] | None = None,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
) -> Tensor:
    transformation, crops = coordinate_transformation_mode, coordinate_transformation_mode == "tf_crop_and_resize"
    chosen = _axes(x, axes, mode)
    zooms = _zooms([x.shape[k] for k in chosen], scales, sizes, keep_aspect_ratio_policy)
    require(not crops or (sizes and roi and len(roi) == 2 * len(chosen)), "tf_crop_and_resize needs sizes and a roi")
    y, outside = _channels_last(x), []
    for k, zoom in enumerate(zooms):
        axis, region = _moved(chosen[k], x.ndim), (roi[k], roi[len(chosen) + k]) if crops else (0, 1)
        places = _places(zoom, transformation, region, mode)
        if zoom.new != zoom.old or region[0] != 0 or region[1] != 1:
            if mode == "nearest":
                y = _nearest(y, axis, places, nearest_mode)
            elif antialias:
                y = _filtered(y, axis, places, max(zoom.old / zoom.new, 1.0), mode, cubic_coeff_a, exclude_outside)
            else:
                y = _interpolated(y, axis, places, mode, cubic_coeff_a, exclude_outside)
        if crops:
            outside.append(_along((places < 0) | (places > zoom.extent - 1), axis, x.ndim))
    for mask in outside:
        y = np.where(mask, np.float32(extrapolation_value).astype(x.dtype), y)
    return _channels_second(y)


@defines("Resize", since=10)
def resize_from_the_corner(x: Tensor, scales: Reals, *, mode: Literal["nearest", "linear"]) -> Tensor:
    """Resize of opset 10, which does not say how places are found. These are ONNX Runtime's."""
    y = _channels_last(x)
    for k, zoom in enumerate(_zooms([x.shape[k] for k in _axes(x, None, mode)], scales, None, "stretch")):
        axis, places = _moved(k, x.ndim), _places(zoom, "asymmetric", (0, 1), mode)
        if zoom.new != zoom.old:
            if mode == "nearest":
                y = _nearest(y, axis, np.where(zoom.new < zoom.old, np.ceil(places), places), "floor")
            else:
                y = _interpolated(y, axis, places, mode, 0, 0)
    return _channels_second(y)


def _axes(x: Tensor, axes: tuple[int, ...] | None, mode: str) -> tuple[int, ...]:
    """The axes to resize, counted from the first."""
    if mode != "nearest" and x.dtype.kind != "f":
        raise TypeError(f"Resize in the mode {mode} needs floats, since ONNX does not say how others are rounded")
    chosen = tuple(range(x.ndim)) if axes is None else tuple([axis_of(axis, x.ndim) for axis in axes])
    require(all(chosen[k] not in chosen[:k] for k in range(len(chosen))), "an axis is repeated")
    return chosen


def _channels_last(x: Tensor) -> Tensor:
    """The view with the channels last, as convolutions leave and want them. A gather then moves whole runs of them."""
    return np.moveaxis(x, 1, -1) if x.ndim > 2 else x


def _channels_second(y: Tensor) -> Tensor:
    return np.moveaxis(y, -1, 1) if y.ndim > 2 else y


def _moved(axis: int, rank: int) -> int:
    """Where `_channels_last` puts an axis."""
    return rank - 1 if axis == 1 else max(axis - 1, 0)


def _along(line: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, or a stack of them, shaped to broadcast along one axis."""
    return line[(..., *[None] * (rank - 1 - axis))]


def _zooms(extents: list[int], scales: Any, sizes: Any, policy: str) -> list[Zoom]:
    """The change of each axis, from the scales or the sizes. An empty tensor stands for an input that is left out."""
    require(bool(scales) != bool(sizes), "Resize needs either scales or sizes")
    require(len(scales or sizes) == len(extents), "Resize needs a scale or a size for each axis")
    if scales:
        return [Zoom(n, _scaled(n, scale), scale, 1) for n, scale in zip(extents, scales, strict=True)]
    for n, size in zip(extents, sizes, strict=True):
        require(size >= 0 and (size > 0) == (n > 0), "Resize's sizes must be positive, or 0 for an empty axis")
    if policy == "stretch":
        return [Zoom(n, size, size, n) for n, size in zip(extents, sizes, strict=True)]
    require(min(extents) > 0, "an empty tensor has no aspect ratio")
    new, old = sizes[0], extents[0]
    for n, size in zip(extents[1:], sizes[1:], strict=True):
        if size * old < new * n if policy == "not_larger" else size * old > new * n:
            new, old = size, n
    return [Zoom(n, (2 * n * new + old) // (2 * old), new, old) for n in extents]


def _scaled(extent: int, scale: float) -> int:
    """The new extent of an axis, rounded down."""
    require(0 < scale < math.inf, "Resize's scales must be positive")
    if scale % 1 == 0:
        return extent * int(scale)
    if scale * _STEPS % 1 == 0:
        return extent * int(scale * _STEPS) // _STEPS
    # In the scale's own precision, 0.7 of 10 is 7.
    return int(np.float32(extent) * np.float32(scale))


def _places(zoom: Zoom, transformation: str, region: tuple[float, float], mode: str) -> Tensor:
    """Where each place of the output is in the input."""
    extent, length, steps = zoom.extent, zoom.length, np.arange(zoom.length).astype(np.float64)
    if transformation == "asymmetric":
        return _unscaled(steps, zoom, mode)
    if transformation == "align_corners":
        return steps * (extent - 1) / max(length - 1, 1)
    if transformation == "tf_crop_and_resize":
        # In this form, a region that ends at an edge is not rounded over it.
        (start, end), gone, whole = region, np.where(length > 1, steps, 0.5), max(length - 1, 1)
        return (start * (whole - gone) + end * gone) * (extent - 1) / whole
    if transformation == "tf_half_pixel_for_nn":
        return _unscaled(steps + 0.5, zoom, mode)
    if transformation == "half_pixel_symmetric":
        return _unscaled(steps + 0.5 - length / 2, zoom, mode) + (extent - 1) / 2
    places = _unscaled(steps + 0.5, zoom, mode) - 0.5
    return np.where(length > 1, places, 0.0) if transformation == "pytorch_half_pixel" else places


def _unscaled(steps: Tensor, zoom: Zoom, mode: str) -> Tensor:
    """Places in the output, divided by the scale.

    A scale such as 0.6 was rounded to float32. Rounding the quotient too brings back the ties that were meant.
    """
    exact = steps * zoom.old / zoom.new
    return np.where(zoom.new * _STEPS % 1 == 0, exact, exact.astype(np.float32)) if mode == "nearest" else exact


def _taken(x: Tensor, axis: int, places: Tensor) -> Tensor:
    """The slices at whole-numbered places along an axis. Beyond an edge, the edge goes on."""
    return np.take(x, np.clip(places, 0, x.shape[axis] - 1).astype(np.int64), axis)


def _nearest(x: Tensor, axis: int, places: Tensor, rounding: str) -> Tensor:
    if rounding == "round_prefer_floor":
        return _taken(x, axis, np.ceil(places - 0.5))
    if rounding == "round_prefer_ceil":
        return _taken(x, axis, np.floor(places + 0.5))
    return _taken(x, axis, np.floor(places) if rounding == "floor" else np.ceil(places))


def _weights(distances: Tensor, mode: str, a: float) -> Tensor:
    """The weights of neighbours at these distances: the triangle, or Keys' cubic."""
    d = np.abs(distances)
    if mode == "linear":
        return np.maximum(1 - d, 0)
    return np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, np.where(d < 2, a * (d - 1) * (d - 2) ** 2, 0))


def _tables(
    x: Tensor, axis: int, places: Tensor, reach: int, blur: float, mode: str, a: float, exclude_outside: int
) -> tuple[Tensor, Tensor]:
    """Two tables by neighbour and place in the output: where the neighbour is, and its weight."""
    taps = np.floor(places) + np.arange(1 - reach, 1 + reach)[:, None]
    weights = _weights((taps - places) / blur, mode, a)
    if exclude_outside:
        weights = np.where((taps >= 0) & (taps < x.shape[axis]), weights, 0)
    total = weights.sum(0)
    return taps, (weights / np.where(total == 0, 1, total)).astype(x.dtype)


def _interpolated(x: Tensor, axis: int, places: Tensor, mode: str, a: float, exclude_outside: int) -> Tensor:
    """The linear or cubic interpolation along one axis. Its few terms are written out, so that they fuse."""
    reach = 1 if mode == "linear" else 2
    taps, weights = _tables(x, axis, places, reach, 1, mode, a, exclude_outside)
    terms = [_taken(x, axis, taps[k]) * _along(weights[k], axis, x.ndim) for k in tuple(range(2 * reach))]
    return sum(terms[1:], terms[0])


def _filtered(x: Tensor, axis: int, places: Tensor, blur: float, mode: str, a: float, exclude_outside: int) -> Tensor:
    """The interpolation with a filter `blur` times as wide, so that the number of terms depends on the sizes."""
    reach = math.ceil(blur if mode == "linear" else 2 * blur)
    taps, weights = _tables(x, axis, places, reach, blur, mode, a, exclude_outside)
    return (_taken(x, axis, taps) * _along(weights, axis, x.ndim)).sum(axis)
