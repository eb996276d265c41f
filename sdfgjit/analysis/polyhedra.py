"""Integer constraints, answered by elimination or else by isl.

Whatever is not affine becomes an unknown, which only widens a set. Variables are numbered as they appear, so questions
that differ only in their names are answered once.
"""

import importlib
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from sdfgjit.analysis import tuning
from sdfgjit.analysis.answers import recorded
from sdfgjit.analysis.elimination import Constraint, Formula, Junction, Terms, combination, is_solvable
from sdfgjit.ir.expr import FALSE, TRUE, Expr, Operation, index_of
from sdfgjit.ir.index import Function, Index, Monomial, as_index, monomial_symbols

_RELATIONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=", "not_equal": "!="}
_NEGATIONS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}

_local = threading.local()


_TRUE, _FALSE = Junction("and", ()), Junction("or", ())
_NONE = frozenset[str]()
# Terms and an offset.
_Affine = tuple[Terms, int]
# A constraint from isl: the coefficients by name, with the offset under 1, and whether it is an equality.
_Row = tuple[dict[str | int, int], bool]


class System:
    """A conjunction of constraints over the integers."""

    def __init__(self) -> None:
        self._unknowns: dict[tuple[Monomial, bool], int] = {}  # By term, and whether that has primed symbols.
        self._functions: dict[tuple[str, _Affine, _Affine], int] = {}
        self._texts: list[str] = []  # Each variable in isl's syntax.
        self._formulas: list[Formula] = []
        self._extremes = 0

    @property
    def monomials(self) -> list[Monomial]:
        """The terms that the unknowns so far stand for."""
        return [monomial for monomial, _ in self._unknowns]

    def relate(self, left: Index | int, relation: str, right: Index | int, primed: frozenset[str] = _NONE) -> None:
        """Add a constraint between two indices. `relation` is one of "<", "<=", "=", "!=", ">=" and ">".

        On the right, each of the `primed` symbols stands for a second value of its own, as in another iteration.
        """
        self._formulas.append(_related(self._affine(as_index(left)), relation, self._affine(as_index(right), primed)))

    def confine(self, value: Index, start: Index, stop: Index, primed: frozenset[str] = _NONE) -> None:
        """Add the constraints `start <= value < stop`, all with the second values of the `primed` symbols."""
        self._formulas.append(_related(self._affine(start, primed), "<=", self._affine(value, primed)))
        self._formulas.append(_related(self._affine(value, primed), "<", self._affine(stop, primed)))

    def separate(self, value: Index, distance: int, primed: frozenset[str]) -> None:
        """Add the constraint that an index is more than `distance` away from its second value."""
        own, other = self._affine(value), self._affine(value, primed)
        sides = (_related((a[0], a[1] + distance), "<", b) for a, b in ((other, own), (own, other)))
        self._formulas.append(Junction("or", tuple(sides)))

    def require(self, condition: Expr, holds: bool = True) -> None:
        """Add a condition, or unless it `holds`, its negation. What is not a comparison of indices is left out."""
        self._formulas.append(self._formula(condition, holds))

    def is_empty(self) -> bool:
        """Whether there is surely no solution. False also stands for "cannot tell"."""
        if (verdict := _is_solvable(tuple(self._formulas), tuple(self._functions.items()))) is not None:
            return not verdict
        unknowns = ", ".join(self._texts[variable] for variable in self._unknowns.values())
        return _is_empty(f"{{ [{unknowns}] : {self._text(Junction('and', tuple(self._formulas)))} }}")

    def projection(self, is_kept: Callable[[str], bool]) -> list[list[Index]] | None:
        """A superset of the solutions over the kept symbols alone, or None if that is over budget.

        It is a union of pieces, each of which is a list of indices that are all at least zero.
        """
        names = {monomial: self._texts[variable] for (monomial, _), variable in self._unknowns.items()}
        kept = {m: name for m, name in names.items() if all(map(is_kept, monomial_symbols(m)))}
        dropped = [name for monomial, name in names.items() if monomial not in kept]
        condition = self._text(Junction("and", tuple(self._formulas)))
        pieces = _projection(f"[{', '.join(kept.values())}] -> {{ [{', '.join(dropped)}] : {condition} }}")
        return None if pieces is None else [list(_inequalities(piece, kept)) for piece in pieces]

    def _formula(self, condition: Expr, holds: bool) -> Formula:
        """A condition, or its negation."""
        if condition in (TRUE, FALSE):
            return _TRUE if (condition is TRUE) == holds else _FALSE
        if isinstance(condition, Operation):
            if condition.name == "logical_not":
                return self._formula(condition.operands[0], not holds)
            if condition.name in ("logical_and", "logical_or"):
                parts = tuple([self._formula(operand, holds) for operand in condition.operands])
                return Junction("and" if (condition.name == "logical_and") == holds else "or", parts)
            if condition.name in _RELATIONS:
                left, right = map(index_of, condition.operands)
                if left and right:
                    relation = _RELATIONS[condition.name]
                    return _related(
                        self._affine(left), relation if holds else _NEGATIONS[relation], self._affine(right)
                    )
        return _TRUE

    def _affine(self, index: Index, primed: frozenset[str] = _NONE) -> _Affine:
        terms = [(self._variable(monomial, primed), coefficient) for monomial, coefficient in index.terms]
        return combination((), 0, tuple(terms), 1) if len(terms) > 1 else tuple(terms), index.offset

    def _variable(self, monomial: Monomial, primed: frozenset[str]) -> int:
        """The number of a term's variable. It is an unknown, unless it is a function that isl understands."""
        factor = monomial[0]
        if isinstance(factor, Function) and len(monomial) == 1:
            if factor.right.is_constant if factor.name == "floordiv" else self._extremes < tuning.ISL_EXTREMES:
                return self._function(factor, primed)
        key = monomial, bool(primed) and not primed.isdisjoint(monomial_symbols(monomial))
        if key not in self._unknowns:
            self._texts.append(f"x{len(self._unknowns)}")
            self._unknowns[key] = len(self._texts) - 1
        return self._unknowns[key]

    def _function(self, function: Function, primed: frozenset[str]) -> int:
        """The number of the variable for a minimum, a maximum or a division by a constant."""
        is_division = function.name == "floordiv"
        self._extremes += not is_division
        key = function.name, self._affine(function.left, primed), self._affine(function.right, primed)
        if key not in self._functions:
            left, right = self._sum(*key[1]), self._sum(*key[2])
            self._functions[key] = len(self._texts)
            self._texts.append(f"floor(({left})/{right})" if is_division else f"({function.name}({left}, {right}))")
        return self._functions[key]

    def _sum(self, terms: Terms, offset: int) -> str:
        return " + ".join([*(f"{c}*{self._texts[variable]}" for variable, c in terms), str(offset)])

    def _text(self, formula: Formula) -> str:
        """A formula in isl's syntax."""
        if isinstance(formula, Constraint):
            return f"{self._sum(formula.terms, formula.offset)} {formula.relation} 0"
        if not formula.parts:
            return "true" if formula.word == "and" else "false"
        return f"({f' {formula.word} '.join(map(self._text, formula.parts))})"


