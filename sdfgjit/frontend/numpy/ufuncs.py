"""Element-wise functions, and the `out` argument of any function.

A ufunc needs no code here: it is lowered if `ir.operations.UFUNCS` has its name.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from sdfgjit.analysis.cost import is_short
from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import distribute, is_numeric
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.float_formulas import real_power
from sdfgjit.frontend.core.integers import is_wide, words_of
from sdfgjit.frontend.core.registry import member, replaces
from sdfgjit.frontend.core.scalars import check_python_agrees, to_constant, to_dtype, to_numpy_dtype
from sdfgjit.frontend.core.values import ArrayValue, Element, Value
from sdfgjit.frontend.numpy.conversion import ArrayOrScalar, as_array, axis_order, real, sample_of, spread, stored_array
from sdfgjit.frontend.wide.words import UINT64, UINT64_RANGE, is_within
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import (
    BOOL,
    FALSE,
    INT64,
    TRUE,
    Constant,
    Expr,
    Read,
    all_of,
    cast,
    compare,
    constant,
    negation,
    operation,
    select,
)
from sdfgjit.ir.index import ONE
from sdfgjit.ir.memlet import axes
from sdfgjit.ir.operations import COMPARISONS, UFUNCS

ALIASES = {"radians": "deg2rad", "degrees": "rad2deg", "float_power": "power"}
Kernel = Callable[..., Expr]
_USUAL_OPTIONS = {"casting": "same_kind"}
# The loops that NumPy has picked with those options, by the ufunc and the types of its operands and its output.
_LOOPS: dict[tuple[object, ...], tuple[DType, ...]] = {}


def is_lowered(ufunc: np.ufunc) -> bool:
    """Whether the ufunc is one of NumPy's own that the IR has an operation for."""
    return ALIASES.get(ufunc.__name__, ufunc.__name__) in UFUNCS and getattr(np, ufunc.__name__) is ufunc


def operand(b: Builder, value: Value) -> Value:
    """The value as an array or a number."""
    return value if is_numeric(value) else as_array(b, value)


def elementwise(
    b: Builder, kernel: Kernel, operands: Sequence[Value], dtypes: Sequence[DType], result: DType
) -> ArrayValue:
    """The deferred array of `kernel` over the operands' elements, broadcast and each converted to its dtype.

    If all the arrays are selections by one mask, so is the result.
    """
    given = [each for each in operands if isinstance(each, ArrayValue)]
    selections = [arrays.selection_of(b, each) for each in given if each.shape]
    first = selections[0] if selections else None
    is_selected = first is not None and all(each and each.mask == first.mask for each in selections)
    shape = arrays.broadcast_shape(b, [each.shape for each in given])
    readers = []
    for value, dtype in zip(operands, dtypes, strict=True):
        if not isinstance(value, ArrayValue):
            readers.append(arrays.everywhere(b.materialize(to_dtype(b, value, dtype))))
        elif not value.shape:
            readers.append(arrays.everywhere(b.load(arrays.reader(b, value)(()))))
        elif is_selected and value.selection:
            readers.append(value.selection.element)
        else:
            readers.append(arrays.broadcast_reader(b, value, shape))

    def element(position: v.Position) -> Expr:
        return kernel(*[cast(read(position), dtype) for read, dtype in zip(readers, dtypes, strict=True)])

    if first and is_selected:
        return arrays.selected(b, result, shape[0], first._replace(element=element, epoch=b.deferred.epoch))
    return arrays.deferred(b, result, shape, element, arrays.result_order(b, given, len(shape)))


def compute(
    b: Builder, kernel: Kernel, operands: Sequence[Value], dtypes: Sequence[DType], result: DType
) -> ArrayOrScalar:
    """The result of `elementwise`, or a scalar where there are no axes."""
    if any(isinstance(each, ArrayValue) for each in operands):
        return arrays.scalar_or_array(b, elementwise(b, kernel, operands, dtypes, result))
    return v.number(result.type, kernel(*map(partial(to_dtype, b), operands, dtypes)))


