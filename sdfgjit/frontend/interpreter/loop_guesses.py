"""Guesses what a loop's variables will be at the end of a trip, so that one pass over its body is often enough.

A guess comes from the syntax, or from the previous pass over an enclosing loop. It only chooses where the search for
the fixed point starts: a pass is kept if the real values call for exactly the storage that the guess did, or in a
large outermost loop, for no more than that.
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
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.callbacks.callees import is_followed
from sdfgjit.frontend.callbacks.lookahead import goes_to_library, peek
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.frames import Frame
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.joins import Variables
from sdfgjit.frontend.core.values import ArrayValue, Number, Value
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.definitions import definition_of
from sdfgjit.frontend.syntax.liveness import own_nodes
from sdfgjit.frontend.syntax.source import Definition
from sdfgjit.ir.expr import BOOL, TRUE, Read, index_of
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


def foreseen(loop: Loop, start: Variables, frame: Frame, is_bold: bool) -> dict[str, Value]:
    """The guess for a loop that is new. `start` has the carried variables.

    Unless it `is_bold`, it gives no variable more storage than that is sure to need.
    """
    guess: dict[str, Value] = {}
    for name, updates in _updates(loop).items():
        value = start.get(name)
        if isinstance(value, (ArrayValue, v.Opaque)):
            if is_bold and not all(update.is_in_place or _gets_back(frame, name, update) for update in updates):
                guess[name] = copy.copy(value)
        elif v.is_number(value) and not is_wide(value):
            if (later := _later_number(loop, value, updates, frame.variables, is_bold)) is not None:
                guess[name] = later
    return guess


def foreseen_objects(loop: Loop, frame: Frame) -> dict[str, Value]:
    """The guess for the new variables that the loop gives a library's object, and reads only later in that trip."""
    liveness = frame.liveness
    guess: dict[str, Value] = {}
    needed = liveness.carried[loop] | liveness.on_exhaustion[loop] | liveness.after[loop] | liveness.captured
    for name, updates in _updates(loop).items():
        is_new = name in liveness.local and name not in needed and name not in frame.variables
        if is_new and all(update.call and goes_to_library(frame, update.call) for update in updates):
            guess[name] = v.Opaque("#guess")
    return guess


def is_first_pass_tentative(loop: Loop, start: Variables, frame: Frame) -> bool:
    """Whether the loop assigns a number that is hard to guess. Around a deep nest, a wrong guess would cost most."""
    inner = [part for part in own_nodes(*loop.body) if isinstance(part, Loop)]
    is_deep = any(trees.contains(own_nodes(*each.body), ast.For, ast.While) for each in inner)
    guess = foreseen(loop, start, frame, is_bold=not is_deep)
    return any(v.is_number(start.get(name)) and name not in guess for name in _updates(loop))


class _Update(NamedTuple):
    """An assignment to a variable `x`. One like `x = x + y` or `x *= y` has an operator and an operand."""

    operator: Callable[[Any, Any], Any] | None = None
    operand: ast.expr | None = None
    is_in_place: bool = False
    # Every whole trip makes it.
    is_certain: bool = False
    # For `x = f(y)`.
    call: ast.Call | None = None

    @property
    def step(self) -> int | None:
        """What it adds to the variable, if that is a constant integer."""
        is_integer = isinstance(self.operand, ast.Constant) and type(self.operand.value) is int
        if self.operator in (operator.add, operator.sub) and is_integer:
            return int(self.operator(0, self.operand.value))  # type: ignore[union-attr]
        return None


@lru_cache(maxsize=512)
def _updates(owner: Loop | ast.FunctionDef) -> dict[str, list[_Update]]:
    """The assignments in the body of a loop or a function, by variable."""
    parts = list(own_nodes(*owner.body))
    certain = set() if trees.contains(parts, ast.Continue) else set(owner.body)
    arithmetic: dict[ast.AST, _Update] = {}
    found: dict[str, list[_Update]] = {}
    for part in parts:  # A statement comes before its target.
        match part:
            case ast.AugAssign(target=target, op=op, value=operand):
                arithmetic[target] = _Update(_ARITHMETIC.get(type(op)), operand, True, part in certain)
            case ast.Assign(targets=[ast.Name() as target], value=ast.BinOp(ast.Name() as left, op, operand)):
                if left.id == target.id:
                    arithmetic[target] = _Update(_ARITHMETIC.get(type(op)), operand, False, part in certain)
            case ast.Assign(targets=[ast.Name() as target], value=ast.Call() as call):
                arithmetic[target] = _Update(call=call)
            case ast.Name(ctx=ast.Store()):
                found.setdefault(part.id, []).append(arithmetic.get(part, _Update()))
    return found


def _gets_back(frame: Frame, name: str, update: _Update) -> bool:
    """Whether the update is like `x = f(x, y)`, with a helper that changes its parameter in place and returns it."""
    function = update.call and peek(frame, update.call.func)
    if update.call is None or type(function) is not FunctionType or not is_followed(function):
        return False
    try:
        helper = definition_of(function)
    except UnsupportedError:
        return False
    pairs = zip(trees.positional_names(helper), update.call.args, strict=False)
    returned = _returned_parameter(helper)
    return any(parameter == returned and getattr(argument, "id", None) == name for parameter, argument in pairs)


@lru_cache(maxsize=512)
def _returned_parameter(helper: Definition) -> str | None:
    """The one variable that every `return` of the function gives, if it is only ever updated in place."""
    if isinstance(helper, ast.Lambda):
        return None
    results = {getattr(part.value, "id", None) for part in own_nodes(*helper.body) if isinstance(part, ast.Return)}
    name: str | None = results.pop() if len(results) == 1 else None
    return name if name and all(update.is_in_place for update in _updates(helper).get(name, ())) else None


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
        if is_bold and _is_clock(loop, first, certain, variables):
            # Its step is computed from arrays, and is often cut short by a Python float.
            either = Read(BOOL, Memlet.element("#guess"))
            return v.choice([(either, _some_number(np.float64)), (TRUE, _some_number(float))])
    if not ((certain and is_bold) or isinstance(v.plain(first), Number)):
        return None
    return _integer_after(first, 1) if kind is int else _some_number(kind)


def _is_clock(loop: Loop, first: Value, update: _Update, variables: Variables) -> bool:
    """Whether this is the `t += dt` of a loop `while t < end` that counts in floats, and chooses `dt` for each trip."""
    match loop, update.operand:
        case ast.While(test=ast.Compare(ast.Name(id=name), [ast.Lt() | ast.LtE()], [end])), ast.Name(id=step):
            if update in _updates(loop).get(name, ()) and update.operator is operator.add and step in _updates(loop):
                return float in (v.kind_of(first), v.kind_of(_unchanging_number(loop, end, variables)))
    return False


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
