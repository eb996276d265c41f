"""The index algebra: integer polynomials over symbols, minima, maxima and floor divisions, in one normal form."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Literal

from sdfgjit.ir.interning import Interned, derived


@dataclass(frozen=True, eq=False)
class Function(metaclass=Interned):
    """A factor that is not a plain symbol. Floor division by zero is zero."""

    name: Literal["min", "max", "floordiv"]
    left: Index
    right: Index

    @derived
    def text(self) -> str:
        return f"{self.name}({self.left}, {self.right})"

    def __str__(self) -> str:
        return self.text


Factor = str | Function
Monomial = tuple[Factor, ...]
Interval = tuple[int, int]


@dataclass(frozen=True, eq=False, repr=False)
class Index(metaclass=Interned):
    """`offset` plus a sum of coefficient * monomial. Equal normal forms are the same object."""

    terms: tuple[tuple[Monomial, int], ...]
    offset: int

    @property
    def is_constant(self) -> bool:
        return not self.terms

    @derived
    def name(self) -> str | None:
        """The symbol's name, if the index is nothing but a symbol."""
        match self.terms:
            case (((str(name),), 1),) if self.offset == 0:
                return name
        return None

    @property
    def function(self) -> Function | None:
        """The minimum, maximum or division, if the index is nothing but one."""
        match self.terms:
            case (((Function() as function,), 1),) if self.offset == 0:
                return function
        return None

    @derived
    def symbols(self) -> frozenset[str]:
        return frozenset().union(*[monomial_symbols(monomial) for monomial, _ in self.terms])

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.offset + other) if other else self
        if self is ZERO or other is ZERO:
            return other if self is ZERO else self
        return _sum(self, other, 1)

    __radd__ = __add__

    def __neg__(self) -> Index:
        return self * -1

    def __sub__(self, other: Index | int) -> Index:
        return self + -other if isinstance(other, int) else _sum(self, other, -1)

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __mul__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return self if other == 1 else _scaled(self, other)
        if not other.terms:
            return self * other.offset
        if not self.terms:
            return other * self.offset
        return _product(self, other)

    __rmul__ = __mul__

    def __floordiv__(self, other: Index | int) -> Index:
        divisor = as_index(other)
        if divisor.terms:
            return _factor(Function("floordiv", self, divisor))
        by = divisor.offset
        if by <= 0:
            return -self // -by if by else ZERO
        # The terms that the divisor divides come out of the division.
        whole = Index(tuple((m, c // by) for m, c in self.terms if c % by == 0), self.offset // by)
        rest = self - whole * by
        return whole + _factor(Function("floordiv", rest, divisor)) if rest.terms else whole

    def __mod__(self, other: Index | int) -> Index:
        return self - self // other * other

    def exact_quotient(self, divisor: Index) -> Index | None:
        """The polynomial q with q * divisor == self, where a single-term divisor makes that evident."""
        if self is divisor:
            return ONE
        parts = [term for term in (*divisor.terms, ((), divisor.offset)) if term[1]]
        if len(parts) != 1:
            return None
        ((factors, scale),) = parts
        quotient = ZERO
        for monomial, coefficient in (*self.terms, ((), self.offset)):
            if not coefficient:
                continue
            if coefficient % scale or any(monomial.count(factor) < factors.count(factor) for factor in factors):
                return None
            rest = list(monomial)
            for factor in factors:
                rest.remove(factor)
            quotient += product(map(_factor, rest)) * (coefficient // scale)
        return quotient

    def coefficient(self, name: str) -> Index | None:
        """The growth per step of a symbol, or None if this is not linear in it."""
        return _slope(self, name) if name in self.symbols else ZERO

    def substitute(self, values: Mapping[str, Index]) -> Index:
        """The index with other indices in the place of symbols."""
        if self.name:
            return values.get(self.name, self)
        if values.keys().isdisjoint(self.symbols):
            return self
        return _substituted(self, tuple([(name, values[name]) for name in self.symbols if name in values]))

    def with_functions(self, rewrite: Callable[[Function], Index | None]) -> Index:
        """The index with the minima, maxima and divisions for which `rewrite` has a value replaced, innermost first."""

        def rewritten(factor: Factor) -> Index:
            if isinstance(factor, str):
                return symbol(factor)
            new = _apply(factor.name, factor.left.with_functions(rewrite), factor.right.with_functions(rewrite))
            return (new.function and rewrite(new.function)) or new

        if all(isinstance(factor, str) for monomial, _ in self.terms for factor in monomial):
            return self
        return sum((product(map(rewritten, monomial)) * c for monomial, c in self.terms), as_index(self.offset))

    def evaluate(self, values: Mapping[str, int]) -> int:
        """The value, given one for each symbol."""
        terms = (c * math.prod(_evaluate_factor(factor, values) for factor in m) for m, c in self.terms)
        return self.offset + sum(terms)

    def interval(self, bounds: Callable[[str], Interval]) -> Interval:
        """Inclusive bounds on the value, from those of each symbol."""
        low = high = self.offset
        for monomial, coefficient in self.terms:
            span = (coefficient, coefficient)
            for factor in monomial:
                corners = [a * b for b in _factor_interval(factor, bounds) for a in span]
                span = (min(corners), max(corners))
            low, high = low + span[0], high + span[1]
        return low, high

    @derived
    def text(self) -> str:
        parts = []
        for monomial, coefficient in sorted(self.terms, key=lambda term: term[1] < 0):
            factors = ([] if abs(coefficient) == 1 else [abs(coefficient)]) + list(monomial)
            parts.append(("- " if coefficient < 0 else "+ ") + "*".join(map(str, factors)))
        if self.offset or not parts:
            parts.append(f"{'-' if self.offset < 0 else '+'} {abs(self.offset)}")
        joined = " ".join(parts)
        return joined[2:] if joined[0] == "+" else "-" + joined[2:]

    def __repr__(self) -> str:
        return self.text


ZERO = Index((), 0)
ONE = Index((), 1)


def as_index(value: Index | int) -> Index:
    return value if isinstance(value, Index) else _constant(int(value))


def symbol(name: str) -> Index:
    """The index that is just this symbol."""
    return _factor(name)


def product(factors: Iterable[Index]) -> Index:
    return math.prod(factors, start=ONE)


def ceil_div(dividend: Index, divisor: Index | int) -> Index:
    """The quotient, rounded up. The divisor must be positive."""
    return (dividend + divisor - 1) // divisor


def flattened(position: Sequence[Index], shape: Sequence[Index]) -> Index:
    """The offset of a position among the elements of a shape, in C order."""
    flat = ZERO
    for index, extent in zip(position, shape, strict=True):
        flat = flat * extent + index
    return flat


def minimum(left: Index | int, right: Index | int) -> Index:
    return _extreme("min", as_index(left), as_index(right))


def maximum(left: Index | int, right: Index | int) -> Index:
    return _extreme("max", as_index(left), as_index(right))


def symbols_of(indices: Iterable[Index]) -> frozenset[str]:
    return frozenset().union(*[index.symbols for index in indices])


@lru_cache(maxsize=4096)
def monomial_symbols(monomial: Monomial) -> frozenset[str]:
    return frozenset().union(*({f} if isinstance(f, str) else f.left.symbols | f.right.symbols for f in monomial))


@lru_cache(maxsize=4096)
def _factor(factor: Factor) -> Index:
    """The index that is just this factor."""
    return Index((((factor,), 1),), 0)


@lru_cache(maxsize=4096)
def _constant(value: int) -> Index:
    return Index((), value)


@lru_cache(maxsize=4096)
def _sum(left: Index, right: Index, sign: int) -> Index:
    """The index `left + sign * right`."""
    offset = left.offset + sign * right.offset
    if not right.terms:
        return Index(left.terms, offset)
    return _normalize([*left.terms, *[(monomial, sign * c) for monomial, c in right.terms]], offset)


@lru_cache(maxsize=4096)
def _scaled(index: Index, scale: int) -> Index:
    return Index(tuple([(m, c * scale) for m, c in index.terms]), index.offset * scale) if scale else ZERO


@lru_cache(maxsize=4096)
def _product(first: Index, second: Index) -> Index:
    products = [
        (tuple(sorted(left + right, key=str)), a * b)
        for left, a in (*first.terms, ((), first.offset))
        for right, b in (*second.terms, ((), second.offset))
        if (left or right) and a and b
    ]
    return _normalize(products, first.offset * second.offset)


@lru_cache(maxsize=4096)
def _slope(index: Index, name: str) -> Index | None:
    slope = ZERO
    for monomial, coefficient in index.terms:
        rest = tuple([factor for factor in monomial if factor != name])
        if len(monomial) - len(rest) > 1 or name in monomial_symbols(rest):
            return None
        if len(rest) < len(monomial):
            slope += product(map(_factor, rest)) * coefficient
    return slope


@lru_cache(maxsize=4096)
def _substituted(index: Index, pairs: tuple[tuple[str, Index], ...]) -> Index:
    """The index with the second of each pair in the place of the first."""
    values, terms, offset = dict(pairs), list[tuple[Monomial, int]](), index.offset
    for monomial, coefficient in index.terms:
        if values.keys().isdisjoint(monomial_symbols(monomial)):
            terms.append((monomial, coefficient))
        else:
            new = reduce(operator.mul, [_substitute_factor(factor, values) for factor in monomial])
            terms += [(each, c * coefficient) for each, c in new.terms]
            offset += new.offset * coefficient
    return _normalize(terms, offset)


def _normalize(terms: list[tuple[Monomial, int]], offset: int) -> Index:
    """The index with like terms collected, and sorted."""
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    kept = [term for term in sums.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=lambda term: tuple(map(str, term[0])))
    return Index(tuple(kept), offset)


@lru_cache(maxsize=4096)
def _extreme(name: Literal["min", "max"], left: Index, right: Index) -> Index:
    """The minimum or maximum, simplified where one side is known to win."""
    if left.terms == right.terms:
        return left if (left.offset < right.offset) == (name == "min") else right
    for outer, other in ((left, right), (right, left)):
        if (inner := outer.function) and inner.name == name and (other is inner.left or other is inner.right):
            return outer
    return _factor(Function(name, *sorted((left, right), key=str)))


def never_exceeds(index: Index, limit: int) -> bool:
    """Whether the index is at most `limit`, whatever int64 each of its symbols is."""
    return index.interval(lambda _: (-(2**63), 2**63))[1] <= limit


def _substitute_factor(factor: Factor, values: Mapping[str, Index]) -> Index:
    if isinstance(factor, str):
        return values.get(factor) or symbol(factor)
    return _apply(factor.name, factor.left.substitute(values), factor.right.substitute(values))


def _apply(name: Literal["min", "max", "floordiv"], left: Index, right: Index) -> Index:
    return left // right if name == "floordiv" else _extreme(name, left, right)


def _evaluate_factor(factor: Factor, values: Mapping[str, int]) -> int:
    if isinstance(factor, str):
        return values[factor]
    left, right = factor.left.evaluate(values), factor.right.evaluate(values)
    if factor.name == "floordiv":
        return left // right if right else 0
    return min(left, right) if factor.name == "min" else max(left, right)


def _factor_interval(factor: Factor, bounds: Callable[[str], Interval]) -> Interval:
    if isinstance(factor, str):
        return bounds(factor)
    left, right = factor.left.interval(bounds), factor.right.interval(bounds)
    if factor.name != "floordiv":
        pick = min if factor.name == "min" else max
        return pick(left[0], right[0]), pick(left[1], right[1])
    if right[0] > 0:
        corners = [a // b for a in left for b in right]
        return min(corners), max(corners)
    reach = max(map(abs, left))
    return (0 if left[0] >= 0 and right[0] >= 0 else -reach), reach
