"""Keeps the ranks in step. Replicated code has to see the same values on all of them, or they would part ways."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from sdfgjit_mpi.runtime.handles import world

_NUMBERS = (int, float, complex, np.number, np.bool_)


def require_same_call(name: str, program: int, arguments: Sequence[Any], threads: int) -> int:
    """Gives the number of threads for all ranks to use, since the bits of a replicated sum depend on it.

    `program` is a digest. Comparing the elements of arrays too would take as long as many functions do.
    """
    summary = [x.shape if isinstance(x, np.ndarray) else x for x in arguments if isinstance(x, (np.ndarray, *_NUMBERS))]
    digest = zlib.crc32(repr(summary).encode(), program)
    world().Allreduce(MPI.IN_PLACE, least := np.array([digest, -digest, threads]), MPI.MIN)
    if least[0] != -least[1]:
        raise ValueError(
            f"the ranks must all call `{name}`, with the same numbers and shapes, in globals too; "
            "for a block on each rank, pass a DistributedArray"
        )
    return int(least[2])


def with_first_ranks_results(function: Callable[..., Any], *arguments: Any) -> Any:
    """For a callback such as a clock, or a random generator without a seed, which may also shuffle in place."""
    results = function(*arguments)
    if world().size == 1:
        return results
    members = list(_members(results))
    own = [_summary(each) for each in members]
    first = world().bcast(own)
    if list(map(_kind, own)) != list(map(_kind, first)):
        raise ValueError(f"a callback gave {own} here, and {first} on the first rank")
    arrays = {id(each): each for each in (*members, *arguments) if _is_plain_array(each) and each.flags.writeable}
    _make_equal(list(arrays.values()))
    taken = (theirs if isinstance(ours, _NUMBERS) else ours for ours, theirs in zip(members, first, strict=True))
    return _rebuilt(results, taken)


def _is_plain_array(value: Any) -> bool:
    return type(value) is np.ndarray and not value.dtype.hasobject


def _members(value: Any) -> Iterator[Any]:
    return (leaf for member in value for leaf in _members(member)) if type(value) is tuple else iter((value,))


def _rebuilt(like: Any, members: Iterator[Any]) -> Any:
    return tuple(_rebuilt(each, members) for each in like) if type(like) is tuple else next(members)


def _summary(value: Any) -> Any:
    if _is_plain_array(value):
        return f"{value.dtype}{list(value.shape)}"
    return value if isinstance(value, _NUMBERS) else "an object"


def _kind(summary: Any) -> str | None:
    return summary if isinstance(summary, str) else None


def _make_equal(arrays: Sequence[NDArray[Any]]) -> None:
    """Most already are, and so need not travel."""
    if not arrays:
        return
    digests = np.array([zlib.crc32(_bytes_of(each).data) for each in arrays])
    world().Allreduce(MPI.IN_PLACE, least := np.array([digests, -digests]), MPI.MIN)
    for array, differs in zip(arrays, least[0] != -least[1], strict=True):
        if differs:
            world().Bcast(content := _bytes_of(array))
            array[...] = content.view(array.dtype).reshape(array.shape)


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
