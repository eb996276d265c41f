"""Python's operators, on arrays, numbers and containers."""

import ast
import operator
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.records import is_model
from sdfgjit.frontend.core import arrays, natives
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import distribute, is_numeric, materialized
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.float_formulas import real_power
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.retracing import NeedsConstant, avoidable
from sdfgjit.frontend.core.scalars import (
    check_python_agrees,
    is_integer,
    python_arithmetic,
    to_constant,
    to_index,
    truth,
)
from sdfgjit.frontend.core.values import ArrayValue, TracedContainer, Value
from sdfgjit.frontend.introspection.classes import stands_for_itself
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.algebra import products
from sdfgjit.frontend.numpy.conversion import as_array
from sdfgjit.frontend.numpy.reducing import reductions
from sdfgjit.frontend.python.integer_arithmetic import integer_operation
from sdfgjit.frontend.python.iteration import MOST_UNROLLED, fixed_length, is_short
from sdfgjit.frontend.sequences.collecting import repeated
from sdfgjit.ir.expr import FALSE, TRUE, Expr, all_of, any_of, negation, select


class Operator(NamedTuple):
    """One of Python's operators, and the ufunc that it is on arrays."""

    python: Callable[..., Any]
    ufunc: np.ufunc

    @property
    def in_place(self) -> Any:
        """The function for its augmented assignment, such as `operator.iadd`; or None."""
        return getattr(operator, f"i{self.python.__name__.rstrip('_')}", None)


OPERATORS: dict[type[ast.AST], Operator] = {
    ast.Add: Operator(operator.add, np.add),
    ast.Sub: Operator(operator.sub, np.subtract),
    ast.Mult: Operator(operator.mul, np.multiply),
    ast.Div: Operator(operator.truediv, np.divide),
    ast.FloorDiv: Operator(operator.floordiv, np.floor_divide),
    ast.Mod: Operator(operator.mod, np.remainder),
    ast.Pow: Operator(operator.pow, np.power),
    ast.MatMult: Operator(operator.matmul, np.matmul),
    ast.LShift: Operator(operator.lshift, np.left_shift),
    ast.RShift: Operator(operator.rshift, np.right_shift),
    ast.BitAnd: Operator(operator.and_, np.bitwise_and),
    ast.BitOr: Operator(operator.or_, np.bitwise_or),
    ast.BitXor: Operator(operator.xor, np.bitwise_xor),
    ast.USub: Operator(operator.neg, np.negative),
    ast.UAdd: Operator(operator.pos, np.positive),
    ast.Invert: Operator(operator.invert, np.invert),
    ast.Lt: Operator(operator.lt, np.less),
    ast.LtE: Operator(operator.le, np.less_equal),
    ast.Gt: Operator(operator.gt, np.greater),
    ast.GtE: Operator(operator.ge, np.greater_equal),
    ast.Eq: Operator(operator.eq, np.equal),
    ast.NotEq: Operator(operator.ne, np.not_equal),
}
_ORDERINGS = np.less, np.less_equal, np.greater, np.greater_equal
ABSOLUTE = Operator(abs, np.absolute)
# The class of the result, by the operator and the classes of the numbers.
_RESULT_KINDS: dict[tuple[object, ...], type] = {}


