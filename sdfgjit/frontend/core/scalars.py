"""Conversions of scalars, and arithmetic on Python's own numbers."""

import operator
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import natives
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.arrays import reader
from sdfgjit.frontend.core.branching import conditional, distribute
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.encoded import Encoded
from sdfgjit.frontend.core.facts import integer_limits
from sdfgjit.frontend.core.float_formulas import real_power
from sdfgjit.frontend.core.integers import Origin, WideInteger, from_words, range_of
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.retracing import NeedsConstant, Treatment
from sdfgjit.frontend.core.values import ArrayValue, Choice, Number, Value
from sdfgjit.frontend.wide import words as w
from sdfgjit.frontend.wide.division import as_float
from sdfgjit.frontend.wide.words import INT64_RANGE, UINT64, Words
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INT64,
    TRUE,
    Constant,
    Expr,
    all_of,
    any_of,
    at_most,
    cast,
    compare,
    constant,
    equal,
    index_of,
    index_value,
    negation,
    operation,
)
from sdfgjit.ir.index import ZERO, Index, product
from sdfgjit.ir.nodes import Outcome
from sdfgjit.ir.operations import COMPARISONS

EXACT_IN_FLOAT = 2**53
_DIVISIONS = ("divide", "floor_divide", "remainder")
_INEXACT = "an integer is too large to be exact as a float"
_POLYNOMIAL: dict[str, Callable[..., Index]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "negative": operator.neg,
    "invert": lambda index: -index - 1,
}  # fmt: skip


def has_truth(value: Value) -> bool:
    """Whether the value's truth can be had without a callback."""
    if isinstance(value, Choice):
        return all(map(has_truth, value.parts))
    if isinstance(value, Encoded):  # An array's truth is not that of its length.
        return value.python_class in (str, bytes)
    if isinstance(value, (v.Foreign, v.Opaque)):
        kind = v.class_of(value)
        return kind is not None and not hasattr(kind, "__bool__") and not hasattr(kind, "__len__")
    return not isinstance(value, v.Range)


def truth(b: Builder, value: Value) -> Expr:
    """The condition that `bool(value)` is true."""
    if isinstance(value, Choice):
        return v.expr_of(distribute(b, lambda member: v.number(bool, truth(b, member)), value))
    if isinstance(value, ArrayValue):
        size = value.size
        b.check(equal(size, 1), ValueError, "The truth value of an array with {} elements is ambiguous", size)
        return cast(b.load(reader(b, value)([ZERO] * value.ndim)), BOOL)
    if isinstance(value, NativeValue) and has_truth(value):
        return truth(b, natives.required(b, len if hasattr(value.python_class, "__len__") else bool, value))
    if isinstance(value, WideInteger):
        return compare("not_equal", w.union_of(value.words.parts), 0)
    if isinstance(value, Number):
        return value.expr if value.expr.dtype == BOOL else compare("not_equal", value.expr, 0)
    if not has_truth(value):
        raise UnsupportedError(f"the truth of {v.describe(value)}", "compare it with None instead")
    return constant(bool(value), BOOL)


def is_integer(value: Value) -> bool:
    """Whether `operator.index` takes the value."""
    if isinstance(value, ArrayValue):
        return not value.shape and value.dtype.kind in "iu"
    return v.is_number(value) and issubclass(v.kind_of(value), (int, np.integer))


def to_index(b: Builder, value: Value) -> Index:
    """The value as `operator.index` would take it, in the index algebra."""
    if isinstance(value, Choice):
        return to_index(b, distribute(b, lambda member: v.integer(to_index(b, member)), value))
    if isinstance(value, (v.Opaque, NativeValue)):
        raise UnsupportedError(f"{v.describe(value)} as an integer", "convert it with int")
    if isinstance(value, Enum) and isinstance(value, int):
        value = int(value)
    if not is_integer(value):
        b.fail(TypeError, f"{v.describe(value)} cannot be interpreted as an integer")
    if isinstance(value, WideInteger):
        check_fits_64_bits(b, w.fits(value.words, INT64_RANGE))
        return b.index(value.words.at(0), bounds=value.words.assuming(INT64_RANGE).bounds)
    expr = b.load(reader(b, value)(())) if isinstance(value, ArrayValue) else v.expr_of(value)
    if expr.dtype == np.uint64:
        check_fits_64_bits(b, compare("less", expr, 2**63))
    return b.facts.canonical(b.index(expr))


