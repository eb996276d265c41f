"""Joins: the storage that carries variables from each incoming edge to the code after a branch, block or loop head.

A variable that is the same on every edge needs none. Any other gets a slot for each kind of value that it may have
(`types.py`, `join_slots.py`), and a tag if there are several. Each edge stores into the slots, and the code after the
join loads from them. That is the part of a phi node in SSA form.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.core import integers
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.axis_orders import ranks_of
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.facts import EXTENT_RANGE, integer_limits
from sdfgjit.frontend.core.graph import CLOCK, Edge
from sdfgjit.frontend.core.integers import WideInteger
from sdfgjit.frontend.core.join_slots import (
    ArraySlot,
    Cell,
    Form,
    Kept,
    NativeSlot,
    NumberSlot,
    ObjectSlot,
    Slot,
    TupleSlot,
    WideSlot,
    identical,
)
from sdfgjit.frontend.core.moves import Movable, Moving, movables_in, replacing_movables, require_all_movable
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.retracing import Retrace, avoidable
from sdfgjit.frontend.core.types import ArrayKind, NumberKind, kind_of_traced
from sdfgjit.frontend.core.values import UNBOUND, ArrayValue, Number, Opaque, Traced, Unmergeable, Value
from sdfgjit.frontend.wide import words
from sdfgjit.frontend.wide.words import INT64_RANGE
from sdfgjit.ir import nodes
from sdfgjit.ir.data import Data, DType, Object, Reference, Scalar, dense_strides
from sdfgjit.ir.expr import INT64, TRUE, Expr, Read, compare, constant, index_of, index_value, select
from sdfgjit.ir.index import ONE, ZERO, Index, Interval
from sdfgjit.ir.memlet import Memlet

Variables = Mapping[str, Value]
_MOST_TYPES = 64


@dataclass
class Join:
    """The storage for the variables `names`, given their values on each edge. All that precedes `mark` is in scope."""

    b: Builder
    names: Sequence[str]
    edges: Sequence[Variables]
    mark: int
    # Whether what is computed after the join may come back to it, as in a loop.
    recurs: bool = True
    forms: dict[str, Form] = field(default_factory=dict)
    # The references that `load` has made, by the container that each is bound from.
    loaded_references: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._cells: dict[object, Cell] = {}
        self._arrays: list[Sequence[ArrayValue | None]] = []
        self._carriers: list[Reference] = []
        self._hints: list[str] = []
        # For each variable whose values are moved: by their own form, the one that they share here.
        self._moved: dict[str, dict[Hashable, Hashable]] = {}
        self._planned = next(CLOCK)

        for name in self.names:
            if self.b.changing_state:
                self._plan_moves(name)
            self.forms[name] = self._form([self._value(edge, name) for edge in self.edges])
            self._hints += [name] * (len(self._cells) - len(self._hints))
        self.rename()

    def rename(self) -> None:
        """Use fresh containers from now on."""
        self._cell_names = [self.b.names.fresh(f"{hint}.carried") for hint in self._hints]
        self._array_names = [self.b.names.fresh("carrier") for _ in self._arrays]

    @property
    def containers(self) -> tuple[tuple[str, Data], ...]:
        """The references and scalars that hold the slots, with their descriptors."""
        scalars = (Scalar(cell.dtype) for cell in self._cells.values())
        return (*zip(self._array_names, self._carriers, strict=True), *zip(self._cell_names, scalars, strict=True))

    @property
    def array_count(self) -> int:
        """The number of arrays that it carries."""
        return sum(not isinstance(carrier, Object) for carrier in self._carriers)

    @property
    def varying(self) -> list[str]:
        """The variables that have storage."""
        return [name for name, form in self.forms.items() if None not in form.slots]

    def contents(self, variables: Variables) -> tuple[Expr | Memlet, ...]:
        """What each of `containers` gets on an edge with these variables. Where that is nothing, it is zero."""
        cells: dict[Cell, Expr] = {}
        sources: dict[int, Memlet] = {}
        for name, form in self.forms.items():
            self._collect(form, self._value(variables, name), cells, sources)
        references = [sources.get(number) or constant(0, INT64) for number in range(len(self._carriers))]
        return (*references, *(cells.get(cell) or constant(0, cell.dtype) for cell in self._cells.values()))

    def moved_from(self, variables: Variables) -> list[Movable]:
        """The values whose state an edge with these variables moves into the join; see `moves.py`."""
        stored = ((name, forms) for name, forms in self._moved.items() if name in self.varying)
        return [each for name, forms in stored for each in movables_in(variables.get(name)) if each.form in forms]

    def store(self, edge: Edge) -> None:
        """Emit the copies of one edge, in its place."""
        # Every cell is set on every edge, so none carries a value from one trip of an outer loop to the next.
        for moved in self.moved_from(edge.variables):
            moved.note_move(self.b, edge, self._planned, self.mark if self.recurs else None)
        with self.b.into(edge.place):
            for (name, data), content in zip(self.containers, self.contents(edge.variables), strict=True):
                if isinstance(content, Memlet):
                    assert isinstance(data, Reference)
                    self.b.emit(nodes.Bind(name, data, content.first()))
                elif isinstance(data, Scalar):
                    self.b.emit(nodes.Tasklet(Memlet.element(name), content))
                elif isinstance(data, Object):  # It must not keep the object of an earlier trip alive.
                    nothing = Memlet.element(self.b.names.fresh("nothing"))
                    self.b.emit(nodes.Bind(nothing.container, data, nothing))
                    self.b.emit(nodes.Bind(name, data, nothing))

    def store_all(self, edges: Sequence[Edge]) -> None:
        """Emit the copies of every edge, and declare the references that only an edge of an abandoned pass had."""
        for edge in edges:
            self.store(edge)
        for (name, data), *contents in zip(self.containers, *(self.contents(e.variables) for e in edges), strict=True):
            if isinstance(data, Reference) and not any(isinstance(content, Memlet) for content in contents):
                edges[0].place.add(nodes.Bind(name, data, Memlet.element(name), line=self.b.line))

    def load(self, among: Sequence[Variables] | None = None) -> dict[str, Value]:
        """The variables after the join, with only the types that they have `among` certain edges."""
        self._loaded: dict[Cell, Expr] = {}
        self._references: dict[int, str] = {}
        edges = self.edges if among is None else among
        found = {}
        for name, form in self.forms.items():
            found[name] = self._load(form, name, {key for edge in edges for key in _by_type(self._value(edge, name))})
        self.loaded_references = {self._array_names[number]: name for number, name in self._references.items()}
        return found

    def _value(self, variables: Variables, name: str) -> Value:
        value = variables.get(name, self.b.objects.initial_attributes.get(name, UNBOUND))
        if forms := self._moved.get(name):
            return replacing_movables(value, lambda x: Moving(x, forms[x.form]) if x.form in forms else x)
        return value

    # Planning

    def _plan_moves(self, name: str) -> None:
        """Choose the forms of the variable's mutable values that are moved."""
        values = [self._value(edge, name) for edge in self.edges]
        groups: dict[Hashable, list[Movable]] = {}
        for value in values:
            for movable in movables_in(value):
                groups.setdefault(movable.form, []).append(movable)
        if groups:
            require_all_movable(values, [group[0] for group in groups.values()])
        moved = {form: group for form, group in groups.items() if self._are_moved(name, group)}
        for value in values:  # Each alternative takes a slot, and a loop could make ever more of them.
            options = [each for each in v.possibilities(value) if isinstance(each, Movable) and each.form in moved]
            if len(options) > len(moved) + 1:
                options[0].give_up()
        if moved:
            self._moved[name] = {form: group[0].shared_form(group) for form, group in moved.items()}

    def _are_moved(self, name: str, group: Sequence[Movable]) -> bool:
        """Whether one of them is out of scope, or a loop swaps them. Otherwise a tag says which one the variable is."""
        if not all(map(self._is_in_scope, group)):
            return True
        if not self.recurs or all(each is group[0] for each in group):
            return False
        others = ((edge, other) for edge in self.edges for other in edge if other != name)
        return all(set(movables_in(edge[other])).isdisjoint(movables_in(edge.get(name))) for edge, other in others)

    def _form(self, incoming: Sequence[Value | None]) -> Form:
        """How to carry a variable that has these values on the edges."""
        present = [value for value in incoming if value is not _ABSENT]
        if all(identical(value, present[0]) for value in present) and self._is_in_scope(present[0]):
            return Form({None: Kept(present[0])})
        groups: dict[object, list[Value]] = {}
        for position, value in enumerate(incoming):
            for key, (_, member) in _by_type(value).items() if value is not _ABSENT else ():
                groups.setdefault(key, [_ABSENT] * len(incoming))[position] = member
        python_integers = groups.get(NumberKind(int), ())
        if any(type(x) is int and not words.is_within((x, x), integers.WIDEST) for x in python_integers):
            return Form({None: Kept(Unmergeable("is an integer of hundreds of bits on some path"))})
        if len(groups) > _MOST_TYPES or not all(self._can_carry(x) for group in groups.values() for x in group):
            return Form({None: Kept(_unmergeable(tuple(present)))})
        tag = self._cell(INT64, ("tag", *(_tag(value, groups) for value in incoming))) if len(groups) > 1 else None
        shared = self._shared_cell(groups)
        return Form({key: self._slot(group, shared) for key, group in groups.items()}, tag)

    def _shared_cell(self, groups: Mapping[object, list[Value]]) -> Cell | None:
        """One cell for all the numbers of a variable that fit in it, such as the 0 that a sum starts from."""
        numbers = [[x for x in group if x is not _ABSENT] for group in groups.values()]
        numbers = [group for group in numbers if v.is_number(group[0]) and not any(map(integers.is_wide, group))]
        varying = [group for group in numbers if not _is_one_constant(group)]
        if len(numbers) < 2 or not varying:
            return None
        return self._cell(v.dtype_of(varying[-1][0]), ("shared", len(self._cells)))

    def _slot(self, group: list[Any], shared: Cell | None) -> Slot:
        """The slot for values of one kind. `group` has one for each edge, or `_ABSENT`."""
        present = [value for value in group if value is not _ABSENT]
        first = present[0]
        if v.is_number(first):
            if _is_one_constant(present):
                known = v.plain(first)
                return Kept(known, shared if shared and _fits(known, shared.dtype) else None)
            origins = () if self.recurs else integers.origins_of(present)
            if any(map(integers.is_wide, present)):
                return self._wide_slot(present, origins)
            dtype = v.dtype_of(first)
            if shared and shared.dtype == dtype:
                return NumberSlot(v.kind_of(first), shared)
            cell = self._cell(dtype, ("own", len(self._cells)), self._bounds(present))
            return NumberSlot(v.kind_of(first), cell, origins)
        if isinstance(first, ArrayValue):
            return self._array_slot([None if value is _ABSENT else value for value in group])
        if isinstance(first, Opaque):
            self._arrays.append([None] * len(group))
            self._carriers.append(Object())
            kind = first.kind if all(each.kind is first.kind for each in present) else None
            traits = all(each.is_own for each in present), any(each.is_unseen for each in present)
            return ObjectSlot(len(self._arrays) - 1, kind, *traits, any(x.finalizes for x in present), first.hints)
        if (fields := _fields(first)) is not None:
            rows = [_fields(value) or () for value in group]
            columns = [[row[k] if row else _ABSENT for row in rows] for k in range(len(fields))]
            return TupleSlot(type(first), tuple(map(self._form, columns)))
        if isinstance(first, NativeValue) and first.carried is not None:
            for value in present:
                value.note_carried()
            rows = [() if value is _ABSENT else value.carried or () for value in group]
            columns = [[row[k] if row else _ABSENT for row in rows] for k in range(len(first.carried))]
            return NativeSlot(first.form, tuple(map(self._form, columns)), first)
        return Kept(first)

    def _wide_slot(self, numbers: Sequence[Value], origins: tuple[object, ...]) -> WideSlot:
        """The slot for Python integers, of which some do not fit int64."""
        bounds = words.hull(integers.bounds_of(self.b, number) for number in numbers)
        narrowing = integers.narrowing_of(numbers)
        if self.recurs:
            if narrowing and words.magnitude_bits(bounds) > 64:
                raise Retrace(narrowing)  # It goes round unreduced, so no number of words would be sure to hold it.
            bounds = integers.carried_bounds(bounds)
        cells = [self._cell(words.UINT64, ("word", len(self._cells))) for _ in range(words.word_count(bounds))]
        return WideSlot(bounds, tuple(cells), origins, narrowing)

    def _bounds(self, numbers: Sequence[Value]) -> Interval:
        """Bounds on a variable that takes these values."""
        if v.kind_of(numbers[0]) is not int:
            return INT64_RANGE
        return self.b.facts.tally_bounds([index_of(v.expr_of(number)) for number in numbers])

    def _array_slot(self, group: Sequence[ArrayValue | None]) -> ArraySlot:
        """The slot for arrays of one kind. `group` has one for each edge, or None."""
        b, present = self.b, [array for array in group if array]
        first = present[0]
        kind = kind_of_traced(first)
        assert isinstance(kind, ArrayKind)
        is_dense = all(_is_dense(b, array, kind.order) for array in present)
        # An extent that is 1 only by a guard keeps its symbol, where 1 would make the array look as if in C's order.
        is_plain = kind.order == tuple(range(first.ndim)) and not kind.broadcast
        extents = ([a.shape[k] if a else None for a in group] for k in range(first.ndim))
        shape = tuple(self._index(column, EXTENT_RANGE, simplifies_to_one=is_plain) for column in extents)
        strides = None
        if not is_dense:
            columns = ([a.strides[k] if a else None for a in group] for k in range(first.ndim))
            strides = tuple(self._index(column, INT64_RANGE) for column in columns)
        reach = [b.aliases.sharing(array.container) if array else set() for array in group]
        partners = frozenset(name for names in reach for name in names if b.precedes(name, self.mark))

        def may_share(others: Sequence[ArrayValue | None]) -> bool:
            return any(other and other.container in names for other, names in zip(others, reach, strict=True))

        siblings = frozenset(number for number, others in enumerate(self._arrays) if may_share(others))
        self._arrays.append(group)
        self._carriers.append(Reference(first.stored[1].dtype))
        for array in present:
            b.will_change(array)
            array.region = None
        views = [array.identity for array in present if array.identity]
        identity = self._cell(INT64, ("identity", len(self._cells))) if views else None
        may_be_whole = any(view.may_be_whole for view in views)
        number, dtype = len(self._arrays) - 1, first.stored[1].dtype
        return ArraySlot(number, kind, dtype, shape, strides, partners, siblings, identity, may_be_whole)

    def _index(
        self, incoming: Sequence[Index | None], bounds: Interval, simplifies_to_one: bool = True
    ) -> Index | Cell:
        """The extent or stride itself if it is the same on every edge, and otherwise a cell for it."""
        canonical = [index and self.b.facts.canonical(index) for index in incoming]
        if ONE in canonical and not simplifies_to_one:
            canonical = list(incoming)
        first, *rest = (index for index in canonical if index)
        if all(index is first for index in rest) and self._precede(first.symbols):
            return first
        return self._cell(INT64, (*canonical, bounds), bounds)

    def _cell(self, dtype: DType, key: object, bounds: Interval = INT64_RANGE) -> Cell:
        """The cell for this key, which is new unless an earlier variable has had the same."""
        return self._cells.setdefault(key, Cell(len(self._cells), dtype, bounds))

    def _precede(self, names: frozenset[str]) -> bool:
        return all(self.b.precedes(name, self.mark) for name in names)

    def _is_in_scope(self, value: Value) -> bool:
        """Whether all that the value refers to was defined before the paths parted."""
        if not isinstance(value, Traced):
            return all(map(self._is_in_scope, v.members(value)))
        is_older = value.created_at <= self.mark and self._precede(value.names)
        return is_older and all(map(self._is_in_scope, value.parts))

    def _can_carry(self, value: Value) -> bool:
        parts = value.carried if isinstance(value, NativeValue) else _fields(value)
        if parts is not None:
            return all(self._can_carry(member) for part in parts for member in v.possibilities(part))
        if v.is_number(value) or isinstance(value, (ArrayValue, Opaque)):
            return True
        return not isinstance(value, Unmergeable) and self._is_in_scope(value)

    # Moving values

    def _memlet(self, cell: Cell) -> Memlet:
        return Memlet.element(self._cell_names[cell.number])

    def _collect(self, form: Form, value: Value, cells: dict[Cell, Expr], sources: dict[int, Memlet]) -> None:
        """Add what the value stores, on its edge, to `cells` and to the `sources` of the references."""
        if None in form.slots:
            return
        # Later alternatives first, so that each cell ends as a chain of selects in the order of the conditions.
        for key, (condition, member) in reversed(_by_type(value).items()):
            own: dict[Cell, Expr] = {form.tag: constant(list(form.slots).index(key), INT64)} if form.tag else {}
            match form.slots[key]:
                case Kept(wide=Cell() as cell) | NumberSlot(cell=cell):
                    own[cell] = v.expr_of(member, cell.dtype)
                case WideSlot(cells=parts):
                    own |= {cell: integers.words_of(member).at(k) for k, cell in enumerate(parts)}
                case TupleSlot(members=forms) | NativeSlot(members=forms):
                    held = member.carried if isinstance(member, NativeValue) else _fields(member)
                    for inner, part in zip(forms, held or (), strict=True):
                        self._collect(inner, part, own, sources)
                case ObjectSlot(number=number):
                    sources[number] = Memlet.element(member.container)
                case ArraySlot() as slot:
                    pairs = zip(slot.shape + (slot.strides or ()), member.shape + member.strides, strict=False)
                    own |= {cell: index_value(index) for cell, index in pairs if isinstance(cell, Cell)}
                    if slot.identity:
                        own[slot.identity] = member.identity.number if member.identity else constant(0, INT64)
                    sources[slot.number] = member.stored[0]
            for cell, expr in own.items():
                cells[cell] = select(condition, expr, cells[cell]) if cell in cells else expr

    def _load(self, form: Form, hint: str, types: set[object] | None = None) -> Value:
        """The value that the slots hold. With `types`, only those alternatives are loaded."""
        found = []
        for number, (key, slot) in enumerate(form.slots.items()):
            if key is None or types is None or key in types:
                condition = compare("equal", self._read(form.tag, "tag"), number) if form.tag else TRUE
                found.append((condition, self._load_slot(slot, hint)))
        return v.choice(found)

    def _load_slot(self, slot: Slot, hint: str) -> Value:
        """The traced value that a slot holds after the join."""
        if isinstance(slot, Kept):
            if slot.wide is None:
                return slot.value
            return Number(type(slot.value), v.expr_of(slot.value), self._read(slot.wide, hint))
        if isinstance(slot, NumberSlot):
            is_tally = slot.cell.bounds != INT64_RANGE
            expr = self._read(slot.cell, hint, as_symbol=is_tally)
            if is_tally:
                self.b.facts.declare_tally(self.b.index(expr))
            return Number(slot.kind, expr, origins=slot.origins)
        if isinstance(slot, WideSlot):
            loaded = words.Words(tuple(self._read(cell, hint) for cell in slot.cells), slot.bounds)
            return WideInteger(loaded, slot.origins, slot.narrowing)
        if isinstance(slot, TupleSlot):
            parts = [self._load(form, hint) for form in slot.members]
            return tuple(parts) if slot.kind is tuple else slot.kind(*parts)
        if isinstance(slot, NativeSlot):
            return slot.sample.with_carried([self._load(form, hint) for form in slot.members])
        if isinstance(slot, ObjectSlot):
            held = self.b.bind(Object(), Memlet.element(self._array_names[slot.number]), (), hint)
            return Opaque(held.container, slot.kind, slot.is_own, slot.hints, slot.is_unseen, slot.finalizes)
        kind, shape = slot.kind, tuple(self._indices(slot.shape))
        strides = dense_strides(shape, kind.order) if slot.strides is None else tuple(self._indices(slot.strides))
        data = Reference(slot.element_dtype, shape, strides)
        partners = slot.partners | {self._references[k] for k in slot.siblings if k in self._references}
        memlet = self.b.bind(data, Memlet.element(self._array_names[slot.number]), partners, hint)
        self._references[slot.number] = memlet.container
        ranks = tuple(0 if k in kind.broadcast else rank for k, rank in enumerate(ranks_of(kind.order, shape)))
        array = ArrayValue(kind.dtype, shape, ranks, memlet, data, None, None, kind.part, kind.writeable)
        if slot.identity:
            array.identity = v.ViewIdentity(self._read(slot.identity, "view"), slot.may_be_whole, is_named=True)
        return array

    def _indices(self, parts: Sequence[Index | Cell]) -> Iterator[Index]:
        for part in parts:
            yield part if isinstance(part, Index) else self.b.index(self._read(part, "n", as_symbol=True))

    def _read(self, cell: Cell, hint: str, as_symbol: bool = False) -> Expr:
        """The value of a cell, which is loaded only once."""
        if cell not in self._loaded:
            current = Read(cell.dtype, self._memlet(cell))
            if as_symbol:
                self._loaded[cell] = index_value(self.b.load_index(current, hint, cell.bounds))
            else:
                self._loaded[cell] = self.b.load(current, hint)
        return self._loaded[cell]


