"""Runs isolated jobs side by side. Nothing starts or ends except when it is polled."""

import time
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from benchmarks.isolation import JobError, Process

K = TypeVar("K")
POLL_SECONDS = 0.02


class Pool(Generic[K]):
    """A job's outcome is its result, or its JobError."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._queued: dict[K, Callable[[], Process]] = {}
        self._running: dict[K, Process] = {}

    def __len__(self) -> int:
        return len(self._queued) + len(self._running)

    def add(self, key: K, start: Callable[[], Process]) -> None:
        self._queued[key] = start

    def poll(self, may_start: bool = True) -> list[tuple[K, Any]]:
        """The outcomes of the jobs that have ended since the last poll."""
        ended = [key for key, process in self._running.items() if not process.is_busy()]
        outcomes = [(key, outcome_of(self._running.pop(key))) for key in ended]
        while may_start and self._queued and len(self._running) < self._at_once:
            key = next(iter(self._queued))
            self._running[key] = self._queued.pop(key)()
        return outcomes

    def drain(self, until: float = float("inf")) -> Iterator[tuple[K, Any]]:
        """`until` is a time of the monotonic clock."""
        while self and time.monotonic() < until:
            yield from self.poll()
            time.sleep(POLL_SECONDS)

    def close(self) -> None:
        self._queued.clear()
        while self._running:
            self._running.popitem()[1].close()


def outcome_of(process: Process, timeout: float | None = None) -> Any:
    try:
        return process.finish(timeout)
    except JobError as error:
        return error
