"""Indices as SymPy expressions, which is how users write and read them. No pass uses SymPy."""

from functools import reduce
from typing import Any

import sympy

from sdfgjit.ir import index as algebra
from sdfgjit.ir.index import Factor, Index

HIGHEST_POWER = 8


def symbol(name: str) -> Any:
    """An integer that is given, or follows from the arrays' shapes, when an SDFG is called."""
    return sympy.Symbol(name, integer=True)


def to_sympy(index: Index) -> Any:
    """The index as a SymPy expression."""
    return sympy.Add(index.offset, *(sympy.Mul(c, *map(_factor, monomial)) for monomial, c in index.terms))


def _factor(factor: Factor) -> Any:
    if isinstance(factor, str):
        return symbol(factor)
    left, right = to_sympy(factor.left), to_sympy(factor.right)
    if factor.name == "floordiv":
        return sympy.floor(left / right)
    return (sympy.Min if factor.name == "min" else sympy.Max)(left, right)


def from_sympy(expr: Any) -> Index:
    """The SymPy expression as an index. Raises ValueError if the index algebra has no such form."""
    match expr:
        case sympy.Integer():
            return algebra.as_index(int(expr))
        case sympy.Symbol():
            return algebra.symbol(expr.name)
        case sympy.Add():
            return sum(map(from_sympy, expr.args), algebra.ZERO)
        case sympy.Mul():
            return algebra.product(map(from_sympy, expr.args))
        case sympy.Pow() if expr.exp.is_Integer and 0 <= expr.exp <= HIGHEST_POWER:
            return algebra.product([from_sympy(expr.base)] * int(expr.exp))
        case sympy.Min() | sympy.Max():
            pick = algebra.minimum if isinstance(expr, sympy.Min) else algebra.maximum
            return reduce(pick, map(from_sympy, expr.args))
        case sympy.Mod():
            return from_sympy(expr.args[0]) % from_sympy(expr.args[1])
        case sympy.floor() | sympy.ceiling():
            numerator, denominator = map(from_sympy, sympy.together(expr.args[0]).as_numer_denom())
            return numerator // denominator if isinstance(expr, sympy.floor) else -(-numerator // denominator)
    raise ValueError(f"{expr} is not made of integers, symbols, +, -, *, //, %, Min and Max")
