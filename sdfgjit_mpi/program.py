"""One rank's program, and the calls to it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, cast

from mpi4py import MPI

from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Callback, Failure, Outcome, Return
from sdfgjit.ir.sdfg import SDFG
from sdfgjit.plugin import Failed, FailureSite, Image, Program, Returned, Runnable
from sdfgjit_mpi.declaration import DISTRIBUTED
from sdfgjit_mpi.distributed import complete, lend, whole_of
from sdfgjit_mpi.nodes import MPIError
from sdfgjit_mpi.runtime.agreement import CallbackFailed, Compared, require_same_call
from sdfgjit_mpi.runtime.votes import spread_call, vote
from sdfgjit_mpi.sharing import Sharing

_COMMUNICATING = (MPI.Comm, MPI.Request, MPI.Win, MPI.File)


class Spread(NamedTuple):
    """What a call has to know of a program that is spread over the ranks."""

    # The positions of the NumPy arguments that are partitioned, each with the axis.
    partitioned: dict[int, int]
    compared: list[Compared]


class RankImage(NamedTuple):
    """What the cache keeps of a program."""

    image: Image
    spread: Spread | None  # None if the program communicates by itself.


class RankProgram:
    """A loaded `RankImage`. A call checks that the ranks agree, lends their blocks, and votes on the outcome."""

    def __init__(self, sdfg: SDFG, code: RankImage, build_unspread: Callable[[], Runnable]) -> None:
        """Load the code of an SDFG. `build_unspread` compiles the same SDFG without spreading it."""
        self._sdfg, self._program, self._spread = sdfg, Program(code.image), code.spread
        self._unspread = cache(build_unspread)
        self._digest = zlib.crc32(repr(sdfg).encode())
        self._distributed = [k for k, data in enumerate(sdfg.arguments.values()) if data.location == DISTRIBUTED]
        callbacks = [node for node in walk(sdfg.body) if isinstance(node, Callback)]
        lent = {name for node in callbacks for name in node.lent}
        self._lent = [position for position, name in enumerate(sdfg.arguments) if name in lent]
        returns = (node for node in walk(sdfg.body) if isinstance(node, Return))
        self._exits_for_python = {node.exit for node in returns if node.is_for_python}
        scopes = (getattr(node.function, "__globals__", {}) for node in callbacks)
        self._scopes = list({id(scope): scope for scope in scopes}.values())

    def __call__(self, arguments: Sequence[Any], threads: int) -> Returned | Failed:
        arrays = self._converted(arguments, whole_of)
        if self._spread is None:
            return self._program(arrays, threads)
        # The SDFG does not show that a callback such as `comm.allreduce` communicates.
        if any(isinstance(getattr(arrays[k], "__self__", arrays[k]), _COMMUNICATING) for k in self._lent):
            return cast(Returned | Failed, self._unspread()(arguments, threads))
        with spread_call:
            threads = require_same_call(self._sdfg.name, self._digest, arrays, threads, self._spread.compared)
            return self._run(arguments, threads, self._spread)

    def _run(self, arguments: Sequence[Any], threads: int, spread: Spread) -> Returned | Failed:
        """Run a spread program, and agree with the other ranks on how it has ended."""
        with Sharing([arguments[k] for k in self._distributed]) as sharing:
            lent = self._converted(arguments, lend)
            outcome = self._program(lent, threads)
        lent.clear()  # A traceback may hold the list, which would then count as a loan.
        if isinstance(outcome, Returned):
            if outcome.exit not in self._exits_for_python:
                outcome = outcome._replace(values=sharing.give_back(outcome.values, arguments, self._scopes))
        elif outcome.site.failure.outcome is Outcome.GUARD:
            return outcome  # Nothing has happened yet.
        else:
            sharing.give_back((), arguments, self._scopes)
        outcome, has_loans = _agreed(outcome, sharing.has_loans)
        if isinstance(outcome, Failed):
            self._complete(arguments, spread.partitioned)
        sharing.finish(has_loans, has_returned=isinstance(outcome, Returned))
        return outcome

    def _converted(self, arguments: Sequence[Any], convert: Callable[[Any], Any]) -> list[Any]:
        """Return the arguments, with a NumPy array for each distributed one."""
        return [convert(each) if k in self._distributed else each for k, each in enumerate(arguments)]

    @staticmethod
    def _complete(arguments: Sequence[Any], partitioned: dict[int, int]) -> None:
        """Gather the partitioned NumPy arguments, as the program would have before it returned."""
        for position, axis in partitioned.items():
            array = arguments[position]
            complete(array.transpose(sorted(range(array.ndim), key=lambda k: (k != axis, -array.strides[k]))))


def _agreed(outcome: Returned | Failed, has_loans: bool) -> tuple[Returned | Failed, bool]:
    """Hold the last vote of a call.

    Return the exception of any rank, or else the own outcome, and whether any rank has loans.
    """
    error = None
    if isinstance(outcome, Failed):
        failure = outcome.site.failure
        if failure.outcome is Outcome.PROPAGATE and isinstance(outcome.values[0], CallbackFailed):
            outcome = replace(outcome, values=[outcome.values[0].error])
        # Checks are replicated. A signal, a failed allocation or a failed message may strike one rank alone.
        elif failure.outcome is Outcome.PROPAGATE or failure.exception in (MemoryError, MPIError):
            error = outcome.exception()
    is_untouched = isinstance(outcome, Failed) and not outcome.has_written_arguments
    tally = vote(amount=is_untouched, flag=has_loans, error=error, is_midway=True)
    if tally.error is not None:
        outcome = _raising(tally.error)
    elif isinstance(outcome, Failed):  # A rank that had no rows to store must not run the call again by itself.
        outcome = replace(outcome, has_written_arguments=not tally.least_amount)
    return outcome, tally.is_flagged


def _raising(error: BaseException) -> Failed:
    return Failed(FailureSite(Failure(type(error), "", (), Outcome.PROPAGATE), None, None), [error], True)