def apply(
    b: Builder,
    ufunc: np.ufunc,
    /,
    *operands: Value,
    out: Value = None,
    where: Value = True,
    dtype: Value = None,
    casting: Value = "same_kind",
) -> ArrayOrScalar:
    """A call of a ufunc. NumPy picks the loop, and with it the dtypes."""
    name = ALIASES.get(ufunc.__name__, ufunc.__name__)
    if not is_lowered(ufunc):
        raise v.unsupported(f"the ufunc {ufunc.__name__}")
    if len(operands) == ufunc.nin + 1 and out is None:
        operands, out = operands[:-1], operands[-1]
    if len(operands) != ufunc.nin:
        b.fail(TypeError, f"{ufunc.__name__}() takes {ufunc.nin} operands")
    out = output(b, out)
    operands = tuple(operand(b, each) for each in operands)
    options: dict[str, Any] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (to_numpy_dtype(b, dtype),)
    loops = _loops(ufunc, operands, out, options)
    if len(loops) > 1:
        return distribute(b, partial(apply, b, ufunc, out=out, where=where, dtype=dtype, casting=casting), *operands)
    *dtypes, result = _supported_loop(b, ufunc, [v.possibilities(x)[0] for x in operands], out, options)
    if name in COMPARISONS:
        dtypes = _exact_comparison(operands, dtypes)
    if name == "power" and result.kind == "i":
        _check_exponent(b, operands[1], has_output=out is not None)
    kernel: Kernel = partial(operation, name, result)
    if name == "power" and result.kind == "f":
        is_uniform = not (isinstance(operands[1], ArrayValue) and operands[1].shape)
        kernel = _power if is_uniform and ufunc is np.power else real_power
    if out is None and where is True:
        return compute(b, kernel, operands, dtypes, result)
    if out is None:
        raise UnsupportedError("`where` without `out`, which leaves elements unset", "pass `out`")
    return deliver(b, elementwise(b, kernel, operands, dtypes, result), out, where)


def output(b: Builder, out: Value) -> ArrayValue | None:
    """The array that an `out` argument names."""
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is None:
        return None
    if not isinstance(out, ArrayValue):
        b.fail(TypeError, "the output must be an array")
    arrays.check_writeable(b, out)
    return out


def deliver(b: Builder, result: Value, out: ArrayValue | None, where: Value = True) -> ArrayOrScalar:
    """The result, stored into `out` where the mask holds if there is an output. It may broadcast and convert."""
    if out is None:
        return result

    def over_output(source: ArrayValue) -> Element:
        """The elements of a result or mask, broadcast over the output."""
        if source.ndim > out.ndim:
            b.fail(ValueError, "non-broadcastable output operand")
        return spread(b, source, out.shape)

    element = over_output(as_array(b, result))
    arrays.overwrite(b, out, element, None if where is True else over_output(as_mask(b, where)))
    return out


def deliver_exactly(b: Builder, result: Value, out: ArrayValue | None) -> ArrayOrScalar:
    """`deliver`, for an `out` that must have the result's own shape."""
    if out is not None:
        source = as_array(b, result)
        if source.ndim != out.ndim:
            raise UnsupportedError("an `out` with other axes than the result", "assign the result instead")
        for own, wanted in zip(source.shape, out.shape, strict=True):
            arrays.check_extents_equal(b, own, wanted, "a result of extent {} does not fit an output of extent {}")
    return deliver(b, result, out)


def deliver_unconverted(b: Builder, result: Value, out: Value) -> ArrayOrScalar:
    """`deliver`, for an `out` argument that must have the result's own shape and dtype."""
    out = output(b, out)
    if out is not None and v.dtype_of(result) != out.dtype:
        raise UnsupportedError("an `out` with another dtype than the result", "assign the result instead")
    return deliver_exactly(b, result, out)


