"""Lets a later process reuse what isl has answered, which spares it the work and the import.

An answer depends only on the text of its question, so a record of answers cannot be stale.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, TypeVar

R = TypeVar("R")
# By the name of the function that was asked, and the question.
Answers = Mapping[tuple[str, str], Any]


@dataclass
class Record:
    """The answers that a block has used. `fetch` gives earlier ones, and is called only if there is a question."""

    fetch: Callable[[], Answers]
    used: dict[tuple[str, str], Any] = field(default_factory=dict)

    @cached_property
    def earlier(self) -> Answers:
        return self.fetch()


_record: ContextVar[Record | None] = ContextVar("record", default=None)


@contextmanager
def recording(fetch: Callable[[], Answers]) -> Iterator[Record]:
    """A block in which `recorded` functions take their answers from `fetch` where they can."""
    token = _record.set(record := Record(fetch))
    try:
        yield record
    finally:
        _record.reset(token)


def recorded(answer: Callable[[str], R]) -> Callable[[str], R]:
    """A decorator for a function whose result is plain data, and depends on nothing but a text."""

    @wraps(answer)
    def ask(question: str) -> R:
        if (record := _record.get()) is None:
            return answer(question)
        key = answer.__name__, question
        found: R = record.earlier[key] if key in record.earlier else answer(question)
        record.used[key] = found
        return found

    return ask
