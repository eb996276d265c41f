"""The operations that translated code is made of. Each gives the same value when it is run and when it is traced.

A form is the name of a dtype, a tuple of forms, or None for a value that needs no conversion.
"""

import ast
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import truth
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy import conversion, ufuncs
from sdfgjit.frontend.numpy.reducing.reductions import reduce_elements, reduced_axes
from sdfgjit.frontend.python.operators import OPERATORS, operate
from sdfgjit.frontend.wide.words import INT64_RANGE, is_within
from sdfgjit.ir.expr import INT64, at_most, constant, index_of
from sdfgjit.ir.index import Index, as_index
from sdfgjit.ir.operations import COMPARISONS

Form = str | tuple["Form", ...] | None

# Above this exponent, Numba calls `pow` and does not multiply.
LARGEST_MULTIPLIED_EXPONENT = 2**16
_PYTHON_KINDS = {dtype.name: kind for kind, dtype in v.PYTHON_DTYPES.items()}
_OPERATORS = {each.ufunc.__name__: each for each in OPERATORS.values()}
_POLYNOMIAL = ("add", "subtract", "multiply", "negative")
_NEVER_OVERFLOWING = {"bitwise_and", "bitwise_or", "bitwise_xor", "invert", *COMPARISONS}


def cast(value: Any, dtype: str) -> Any:
    """A number or an array as NumPy's of that dtype. Integers wrap."""
    if value is None:
        raise TypeError(f"expected {dtype}, got None")
    with np.errstate(all="ignore"):
        if isinstance(value, np.ndarray):
            return value.astype(dtype, copy=False)
        return np.asarray(value).astype(dtype)[()]


@replaces(cast)
def _cast(b: Builder, value: Value, name: str) -> Value:
    dtype = np.dtype(name)
    if isinstance(value, ArrayValue):
        return value if value.dtype == dtype else arrays.converted(b, value, dtype)
    if value is None:
        b.fail(TypeError, f"expected {name}, got None")
    value = v.plain(value)
    if not isinstance(value, v.Number):
        return cast(value, name)
    # As one of NumPy's, an integer is rounded only once on its way to float32.
    return v.number(dtype.type, v.expr_of(v.Number(value.expr.dtype.type, value.expr), dtype))


def convert(value: Any, form: Form) -> Any:
    """A value as a variable of that form holds it. Numbers are Python's where those have the form's precision."""
    return _each_number(value, form, lambda x, name: _PYTHON_KINDS.get(name, np.dtype(name).type)(cast(x, name)))


@replaces(convert)
def _convert(b: Builder, value: Value, form: Form) -> Value:
    return _each_number(value, form, lambda number, name: _as_python(_cast(b, number, name)))


def _each_number(value: Any, form: Form, change: Callable[[Value, str], Value]) -> Value:
    """The value with `change` applied to each number that the form gives a dtype."""
    if value is None or form is None:
        return value
    if isinstance(form, tuple):
        return tuple.__new__(type(value), [_each_number(*pair, change) for pair in zip(value, form, strict=True)])
    return change(value, form)


def _as_python(value: Value) -> Value:
    """A traced number as one of Python's, if one of those has its precision."""
    kind = _PYTHON_KINDS.get(v.dtype_of(value).name)
    return v.number(kind, v.expr_of(value)) if kind and v.is_number(value) else value


def is_boxed_as_held(form: Form) -> bool:
    """Whether `boxed` leaves a value of this form as it is."""
    return all(map(is_boxed_as_held, form)) if isinstance(form, tuple) else form is None or form in _PYTHON_KINDS


def boxed(value: Any) -> Any:
    """A result as Numba hands it to Python, with Python's numbers in place of NumPy's."""
    if isinstance(value, tuple):
        return _with_members(value, [boxed(member) for member in value])
    if isinstance(value, np.integer):
        return int(value)
    if isinstance(value, np.floating):
        return float(value)
    return complex(value) if isinstance(value, np.complexfloating) else value


def _with_members(like: tuple[Any, ...], members: list[Any]) -> tuple[Any, ...]:
    """A tuple of the same class, such as a named one, with other members."""
    return tuple.__new__(type(like), members)