def to_constant(b: Builder, value: Value, role: str) -> int:
    """The value of an integer that tracing has to know. Another value at a later call compiles again.

    `role` names it in the error for one that the arguments do not determine.
    """
    known = b.facts.fix(to_index(b, value))
    if known is None:
        raise NeedsConstant(f"{role} is known only at run time", "make it a constant or an argument")
    return known


def to_flag(b: Builder, value: Value, role: str) -> bool:
    """The truth of a value that tracing has to know, as for `to_constant`."""
    known = b.facts.decide(truth(b, value))
    if known is None:
        raise NeedsConstant(f"{role} is known only at run time", "make it a constant or a bool argument")
    return known


def check_fits_64_bits(b: Builder, condition: Expr) -> None:
    """Hand the call over to Python where the condition fails, because an integer outgrows 64 bits."""
    b.check(condition, OverflowError, "a Python integer needs more than 64 bits", outcome=Outcome.RERUN)


def check_python_agrees(b: Builder, condition: Expr, message: str) -> None:
    """Hand the call over to Python where the condition fails, because its result has another type or precision."""
    b.check(condition, ArithmeticError, f"compiled code cannot go on: {message}", outcome=Outcome.RERUN)


def to_dtype(b: Builder, value: Value, dtype: DType, checked: bool = False) -> Expr:
    """A scalar as NumPy converts it. Python's numbers, and with `checked` NumPy's too, must fit an integer dtype."""
    if isinstance(value, Choice):
        return v.expr_of(distribute(b, lambda x: v.number(dtype.type, to_dtype(b, x, dtype, checked)), value))
    if isinstance(value, WideInteger):
        return _wide_to_dtype(b, value, dtype)
    kind = v.kind_of(value)
    source = v.PYTHON_DTYPES.get(kind) or v.dtype_of(value)
    if isinstance(value, Number) and value.wide is not None and value.wide.dtype == dtype:
        return value.wide
    if kind is complex and dtype.kind not in "cb":
        b.fail(TypeError, f"a complex number cannot be converted to {dtype}")
    if dtype.kind in "iu" and source.kind in "iuf" and (kind in v.PYTHON_DTYPES or (checked and dtype.kind == "i")):
        if not isinstance(v.plain(value), Number):
            with b.running_python():
                return constant(dtype.type(int(v.plain(value))), dtype)
        _check_range(b, b.materialize(v.expr_of(value)), dtype)
    return v.expr_of(value, dtype)


def _wide_to_dtype(b: Builder, value: WideInteger, dtype: DType) -> Expr:
    if dtype.kind not in "iu":
        return truth(b, value) if dtype == BOOL else cast(as_float(value.words), dtype)

    b.check(w.fits(value.words, integer_limits(dtype)), OverflowError, f"Python integer out of bounds for {dtype}")
    return cast(value.words.at(0), dtype)


def inexact(b: Builder, value: Value, dtype: DType = FLOAT64) -> Expr:
    """A number as a float or a complex number."""
    return _wide_to_dtype(b, value, dtype) if isinstance(value, WideInteger) else v.expr_of(value, dtype)


def _check_range(b: Builder, expr: Expr, dtype: DType) -> None:
    """Have the program raise unless the number fits the integer dtype."""
    low, high = integer_limits(dtype)
    if expr.dtype.kind == "f":
        wide = _without_nan(b, expr)
        above = compare("greater_equal", operation("trunc", FLOAT64, wide), low)
        b.check(all_of(above, compare("less", wide, high + 1)), OverflowError, f"a float is out of bounds for {dtype}")
        return
    own, message = np.iinfo(expr.dtype), f"Python integer {{}} out of bounds for {dtype}"
    if low > own.min:
        b.check(compare("greater_equal", expr, low), OverflowError, message, expr)
    if high < own.max:
        b.check(compare("less_equal", expr, high), OverflowError, message, expr)


