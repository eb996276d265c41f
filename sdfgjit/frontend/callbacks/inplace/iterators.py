"""The iterators that do nothing but read containers. A shortcut may ask them for an item without any check after it."""

from collections import OrderedDict, deque
from itertools import chain
from typing import Any


class ReadingChain(chain[Any]):
    """A chain of iterables that all only read containers."""

    __slots__ = ()


_MAPPINGS: tuple[Any, ...] = {}, OrderedDict()
_SAMPLES: tuple[Any, ...] = [], (), range(0), "", "\u0100", b"", set(), deque(), reversed([]), reversed(deque())
_SAMPLES += tuple(view for each in _MAPPINGS for view in (each, each.values(), each.items()))
READERS = (*dict.fromkeys(type(iter(each)) for each in _SAMPLES), ReadingChain)
# These only read if the iterators within them do.
WRAPPERS = enumerate, zip


def only_reads(iterator: Any) -> bool:
    """Whether asking the iterator for an item only reads containers."""
    kind = type(iterator)
    if kind in WRAPPERS:
        inner = iterator.__reduce__()[1]
        return all(map(only_reads, inner[:1] if kind is enumerate else inner))
    return kind in READERS
