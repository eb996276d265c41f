"""Memlet propagation: what crosses the border of a scope, derived from the accesses inside it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from sdfgjit.analysis.accesses import Access, Range, accesses
from sdfgjit.ir.data import Data
from sdfgjit.ir.index import ZERO, Function, Index, maximum, minimum, symbol
from sdfgjit.ir.memlet import Memlet, axes
from sdfgjit.ir.nodes import Counted, Node
from sdfgjit.ir.resolution import Resolution


class Movement(NamedTuple):
    """A box that covers the accesses to one container, and how many there are.

    The volume is an upper bound where ranges depend on each other, and only an estimate if `dynamic`.
    """

    memlet: Memlet
    volume: Index
    wcr: Resolution | None
    dynamic: bool


class Walk(NamedTuple):
    """How a nest walks one axis of an array: the index is the symbol of `scope`, plus `shift`."""

    scope: Counted
    shift: Index

    @property
    def start(self) -> Index:
        return self.scope.start + self.shift

    @property
    def stop(self) -> Index:
        return self.scope.stop + self.shift


def bound(index: Index, ranges: Iterable[Range], upper: bool, unknown: frozenset[str] = frozenset()) -> Index | None:
    """An inclusive bound on `index` over nested ranges, outermost first, that uses none of the `unknown` symbols."""
    for name, start, stop in reversed(list(ranges)):
        if name in index.symbols:
            rising = _is_rising(index, name)
            if rising is None:
                return _through_extremes(index, ranges, upper, unknown)
            index = index.substitute({name: stop - 1 if rising == upper else start})
    return index if index.symbols.isdisjoint(unknown) else None


def propagate(node: Node, data: Mapping[str, Data], is_write: bool) -> dict[str, Movement]:
    """The node's reads, or else its writes, by container."""
    grouped: dict[str, list[Access]] = {}
    for access in accesses(node):
        if access.is_write == is_write:
            grouped.setdefault(access.memlet.container, []).append(access)
    return {name: _movement(group, data[name], node.defines) for name, group in grouped.items()}


def box(access: Access, unknown: frozenset[str]) -> list[tuple[Index | None, Index | None]]:
    """The lowest and the highest index of an access on each axis, or None where that is not known."""
    ranges = access.domain
    return [(bound(i, ranges, False, unknown), bound(i, ranges, True, unknown)) for i in access.memlet.subset]


def walked_axes(maps: Sequence[Counted], element: Memlet) -> list[Walk] | None:
    """How a nest walks each axis of an element, if it visits each element of a box exactly once. Otherwise None."""
    if not maps or len(maps) != len(element.subset):
        return None
    found = []
    for index in element.subset:
        if (scope := next((each for each in maps if each.symbol in index.symbols), None)) is None:
            return None
        shift = index - symbol(scope.symbol)
        if not maps[0].defines.isdisjoint(shift.symbols | scope.range_symbols):
            return None
        found.append(Walk(scope, shift))
    return found if len({scope for scope, _ in found}) == len(maps) else None


def whole_walk(maps: Sequence[Counted], element: Memlet, shape: Sequence[Index]) -> list[Walk] | None:
    """The result of `walked_axes`, if the nest visits each element of an array of this shape. Otherwise None."""
    walks = walked_axes(maps, element)
    return walks if walks and [(x.start, x.stop) for x in walks] == [(ZERO, extent) for extent in shape] else None


def by_position(element: Memlet, walks: Sequence[Walk], shape: Sequence[Index]) -> Memlet:
    """The memlet that has, at each position which a nest walks to in an array of this shape, that nest's `element`."""
    values = {scope.symbol: axis - shift for (scope, shift), axis in zip(walks, axes(len(walks)), strict=True)}
    return Memlet(element.container, element.substitute(values).subset, tuple(shape))


def hull(group: Sequence[Access], data: Data, unknown: frozenset[str]) -> Memlet:
    """A box around some accesses to one container, without the `unknown` symbols. It may reach out of bounds."""
    boxes = [box(access, unknown) for access in group]
    lows = [reduce(minimum, (each[k][0] or ZERO for each in boxes)) for k in range(len(data.shape))]
    highs = [reduce(maximum, (each[k][1] or extent - 1 for each in boxes)) for k, extent in enumerate(data.shape)]
    return Memlet.box(group[0].memlet.container, [(low, high + 1) for low, high in zip(lows, highs, strict=True)])


def clamped(outline: Memlet, data: Data) -> list[tuple[Index, Index]]:
    """A box's spans, cut to its container. It also covers accesses that a branch or a check keeps from happening."""
    return [(maximum(start, 0), minimum(stop, n)) for (start, stop), n in zip(outline.spans, data.shape, strict=True)]


def _movement(group: list[Access], data: Data, unknown: frozenset[str]) -> Movement:
    """The box and the count of a group of accesses to one container."""
    volume, dynamic = ZERO, any(access.dynamic for access in group)
    for access in group:
        count = access.memlet.volume
        for depth, (_, start, stop) in enumerate(access.ranges):
            trips = bound(stop - start, access.ranges[:depth], True, unknown)
            count, dynamic = count * (trips or 1), dynamic or trips is None
        volume += count
    wcr = group[0].wcr if all(access.wcr == group[0].wcr for access in group) else None
    return Movement(hull(group, data, unknown), volume, wcr, dynamic)


def _is_rising(index: Index, name: str) -> bool | None:
    """Whether the index never falls (True) or never rises (False) with the symbol; None if neither is evident."""
    directions: set[bool | None] = set()
    for monomial, coefficient in index.terms:
        if name not in Index(((monomial, 1),), 0).symbols:
            continue
        inner: set[bool | None] = {None}
        match monomial:
            case (str(),):
                inner = {True}
            case (Function() as function,) if function.name != "floordiv" or function.right.is_constant:
                inner = {_is_rising(side, name) for side in (function.left, function.right) if name in side.symbols}
        directions |= {None if rising is None else rising == (coefficient > 0) for rising in inner}
    return directions.pop() if len(directions) == 1 else None


def _through_extremes(index: Index, ranges: Iterable[Range], upper: bool, unknown: frozenset[str]) -> Index | None:
    """A bound from one side of a minimum or maximum, as in `min(i + 8, N) - i <= 8`."""
    for monomial, coefficient in index.terms:
        match monomial:
            case (Function() as function,) if function.name == ("min" if upper == (coefficient > 0) else "max"):
                rest = index - Index(((monomial, coefficient),), 0)
                sides = function.left, function.right
                found = [bound(rest + side * coefficient, ranges, upper, unknown) for side in sides]
                if known := [each for each in found if each is not None]:
                    return min(known, key=lambda each: len(each.terms))
    return None
