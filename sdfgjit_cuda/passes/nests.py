"""A nest of maps as a box of iterations: its order, the conflicts among them, and one counter for them all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sdfgjit.analysis.accesses import Range, accesses_in
from sdfgjit.analysis.cost import body_cost, is_short, stride_cost
from sdfgjit.analysis.dependence import Relation, private_to, touched
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir.bodies import substitute
from sdfgjit.ir.expr import INT64, TRUE, Expr, Operation, all_of, at_most, cast, constant, index_value, operation
from sdfgjit.ir.index import ZERO, Index, symbol
from sdfgjit.ir.nodes import Assign, Body, Branch, Counted, Map, Node, State, Tasklet
from sdfgjit_cuda.nodes import QUOTIENT
from sdfgjit_cuda.passes.context import Context
from sdfgjit_cuda.passes.extents import volume

# For each container that several iterations may update, the symbols in which those iterations differ.
Conflicts = dict[str, frozenset[str]]

_DEAREST_TO_REPEAT = 24
_UINT64 = np.dtype(np.uint64)


@dataclass(frozen=True, eq=False)
class Reciprocal(Assign):
    """What turns a division into a multiplication. The host computes it if it can."""


@dataclass(frozen=True)
class Nest:
    """`body` runs where the `guards` hold. No range depends on another, and the last steps through memory least."""

    maps: tuple[Counted, ...]
    guards: tuple[Expr, ...]
    body: Body

    @property
    def symbols(self) -> frozenset[str]:
        return frozenset(each.symbol for each in self.maps)

    @property
    def ranges(self) -> tuple[Range, ...]:
        return tuple(Range(each.symbol, each.start, each.stop) for each in self.maps)

    @property
    def volume(self) -> Index:
        return volume(each.extent for each in self.maps)

    @property
    def guarded(self) -> Body:
        condition = all_of(*self.guards)
        return (
            self.body
            if condition is TRUE
            else (Branch(condition, self.body, line=self.maps[0].line if self.maps else None),)
        )

    def split(self, inner: frozenset[str]) -> tuple[Nest, Nest]:
        """The maps of the other symbols, without a body, and those of these."""
        maps = [tuple(each for each in self.maps if (each.symbol in inner) == side) for side in (False, True)]
        guards = [tuple(each for each in self.guards if bool(each.symbols & inner) == side) for side in (False, True)]
        return Nest(maps[0], guards[0], ()), Nest(maps[1], guards[1], self.body)


def nest_of(node: Counted, context: Context) -> Nest:
    return deepened(Nest((node,), (), node.body), context)


def deepened(nest: Nest, context: Context) -> Nest:
    """With the maps that make up its body, in the order of memory."""
    while (inner := only_map(nest.body, context)) and (deeper := _joined(nest, inner)):
        nest = deeper
    found = [access for access in accesses_in(nest.body) if not context.is_scalar(access.memlet.container)]

    def cost(scope: Counted) -> tuple[bool, int]:
        used = any(scope.symbol in access.memlet.symbols for access in found)
        return used and not is_short(scope.extent, 1), -stride_cost(found, scope.symbol, context.data)

    return replace(nest, maps=tuple(sorted(nest.maps, key=cost)))


def only_map(body: Body, context: Context) -> Map | None:
    """Cheap values that stand before it move inside."""
    if not body or not isinstance(inner := body[-1], Map):
        return None
    prefix = State(body[:-1])
    are_values = all(is_value(node, context) for node in prefix.body) and body_cost(prefix.body) <= _DEAREST_TO_REPEAT
    if not are_values or prefix.defines & inner.range_symbols:
        return None
    if not context.dependences.aliases.sharing(inner.writes).isdisjoint(touched(prefix.body)):
        return None
    return replace(inner, body=prefix.body + inner.body)


def is_value(node: Node, context: Context) -> bool:
    """Whether the node only gives a symbol or a scalar its value."""
    is_scalar = isinstance(node, Tasklet) and not node.wcr and context.is_scalar(node.output.container)
    return is_scalar or isinstance(node, Assign)


def _joined(nest: Nest, inner: Map) -> Nest | None:
    if inner.range_symbols.isdisjoint(nest.symbols):
        return Nest((*nest.maps, inner), nest.guards, inner.body)
    own = symbol(inner.symbol)
    if inner.stop.symbols.isdisjoint(nest.symbols):
        start = bound(inner.start, nest.ranges, False)
        guard = at_most(inner.start, own)
        return Nest((*nest.maps, replace(inner, start=start)), (*nest.guards, guard), inner.body) if start else None
    # Counting from the start keeps a band or a block from becoming a square.
    if (extent := bound(inner.extent, nest.ranges, True, nest.symbols)) is None:
        return None
    guards = () if extent is inner.extent else (at_most(own + 1, inner.extent),)
    body = substitute(inner.body, {inner.symbol: inner.start + own})
    return Nest((*nest.maps, replace(inner, start=ZERO, stop=extent)), nest.guards + guards, body)


def conflicts_of(nest: Nest, context: Context) -> Conflicts:
    private = private_to(nest.body, filter(context.is_scalar, touched(nest.body)))
    updated = dict.fromkeys(a.memlet.container for a in accesses_in(nest.body) if a.wcr)
    found = {}
    for name in (name for name in updated if name not in private):
        others = touched(nest.body) - {name}

        def differs(scope: Counted, others: frozenset[str] = others) -> bool:
            relations: list[tuple[Counted, Relation]] = [(each, "<" if each is scope else "*") for each in nest.maps]
            pairs = context.dependences.conflicts(nest.body, nest.body, relations, others, commuting=False)
            return any(one.wcr and other.wcr for one, other in pairs)

        if symbols := frozenset(each.symbol for each in nest.maps if context.is_scalar(name) or differs(each)):
            found[name] = symbols
    return found


def unravelled(maps: Sequence[Counted], flat: Index, body: Body, context: Context) -> tuple[list[Node], Body]:
    """The body with each map's symbol in terms of one counter, and what has to stand before that counter's loop."""
    before: list[Node] = []
    inside: list[Node] = []
    values = {}
    for scope in reversed(maps[1:]):
        extent, outer = scope.extent, context.symbol("row")
        quotient = index_value(flat // extent)
        if not extent.is_constant:
            whole = operation("floor_divide", _UINT64, constant(2**64 - 1, _UINT64), cast(index_value(extent), _UINT64))
            before.append(Reciprocal(str(reciprocal := context.symbol("reciprocal")), cast(whole, INT64)))
            quotient = Operation(INT64, QUOTIENT, tuple(map(index_value, (flat, extent, reciprocal))))
        inside.append(Assign(str(outer), quotient, line=scope.line))
        # As a polynomial, the quotient cancels wherever the elements are adjacent.
        values[scope.symbol], flat = scope.start + flat - outer * extent, outer
    values |= {scope.symbol: scope.start + flat for scope in maps[:1]}
    return before, (*inside, *substitute(body, values))
