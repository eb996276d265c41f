"""Names for symbols, containers and labels, which share one name space."""

from collections.abc import Iterable, Iterator
from itertools import count


class Names:
    """The names that are taken, in the order in which they were given out."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._order = {name: position for position, name in enumerate(dict.fromkeys(taken))}
        self._suffixes: dict[str, count[int]] = {}

    def fresh(self, hint: str) -> str:
        """A name that is not yet taken, and from now on is: the hint, with a number if need be."""
        # Leading underscores are reserved for the axis placeholders.
        name = stem = hint.lstrip("_") or "unnamed"
        while name in self._order:
            name = f"{stem}{next(self._suffixes.setdefault(stem, count(1)))}"
        self._order[name] = len(self._order)
        return name

    def __iter__(self) -> Iterator[str]:
        return iter(self._order)

    def mark(self) -> int:
        """The present point in the order of names, for `precedes`."""
        return len(self._order)

    def precedes(self, name: str, mark: int) -> bool:
        """Whether the name was given out before `mark` was taken."""
        return self._order[name] < mark
