"""Taking each element from one of several arrays, and storing by flat position."""

from collections.abc import Sequence

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.values import ArrayValue, Position, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import as_array, contiguity, copied, has_shape
from sdfgjit.frontend.numpy.indexing import as_positions, confined
from sdfgjit.frontend.numpy.shapes import flatten, ravel
from sdfgjit.frontend.numpy.slicing import checked_position
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import BOOL, INT64, Expr, all_of, at_most, compare, equal, index_value, select
from sdfgjit.ir.index import as_index, flattened


def _listed(b: Builder, values: Value) -> list[Value]:
    """The operands in a tuple or list that is not empty."""
    if not isinstance(values, (tuple, list)) or not values or any(isinstance(each, v.Choice) for each in values):
        raise UnsupportedError(f"choosing among the members of {v.describe(values)}", "pass a list of arrays")
    return [ufuncs.operand(b, each) for each in values]


def _in_rows(b: Builder, kernel: ufuncs.Kernel, operands: Sequence[Value], dtypes: Sequence[DType]) -> ArrayValue:
    """An element-wise result in C's order, in the last of `dtypes`.

    Python's numbers become arrays first, so they wrap around.
    """
    found = ufuncs.elementwise(b, kernel, [as_array(b, each) for each in operands], dtypes, dtypes[-1])
    return copied(b, found, range(found.ndim))


@replaces(np.select)
def select_first(b: Builder, condlist: Value, choicelist: Value, default: Value = 0) -> Value:
    conditions, choices, otherwise = _listed(b, condlist), _listed(b, choicelist), ufuncs.operand(b, default)
    count, dtype = len(conditions), ufuncs.promoted(b, *choices, otherwise)
    if len(choices) != count:
        b.fail(ValueError, "np.select needs one choice for each condition")
    if any(v.dtype_of(each) != BOOL for each in conditions):
        b.fail(TypeError, "the conditions of np.select must be boolean")
    if not all(np.can_cast(v.dtype_of(each), dtype, "same_kind") for each in choices):
        b.fail(TypeError, f"a choice of np.select cannot be cast to {dtype}")

    def kernel(*values: Expr) -> Expr:
        result = values[-1]
        for k in reversed(range(count)):
            result = select(values[k], values[count + k], result)
        return result

    return _in_rows(b, kernel, [*conditions, *choices, otherwise], [BOOL] * count + [dtype] * (count + 1))


@replaces(np.choose, "choose")
def choose(b: Builder, a: Value, choices: Value, *, mode: Value = "raise") -> Value:
    options, index = _listed(b, choices), as_array(b, a)
    if len(options) > 32 or not np.can_cast(index.dtype, INT64):
        raise UnsupportedError("this form of np.choose", "index a stack of the choices")
    dtype, index = ufuncs.promoted(b, *options), arrays.converted(b, index, INT64)
    if mode == "raise":

        def is_valid(k: Expr) -> Expr:
            return all_of(compare("greater_equal", k, 0), compare("less", k, len(options)))

        shape = arrays.broadcast_shape(b, [as_array(b, each).shape for each in (index, *options)])
        used = arrays.deferred(b, INT64, shape, arrays.broadcast_reader(b, index, shape))
        ufuncs.check_all(b, used, is_valid, ValueError, "np.choose has no choice {}")
    else:
        index = confined(b, index, as_index(len(options)), mode)

    def kernel(k: Expr, *values: Expr) -> Expr:
        result = values[0]
        for place, value in enumerate(values[1:], 1):
            result = select(compare("equal", k, place), value, result)
        return result

    return arrays.scalar_or_array(b, _in_rows(b, kernel, [index, *options], [INT64] + [dtype] * len(options)))


def _copy_in_line(b: Builder, array: ArrayValue, dtype: DType) -> ArrayValue:
    """A copy of the elements in C's order, as a vector of this dtype."""
    return flatten(b, arrays.converted(b, array, dtype))


@replaces(np.put, "put")
def put(b: Builder, a: Value, ind: Value, v: Value, mode: Value = "raise") -> None:
    arrays.check_writeable(b, as_array(b, a))
    if not isinstance(a, ArrayValue) or not b.facts.assume(contiguity(b, a, range(a.ndim)), essential=True):
        raise UnsupportedError("np.put into anything but a C-ordered array", "assign through an index")
    arrays.store_pending(b)
    line, positions = ravel(b, a), as_positions(b, ind)
    b.check(at_most(positions.size, positions.size * a.size), IndexError, "an empty array has no element to replace")
    positions = _copy_in_line(b, positions if mode == "raise" else confined(b, positions, a.size, mode), INT64)
    values = _copy_in_line(b, as_array(b, v, a.dtype), a.dtype)
    arrays.prepare_write(b, line)
    with b.when(at_most(1, values.size)), b.nest(positions.shape, kind=nodes.Loop) as (k,):
        place = checked_position(b, b.load_index(positions.reader()([k]), "position"), a.size)
        own = k if b.facts.prove(equal(values.size, positions.size)) else k % values.size
        arrays.store_element(b, line, [place], values.reader()([own]))


@replaces(np.putmask)
def putmask(b: Builder, a: Value, /, mask: Value, values: Value) -> None:
    keep = as_array(b, mask)
    if not isinstance(a, ArrayValue) or not has_shape(b, keep, a.shape):
        raise UnsupportedError("np.putmask with a mask of another shape", "use np.copyto with `where`")
    arrays.check_writeable(b, a)
    if isinstance(values, ArrayValue) and not np.can_cast(values.dtype, a.dtype):
        b.fail(TypeError, f"cannot safely cast {values.dtype} to {a.dtype}")
    arrays.store_pending(b)
    source, is_kept = as_array(b, values, a.dtype), arrays.reader(b, arrays.converted(b, keep, BOOL))
    if not source.shape or has_shape(b, source, a.shape):
        arrays.overwrite(b, a, arrays.broadcast_reader(b, source, a.shape), is_kept)
        return
    line = _copy_in_line(b, source, a.dtype)

    def repeated(at: Position) -> Expr:
        """The value for a position, as the values are repeated over the flattened array."""
        return line.reader()([b.load_index(index_value(flattened(at, a.shape) % line.size), "position", EXTENT_RANGE)])

    with b.when(at_most(1, line.size)):
        arrays.overwrite(b, a, repeated, is_kept)
