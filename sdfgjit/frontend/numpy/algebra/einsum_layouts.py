"""The memory order of an optimized `np.einsum`, which NumPy is asked for on small arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.scalars import to_constant
from sdfgjit.frontend.core.values import ArrayValue
from sdfgjit.ir.expr import equal


def optimized_layout(b: Builder, subscripts: str, operands: Sequence[ArrayValue], optimize: Any) -> list[int]:
    """The axes of the result, slowest first. They follow from the order in which the operands are combined."""
    is_given = isinstance(optimize, (list, tuple)) and optimize[0] == "einsum_path"
    if len(operands) > 2 and not is_given:
        role = "an extent that decides the path of np.einsum"
        shapes = [[to_constant(b, v.integer(extent), role) for extent in each.shape] for each in operands]
        with b.running_python():
            optimize, _ = np.einsum_path(subscripts, *(np.broadcast_to(0, s) for s in shapes), optimize=optimize)
    samples = [_sample(b, each) for each in operands]
    with b.running_python():
        strides = np.einsum(subscripts, *samples, optimize=optimize).strides
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def _sample(b: Builder, array: ArrayValue) -> NDArray[Any]:
    """A small array with the same axis order, and the same axes of one element."""
    shape = [1 if b.facts.decide(equal(array.shape[axis], 1)) else 2 for axis in array.order]
    return np.ones(shape, array.dtype).transpose(np.argsort(array.order))
