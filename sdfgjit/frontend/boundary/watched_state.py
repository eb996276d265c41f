"""Notices in mid-call when Python changes a global, attribute or container that the trace has read."""

import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from operator import call, is_
from types import MethodType
from typing import Any, NamedTuple

from sdfgjit.frontend.boundary import float_errors
from sdfgjit.frontend.boundary.escapes import Escapes
from sdfgjit.frontend.boundary.sources import Attribute, Global, Part
from sdfgjit.frontend.core.retracing import Feedback, Treatment
from sdfgjit.frontend.core.values import Source
from sdfgjit.frontend.introspection.classes import MISSING, is_container, is_traceable

# Waiting for the GIL can take 5 ms, so a loop looks at its stop flags about this often, in seconds.
_POLL_INTERVAL = 0.02
_MOST_TRIPS_BETWEEN_POLLS = 1 << 24
Reader = Callable[[], Any]


@dataclass(frozen=True)
class CellContents:
    """The getter of the value in one of a function's closure cells, or `MISSING`."""

    position: int

    def __call__(self, function: Any) -> Any:
        try:
            return function.__closure__[self.position].cell_contents
        except ValueError:
            return MISSING


class Place(NamedTuple):
    """Something that the trace has read, and that Python could change. Retrace hints about it go by `name`."""

    name: str
    source: Source
    has_traced_members: bool
    # What it held, if that was a bool or None. Compiled code has that built in, even if a thread has just changed it.
    flag: Any = MISSING


@dataclass(eq=False)
class Watchlist:
    """All that a trace has read from outside. Calling it with a call's arguments starts to watch that."""

    feedback: Feedback
    places: list[Place] = field(default_factory=list)
    arrays: list[Source] = field(default_factory=list)

    def __call__(self, arguments: tuple[Any, ...]) -> "WatchedState":
        return WatchedState(self, arguments)

    @cached_property
    def plan(self) -> "_Plan":
        """The part of watching that is the same for every call. It is made at the first, when the trace is complete."""
        globals_ = [place for place in self.places if isinstance(place.source, Global)]
        places = globals_ + [place for place in self.places if not isinstance(place.source, Global)]
        readers = [_reader(place.source)(()) for place in globals_]
        reader_makers = [_reader(place.source) for place in places[len(globals_) :]]
        flags = [(position, place.flag) for position, place in enumerate(places) if place.flag is not MISSING]
        containers = [position for position, place in enumerate(places) if place.has_traced_members]
        return _Plan(places, readers, reader_makers, flags, containers)


class _Plan(NamedTuple):
    """The places of a watchlist, and the positions of those that are flags or hold destructured containers."""

    places: list[Place]
    # The first places are globals, whose readers need no arguments. The rest get theirs in each call.
    readers: list[Reader]
    reader_makers: list[Callable[[tuple[Any, ...]], Reader]]
    flags: list[tuple[int, Any]]
    containers: list[int]


