"""Makes a `FixedList` by one loop, which stores each member in columns that are allocated before it."""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import conditional, is_numeric
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.drafts import Draft
from sdfgjit.frontend.core.graph import Unreachable
from sdfgjit.frontend.core.integers import is_wide
from sdfgjit.frontend.core.natives import lowers
from sdfgjit.frontend.core.registry import replaces
from sdfgjit.frontend.core.retracing import Retrace, RetraceHint
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.frontend.introspection.classes import MOST_SEPARATE_NUMBERS
from sdfgjit.frontend.numpy.conversion import as_array, item
from sdfgjit.frontend.numpy.slicing import larger
from sdfgjit.frontend.sequences.fixed_lists import FixedList, line_hint
from sdfgjit.frontend.sequences.layouts import Arrays, Group, Layout, Mixed, Nested, Numbers, Shared, Views
from sdfgjit.frontend.sequences.stacking import each_position
from sdfgjit.ir import nodes
from sdfgjit.ir.data import DType
from sdfgjit.ir.expr import INT64, Expr, Read, at_most, compare, constant, index_value, select
from sdfgjit.ir.index import ZERO, Index, maximum, symbol
from sdfgjit.ir.memlet import axes

# A list with a condition reserves room for every item, and touches only what it keeps. This bounds the reservation.
_MOST_RESERVED = 2**28
_MOST_SPARSE = 8
_TAG = np.dtype(np.int8)


def collected(
    b: Builder,
    length: Index,
    member: Callable[[Index], Value],
    *hints: RetraceHint,
    keeps: Callable[[Index], Expr] | None = None,
) -> FixedList:
    """The list of the members at the positions below `length`, or at those that it `keeps`.

    `hints` are its `change_hint` and its `retrace_hint`. The first is also asked for if the members have no layout, or
    if making them has an effect. So Python can always make the whole list again, in place of finishing it.
    """
    try:
        count, layout, columns = _filled(b, larger(b, length, ZERO), member, keeps)
    except UnsupportedError:
        raise Retrace(hints[0]) from None
    return FixedList.made_here(b, count, layout, columns, *hints)


def listed(b: Builder, items: v.Items) -> FixedList | None:
    """The list of the items, or None if it has to be of another kind."""
    if items.unroll or b.has_hint(*(hint := line_hint(b))):
        return None
    return collected(b, items.length, items.item, hint)


def repeated(b: Builder, member: Value, count: Index) -> FixedList | None:
    """The list `[member] * count`, or None if it has to be of another kind."""
    if not (is_numeric(member) or _can_be_shared(member)) or b.has_hint(*(hint := line_hint(b))):
        return None
    if is_numeric(member):
        return collected(b, count, lambda position: member, hint)
    return FixedList.made_here(b, larger(b, count, ZERO), Shared(member), (), hint)


def of_array(b: Builder, column: ArrayValue, kind: type, hint: RetraceHint) -> FixedList:
    """The nested lists of the numbers in a stored array that never changes."""
    layout: Layout = Numbers(kind)
    for _ in column.shape[1:]:
        layout = Nested(layout)
    return FixedList.made_here(b, column.shape[0], layout, (column,), hint)


@replaces("tolist")
def tolist(b: Builder, a: Value) -> Value:
    if not isinstance(a, ArrayValue) or not a.shape:
        return item(b, a)
    if a.dtype == np.uint64 or b.has_hint(*(hint := line_hint(b))):
        raise v.unsupported("this list of an array's elements")
    kind = type(a.dtype.type(0).item())
    column = arrays.converted(b, a, v.PYTHON_DTYPES[kind], range(a.ndim))
    return of_array(b, arrays.stored(b, column, "members"), kind, hint)


