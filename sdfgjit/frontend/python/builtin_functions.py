"""Lowerings of Python's built-in functions, the `math` module and the scalar types."""

import ast
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays, scalars
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional, distribute, either, materialized
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.float_formulas import decimal_rounding
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.registry import Objects, replaces
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.introspection.classes import MOST_SEPARATE_NUMBERS
from sdfgjit.frontend.numpy import conversion, ufuncs
from sdfgjit.frontend.numpy.reducing import reductions
from sdfgjit.frontend.python import iterator_tools, traced_builtins  # noqa: F401
from sdfgjit.frontend.python.instance_checks import is_instance
from sdfgjit.frontend.python.iteration import is_short, items_of, one_by_one, unrolled
from sdfgjit.frontend.python.modular_power import modular_power
from sdfgjit.frontend.python.operators import ABSOLUTE, OPERATORS, operate
from sdfgjit.frontend.python.ordering import first_extreme
from sdfgjit.frontend.sequences.collecting import listed
from sdfgjit.ir.expr import BOOL, COMPLEX128, FLOAT64, any_of, at_most, compare, index_of, negation, operation, select
from sdfgjit.ir.index import ZERO, maximum, minimum


def _scalar(b: Builder, value: Value, function: str) -> Value:
    """The argument of `function` as a number."""
    if isinstance(value, ArrayValue) and not value.shape:
        return arrays.scalar_or_array(b, value)
    if not v.is_number(value):
        raise UnsupportedError(f"{function}() of {v.describe(value)}", "apply it to a single number")
    return value


def _real(b: Builder, value: Value, function: str) -> Value:
    """The argument of `function` as a number that is not complex."""
    value = _scalar(b, value, function)
    if issubclass(v.kind_of(value), (complex, np.complexfloating)):
        raise UnsupportedError(f"{function}() of a complex number", "take its .real first")
    return value


@replaces(abs)
def abs_(b: Builder, x: Value, /) -> Value:
    return operate(b, ABSOLUTE, x)


@replaces(pow)
def pow_(b: Builder, base: Value, exp: Value, mod: Value = None) -> Value:
    return operate(b, OPERATORS[ast.Pow], base, exp) if mod is None else modular_power(b, base, exp, mod)


@replaces(divmod)
def divmod_(b: Builder, x: Value, y: Value, /) -> Value:
    x, y = materialized(b, x), materialized(b, y)
    return operate(b, OPERATORS[ast.FloorDiv], x, y), operate(b, OPERATORS[ast.Mod], x, y)


@replaces(bool)
def bool_(b: Builder, x: Value = False, /) -> Value:
    return v.number(bool, scalars.truth(b, x))


@replaces(int)
def int_(b: Builder, x: Value = 0, /) -> Value:
    return x if v.kind_of(x) is int else scalars.from_number(b, v.expr_of(_real(b, x, "int")))


@replaces(float)
def float_(b: Builder, x: Value = 0.0, /) -> Value:
    return v.number(float, scalars.inexact(b, _real(b, x, "float")))


@replaces(complex)
def complex_(b: Builder, real: Value = 0.0, imag: Value = None) -> Value:
    if imag is None:
        return v.number(complex, scalars.inexact(b, _scalar(b, real, "complex"), COMPLEX128))
    parts = (scalars.inexact(b, _real(b, part, "complex")) for part in (real, imag))
    return v.number(complex, operation("complex", COMPLEX128, *parts))


def _rounded(name: str, b: Builder, x: Value, /) -> Value:
    """The Python integer that the ufunc `name` rounds a number to."""
    if v.kind_of(x) is int:
        return x
    expr = v.expr_of(_real(b, x, name))
    return scalars.to_python_integer(b, operation(name, expr.dtype, expr) if expr.dtype.kind == "f" else expr)


for _function in (math.floor, math.ceil, math.trunc):
    replaces(_function)(partial(_rounded, _function.__name__))


@replaces(round)
def round_(b: Builder, number: Value, ndigits: Value = None) -> Value:
    if isinstance(number, ArrayValue):
        b.fail(TypeError, "type numpy.ndarray doesn't define __round__ method")
    if ndigits is None:
        return _rounded("rint", b, number)
    kind, digits = v.kind_of(_real(b, number, "round")), scalars.to_constant(b, ndigits, "the number of digits")
    if issubclass(kind, np.generic):
        return ufuncs.round_(b, number, digits)
    if not 0 <= digits <= 22:
        raise UnsupportedError(f"round() to {digits} digits", "use np.round")
    if kind is not float:
        return int_(b, number)
    rounded, is_exact = decimal_rounding(b.materialize(v.expr_of(number)), digits)
    scalars.check_python_agrees(b, is_exact, "round() is asked for the very last digit of a float")
    return v.number(float, rounded)


