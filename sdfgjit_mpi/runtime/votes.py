"""The small Allreduce in which the ranks of a spread call compare notes, and learn of each other's exceptions.

They vote when a call begins, after each callback, and when it ends. All votes have one form and a communicator of
their own, so a rank that has failed meets the others at whichever vote they reach next.
"""

import pickle
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn

import numpy as np
from mpi4py import MPI

from sdfgjit_mpi.runtime import transfers
from sdfgjit_mpi.runtime.handles import renew_world, voters

# How long a rank that has failed waits for the others, which may in turn be waiting for a message from it.
SECONDS_AFTER_CALLBACK, SECONDS_AFTER_COMPILED_CODE = 30.0, 5.0
# The launcher drops what it has not yet forwarded when the job is aborted.
_SECONDS_FOR_OUTPUT = 0.5
_MADE_OF_MORE_THAN_TEXT = (UnicodeEncodeError, UnicodeDecodeError, UnicodeTranslateError, BaseExceptionGroup)


class _Nesting:
    """Counts the spread calls that are under way, since a callback may make another."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1


spread_call = _Nesting()


class Tally(NamedTuple):
    """What a vote has found. `error` is the exception for this rank to raise, if any rank has one."""

    error: BaseException | None
    has_same_kind: bool
    has_same_content: bool
    least_amount: int
    is_flagged: bool


class _Report(NamedTuple):
    """One rank's exception: pickled if it can be, and as the nearest built-in class with a text."""

    pickled: bytes
    builtin: type[BaseException]
    text: str
    is_midway: bool


def vote(
    kind: int = 0,
    content: int = 0,
    amount: int = 0,
    flag: bool = False,
    error: BaseException | None = None,
    is_midway: bool = False,
) -> Tally:
    """Return the tally over all ranks.

    `kind` and `content` are digests to compare. `is_midway` says that `error` has stopped compiled code between two
    votes.
    """
    if voters().size == 1:
        return Tally(error, True, True, amount, flag)
    if error is not None and is_midway and transfers.are_in_flight():
        _abort(error, "it had messages under way")
    depth = spread_call.depth
    while True:
        # The least of a number and of its negation are opposite only if all ranks have the same.
        ballot = np.array([error is None, not flag, amount, depth, -depth, kind, -kind, content, -content], np.int64)
        _wait(voters().Iallreduce(MPI.IN_PLACE, ballot, MPI.MIN), error, is_midway)
        is_fine, is_unflagged, least_amount, shallowest, deepest, *pairs = ballot.tolist()
        if not is_fine:
            error = _shared(error, is_midway)
        elif shallowest != -deepest:
            error = ValueError("a callback calls a function with the target 'mpi' on only some of the ranks")
        # Ranks that are inside a further call raise the error there, and then vote again.
        if depth == -deepest:
            return Tally(error, pairs[0] == -pairs[1], pairs[2] == -pairs[3], least_amount, not is_unflagged)


def differing(digests: Sequence[int]) -> list[bool]:
    """Return, for each digest, whether the ranks disagree on it."""
    least = np.array([digests, np.negative(digests)], np.int64)
    voters().Allreduce(MPI.IN_PLACE, least, MPI.MIN)
    return list(least[0] != -least[1])


def on_any_rank(flags: Sequence[bool]) -> list[bool]:
    """Return, for each flag, whether any rank has it set."""
    found = np.array(flags, np.bool_)
    voters().Allreduce(MPI.IN_PLACE, found, MPI.LOR)
    return list(found)


def _wait(request: MPI.Request, error: BaseException | None, is_midway: bool) -> None:
    """Wait for a vote. A rank that has an error waits only so long, and then ends the job."""
    if error is None:
        request.Wait()
        return
    seconds = SECONDS_AFTER_COMPILED_CODE if is_midway else SECONDS_AFTER_CALLBACK
    deadline = time.monotonic() + seconds
    while not request.Test():
        if time.monotonic() > deadline:
            _abort(error, f"they have not answered for {seconds:g} seconds")
        time.sleep(0.001)


def _abort(error: BaseException, reason: str) -> NoReturn:
    traceback.print_exception(error)
    print(f"Rank {voters().rank} ends the job. It cannot pass this exception to the others: {reason}.", file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    time.sleep(_SECONDS_FOR_OUTPUT)
    MPI.COMM_WORLD.Abort(1)


def _shared(own: BaseException | None, is_midway: bool) -> BaseException:
    """Return the first failed rank's exception. A rank keeps its own if that is of the same class."""
    reports: list[_Report | None] = voters().allgather(None if own is None else _report(own, is_midway))
    if any(each and each.is_midway for each in reports):
        renew_world()
    rank, report = next((rank, each) for rank, each in enumerate(reports) if each)
    if own is not None and rank == voters().rank:
        return own
    first = _rebuilt(report)
    if own is not None and type(own) is type(first):
        return own
    first.add_note(f"raised on rank {rank}")
    first.__context__ = own
    return first


def _report(error: BaseException, is_midway: bool) -> _Report:
    pickled = b""
    with suppress(Exception):
        pickled = pickle.dumps(error)
    ancestors = (kind for kind in type(error).__mro__ if issubclass(kind, BaseException))
    builtins = (kind for kind in ancestors if kind.__module__ == "builtins")
    builtin = next(kind for kind in builtins if not issubclass(kind, _MADE_OF_MORE_THAN_TEXT))
    return _Report(pickled, builtin, "".join(traceback.format_exception_only(error)).strip(), is_midway)


def _rebuilt(report: _Report) -> BaseException:
    with suppress(Exception):
        error = pickle.loads(report.pickled)
        if isinstance(error, BaseException):
            return error
    return report.builtin(report.text)