@lowers(FixedList, operator.add)
def _joined(b: Builder, left: Value, right: Value) -> Value:
    """The concatenation of two lists of numbers, of which one may be destructured."""
    if not all(isinstance(part, (list, FixedList)) for part in (left, right)):
        return NotImplemented
    if b.has_hint(*(hint := line_hint(b))):
        raise v.unsupported("joining lists into one that is changed later")
    first, second = (part if isinstance(part, FixedList) else _of_numbers(b, part, hint) for part in (left, right))

    def member(position: Index) -> Value:
        is_first = compare("less", position, first.length)
        return conditional(
            b, is_first, lambda: first.member(b, position), lambda: second.member(b, position - first.length)
        )

    return collected(b, first.length + second.length, member, hint)


def _of_numbers(b: Builder, members: Any, hint: RetraceHint) -> FixedList:
    """A destructured list of numbers of one type, as a fixed list."""
    if not _are_alike(members):
        raise v.unsupported("joining lists of different kinds")
    return of_array(b, arrays.stored(b, as_array(b, members)), v.kind_of(members[0]), hint)


def _are_alike(members: Sequence[Value]) -> bool:
    """Whether there are members, and all are numbers of one type that fit a column."""
    return all(v.is_number(x) and not is_wide(x) for x in members) and len(set(map(v.kind_of, members))) == 1


def _can_be_shared(value: Value) -> bool:
    """Whether Python can be handed the value any number of times, and runs none of the user's code for it."""
    if type(value) is tuple:
        return all(v.is_number(part) or _can_be_shared(part) for part in value)
    return value is None or type(value) is str or isinstance(value, ArrayValue)


def _filled(
    b: Builder, length: Index, member: Callable[[Index], Value], keeps: Callable[[Index], Expr] | None
) -> tuple[Index, Layout, tuple[ArrayValue, ...]]:
    """Emit the loop. Returns the number of members, their layout and their columns."""
    if keeps and not b.facts.assume(at_most(length, _MOST_RESERVED)):
        raise v.unsupported("a condition on very many items")
    arrays.store_pending(b)
    attributes, start = dict(b.objects.attributes), b.now()
    store = _Store(b, start.mark, length, b.reserve(), may_be_sparse=keeps is not None)
    count = b.variable(constant(0, INT64), "count") if keeps else None
    bounds, layout = (0, max(b.facts.interval(length)[1], 0)), None
    with each_position(b, length) as position:
        if keeps and count:
            condition = keeps(position)
            with b.control_flow(condition) as kept, suppress(Unreachable):
                slot = b.load_index(Read(INT64, count), "slot", bounds)
                layout = store.add(member(position), slot)
                b.emit(nodes.Tasklet(count, index_value(slot + 1)))
            b.emit(nodes.Branch(condition, ()), kept, Draft())
        else:
            layout = store.add(member(position), position)
    has_stores = any(attributes.get(name) is not value for name, value in b.objects.attributes.items())
    if layout is None or has_stores or b.changes.has_any_since(start) or b.changes.has_call_since(start):
        raise v.unsupported("members that have effects")
    found = b.load_index(Read(INT64, count), "length", bounds) if count else length
    return found, layout, tuple(each.view(axes(each.ndim), [found, *each.shape[1:]]) for each in store.columns)


