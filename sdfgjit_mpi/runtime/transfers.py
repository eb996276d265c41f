"""The routines that move rows of a partitioned array between the ranks."""

import ctypes
from functools import cache
from importlib.resources import files

from mpi4py import MPI

from sdfgjit.plugin import Library
from sdfgjit_mpi.runtime import linking
from sdfgjit_mpi.runtime.handles import BYTE, SLOTS, WORLD
from sdfgjit_mpi.runtime.routines import Routine

# A longer message gets a datatype of its own, made of pieces of this length.
LONGEST_IN_BYTES = 2**31 - 1


@cache
def _library() -> Library:
    return linking.link(
        files(__package__).joinpath("transfers.ll").read_text(),
        *("call.start_transfer", "call.finish_transfers", "bytes_sent", "in_flight"),
        world=SLOTS[WORLD],
        byte=SLOTS[BYTE],
        longest=LONGEST_IN_BYTES,
        status_bytes=MPI._sizeof(MPI.Status),
    )


class _Transfer(Routine):
    """A routine of transfers.ll, which is pickled as the global that it is."""

    def __reduce__(self) -> str:
        return "START" if self is START else "FINISH"


START, FINISH = _Transfer("start_transfer", 1, _library), _Transfer("finish_transfers", 1, _library)


def are_in_flight() -> bool:
    """Return whether this rank has started transfers that it has not finished."""
    return bool(ctypes.c_int64.from_address(_library()["in_flight"]).value)


def bytes_sent() -> int:
    """Return how many bytes this rank's transfers have sent so far."""
    return ctypes.c_int64.from_address(_library()["bytes_sent"]).value
