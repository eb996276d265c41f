"""The iterators of `itertools` whose items can be had by their position."""

import itertools
from functools import partial
from typing import Any

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional, materialized
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import check_python_agrees, to_constant, to_index
from sdfgjit.frontend.core.values import ArrayValue, Construction, Items, Value
from sdfgjit.frontend.numpy.slicing import larger
from sdfgjit.frontend.python.iteration import items_of
from sdfgjit.frontend.sequences.fixed_lists import FixedList
from sdfgjit.ir.expr import FLOAT64, INT64, at_most, cast, compare, index_value, operation
from sdfgjit.ir.index import ZERO, Index

# Up to this length, a double's square root numbers the pairs of a sequence exactly.
_MOST_COMBINED = 2**24


def _steady_items(b: Builder, sequence: Value) -> Items:
    """The items of a sequence that nothing can change, so that it makes no difference when one is read."""
    is_steady = isinstance(sequence, (v.Range, tuple, FixedList))
    if not (is_steady or (isinstance(sequence, ArrayValue) and sequence.ndim > 1)):  # Rows are views.
        raise v.unsupported(f"this iterator over {v.describe(sequence)}")
    return items_of(b, sequence)


def _after(b: Builder, whole: Construction, length: Index, item: Any, unroll: bool = False) -> Items:
    """An iterator for which `whole` makes Python's own."""

    def rest(position: Index) -> Value:
        if position is ZERO:
            return whole
        return Construction(itertools.islice, (whole, v.integer(position), None), is_made_on_leaving=True)

    return Items(length, item, rest, unroll, region=b.region)


@replaces(itertools.repeat)
def repeat(b: Builder, object: Value, times: Value) -> Items:
    member, count = materialized(b, object), to_index(b, times)
    return Items(
        count,
        lambda k: member,
        lambda k: Construction(itertools.repeat, (member, v.integer(count - k))),
        region=b.region,
    )


@replaces(itertools.pairwise)
def pairwise(b: Builder, iterable: Value, /) -> Items:
    items = _steady_items(b, iterable)
    whole, length = Construction(itertools.pairwise, (materialized(b, iterable),)), larger(b, items.length - 1, ZERO)
    return _after(b, whole, length, lambda k: (items.item(k), items.item(k + 1)), items.unroll)


@replaces(itertools.chain)
def chain(b: Builder, *iterables: Value) -> Items:
    iterables = materialized(b, iterables)
    parts = [items_of(b, each) if isinstance(each, ArrayValue) else _steady_items(b, each) for each in iterables]
    lengths = [larger(b, part.length, ZERO) for part in parts]

    def item(number: int, position: Index) -> Value:
        own, later = partial(parts[number].item, position), partial(item, number + 1, position - lengths[number])
        return (
            own()
            if number == len(parts) - 1
            else conditional(b, compare("less", position, lengths[number]), own, later)
        )

    if any(part.unroll for part in parts) and not all(length.is_constant for length in lengths):
        raise v.unsupported("a chain of a tuple and a sequence whose length varies")
    whole, unroll = Construction(itertools.chain, iterables), any(part.unroll for part in parts)
    return _after(b, whole, sum(lengths, ZERO), partial(item, 0), unroll)


@replaces(itertools.combinations)
def combinations(b: Builder, iterable: Value, r: Value) -> Items:
    """Lower the pairs of a range, of the rows of an array, or of a fixed list. Each is computed from its position."""
    if to_constant(b, r, "`r`") != 2 or isinstance(iterable, tuple):
        raise v.unsupported("these combinations")
    items = _steady_items(b, iterable)
    count = larger(b, items.length, ZERO)
    check_python_agrees(b, at_most(count, _MOST_COMBINED), "there are too many pairs to number")
    total, bounds = count * (count - 1) // 2, (0, _MOST_COMBINED)

    def item(position: Index) -> Value:
        # Counted from the end, the first members have 1, 2, 3... pairs, so a square root tells which one it is.
        left = total - 1 - position
        root = operation("sqrt", FLOAT64, cast(index_value(8 * left + 1), FLOAT64))
        row = (b.index(cast(root, INT64), "root", (1, 2 * _MOST_COMBINED)) - 1) // 2
        first, second = count - 2 - row, count - 1 - (left - row * (row + 1) // 2)
        return tuple(items.item(b.load_index(index_value(each), "at", bounds)) for each in (first, second))

    return _after(b, Construction(itertools.combinations, (materialized(b, iterable), 2)), total, item)
