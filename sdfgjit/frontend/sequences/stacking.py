"""Turns a list that is held in columns into one array, as `np.array` does."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import product

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays, scalars
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import is_numeric
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.numpy import ufuncs
from sdfgjit.frontend.numpy.conversion import as_array
from sdfgjit.frontend.numpy.reducing import reductions
from sdfgjit.frontend.sequences.layouts import Arrays, Layout, Mixed, Nested, Numbers, Shared, Views
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import FLOAT64, Expr, all_of, any_of, at_most, cast, equal
from sdfgjit.ir.index import ZERO, Index
from sdfgjit.ir.memlet import axes

_MOST_MIXED = 4


@contextmanager
def each_position(b: Builder, length: Index) -> Iterator[Index]:
    """A loop that carries no variables, and whose counter this gives. No deferred array may be pending."""
    counter = b.counter("k", ZERO, length)
    with b.control_flow(at_most(0, counter), at_most(counter + 1, length), is_loop=True) as body, suppress(Unreachable):
        yield counter
    b.deferred.forget()
    b.emit(nodes.Loop(str(counter), ZERO, length, ()), body)


def stacked(
    b: Builder,
    length: Index,
    layout: Layout,
    columns: Sequence[ArrayValue],
    member: Callable[[Index], Value],
    dtype: DType | None,
) -> ArrayValue:
    """A new array of the members. `member` reads the one at a position."""
    wanted = dtype or _inferred_dtype(b, layout, columns)
    is_one_column = all(isinstance(part, (Nested, Numbers, Arrays)) for part in layout.walk())
    if is_one_column and np.can_cast(columns[0].dtype, wanted):
        element = columns[0].reader()
        result = arrays.deferred(b, wanted, columns[0].shape, lambda at: cast(element(at), wanted))
    else:
        result = _member_by_member(b, length, member, wanted, isinstance(layout, (Numbers, Mixed)))
    # NumPy finds the axes and the dtype from the members, and takes floats where there are none.
    _require_members(b, result.shape[:-1] if dtype or wanted == FLOAT64 else result.shape)
    return result


def _require_members(b: Builder, lengths: Sequence[Index]) -> None:
    condition = all_of(*(at_most(1, length) for length in lengths))
    scalars.check_python_agrees(b, condition, "an array made from an empty list has another shape or dtype")


def _member_by_member(
    b: Builder, length: Index, member: Callable[[Index], Value], dtype: DType, are_numbers: bool
) -> ArrayValue:
    """The array, from a loop that converts each member. It raises unless they all have the shape of the first."""
    shape: tuple[Index, ...] = ()
    if not are_numbers:
        _require_members(b, [length])
        shape = as_array(b, member(ZERO), dtype).shape
    arrays.store_pending(b)
    out = b.allocate(dtype, [length, *shape])
    with each_position(b, length) as position:
        value = member(position)
        if is_numeric(value):
            arrays.store_element(b, out, [position], scalars.to_dtype(b, value, dtype, checked=True))
        else:
            row = as_array(b, value, dtype)
            message = "setting an array element with a sequence: the shape is inhomogeneous"
            b.check(all_of(*map(equal, row.shape, shape)), ValueError, message)
            arrays.fill(b, out.view([position, *axes(len(shape))], shape), arrays.reader(b, row))
    return out


def _inferred_dtype(b: Builder, layout: Layout, columns: Sequence[ArrayValue]) -> DType:
    """The dtype that NumPy gives the array. If that depends on which types occur, the widest has to be among them."""
    options = list(_dtype_options(layout))
    if sum(len(each) > 1 for each in options) > _MOST_MIXED:
        raise UnsupportedError("an array whose dtype depends on the path taken", "give it a dtype")
    widest = v.supported(np.result_type(*(dtype for each in options for dtype in each)))
    if any(np.result_type(*dtypes) != widest for dtypes in product(*options)):
        occurs = any_of(*_occurrences(b, layout, columns, widest))
        scalars.check_python_agrees(b, occurs, "an array made from a list has a narrower dtype than it might have")
    return widest


def _dtype_options(layout: Layout) -> Iterator[list[DType]]:
    """For each number or array in a member, the dtypes that it may have."""
    match layout:
        case Mixed(options):
            yield [v.dtype_of(option.kind(0)) for option in options]
        case Numbers(kind):
            yield [v.dtype_of(kind(0))]
        case Arrays(dtype) | Views(ArrayValue(dtype=dtype)) | Shared(ArrayValue(dtype=dtype)):
            yield [dtype]
        case Shared(value):
            raise UnsupportedError(f"an array made from {v.describe(value)}", "use numbers and NumPy arrays")
        case _:
            for part in layout.inner:
                yield from _dtype_options(part)


def _occurrences(b: Builder, layout: Layout, columns: Sequence[ArrayValue], dtype: DType) -> Iterator[Expr]:
    """For each option that has this dtype, the condition that some member has taken it."""
    column = 0
    for part in layout.walk():
        for tag, option in enumerate(part.options if isinstance(part, Mixed) else ()):
            if v.dtype_of(option.kind(0)) == dtype:
                is_taken = ufuncs.apply(b, np.equal, columns[column], tag)
                yield scalars.truth(b, reductions.reduce(b, np.logical_or, is_taken, None))
        column += part.width
