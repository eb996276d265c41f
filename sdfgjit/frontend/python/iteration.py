"""Iteration: turns what a loop or an unpacking goes over into `Items`, and lowers `range`, `zip` and their kin."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from sdfgjit.errors import UnsupportedError
from sdfgjit.frontend.boundary.inputs import LATEST_WATCH
from sdfgjit.frontend.core import arrays
from sdfgjit.frontend.core import values as v
from sdfgjit.frontend.core.branching import materialized
from sdfgjit.frontend.core.builder import Builder
from sdfgjit.frontend.core.natives import NativeValue
from sdfgjit.frontend.core.registry import Objects, replaces
from sdfgjit.frontend.core.retracing import Retrace, RetraceHint, Site, Treatment, avoidable, falling_back_to
from sdfgjit.frontend.core.scalars import check_fits_64_bits, to_flag, to_index
from sdfgjit.frontend.core.texts import constant_text, is_long_constant
from sdfgjit.frontend.core.values import ArrayValue, Construction, Items, Range, Traced, Value, Walk
from sdfgjit.frontend.introspection.classes import MOST_SEPARATE_NUMBERS
from sdfgjit.frontend.numpy.slicing import range_length
from sdfgjit.frontend.python.number_tables import Table, progression, table_of
from sdfgjit.frontend.wide.words import INT64_RANGE
from sdfgjit.ir.expr import BOOL, at_most, compare, equal, index_value, negation, operation
from sdfgjit.ir.index import ONE, ZERO, Index, as_index, maximum, minimum
from sdfgjit.ir.memlet import axes
from sdfgjit.markers import prange

MOST_UNROLLED = 512
_MOST_ARRAYS_UNROLLED = 32
# A list of this many equal steps is walked like a range.
_SHORTEST_PROGRESSION = 9
# A length that the arguments determine is fixed as often as need be up to this size, and beyond it until it changes.
_LONGEST_REFIXED = 16
# The values that all the copies of one body may make, unless there are only a few copies.
_UNROLLING_BUDGET = 6000
_MOST_COPIES_OVER_BUDGET = 8


class _NeedsRealIterator(Retrace):
    """Raised for a walk over a real dict that unknown code may have changed.

    Python's iterator goes by the dict's inner layout, so only one that was made at the start can go on with the walk.
    """


@dataclass(frozen=True, eq=False)
class DictView(Traced):
    """The result of `keys()`, `values()` or `items()`, which follows later changes of the dict."""

    owner: dict[Value, Value]
    name: str
    created_at: int

    def construction(self) -> Construction:
        return Construction(operator.methodcaller(self.name), (self.owner,))

    def __len__(self) -> int:
        return len(self.owner)

    def __iter__(self) -> Iterator[Value]:
        yield from getattr(self.owner, self.name)()


def items_of(b: Builder, value: Value) -> Items:
    """The items of an iterable. An iterator is used up by this."""
    if isinstance(value, Items):
        if value.region != b.region:
            error = UnsupportedError("an iterator that is used twice, or far from where it was made", "make it a list")
            raise avoidable(error, value.retrace_hint)
        b.will_change(value)
        value.region = None
        return value
    if is_long_constant(value):
        value = constant_text(b, value)
    if isinstance(value, NativeValue):
        return value.items(b)
    if isinstance(value, Range):
        start, stop, step = (to_index(b, part) for part in (value.start, value.stop, value.step))
        _check_fits(b, "subtract", stop, start)
        if b.facts.interval(step)[0] < 0:
            _check_fits(b, "subtract", start, stop)
        # A plain loop that is empty needs no clamp, and so no guard.
        length = stop - start if step is ONE else range_length(b, start, stop, step)

        def number(position: Index) -> Value:
            return v.integer(start + step * position)

        return Items(length, number, lambda k: Range(number(k), value.stop, value.step), regroup=value.regroup)
    if isinstance(value, ArrayValue):
        if not value.shape:
            b.fail(TypeError, "iteration over a 0-d array")
        array, rest = arrays.stored(b, value), value.shape[1:]

        def row(position: Index) -> Value:
            view = array.view([position, *axes(len(rest))], rest)
            view.region = b.region
            return arrays.scalar_or_array(b, view)

        return Items(value.shape[0], row, lambda k: _sliced(array, v.integer(k), None))
    if isinstance(value, (tuple, list, dict, str, DictView)):
        # A tuple may hold deferred arrays, and the loop may change what they read.
        return _known_items(b, materialized(b, value))
    if v.is_number(value) or value is None:
        b.fail(TypeError, f"{v.describe(value)} is not iterable")
    raise UnsupportedError(f"iteration over {v.describe(value)}", "iterate over a range, an array or a tuple")


def _sliced(sequence: Value, start: Value, stop: Value) -> Construction:
    return Construction(operator.getitem, (sequence, slice(start, stop)))


def rest_of(items: Items, position: Index, real_iterator: RetraceHint | None = None) -> Value:
    """An iterable of the items from a position on, for Python to go on with.

    `real_iterator` is the hint that has Python do the iterating from the start, if that is not the items' own.
    """
    if items.rest is None:
        raise avoidable(UnsupportedError("handing a generator over to Python", "make it a list"), items.retrace_hint)
    try:
        return items.rest(position)
    except _NeedsRealIterator as needed:
        if retrace_hint := real_iterator or items.retrace_hint:  # The outermost iterator has the last word.
            needed.retrace_hints = {retrace_hint}
        raise


def _around(kind: type, *arguments: Value) -> Construction:
    """An iterator around others. If one of those is Python's own, a continuation could not lower this one either."""
    is_real = any(isinstance(each, Construction) and each.is_made_on_leaving for each in arguments)
    return Construction(kind, arguments, is_made_on_leaving=is_real)


