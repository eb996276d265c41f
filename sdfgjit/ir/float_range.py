"""Run-time tests that a reordered sum of products has stayed within the range of its dtype.

An overflow shows in the result, as an element that is not finite. An underflow leaves no trace there, so it is ruled
out by the sizes of the factors.
"""

from functools import partial, reduce

import numpy as np

from sdfgjit.ir.expr import BOOL, Expr, compare, constant, operation, select


def is_finite(value: Expr) -> Expr:
    return operation("isfinite", BOOL, value)


def magnitude(value: Expr) -> Expr:
    """The absolute value, which for a complex number is real."""
    return operation("absolute", np.finfo(value.dtype).dtype, value)


def shrinkage(factor: Expr) -> Expr:
    """The size by which a factor can make a product small. A product with zero is exact, so zero counts as 1."""
    size = magnitude(factor)
    return select(compare("equal", size, 0), constant(1, size.dtype), size)


def is_clear_of_underflow(*sizes: Expr) -> Expr:
    """Whether the product of the sizes is so large that a subnormal error is less than its rounding."""
    dtype = sizes[0].dtype
    info = np.finfo(dtype)
    least = reduce(partial(operation, "multiply", dtype), sizes)
    return compare("greater_equal", least, constant(info.smallest_normal / info.eps, dtype))
