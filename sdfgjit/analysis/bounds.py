"""Whether the elements of a memlet lie within a shape."""

from collections.abc import Iterator, Sequence

from sdfgjit.analysis import tuning
from sdfgjit.analysis.accesses import Range
from sdfgjit.analysis.polyhedra import System
from sdfgjit.analysis.propagation import bound
from sdfgjit.ir.expr import TRUE, Expr, all_of, any_of, at_most, negation
from sdfgjit.ir.index import Function, Index, Monomial, symbol


def within(subset: Sequence[Index], shape: Sequence[Index]) -> Expr:
    """The condition that each index lies within its extent."""
    sides = ((at_most(0, index), at_most(index, extent - 1)) for index, extent in zip(subset, shape, strict=True))
    return all_of(*(condition for pair in sides for condition in pair))


def follows(condition: Expr, ranges: Sequence[Range], facts: Sequence[Expr]) -> bool:
    """Whether the facts prove the condition, for all values that the ranges allow."""
    return _states(negation(condition), ranges, facts).is_empty()


def may_fail(condition: Expr, ranges: Sequence[Range], facts: Sequence[Expr], hidden: frozenset[str]) -> Expr:
    """A test, without the `hidden` symbols, that holds at least where the condition fails for some of their values."""
    pieces = _states(negation(condition), ranges, facts).projection(lambda name: name not in hidden)
    if pieces is None:
        return TRUE
    return any_of(*(all_of(*(at_most(0, index) for index in piece)) for piece in pieces))


def always_leaves(index: Index, extent: Index, ranges: Sequence[Range], facts: Sequence[Expr]) -> bool:
    """Whether the index gets out of its axis whenever the ranges are not empty."""
    symbols = {each.symbol for each in ranges}
    if any(not symbols.isdisjoint(each.start.symbols | each.stop.symbols) for each in ranges):
        return False
    low, high = (bound(index, ranges, upper) for upper in (False, True))
    is_exact = all(isinstance(factor, str) for monomial, _ in index.terms for factor in monomial)
    if not (is_exact and low and high):
        return False
    return follows(negation(within([low, high], [extent, extent])), ranges, facts)


def _states(condition: Expr, ranges: Sequence[Range], facts: Sequence[Expr]) -> System:
    """The system of the values for which the condition and the facts hold within the ranges."""
    system = System()
    for fact in (condition, *facts):
        system.require(fact)
    for name, start, stop in ranges:
        system.confine(symbol(name), start, stop)
    done = 0
    while done < min(len(system.monomials), tuning.ISL_LEMMAS):
        for lemma in _lemmas(system.monomials[done], ranges):
            system.require(lemma)
        done += 1
    return system


def _lemmas(monomial: Monomial, ranges: Sequence[Range]) -> Iterator[Expr]:
    """Linear facts about a term that isl takes for an unknown, as in `i % N` and `i * M + j`."""
    term = Index(((monomial, 1),), 0)
    for factor in monomial:
        if isinstance(factor, Function) and factor.name == "floordiv" and not factor.right.is_constant:
            yield any_of(at_most(factor.right, 0), within([factor.left % factor.right], [factor.right]))
    if len(monomial) > 1:
        yield any_of(*(at_most(Index((((factor,), 1),), 0), -1) for factor in monomial), at_most(0, term))
        for name, start, stop in ranges:
            if name in monomial and (slope := term.coefficient(name)) is not None:
                is_between = all_of(at_most(start * slope, term), at_most(term, (stop - 1) * slope))
                yield any_of(at_most(slope, -1), is_between)