def as_mask(b: Builder, where: Value) -> ArrayValue:
    """A `where` argument as a boolean array."""
    mask = as_array(b, where, BOOL)
    if mask.dtype != BOOL:
        b.fail(TypeError, "`where` must be boolean")
    return mask


def operand_types(operands: Sequence[Value], has_signature: bool = False) -> list[Any]:
    """The operands as `resolve_dtypes` takes them: Python's numbers are weak, unless there is nothing else."""
    weak = (int, float, complex)
    if not has_signature and all(v.kind_of(each) in weak for each in operands):
        return [v.dtype_of(each) for each in operands]
    return [v.kind_of(each) if v.kind_of(each) in weak else v.dtype_of(each) for each in operands]


def _resolve(
    ufunc: np.ufunc, operands: Sequence[Value], out: ArrayValue | None, options: dict[str, Any]
) -> tuple[DType, ...]:
    """The dtypes of the loop that NumPy picks: the operands', and then the result's."""
    return ufunc.resolve_dtypes(
        (*operand_types(operands, "signature" in options), out.dtype if out else None), **options
    )


def _supported_loop(
    b: Builder, ufunc: np.ufunc, operands: Sequence[Value], out: ArrayValue | None, options: dict[str, Any]
) -> tuple[DType, ...]:
    """Like `_resolve`, for a loop that compiles. The program raises if NumPy has none."""
    kinds = (each.dtype.char if isinstance(each, ArrayValue) else v.kind_of(each) for each in operands)
    key = ufunc, *kinds, out.dtype.char if out else None
    is_usual = options == _USUAL_OPTIONS and not any(map(is_wide, operands))
    if is_usual and key in _LOOPS:
        return _LOOPS[key]
    with b.running_python():
        found = tuple(map(v.supported, _resolve(ufunc, operands, out, options)))
    return _LOOPS.setdefault(key, found) if is_usual else found


def _loops(ufunc: np.ufunc, operands: Sequence[Value], out: ArrayValue | None, options: dict[str, Any]) -> set[object]:
    """The loops that NumPy would pick for each combination of the operands' types."""
    found: set[object] = set()
    if any(isinstance(each, v.Choice) for each in operands):
        for combination in product(*map(v.possibilities, operands)):
            try:
                *inputs, result = _resolve(ufunc, combination, out, options)
            except TypeError:
                found.add(object())
            else:
                inputs = _exact_comparison(combination, inputs) if ufunc.__name__ in COMPARISONS else inputs
                found.add((*inputs, result))
    return found


def _exact_comparison(operands: Sequence[Value], dtypes: Sequence[DType]) -> list[DType]:
    """The dtypes to compare in. A Python integer that may not fit NumPy's choice is compared in 64 bits."""
    for value, dtype in zip(operands, dtypes, strict=True):
        if v.kind_of(value) is int and dtype.kind in "iu":
            known = v.plain(value)
            if isinstance(known, v.Traced) or not np.iinfo(dtype).min <= known <= np.iinfo(dtype).max:
                return list(map(_compared_as, operands, dtypes))
    return list(dtypes)


def _compared_as(value: Value, dtype: DType) -> DType:
    """The dtype of 64 bits that holds an integer operand."""
    if is_wide(value):
        return UINT64 if is_within(words_of(value).bounds, UINT64_RANGE) else v.dtype_of(value)
    return dtype if dtype == UINT64 and v.kind_of(value) is not int else INT64


def _power(base: Expr, exponent: Expr) -> Expr:
    """A power with one exponent for all elements.

    NumPy then takes 0.5 for a square root, which differs at -0.0 and -inf.
    """
    is_root = compare("equal", exponent, constant(0.5, base.dtype))
    if isinstance(exponent, Constant):
        return select(is_root, operation("sqrt", base.dtype, base), real_power(base, exponent))
    root = select(compare("equal", base, 0), base, constant(np.nan, base.dtype))
    return select(all_of(is_root, compare("less_equal", base, 0)), root, real_power(base, exponent))


