"""The target that library nodes are being expanded for.

It is ambient, since a user's `transform` may expand them by many routes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from sdfgjit.frontend.boundary.guards import Guard
from sdfgjit.targets.interface import CPU


class ExpansionContext(NamedTuple):
    """The name of the target, and a list for the guards on what the expansions read besides their operands."""

    target: str
    # Collects what the expansions read besides their operands.
    guards: list[Guard]


_current: ContextVar[ExpansionContext | None] = ContextVar("expansion context", default=None)


def context() -> ExpansionContext:
    """The innermost context. Outside any, it is for the CPU, and its guards are dropped."""
    return _current.get() or ExpansionContext(CPU, [])


@contextmanager
def expanding_for(target: str) -> Iterator[list[Guard]]:
    """Expand for a target within the block. Yields the guards that this adds, which an outer block gets too."""
    outer, inner = context(), ExpansionContext(target, [])
    token = _current.set(inner)
    try:
        yield inner.guards
    finally:
        _current.reset(token)
        outer.guards.extend(inner.guards)
