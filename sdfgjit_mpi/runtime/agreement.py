"""Keeps the ranks in step. Replicated code has to see the same values on all of them, or they would part ways."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdfgjit_mpi.runtime.digests import digest_of
from sdfgjit_mpi.runtime.handles import voters
from sdfgjit_mpi.runtime.votes import differing, spread_call, vote

_NUMBERS = (int, float, complex, np.number, np.bool_)
_REMEDY = "for a block on each rank, pass a DistributedArray"


class Compared(NamedTuple):
    """A NumPy argument that must be the same on all ranks.

    If it `is_room` for results, the program stores to its elements before it reads them.
    """

    position: int
    name: str
    is_room: bool


class CallbackFailed(Exception):
    """Takes an exception out through compiled code, once all ranks have it."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def require_same_call(
    name: str, program: int, arguments: Sequence[Any], threads: int, compared: Sequence[Compared] = ()
) -> int:
    """Raise unless all ranks make the same call, and return the number of threads for all of them to use.

    The bits of a replicated sum depend on that number. `program` is a digest.
    """
    if voters().size == 1:
        return threads
    summary = [x.shape if isinstance(x, np.ndarray) else x for x in arguments if isinstance(x, (np.ndarray, *_NUMBERS))]
    digests = [digest_of(arguments[each.position]) for each in compared]
    tally = vote(zlib.crc32(repr(summary).encode(), program), _combined(digests), threads)
    if tally.error is not None:
        raise tally.error
    if not tally.has_same_kind:
        raise ValueError(
            f"the ranks must all call `{name}`, with the same numbers and shapes, in globals too; {_REMEDY}"
        )
    if not tally.has_same_content:
        unequal = list(compress(compared, differing(digests)))
        if inputs := ", ".join(f"`{each.name}`" for each in unequal if not each.is_room):
            raise ValueError(
                f"the ranks call `{name}` with different elements in {inputs}. "
                f"Seed random numbers alike on all ranks, and use np.zeros rather than np.empty; {_REMEDY}"
            )
        for each in unequal:
            _take_first_ranks(arguments[each.position])
    return tally.least_amount


def require_python_on_all(name: str) -> None:
    """Raise unless all ranks leave this call to plain Python. Others may have compiled it."""
    with spread_call:
        require_same_call(name, zlib.crc32(name.encode()), (), 1)


def in_step(function: Callable[..., Any], may_differ: bool, *arguments: Any) -> Any:
    """Call a callback and return its results. If it raises on one rank, it raises on all.

    If it `may_differ`, as a clock or a random generator without a seed does, all ranks take the first one's numbers and
    arrays. Those include its arguments, which it may have shuffled in place.
    """
    members: list[Any] = []
    try:
        results = function(*arguments)
        is_compared = may_differ and voters().size > 1
        members += _members(results) if is_compared else ()
        reached = (*members, *arguments) if is_compared else ()
        arrays = list({id(each): each for each in reached if _is_plain_array(each)}.values())
        kinds = [*map(_kind, members), *(each.flags.writeable for each in arrays)]
        numbers = [each for each in members if isinstance(each, _NUMBERS)]
        digests = [digest_of(each) for each in arrays]
    except BaseException as error:
        raise CallbackFailed(vote(error=error).error or error) from None
    tally = vote(zlib.crc32(repr(kinds).encode()), _combined([*digests, *map(_bits, numbers)]))
    if tally.error is not None:
        raise CallbackFailed(tally.error)
    if not tally.has_same_kind:
        found = voters().allgather(list(map(_kind, members)))
        other = next((rank for rank, each in enumerate(found) if each != found[0]), len(found) - 1)
        raise CallbackFailed(ValueError(f"a callback gave {found[0]} on rank 0, and {found[other]} on rank {other}"))
    if tally.has_same_content:
        return results
    unequal = list(compress(arrays, differing(digests)))
    if not all(each.flags.writeable for each in unequal):
        raise CallbackFailed(ValueError("a callback gave a read-only array whose elements differ between the ranks"))
    for array in unequal:
        _take_first_ranks(array)
    first = iter(voters().bcast(numbers))
    return _rebuilt(results, (next(first) if isinstance(each, _NUMBERS) else each for each in members))


def _combined(parts: Sequence[object]) -> int:
    return zlib.crc32(repr(parts).encode())


def _bits(number: Any) -> object:
    """Return a form of the number whose `repr` does not depend on NumPy's print options."""
    return number.tobytes() if isinstance(number, np.generic) else hex(number) if isinstance(number, int) else number


def _is_plain_array(value: Any) -> bool:
    return type(value) is np.ndarray and not value.dtype.hasobject


def _members(value: Any) -> Iterator[Any]:
    """Yield the leaves of nested tuples."""
    return (leaf for member in value for leaf in _members(member)) if type(value) is tuple else iter((value,))


def _rebuilt(like: Any, members: Iterator[Any]) -> Any:
    """Return tuples nested as in `like`, with these leaves."""
    return tuple(_rebuilt(each, members) for each in like) if type(like) is tuple else next(members)


def _kind(value: Any) -> str:
    """Return a description of a value, on which the ranks must agree."""
    if _is_plain_array(value):
        return f"{value.dtype}{list(value.shape)}"
    return "a number" if isinstance(value, _NUMBERS) else "an object"


def _take_first_ranks(array: NDArray[Any]) -> None:
    """Overwrite an array with rank 0's."""
    dense = np.ascontiguousarray(array)
    voters().Bcast(dense.reshape(-1).view(np.uint8))
    if not array.flags.c_contiguous:
        array[...] = dense
