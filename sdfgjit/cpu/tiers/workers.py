"""Threads that run LLVM beside the caller, who stays free to handle signals. A thread ends when it finds no job."""

import _thread
import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from sdfgjit.cpu import llvm_calls
from sdfgjit.cpu.loader import STACK_BYTES
from sdfgjit.cpu.machine import default_threads
from sdfgjit.cpu.runtime.stacks import with_stack

T = TypeVar("T", covariant=True)

# For how long the exit waits for code that the next process would otherwise have to compile.
_PATIENCE_AT_EXIT_SECONDS = 2.0
# A waiting thread looks this often for a signal that another thread has caught, and whether its job has a worker.
_SECONDS_BETWEEN_LOOKS = 0.05

# All of this changes only in single steps, which the GIL keeps whole. So a signal or a fork can leave no lock taken.
_queue: deque["Job[object]"] = deque()
_workers: set[object] = set()
_unfinished: set["Job[object]"] = set()


class _Role(threading.local):
    is_worker = False


_role = _Role()


class Job(Generic[T]):
    """A function that runs once, or anew after a fork. The exit waits a while for one whose result `is_kept`."""

    def __init__(self, work: Callable[[], T], is_kept: bool = False) -> None:
        self._work: Callable[[], T] | None = work
        self.is_kept = is_kept
        self._unclaimed = [True]
        self._outcome: tuple[T] | Exception | None = None
        self._ended = _thread.allocate_lock()
        self._ended.acquire()

    @property
    def is_done(self) -> bool:
        return self._outcome is not None

    @property
    def has_failed(self) -> bool:
        return isinstance(self._outcome, Exception)

    def start(self, is_urgent: bool = False) -> bool:
        """Queue the job, unless it has begun. Returns whether there is a worker to run it."""
        if not self._unclaimed or self.is_done:
            return True
        _unfinished.add(self)
        (_queue.appendleft if is_urgent else _queue.append)(self)
        # An urgent job does not wait for a long one that may never be needed.
        return _add_worker(_most_workers() + is_urgent)

    def wait(self, seconds: float = float("inf")) -> None:
        """Have a worker do the job first, and wait until it has or the time is up."""
        deadline = time.monotonic() + seconds
        while not self.is_done and (left := deadline - time.monotonic()) > 0:
            if _role.is_worker:  # It must not wait for a job that only it could take.
                self.run_unless_claimed()
            # Workers need llvmlite's lock, which a signal's handler or a finalizer may find its own thread holding.
            if sys.is_finalizing() or llvm_calls.LOCK._is_owned() or not self.start(is_urgent=True):
                with_stack(STACK_BYTES)(self._run)()
            elif self._ended.acquire(timeout=min(left, _SECONDS_BETWEEN_LOOKS)):
                self._ended.release()

    def result(self) -> T:
        """Wait for the job, and return its result or raise its exception."""
        self.wait()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        assert self._outcome
        return self._outcome[0]

    def run_unless_claimed(self) -> None:
        try:
            self._unclaimed.pop()
        except IndexError:
            return
        self._run()

    def _run(self) -> None:
        if (work := self._work) is None:
            return
        try:
            self._outcome = (work(),)
        except Exception as error:
            self._outcome = error
        self._work = None
        _unfinished.discard(self)
        with suppress(RuntimeError):
            self._ended.release()


def _most_workers() -> int:
    with suppress(ValueError):  # The call itself complains of a bad setting.
        return min(default_threads(), llvm_calls.MOST_THREADS)
    return 1


def _add_worker(most: int) -> bool:
    """Start a thread, unless there are enough. Returns whether there is any."""
    if len(_workers) >= most:
        return True
    token = object()
    usual = threading.stack_size(STACK_BYTES)
    try:
        _workers.add(token)
        _thread.start_new_thread(_serve, (token,))
    except BaseException as error:
        _workers.discard(token)
        if not isinstance(error, RuntimeError):  # That says that no thread can be started.
            raise
    finally:
        threading.stack_size(usual)
    return bool(_workers)


def _serve(token: object) -> None:
    """A worker's life."""
    _role.is_worker = True
    while True:
        try:
            job = _queue.popleft()
        except IndexError:
            _workers.discard(token)  # Before the last look, so that a new job finds either this worker or none.
            if not _queue:
                return
            _workers.add(token)
            continue
        job.run_unless_claimed()
        if len(_workers) > _most_workers():  # One was added for an urgent job.
            _workers.discard(token)
            if _workers:
                return
            _workers.add(token)


def _after_fork() -> None:
    """In the child, which has none of the workers: let their jobs start again when someone asks for them."""
    _workers.clear()
    _queue.clear()
    for job in _unfinished:
        job._unclaimed = [True]
    _unfinished.clear()


@atexit.register
def _finish_kept_jobs() -> None:
    deadline = time.monotonic() + _PATIENCE_AT_EXIT_SECONDS
    with suppress(KeyboardInterrupt):
        while _workers and any(job.is_kept for job in list(_unfinished)) and time.monotonic() < deadline:
            time.sleep(0.002)


os.register_at_fork(after_in_child=_after_fork)
