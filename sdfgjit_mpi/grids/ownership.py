"""What is made from a user's communicator.

Each such object is made once, and lives until that communicator is freed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cache
from itertools import count
from typing import Any, Self, TypeVar

from mpi4py import MPI

_by_handle: dict[int, Owned] = {}
_handles = count(1)


class Owned(ABC):
    """An object that is made from a communicator. Compiled code knows it by its `handle`."""

    def __init__(self) -> None:
        self.handle = next(_handles)

    @classmethod
    def find(cls, handle: int, noun: str) -> Self:
        """Return the object with a handle. Raises ValueError, which calls it a `noun`."""
        found = _by_handle.get(handle)
        if not isinstance(found, cls):
            raise ValueError(f"this is no {noun}, or the communicator that it was made from has been freed")
        return found

    @abstractmethod
    def free(self) -> None: ...


T = TypeVar("T", bound=Owned)


def made_from(comm: MPI.Comm, key: Hashable, make: Callable[[], T]) -> T:
    """Return what has been made from a communicator under a key, after making it if this is the first time."""
    made: Any = comm.Get_attr(_attribute())
    if made is None:
        made = {}
        comm.Set_attr(_attribute(), made)
    if key not in made:
        made[key] = make()
        _by_handle[made[key].handle] = made[key]
    found: T = made[key]
    return found


@cache
def _attribute() -> int:
    """Return the key of the attribute in which a communicator keeps what was made from it."""
    return MPI.Comm.Create_keyval(delete_fn=_free_all)


def _free_all(comm: MPI.Comm, attribute: int, made: dict[Hashable, Owned]) -> None:
    for each in made.values():
        _by_handle.pop(each.handle).free()