def _without_nan(b: Builder, expr: Expr) -> Expr:
    """A float as a double, checked not to be NaN before it becomes an integer."""
    wide = cast(expr, FLOAT64)
    b.check(compare("equal", wide, wide), ValueError, "cannot convert float NaN to integer")
    return wide


def to_python_integer(b: Builder, expr: Expr) -> Value:
    """The value of `int(x)`, checked to fit int64."""
    if expr.dtype.kind == "f":
        expr = _without_nan(b, b.materialize(expr))
        check_fits_64_bits(b, compare("less", operation("absolute", FLOAT64, expr), 2**63))
    elif expr.dtype == np.uint64:
        check_fits_64_bits(b, compare("less", expr, 2**63))
    elif expr.dtype != INT64:
        return v.integer(b.index(expr))
    return v.number(int, cast(expr, INT64))


def python_arithmetic(b: Builder, name: str, kind: type, *operands: Value) -> Value:
    """The result, of type `kind`, of the operation that the ufunc `name` stands for, on Python's numbers."""
    kinds = {v.kind_of(operand) for operand in operands}
    if all(issubclass(each, int) for each in kinds):
        if kind is bool and name not in COMPARISONS:
            return v.number(bool, operation(name, BOOL, *map(v.expr_of, operands)))
        exprs = [_as_int64(b, operand) for operand in operands]
        return _integer_power(b, *exprs) if name == "power" else _integer_arithmetic(b, name, exprs)
    dtype = COMPLEX128 if any(issubclass(each, complex) for each in kinds) else FLOAT64
    exprs = [inexact(b, operand, dtype) for operand in operands]
    if name in COMPARISONS:
        for operand in operands:
            if v.kind_of(operand) is int:
                # Python compares exactly. Rounding the integer matters only if that makes the two equal.
                is_safe = any_of(_is_exact_in_float(b, operand), compare("not_equal", exprs[0], exprs[1]))
                check_python_agrees(b, is_safe, _INEXACT)
    if name in _DIVISIONS:
        exprs[1] = _divisor(b, exprs[1], f"{kind.__name__} division by zero")
    if name == "power":
        return v.number(kind, checked_power(b, exprs[0], exprs[1]))
    result = operation(name, v.PYTHON_DTYPES[kind], *exprs)
    if name == "absolute" and dtype == COMPLEX128:
        result = b.materialize(result)
        check_no_overflow(b, result, *exprs)
    return v.number(kind, result)


def _divisor(b: Builder, expr: Expr, message: str) -> Expr:
    """The expression, computed once and checked not to be zero."""
    divisor = b.materialize(expr)
    b.check(compare("not_equal", divisor, 0), ZeroDivisionError, message)
    return divisor


def check_no_overflow(b: Builder, result: Expr, *operands: Expr, error: type[Exception] = OverflowError) -> None:
    """Have the program raise if finite operands gave an infinite result."""
    are_finite = (operation("isfinite", BOOL, each) for each in operands)
    b.check(negation(all_of(operation("isinf", BOOL, result), *are_finite)), error, "Numerical result out of range")


def checked_power(b: Builder, base: Expr, exponent: Expr, domain_error: type[Exception] | None = None) -> Expr:
    """Python's `**`, or with a `domain_error` for its poles and complex results, `math.pow`."""
    dtype, base, exponent = base.dtype, b.materialize(base), b.materialize(exponent)
    if dtype == COMPLEX128:
        result = b.materialize(operation("power", dtype, base, exponent))
        check_python_agrees(b, operation("isfinite", BOOL, result), "a complex power is not finite")
        return result
    pole = all_of(compare("less", exponent, 0), operation("isfinite", BOOL, exponent), compare("equal", base, 0))
    b.check(negation(pole), domain_error or ZeroDivisionError, "0.0 cannot be raised to a negative power")
    is_finite = all_of(*(operation("isfinite", BOOL, each) for each in (exponent, base)))
    is_fraction = compare("not_equal", operation("floor", dtype, exponent), exponent)
    is_complex = all_of(is_fraction, compare("less", base, 0), is_finite)
    if domain_error:
        b.check(negation(is_complex), domain_error, "math domain error")
    else:
        check_python_agrees(b, negation(is_complex), "a negative float to a fractional power is complex")
    result = b.materialize(real_power(base, exponent))
    check_no_overflow(b, result, base, exponent)
    return result


