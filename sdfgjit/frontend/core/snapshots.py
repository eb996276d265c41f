"""Snapshots of the tracer's state, to which an attempt can return exactly.

A snapshot finds the state by itself, so a new attribute needs no code here. In return, all that an attempt changes has
to be in one of two places:

- the attributes of an object that the snapshot reaches, and their plain lists, dicts and sets;
- a traced value or a reserved draft, for which `Builder.will_change` is called first.

A class lists in `OUTLIVES_REWINDING` the attributes whose contents must stay as they are.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from sdfgjit.frontend.core.values import Traced

_CONTAINERS = frozenset((list, dict, set, defaultdict, Counter))


class Snapshot:
    """The contents of some objects at one moment. `size` is the number of members that it has copied."""

    def __init__(self) -> None:
        self._copies: list[tuple[Any, Any]] = []
        self.size = 0

    @staticmethod
    def of_value(value: object) -> "Snapshot":
        """A snapshot of one object's attributes and their lists, and of its members if it is a list or a dict."""
        snapshot = Snapshot()
        snapshot._copy(vars(value))
        for member in vars(value).values():
            if type(member) is list:
                snapshot._copy(member)
        if isinstance(value, (list, dict)):
            snapshot._copy(value)
        return snapshot

    @staticmethod
    def of_state(owners: Iterable[object], lasting: Iterable[object] = ()) -> "Snapshot":
        """A snapshot of the owners, and of the tracer's objects that they hold, except the `lasting` ones."""
        snapshot, pending, seen = Snapshot(), list(owners), set(map(id, lasting))
        while pending:
            if id(owner := pending.pop()) in seen:
                continue
            seen.add(id(owner))
            snapshot._copy(attributes := vars(owner))
            skipped = getattr(owner, "OUTLIVES_REWINDING", ())
            for name, member in attributes.items():
                kind: Any = type(member)
                if kind in _CONTAINERS:
                    if name not in skipped:
                        snapshot._copy_nested(member)
                elif _is_tracers(kind) and name not in skipped:
                    pending.append(member)
        return snapshot

    def restore(self) -> None:
        """Give the very same objects their contents back."""
        for container, contents in self._copies:
            container.clear()
            if isinstance(container, list):
                container.extend(contents)
            else:
                container.update(contents)

    def _copy(self, container: Any) -> None:
        self._copies.append((container, container.copy()))
        self.size += len(container)

    def _copy_nested(self, container: Any) -> None:
        """Copy a container, and if it is a dict of containers, those too."""
        self._copy(container)
        if container and isinstance(container, dict) and type(next(iter(container.values()))) in _CONTAINERS:
            for member in container.values():
                if type(member) in _CONTAINERS:
                    self._copy_nested(member)


@cache
def _is_tracers(kind: type) -> bool:
    """Whether the class holds the tracer's own state. Values and frozen records may lead to the user's objects."""
    is_frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    is_ours = kind.__module__.startswith("sdfgjit.frontend.") and bool(kind.__dictoffset__)
    return is_ours and not is_frozen and not issubclass(kind, Traced)