replaces(_with_members)(lambda b, like, members: _with_members(like, members))


def apply(name: str, dtype: str, *operands: Any) -> Any:
    """The ufunc of that name, on operands that are cast to the dtype. It never warns or raises."""
    typed = [cast(operand, dtype) for operand in operands]
    with np.errstate(all="ignore"):
        # For numbers, `**` is C's `pow`, while the ufunc may take a square root.
        return operator.pow(*typed) if name == "power" else getattr(np, name)(*typed)


@replaces(apply)
def _apply(b: Builder, name: str, dtype: str, *operands: Value) -> Value:
    typed = [_cast(b, operand, dtype) for operand in operands]
    if dtype == "int64" and all(map(v.is_number, typed)):
        integers = [_as_integer(b, each) for each in typed]
        if _is_as_in_python(b, name, [index_of(v.expr_of(each)) for each in integers]):
            return operate(b, _OPERATORS[name], *integers)
    return operate(b, OPERATORS[ast.Pow], *typed) if name == "power" else ufuncs.apply(b, getattr(np, name), *typed)


def _as_integer(b: Builder, number: Value) -> Value:
    """An int64 as a Python integer, which is a symbol if the arguments determine it."""
    expr = v.expr_of(number, INT64)
    return v.integer(b.index(expr)) if b.is_fixed(expr) else v.number(int, expr)


def _is_as_in_python(b: Builder, name: str, indices: list[Index | None]) -> bool:
    """Whether the operation cannot wrap. Python's own operator then keeps the result usable as an index."""
    if name in _NEVER_OVERFLOWING:
        return True
    if (last := indices[-1]) is None or (indices[0] is None and name != "remainder"):
        return False
    if name in ("floor_divide", "remainder"):
        return b.facts.assume(at_most(1, last))
    if name == "right_shift":
        return last.is_constant
    if name == "left_shift" and last.is_constant:
        name, indices = "multiply", [indices[0], as_index(2**last.offset)]
    if name not in _POLYNOMIAL:
        return False
    return is_within(b.facts.interval(_OPERATORS[name].python(*indices)), INT64_RANGE)


def apply_exactly(name: str, dtype: str, *operands: Any) -> Any:
    """`apply`, for code without `fastmath`. The program that it is traced into has to do without, too."""
    return apply(name, dtype, *operands)


@replaces(apply_exactly)
def _apply_exactly(b: Builder, name: str, dtype: str, *operands: Value) -> Value:
    if np.dtype(dtype).kind in "fc" and name not in COMPARISONS:
        b.allows_fastmath = False
    return _apply(b, name, dtype, *operands)


def nonzero(divisor: Any) -> Any:
    """The divisor. Raises `ZeroDivisionError` if it is zero."""
    if not divisor:
        raise ZeroDivisionError("division by zero")
    return divisor


@replaces(nonzero)
def _nonzero(b: Builder, divisor: Value) -> Value:
    if isinstance(divisor, v.Number) and index_of(divisor.expr) is None:
        divisor = v.Number(divisor.kind, b.materialize(divisor.expr))
    b.check(truth(b, divisor), ZeroDivisionError, "division by zero")
    return divisor


def constant_power(apply: Callable[..., Any], dtype: str, base: Any, exponent: int) -> Any:
    """A power with a positive exponent, as a product of repeated squares."""
    return _product_of_squares(partial(apply, "multiply", dtype), cast(base, dtype), exponent)


@replaces(constant_power)
def _constant_power(b: Builder, applier: Value, dtype: str, base: Value, exponent: int) -> Value:
    multiply = partial(_apply_exactly if applier is apply_exactly else _apply, b, "multiply", dtype)
    return _product_of_squares(multiply, _cast(b, base, dtype), exponent)


def _product_of_squares(multiply: Callable[[Value, Value], Value], square: Value, exponent: int) -> Value:
    product = None
    for bit in range(exponent.bit_length()):
        square = multiply(square, square) if bit else square
        if exponent >> bit & 1:
            product = square if product is None else multiply(product, square)
    return product