def _integer_power(b: Builder, base: Expr, exponent: Expr) -> Value:
    """The power of two integers: an integer, but a float if the exponent is negative."""
    base, exponent = b.materialize(base), b.materialize(exponent)

    def whole() -> Value:
        return _integer_arithmetic(b, "power", [base, exponent])

    def fraction() -> Value:
        return v.number(float, checked_power(b, cast(base, FLOAT64), cast(exponent, FLOAT64)))

    is_whole = compare("greater_equal", exponent, 0)
    return whole() if b.facts.assume(is_whole) else conditional(b, is_whole, whole, fraction)


def _as_int64(b: Builder, value: Value) -> Expr:
    """The integer as an expression, which is in the index algebra if the arguments determine it."""
    expr = v.expr_of(value, INT64)
    return index_value(b.index(expr)) if b.is_fixed(expr) else expr


def _is_exact_in_float(b: Builder, value: Value) -> Expr:
    """The condition that a double holds the integer exactly."""
    if isinstance(value, WideInteger):
        return w.fits(value.words, (-EXACT_IN_FLOAT, EXACT_IN_FLOAT))
    known = v.plain(value)
    if not isinstance(known, Number):
        return constant(float(known) == known, BOOL)
    expr = known.expr
    if max(map(abs, range_of(b, expr))) <= EXACT_IN_FLOAT:
        return TRUE
    return all_of(compare("greater_equal", expr, -EXACT_IN_FLOAT), compare("less_equal", expr, EXACT_IN_FLOAT))


def _integer_arithmetic(b: Builder, name: str, exprs: list[Expr]) -> Value:
    """The result of an operation on int64, with the errors that Python raises."""
    if name in COMPARISONS:
        return v.number(bool, compare(name, *exprs))
    if name == "positive":
        return v.number(int, exprs[0])
    if name in _DIVISIONS:
        exprs[1] = _divisor(b, exprs[1], "division by zero")
    if name == "divide":
        # Python rounds the quotient once. So does rounding the dividend, if the divisor is a power of two.
        if not (isinstance(exprs[1], Constant) and int(exprs[1].value).bit_count() == 1):
            check_python_agrees(b, all_of(*(_is_exact_in_float(b, v.number(int, each)) for each in exprs)), _INEXACT)
        return v.number(float, operation(name, FLOAT64, *(cast(expr, FLOAT64) for expr in exprs)))
    if name in ("left_shift", "right_shift"):
        b.check(compare("greater_equal", exprs[1], 0), ValueError, "negative shift count")
    if (polynomial := _as_polynomial(b, name, exprs)) is not None:
        return v.integer(polynomial)
    return _checked_integer_operation(b, name, [b.materialize(expr) for expr in exprs])


def _as_polynomial(b: Builder, name: str, exprs: list[Expr]) -> Index | None:
    """The result in the index algebra, if it belongs there and cannot overflow."""
    indices = [index for index in map(index_of, exprs) if index is not None]
    if len(indices) < len(exprs):
        return None
    left, right = indices[0], indices[-1]
    if name in _POLYNOMIAL:
        result = _POLYNOMIAL[name](*indices)
    elif name == "floor_divide":
        result = left // right
    elif name == "remainder" and right.is_constant and right.offset > 0:
        return left % right if max(map(abs, b.facts.interval(left))) < 2**61 else None
    elif name == "power" and right.is_constant and 0 <= right.offset <= 4:
        result = product([left] * right.offset)
    elif name == "right_shift" and right.is_constant and right.offset < 62:
        result = left // 2**right.offset
    elif name == "left_shift" and right.is_constant and right.offset < 62:
        result = left * 2**right.offset
    else:
        return None
    low, high = b.facts.interval(result)
    return result if INT64_RANGE[0] <= low and high <= INT64_RANGE[1] and len(result.terms) <= 16 else None