def _scalar_type(kind: type, b: Builder, value: Value = 0, /) -> Value:
    """The value of a call of one of NumPy's scalar types, such as `np.float32(x)`."""
    dtype = v.supported(kind)
    if v.is_number(value):
        return v.number(kind, scalars.to_dtype(b, value, dtype))
    return arrays.scalar_or_array(b, conversion.asarray(b, value, dtype))


for _dtype in v.DTYPES:
    replaces(_dtype.type)(partial(_scalar_type, _dtype.type))


def _extreme(is_max: bool, b: Builder, *values: Value) -> Value:
    """The value of `max` or `min`. As in Python, the first of equal or unordered values wins."""
    match values:
        case [ArrayValue(ndim=1) as vector]:
            return _extreme_of_vector(is_max, b, arrays.stored(b, vector))
        case [tuple() | list() as given]:
            members: Sequence[Value] = given
        case [iterable]:
            items = items_of(b, iterable)
            if not is_short(b, items.length, MOST_SEPARATE_NUMBERS) and not items.unroll:
                return b.trace_call(first_extreme, max if is_max else min, replace(items, region=b.region))
            members = list(one_by_one(b, items))
        case _:
            members = values
    if not members:
        b.fail(ValueError if values else TypeError, "arg is an empty sequence")

    def pick(best: Value, other: Value) -> Value:
        if not any(all(map(is_kind, (best, other))) for is_kind in (v.is_number, lambda x: isinstance(x, tuple))):
            raise UnsupportedError("max() or min() of anything but numbers and tuples", "use np.maximum or np.minimum")
        best, other = materialized(b, best), materialized(b, other)
        beats = partial(operate, b, OPERATORS[ast.Gt if is_max else ast.Lt], other, best)
        if isinstance(best, tuple) or is_wide(best) or is_wide(other):
            return conditional(b, scalars.truth(b, beats()), lambda: other, lambda: best)
        if v.kind_of(best) is int and v.kind_of(other) is int:
            left, right = index_of(v.expr_of(best)), index_of(v.expr_of(other))
            if left and right:
                for low, high in ((left, right), (right, left)):
                    if b.facts.prove(at_most(low, high)):
                        return v.integer(high if is_max else low)
                return v.integer((maximum if is_max else minimum)(left, right))
        return either(scalars.truth(b, beats()), other, best)

    return reduce(lambda best, other: distribute(b, pick, best, other), members)


def _extreme_of_choices(is_max: bool, b: Builder, *values: Value) -> Value:
    found = _pick_float(is_max, b, *values) if len(values) == 2 else None
    return distribute(b, partial(_extreme, is_max, b), *values) if found is None else found


def _pick_float(is_max: bool, b: Builder, best: Value, other: Value) -> Value:
    """The extreme of floats whose classes depend on the path, but whose values do not; None for other operands.

    That is the usual `best = max(best, a[i])` after `best = 0.0`. One comparison then does for all the classes.
    """
    numbers = [each for side in (best, other) for each in v.possibilities(side)]
    if len(numbers) == 2 or not all(v.kind_of(each) in (float, np.float64) for each in numbers):
        return None
    exprs = [{v.expr_of(each) for each in v.possibilities(side)} for side in (best, other)]
    if any(len(each) > 1 for each in exprs):
        return None
    old, new = (b.materialize(each.pop()) for each in exprs)
    relation = "greater" if is_max else "less"
    extreme = b.materialize(select(compare(relation, new, old), new, old))
    # With a comparison of its own for the class, that for the value becomes one instruction with the choice.
    beats = b.materialize(compare(relation, extreme, old))

    def as_extreme(number: Value) -> Value:
        if isinstance(known := v.plain(number), v.Number):
            return v.Number(known.kind, extreme)
        return v.Number(type(known), v.expr_of(known), extreme)

    sides = (v.choice([(when, as_extreme(x)) for when, x in v.alternatives(side)]) for side in (other, best))
    return either(beats, *sides)


def _extreme_of_vector(is_max: bool, b: Builder, vector: ArrayValue) -> Value:
    """The value of Python's `max` or `min` of a vector, which is NaN only if the first element is."""
    found = reductions.reduce(b, np.fmax if is_max else np.fmin, vector)
    first = v.number(vector.dtype.type, b.load(vector.reader()([ZERO])))
    return either(operation("isnan", BOOL, v.expr_of(first)), first, found)


replaces(max, takes_choices=True)(partial(_extreme_of_choices, True))
replaces(min, takes_choices=True)(partial(_extreme_of_choices, False))


@replaces(tuple, objects=Objects.NESTED)
def tuple_(b: Builder, iterable: Value = (), /) -> Any:
    return materialized(b, tuple(unrolled(b, iterable)))


