"""Python's operators on integers: in int64 with a check, or in as many words as the result's bounds ask for."""

import operator
from collections.abc import Callable, Sequence
from itertools import product

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import integers
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.retracing import Treatment
from sdfgjit.frontend.core.scalars import EXACT_IN_FLOAT, check_fits_64_bits, python_arithmetic
from sdfgjit.frontend.core.values import Value
from sdfgjit.frontend.python.widening import GROWING, is_mask, widen_origins
from sdfgjit.frontend.wide import division
from sdfgjit.frontend.wide import words as w
from sdfgjit.frontend.wide.words import INT64_RANGE, UINT64, Words
from sdfgjit.ir import nodes
from sdfgjit.ir.expr import FALSE, FLOAT64, INT64, Expr, Read, at_most, cast, constant, index_of, negation, operation
from sdfgjit.ir.index import Interval
from sdfgjit.ir.operations import COMPARISONS

# Operands within these bounds, and a shift up to this count, give a result that is never too wide.
_SAFE_OPERAND = (-(2**128), 2**128)
_LONGEST_SHIFT = 190
# What a count is checked to stay within when little is known of it.
_USUAL_SHIFT = 64
_HIGHEST_POWER = 4
_WORD_MAGNITUDE = (1 - 2**64, 2**64 - 1)
_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "left_shift": operator.lshift, "right_shift": operator.rshift,
}  # fmt: skip


def integer_operation(b: Builder, name: str, kind: type, *operands: Value) -> Value:
    """The result, of type `kind`, of the operation that the ufunc `name` stands for, on Python's integers."""
    widen_origins(b, name, operands)
    origin, origins = integers.Origin(b.line, name), integers.origins_of(operands)
    if origins and (name == "remainder" or (name == "bitwise_and" and any(is_mask(b, each) for each in operands))):
        origins = ()
    has_wide = any(map(integers.is_wide, operands))
    if name == "divide" and (has_wide or _is_large_divisor(b, operands[1])):
        return v.number(float, _true_division(b, *(operand_words(b, each) for each in operands)))
    if has_wide and name in COMPARISONS:
        return v.number(bool, w.comparison(name, *(operand_words(b, each) for each in operands)))
    if name == "power" and not _is_small_power(operands[1]):
        return python_arithmetic(b, name, kind, *(_as_int64(b, each) for each in operands))
    if not has_wide and not (b.has_hint(Treatment.WIDE, origin) and _may_overflow(b, name, operands)):
        result = python_arithmetic(b, name, kind, *operands)
        is_checked = name in GROWING and _may_overflow(b, name, operands)
        return integers.with_origins(result, (*origins, origin) if is_checked else origins)
    words = _on_words(b, name, *(operand_words(b, each) for each in operands))
    narrowing = (Treatment.NARROW, origin) if not has_wide or integers.narrowing_of(operands) else None
    if narrowing in b.retrace_hints:
        words = narrowed(b, words, INT64_RANGE)
    result = integers.from_words(b, words, origins, narrowing)
    if name == "remainder":
        _learn_remainder(b, result, operands[1])
    return result


def operand_words(b: Builder, value: Value) -> Words:
    """The words of an integer operand, each computed once."""
    bounds = integers.bounds_of(b, value)
    if not w.is_within(bounds, integers.WIDEST):
        raise UnsupportedError(f"an integer of {w.magnitude_bits(bounds)} bits", "use a float")
    if isinstance(value, v.Number) and not integers.is_wide(value):
        value = v.number(int, b.materialize(v.expr_of(value, INT64)))
    return integers.words_of(value, bounds)


def narrowed(b: Builder, x: Words, bounds: Interval) -> Words:
    """The integer, checked to be within the bounds. If it is not, Python goes on."""
    if (condition := w.fits(x, bounds)) is FALSE:
        raise v.unsupported(f"this use of an integer of {w.magnitude_bits(x.bounds)} bits")
    check_fits_64_bits(b, condition)
    return x.assuming(bounds)


def remainder(b: Builder, x: Words, y: Words) -> Words:
    """The words of `x % y`, for a divisor that is not zero and whose magnitude fits one word."""
    if _exponent_of_two(y) is not None:
        return _binary("bitwise_and", x, Words.of(y.bounds[0] - 1))
    is_fixed = all(map(b.is_fixed, x.parts + y.parts))
    if len(x.parts) == 1 or is_fixed or not w.is_within(y.bounds, INT64_RANGE):
        return division.floor_division(b.materialize, x, y)[1]
    # Most products do fit, and then one short division will do.
    result, is_short = b.variable(constant(0, INT64), "remainder"), b.materialize(w.fits(x, INT64_RANGE))
    with b.when(is_short):
        b.emit(nodes.Tasklet(result, operation("remainder", INT64, w.signed(x.at(0)), w.signed(y.at(0)))))
    with b.when(negation(is_short)):
        rest = division.floor_division(b.materialize, x, y)[1]
        b.emit(nodes.Tasklet(result, w.signed(rest.at(0))))
    return Words((cast(b.load(Read(INT64, result)), UINT64),), rest.bounds)


