"""Keeps the ranks in step. Replicated code has to see the same values on all of them, or they would part ways."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from mpi4py import MPI

from sdfgjit_mpi.runtime.handles import world

_NUMBERS = (int, float, complex, np.number, np.bool_)


def require_same_call(name: str, program: int, arguments: Sequence[Any]) -> None:
    """`program` is a digest. Comparing the elements of arrays too would take as long as many functions do."""
    summary = [x.shape if isinstance(x, np.ndarray) else x for x in arguments if _is_data(x)]
    digest = zlib.crc32(repr(summary).encode(), program)
    world().Allreduce(MPI.IN_PLACE, extremes := np.array([digest, -digest]), MPI.MAX)
    if extremes[0] != -extremes[1]:
        raise ValueError(
            f"the ranks must all call `{name}`, with the same numbers and shapes, in globals too; "
            "for a block on each rank, pass a DistributedArray"
        )


def with_first_ranks_results(function: Callable[..., tuple[Any, ...]], *arguments: Any) -> Any:
    """For a callback such as a clock, or a random generator without a seed."""
    return _from_first_rank(function(*arguments), set())


def _is_data(value: Any) -> bool:
    return isinstance(value, (np.ndarray, *_NUMBERS))


def _from_first_rank(value: Any, done: set[int]) -> Any:
    if type(value) is tuple:
        return tuple(_from_first_rank(member, done) for member in value)
    if isinstance(value, _NUMBERS):
        return world().bcast(value)
    if type(value) is np.ndarray and value.flags.writeable and not value.dtype.hasobject and id(value) not in done:
        done.add(id(value))
        if (wanted := world().bcast((value.shape, value.dtype))) != (value.shape, value.dtype):
            raise ValueError(f"a callback gave {value.dtype}{list(value.shape)} here, and {wanted} on the first rank")
        dense = np.ascontiguousarray(value)
        world().Bcast([dense.reshape(-1).view(np.uint8), MPI.BYTE])
        value[...] = dense.reshape(value.shape)
    return value
