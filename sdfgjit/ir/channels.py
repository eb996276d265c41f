"""Streams for the reference interpreter, which runs each process on a thread."""

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sdfgjit.errors import Deadlock
from sdfgjit.ir.nodes import Body, Process


class Channels:
    """The queues of one call. An access waits while its queue is full or empty, and raises `Deadlock` if all wait."""

    def __init__(self, capacities: Mapping[str, int]) -> None:
        self._capacities = capacities
        self._queues: dict[str, deque[Any]] = {name: deque() for name in capacities}
        self._changed = threading.Condition()
        self._awaited: list[Callable[[], bool]] = []
        self._running = 1

    def push(self, stream: str, value: Any) -> None:
        with self._changed:
            self._wait(lambda: len(self._queues[stream]) < self._capacities[stream])
            self._queues[stream].append(value)

    def pop(self, stream: str) -> Any:
        with self._changed:
            self._wait(lambda: bool(self._queues[stream]))
            return self._queues[stream].popleft()

    def run_together(self, processes: Sequence[Process], run: Callable[[Body], None]) -> None:
        """Run each process on a thread, once those that it comes after have ended, and wait for all."""
        unfinished = {process.name for process in processes}

        def run_one(process: Process) -> None:
            try:
                with self._changed:
                    self._wait(lambda: unfinished.isdisjoint(process.after))
                run(process.body)
            finally:
                with self._changed:
                    unfinished.remove(process.name)
                    if unfinished:  # The last one hands its turn back to the caller.
                        self._running -= 1
                    self._changed.notify_all()

        with self._changed:
            self._running += len(processes) - 1
        with ThreadPoolExecutor(len(processes)) as pool:
            list(pool.map(run_one, processes))

    def _wait(self, is_ready: Callable[[], bool]) -> None:
        """Wait until a condition holds. The caller holds the lock."""
        self._awaited.append(is_ready)
        try:
            while not is_ready():
                if len(self._awaited) == self._running and not any(each() for each in self._awaited):
                    raise Deadlock(", ".join(f"{name} holds {len(queue)}" for name, queue in self._queues.items()))
                self._changed.wait()
        finally:
            self._awaited.remove(is_ready)
            self._changed.notify_all()