class WatchedState:
    """The state of a watchlist when the call began, with the stores that compiled code has made since."""

    def __init__(self, watchlist: Watchlist, arguments: tuple[Any, ...]) -> None:
        plan = watchlist.plan
        self._feedback, self._places = watchlist.feedback, plan.places
        self.arrays = [source(arguments) for source in watchlist.arrays]
        self._readers = plan.readers + [make(arguments) for make in plan.reader_makers]
        self._values = list(map(call, self._readers))
        for position, flag in plan.flags:
            self._values[position] = flag
        self._containers: list[Any] = []
        # For each container: the name of its place, and what is in it.
        self._contents: list[tuple[str, list[Any]]] = []
        if plan.containers:
            self._record_containers(plan.containers)
        self._attributes: dict[tuple[int, str], list[int]] = {}
        self._were_errors_reported = float_errors.are_reported()
        self._paces: dict[Hashable, tuple[int, float]] = {}

    def _record_containers(self, positions: list[int]) -> None:
        for position in positions:
            for container in _containers_in(self._values[position], 0):
                self._containers.append(container)
                self._contents.append((self._places[position].name, _content(container)))
        self._sizes = list(map(len, self._containers))
        self._views = self._containers + [each.values() for each in self._containers if type(each) is dict]
        self._members = list(chain.from_iterable(self._views))

    def store(self, write: Callable[[Any, str, Any], None], owner: Any, name: str, value: Any) -> None:
        """Set an attribute, a global or a cell for compiled code."""
        write(owner, name, value)
        self.note_store(owner, name, value)

    def note_store(self, owner: Any, name: str, value: Any) -> None:
        """Record a store that compiled code has made, and so knows of."""
        if (key := (id(owner), name)) not in self._attributes:
            self._attributes[key] = [k for k, reader in enumerate(self._readers) if _reads(reader, owner, name)]
        for position in self._attributes[key]:
            self._values[position] = value

    def have_changed(self, escapes: Escapes) -> bool:
        """Whether compiled code has to stop after a callback. Later traces do not rely on what has changed."""
        # The headers come first, because every change of one has to be noted.
        has_changed = escapes.have_changed() | (not self._are_same() and self._learn(True))
        return has_changed or float_errors.are_reported() > self._were_errors_reported

    def poll(self, loop: Hashable, learns: bool) -> int:
        """The trips that a loop may make before it asks again, or 0 if a thread or a signal handler has interfered."""
        if not self._are_same() and self._learn(learns):
            return 0
        trips, then = self._paces.get(loop, (1, 0.0))
        now = time.monotonic()
        trips = paced(trips, now - then)
        self._paces[loop] = trips, now
        return trips

    def _are_same(self) -> bool:
        """Whether every place holds the very same object. This runs no Python code for a global or an attribute."""
        if not all(map(is_, map(call, self._readers), self._values)):
            return False
        if not self._containers:
            return True
        have_same_sizes = list(map(len, self._containers)) == self._sizes
        return have_same_sizes and all(map(is_, chain.from_iterable(self._views), self._members))

    def _learn(self, learns: bool) -> bool:
        """Whether anything has really changed. If it `learns`, later traces get a hint for each such place."""
        places = zip(self._places, self._readers, self._values, strict=True)
        retrace_hints = {(Treatment.VOLATILE, place.name) for place, read, old in places if not _is_same(old, read())}
        for container, (name, old) in zip(self._containers, self._contents, strict=True):
            new = _content(container)
            if len(old) != len(new) or not all(map(is_, old, new)):
                retrace_hints.add((Treatment.OBJECT, name))
        if learns:
            self._feedback.learn(*retrace_hints)
        return bool(retrace_hints)


def paced(trips: int, seconds: float) -> int:
    """The trips until a loop's next poll, if so many have taken so long."""
    if seconds < _POLL_INTERVAL / 4:
        return min(4 * trips, _MOST_TRIPS_BETWEEN_POLLS)
    return max(trips // 2, 1) if seconds > _POLL_INTERVAL else trips


def _reader(source: Source) -> Callable[[tuple[Any, ...]], Reader]:
    """A function that takes a call's arguments, and gives the reader of the place in the owner that it has then."""
    match source:
        case Global(scope=scope, name=name):  # A built-in name has a second place.
            return lambda arguments: partial(scope.get, name, MISSING)
        case Part(owner=owner, get=Attribute(name=name, avoids_hook=False)):
            return lambda arguments: partial(getattr, owner(arguments), name, MISSING)
        case Part(owner=owner, get=get):
            return lambda arguments: partial(get, owner(arguments))
    return lambda arguments: partial(source, arguments)


def _reads(reader: Any, owner: Any, name: str) -> bool:
    """Whether the reader reads this attribute of this very object, this global of this scope, or this cell."""
    if type(reader.func) is CellContents:
        return reader.args[0].__closure__[reader.func.position] is owner
    if type(owner) is dict:
        return getattr(reader.func, "__self__", None) is owner and reader.args[0] == name
    is_attribute = reader.args[1:2] == (name,) if reader.func is getattr else reader.func == Attribute(name, True)
    return is_attribute and reader.args[0] is owner


def _is_same(old: Any, new: Any) -> bool:
    """Whether two values are one object. A bound method counts by its parts, since it is a new object each time."""
    if type(old) is MethodType and type(new) is MethodType:
        return old.__func__ is new.__func__ and old.__self__ is new.__self__
    return old is new


def _containers_in(value: Any, depth: int) -> Iterator[Any]:
    """The lists and dicts that the trace has destructured, in a value or as the value."""
    if is_container(value) and is_traceable(value, depth):
        if not isinstance(value, tuple):
            yield value
        for member in value.values() if type(value) is dict else value:
            if isinstance(member, (tuple, list, dict)):
                yield from _containers_in(member, depth + 1)


def _content(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) is dict else list(container)
