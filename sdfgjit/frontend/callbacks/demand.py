"""Finds out, from the code that uses a callback's result, whether tracing needs the result's type.

Many results, such as a figure and its axes, only ever go back to Python. Tracing then goes on without having seen one.
"""

import ast
from collections import ChainMap, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np

from sdfgjit.frontend.callbacks.lifetimes import may_finalize
from sdfgjit.frontend.callbacks.lookahead import goes_to_library, is_hidden_class, is_numeric_member, only_writes_out
from sdfgjit.frontend.core.frames import Frame, RestOfBlock, Trip
from sdfgjit.frontend.core.types import NOTHING, ObjectKind, Outputs, TupleKind, Type, hints_of, instances_of, only
from sdfgjit.frontend.core.values import Opaque
from sdfgjit.frontend.syntax import trees
from sdfgjit.frontend.syntax.liveness import assigned
from sdfgjit.frontend.syntax.walking import children, walk

# A nest of containers counts as a library's object only up to this size.
_LONGEST, _DEEPEST = 64, 3
_CONTAINER_MEMBERS = frozenset(name for kind in (list, dict, set, deque) for name in dir(kind))
_TRUTH = instances_of(bool).join(instances_of(np.bool_)).join(NOTHING)
Parents = Mapping[ast.AST, ast.AST]


class Demand(IntEnum):
    """What the code that uses a value needs to know of it."""

    NOTHING = 0  # It only hands the value to Python.
    LIBRARY_OBJECT = 1  # It calls methods, which are callbacks as long as the value is a library's object.
    TYPE = 2


@dataclass(frozen=True)
class _Untyped(ObjectKind):
    """Any object but one that does something when it dies, which the trace would have to know of."""

    # The classes of which an instance has been looked into, and found harmless.
    _cleared: set[type] = field(default_factory=set, compare=False)

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        members = value[:_LONGEST] if type(value) is tuple else (value,)
        return [value] if all(type(each) in self._cleared or self._is_harmless(each) for each in members) else None

    def _is_harmless(self, value: Any) -> bool:
        if may_finalize(Opaque("", type(value), hints=hints_of(value))):
            return False
        if type(value) not in (list, dict):
            self._cleared.add(type(value))
        return True


@dataclass(frozen=True)
class _LibraryObject(_Untyped):
    """An object on which every operation would be a callback even if its class were known."""

    def outputs(self, value: Any, fresh: Collection[int]) -> Outputs:
        return super().outputs(value, fresh) if _is_library_object(value, 0) else None


def sufficient_type(frame: Frame, node: ast.AST, is_from_library: bool) -> Type | None:
    """A loose type that is enough for the code that uses the node's result, or None if that needs the real one."""
    if not frame.todo:
        return None
    uses = _Uses(frame)
    match uses.parents.get(node):
        case ast.Assign(targets=[ast.Tuple(elts=targets) | ast.List(elts=targets)]) if isinstance(node, ast.Starred):
            members = [_type_for(_Uses(frame).of_target(target), is_from_library) for target in targets]
            found = tuple(filter(None, members))
            return only(TupleKind(tuple, found)) if len(found) == len(members) else None
        case ast.If() | ast.IfExp() | ast.UnaryOp(op=ast.Not()) if uses.is_test(node) and _is_in_loop(frame):
            return _TRUTH
    return _type_for(uses.of(node), is_from_library)


def untyped() -> Type:
    """The loose type for a result that only Python will use."""
    return only(_Untyped())


def is_before_loop(frame: Frame) -> bool:
    """Whether tracing stands outside any loop, and has one ahead of it."""
    blocks = (step for each in frame.callers for step in each.path if isinstance(step, RestOfBlock))
    return not _is_in_loop(frame) and any(trees.contains(walk(*block.later), ast.For, ast.While) for block in blocks)


def reaches_loop(frame: Frame, node: ast.AST) -> bool:
    """Whether a loop that is still ahead may get to see the node's result."""
    match frame.todo:
        case [ast.Assign(targets=[ast.Name(id=name)], value=value)] if value is node:
            return is_before_loop(frame) and _Reach(frame, name).outlives_straight_code
    return is_before_loop(frame)


def _is_in_loop(frame: Frame) -> bool:
    """Whether tracing stands in a loop, which includes the test of a `while`."""
    blocks = (step for each in frame.callers for step in each.path if isinstance(step, RestOfBlock))
    return frame.is_repeated or any(isinstance(block.current, ast.While) for block in blocks)


def _type_for(demand: Demand, is_from_library: bool) -> Type | None:
    if demand is Demand.NOTHING:
        return untyped()
    return only(_LibraryObject()) if demand is Demand.LIBRARY_OBJECT and is_from_library else None


def _is_library_object(value: Any, depth: int) -> bool:
    """Whether a real value is a library's object, or a small nest of containers of such."""
    kind: Any = type(value)
    if kind is tuple or kind is list:
        is_small = 0 < len(value) <= _LONGEST and depth < _DEEPEST
        return is_small and all(_is_library_object(member, depth + 1) for member in value)
    if kind is np.ndarray:
        return bool(value.dtype == object)
    return value is None or kind is str or is_hidden_class(kind)