def _check_fits(b: Builder, name: str, left: Index, right: Index) -> None:
    """Hand over to Python unless this sum or difference fits 64 bits, which the index algebra takes for granted."""
    low, high = b.facts.interval(left + right if name == "add" else left - right)
    if low < INT64_RANGE[0] or high > INT64_RANGE[1]:
        check_fits_64_bits(b, negation(operation(f"{name}_overflows", BOOL, index_value(left), index_value(right))))


def require_unchanged(walks: Iterable[Walk]) -> None:
    """Refuse a container whose length or keys have changed during the iteration over it."""
    for container, outline in walks:
        if _outline(container) != outline:
            reason = "changing the length of a container while iterating over it"
            raise avoidable(UnsupportedError(reason, "iterate over a copy"), v.retrace_hint_of(_owner(container)))


def _owner(container: Any) -> Any:
    return container.owner if isinstance(container, DictView) else container


def _outline(container: Value) -> object:
    """What must not change while a container is iterated over: its length, and a dict's entries."""
    owner = _owner(container)
    if isinstance(owner, dict):  # A key that is taken out and put back is a new entry.
        return len(owner), getattr(owner, "removals", 0)
    return len(owner)


def note_removal(owner: dict[Value, Value]) -> None:
    """Record that a key has been taken out of a traced dict."""
    vars(owner)["removals"] = getattr(owner, "removals", 0) + 1


def _known_items(b: Builder, container: Sequence[Value] | dict[Value, Value] | DictView) -> Items:
    """The items of a container whose members the tracer has. A loop over them is unrolled unless they have a table."""
    size, walked, watch = len(container), (Walk(container, _outline(container)),), b.recall(LATEST_WATCH)
    members = list(container)
    table = _table(b, members) if isinstance(container, (tuple, list)) else None

    def item(position: Index) -> Value:
        require_unchanged(walked)
        if position.is_constant:
            return next(itertools.islice(container, position.offset, None))
        if table is None or not all(map(operator.is_, container, members)):
            error = UnsupportedError("changing a list between making and using an iterator", "iterate over a copy")
            raise avoidable(error, v.retrace_hint_of(container))
        return table(position)

    def rest(position: Index) -> Value:
        if not isinstance(container, (tuple, str)):
            return _live_rest(b, watch, container, size, position, is_reversed=False)
        if position.is_constant:
            return tuple(container)[position.offset :]
        return Construction(_iterator_at, (container, size, v.integer(position), False), is_made_on_leaving=True)

    return Items(as_index(size), item, rest, unroll=table is None, walked=walked)


def _table(b: Builder, members: list[Value]) -> Table | None:
    """The table for a loop over the members, unless they have none, or are so few that unrolling is better."""
    if len(members) > MOST_SEPARATE_NUMBERS:
        return table_of(b, members)
    return progression(members) if len(members) >= _SHORTEST_PROGRESSION else None


def _live_rest(
    b: Builder, watch: object, container: Value, size: int, position: Index, is_reversed: bool
) -> Construction:
    """An iterator that goes on over a list or dict. `watch` and `size` are as they were when the walk began."""
    owner = _owner(container)
    if isinstance(owner, v.TracedDict) and owner.source:
        # What a function of the SDFG runs is not seen from where it is called.
        if b.recall(LATEST_WATCH) is not watch or (b.recursions and position is not ZERO):
            if owner.retrace_hint is None:
                raise v.unsupported("a callback during a loop over this dict")
            raise _NeedsRealIterator(owner.retrace_hint)
        # An iterator changes nothing, so it may keep the real dict while the trace goes on following the members.
        real = v.Foreign({}, owner.source, owner.path)
        view = container.name if isinstance(container, DictView) else "keys"
        container = Construction(operator.methodcaller(view), (real,))
    return Construction(_iterator_at, (container, size, v.integer(position), is_reversed), is_made_on_leaving=True)


