"""A nest of maps as a box of iterations: their order, the conflicts among them, and one counter for them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sdfgjit.analysis.accesses import accesses_in
from sdfgjit.analysis.cost import body_cost, is_short, stride_cost
from sdfgjit.analysis.dependence import Scopes, touched
from sdfgjit.analysis.extents import ranges_of, trip_count
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.expr import INT64, TRUE, Expr, Operation, all_of, at_most, cast, constant, index_value, operation
from sdfgjit.ir.index import ZERO, Index, symbol
from sdfgjit.ir.nodes import Assign, Body, Branch, Counted, Map, Node, State
from sdfgjit_cuda.nodes import QUOTIENT
from sdfgjit_cuda.passes import tuning
from sdfgjit_cuda.passes.rewriter import GpuRewriter

# For each container that several iterations may update, the symbols in which those iterations differ.
Conflicts = dict[str, frozenset[str]]

_UINT64 = np.dtype(np.uint64)


@dataclass(frozen=True, eq=False)
class Reciprocal(Assign):
    """The definition of 2**64 over a divisor, which makes a division a product. The host computes it if it can."""


@dataclass(frozen=True)
class Nest:
    """A box of independent iterations, in which `body` runs wherever the `guards` hold.

    No range depends on another, so a triangle is its bounding box and a guard. The bodies of the `maps` mean nothing.
    The last of them has the shortest steps through memory, and goes to neighbouring threads.
    """

    maps: tuple[Counted, ...]
    guards: tuple[Expr, ...]
    body: Body

    @property
    def symbols(self) -> frozenset[str]:
        return frozenset(each.symbol for each in self.maps)

    @property
    def volume(self) -> Index:
        return trip_count(self.maps)

    @property
    def guarded(self) -> Body:
        """The body under its guards."""
        condition = all_of(*self.guards)
        line = self.maps[0].line if self.maps else None
        return self.body if condition is TRUE else (Branch(condition, self.body, line=line),)

    def with_body(self, *body: Node) -> Nest:
        return replace(self, body=body)

    def split(self, symbols: frozenset[str]) -> tuple[Nest, Nest]:
        """Return an outer nest, which has no body, and the inner nest of the maps over `symbols`."""

        def part(is_inner: bool, body: Body) -> Nest:
            maps = tuple(each for each in self.maps if (each.symbol in symbols) == is_inner)
            return Nest(maps, tuple(each for each in self.guards if bool(each.symbols & symbols) == is_inner), body)

        return part(False, ()), part(True, self.body)


def nest_of(node: Counted, rewriter: GpuRewriter) -> Nest:
    """Return the deepest nest that starts at this scope."""
    return deepened(Nest((node,), (), node.body), rewriter)


def deepened(nest: Nest, rewriter: GpuRewriter) -> Nest:
    """Return the nest together with the maps that make up its body, sorted into the order of memory."""
    while (inner := only_map(nest.body, rewriter)) and (deeper := _with_inner_map(nest, inner)):
        nest = deeper
    found = rewriter.array_accesses(nest.body)

    def innermost_last(scope: Counted) -> tuple[bool, int]:
        is_used = any(scope.symbol in access.memlet.symbols for access in found)
        return is_used and not is_short(scope.extent, 1), -stride_cost(found, scope.symbol, rewriter.data)

    return replace(nest, maps=tuple(sorted(nest.maps, key=innermost_last)))


def only_map(body: Body, rewriter: GpuRewriter) -> Map | None:
    """Return the body as one map, or None. Cheap values that stand before the map move inside it."""
    if not body or not isinstance(body[-1], Map):
        return None
    values, inner = body[:-1], body[-1]
    are_cheap = all(map(rewriter.is_value, values)) and body_cost(values) <= tuning.MAX_SUNK_COST
    if not are_cheap or State(values).defines & inner.range_symbols:
        return None
    if rewriter.dependences.aliases.sharing(inner.writes) & touched(values):
        return None
    return replace(inner, body=values + inner.body)


def _with_inner_map(nest: Nest, inner: Map) -> Nest | None:
    """Return the nest extended by the map that is its body, or None if no box can be found around its ranges."""
    if inner.range_symbols.isdisjoint(nest.symbols):
        return Nest((*nest.maps, inner), nest.guards, inner.body)
    counter, ranges = symbol(inner.symbol), ranges_of(*nest.maps)
    if inner.stop.symbols.isdisjoint(nest.symbols):
        start = bound(inner.start, ranges, False)
        guard = at_most(inner.start, counter)
        return Nest((*nest.maps, replace(inner, start=start)), (*nest.guards, guard), inner.body) if start else None
    # Counting from the start keeps a band or a block from becoming a square.
    extent = bound(inner.extent, ranges, True, nest.symbols)
    if extent is None:
        return None
    guards = () if extent is inner.extent else (at_most(counter + 1, inner.extent),)
    body = substitute(inner.body, {inner.symbol: inner.start + counter})
    return Nest((*nest.maps, replace(inner, start=ZERO, stop=extent)), nest.guards + guards, body)


def conflicts_of(nest: Nest, rewriter: GpuRewriter) -> Conflicts:
    """Return the containers in which several of the nest's iterations may update one element."""

    def conflicts_along(scope: Counted, name: str) -> bool:
        if rewriter.is_scalar(name):
            return True
        relations: Scopes = [(each, "<" if each is scope else "*") for each in nest.maps]
        others = touched(nest.body) - {name}
        pairs = rewriter.dependences.conflicts(nest.body, nest.body, relations, others, commuting=False)
        return any(one.wcr and other.wcr for one, other in pairs)

    private, found = rewriter.private(nest.body), {}
    for name in dict.fromkeys(access.memlet.container for access in accesses_in(nest.body) if access.wcr):
        if name not in private:
            found[name] = frozenset(scope.symbol for scope in nest.maps if conflicts_along(scope, name))
    return {name: symbols for name, symbols in found.items() if symbols}


def unravelled(maps: Sequence[Counted], flat: Index, body: Body, rewriter: GpuRewriter) -> tuple[list[Node], Body]:
    """Return the body with each map's symbol in terms of the one counter `flat`.

    The first result has the definitions that must stand before that counter's loop. For `i in 0:M, j in 0:N`:

        reciprocal := 2**64 // N                  # before the loop
        row := quotient(flat, N, reciprocal)      # in the body, where i is row, and j is flat - N*row
    """
    before: list[Node] = []
    inside: list[Node] = []
    values = {}
    for scope in reversed(maps[1:]):
        extent, row = scope.extent, rewriter.symbol("row")
        quotient = index_value(flat // extent)
        if not extent.is_constant:
            reciprocal, divisor = rewriter.symbol("reciprocal"), cast(index_value(extent), _UINT64)
            value = operation("floor_divide", _UINT64, constant(2**64 - 1, _UINT64), divisor)
            before.append(Reciprocal(str(reciprocal), cast(value, INT64)))
            quotient = Operation(INT64, QUOTIENT, tuple(map(index_value, (flat, extent, reciprocal))))
        inside.append(Assign(str(row), quotient, line=scope.line))
        # The remainder is written as a polynomial, so that the quotient cancels wherever the elements are adjacent.
        values[scope.symbol] = scope.start + flat - row * extent
        flat = row
    if maps:
        values[maps[0].symbol] = maps[0].start + flat
    return before, (*inside, *substitute(body, values))
