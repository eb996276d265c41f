"""Lowers mpi4py's calls. The core imports this once a program has imported mpi4py."""

from sdfgjit_mpi.runtime import versions
from sdfgjit_mpi.runtime.jobs import abort_on_uncaught_errors

if versions.is_supported():  # Otherwise the calls are callbacks.
    from sdfgjit_mpi.frontend import collectives, communicators, point_to_point  # noqa: F401  (They register members.)

abort_on_uncaught_errors()
