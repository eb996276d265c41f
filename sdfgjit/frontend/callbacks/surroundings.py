"""Notices when a callback changes a global, attribute or container that the trace has read."""

from collections.abc import Callable, Sequence
from operator import is_
from types import MethodType
from typing import Any, NamedTuple

from sdfgjit.frontend.fingerprint import is_container, is_traceable
from sdfgjit.frontend.lessons import Lesson, Way
from sdfgjit.frontend.values import Source


class Place(NamedTuple):
    """`get` reads it from its owner, which `owner` finds when the call begins."""

    name: str
    owner: Source
    get: Callable[[Any], Any]
    has_traced_members: bool


class Surroundings:
    def __init__(self, places: Sequence[Place], lessons: set[Lesson], arguments: tuple[Any, ...]) -> None:
        self._places, self._lessons = places, lessons
        self._owners = [(place.get, place.owner(arguments)) for place in places]

    def snapshot(self) -> list[list[Any]]:
        found = [[get(owner)] for get, owner in self._owners]
        for place, contents in zip(self._places, found, strict=True):
            if type(contents[0]) is MethodType:  # It is a new object each time.
                contents[:] = contents[0].__func__, contents[0].__self__
            elif place.has_traced_members:
                _add_members(contents[0], contents, 0)
        return found

    def have_changed(self, before: list[list[Any]]) -> bool:
        """What has changed is no longer taken for granted by later traces."""
        has_changed = False
        for place, old, new in zip(self._places, before, self.snapshot(), strict=True):
            if len(old) != len(new) or not all(map(is_, old, new)):
                is_same_container = place.has_traced_members and old[0] is new[0]
                self._lessons.add((Way.OBJECT if is_same_container else Way.VOLATILE, place.name))
                has_changed = True
        return has_changed


def _add_members(value: Any, found: list[Any], depth: int) -> None:
    if is_container(value) and is_traceable(value, depth):
        members = [*value, *value.values()] if type(value) is dict else value
        found += [*members, None]
        for member in members:
            _add_members(member, found, depth + 1)
