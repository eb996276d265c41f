"""Ends the whole job when one rank dies of an uncaught exception, since the others would wait for it for ever."""

import sys
from types import TracebackType

from mpi4py import MPI
from mpi4py.run import set_abort_status


def abort_on_uncaught_errors() -> None:
    """Install an exception hook that has the process end in MPI_Abort."""
    report = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        # At exit, after the traceback has been printed and the files flushed.
        if MPI.Is_initialized() and not MPI.Is_finalized() and MPI.COMM_WORLD.size > 1:
            set_abort_status(error)
        report(kind, error, traceback)

    sys.excepthook = hook
