"""What is known about the integers of a program: prove a fact; else guard it at entry; else admit ignorance."""

from collections.abc import Callable, Container, Sequence

import numpy as np

from sdfgjit.analysis.polyhedra import System
from sdfgjit.frontend.wide.words import INT64_RANGE
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import FALSE, TRUE, Expr, Operation, at_most, equal, evaluate, index_of, negation
from sdfgjit.ir.index import ONE, Index, Interval, monomial_symbols, symbol
from sdfgjit.ir.interning import derived_function

EXTENT_RANGE = (0, 2**62)
_MOST_CONDITIONS = 24
# A tally is an integer variable that only counts. It starts within half of this limit and moves by small steps.
# No program runs long enough to cover the other half.
_TALLY_LIMIT = 2**62
_LARGEST_STEP = 16


class Facts:
    """The bounds of symbols, the guards at entry, and the conditions that hold at the point being traced.

    A *parameter* is a symbol that the arguments determine. A condition on parameters alone can be guarded: it is tested
    at entry, and a call that fails the test gets another specialization.
    """

    def __init__(
        self, add_guard: Callable[[Expr, str], None], precedes: Callable[[str, int], bool], general: Container[object]
    ) -> None:
        self._add_guard, self._precedes = add_guard, precedes
        self._general = general
        self._guards: dict[Expr, None] = {}
        self._bounds: dict[str, Interval] = {}
        self._proofs: dict[tuple[Expr, tuple[Expr, ...]], bool] = {}
        self._tallies: set[Index] = set()
        # The symbols fixed by the arguments, with their values in the call being traced.
        self.parameters: dict[str, int] = {}
        # Parameters that a guard has found equal to something else.
        self.equalities: dict[str, Index] = {}
        # The extents of callbacks' results, each with the mark before it. One is guessed to equal an earlier extent
        # that it is combined with, which is checked when it arrives.
        self.guessable: dict[str, int] = {}
        # What holds at the point being traced: loop ranges, branch conditions, checks passed.
        self.context: tuple[Expr, ...] = ()

    def declare(self, name: str, bounds: Interval, value: int | None = None) -> Index:
        """A new symbol within these bounds. It is a parameter if it has a `value` in the call being traced."""
        self._bounds[name] = bounds
        if value is not None:
            self.parameters[name] = value
        return symbol(name)

    def declare_tally(self, index: Index) -> None:
        """Record that the symbol is a tally, so that a small step from it cannot overflow."""
        self._tallies.add(index)

    def tally_bounds(self, values: Sequence[Index | None]) -> Interval:
        """Bounds on a variable that takes these values. They are 64 bits wide unless it is a tally."""
        indices = [index for index in values if index is not None]
        if len(indices) < len(values) or not all(map(self._suits_tally, indices)):
            return INT64_RANGE
        is_signed = any(self.interval(index)[0] < 0 for index in indices)
        return (-_TALLY_LIMIT if is_signed else 0), _TALLY_LIMIT

    def _suits_tally(self, index: Index) -> bool:
        """Whether the value is a small step from a tally, or one that a tally may start from."""
        is_step = abs(index.offset) <= _LARGEST_STEP and index - index.offset in self._tallies
        return is_step or max(map(abs, self.interval(index))) <= _TALLY_LIMIT // 2

    def learn(self, condition: Expr) -> None:
        """Record that the condition holds from here on, on this path."""
        if condition.symbols and not condition.reads:
            self.context += (condition,)

    def canonical(self, index: Index) -> Index:
        """The index, with each symbol replaced by what it is known to equal."""
        return index.substitute(self.equalities)

    def interval(self, index: Index) -> Interval:
        """The least and the greatest value that the index may have."""
        return self.canonical(index).interval(lambda name: self._bounds.get(name, INT64_RANGE))

    def is_parametric(self, symbols: frozenset[str]) -> bool:
        """Whether the arguments determine all these symbols."""
        return self.parameters.keys() >= symbols

    def prove(self, condition: Expr) -> bool:
        """Whether the condition follows from what is known. This adds no guard."""
        condition = condition.substitute(self.equalities)
        if (known := self._by_intervals(condition)) is not None:
            return known
        if condition in self._guards or condition in self.context:
            return True
        if not condition.symbols:
            return False
        if not self.context and self._is_guardable(condition) and not self._holds_now(condition):
            return False
        key = (condition, self.context)
        if key not in self._proofs:
            self._proofs[key] = self._violations(condition, with_guards=True).is_empty()
        return self._proofs[key]

    def assume(self, condition: Expr, essential: bool = False) -> bool:
        """Whether the condition holds, by proof or by a new guard that the present arguments pass.

        Unless it is `essential`, a guard that has failed before is not made again.
        """
        if condition is TRUE or condition is FALSE:
            return condition is TRUE
        condition = condition.substitute(self.equalities)
        if (known := self._by_intervals(condition)) is not None:
            return known
        if condition.reads:
            return False
        if self._is_guardable(condition):
            return self._holds_now(condition) and self._guard([condition], essential)
        if condition in self.context:
            return True
        pieces = self._violations(condition, with_guards=False).projection(self.parameters.__contains__)
        if pieces is None:
            return False
        guards = []
        for piece in pieces:
            broken = [index for index in piece if index.evaluate(self.parameters) < 0]
            if not broken:
                return False
            # The other broken constraints tend to say only that a loop is empty or a size is huge.
            guards.append(at_most(max(broken, key=lambda index: len(index.symbols & condition.symbols)), -1))
        return self._guard(guards, essential)

    def assume_at_first(self, condition: Expr) -> bool:
        """Guard a condition that nothing needs, unless a call has broken it. Returns whether it was guarded."""
        label = ", ".join(sorted(condition.symbols)) + " varies"
        if label in self._general:
            return False
        self._add_guard(condition, label)
        self._absorb(condition)
        return True

    def decide(self, condition: Expr) -> bool | None:
        """The truth of the condition, by proof or by a new guard; None if it is known only at run time."""
        return True if self.assume(condition) else False if self.assume(negation(condition)) else None

    def decide_branch(self, condition: Expr) -> bool | None:
        """The truth of a branch's condition. Unlike `decide`, it never guards that a loop is too short for one side."""
        if self._is_guardable(condition):
            return self.decide(condition)
        return True if self.prove(condition) else False if self.prove(negation(condition)) else None

    def are_equal(self, left: Index, right: Index) -> bool:
        """Whether two extents are, or can be guarded to be, the same."""
        if left is right:
            return True
        gap = self.canonical(left - right)
        condition = equal(gap, 0)
        if self._is_guardable(condition):
            return self.assume(condition, essential=True)
        return self.prove(condition) or (ONE not in (left, right) and self._guess_zero(gap))

    def _guess_zero(self, gap: Index) -> bool:
        """Take the gap to be zero, by guessing an extent of a callback's result. Returns whether that was possible."""
        name = max(gap.symbols & self.guessable.keys(), key=self.guessable.__getitem__, default="")
        slope = gap.coefficient(name)
        if slope not in (ONE, -ONE):
            return False
        solution = symbol(name) - gap * slope
        if not all(self._precedes(other, self.guessable[name]) for other in solution.symbols):
            return False
        self._record({name: solution})
        return True

    def _record(self, solution: dict[str, Index]) -> None:
        self.equalities = {name: index.substitute(solution) for name, index in self.equalities.items()} | solution

    def fix(self, index: Index) -> int | None:
        """The value of an index that the arguments determine, which from now on is a constant."""
        index = self.canonical(index)
        if not self.is_parametric(index.symbols):
            return None
        value = index.evaluate(self.parameters)
        self.assume(equal(index, value), essential=True)
        return value

    def _is_guardable(self, condition: Expr) -> bool:
        return not condition.reads and self.is_parametric(condition.symbols)

    def _holds_now(self, condition: Expr) -> bool:
        """Whether a condition on parameters holds in the call being traced."""
        if comparison := as_comparison(condition):  # Exact, even where a side leaves 64 bits.
            value = comparison[1].evaluate(self.parameters)
            return {">=": value >= 0, "=": value == 0, "!=": value != 0}[comparison[0]]
        return bool(evaluate(condition, self.parameters, lambda memlet: None))

    def _guard(self, conditions: list[Expr], essential: bool) -> bool:
        """Guard all of the conditions, or none if one has failed before. Returns whether it did."""
        new = [c for c in conditions if c not in self._guards and not self._by_intervals(c)]
        if not essential and any(c in self._general or negation(c) in self._general for c in new):
            return False
        for condition in new:
            self._guards[condition] = None
            self._add_guard(condition, "")
            self._absorb(condition)
        return True

    def _absorb(self, condition: Expr) -> None:
        """Turn a guard into a tighter bound or an equality, where it is one."""
        match as_comparison(condition):
            case "=", index:
                self._eliminate_parameter(index)
            case ">=", Index(terms=(((str(name),), slope),), offset=offset):
                low, high = self._bounds[name]
                edge = offset // abs(slope)
                self._bounds[name] = (max(low, -edge), high) if slope > 0 else (low, min(high, edge))

    def _eliminate_parameter(self, zero: Index) -> None:
        """Solve `zero == 0` for the latest parameter that allows it."""
        for name in reversed(self.parameters):
            if (slope := zero.coefficient(name)) is ONE or slope is -ONE:
                solution = {name: symbol(name) - zero * slope}
                low, high = self._bounds[name]
                if other := solution[name].name:
                    self._bounds[other] = (max(low, self._bounds[other][0]), min(high, self._bounds[other][1]))
                self._record(solution)
                return

    def _by_intervals(self, condition: Expr) -> bool | None:
        """The truth of a comparison, if the bounds of its symbols are enough to tell."""
        if condition in (TRUE, FALSE):
            return condition is TRUE
        if not (comparison := as_comparison(condition)):
            return None
        relation, (low, high) = comparison[0], self.interval(comparison[1])
        if relation == ">=":
            return True if low >= 0 else False if high < 0 else None
        if low > 0 or high < 0 or low == high:
            return (low == high == 0) == (relation == "=")
        return None

    def _violations(self, condition: Expr, with_guards: bool) -> System:
        """The integer points at which the condition fails although the relevant facts hold."""
        system = System()
        system.require(condition, holds=False)
        reached = set(condition.symbols)
        facts = [*self._guards, *self.context] if with_guards else self.context
        relevant = 0
        for fact in reversed(facts):
            fact = fact.substitute(self.equalities)
            shared = reached & fact.symbols
            if shared and (with_guards or not self.is_parametric(frozenset(shared))) and relevant < _MOST_CONDITIONS:
                system.require(fact)
                reached |= fact.symbols
                relevant += 1
        for monomial in system.monomials:
            term = Index(((monomial, 1),), 0)
            low, high = self.interval(term)
            # Huge bounds would only slow isl down, and come back as useless guards.
            if abs(low) < 2**30:
                system.relate(low, "<=", term)
            if abs(high) < 2**30 - 1 and (with_guards or not self.is_parametric(monomial_symbols(monomial))):
                system.relate(term, "<=", high)
        return system


