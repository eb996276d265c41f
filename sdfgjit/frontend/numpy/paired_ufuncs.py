"""Ufuncs with two results."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import BOOL, Expr, constant, operation, select


def _fraction(dtype: DType, x: Expr) -> Expr:
    """The fractional part for `np.modf`. It has the sign of x, and is zero for an infinity."""
    rest = operation("subtract", dtype, x, operation("trunc", dtype, x))
    return operation("copysign", dtype, select(operation("isinf", BOOL, x), constant(0, dtype), rest), x)


def _apply(
    ufunc: np.ufunc,
    kernels: Sequence[ufuncs.Kernel],
    b: Builder,
    *operands: Value,
    out: Value = (None, None),
    where: Value = True,
) -> Value:
    """Call a ufunc with two results. Each kernel takes its result's dtype, and then the operands' elements."""
    if len(operands) == ufunc.nargs and out == (None, None):
        operands, out = operands[:-2], operands[-2:]
    if len(operands) != ufunc.nin or not isinstance(out, tuple) or len(out) != 2:
        raise UnsupportedError(f"this form of {ufunc.__name__}", "give both outputs, or none")
    targets = [ufuncs.output(b, each) for each in out]
    if targets.count(None) == 1 or (None in targets and where is not True):
        raise UnsupportedError(f"{ufunc.__name__} with only some of its outputs", "give both outputs")
    operands = tuple(ufuncs.operand(b, each) for each in operands)
    wanted = [None if each is None else each.dtype for each in targets]
    with b.running_python():
        resolved = ufunc.resolve_dtypes((*ufuncs.operand_types(operands), *wanted))
    *dtypes, first, second = map(v.supported, resolved)
    results = tuple(
        ufuncs.compute(b, partial(kernel, result), operands, dtypes, result)
        for kernel, result in zip(kernels, (first, second), strict=True)
    )
    if None in targets:
        return results
    # The first output may be an operand, or the mask.
    mask = where if where is True else arrays.converted(b, ufuncs.as_mask(b, where), BOOL)
    for own, other in zip(*(each.shape for each in out), strict=False):
        arrays.check_extents_equal(b, own, other, "outputs of extents {} and {} do not match")
    arrays.store_pending(b)
    return tuple(ufuncs.deliver(b, result, target, mask) for result, target in zip(results, targets, strict=True))


replaces(np.divmod)(partial(_apply, np.divmod, [partial(operation, "floor_divide"), partial(operation, "remainder")]))
replaces(np.frexp)(partial(_apply, np.frexp, [partial(operation, "mantissa"), partial(operation, "exponent")]))
replaces(np.modf)(partial(_apply, np.modf, [_fraction, partial(operation, "trunc")]))
