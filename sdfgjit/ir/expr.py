"""Typed scalar expressions: the code of tasklets and the conditions of branches. They have no effects."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from sdfgjit.ir import operations
from sdfgjit.ir.data import DType
from sdfgjit.ir.index import Index, as_index
from sdfgjit.ir.interning import Interned, derived
from sdfgjit.ir.memlet import Memlet

BOOL, INT64, FLOAT64, COMPLEX128 = (np.dtype(name) for name in ("bool", "int64", "float64", "complex128"))
# Subexpressions. After more have been found, an operand may well consist of those, and is quicker to walk than to copy.
_FEW_PARTS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Expr(metaclass=Interned):
    """The base class of expressions. They are interned, so equal expressions are one object."""

    dtype: DType

    def walk(self) -> list[Expr]:
        """Each distinct subexpression once, operands first."""
        return [*self._descendants, self]

    @derived
    def _descendants(self) -> tuple[Expr, ...]:
        """The subexpressions other than this one, as `walk` orders them."""
        if not isinstance(self, Operation):
            return ()
        found: dict[Expr, None] = {}
        stack: list[tuple[Expr, Iterator[Expr]]] = [(self, iter(self.operands))]
        while stack:
            for operand in stack[-1][1]:
                if operand in found:
                    continue
                if isinstance(operand, Operation):
                    # An expression that grows by one operation at a time is not walked again at each step.
                    if len(found) > _FEW_PARTS or "_descendants" not in operand.__dict__:
                        stack.append((operand, iter(operand.operands)))
                        break
                    found |= dict.fromkeys(operand._descendants)
                found[operand] = None
            else:
                found[stack.pop()[0]] = None
        found.popitem()
        return tuple(found)

    @property
    def operations(self) -> list[Operation]:
        """The distinct operations in the expression, operands first."""
        return [part for part in self.walk() if isinstance(part, Operation)]

    @derived
    def reads(self) -> tuple[Memlet, ...]:
        """The distinct elements that the expression loads."""
        return tuple([expr.memlet for expr in self.walk() if type(expr) is Read])

    @derived
    def symbols(self) -> frozenset[str]:
        indices = [expr.index.symbols for expr in self.walk() if type(expr) is IndexValue]
        return frozenset().union(*indices, *[memlet.symbols for memlet in self.reads])

    def with_leaves(self, rewrite: Callable[[Expr], Expr]) -> Expr:
        """The expression with each operand that is no operation rewritten, and folded anew."""
        results: dict[Expr, Expr] = {}
        for expr in self.walk():
            if isinstance(expr, Operation):
                operands = tuple([results[operand] for operand in expr.operands])
                results[expr] = expr if operands == expr.operands else operation(expr.name, expr.dtype, *operands)
            else:
                results[expr] = rewrite(expr)
        return results[self]

    def substitute(self, values: Mapping[str, Index]) -> Expr:
        """The expression with indices in the place of symbols."""

        def rewrite(leaf: Expr) -> Expr:
            if isinstance(leaf, Read):
                memlet = leaf.memlet.substitute(values)
                return leaf if memlet is leaf.memlet else Read(leaf.dtype, memlet)
            return index_value(leaf.index.substitute(values)) if isinstance(leaf, IndexValue) else leaf

        return self if values.keys().isdisjoint(self.symbols) else self.with_leaves(rewrite)


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Expr):
    """A number. It is kept as bytes, so that 0.0 and -0.0 differ and NaN equals itself."""

    bits: bytes

    @derived
    def value(self) -> Any:
        return np.frombuffer(self.bits, self.dtype)[0]


@dataclass(frozen=True, eq=False, repr=False)
class IndexValue(Expr):
    """The value of an index, as an int64."""

    index: Index


@dataclass(frozen=True, eq=False, repr=False)
class Read(Expr):
    """An input connector, with the one-element memlet that feeds it."""

    memlet: Memlet


@dataclass(frozen=True, eq=False, repr=False)
class Operation(Expr):
    """One of `operations.OPERATIONS`, applied to operands. Build it with `operation`, which folds constants."""

    name: str
    operands: tuple[Expr, ...]


def constant(value: Any, dtype: DType) -> Constant:
    return Constant(dtype, np.asarray(value, dtype).tobytes())


TRUE: Expr = constant(True, BOOL)
FALSE: Expr = constant(False, BOOL)


@lru_cache(maxsize=4096)
def index_value(index: Index | int) -> Expr:
    """An index as an expression."""
    index = as_index(index)
    return IndexValue(INT64, index) if index.terms else constant(index.offset, INT64)


def index_of(expr: Expr) -> Index | None:
    """The index that an expression stands for, or None if it is not one."""
    if isinstance(expr, Constant) and expr.dtype == INT64:
        return as_index(int(expr.value))
    return expr.index if isinstance(expr, IndexValue) else None


def operation(name: str, dtype: DType, *operands: Expr) -> Expr:
    """An operation, folded where that cannot change a bit of its value."""
    values = [operand.value for operand in operands if type(operand) is Constant]
    if len(values) == len(operands):
        return constant(operations.apply(name, values, dtype), dtype)
    if name == "select" and (isinstance(operands[0], Constant) or operands[1] is operands[2]):
        return operands[1] if operands[0] is TRUE else operands[2]
    if name in ("logical_and", "logical_or") and values and all(operand.dtype == BOOL for operand in operands):
        known, other = operands if isinstance(operands[0], Constant) else operands[::-1]
        return other if (known is TRUE) == (name == "logical_and") else known
    return Operation(dtype, name, operands)


def cast(expr: Expr, dtype: DType) -> Expr:
    return expr if expr.dtype == dtype else operation("cast", dtype, expr)


def select(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    """The choice between two values, both of which are evaluated."""
    return operation("select", chosen.dtype, condition, chosen, otherwise)


def select_index(condition: Expr, chosen: Index, otherwise: Index) -> Expr:
    """The choice between two indices, as a value that an `Assign` can give to a symbol."""
    return select(condition, index_value(chosen), index_value(otherwise))


def compare(name: str, left: Expr | Index | int, right: Expr | Index | int) -> Expr:
    """A comparison; a plain integer takes the dtype of the expression on the left."""
    left = left if isinstance(left, Expr) else index_value(left)
    if not isinstance(right, Expr):
        right = constant(right, left.dtype) if isinstance(right, int) else index_value(right)
    first, second = index_of(left), index_of(right)
    if first and second and first.terms == second.terms:
        return TRUE if getattr(np, name)(first.offset - second.offset, 0) else FALSE
    return operation(name, BOOL, left, right)


@lru_cache(maxsize=4096)
def at_most(left: Index | int, right: Index | int) -> Expr:
    """The condition `left <= right`."""
    return compare("less_equal", left, as_index(right))


@lru_cache(maxsize=4096)
def equal(left: Index | int, right: Index | int) -> Expr:
    return compare("equal", left, as_index(right))


def negation(condition: Expr) -> Expr:
    if isinstance(condition, Operation) and condition.name == "logical_not" and condition.operands[0].dtype == BOOL:
        return condition.operands[0]
    return operation("logical_not", BOOL, condition)


def all_of(*conditions: Expr) -> Expr:
    """The conjunction of conditions, all of which are evaluated."""
    return reduce(partial(operation, "logical_and", BOOL), conditions, TRUE)


def any_of(*conditions: Expr) -> Expr:
    """The disjunction of conditions, all of which are evaluated."""
    return reduce(partial(operation, "logical_or", BOOL), conditions, FALSE)


def in_bounds(subset: Sequence[Index], shape: Sequence[Index]) -> Expr:
    """The condition that each index lies within its extent."""
    return all_of(*(all_of(at_most(0, i), at_most(i + 1, n)) for i, n in zip(subset, shape, strict=True)))


def evaluate(expr: Expr, symbols: Mapping[str, int], load: Callable[[Memlet], Any]) -> Any:
    """The value of an expression as a NumPy scalar. `load` gives the elements that it reads."""
    values: dict[Expr, Any] = {}
    for part in expr.walk():
        match part:
            case Constant():
                values[part] = part.value
            case IndexValue():
                values[part] = np.int64((part.index.evaluate(symbols) + 2**63) % 2**64 - 2**63)
            case Read():
                values[part] = load(part.memlet)
            case Operation():
                values[part] = operations.apply(part.name, [values[each] for each in part.operands], part.dtype)
    return values[expr]
