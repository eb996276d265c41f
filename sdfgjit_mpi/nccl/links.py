"""Sets NCCL up for the ranks of an mpi4py communicator."""

from typing import Any

from mpi4py import MPI

from sdfgjit_cuda.devices import current_device
from sdfgjit_cuda.devices.gpu import Gpu
from sdfgjit_cuda.devices.interface import Device
from sdfgjit_cuda.devices.requirements import from_cupy, unavailable
from sdfgjit_mpi.grids.agreement import agreement, require_intracommunicator
from sdfgjit_mpi.grids.ownership import Owned, made_from
from sdfgjit_mpi.nccl import emulation


class Link(Owned):
    """NCCL as set up for some ranks. `library` is `cupy.cuda.nccl` or its emulation, and `comm` is its communicator."""

    def __init__(self, ranks: MPI.Intracomm, device: Device, library: Any, identifier: object) -> None:
        super().__init__()
        self.device, self.library, self.size = device, library, ranks.size
        if library is emulation:
            self.comm: Any = emulation.NcclCommunicator(ranks.Dup())
        else:
            self.comm = library.NcclCommunicator(ranks.size, ranks.bcast(identifier), ranks.rank)

    @property
    def stream(self) -> int:
        return 0 if self.library is emulation else int(from_cupy("cupy.cuda").get_current_stream().ptr)

    def free(self) -> None:
        self.comm.destroy()


def link(handle: int) -> Link:
    """Return the link with a handle. Raises ValueError if it is gone, or is for another GPU."""
    found = Link.find(handle, "NCCL communicator")
    if current_device() is not found.device:
        raise ValueError("the NCCL communicator was made while another GPU was current")
    return found


def connect(comm: MPI.Intracomm) -> tuple[int, int, int]:
    """Set NCCL up for a communicator, once, and return the rank, the size and the handle."""
    with agreement(require_intracommunicator(comm), "nccl.communicator") as terms:
        device = current_device()
        library = _cupy_nccl() if isinstance(device, Gpu) else emulation
        terms["library"] = library.__name__
    return comm.rank, comm.size, made_from(comm, Link, lambda: _new_link(comm, device, library)).handle


def _new_link(comm: MPI.Intracomm, device: Device, library: Any) -> Link:
    with agreement(comm, "nccl.communicator"):
        identifier = library.get_unique_id() if comm.rank == 0 and library is not emulation else None
    return Link(comm, device, library, identifier)


def _cupy_nccl() -> Any:
    if not (library := from_cupy("cupy.cuda.nccl")).available:
        raise unavailable("CuPy cannot load NCCL", "run `pip install nvidia-nccl-cu13`")
    return library