def _check_exponent(b: Builder, exponent: Value, has_output: bool) -> None:
    """Raise where an integer has a negative exponent."""
    message = "Integers to negative integer powers are not allowed."
    if not isinstance(exponent, ArrayValue):
        b.check(compare("greater_equal", to_dtype(b, exponent, INT64), 0), ValueError, message)
    elif has_output:
        leave_at_negative_exponent(b, exponent)
    elif exponent.dtype.kind == "i":
        check_all(b, exponent, _is_natural, ValueError, message)


def leave_at_negative_exponent(b: Builder, exponents: ArrayValue) -> None:
    """Let NumPy raise the error, since which powers it has stored by then depends on how it walks the arrays."""
    if exponents.dtype.kind == "i":
        check_python_agrees(b, negation(_any_fails(b, exponents, _is_natural)), "an integer's exponent is negative")


def _is_natural(element: Expr) -> Expr:
    return compare("greater_equal", element, 0)


def _any_fails(b: Builder, array: ArrayValue, holds: Kernel) -> Expr:
    """The condition that `holds` fails for some element.

    A reduction runs in vectors, which a loop that may raise does not.
    """
    element, flag = arrays.stored(b, array).reader(), b.variable(FALSE, "is_faulty")
    with b.nest(array.shape, array.order) as position:
        b.emit(nodes.Tasklet(flag, negation(holds(element(position))), "logical_or"))
    return Read(BOOL, flag)


def check_all(
    b: Builder, array: ArrayValue, holds: Kernel, exception: type[Exception], message: str, *values: Expr
) -> None:
    """Check each element before anything is computed from it. The element is the message's first value."""
    element = arrays.stored(b, array).reader()
    is_faulty = TRUE if is_short(b.facts.canonical(array.size)) else _any_fails(b, array, holds)
    with b.when(is_faulty), b.nest(array.shape, array.order) as position:
        failure = nodes.Failure(exception, message, (element(position), *values))
        b.emit(nodes.Check(holds(element(position)), failure))


@member(np.ufunc, "outer")
def outer(
    b: Builder, ufunc: np.ufunc, first: Value, second: Value, /, *, out: Value = None, dtype: Value = None
) -> Value:
    if ufunc.nin != 2:
        b.fail(ValueError, "outer product only supported for binary functions")
    left, right = stored_array(b, first), as_array(b, second)
    return apply(b, ufunc, left.view(axes(left.ndim), left.shape + (ONE,) * right.ndim), right, out=out, dtype=dtype)


def promoted(b: Builder, *operands: Value) -> DType:
    """The dtype that NumPy promotes arrays and numbers to. Python's numbers are weak."""
    samples = [each.dtype if isinstance(each, ArrayValue) else v.kind_of(each)(0) for each in operands]
    return v.supported(np.result_type(*samples))


def where(b: Builder, condition: Value, x: Value, y: Value, /) -> Value:
    """`np.where` with three arguments."""
    operands = [operand(b, each) for each in (condition, x, y)]
    dtype = promoted(b, *operands[1:])
    # Here a Python integer that does not fit wraps around.
    operands = [
        v.number(dtype.type, v.expr_of(each, dtype)) if k and v.kind_of(each) is int else each
        for k, each in enumerate(operands)
    ]
    return elementwise(b, select, operands, [BOOL, dtype, dtype], dtype)