def _iterator_at(container: Any, size: int, position: int, is_reversed: bool) -> Iterator[Any]:
    """At run time: an iterator as if made when the list or dict had `size` members, after `position` items."""
    iterator: Iterator[Any] = reversed(container) if is_reversed else iter(container)
    if type(container) is list:
        index = size - 1 - position if is_reversed else position
        if index + is_reversed <= len(container):  # Python would move a later one back.
            iterator.__setstate__(index)  # type: ignore[attr-defined]
            return iterator
        positions = range(index, -1, -1) if is_reversed else itertools.count(index)
        return map(container.__getitem__, itertools.takewhile(lambda k: k < len(container), positions))
    if len(container) != size:
        return iter(_refuse_changed_size, None)
    next(itertools.islice(iterator, position, position), None)
    return iterator


def _refuse_changed_size() -> None:
    raise RuntimeError("dictionary changed size during iteration")


def fixed_length(b: Builder, length: Index, most: int = MOST_UNROLLED) -> int | None:
    """The length, if the arguments determine it and it is short enough to unroll."""
    length = b.facts.canonical(length)
    if not b.facts.is_parametric(length.symbols) or (now := length.evaluate(b.facts.parameters)) > most:
        return None
    if now > _LONGEST_REFIXED and not length.is_constant:
        return now if b.facts.assume_at_first(equal(length, now)) else None
    return 0 if b.facts.assume(at_most(length, 0), essential=True) else b.facts.fix(length)


def is_short(b: Builder, length: Index, most: int = MOST_UNROLLED) -> bool:
    """Whether a list of this length is best destructured. A short length that varies is fixed by this."""
    is_constant = b.facts.canonical(length).is_constant
    return fixed_length(b, length, most if is_constant else _LONGEST_REFIXED) is not None


def exceeds_budget(cost: int, done: int, copies: int) -> bool:
    """Whether so many copies of a body are too large, given the values that the first `done` of them have made."""
    return copies > _MOST_COPIES_OVER_BUDGET and cost * copies > _UNROLLING_BUDGET * done


def walks_many_arrays(items: Items) -> bool:
    """Whether the items come from a long list or dict of arrays that the traced code has not made itself."""
    owners = (_owner(walk.container) for walk in items.walked)
    long = [owner for owner in owners if v.is_from_outside(owner) and len(owner) > _MOST_ARRAYS_UNROLLED]
    return any(isinstance(part, ArrayValue) for part in v.within(long))


def unrolled(b: Builder, value: Value) -> list[Value]:
    """The members of an iterable whose length is, or can be made, a constant."""
    return list(value) if isinstance(value, (tuple, list)) else list(one_by_one(b, items_of(b, value)))


def one_by_one(b: Builder, items: Items, most_fixed: int = MOST_UNROLLED) -> Iterator[Value]:
    """The members, each read only when it is asked for. A length that varies is fixed up to `most_fixed`."""
    for position in range(unrolled_length(b, items.length, most_fixed)):
        yield items.item(as_index(position))
    require_unchanged(items.walked)


def unrolled_length(b: Builder, length: Index, most_fixed: int = MOST_UNROLLED) -> int:
    """The length of a sequence that is to be destructured. One that varies is fixed up to `most_fixed`."""
    found = fixed_length(b, length, MOST_UNROLLED if b.facts.canonical(length).is_constant else most_fixed)
    if found is None:
        raise UnsupportedError("a list or tuple whose length is large, or known only at run time", "use a NumPy array")
    return found


def unpacked(b: Builder, value: Value, count: int) -> list[Value]:
    """The `count` members of an iterable. The program raises if it has another number."""
    items = items_of(b, value)
    if items.runs_code and not b.facts.are_equal(items.length, as_index(count)):  # It would run before the error.
        error = UnsupportedError("unpacking a generator of another length", "make it a list")
        raise avoidable(error, items.retrace_hint)
    b.check(equal(items.length, count), ValueError, f"expected {count} values to unpack, got {{}}", items.length)
    return [items.item(as_index(k)) for k in range(count)]


def derived(b: Builder, items: Items, item: Callable[[Index], Value], rest: Callable[[Index], Value] | None) -> Items:
    """An iterator with an item for each of `items`."""
    return replace(items, item=item, rest=rest, region=b.region, grid=None, retrace_hint=None)