def join(b: Builder, edges: Sequence[Edge], names: Sequence[str], mark: int) -> dict[str, Value]:
    """The variables at the present point, which all the edges lead to and nothing comes back to."""
    join_point = Join(b, names, [edge.variables for edge in edges], mark, recurs=False)
    for edge in edges:
        join_point.store(edge)
    return join_point.load()


def usable(value: Value, role: str) -> Value:
    """The value, unless a join could not carry it. `role` starts the error message."""
    if isinstance(value, Unmergeable):
        error = UnsupportedError(f"{role} {value.reason}", "use NumPy arrays, or tuples of them")
        raise avoidable(error, *value.retrace_hints)
    return value


def _unmergeable(values: tuple[Value, ...]) -> Unmergeable:
    """What stands for values that cannot share storage, with the hints that would make Python objects of them."""
    parts = [part for part in v.within(values) if isinstance(part, Traced)]
    hints = [hint for part in parts if isinstance(part, Unmergeable) for hint in part.retrace_hints]
    hints += [part.retrace_hint for part in sorted(parts, key=v.is_known)]
    lost = [each for part in parts if isinstance(part, Unmergeable) for each in part.lost]
    lost += [part for part in parts if isinstance(part, Opaque)]
    reason = "is a different list, dict, function or iterator on each path"
    return Unmergeable(reason, tuple(dict.fromkeys(hints)), tuple(dict.fromkeys(lost)))


