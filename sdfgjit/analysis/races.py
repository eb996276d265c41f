"""Races that are certain enough to call a hand-built graph wrong. What cannot be told is left to its author."""

from sdfgjit.analysis.accesses import Access
from sdfgjit.analysis.dependence import Dependences, Scopes
from sdfgjit.ir.bodies import assigned_symbols
from sdfgjit.ir.index import Function, Monomial, monomial_symbols
from sdfgjit.ir.nodes import PYTHON, Body, State
from sdfgjit.ir.sdfg import SDFG


def find_race(first: Body, second: Body, scopes: Scopes, ignoring: frozenset[str]) -> tuple[Access, Access] | None:
    """Two accesses that surely conflict, or None. The arguments are as for `Dependences.conflicts`."""
    varying = State(first + second).defines.union(scope.symbol for scope, _ in scopes)
    loaded = assigned_symbols(first + second)

    def is_exact(access: Access) -> bool:
        indices = [*access.memlet.subset, *(end for each in access.ranges for end in (each.start, each.stop))]
        is_affine = all(_is_affine(monomial, varying) for index in indices for monomial, _ in index.terms)
        return is_affine and not access.dynamic and all(loaded.isdisjoint(index.symbols) for index in indices)

    pairs = Dependences(SDFG("", {}, {}, ())).conflicts(first, second, scopes, ignoring | {PYTHON})
    return next((pair for pair in pairs if all(map(is_exact, pair))), None)


def _is_affine(monomial: Monomial, varying: frozenset[str]) -> bool:
    """Whether isl knows a term's exact value, as the `varying` symbols change."""
    match monomial:
        case (str(),):
            return True
        case (Function() as function,) if function.name != "floordiv" or function.right.is_constant:
            return all(_is_affine(each, varying) for side in (function.left, function.right) for each, _ in side.terms)
    return varying.isdisjoint(monomial_symbols(monomial))
