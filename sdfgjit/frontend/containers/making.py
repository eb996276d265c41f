"""The ways to make a native container. Each gives None, with nothing emitted, for operands that it does not take."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sdfgjit.frontend.containers import lists, members, nesting, ordering, tables  # noqa: F401  (They register lowerings.)
from sdfgjit.frontend.containers.series import Deque, List
from sdfgjit.frontend.containers.steps import MOST_MEMBERS
from sdfgjit.frontend.containers.storage import Layout, site_layout
from sdfgjit.frontend.containers.tables import Dict, Set, Table
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.moves import hint_to_be_movable
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.retracing import Retrace
from sdfgjit.frontend.core.scalars import check_python_agrees, is_integer, to_index
from sdfgjit.frontend.core.values import ArrayValue, Value
from sdfgjit.ir.expr import all_of, at_most
from sdfgjit.ir.index import ONE, maximum

# A table's code is emitted for each member that it starts with, up to this many. More come from a list.
_MOST_PUT_IN_PLACE = 1


def _are_members(values: Iterable[Value]) -> bool:
    return all(map(members.type_of, values))


def _may_have_members(iterable: Value) -> bool:
    """Whether the tracer can iterate over the value, and its items may do as members."""
    if isinstance(iterable, (tuple, list)):
        return _are_members(iterable)
    is_vector = isinstance(iterable, ArrayValue) and iterable.ndim == 1
    return is_vector or (isinstance(iterable, (v.Range, v.Items, NativeValue)) and not isinstance(iterable, Set))


def repeated(b: Builder, sequence: Value, count: Value, role: str = "") -> List | None:
    """The value of `sequence * count`."""
    if not (isinstance(sequence, list) and _are_members(sequence) and is_integer(count) and v.is_number(count)):
        return None
    made, times = List(b, role=role), to_index(b, count)
    b.check(at_most(times, MOST_MEMBERS // max(len(sequence), 1)), MemoryError, "")
    lists.fill(b, made, sequence, ONE if times is ONE else maximum(times, 0))
    return made


def list_of(b: Builder, values: Any) -> Value:
    """A list with these members, which may be lists."""
    if not (site_layout(b).holds_lists or any(v.class_of(each) is list for each in values)):
        return repeated(b, values, 1)
    if wanted := list(filter(None, map(hint_to_be_movable, values))):
        raise Retrace(*wanted)
    made = nesting.Nest(b)
    for inner in values:
        nesting.append(b, made, inner)
    return made


def _put_all(table: Any, pairs: Any) -> None:
    for key, value in pairs:
        table[key] = value


def dict_of(b: Builder, pairs: Sequence[tuple[Value, Value]]) -> Dict | None:
    """A dict with these items."""
    if not _are_members(pairs):
        return None
    made = Dict(b)
    b.trace_call(_put_all, made, _rolled_up(b, pairs)) if pairs else None
    return made


def set_of(b: Builder, keys: Sequence[Value]) -> Set | None:
    """A set to which these members have been added in turn."""
    return _set(b, _rolled_up(b, keys)) if _are_members(keys) else None


def _rolled_up(b: Builder, values: Sequence[Value]) -> Value:
    """The values, as something that a loop over them is not unrolled for."""
    return tuple(values) if len(values) <= _MOST_PUT_IN_PLACE else repeated(b, list(values), 1, "first members")


def _list(b: Builder, iterable: Value = (), /) -> List | None:
    if not _may_have_members(iterable):
        return None
    made = List(b)
    lists.extend(b, made, iterable)
    return made


def _deque(b: Builder, iterable: Value = (), maxlen: Value = None) -> Deque | None:
    if not (_may_have_members(iterable) and (maxlen is None or (is_integer(maxlen) and v.is_number(maxlen)))):
        return None
    made = Deque(b)
    if maxlen is not None:
        bound, made.is_bounded = to_index(b, maxlen), True
        check_python_agrees(b, all_of(at_most(0, bound), at_most(bound, MOST_MEMBERS)), "maxlen is out of range")
        made.registers["maxlen"].set(b, bound)
    lists.extend(b, made, _source(b, iterable))
    return made


def _source(b: Builder, iterable: Value) -> Value:
    return _rolled_up(b, iterable) if isinstance(iterable, (tuple, list)) else iterable


def _set(b: Builder, iterable: Value = (), /) -> Set | None:
    if not _may_have_members(iterable) or isinstance(iterable, Table):
        return None
    made = Set(b)
    tables.update(b, made, _source(b, iterable))
    return made


def _counter(b: Builder, iterable: Value = (), /) -> Dict | None:
    if not _may_have_members(iterable) or isinstance(iterable, Table):
        return None
    made = Dict(b, Layout(value=members.type_of(0)))
    made.python_class = Counter
    tables.update(b, made, _source(b, iterable))
    return made


def _defaultdict(b: Builder, factory: Value, /) -> Value:
    if factory is list:
        return nesting.Groups(b)
    if not any(factory is kind for kind in (bool, int, float)):
        return None
    made = Dict(b)
    made.python_class, made.factory = defaultdict, factory  # type: ignore[assignment]
    return made


# By the class that is called.
MAKERS: dict[type, Callable[..., Value]] = {
    list: _list,
    set: _set,
    deque: _deque,
    Counter: _counter,
    defaultdict: _defaultdict,
}
