"""Guesses what a loop's variables will be at the end of a trip, so that one pass over its body is often enough.

A guess comes from the syntax, or from the previous pass over an enclosing loop. It only chooses where the search for
the fixed point starts: a pass is kept if the real values call for exactly the storage that the guess did.
"""

from __future__ import annotations

import ast
import copy
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.joins import Variables
from sdfgjit.frontend.core.values import ArrayValue, Number, Value
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import own_nodes
from sdfgjit.ir.expr import Read, index_of
from sdfgjit.ir.memlet import Memlet

Loop = ast.For | ast.While
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


class Memory(NamedTuple):
    """What the latest pass over a loop found: the last value of each variable that varies, and the inner loops' own."""

    varying: Variables
    inner: Mapping[Hashable, Memory]


@dataclass
class Pass:
    """One tracing of a loop's body. `earlier` and `learnt` have its inner loops' memories, from before and from now."""

    earlier: Mapping[Hashable, Memory]
    # It is unlikely to be the last pass, so the loops in it need not reach their own fixed points.
    is_tentative: bool
    learnt: dict[Hashable, Memory] = field(default_factory=dict)
    # A loop in it has not reached its fixed point, so it cannot be the last pass.
    is_unsettled: bool = False

    def key(self, frame: Frame, loop: Loop) -> Hashable:
        """What identifies the inner loop that is about to be traced, from one pass to the next."""
        calls = tuple(each.caller.node for each in frame.callers if each.caller)
        return next(key for turn in count() if (key := (loop, calls, turn)) not in self.learnt)


class Passes:
    """Has the innermost pass that is under way, if there is one."""

    def __init__(self) -> None:
        self.current: Pass | None = None

    @contextmanager
    def inside(self, inner: Pass | None) -> Iterator[None]:
        """A context for a pass, or with None, for code that belongs to no loop around it."""
        outer, self.current = self.current, inner
        try:
            yield
        finally:
            self.current = outer


def remembered(memory: Memory, start: Variables) -> dict[str, Value]:
    """The guess for a loop that has been traced before. `start` has the values that it now starts from."""
    guess = {}
    for name, value in start.items():
        if name in memory.varying:
            # Only the types of numbers count in a join, so they may be those of an abandoned pass.
            if all(map(_is_plain, v.possibilities(memory.varying[name]))):
                guess[name] = memory.varying[name]
            elif isinstance(value, (ArrayValue, v.Opaque, v.Choice)):
                guess[name] = copy.copy(value)
    return guess


def foreseen(loop: Loop, start: Variables, variables: Variables, is_bold: bool) -> dict[str, Value]:
    """The guess for a loop that is new. `start` has the carried variables, and `variables` all of the frame's.

    Unless it `is_bold`, it gives no variable more storage than that is sure to need.
    """
    guess: dict[str, Value] = {}
    for name, updates in _updates(loop).items():
        value = start.get(name)
        if isinstance(value, (ArrayValue, v.Opaque)):
            if is_bold and not all(update.is_in_place for update in updates):
                guess[name] = copy.copy(value)
        elif v.is_number(value) and not is_wide(value):
            if (later := _later_number(loop, value, updates, variables, is_bold)) is not None:
                guess[name] = later
    return guess


def is_first_pass_tentative(loop: Loop, start: Variables, variables: Variables) -> bool:
    """Whether the loop assigns a number that is hard to guess. Around a deep nest, a wrong guess would cost most."""
    inner = [part for part in own_nodes(*loop.body) if isinstance(part, Loop)]
    is_deep = any(trees.contains(own_nodes(*each.body), ast.For, ast.While) for each in inner)
    guess = foreseen(loop, start, variables, is_bold=not is_deep)
    return any(v.is_number(start.get(name)) and name not in guess for name in _updates(loop))


class _Update(NamedTuple):
    """An assignment to a variable `x`. One like `x = x + y` or `x *= y` has an operator and an operand."""

    operator: Callable[[Any, Any], Any] | None = None
    operand: ast.expr | None = None
    is_in_place: bool = False
    # Every whole trip makes it.
    is_certain: bool = False

    @property
    def step(self) -> int | None:
        """What it adds to the variable, if that is a constant integer."""
        is_integer = isinstance(self.operand, ast.Constant) and type(self.operand.value) is int
        if self.operator in (operator.add, operator.sub) and is_integer:
            return int(self.operator(0, self.operand.value))  # type: ignore[misc, union-attr]
        return None


@lru_cache(maxsize=512)
def _updates(loop: Loop) -> dict[str, list[_Update]]:
    """The assignments in the loop's body, by variable."""
    parts = list(own_nodes(*loop.body))
    certain = set() if trees.contains(parts, ast.Continue) else set(loop.body)
    arithmetic: dict[ast.AST, _Update] = {}
    found: dict[str, list[_Update]] = {}
    for part in parts:  # A statement comes before its target.
        match part:
            case ast.AugAssign(target=target, op=op, value=operand):
                arithmetic[target] = _Update(_ARITHMETIC.get(type(op)), operand, True, part in certain)
            case ast.Assign(targets=[ast.Name() as target], value=ast.BinOp(ast.Name() as left, op, operand)):
                if left.id == target.id:
                    arithmetic[target] = _Update(_ARITHMETIC.get(type(op)), operand, False, part in certain)
            case ast.Name(ctx=ast.Store()):
                found.setdefault(part.id, []).append(arithmetic.get(part, _Update()))
    return found


def _later_number(loop: Loop, first: Value, updates: list[_Update], variables: Variables, is_bold: bool) -> Value:
    """A number like the one that a trip makes of `first`, or None.

    A constant that some trips may leave as it is gets no guess. A wrong one would come round again, and so seem right.
    """
    kind, steps = v.kind_of(first), [update.step for update in updates]
    if kind is int and None not in steps:
        return _integer_after(first, min(step or 1 for step in steps))
    certain = next((update for update in updates if update.is_certain and update.operator), None)
    if certain and certain.operator and kind in (int, float):
        operand = _unchanging_number(loop, certain.operand, variables)
        if operand is not None and v.dtype_of(operand).kind == "f":
            return _some_number(type(certain.operator(kind(1), v.kind_of(operand)(1))))
    if not ((certain and is_bold) or isinstance(v.plain(first), Number)):
        return None
    return _integer_after(first, 1) if kind is int else _some_number(kind)


def _unchanging_number(loop: Loop, node: ast.expr | None, variables: Variables) -> Value:
    """The value of a constant, or of a variable that the loop leaves alone, if that is a number; or else None."""
    value: Value = None
    if isinstance(node, ast.Constant):
        value = node.value
    elif isinstance(node, ast.Name) and node.id not in _updates(loop):
        value = variables.get(node.id)
    return value if v.is_number(value) and not is_wide(value) else None


def _integer_after(first: Value, step: int) -> Value:
    """An integer a step away from another, which gives a join the tightest bounds that it can have."""
    index = index_of(v.expr_of(first))
    if index is None or max(abs(index.offset), abs(step)) >= 2**61:
        return _some_number(int)
    return v.integer(index + step)


def _some_number(kind: type) -> Number:
    """A number of which only the type is known. It is never computed with."""
    return Number(kind, Read(v.dtype_of(kind(0)), Memlet.element("#guess")))


def _is_plain(value: Value) -> bool:
    return (v.is_number(value) and not is_wide(value)) or value is None or value is v.UNBOUND
