"""Notices when a callback changes a global, attribute or container that the trace has read."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import call, is_
from types import MethodType
from typing import Any, NamedTuple

from sdfgjit.frontend.fingerprint import DEEPEST_CONTAINER, LONGEST_CONTAINER, is_container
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
        self._readers = [partial(place.get, place.owner(arguments)) for place in places]
        self._containers = [position for position, place in enumerate(places) if place.has_traced_members]

    def snapshot(self) -> tuple[list[Any], dict[int, list[Any]]]:
        """What is in each place, and by position all that is in the containers among them."""
        found = list(map(call, self._readers))
        return found, {position: _members(found[position], 0) for position in self._containers}

    def have_changed(self, before: tuple[list[Any], dict[int, list[Any]]]) -> bool:
        """What has changed is no longer taken for granted by later traces."""
        (old, old_members), (new, new_members) = before, self.snapshot()
        changes = {k: Way.OBJECT for k, members in old_members.items() if not _are_same(members, new_members[k])}
        if not _are_same(old, new):
            changes |= {k: Way.VOLATILE for k, value in enumerate(old) if not _is_same(value, new[k])}
        for position, way in changes.items():
            self._lessons.add((way, self._places[position].name))
        return bool(changes)


def _are_same(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) and all(map(is_, old, new))


def _is_same(old: Any, new: Any) -> bool:
    """A bound method is a new object each time."""
    return old is new or (type(old) is MethodType and type(new) is MethodType and old == new)


def _members(value: Any, depth: int) -> list[Any]:
    if not is_container(value) or len(value) > LONGEST_CONTAINER or depth >= DEEPEST_CONTAINER:
        return []
    found = [*value, *value.values(), None] if type(value) is dict else [*value, None]
    for member in [each for each in found if isinstance(each, (tuple, list, dict))]:
        found += _members(member, depth + 1)
    return found
