"""Operators that pick, join and pad."""

from typing import Any, Literal

import numpy as np

from sdfgjit.onnx.formulas.table import Flag, Ints, Tensor, axis_of, defines, padded
from sdfgjit.ops.definition import require

Mode = Literal["constant", "reflect", "edge", "wrap"]


@defines("Slice")
def sliced(x: Tensor, starts: Ints, ends: Ints, axes: Ints = None, steps: Ints = None) -> Tensor:
    axes = tuple(range(len(starts))) if axes is None else axes
    steps = (1,) * len(starts) if steps is None else steps
    key = [slice(None)] * x.ndim
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        k = axis_of(axis, x.ndim)
        # Backwards from before the first element, Python takes nothing and ONNX takes that element.
        key[k] = slice(start if step > 0 else max(start, -x.shape[k]), end, step)
    return x[tuple(key)]


@defines("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return np.take(x, indices, axis)


@defines("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    along = axis_of(axis, x.ndim)
    part = x[tuple([slice(None if k == along else indices.shape[k]) for k in range(x.ndim)])]
    return np.take_along_axis(part, indices, along)


@defines("GatherND")
def gather_points(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    require(x.shape[:batch_dims] == indices.shape[:batch_dims], "GatherND's batches differ")
    batches = [np.arange(x.shape[k])[(slice(None),) + (None,) * (indices.ndim - 2 - k)] for k in range(batch_dims)]
    return x[(*batches, *[indices[..., k] for k in range(indices.shape[-1])])]


@defines("Concat")
def concatenate(*parts: Tensor, axis: int) -> Tensor:
    return np.concatenate(parts, axis)


@defines("Split")
def parts_of(x: Tensor, split: Ints = None, *, axis: int, num_outputs: int | None = None, count: int) -> Any:
    before, extent = (slice(None),) * axis_of(axis, x.ndim), x.shape[axis]
    if split is None:
        require(num_outputs == count or (num_outputs is None and extent % count == 0), "Split cannot make such parts")
        size = (extent + count - 1) // count
        split = (size,) * (count - 1) + (extent - size * (count - 1),)
    require(len(split) == count and sum(split) == extent and min(split) >= 0, "Split's sizes do not fit")
    return tuple([x[(*before, slice(sum(split[:k]), sum(split[: k + 1])))] for k in range(count)])


@defines("Pad")
def pad(x: Tensor, pads: Ints, constant: Tensor = None, axes: Ints = None, *, mode: Mode, value: float = 0) -> Tensor:
    axes = tuple(range(x.ndim)) if axes is None else axes
    require(len(pads) == 2 * len(axes), "Pad needs two widths for each axis")
    key, widths = [slice(None)] * x.ndim, [(0, 0)] * x.ndim
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        k = axis_of(axis, x.ndim)
        # A negative width cuts, and may go on into a constant border on the other side.
        widths[k] = (before if before >= 0 else 0, after if after >= 0 else 0)
        start = widths[k][0] - before
        stop = x.shape[k] + after + (widths[k][0] if mode == "constant" else -widths[k][1])
        require(start <= stop, "Pad cuts more than there is")
        key[k] = slice(start, stop)
    if x.ndim == 0:
        return x
    if mode != "constant":
        return np.pad(x[tuple(key)], widths, mode)
    return padded(x, widths, value if constant is None else constant.ravel()[0])[tuple(key)]


@defines("Trilu")
def triangle(x: Tensor, k: Ints = None, *, upper: Flag) -> Tensor:
    require(x.ndim >= 2, "Trilu needs matrices")
    (offset,) = (0,) if k is None else k
    return np.triu(x, offset) if upper else np.tril(x, offset)
