"""Basic indexing: integers, slices, new axes and the ellipsis, resolved into views."""

from collections.abc import Sequence

from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE
from sdfgjit.frontend.core.scalars import to_index
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir.expr import Expr, at_most, compare, index_value, operation, select
from sdfgjit.ir.index import ONE, ZERO, Index, maximum, minimum, symbol
from sdfgjit.ir.memlet import axis_name

OUT_OF_BOUNDS = "index {} is out of bounds for an axis of size {}"


def basic_view(b: Builder, array: ArrayValue, items: Sequence[Value]) -> ArrayValue:
    """The view for a subscript. `items` has one integer or slice for each axis, and None for each new one."""
    position: list[Index] = []
    shape: list[Index] = []
    for item in items:
        if item is None:
            shape.append(ONE)
        elif isinstance(item, slice):
            start, step, length = resolve_slice(b, item, array.shape[len(position)])
            position.append(start + step * symbol(axis_name(len(shape))))
            shape.append(length)
        else:
            position.append(checked_position(b, to_index(b, item), array.shape[len(position)]))
    return array.view(position, shape)


def checked_position(b: Builder, index: Index, extent: Index) -> Index:
    """An index counted from the start of its axis. Raises `IndexError` where it is out of bounds."""
    is_forward = b.facts.decide(at_most(0, index))
    if is_forward is not False:
        b.check(compare("less", index, extent), IndexError, OUT_OF_BOUNDS, index, extent)
    if is_forward:
        return index
    b.check(at_most(-extent, index), IndexError, OUT_OF_BOUNDS, index, extent)
    if is_forward is False:
        return index + extent
    return b.index(wrapped(index_value(index), extent), "position", EXTENT_RANGE)


def wrapped(index: Expr, extent: Index) -> Expr:
    """The index, counted from the end if it is negative."""
    return select(compare("less", index, 0), operation("add", index.dtype, index, index_value(extent)), index)


def resolve_slice(b: Builder, item: slice, extent: Index) -> tuple[Index, Index, Index]:
    """The first position, the step and the length."""
    extent = b.facts.canonical(extent)
    step, backward = ONE, ZERO
    if item.step is not None:
        step = to_index(b, item.step)
        b.check(compare("not_equal", step, 0), ValueError, "slice step cannot be zero")
        backward = choose(b, at_most(1, step), ZERO, ONE)
    low, high = -backward, extent - backward

    def bound(given: Value, forward_default: Index, backward_default: Index) -> Index:
        """One end of the slice, clamped to the axis."""
        if given is None:
            return forward_default if step is ONE else choose(b, at_most(1, step), forward_default, backward_default)
        index = to_index(b, given)
        is_forward = b.facts.decide(at_most(0, index))
        if is_forward is not None:
            return smaller(b, index, high) if is_forward else larger(b, index + extent, low)
        return choose(b, at_most(0, index), minimum(index, high), maximum(index + extent, low))

    start, stop = bound(item.start, low, high), bound(item.stop, high, low)
    return start, step, range_length(b, start, stop, step)


def range_length(b: Builder, start: Index, stop: Index, step: Index) -> Index:
    """`len(range(start, stop, step))`."""
    if step is ONE:
        return larger(b, stop - start, ZERO)
    is_forward = b.facts.decide(at_most(1, step))
    if is_forward is None:
        forward, backward = (stop - start - 1) // step + 1, (start - stop - 1) // -step + 1
        return maximum(choose(b, at_most(1, step), forward, backward), 0)
    span, stride = (stop - start, step) if is_forward else (start - stop, -step)
    length = (larger(b, span, ZERO) - 1) // stride + 1
    return length if b.facts.interval(length)[0] >= 0 or stride.is_constant else maximum(length, 0)


def choose(b: Builder, condition: Expr, chosen: Index, otherwise: Index) -> Index:
    """One of two indices, by a condition. It is decided now if it can be."""
    if (known := b.facts.decide(condition)) is not None:
        return chosen if known else otherwise
    spans = b.facts.interval(chosen), b.facts.interval(otherwise)
    bounds = max(min(spans)[0], -(2**63)), min(max(high for _, high in spans), 2**63 - 1)
    return b.index(select(condition, index_value(chosen), index_value(otherwise)), "bound", bounds)


def smaller(b: Builder, left: Index, right: Index) -> Index:
    """The lesser of two indices. A guard decides which it is where possible, which keeps it affine."""
    if b.facts.assume(at_most(left, right)):
        return left
    return right if b.facts.assume(at_most(right, left)) else minimum(left, right)


def larger(b: Builder, left: Index, right: Index) -> Index:
    """The greater of two indices, decided like `smaller`."""
    if b.facts.assume(at_most(right, left)):
        return left
    return right if b.facts.assume(at_most(left, right)) else maximum(left, right)