def operate(b: Builder, op: Operator, *operands: Value) -> Value:
    """The result of an operator on any operands that the tracer can work on."""
    if any(isinstance(each, v.Choice) for each in operands):
        _require_no_text(op, operands)
        has_array = any(isinstance(each, ArrayValue) for each in operands)
        if not (has_array and all(isinstance(each, ArrayValue) or is_numeric(each) for each in operands)):
            return distribute(b, partial(operate, b, op), *operands)
    if (result := natives.lower(b, op.python, operands)) is not NotImplemented:
        return result
    if any(isinstance(each, ArrayValue) for each in operands):
        return _on_arrays(b, op, operands)
    if op.ufunc is np.multiply:
        for sequence, count in (operands, operands[::-1]):
            if isinstance(sequence, (tuple, list)) and is_integer(count) and not is_wide(count):
                return _repeated(b, sequence, count)
    known = [v.plain(each) for each in operands]
    if all(map(v.is_known, known)) and not _mixes_scalar_and_sequence(known):
        with b.running_python():
            result = op.python(*known)
        return b.adopted(result)
    if _mixes_scalar_and_sequence(known) and op.ufunc not in (np.multiply, np.matmul):
        return ufuncs.apply(b, op.ufunc, *operands)
    if not all(map(v.is_number, operands)):
        return _on_containers(b, op, *operands)
    key = op, *map(v.kind_of, operands)
    if (kind := _RESULT_KINDS.get(key)) is None:
        with b.running_python():
            kind = _RESULT_KINDS[key] = type(op.python(*(v.kind_of(each)(1) for each in operands)))
    if all(v.kind_of(each) in (int, bool) for each in operands):
        return integer_operation(b, op.ufunc.__name__, kind, *operands)
    if kind in v.PYTHON_DTYPES:
        return python_arithmetic(b, op.ufunc.__name__, kind, *operands)
    if op.ufunc is np.power and (dtype := v.supported(kind)).kind == "f":
        # On scalars the operator is C's `pow`, without the ufunc's square root.
        return ufuncs.compute(b, real_power, operands, [dtype, dtype], dtype)
    return ufuncs.apply(b, op.ufunc, *operands)


def operate_in_place(b: Builder, op: Operator, target: Value, value: Value) -> Value:
    """The result of an augmented assignment's operator. An array or a list is changed, and is itself the result."""
    if isinstance(target, v.Choice) or (isinstance(value, v.Choice) and not is_numeric(value)):
        _require_no_text(op, (target, value))
        return distribute(b, partial(operate_in_place, b, op), target, value)
    if isinstance(target, NativeValue) and hasattr(target.python_class, f"__{op.in_place.__name__}__"):
        return natives.required(b, op.in_place, target, value)
    if isinstance(target, list):
        require_own(b, target)
        result: Any = operate(b, op, target, b.new_list(value) if isinstance(value, tuple) else value)
        if not isinstance(result, list):
            error = UnsupportedError("making a list long in place", "make a new list")
            raise avoidable(error, v.retrace_hint_of(target))
        target[:] = result
        return target
    if not isinstance(target, ArrayValue):
        return operate(b, op, target, value)
    if target.memlet is None and (is_numeric(value) or _selects_alike(b, target, value)):
        # Nothing else can see this array, so the result may stay an expression.
        result = as_array(b, operate(b, op, target, value))
        if not np.can_cast(result.dtype, target.dtype, "same_kind"):
            b.fail(TypeError, f"cannot cast the result from {result.dtype} to {target.dtype}")
        return arrays.converted(b, result, target.dtype)
    return _on_arrays(b, op, (arrays.stored(b, target), value), out=target)


def _require_no_text(op: Operator, operands: tuple[Value, ...]) -> None:
    """Refuse to build text from a `Choice`. Each text is a constant, so a loop would make ever more of them."""
    members = (member for each in operands for member in v.possibilities(each))
    if op.ufunc in (np.add, np.multiply) and any(isinstance(member, str) for member in members):
        raise v.unsupported("building a text that depends on the path taken")


def update(b: Builder, op: Operator, target: Value, value: Value) -> Value:
    """The value that an augmented assignment gives its target."""
    if isinstance(target, dict) or (isinstance(target, list) and isinstance(value, (ArrayValue, np.generic))):
        raise UnsupportedError(f"this in-place operator on {v.describe(target)}", "call `update` or `extend`")
    # A list may keep the members of a tuple.
    return operate_in_place(b, op, target, materialized(b, value) if isinstance(value, tuple) else value)


def _by_function(op: Operator, is_in_place: bool, b: Builder, *operands: Value) -> Value:
    """Lower a function of the `operator` module."""
    if not is_in_place:
        return operate(b, op, *operands)
    arrays.store_pending(b)
    return update(b, op, *operands)


for _op in OPERATORS.values():
    replaces(_op.python, takes_choices=True)(partial(_by_function, _op, False))
    if _op.in_place:
        replaces(_op.in_place, takes_choices=True)(partial(_by_function, _op, True))


