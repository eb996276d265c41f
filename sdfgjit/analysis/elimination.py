"""Fourier-Motzkin elimination: the cheap test of whether linear constraints have a solution in the integers.

It settles nearly all that the compiler asks, in less time than isl takes to read the question.
"""

from collections.abc import Iterable
from math import gcd
from typing import Literal, NamedTuple

from sdfgjit.analysis import tuning

# Pairs of a variable's number and its coefficient, which is not zero, in the order of the numbers.
Terms = tuple[tuple[int, int], ...]
# For each of some terms, the offset with which their sum is at least zero.
_Inequalities = dict[Terms, int]


class Constraint(NamedTuple):
    """The condition that the terms and the offset add up to zero, or to at least zero."""

    terms: Terms
    offset: int
    relation: Literal["=", ">="]


class Junction(NamedTuple):
    """The condition that all of the parts hold, or any of them."""

    word: Literal["and", "or"]
    parts: "tuple[Constraint | Junction, ...]"


Formula = Constraint | Junction


def combination(first: Terms, scale: int, second: Terms, second_scale: int) -> Terms:
    """The terms of `scale * first + second_scale * second`."""
    sums = {variable: scale * coefficient for variable, coefficient in first}
    for variable, coefficient in second:
        sums[variable] = sums.get(variable, 0) + second_scale * coefficient
    return tuple(sorted([term for term in sums.items() if term[1]]))


def is_solvable(formulas: Iterable[Formula]) -> bool | None:
    """Whether some integers satisfy all the formulas, or None if this method cannot tell within its budget."""
    cases = [(list[Constraint](), list(formulas))]
    for _ in range(tuning.ELIMINATION_CASES):
        constraints, pending = cases.pop()
        choices = []
        for formula in pending:
            if isinstance(formula, Constraint):
                constraints.append(formula)
            elif formula.word == "and":
                pending += formula.parts
            else:
                choices.append(formula)
        verdict = _eliminate(constraints)
        if verdict is not False:
            if not choices:
                return verdict
            cases += [(constraints.copy(), [part, *choices[1:]]) for part in reversed(choices[0].parts)]
        if not cases:
            return False
    return None


def _eliminate(constraints: list[Constraint]) -> bool | None:
    """Whether a conjunction has a solution. Each step keeps all solutions, but an inexact one may also add some."""
    rows = _without_equalities(constraints)
    inequalities: _Inequalities = {}
    if rows is None or not all(_add(inequalities, *row) for row in rows):
        return False
    is_exact = True
    while inequalities:
        variable, lower, upper = _cheapest_variable(inequalities)
        if len(lower) * len(upper) + len(inequalities) > tuning.ELIMINATION_INEQUALITIES:
            return None
        below, above = ([(t, inequalities.pop(t), abs(dict(t)[variable])) for t in side] for side in (lower, upper))
        for low, low_offset, a in below:
            for high, high_offset, b in above:
                terms, offset = combination(low, b, high, a), b * low_offset + a * high_offset
                if not _add(inequalities, terms, offset):
                    return False
                # An integer lies between two bounds if one of them is an integer, or if they are far enough apart.
                is_exact &= a == 1 or b == 1 or (not terms and offset >= (a - 1) * (b - 1))
    return is_exact or None


def _without_equalities(constraints: list[Constraint]) -> list[tuple[Terms, int]] | None:
    """Inequalities that have a solution exactly if the constraints do, or None if an equality has none."""
    equalities = [(terms, offset) for terms, offset, relation in constraints if relation == "="]
    rows = [(terms, offset) for terms, offset, relation in constraints if relation != "="]
    while equalities:
        terms, offset = equalities.pop()
        divisor = gcd(*[coefficient for _, coefficient in terms])
        if offset % divisor if divisor else offset:
            return None
        if not terms:
            continue
        terms, offset = tuple([(variable, c // divisor) for variable, c in terms]), offset // divisor
        variable, sign = min(terms, key=lambda term: abs(term[1]))
        if abs(sign) > 1:
            rows += (terms, offset), (combination(terms, -1, (), 0), -offset)
            continue
        for group in (equalities, rows):
            for k, (other, other_offset) in enumerate(group):
                if share := dict(other).get(variable):
                    group[k] = combination(other, 1, terms, -sign * share), other_offset - sign * share * offset
    return rows


def _add(inequalities: _Inequalities, terms: Terms, offset: int) -> bool:
    """Add an inequality, tightened to the integers. Returns False if it is false whatever the variables are."""
    if not terms:
        return offset >= 0
    if abs(terms[0][1]) > 1 and (divisor := gcd(*[coefficient for _, coefficient in terms])) > 1:
        terms, offset = tuple([(variable, c // divisor) for variable, c in terms]), offset // divisor
    if inequalities.setdefault(terms, offset) > offset:
        inequalities[terms] = offset
    return True


def _cheapest_variable(inequalities: _Inequalities) -> tuple[int, list[Terms], list[Terms]]:
    """The variable to eliminate next, with its lower and its upper bounds. One that goes exactly is preferred."""
    bounds: dict[int, tuple[list[Terms], list[Terms]]] = {}
    scaled = set()
    for terms in inequalities:
        for variable, coefficient in terms:
            if variable not in bounds:
                bounds[variable] = [], []
            bounds[variable][coefficient < 0].append(terms)
            if abs(coefficient) > 1:
                scaled.add((variable, coefficient < 0))
    _, _, variable = min(
        [
            ((each, False) in scaled and (each, True) in scaled, len(lower) * len(upper), each)
            for each, (lower, upper) in bounds.items()
        ]
    )
    return variable, *bounds[variable]