def dtype_range(dtype: np.dtype[np.generic]) -> Interval:
    """Bounds on a bool or an integer of this dtype, once it is converted to int64."""
    if dtype.kind == "b":
        return 0, 1
    return integer_limits(dtype) if dtype.itemsize < 8 else INT64_RANGE


def integer_limits(dtype: DType) -> Interval:
    """The least and the greatest value of an integer dtype."""
    limits = np.iinfo(dtype.str)
    return int(limits.min), int(limits.max)


@derived_function
def as_comparison(condition: Expr) -> tuple[str, Index] | None:
    """The condition as a relation, ">=", "=" or "!=", and an index that has this relation to zero; or None."""
    if not isinstance(condition, Operation):
        return None
    if condition.name == "logical_not":
        if not (inner := as_comparison(condition.operands[0])):
            return None
        relation, index = inner
        return (">=", -index - 1) if relation == ">=" else ("=" if relation == "!=" else "!=", index)
    sides = [index_of(operand) for operand in condition.operands]
    if len(sides) != 2 or sides[0] is None or sides[1] is None:
        return None
    gap = sides[0] - sides[1]
    forms = {"greater_equal": gap, "greater": gap - 1, "less_equal": -gap, "less": -gap - 1}
    if condition.name in forms:
        return ">=", forms[condition.name]
    return {"equal": ("=", gap), "not_equal": ("!=", gap)}.get(condition.name)