@replaces(list, objects=Objects.NESTED)
def list_(b: Builder, iterable: Value = (), /) -> Value:
    if isinstance(iterable, (tuple, list)):
        return b.new_list(tuple_(b, iterable))
    items = items_of(b, iterable)
    if not is_short(b, items.length) and (made := listed(b, items)):
        return made
    return b.new_list(materialized(b, tuple(one_by_one(b, items))))


@replaces(dict, objects=Objects.ANY)
def dict_(b: Builder, /, **members: Value) -> Value:
    return b.new_dict((key, materialized(b, value)) for key, value in members.items())


@replaces(slice, objects=Objects.ANY)
def slice_(b: Builder, *bounds: Value) -> Value:
    with b.running_python():
        return slice(*materialized(b, bounds))


def _python_type(value: Value) -> type:
    kind: type | None = v.class_of(value)
    if kind is None:
        raise v.unsupported(f"the type of {v.describe(value)}")
    return kind


@replaces(isinstance, objects=Objects.ANY)
def isinstance_(b: Builder, value: Value, kinds: Value, /) -> Value:
    return is_instance(_python_type(value), kinds)


@replaces(type, objects=Objects.ANY)
def type_(b: Builder, value: Value, /) -> Value:
    kind = _python_type(value)
    if kind.__module__ not in ("builtins", "numpy"):
        raise UnsupportedError(f"the class of {v.describe(value)}", "use isinstance")
    return kind


@replaces(callable, objects=Objects.ANY)
def callable_(b: Builder, value: Value, /) -> Value:
    if isinstance(value, (v.Method, v.TracedFunction)):
        return True
    return any("__call__" in vars(base) for base in _python_type(value).__mro__)


@replaces(partial, objects=Objects.ANY)
def partial_(b: Builder, function: Value, /, *arguments: Value, **keywords: Value) -> Value:
    if not callable_(b, function):
        b.fail(TypeError, "the first argument must be callable")
    named = {name: materialized(b, value) for name, value in keywords.items()}
    return v.Partial(materialized(b, function), materialized(b, arguments), named, b.timestamp())


@replaces(np.isscalar)
def isscalar(b: Builder, element: Value) -> Value:
    return v.is_number(element) or isinstance(element, str)


def _math(name: str, count: int, b: Builder, *operands: Value) -> Value:
    """The value of a `math` function of `count` numbers. Unlike the ufunc `name`, it raises outside its range."""
    if len(operands) != count:
        raise UnsupportedError(f"this form of a `math` function ({name})", "use NumPy's")
    exprs = [b.materialize(scalars.inexact(b, _real(b, each, name))) for each in operands]
    if name in ("isnan", "isinf", "isfinite"):
        return v.number(bool, operation(name, BOOL, *exprs))
    result = b.materialize(operation(name, FLOAT64, *exprs))
    if name in _PARTIAL:
        has_nan = any_of(*(operation("isnan", BOOL, each) for each in exprs))
        b.check(any_of(negation(operation("isnan", BOOL, result)), has_nan), ValueError, "math domain error")
    if error := _UNBOUNDED.get(name):
        scalars.check_no_overflow(b, result, *exprs, error=error)
    return v.number(float, result)


@replaces(math.log)
def log(b: Builder, x: Value, /, *base: Value) -> Value:
    natural = _math("log", 1, b, x)
    return operate(b, OPERATORS[ast.Div], natural, _math("log", 1, b, *base)) if base else natural


@replaces(math.pow)
def math_pow(b: Builder, x: Value, y: Value, /) -> Value:
    base, exponent = (b.materialize(scalars.inexact(b, _real(b, each, "pow"))) for each in (x, y))
    return v.number(float, scalars.checked_power(b, base, exponent, ValueError))


# The functions that raise outside their domain, and those that raise in place of giving an infinity.
_PARTIAL = set("sqrt log log2 log10 log1p sin cos tan arcsin arccos arccosh arctanh fmod".split())
_UNBOUNDED: dict[str, type[Exception]] = dict.fromkeys("log log2 log10 log1p arctanh".split(), ValueError)
_UNBOUNDED |= dict.fromkeys("exp exp2 expm1 sinh cosh".split(), OverflowError)
_RENAMED = {"radians": "deg2rad", "degrees": "rad2deg"}
_RENAMED |= {f"a{name}": f"arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()}

for _name in [*_RENAMED, *"sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan sinh cosh tanh".split()]:
    replaces(getattr(math, _name))(partial(_math, _RENAMED.get(_name, _name), 2 if _name == "atan2" else 1))
for _name in "erf erfc fabs isnan isinf isfinite".split():
    replaces(getattr(math, _name))(partial(_math, _name, 1))
for _name in "hypot copysign fmod".split():
    replaces(getattr(math, _name))(partial(_math, _name, 2))