@dataclass
class _Store:
    """Splits a member into cells, and stores each in a new column. What precedes `mark` is older than the list."""

    b: Builder
    mark: int
    length: Index
    before_loop: Draft
    may_be_sparse: bool
    columns: list[ArrayValue] = field(default_factory=list)
    # The lists and containers that have been copied. A second copy would not share its changes with the first.
    copied: set[object] = field(default_factory=set)

    def add(self, value: Value, slot: Index) -> Layout:
        """Store a member, or a part of one, at this position. Returns its layout."""
        if is_numeric(value) and not any(map(is_wide, v.possibilities(value))):
            return self._numbers(value, slot)
        if isinstance(value, ArrayValue):
            return self._array(value, slot)
        if value is None or type(value) is str:
            return Shared(value)
        if isinstance(value, FixedList) and value.columns and self._is_new_list(value):
            if not value.shared and not any(isinstance(part, Views) for part in value.layout.walk()):
                for column in value.columns:
                    self._copy(column, slot, must_be_new=value.has_objects)
                return Nested(value.layout)
        elif isinstance(value, v.TracedList) and value and self._is_new_list(value):
            if _are_alike(value):
                self._copy(as_array(self.b, value), slot, must_be_new=False)
                return Nested(Numbers(v.kind_of(value[0])))
            return self._group(list, value, slot)
        elif isinstance(value, tuple) and value:
            return self._group(type(value), value, slot)
        raise v.unsupported(f"{v.describe(value)} as a member of a long list")

    def _group(self, kind: type, parts: Sequence[Value], slot: Index) -> Group:
        if len(parts) > MOST_SEPARATE_NUMBERS:
            raise v.unsupported("a long tuple or list as a member of a long list")
        return Group(kind, tuple([self.add(part, slot) for part in parts]))

    def _numbers(self, value: Value, slot: Index) -> Layout:
        if not isinstance(value, v.Choice):
            self._cell(v.expr_of(value), slot)
            return Numbers(v.kind_of(value))
        tag: Expr = constant(len(value.alternatives) - 1, _TAG)
        for number, (condition, _) in reversed(list(enumerate(value.alternatives[:-1]))):
            tag = select(condition, constant(number, _TAG), tag)
        self._cell(tag, slot)
        for option in value.parts:
            self._cell(v.expr_of(option), slot)
        return Mixed(tuple(Numbers(v.kind_of(option)) for option in value.parts))

    def _array(self, array: ArrayValue, slot: Index) -> Layout:
        if array.memlet is None or not self._is_old(array.container):
            if array.copy_order != array.order or not array.writeable:
                raise v.unsupported("a read-only array as a member of a long list")
            self._copy(array, slot, must_be_new=True)
            return Arrays(array.dtype)
        inner = sorted(name for name in array.stored[0].symbols if not self._is_old(name))
        if not inner and array.identity is None:
            return Shared(array)
        for name in inner:
            self._cell(index_value(symbol(name)), slot)
        return Views(replace(array), tuple((name, self.b.facts.interval(symbol(name))) for name in inner))

    def _is_new_list(self, value: v.Traced) -> bool:
        """Whether the list has been made for this place in this member alone."""
        is_new = value.created_at > self.mark and id(value) not in self.copied
        self.copied.add(id(value))
        return is_new and not getattr(value, "may_be_alias", False)

    def _is_old(self, name: str) -> bool:
        return self.b.precedes(name, self.mark)

    def _cell(self, expr: Expr, slot: Index) -> None:
        arrays.store_element(self.b, self._column(expr.dtype, (), ()), [slot], expr)

    def _copy(self, array: ArrayValue, slot: Index, must_be_new: bool) -> None:
        """Store an array as a row of a column. If it `must_be_new`, nothing else may reach its memory."""
        b, shape = self.b, [self.b.facts.canonical(extent) for extent in array.shape]
        if must_be_new and array.memlet is None:
            sharing: set[object] = {id(array)}
        else:
            sharing = {array.container, *b.aliases.partners[array.container]} if must_be_new else set()
        if sharing & self.copied or any(isinstance(name, str) and self._is_old(name) for name in sharing):
            raise v.unsupported("members of a long list that share memory")
        self.copied |= sharing
        if not all(self._is_old(name) for extent in shape for name in extent.symbols):
            raise v.unsupported("members of a long list that differ in shape")
        if self.may_be_sparse and not all(extent.is_constant and extent.offset <= _MOST_SPARSE for extent in shape):
            raise v.unsupported("a condition on large members")
        column = self._column(array.dtype, shape, array.copy_order)
        arrays.fill(b, column.view([slot, *axes(len(shape))], shape), arrays.reader(b, array))

    def _column(self, dtype: DType, shape: Sequence[Index], order: Sequence[int]) -> ArrayValue:
        b = self.b
        # Only the loop's body has checked the extents, and it may not run.
        extents = [extent if b.facts.interval(extent)[0] >= 0 else maximum(extent, 0) for extent in shape]
        with b.into(self.before_loop):
            self.columns.append(b.allocate(dtype, [self.length, *extents], [0, *(k + 1 for k in order)], "members"))
        return self.columns[-1]
