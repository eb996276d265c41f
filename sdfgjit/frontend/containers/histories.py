"""A list that arrays of one shape are appended to, and that is then only made into one array.

Each is copied to the end of one buffer. That is right only if nothing changes it afterwards, which is checked when the
trace is complete. Otherwise the list is a Python object.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np

from sdfgjit.frontend.containers.steps import counting, register
from sdfgjit.frontend.containers.storage import Buffer, row_at, store_row
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.natives import NativeValue, lowers
from sdfgjit.frontend.core.registry import Entry
from sdfgjit.frontend.core.retracing import Retrace, RetraceHint
from sdfgjit.frontend.core.scalars import check_python_agrees
from sdfgjit.frontend.core.values import ArrayValue, Position, Value
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import at_most, cast
from sdfgjit.ir.index import ONE, ZERO, Index, product


class History(NativeValue):
    """The list. It is never boxed, since copies of its members would not do for those that have other names."""

    python_class, description = list, "a list"
    is_mutable, has_hooks = True, False

    def __init__(self, b: Builder, retrace_hint: RetraceHint, first: Sequence[Value]) -> None:
        self._count, self._capacity = register(b, "count", 0), register(b, "capacity", 0)
        self._name, self._place = b.names.fresh("members"), b.reserve()
        self.created_at, self.retrace_hint, self._hint = b.timestamp(), retrace_hint, retrace_hint
        self._buffer: Buffer | None = None
        self._shape: tuple[Index, ...] = ()
        # The containers of the members that have, or may have, other names.
        self._sources: frozenset[str] = frozenset()
        b.will_change(b.entry)
        self._doubt = b.entry.include(Draft())
        self._doubt.retrace_hint = retrace_hint
        b.late_fixups.append(partial(self._settle, b))
        for member in first:
            self.append(b, member)

    def give_up(self) -> NoReturn:
        raise Retrace(self._hint)

    def accepts(self, function: Value, operands: Sequence[Value]) -> bool:
        return isinstance(function, Entry) or function is np.array or function is np.asarray or self.give_up()

    def size(self, b: Builder) -> Index:
        return self._count.get(b)

    def append(self, b: Builder, member: Value) -> None:
        if not isinstance(member, ArrayValue) or member.copy_order != tuple(range(member.ndim)) or not member.writeable:
            self.give_up()
        shape, element = tuple(map(b.facts.canonical, member.shape)), arrays.reader(b, member)
        buffer = self._buffer_for(b, member.dtype, shape)
        if member.memlet is not None:
            b.will_change(self)
            self._sources |= {member.container}
        count, size = self.size(b), product(shape)
        with b.when(at_most(self._capacity.get(b), count)):
            grown = Buffer.allocated(b, buffer.dtype, (2 * count + 1) * size)
            with counting(b, count * size) as k:
                store_row(b, [grown], k, row_at([buffer], k))
            buffer.point_at(b, grown)
            self._capacity.set(b, 2 * count + 1)
        with b.nest(shape) as position:
            store_row(b, [buffer], self._address([count, *position]), [element(position)])
        self._count.set(b, count + 1)

    def as_array(self, b: Builder, dtype: DType | None) -> ArrayValue:
        buffer, count = self._buffer or self.give_up(), self.size(b)
        check_python_agrees(b, at_most(1, count), "an empty list gives an array of another rank")
        out = b.allocate(dtype or buffer.dtype, [count, *self._shape])
        arrays.fill(b, out, lambda position: cast(row_at([buffer], self._address(position))[0], out.dtype))
        return out

    def _address(self, position: Position) -> Index:
        return sum((index * product(self._shape[axis:]) for axis, index in enumerate(position)), ZERO)

    def _buffer_for(self, b: Builder, dtype: DType, shape: tuple[Index, ...]) -> Buffer:
        """The buffer, which is made for the first member. Every later one has to be like that."""
        if self._buffer is None:
            if not all(b.precedes(name, self.created_at) for extent in shape for name in extent.symbols):
                self.give_up()
            b.will_change(self)
            b.will_change(self._place)
            self._buffer, self._shape = Buffer(self._name, dtype), shape
            with b.into(self._place):
                self._buffer.point_at(b, Buffer.allocated(b, dtype, ONE))
        is_alike = len(shape) == len(self._shape) and all(map(b.facts.are_equal, shape, self._shape))
        return self._buffer if is_alike and dtype == self._buffer.dtype else self.give_up()

    def _settle(self, b: Builder, read: Set[str]) -> None:
        """Keep the trace, unless a member may be changed after it has been appended."""
        steps = list(_steps(b.draft.finished(), ()))
        sharing = _sharing(b, steps, self._sources)
        appends = [k for k, step in enumerate(steps) if _writes(step.node, {self._count.name})][1:]
        if not any(_may_change(b, steps, k, sharing, appends) for k in range(len(steps) if sharing else 0)):
            self._doubt.retrace_hint = None


class _Step(NamedTuple):
    """A node without a body, and the identities of the loops around it."""

    node: nodes.Node
    loops: frozenset[int]


def _steps(body: nodes.Body, loops: tuple[int, ...]) -> Iterator[_Step]:
    for node in body:
        if not node.bodies:
            yield _Step(node, frozenset(loops))
        for inner in node.bodies:
            yield from _steps(inner, loops if isinstance(node, (nodes.Branch, nodes.Block)) else (*loops, id(node)))


def _writes(node: nodes.Node, containers: Set[str]) -> set[str]:
    """Those of the containers whose elements the node may store to."""
    return set() if isinstance(node, (nodes.Alloc, nodes.Bind)) else set(node.writes & containers)


def _sharing(b: Builder, steps: Sequence[_Step], containers: Set[str]) -> set[str]:
    """The containers that may ever share memory with these."""
    links = [{step.node.container, step.node.source.container} for step in steps if isinstance(step.node, nodes.Bind)]
    links += [{name, *partners} for name, partners in b.aliases.partners.items()]
    found = set(containers)
    while more := set().union(*(link for link in links if link & found)) - found:
        found |= more
    return found


def _may_change(b: Builder, steps: Sequence[_Step], place: int, sharing: Set[str], appends: Sequence[int]) -> bool:
    """Whether the step at this place may change an array that one of the `appends` has copied."""
    node, loops = steps[place]
    if isinstance(node, nodes.Callback):
        is_reachable = nodes.PYTHON in sharing or not b.aliases.given.isdisjoint(sharing)
        return not sharing.isdisjoint(node.reads | node.writes) or (is_reachable and node.is_visible)
    for name in _writes(node, sharing):
        # What was appended before an array was allocated is another array.
        made = (k for k in range(place) if isinstance(each := steps[k].node, nodes.Alloc) and each.container == name)
        start = max(made, default=-1)
        repeating = loops - steps[start].loops if start >= 0 else loops
        if any(start < k < place or repeating & steps[k].loops for k in appends):
            return True
    return False


@lowers(History, "append")
def _append(b: Builder, history: History, member: Value, /) -> None:
    history.append(b, member)


lowers(History, len)(lambda b, history: v.integer(history.size(b)))


@lowers(History, np.stack)
def _stack(b: Builder, history: History, /) -> Value:
    return history.as_array(b, None)


@lowers(History, np.vstack)
def _vstack(b: Builder, history: History, /) -> Value:
    rows = history.as_array(b, None)
    return rows if rows.ndim == 2 else history.give_up()
