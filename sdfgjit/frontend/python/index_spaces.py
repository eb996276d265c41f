"""Iterators over every combination of several sequences. A `for` loop over one becomes a nest of loops."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.scalars import to_constant, to_index
from sdfgjit.frontend.core.values import ArrayValue, Construction, Grid, Items, Position, Value
from sdfgjit.frontend.python.iteration import items_of, rest_of
from sdfgjit.ir.index import ONE, ZERO, Index, maximum, product


@replaces(np.ndindex)
def ndindex(b: Builder, *shape: Value) -> Items:
    given = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    extents = [to_index(b, extent) for extent in given]
    b.check_extents(*extents)
    return _space(b, extents, _integers, Construction(np.ndindex, _integers(extents)))


@replaces(np.ndenumerate)
def ndenumerate(b: Builder, arr: Value) -> Items:
    if not isinstance(arr, ArrayValue):
        raise UnsupportedError(f"ndenumerate of {v.describe(arr)}", "pass an array")
    array = arrays.stored(b, arr)

    def item(position: Position) -> Value:
        return _integers(position), arrays.scalar_or_array(b, array.view(position, ()))

    return _space(b, array.shape, item, Construction(np.ndenumerate, (array,)))


@replaces(itertools.product)
def product_(b: Builder, *iterables: Value, repeat: Value = 1) -> Items:
    # Python copies each sequence first, which shows unless its members cannot change.
    if not all(isinstance(each, (v.Range, tuple, list, str)) for each in iterables):
        raise UnsupportedError("a product of arrays or iterators", "take the product of their ranges of indices")
    if (count := to_constant(b, repeat, "`repeat`")) < 0:
        b.fail(ValueError, "repeat argument cannot be negative")
    factors = [items_of(b, tuple(each) if isinstance(each, list) else each) for each in iterables] * count

    def item(position: Position) -> Value:
        return tuple(factor.item(index) for factor, index in zip(factors, position, strict=True))

    whole = Construction(itertools.product, tuple(rest_of(factor, ZERO) for factor in factors))
    made = _space(b, [maximum(factor.length, 0) for factor in factors], item, whole)
    made.unroll = any(factor.unroll for factor in factors)
    return made


def _space(b: Builder, extents: Sequence[Index], item: Callable[[Position], Value], whole: Construction) -> Items:
    """An iterator with an item for each position of a space. `whole` makes Python's own iterator over it."""
    shape = tuple(map(b.facts.canonical, extents))

    def rest(position: Index) -> Value:
        return whole if position is ZERO else Construction(_skipping, (whole, v.integer(position)))

    flat = partial(_unravelled, b, shape)
    return Items(product(shape), lambda k: item(flat(k)), rest, region=b.region, grid=Grid(shape, item))


def _unravelled(b: Builder, shape: Sequence[Index], flat: Index) -> Position:
    """The position in a shape of the item with this number."""
    position = []
    for extent in reversed(shape):
        # Once the length is fixed, so are the extents.
        known = b.facts.fix(extent) if flat.is_constant else None
        divisor = maximum(extent if known is None else ONE * known, 1)
        position.append(flat % divisor)
        flat //= divisor
    return position[::-1]


def _integers(position: Position) -> tuple[Value, ...]:
    return tuple(map(v.integer, position))


def _skipping(iterator: Any, count: int) -> Any:
    return itertools.islice(iterator, count, None)
