"""What library nodes are expanded for. It is ambient, since a user's `transform` may expand them by many routes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from sdfgjit.frontend.premises import Watch
from sdfgjit.targets import CPU


class Purpose(NamedTuple):
    target: str
    # Collects what the expansions read besides their operands.
    watches: list[Watch]


_current: ContextVar[Purpose | None] = ContextVar("purpose", default=None)


def purpose() -> Purpose:
    return _current.get() or Purpose(CPU, [])


@contextmanager
def expanding_for(target: str) -> Iterator[list[Watch]]:
    """Gives the watches. Those of an inner block count for the outer one too."""
    outer, inner = purpose(), Purpose(target, [])
    token = _current.set(inner)
    try:
        yield inner.watches
    finally:
        _current.reset(token)
        outer.watches.extend(inner.watches)