def mapped(
    b: Builder,
    items: Items,
    function: Callable[[Value], Value],
    site: Site,
    rest: Callable[[Index], Value] | None = None,
) -> Items:
    """An iterator that traces the user's code for each of `items`. If that fails, the site becomes a callback."""
    retrace_hint = Treatment.CALLBACK, site

    def item(position: Index) -> Value:
        with falling_back_to(retrace_hint):
            return materialized(b, function(items.item(position)))

    return replace(derived(b, items, item, rest), regroup=False, retrace_hint=retrace_hint, runs_code=True)


def _range(regroup: bool, b: Builder, *bounds: Value) -> Range:
    """The value of `range`, or with `regroup`, of `prange`."""
    if not 1 <= len(bounds) <= 3:
        b.fail(TypeError, "range expected 1 to 3 arguments")
    given = [to_index(b, bound) for bound in bounds]
    start, stop, step = (ZERO, given[0], ONE) if len(given) == 1 else (*given, ONE)[:3]
    b.check(compare("not_equal", step, 0), ValueError, "range() arg 3 must not be zero")
    return Range(v.integer(start), v.integer(stop), v.integer(step), regroup)


replaces(range, takes_choices=True)(partial(_range, False))
replaces(prange, takes_choices=True)(partial(_range, True))


@replaces(len, objects=Objects.NESTED)
def len_(b: Builder, value: Value, /) -> Value:
    if isinstance(value, ArrayValue) and value.shape:
        return v.integer(b.facts.canonical(value.shape[0]))
    if isinstance(value, Items):
        b.fail(TypeError, "an iterator has no len()")
    if isinstance(value, Sized):
        return len(value)
    length = items_of(b, value).length
    return v.integer(length if b.facts.prove(at_most(0, length)) else maximum(length, 0))


@replaces(enumerate, objects=Objects.NESTED)
def enumerate_(b: Builder, iterable: Value, start: Value = 0) -> Items:
    items, first = items_of(b, iterable), to_index(b, start)
    if b.facts.interval(first)[1] > 2**62:
        _check_fits(b, "add", first, items.length)

    def rest(position: Index) -> Value:
        return _around(enumerate, rest_of(items, position), v.integer(first + position))

    return derived(b, items, lambda k: (v.integer(first + k), items.item(k)), rest)


@replaces(zip, objects=Objects.NESTED)
def zip_(b: Builder, *iterables: Value, strict: Value = False) -> Items:
    parts = [items_of(b, each) for each in iterables]
    lengths = [part.length for part in parts] or [as_index(0)]
    if to_flag(b, strict, "`strict`") and not all(b.facts.are_equal(lengths[0], other) for other in lengths):
        raise UnsupportedError("a strict zip of lengths that may differ", "check the lengths before the loop")
    length = reduce(lambda one, other: one if b.facts.are_equal(one, other) else minimum(one, other), lengths)
    # Python asks each iterator in turn, so one that comes before the shortest makes an item too many.
    for position, part in enumerate(parts):
        if part.runs_code and not all(b.facts.assume(at_most(part.length, later)) for later in lengths[position + 1 :]):
            raise UnsupportedError("a generator that is zipped with something shorter", "put it last")
    unroll, runs_code = any(part.unroll for part in parts), any(part.runs_code for part in parts)
    walked = tuple(walk for part in parts for walk in part.walked)

    def rest(position: Index) -> Value:
        return _around(zip, *(rest_of(part, position) for part in parts))

    def item(position: Index) -> Value:
        return tuple(part.item(position) for part in parts)

    return Items(length, item, rest, unroll, False, b.region, walked=walked, runs_code=runs_code)


@replaces(reversed, objects=Objects.NESTED)
def reversed_(b: Builder, sequence: Value, /) -> Items:
    if isinstance(sequence, Items):
        b.fail(TypeError, "an iterator is not reversible")
    items, watch = items_of(b, sequence), b.recall(LATEST_WATCH)

    def rest(position: Index) -> Value:
        if isinstance(sequence, (list, dict, DictView)):
            return _live_rest(b, watch, sequence, items.length.offset, position, is_reversed=True)
        if v.class_of(sequence) is list:
            place = v.integer(items.length), v.integer(position)
            return Construction(_iterator_at, (sequence, *place, True), is_made_on_leaving=True)
        return Construction(reversed, (_sliced(rest_of(items, ZERO), None, v.integer(items.length - position)),))

    return derived(b, items, lambda k: items.item(items.length - 1 - k), rest)