class _Uses:
    """The uses of values from the point that tracing has got to in a frame. When in doubt, a use needs the type."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame
        self.parents: Parents = ChainMap(_parents(*frame.todo), _parents_in_function(frame.definition))
        self._visited: set[tuple[str, bool]] = set()

    def is_test(self, node: ast.AST) -> bool:
        """Whether only the truth of the node's value counts."""
        parent = self.parents[node]
        return isinstance(parent, ast.UnaryOp) or getattr(parent, "test", None) is node

    def of(self, node: ast.AST) -> Demand:
        """The demand on the value of an expression."""
        frame, parent = self._frame, self.parents.get(node)
        match parent:
            case ast.Expr() | ast.FormattedValue() | ast.Compare(ops=[ast.Is() | ast.IsNot()]):
                return Demand.NOTHING
            case ast.Tuple() | ast.List() | ast.keyword(arg=str()):
                # A display that is kept could be taken apart again by compiled code.
                is_passed = isinstance(self.parents.get(parent), (ast.Call, ast.keyword, ast.Return))
                return self.of(parent) if is_passed else Demand.TYPE
            case ast.Call() if parent.func is not node:
                return (
                    Demand.NOTHING if goes_to_library(frame, parent) or only_writes_out(frame, parent) else Demand.TYPE
                )
            case ast.Attribute(attr=name) if not self._may_need_class(name):
                is_called = getattr(self.parents.get(parent), "func", None) is parent
                is_read = isinstance(parent.ctx, ast.Load) and not is_called
                return max(Demand.LIBRARY_OBJECT, self.of(parent)) if is_read else Demand.LIBRARY_OBJECT
            case ast.Subscript(ctx=ast.Load()) if parent.value is node:
                return self.of(parent)
            case ast.Assign() if parent.value is node:
                return max(self.of_target(target, parent not in frame.todo) for target in parent.targets)
            case ast.For() if parent.iter is node:
                on_items = self.of_target(parent.target, is_later=True)
                return on_items if isinstance(node, ast.Starred) else max(Demand.LIBRARY_OBJECT, on_items)
            case ast.Return() if frame.is_outermost:
                return Demand.NOTHING
            case ast.Return() if frame.caller and not frame.unwind:
                return _Uses(frame.caller.frame).of(frame.caller.node)
        return Demand.TYPE

    def _may_need_class(self, member: str) -> bool:
        """Whether an object with this member may be of a class that the tracer knows."""
        return is_numeric_member(member) or (member in _CONTAINER_MEMBERS and is_before_loop(self._frame))

    def of_target(self, target: ast.expr, is_later: bool = False) -> Demand:
        """The demand on a value that the present statement assigns, or one that `is_later`."""
        if isinstance(target, (ast.Tuple, ast.List)):
            return max((self.of_target(each, is_later) for each in target.elts), default=Demand.NOTHING)
        liveness = self._frame.liveness
        if not isinstance(target, ast.Name) or target.id not in liveness.local or target.id in liveness.captured:
            return Demand.TYPE
        if (target.id, is_later) in self._visited:
            return Demand.NOTHING
        self._visited.add((target.id, is_later))
        reads = _reads(target.id, self._frame.definition) if is_later else _Reach(self._frame, target.id).reads
        return max(map(self.of, reads), default=Demand.NOTHING)


class _Reach:
    """The reads of a variable that may see the value which the present statement gives it."""

    def __init__(self, frame: Frame, name: str) -> None:
        self._name, self._live = name, frame.liveness.before
        self.reads = _reads(name, *frame.todo[1:])
        # A jump may pass over the statement that would overwrite the value.
        self._has_jump = self.outlives_straight_code = False
        for step in reversed(frame.path):
            if isinstance(step, RestOfBlock) and not self._survives(step.later):
                return
            if isinstance(step, Trip):
                self.reads += _reads(name, step.loop.test if isinstance(step.loop, ast.While) else step.loop.target)
                self._survives(step.loop.body)
                self._survives(step.loop.orelse)
        self.outlives_straight_code = True

    def _survives(self, block: Sequence[ast.stmt]) -> bool:
        """Collect the reads in a block, and return whether the value may be needed after it."""
        for statement in block:
            if self._name not in self._live.get(statement, (self._name,)) and not self._has_jump:
                return False
            self.reads += _reads(self._name, statement)
            parts = walk(statement)
            self._has_jump |= trees.contains(parts, ast.Break, ast.Continue)
            self.outlives_straight_code |= trees.contains(parts, ast.For, ast.While, ast.Return)
            if isinstance(statement, ast.Assign) and self._name in assigned(*statement.targets) and not self._has_jump:
                return False
        return True


def _reads(name: str, *roots: ast.AST) -> list[ast.AST]:
    """The nodes that read or delete a variable."""
    parts = walk(*roots)
    updated = [part.target for part in parts if isinstance(part, ast.AugAssign)]
    found = (part for part in parts if isinstance(part, ast.Name) and part.id == name)
    return [part for part in found if not isinstance(part.ctx, ast.Store) or part in updated]


def _parents(*roots: ast.AST) -> dict[ast.AST, ast.AST]:
    return {child: parent for parent in walk(*roots) for child in children(parent)}


_parents_in_function = lru_cache(maxsize=64)(_parents)
