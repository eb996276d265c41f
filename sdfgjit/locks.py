"""Locks that no other thread holds when the process forks or exits."""

import atexit

# These two take locks of their own around a fork, and a compilation may be the first to import them. Were that to
# happen while a fork waits below, they would afterwards release what they never took.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
import weakref
from _thread import RLock

_locks: list[RLock] = []
_exit_references: list[object] = []


class _Fork(threading.local):
    """The locks that this thread has taken for the fork that it is making."""

    def __init__(self) -> None:
        self.held: list[RLock] = []


class _Token:
    """An object that lives for as long as `atexit` keeps it."""


_fork = _Fork()


def fork_safe_lock() -> RLock:
    """Return a new reentrant lock, which a fork waits for."""
    lock = RLock()
    hold_across_forks(lock)
    return lock


def hold_across_forks(lock: RLock) -> None:
    """Keep a child from inheriting the lock from a thread that it does not have. Later locks are taken first."""
    _locks.append(lock)


def hold_from_exit(lock: RLock) -> None:
    """Make the process's exit wait for the lock, and keep daemon threads out of it from then on.

    An exit handler may still wait for such a thread, so this comes after all of them, when `atexit` drops them.
    """

    def handler(token: _Token) -> None:
        # Only now, since `multiprocessing` drops the handlers in a child that goes on running.
        _exit_references.append(weakref.ref(token, lambda _: lock.acquire()))

    atexit.register(handler, _Token())


def _before_fork() -> None:
    """Take every lock, the newest first."""
    # While this waits, another thread may import a module that adds a lock.
    while lock := next((each for each in reversed(_locks) if each not in _fork.held), None):
        lock.acquire()
        _fork.held.append(lock)


def _after_fork() -> None:
    while _fork.held:
        _fork.held.pop().release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
