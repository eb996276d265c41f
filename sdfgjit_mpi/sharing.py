"""Keeps what Python holds of a DistributedArray from going stale.

A callback gets a NumPy array of the whole. Where it has put that into an attribute, a dict or a global of the
function's, the DistributedArray takes its place after the call. Wherever else it is kept, it is gathered each time
that Python could look at it, for as long as it lives.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from types import MemberDescriptorType
from typing import Any

import numpy as np

from sdfgjit_mpi.distributed import DistributedArray, complete, lender_of, loans_of, recognize, whole_of
from sdfgjit_mpi.runtime.votes import on_any_rank

_running: list[Sharing] = []


class Sharing:
    """The DistributedArrays of one call. All ranks make it, enter it while the program runs, and finish it."""

    def __init__(self, arrays: Sequence[DistributedArray]) -> None:
        self._arrays = arrays

    def __enter__(self) -> Sharing:
        _running.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _running.pop()

    @property
    def has_loans(self) -> bool:
        return any(map(loans_of, self._arrays))

    def give_back(self, results: Sequence[Any], holders: Sequence[Any], scopes: list[dict[str, Any]]) -> Sequence[Any]:
        """Put the DistributedArrays back where the function has stored them, and return the results likewise."""
        if not self.has_loans:
            return results
        # An object that a library has made may count on having a NumPy array.
        modules = {scope.get("__name__") for scope in scopes}
        for holder in (*holders, *scopes, *(each for each in results if type(each).__module__ in modules)):
            _restore_members(holder)
        return list(map(_restored, results))

    def finish(self, has_loans_on_any_rank: bool, has_returned: bool) -> None:
        """Note which loans have outlived the call, and gather their arrays.

        After an exception a loan may last only as long as the traceback, so it does not count as kept.
        """
        are_kept = [False] * len(self._arrays)
        if has_loans_on_any_rank:
            are_kept = on_any_rank([bool(loans_of(array)) for array in self._arrays])
        for array, is_kept in zip(self._arrays, are_kept, strict=True):
            loans_of(array).are_on_any_rank = is_kept
            for loan in loans_of(array):
                loan.is_kept |= has_returned
        self.gather_kept()

    def gather_kept(self) -> None:
        """Bring up to date the whole of each array that some rank has on loan."""
        for array in self._arrays:
            if loans_of(array).are_on_any_rank:
                complete(whole_of(array))


def with_kept_arrays_whole(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a callback that may reach what Python has kept from earlier calls."""
    _running[-1].gather_kept()
    return function(*arguments)


def _restored(value: Any) -> Any:
    """Return the DistributedArray for the loan of its whole, and any other value as it is."""
    is_lent = type(value) is np.ndarray and value.flags.writeable and lender_of(value) is not None
    return recognize(value)[0] if is_lent else value


def _restore_members(holder: Any) -> None:
    """Restore the values of a dict, or an object's attributes, without running any of its own code."""
    members = holder if type(holder) is dict else {}
    if type(holder).__dictoffset__ and not isinstance(holder, type):
        members = object.__getattribute__(holder, "__dict__")
    members.update({key: found for key, value in members.items() if (found := _restored(value)) is not value})
    slotted = (kind for kind in type(holder).__mro__ if "__slots__" in vars(kind))
    for slot in (each for kind in slotted for each in vars(kind).values() if type(each) is MemberDescriptorType):
        with suppress(AttributeError):  # It is unset.
            value = slot.__get__(holder)
            if (found := _restored(value)) is not value:
                slot.__set__(holder, found)