def require_own(b: Builder, container: Value) -> None:
    """Record that a list or dict is about to change, which only the straight-line code that made it can do."""
    if not isinstance(container, TracedContainer) or container.region != b.region:
        reason = f"changing {v.describe(container)} that was made outside this loop, branch or function"
        raise avoidable(UnsupportedError(reason, "use a preallocated NumPy array"), v.retrace_hint_of(container))
    b.will_change(container)
    b.changes.record(container.created_at)


def _selects_alike(b: Builder, left: ArrayValue, right: Value) -> bool:
    """Whether both are uncompacted selections by the same mask."""
    first, second = (arrays.selection_of(b, x) if isinstance(x, ArrayValue) else None for x in (left, right))
    return first is not None and second is not None and first.mask == second.mask


def _mixes_scalar_and_sequence(operands: list[Value]) -> bool:
    """Whether a NumPy scalar meets a tuple or a list, which NumPy then makes an array."""
    has_scalar = any(issubclass(v.kind_of(x), np.generic) for x in operands)
    return has_scalar and any(isinstance(x, (tuple, list)) or _is_native_list(x) for x in operands)


def _is_native_list(value: Value) -> bool:
    return isinstance(value, NativeValue) and value.python_class is list


def _on_arrays(b: Builder, op: Operator, operands: tuple[Value, ...], out: Value = None) -> Value:
    if op.ufunc is np.matmul:
        return products.matmul(b, operands[0], operands[1], out)
    if op.ufunc is np.power and (shortcut := _power_shortcut(b, *operands)):
        return ufuncs.apply(b, shortcut, operands[0], out=out)
    return ufuncs.apply(b, op.ufunc, *operands, out=out)


def _power_shortcut(b: Builder, base: Value, exponent: Value) -> np.ufunc | None:
    """The ufunc that `**` calls in place of `np.power`, for some Python numbers as the exponent."""
    kind = v.kind_of(exponent)
    if not isinstance(base, ArrayValue) or kind not in (int, float):
        return None
    exponent = v.plain(exponent)
    if kind is int and base.dtype.kind == "b":
        # Here the shortcut changes the result's dtype, in the versions of NumPy that take it.
        if (np.ones(1, bool) ** 2).dtype != np.int8:
            return None
        exponent = to_constant(b, exponent, "the exponent of a boolean array")
    shortcuts: dict[tuple[type, Value], np.ufunc] = {(int, 2): np.square}
    if base.dtype.kind in "fc":
        shortcuts |= {(int, -1): np.reciprocal, (float, 0.5): np.sqrt}
    return shortcuts.get((kind, exponent))


def _on_containers(b: Builder, op: Operator, left: Value, right: Value = None) -> Value:
    """The result of a comparison or of `+` on tuples and lists with traced members."""
    sequences = [each for each in (left, right) if isinstance(each, (tuple, list))]
    result: Value = None
    if op.ufunc in (np.equal, np.not_equal):
        same = equality(b, left, right)
        return v.number(bool, same if op.ufunc is np.equal else negation(same))
    if op.ufunc in _ORDERINGS and (isinstance(left, tuple), isinstance(right, tuple)) == (True, True):
        return v.number(bool, _ordering(b, op, left, right))
    if op.ufunc is np.add and len(sequences) == 2:
        with b.running_python():
            result = operator.add(left, right)
    if result is None:
        raise v.unsupported(f"`{op.python.__name__}` of {v.describe(left)} and {v.describe(right)}")
    return b.adopted(result)


def _ordering(b: Builder, op: Operator, left: Any, right: Any) -> Expr:
    """The condition that two tuples of real numbers are in this order, which their first difference decides."""
    found = TRUE if op.python(len(left), len(right)) else FALSE
    for one, other in reversed(list(zip(left, right, strict=False))):
        kinds = [v.kind_of(each) for each in (*v.possibilities(one), *v.possibilities(other))]
        if not all(issubclass(kind, (int, float, np.integer, np.floating, np.bool_)) for kind in kinds):
            raise UnsupportedError("the order of tuples of anything but real numbers", "compare their members")
        if sum(issubclass(kind, (float, np.floating)) for kind in kinds) > 1:
            has_number = any_of(equality(b, one, one), equality(b, other, other))
            check_python_agrees(b, has_number, "a tuple takes a NaN to be equal to itself")
        found = select(equality(b, one, other), found, truth(b, operate(b, op, one, other)))
    return found