@replaces(np.clip, "clip")
def clip(
    b: Builder,
    a: Value,
    a_min: Value = None,
    a_max: Value = None,
    out: Value = None,
    *,
    min: Value = None,
    max: Value = None,
) -> Value:
    source = as_array(b, a)
    limits = {"maximum": min if a_min is None else a_min, "minimum": max if a_max is None else a_max}
    if source.dtype.kind in "iu":
        # A Python integer beyond the dtype's range is no limit at all.
        span = np.iinfo(source.dtype)
        for name, edge in (("maximum", span.min), ("minimum", span.max)):
            if v.kind_of(limits[name]) is int and edge < 2**63:
                limits[name] = v.number(int, operation(name, INT64, v.expr_of(limits[name]), constant(edge, INT64)))
    given = {name: operand(b, limit) for name, limit in limits.items() if limit is not None}
    dtype = promoted(b, source, *given.values())

    def kernel(value: Expr, *bounds: Expr) -> Expr:
        for name, bound in zip(given, bounds, strict=True):
            value = operation(name, dtype, bound, value)
        return value

    return deliver_same_kind(b, compute(b, kernel, [source, *given.values()], [dtype] * (1 + len(given)), dtype), out)


def deliver_same_kind(b: Builder, result: Value, out: Value) -> ArrayOrScalar:
    """`deliver`, for an `out` argument whose dtype must be of the result's kind, or a wider one."""
    out = output(b, out)
    if out is not None and not np.can_cast(v.dtype_of(result), out.dtype, "same_kind"):
        b.fail(TypeError, f"cannot cast the result from {v.dtype_of(result)} to {out.dtype}")
    return deliver(b, result, out)


@replaces(np.round, np.around, "round")
def round_(b: Builder, a: Value, decimals: Value = 0, out: Value = None) -> Value:
    if out is not None:
        return deliver_unconverted(b, round_(b, a, decimals), out)
    source, digits = as_array(b, a), to_constant(b, decimals, "`decimals`")
    dtype = source.dtype
    if dtype.kind in "iu" and digits >= 0:
        sample = np.zeros(1, dtype)  # Before 2.4, NumPy gives back the array itself.
        if sample.round() is sample and isinstance(a, ArrayValue):
            return a
        return arrays.scalar_or_array(b, arrays.converted(b, source, dtype))
    if dtype.kind not in "fc" or abs(digits) > 22:
        raise v.unsupported(f"rounding {dtype} to {digits} decimals")
    part = np.finfo(dtype).dtype
    scale = constant(10.0 ** abs(digits), part)
    there, back = ("multiply", "divide") if digits > 0 else ("divide", "multiply")

    def kernel(value: Expr) -> Expr:
        if value.dtype.kind == "c":
            return operation("complex", dtype, *(kernel(operation(name, part, value)) for name in ("real", "imag")))
        if not digits:
            return operation("rint", part, value)
        return operation(back, part, operation("rint", part, operation(there, part, value, scale)), scale)

    result = compute(b, kernel, [source], [dtype], dtype)
    if digits and dtype.kind == "f" and source.order != tuple(range(source.ndim)):
        # NumPy scales into an array that it makes in C's or Fortran's order.
        return arrays.converted(b, result, dtype, axis_order(b, "A", source, source.ndim))
    return result


@replaces("conj", "conjugate")
def conjugate_method(b: Builder, a: Value) -> Value:
    if v.kind_of(a) is complex:
        return v.number(complex, v.expr_of(apply(b, np.conjugate, a)))
    return apply(b, np.conjugate, a) if v.dtype_of(a).kind == "c" else real(b, a)


@replaces(np.copyto)
def copyto(b: Builder, dst: Value, src: Value, casting: Any = "same_kind", where: Value = True) -> None:
    if not isinstance(dst, ArrayValue):
        b.fail(TypeError, "the destination of copyto() must be an array")
    arrays.check_writeable(b, dst)
    arrays.store_pending(b)
    source = operand(b, src)
    with b.running_python():
        np.copyto(sample_of(dst), sample_of(source), casting)
    source = as_array(b, source, dst.dtype if v.kind_of(source) is int else None)
    deliver(b, arrays.deferred(b, source.dtype, dst.shape, spread(b, source, dst.shape)), dst, where)