def float_power(apply: Callable[..., Any], dtype: str, base: Any, exponent: Any, raises: bool) -> Any:
    """A float to the power of an integer that is not a constant."""
    if not -LARGEST_MULTIPLIED_EXPONENT <= exponent <= LARGEST_MULTIPLIED_EXPONENT:
        return cast(apply("power", "float64", base, exponent), dtype)
    product = _power_by_loop(apply, dtype, base, abs(convert(exponent, "int64")))
    if exponent >= 0:
        return product
    return apply("divide", dtype, 1, nonzero(product) if raises else product)


def integer_power(dtype: str, base: Any, exponent: Any, raises: bool) -> Any:
    """An integer to the power of another. A negative exponent gives the quotient, truncated."""
    if exponent < 0 and base == 0:
        if raises:
            raise ZeroDivisionError("0 cannot be raised to a negative power")
        return cast(INT64_RANGE[0], dtype)
    if exponent < 0 and base != 1 and base != -1:
        return cast(0, dtype)
    if not -LARGEST_MULTIPLIED_EXPONENT <= exponent <= LARGEST_MULTIPLIED_EXPONENT:
        return cast(apply("power", "float64", base, exponent), dtype)
    return _power_by_loop(apply, dtype, base, abs(convert(exponent, "int64")))


def _power_by_loop(apply: Callable[..., Any], dtype: str, base: Any, exponent: int) -> Any:
    """A power by repeated squaring, with an exponent that is known only at run time and is not negative."""
    product, square = cast(1, dtype), cast(base, dtype)
    while exponent:
        if exponent & 1:
            product = cast(apply("multiply", dtype, product, square), dtype)
        square = cast(apply("multiply", dtype, square, square), dtype)
        exponent >>= 1
    return product


def update(apply: Callable[..., Any], name: str, dtypes: tuple[str, str], target: Any, value: Any) -> None:
    """Apply an in-place operator between arrays. Unlike NumPy, Numba lets a store change what it has yet to read."""
    computed, stored = dtypes
    if _may_overlap(target, value):
        spread = np.broadcast_to(value, target.shape)
        for position in np.ndindex(target.shape):
            target[position] = cast(apply(name, computed, target[position], spread[position]), stored)
    else:
        target[...] = cast(apply(name, computed, target, value), stored)


def _may_overlap(first: Any, second: Any) -> bool:
    """Whether two arrays may share memory. While tracing, their containers decide."""
    return np.may_share_memory(first, second)


@replaces(_may_overlap)
def _may_share_container(b: Builder, first: ArrayValue, second: ArrayValue) -> bool:
    return bool(first.memlet and second.memlet and second.memlet.container in b.aliases.sharing(first.memlet.container))


def ordered_sum(apply: Callable[..., Any], dtype: str, array: Any) -> Any:
    """The sum of the elements, first to last."""
    total = cast(0, dtype)
    for position in np.ndindex(array.shape):
        total = apply("add", dtype, total, array[position])
    return total


def double_sum(dtype: str, array: Any, axis: Any = None) -> Any:
    """The sum in double precision, first to last. Where it is traced, only a short one keeps that order."""
    terms = np.ravel(array) if axis is None else np.moveaxis(array, axis, 0)
    return np.cumsum(terms, 0, dtype)[-1].copy("K") if len(terms) else np.sum(terms, 0, dtype)


@replaces(double_sum)
def _double_sum(b: Builder, dtype: str, array: ArrayValue, axis: Value = None) -> Value:
    order = range(array.ndim) if axis is None else array.order
    reduced, zero = reduced_axes(b, axis, array), constant(0, np.dtype(dtype))
    return reduce_elements(b, "add", array.shape, order, reduced, arrays.reader(b, array), zero, terms="sequence")


def double_mean(dtype: str, array: Any) -> Any:
    return double_sum(dtype, array) / array.size


def in_c_order(array: Any) -> Any:
    """A new array with its axes in C's order."""
    return np.ascontiguousarray(array)


@replaces(in_c_order)
def _in_c_order(b: Builder, array: ArrayValue) -> Value:
    # An expression that is left as it is can still be fused.
    return array if array.order == tuple(range(array.ndim)) else conversion.ascontiguousarray(b, array)