def _repeated(b: Builder, sequence: tuple[Value, ...] | list[Value], count: Value) -> Value:
    """The result of `sequence * count`. A long one of several members is left to Python."""
    times = to_index(b, count)
    if isinstance(sequence, list) and len(sequence) == 1 and not is_short(b, times):
        if made := repeated(b, sequence[0], times):
            return made
    if not b.facts.is_parametric(times.symbols):
        raise NeedsConstant("the number of repetitions is known only at run time", "make it a constant or an argument")
    known = fixed_length(b, times, MOST_UNROLLED // max(len(sequence), 1))
    if known is None:
        raise UnsupportedError("a list or tuple whose length is large, or keeps changing", "use a NumPy array")
    return b.adopted(sequence * known)


def equality(b: Builder, left: Any, right: Any) -> Expr:
    """The condition that two values are equal, as a container compares its members."""
    if is_numeric(left) and is_numeric(right):
        return truth(b, operate(b, OPERATORS[ast.Eq], left, right))
    if any(isinstance(left, kind) and isinstance(right, kind) for kind in (tuple, list)):
        # Containers take a member to be equal to itself, even if it is NaN.
        shared = (x for x, y in zip(left, right, strict=False) if x is y and isinstance(x, v.Number))
        if not any(issubclass(x.kind, (float, complex, np.inexact)) for x in shared):
            return all_of(*map(partial(equality, b), left, right)) if len(left) == len(right) else FALSE
    elif v.is_known(left) and v.is_known(right):
        return TRUE if left == right else FALSE
    elif any(x is None or isinstance(x, str) for x in (left, right)):
        if any(v.is_number(x) or isinstance(x, (tuple, list)) for x in (left, right)):
            return FALSE
    raise UnsupportedError(f"comparing {v.describe(left)} with {v.describe(right)}", "compare numbers or arrays")


def contains(b: Builder, member: Value, container: Any) -> Expr:
    """The condition `member in container`."""
    if (found := natives.lower(b, operator.contains, (container, member))) is not NotImplemented:
        return truth(b, found)
    if v.is_known(member) and (isinstance(container, dict) or v.is_known(container)):
        with b.running_python():
            return TRUE if member in container else FALSE
    if isinstance(container, ArrayValue):
        return truth(b, reductions.reduce(b, np.logical_or, ufuncs.apply(b, np.equal, container, member), None))
    if not isinstance(container, (tuple, list)):
        raise UnsupportedError(f"`in` {v.describe(container)}", "use a comparison")
    return any_of(*(equality(b, member, each) for each in container))


def _unwrapped(value: Value) -> Value:
    """The value itself, if it is a known number, or an object that is the same at every call."""
    return value.value if isinstance(value, v.Foreign) and stands_for_itself(value.value) else v.plain(value)


def is_same(b: Builder, left: Value, right: Value) -> Value:
    """The value of `left is right`."""
    left, right = _unwrapped(left), _unwrapped(right)
    if (is_model(left) or is_model(right)) and left is not None and right is not None:
        raise UnsupportedError("`is` on a class that an object has made for itself", "compare it with None")
    for one, other in ((left, right), (right, left)):
        if isinstance(one, v.Number) and one.kind is bool and v.kind_of(other) is bool:
            return operate(b, OPERATORS[ast.Eq], one, other)
    if left is right and not v.is_number(left):
        return True
    for one, other in ((left, right), (right, left)):
        if isinstance(one, v.Opaque):
            if one.kind and (other is None or (v.is_known(other) and v.class_of(other) not in (None, one.kind))):
                return False
            raise UnsupportedError(f"`is` on {v.describe(one)}", "compare it with None")
    if any(x is None or x is Ellipsis or type(x) is bool or isinstance(x, type) for x in (left, right)):
        return left is right
    if all(stands_for_itself(x) or type(x) is FunctionType for x in (left, right)):
        # A specialization serves all dtypes that are equal, whether or not they are one object.
        if not (isinstance(left, np.dtype) and isinstance(right, np.dtype) and left == right):
            return False
    raise UnsupportedError(f"`is` between {v.describe(left)} and {v.describe(right)}", "use `==`, or compare with None")