def _related(left: _Affine, relation: str, right: _Affine) -> Formula:
    """The formula for a relation between two sums."""
    if relation == "!=":
        return Junction("or", (_related(left, "<", right), _related(left, ">", right)))
    larger, smaller = (right, left) if relation[0] == "<" else (left, right)
    terms = combination(larger[0], 1, smaller[0], -1) if smaller[0] else larger[0]
    return Constraint(terms, larger[1] - smaller[1] - (relation in ("<", ">")), "=" if relation == "=" else ">=")


@lru_cache(maxsize=4096)
def _is_solvable(
    formulas: tuple[Formula, ...], functions: tuple[tuple[tuple[str, _Affine, _Affine], int], ...]
) -> bool | None:
    """The verdict of elimination on the formulas, with constraints that define the variables of the functions."""
    definitions: list[Formula] = []
    for (name, left, right), variable in functions:
        if name == "floordiv":
            multiple, divisor = ((variable, right[1]),), right[1]
            definitions += _related((multiple, 0), "<=", left), _related(left, "<", (multiple, divisor))
        else:
            own, (within, reaching) = (((variable, 1),), 0), ("<=", ">=") if name == "min" else (">=", "<=")
            definitions += _related(own, within, left), _related(own, within, right)
            definitions.append(Junction("or", (_related(own, reaching, left), _related(own, reaching, right))))
    return is_solvable((*formulas, *definitions))


def _isl() -> Any:
    """The module `islpy`. Most programs ask nothing of it, and are spared the import."""
    return importlib.import_module("islpy")


def _parse(text: str) -> Any:
    """An isl set, with a fresh budget of operations."""
    # An isl context serves one thread.
    if not hasattr(_local, "context"):
        _local.context = _isl().Context()
        _local.context.set_max_operations(tuning.ISL_OPERATIONS)
    _local.context.reset_operations()
    return _isl().Set(text, _local.context)


@recorded
@lru_cache(maxsize=4096)
def _is_empty(text: str) -> bool:
    try:
        return bool(_parse(text).is_empty())
    except _isl().Error:  # Over budget.
        return False


@recorded
@lru_cache(maxsize=1024)
def _projection(text: str) -> list[list[_Row]] | None:
    """The pieces of a set's projection on its parameters, or None if that is over budget."""
    try:
        pieces = _parse(text).params().remove_divs().get_basic_sets()
        return [list(map(_row, piece.get_constraints())) for piece in pieces]
    except _isl().Error:
        return None


def _row(constraint: Any) -> _Row:
    coefficients = {name: int(value.to_python()) for name, value in constraint.get_coefficients_by_name().items()}
    return coefficients, bool(constraint.is_equality())


def _inequalities(piece: list[_Row], variables: dict[Monomial, str]) -> Iterator[Index]:
    """The constraints of a piece, as indices that are at least zero."""
    for coefficients, is_equality in piece:
        index = as_index(coefficients.get(1, 0))
        for monomial, name in variables.items():
            index += Index(((monomial, 1),), 0) * coefficients.get(name, 0)
        yield index
        if is_equality:
            yield -index
