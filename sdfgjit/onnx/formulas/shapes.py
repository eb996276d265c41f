"""Operators that read, change or make shapes."""

import math
from typing import Any, Literal

import numpy as np

from sdfgjit.onnx.formulas.table import Flag, Ints, Tensor, defines
from sdfgjit.ops.definition import require


@defines("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return np.array(x.shape[start:end], np.int64)


@defines("Size")
def size_of(x: Tensor) -> Tensor:
    return np.int64(x.size)


@defines("Reshape")
def reshape(x: Tensor, shape: Ints, *, allowzero: Flag = 0) -> Tensor:
    extents = []
    for k, extent in enumerate(shape):
        require(extent >= -1, "Reshape's shape has a negative extent")
        if not allowzero and k < x.ndim:
            extent = x.shape[k] if extent == 0 else extent
        extents.append(extent)
    return np.reshape(x, extents)


@defines("Flatten")
def flatten(x: Tensor, *, axis: int) -> Tensor:
    require(abs(axis) <= x.ndim, "an axis is out of range")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@defines("Squeeze")
def squeeze(x: Tensor, axes: Ints = None) -> Tensor:
    return np.squeeze(x, axes)


@defines("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return np.expand_dims(x, axes)


@defines("Transpose")
def transpose(x: Tensor, *, perm: tuple[int, ...] | None) -> Tensor:
    return np.transpose(x, perm)


@defines("Expand")
def expand(x: Tensor, shape: Ints) -> Tensor:
    y = np.empty(np.broadcast_shapes(x.shape, shape), x.dtype)
    y[...] = x
    return y


@defines("Tile")
def tile(x: Tensor, repeats: Ints) -> Tensor:
    require(len(repeats) == x.ndim, "Tile needs one count for each axis")
    return np.tile(x, repeats)


@defines("ConstantOfShape")
def filled(shape: Ints, *, value: tuple[Any, Any] | None) -> Tensor:
    return np.zeros(shape, np.float32) if value is None else np.full(shape, value[1], value[0])


@defines("Range")
def number_range(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    """The numbers from `start` up to `limit`. `stash_type` is only for 16-bit floats."""
    first, last, step = start.item(), limit.item(), delta.item()
    if start.dtype.kind != "f":
        return np.arange(first, last, step).astype(start.dtype)
    return (first + np.arange(max(math.ceil((last - first) / step), 0)) * step).astype(start.dtype)


@defines("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    if mode == "DCR":
        blocks = x.reshape(n, b, b, c // (b * b), h, w).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c // (b * b), b, b, h, w).transpose(0, 1, 4, 2, 5, 3)
    return blocks.copy().reshape(n, c // (b * b), h * b, w * b)


@defines("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return x.reshape(n, c, h // b, b, w // b, b).transpose(order).copy().reshape(n, c * b * b, h // b, w // b)
