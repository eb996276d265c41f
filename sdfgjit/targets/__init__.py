"""What a target has to supply, and how targets are found. Nothing here names a plug-in."""

# Old names, until their last users have moved.
from sdfgjit.targets.interface import CPU
from sdfgjit.targets.registry import activate_plug_ins, backend_for

__all__ = ["CPU", "CUDA", "MPI", "backend", "join_mpi", "with_options"]
CUDA, MPI = "cuda", "mpi"
backend = with_options = backend_for
join_mpi = activate_plug_ins