def _checked_integer_operation(b: Builder, name: str, exprs: list[Expr]) -> Value:
    """The result of an operation on int64, checked not to have overflowed."""
    left, right = exprs[0], exprs[-1]
    result = operation(name, INT64, *exprs)
    fits: Expr = TRUE
    bounds = None
    if name in ("add", "subtract", "multiply"):
        fits = negation(operation(f"{name}_overflows", BOOL, left, right))
    elif name in ("negative", "absolute"):
        fits = compare("not_equal", left, INT64_RANGE[0])
    elif name == "floor_divide":
        fits = any_of(compare("not_equal", right, -1), compare("not_equal", left, INT64_RANGE[0]))
    elif name == "left_shift":
        if w.magnitude_bits(range_of(b, left)) + range_of(b, right)[1] > 63:
            fits = compare("equal", operation("right_shift", INT64, result, right), left)
    elif name == "power":
        estimate = operation("power", FLOAT64, cast(left, FLOAT64), cast(right, FLOAT64))
        fits = compare("less", operation("absolute", FLOAT64, estimate), constant(9.2e18, FLOAT64))
        if b.facts.assume(compare("greater_equal", left, 1)):
            bounds = (1, INT64_RANGE[1])
    elif name == "remainder" and (divisor := index_of(right)) and b.facts.assume(at_most(1, divisor)):
        remainder = b.index(result, "remainder", (0, max(b.facts.interval(divisor)[1] - 1, 0)))
        b.facts.learn(at_most(remainder + 1, divisor))
        return v.integer(remainder)
    elif name == "bitwise_and":
        masks = [high for low, high in (range_of(b, each) for each in exprs) if low >= 0]
        bounds = (0, min(masks)) if masks else None
    check_fits_64_bits(b, fits)
    return v.integer(b.index(result, bounds=bounds)) if bounds else v.number(int, result)


def one_or_several(value: Value) -> Sequence[Value]:
    """The members of an argument that is a tuple or list, or else the argument alone."""
    return value if isinstance(value, (tuple, list)) else [value]


def to_shape(b: Builder, value: Value) -> tuple[Index, ...]:
    """The extents of a shape as it is given, not yet checked for their sign."""
    if isinstance(value, ArrayValue) and value.ndim == 1:
        raise UnsupportedError("a shape given as an array", "pass a tuple")
    return tuple(to_index(b, part) for part in one_or_several(value))


def to_axis(b: Builder, value: Value, ndim: int) -> int:
    """A constant axis, counted from the first."""
    axis = to_constant(b, value, "the axis")
    if not -ndim <= axis < ndim:
        b.fail(np.exceptions.AxisError, f"axis {axis} is out of bounds for array of dimension {ndim}")
    return axis % ndim


def to_axes(b: Builder, value: Value, ndim: int) -> tuple[int, ...]:
    """The constant axes that an `axis` argument names; all of them for None."""
    if value is None:
        return tuple(range(ndim))
    found = tuple(to_axis(b, part, ndim) for part in one_or_several(value))
    if len(set(found)) < len(found):
        b.fail(ValueError, "duplicate value in 'axis'")
    return found


def to_numpy_dtype(b: Builder, value: Any) -> DType:
    """The dtype that a `dtype` argument names, which has to be one that compiles."""
    if not v.is_known(value):
        raise UnsupportedError(f"{v.describe(value)} as a dtype", "name a NumPy dtype")
    with b.running_python():
        dtype = np.dtype(value)
    return v.supported(dtype)


def from_number(b: Builder, expr: Expr) -> Value:
    """The value of `int(x)`, which for a uint64 is a wide integer unless a retrace hint narrows it."""
    narrowing = Treatment.NARROW, Origin(b.line, "int")
    if expr.dtype != UINT64 or narrowing in b.retrace_hints:
        return to_python_integer(b, expr)
    return from_words(b, Words((expr,), w.UINT64_RANGE), narrowing=narrowing)
