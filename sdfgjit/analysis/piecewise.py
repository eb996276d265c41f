"""Indices that are linear piece by piece: they jump at a step, or stop at a clamp."""

from sdfgjit.ir.index import ONE, ZERO, Function, Index, maximum, minimum


def step(argument: Index) -> Index:
    """1 where the argument is positive, and otherwise 0."""
    return minimum(maximum(argument, 0), 1)


def step_argument(function: Function) -> Index | None:
    """The `x` of a function that is `step(x)`, or None."""
    inner = _side_opposite(function, ONE) if function.name == "min" else None
    floor = inner.function if inner else None
    return _side_opposite(floor, ZERO) if floor and floor.name == "max" else None


def clamp_sides(function: Function, symbol: str) -> tuple[Index, Index] | None:
    """The side of a minimum or maximum that moves by one with the symbol, and the limit, which stands still."""
    if function.name != "floordiv":
        for moving, limit in ((function.left, function.right), (function.right, function.left)):
            if moving.coefficient(symbol) in (ONE, -ONE) and symbol not in limit.symbols:
                return moving, limit
    return None


def typical(index: Index, symbol: str) -> Index:
    """The index as it moves with the symbol away from any step or clamp."""

    def unclamped(function: Function) -> Index | None:
        return sides[0] if (sides := clamp_sides(function, symbol)) else None

    return index.with_functions(lambda function: step_argument(function) and ZERO).with_functions(unclamped)


def _side_opposite(function: Function, side: Index) -> Index | None:
    """The other operand of a function that has `side` for one, or None."""
    return function.right if function.left is side else function.left if function.right is side else None