def _on_words(b: Builder, name: str, x: Words, y: Words | None = None) -> Words:
    """The result of an operation on one or two wide operands, which are narrowed if it would be too wide."""
    if y is None:
        if name in ("positive", "absolute"):
            return x if name == "positive" else w.absolute(_with_room(b, x))
        return _on_words(b, "subtract", Words.of(-1 if name == "invert" else 0), x)
    if name in ("floor_divide", "remainder"):
        return _floor_division(b, name, x, y)
    if name == "power":
        result = x
        for _ in range(y.bounds[0] - 1):
            result = _on_words(b, "multiply", result.map(b.materialize), x)
        return result
    if name in ("left_shift", "right_shift"):
        y = _shift_count(b, name, y)
    if not w.is_within(_result_bounds(name, x.bounds, y.bounds), integers.WIDEST):
        x, y = narrowed(b, x, _SAFE_OPERAND), narrowed(b, y, _SAFE_OPERAND)
    return _binary(name, x, y)


def _binary(name: str, x: Words, y: Words) -> Words:
    bounds = _result_bounds(name, x.bounds, y.bounds)
    if name in ("add", "subtract", "multiply"):
        return {"add": w.add, "subtract": w.subtract, "multiply": w.multiply}[name](x, y, bounds)
    return (w.shift if name.endswith("shift") else w.bitwise)(name, x, y, bounds)


def _result_bounds(name: str, left: Interval, right: Interval) -> Interval:
    """Bounds on the result of a binary operation, given those on its operands."""
    if name in _MONOTONIC:
        corners = [_MONOTONIC[name](*corner) for corner in product(left, right)]
        return min(corners), max(corners)
    masks = [high for low, high in (left, right) if low >= 0]
    if name == "bitwise_and" and masks:
        return 0, min(masks)
    limit = 2 ** w.magnitude_bits(w.hull([left, right]))
    return (0 if len(masks) == 2 else -limit), limit - 1


def _may_overflow(b: Builder, name: str, operands: Sequence[Value]) -> bool:
    """Whether one of the growing operations may take operands that fit int64 out of it."""
    left, right = (integers.proven_bounds(b, each) for each in (operands[0], operands[-1]))
    if name == "negative":
        return left[0] == INT64_RANGE[0]
    if name == "power":
        return bool(max(map(abs, left)) ** right[1] > INT64_RANGE[1])
    if name == "left_shift":
        right = 0, min(max(right[1], 0), _USUAL_SHIFT)
    return not w.is_within(_result_bounds(name, left, right), INT64_RANGE)


def _with_room(b: Builder, x: Words) -> Words:
    """The integer, narrowed if its negation could be too wide."""
    return x if x.bounds[0] > integers.WIDEST[0] else narrowed(b, x, _SAFE_OPERAND)


def _shift_count(b: Builder, name: str, count: Words) -> Words:
    """The count, checked not to be negative and narrowed to a size that the result has room for."""
    b.check(negation(w.is_less(count, Words.of(0))), ValueError, "negative shift count")
    count = count.assuming((0, integers.WIDEST[1]))
    if name == "right_shift":
        return narrowed(b, count, w.UINT64_RANGE)
    return count if count.bounds[1] <= _LONGEST_SHIFT else narrowed(b, count, (0, _USUAL_SHIFT))


def _floor_division(b: Builder, name: str, x: Words, y: Words) -> Words:
    if (exponent := _exponent_of_two(y)) is not None:
        return remainder(b, x, y) if name == "remainder" else _binary("right_shift", x, Words.of(exponent))
    x, y = _with_room(b, x), _divisor(b, y)
    return remainder(b, x, y) if name == "remainder" else division.floor_division(b.materialize, x, y)[0]


def _true_division(b: Builder, x: Words, y: Words) -> Expr:
    if _exponent_of_two(y) is not None:
        return operation("divide", FLOAT64, division.as_float(x), constant(y.known, FLOAT64))
    y = _divisor(b, y)
    return division.true_quotient(b.materialize, narrowed(b, x, _WORD_MAGNITUDE), y)


def _divisor(b: Builder, y: Words) -> Words:
    """The divisor, checked not to be zero and narrowed to one word."""
    if y.bounds[0] <= 0 <= y.bounds[1]:
        b.check(w.comparison("not_equal", y, Words.of(0)), ZeroDivisionError, "division by zero")
    return narrowed(b, y, _WORD_MAGNITUDE)


def _exponent_of_two(y: Words) -> int | None:
    """The `k` for a constant `2**k`, else None."""
    return y.known.bit_length() - 1 if y.known and y.known > 0 and y.known.bit_count() == 1 else None


def _is_large_divisor(b: Builder, divisor: Value) -> bool:
    """Whether the divisor is, in this call, one that a float cannot hold, as a generator's modulus often is."""
    known = v.plain(divisor)
    if not isinstance(known, v.Number):
        return bool(known > EXACT_IN_FLOAT and known.bit_count() > 1)
    index = index_of(known.expr)
    return bool(index and b.is_fixed(known.expr) and not b.facts.assume(at_most(index, EXACT_IN_FLOAT)))


def _is_small_power(exponent: Value) -> bool:
    known = v.plain(exponent)
    return type(known) is int and 1 <= known <= _HIGHEST_POWER


def _as_int64(b: Builder, value: Value) -> Value:
    return (
        integers.from_words(b, narrowed(b, operand_words(b, value), INT64_RANGE)) if integers.is_wide(value) else value
    )


def _learn_remainder(b: Builder, result: Value, divisor: Value) -> None:
    """Record that a remainder is below its positive divisor, which spares a table its bounds check."""
    if not (integers.is_wide(result) or integers.is_wide(divisor)) and integers.bounds_of(b, divisor)[0] >= 0:
        rest, limit = (index_of(v.expr_of(each, INT64)) for each in (result, divisor))
        if rest and limit:
            b.facts.learn(at_most(rest + 1, limit))
