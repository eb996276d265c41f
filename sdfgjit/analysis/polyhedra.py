"""Integer constraints, answered by isl. Whatever is not affine becomes an unknown, which only widens a set."""

import importlib
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from sdfgjit.analysis import tuning
from sdfgjit.ir.expr import FALSE, TRUE, Expr, Operation, index_of
from sdfgjit.ir.index import Function, Index, Monomial, as_index, monomial_symbols

_RELATIONS = {"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=", "not_equal": "!="}
_NEGATIONS = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}

_local = threading.local()


class System:
    """A conjunction of constraints over the integers."""

    def __init__(self) -> None:
        self._variables: dict[Monomial, str] = {}
        self._constraints: list[str] = []
        self._extremes = 0

    @property
    def monomials(self) -> list[Monomial]:
        """The terms that the variables so far stand for."""
        return list(self._variables)

    def relate(self, left: Index | int, relation: str, right: Index | int) -> None:
        """Add a constraint between two indices. `relation` is one of "<", "<=", "=", "!=", ">=" and ">"."""
        self._constraints.append(f"{self._affine(as_index(left))} {relation} {self._affine(as_index(right))}")

    def confine(self, value: Index, start: Index, stop: Index) -> None:
        """Add the constraints `start <= value < stop`."""
        self.relate(start, "<=", value)
        self.relate(value, "<", stop)

    def require(self, condition: Expr, holds: bool = True) -> None:
        """Add a condition, or unless it `holds`, its negation. What is not a comparison of indices is left out."""
        self._constraints.append(self._formula(condition, holds))

    def is_empty(self) -> bool:
        """Whether there is surely no solution. False also stands for "cannot tell"."""
        return _is_empty(f"{{ [{', '.join(self._variables.values())}] : {self._text()} }}")

    def projection(self, is_kept: Callable[[str], bool]) -> list[list[Index]] | None:
        """A superset of the solutions over the kept symbols alone, or None if that is over budget.

        It is a union of pieces, each of which is a list of indices that are all at least zero.
        """
        kept = {m: name for m, name in self._variables.items() if all(map(is_kept, monomial_symbols(m)))}
        dropped = [name for monomial, name in self._variables.items() if monomial not in kept]
        text = f"[{', '.join(kept.values())}] -> {{ [{', '.join(dropped)}] : {self._text()} }}"
        try:
            pieces = _parse(text).params().remove_divs().get_basic_sets()
            return [list(_inequalities(piece, kept)) for piece in pieces]
        except _isl().Error:
            return None

    def _text(self) -> str:
        return " and ".join(self._constraints) or "true"

    def _formula(self, condition: Expr, holds: bool) -> str:
        """A condition, or its negation, in isl's syntax."""
        if condition in (TRUE, FALSE):
            return "true" if (condition is TRUE) == holds else "false"
        if isinstance(condition, Operation):
            if condition.name == "logical_not":
                return self._formula(condition.operands[0], not holds)
            if condition.name in ("logical_and", "logical_or"):
                joint = " and " if (condition.name == "logical_and") == holds else " or "
                return f"({joint.join(self._formula(operand, holds) for operand in condition.operands)})"
            if condition.name in _RELATIONS:
                left, right = map(index_of, condition.operands)
                if left and right:
                    relation = _RELATIONS[condition.name]
                    return f"{self._affine(left)} {relation if holds else _NEGATIONS[relation]} {self._affine(right)}"
        return "true"

    def _affine(self, index: Index) -> str:
        return " + ".join([*(f"{c}*{self._term(monomial)}" for monomial, c in index.terms), str(index.offset)])

    def _term(self, monomial: Monomial) -> str:
        """A term in isl's syntax. One that is not affine becomes a variable of its own."""
        match monomial:
            case (Function(name="floordiv") as division,) if division.right.is_constant:
                return f"floor(({self._affine(division.left)})/{division.right.offset})"
            case (Function(name="min" | "max") as extreme,) if self._extremes < tuning.ISL_EXTREMES:
                self._extremes += 1
                return f"({extreme.name}({self._affine(extreme.left)}, {self._affine(extreme.right)}))"
        return self._variables.setdefault(monomial, f"x{len(self._variables)}")


def _isl() -> Any:
    """The module `islpy`. Most traces ask nothing of it, and a warm cache then spares the import."""
    return importlib.import_module("islpy")


def _parse(text: str) -> Any:
    """An isl set, with a fresh budget of operations."""
    # An isl context serves one thread.
    if not hasattr(_local, "context"):
        _local.context = _isl().Context()
        _local.context.set_max_operations(tuning.ISL_OPERATIONS)
    _local.context.reset_operations()
    return _isl().Set(text, _local.context)


@lru_cache(maxsize=4096)
def _is_empty(text: str) -> bool:
    try:
        return bool(_parse(text).is_empty())
    except _isl().Error:  # Over budget.
        return False


def _inequalities(piece: Any, variables: dict[Monomial, str]) -> Iterator[Index]:
    """The constraints of one of isl's basic sets, as indices that are at least zero."""
    for constraint in piece.get_constraints():
        coefficients = {name: int(value.to_python()) for name, value in constraint.get_coefficients_by_name().items()}
        index = as_index(coefficients.get(1, 0))
        for monomial, name in variables.items():
            index += Index(((monomial, 1),), 0) * coefficients.get(name, 0)
        yield index
        if constraint.is_equality():
            yield -index