# In place of a value, for an edge on which the variable has another type.
_ABSENT = object()


def _fields(value: Value) -> Sequence[Value] | None:
    """The parts of a tuple, a slice or a plain range, from which its class makes an equal one."""
    if isinstance(value, slice) or (isinstance(value, v.Range) and not value.regroup):
        return value.start, value.stop, value.step
    return value if isinstance(value, tuple) else None


def _by_type(value: Value) -> dict[object, tuple[Expr, Any]]:
    """The value's alternatives, by the key of their slots."""
    found: dict[object, tuple[Expr, Any]] = {}
    for condition, member in v.alternatives(value):
        key: object = kind_of_traced(member)
        if isinstance(member, NativeValue) and member.carried is not None:
            key = member.form, len(member.carried)
        elif not isinstance(member, tuple) and _fields(member):
            key = type(member)
        while key in found:  # A slot holds one array on each edge, even if two have come to look alike.
            key = (key,)
        found[key] = condition, member
    return found


def _tag(value: Value, types: Iterable[object]) -> object:
    """What the tag gets on an edge, as a key. Variables that change their types in step share one tag."""
    if value is _ABSENT:
        return object()
    return tuple((condition, list(types).index(key)) for key, (condition, _) in _by_type(value).items())


def _is_one_constant(numbers: Sequence[Value]) -> bool:
    first = v.plain(numbers[0])
    return not isinstance(first, Number) and all(identical(v.plain(each), first) for each in numbers)


def _fits(value: Value, dtype: DType) -> bool:
    """Whether converting to `dtype` is what NumPy would do before combining the value with that type."""
    if integers.is_wide(value):
        return False
    if dtype.kind in "fc":
        return dtype.kind == "c" or not isinstance(value, (complex, np.complexfloating))
    if dtype.kind == "b" or not isinstance(value, (int, np.integer)):
        return False
    return words.is_within((int(value), int(value)), integer_limits(dtype))


def _is_dense(b: Builder, array: ArrayValue, order: Sequence[int]) -> bool:
    """Whether the array is known to have no gaps, with its axes in this order."""
    triples = zip(array.shape, array.strides, dense_strides(array.shape, order), strict=True)
    return all(extent is ONE or b.facts.canonical(stride - dense) is ZERO for extent, stride, dense in triples)
