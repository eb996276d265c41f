"""The primitives that change the order of iterations. Each raises `Refused`, with the reason, where that is illegal.

`private` names the containers that no iteration hands to another, so that they carry no dependence.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations

from sdfgjit.analysis.cost import is_short
from sdfgjit.analysis.dependence import Dependences, Relation, stores_in_one_place, touched
from sdfgjit.analysis.polyhedra import System
from sdfgjit.errors import Refused
from sdfgjit.ir.bodies import as_loop, nested_in, perfect_nest
from sdfgjit.ir.index import ZERO, Index, ceil_div, maximum, minimum, symbol
from sdfgjit.ir.names import Names
from sdfgjit.ir.nodes import Bind, Body, Counted, Loop, Map, State
from sdfgjit.passes.primitives.ranges import overlay, shift, split
from sdfgjit.passes.primitives.refusals import require, require_plain


def fuse(first: Map, second: Map, dependences: Dependences, offset: Index | None = None) -> Map:
    """One map that does the work of two adjacent ones. The second's iteration `j` joins the first's `j + offset`.

    Without an offset, the caller knows that the extents are equal, and the starts are aligned. With one, the ends must
    then differ by constants, and each body is guarded where only the other runs.
    """
    require(not (first.raises or second.raises), "one of them may raise, and the stores before that would change")
    # Copies of one loop share its symbol.
    require(first.symbol not in State(second.body).defines, "a copy of the first stands inside the second")
    if offset is None:
        second = replace(shift(second, first.start - second.start, first.symbol), stop=first.stop)
    else:
        second = shift(second, offset, first.symbol)
    fused, (ours, theirs) = overlay([first, second])
    for one, other in dependences.conflicts(ours, theirs, [(fused, "!=")]):
        raise Refused(f"the first touches {one.memlet} and the second {other.memlet}, in different iterations")
    return fused


def distribute(scope: Counted, parts: Sequence[Body], private: frozenset[str], dependences: Dependences) -> list[Body]:
    """For each consecutive part of a scope's body, a copy of the scope around it alone. An empty part stays empty.

    A private scalar that passes between the parts has to be expanded first.
    """
    require_plain(scope, Bind)
    for earlier, later in combinations(parts, 2):
        passed = State(earlier).defines & State(later).symbols | private & touched(earlier) & touched(later)
        require(not passed, f"`{min(passed, default='')}` passes from one part to another")
        if isinstance(scope, Loop):
            is_backward = dependences.conflict(later, earlier, [(scope, "<")], private)
            require(not is_backward, "an earlier part depends on what a later part did on an earlier trip")
    return [nested_in([scope], part) if part else () for part in parts]


def interchange(outer: Counted, inner: Counted, private: frozenset[str], dependences: Dependences) -> Counted:
    """The nest with `inner` around `outer`, which holds the body of `inner`. A triangle gets new bounds.

    loop i in 0:n:        ->    loop j in 0:n - 1:
      loop j in 0:i: ...          loop i in max(0, j + 1):n: ...
    """
    require_plain(inner, Bind)
    # The iterations of a map are independent wherever it stands, and a map that comes out of it stays one too.
    if not isinstance(outer, Map):
        crossing: Relation = "!=" if isinstance(inner, Map) else ">"
        is_reversed = dependences.conflict(inner.body, inner.body, [(outer, "<"), (inner, crossing)], private)
        require(not is_reversed, "that would reverse a dependence")
    outer = replace(outer, body=inner.body)
    if outer.symbol in inner.range_symbols:
        outer, inner = _with_swapped_bounds(outer, inner)
        # A map over tiles now has one iteration for each point, which no later analysis may be able to tell.
        if isinstance(outer, Map) and stores_in_one_place(outer, private):
            outer = as_loop(outer)
    return replace(inner, body=(outer,))


def tile(nest: Map, sizes: Sequence[int | None], names: Names) -> Body:
    """A nest of maps as a grid of tiles. `sizes` is for its maps, outermost first, with None for one left whole."""
    maps, body = perfect_nest(nest, Map)
    require(len(sizes) <= len(maps), f"it has {len(maps)} dimensions, fewer than the sizes")
    grid = []
    for depth, (scope, size) in enumerate(zip(maps, sizes, strict=False)):
        if size is not None and not is_short(scope.extent, size):
            is_rectangular = scope.range_symbols.isdisjoint(each.symbol for each in maps)
            require(is_rectangular, f"the range of {scope.symbol} depends on an outer dimension")
            require(not (depth and nest.raises), f"tiling {scope.symbol} could change which exception comes first")
            tiles, maps[depth] = split(scope, size, names.fresh(f"{scope.symbol}.tile"))
            grid.append(tiles)
    require(grid, "it is no larger than one tile")
    return nested_in(grid + maps, body)


def _with_swapped_bounds(outer: Counted, inner: Counted) -> tuple[Counted, Counted]:
    """The two scopes with ranges that cover the same points when `inner` stands outside."""
    domain = [*_constraints(outer), *_constraints(inner)]
    system = System()
    for constraint in domain:
        slope = constraint.coefficient(outer.symbol)
        require(slope and slope.is_constant, f"the inner range does not move evenly with {outer.symbol}")
        system.relate(0, "<=", constraint)
    # The projection may be too wide, which does no harm: the range of `outer` is exact, and empty for the surplus.
    match system.projection(lambda name: name != outer.symbol):
        case []:
            return outer, replace(inner, start=ZERO, stop=ZERO)
        case [shadow]:
            own = (each for each in domain if outer.symbol not in each.symbols)
            return _solved(outer, domain), _solved(inner, [*shadow, *own])
    raise Refused("isl has found no bounds for the outer range")


def _constraints(scope: Counted) -> Iterator[Index]:
    """Indices that are all at least zero exactly where the scope's symbol is in its range."""
    position = symbol(scope.symbol)
    yield from (position - start for start in _operands(scope.start, "max"))
    yield from (stop - 1 - position for stop in _operands(scope.stop, "min"))


def _operands(index: Index, extreme: str) -> list[Index]:
    """The indices of which this one is the "min" or the "max", or else only itself."""
    if (function := index.function) and function.name == extreme:
        return _operands(function.left, extreme) + _operands(function.right, extreme)
    return [index]


def _solved(scope: Counted, constraints: Iterable[Index]) -> Counted:
    """The scope over the values of its symbol for which those constraints that depend on it are at least zero."""
    starts, stops = [], []
    for constraint in dict.fromkeys(constraints):
        slope, rest = (constraint.coefficient(scope.symbol) or ZERO).offset, constraint.substitute({scope.symbol: ZERO})
        if slope > 0:
            starts.append(ceil_div(-rest, slope))
        elif slope < 0:
            stops.append(rest // -slope + 1)
    return replace(scope, start=reduce(maximum, starts), stop=reduce(minimum, stops))
